"""Large or ill-conditioned models whose solutions are known in closed form, or from a second method."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from rewardrate import MDP, InputError, evaluate, solve
from rewardrate.mdp.evaluation import compute_start_rates
from rewardrate.mdp.numerics.sparse_model import SparseModel
from rewardrate.mdp.numerics.timeout import SolverError
from rewardrate.mdp.solvers.multichain import solve_by_policy_iteration
from rewardrate.mdp.solvers.settings import SolverSettings

from .models import build_model, build_river_swim, generate_random_rows


def assert_solves(mdp, rates, **tolerance):
    solution = solve(mdp, time_limit=120)
    expected = pytest.approx(np.broadcast_to(rates, mdp.n_states), **(tolerance or {"rel": 1e-10, "abs": 0}))
    assert solution.rates == expected
    assert evaluate(mdp, solution).rates == expected
    return solution


@pytest.mark.parametrize("order", [None, np.arange(4000)[::-1], np.random.default_rng(0).permutation(4000)])
def test_solve_long_river_swim_chain(order):
    # Each state is 7 times as likely as the one before, so the last has probability 6/7 and the first 1e-3380.
    assert_solves(build_river_swim(4000, 0.05, 0.35, order=order), 6 / 7)


def test_solve_river_swim_with_reward_offset():
    assert_solves(build_river_swim(2000, 0.05, 0.35, offset=1e9), 1e9 + 6 / 7, rel=0, abs=5e-7)


def test_solve_river_swim_with_leftward_drift():
    assert_solves(build_river_swim(3000, 0.35, 0.05), 0.005)


def test_solve_river_swim_with_small_drift_in_few_iterations():
    solution = assert_solves(build_river_swim(3000, 0.3, 0.31), (1 - 30 / 31) / (1 - (30 / 31) ** 3000))
    assert solution.iterations < 5


@pytest.mark.parametrize("n_states", [15, 60, 1000])
def test_solve_selects_absorbing_goal_at_any_hitting_time(n_states):
    solution = assert_solves(build_river_swim(n_states, 0.35, 0.05, absorbing_goal=True), 1)
    assert solution.policy[n_states // 2] == 1


def test_solve_selects_longer_cycle_with_higher_rate():
    n = 30_000  # the full cycle has reward 2 in n steps, and its first half 0.99 in n / 2
    rows = [(s, 0, (s + 1) % n, 1, 2 * (s == n - 1)) for s in range(n)] + [(n // 2 - 1, 1, 0, 1, 0.99)]
    solution = assert_solves(build_model(rows), 2 / n)
    assert evaluate(solution.mdp, solution).period == n


@pytest.mark.parametrize("depth", [12, 40, 150, 500])
def test_solve_chain_with_two_metastable_sets(depth):
    """Both ends of a line are metastable. A costly action at the center favors the end with reward 1."""
    n = 2 * depth + 1
    rows = [(depth, 0, depth + step, 0.5, 0) for step in (-1, 1)]
    rows += [(depth, 1, depth - 1, 0.25, -1000), (depth, 1, depth + 1, 0.75, -1000)]
    for s in set(range(n)) - {depth}:
        outward = 1 if s > depth else -1
        rows += [(s, 0, np.clip(s + outward, 0, n - 1), 0.9, s > depth), (s, 0, s - outward, 0.1, s > depth)]
    assert_solves(build_model(rows), 0.75, rel=0, abs=1e-8 if depth == 12 else 1e-13)


@pytest.mark.parametrize("depth", [5, 15, 60])
def test_evaluate_symmetric_metastable_chain_gives_symmetric_values(depth):
    """Both ends have equal rewards, so the values are small, but rounding errors accumulate over 9ⁿ steps."""
    rows = [(depth, 0, depth + step, 0.5, 0) for step in (-1, 1)]
    for distance, side in np.ndindex(depth, 2):
        s, inward = (distance, 1) if side else (2 * depth - distance, -1)
        rows += [(s, 0, s - inward * (distance > 0), 0.9, distance**0.5), (s, 0, s + inward, 0.1, distance**0.5)]
    values = evaluate(build_model(rows)).values
    assert values == pytest.approx(values[::-1], rel=0, abs=1e-7)


@pytest.mark.parametrize("chain_length", [1, 2, 5, 40])
@pytest.mark.parametrize("goal_rate", [0.5 - 1e-7, 0.5 + 1e-7])
def test_solve_ranks_actions_by_rate_after_rare_absorption(chain_length, goal_rate):
    """In state 3, action 0 gives rate 0 or 1. Action 1 enters a high-reward loop that exits with probability 1e-9ⁿ."""
    rows = [
        (0, 0, 0, 1, 0),
        (1, 0, 1, 1, 1),
        (2, 0, 2, 1, goal_rate),
        (3, 0, 0, 0.5, 0),
        (3, 0, 1, 0.5, 0),
        (3, 1, 4, 1, 10),
    ]
    for state in range(4, 4 + chain_length):
        rows += [(state, 0, state + 1 if state < 3 + chain_length else 2, 1e-9, 10), (state, 0, 3, 1 - 1e-9, 10)]
    solution = solve(build_model(rows))
    assert solution.rates[3] == pytest.approx(max(goal_rate, 0.5), rel=1e-12)
    assert solution.policy[3] == (goal_rate > 0.5)


def test_solve_gamblers_ruin_with_tied_actions():
    n = 3000  # gambler's ruin with fair bets, so all stakes tie
    rows = [(0, 0, 0, 1, 0), (n, 0, n, 1, 1)]
    for s in range(1, n):
        rows += [(s, k, s + side * k, 0.5, 0) for k in range(min(s, n - s, 3) + 1) for side in (-1, 1)]
    bounds = assert_solves(build_model(rows), np.arange(n + 1) / n).state_bounds.tolist()
    assert all(lower <= Fraction(state, n) <= upper for state, (lower, upper) in enumerate(bounds))


def test_solve_acyclic_chain_of_end_components():
    n = 5000
    rewards = np.random.default_rng(0).random(n)
    rows = [(s, 0, s, 1, rewards[s]) for s in range(n)]
    rows += [(s, 1, s + step, probability, 5) for s in range(n - 1) for step, probability in ((0, 1 - 1e-9), (1, 1e-9))]
    assert_solves(build_model(rows), np.maximum.accumulate(rewards[::-1])[::-1])


def test_solve_resolves_rare_cost_despite_prohibitive_action():
    rows = [(0, 0, 0, 1 - 2e-12, 0), (0, 0, 1, 2e-12, 0), (0, 1, 0, 1 - 1e-12, 0.9e-3), (0, 1, 1, 1e-12, 0.9e-3)]
    rows += [(0, 2, 0, 1, 1e30), (1, 0, 0, 1, 1e9)]
    solution = assert_solves(build_model(rows, objective="cost"), 1.9e-3)
    assert solution.policy[0] == 1


@pytest.mark.parametrize("has_durations", [False, True])
def test_value_iteration_agrees_with_policy_iteration(has_durations):
    mdp = build_model(generate_random_rows(600, 3, 6, seed=0), objective="cost")
    if has_durations:
        mdp = replace(mdp, duration=np.random.default_rng(0).uniform(1, 2, len(mdp.reward)))
    solution, reference = solve(mdp), solve_by_policy_iteration(SparseModel.from_mdp(mdp), SolverSettings())
    assert solution.method == "value iteration"
    assert solution.bounds[0] <= -reference.rates[0] <= solution.bounds[1]
    assert solution.values == pytest.approx(-reference.values, rel=0, abs=1e-9)


def test_solve_large_clusters_with_rare_transitions():
    """Value iteration converges too slowly and the factors fill in. Exit probabilities are 1e-9 and 3e-9."""
    n = 4000
    rows = []
    for side, exit_probability in enumerate((1e-9, 3e-9)):
        rows += [
            (s + side * n, a, t + side * n, p * (1 - exit_probability), r + side)
            for s, a, t, p, r in generate_random_rows(n, 2, 6, 0)
        ]
        rows += [(s + side * n, a, s + (1 - side) * n, exit_probability, 0.5) for s in range(n) for a in range(2)]
    cluster_rate = solve(build_model(generate_random_rows(n, 2, 6, 0))).rate
    solution = assert_solves(build_model(rows), cluster_rate + 1 / 4, rel=0, abs=5e-9)
    assert evaluate(solution.mdp, solution).stationary[:n].sum() == pytest.approx(3 / 4, rel=1e-5)


@pytest.mark.parametrize("is_acyclic", [False, True])
def test_solve_weakly_coupled_clusters_is_offset_invariant(is_acyclic):
    rng, rows = np.random.default_rng(0), []
    for cluster in range(8):
        for s, a, t, p, r in generate_random_rows(12, 3, 4, seed=cluster):
            next_cluster = min(cluster + 1, 7) if is_acyclic else (cluster + 1) % 8
            exit_probability, reward = p * rng.choice([0, 0, 0, 1e-9, 1e-12]), round(1024 * r) / 1024 + cluster % 3
            rows += [
                (12 * cluster + s, a, 12 * cluster + t, p - exit_probability, reward),
                (12 * cluster + s, a, 12 * next_cluster, exit_probability, reward),
            ]
    mdp = build_model(rows)
    assert_solves(replace(mdp, reward=mdp.reward + 1e9), solve(mdp).rates + 1e9, rel=0, abs=5e-7)


def test_solve_large_periodic_model_with_fill_in():
    n, rows = 4000, generate_random_rows(4000, 2, 6, 1)
    bipartite_rows = [(s + side * n, a, t + (1 - side) * n, p, r) for s, a, t, p, r in rows for side in (0, 1)]
    assert_solves(build_model(bipartite_rows), solve(build_model(rows)).rate, rel=1e-9)


@pytest.mark.parametrize("n_states", [600, 1500])
def test_compute_start_rates_handles_underflow(n_states):
    mdp = build_river_swim(n_states, 0.35, 0.05, absorbing_goal=True)
    rightward_policy = np.eye(3)[[1] * (n_states - 1) + [2]]
    assert compute_start_rates(mdp, [rightward_policy, np.eye(3)[[0] * n_states]]) == pytest.approx([1, 0.005])
    mdp = build_river_swim(n_states, 0.05, 0.35)
    assert compute_start_rates(mdp, [np.eye(2)[[1] * n_states]]) == pytest.approx([6 / 7])


def test_solve_raises_on_timeout():
    with pytest.raises(SolverError, match="time_limit=1e-09"):
        solve(build_river_swim(2000, 0.05, 0.35), time_limit=1e-9)


def test_action_mask_raises_if_it_exceeds_memory():
    n = 1_000_000  # each state has a distinct action, so a (states, actions) table is almost empty
    indices = np.arange(n)
    mdp = MDP.from_outcomes(
        indices, indices, np.roll(indices, 1), np.ones(n), indices, states=range(n), actions=range(n)
    )
    with pytest.raises(InputError, match="1,000,000 states by 1,000,000 actions would need"):
        _ = mdp.allowed
