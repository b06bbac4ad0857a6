from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linprog

from rewardrate import InputError, evaluate, explore, solve, theory
from rewardrate.mdp.evaluation import compute_start_rates

from . import rational_oracle
from .models import STRUCTURES, build_model, build_random_model, generate_random_rows


def add_zero_durations(mdp, seed):
    """Give duration 0 to most pairs that can reach a lower state, so that state 0 ends any run of such steps."""
    rng = np.random.default_rng(seed)
    can_descend = np.minimum.reduceat(mdp.next_state, mdp.outcome_start[:-1]) < mdp.pair_state
    duration = np.where(can_descend & (rng.random(mdp.n_pairs) < 0.7), 0, rng.choice([0.1, 1, 7], mdp.n_pairs))
    return replace(mdp, duration=np.repeat(duration, np.diff(mdp.outcome_start)))


@pytest.mark.parametrize("seed", [0, 1, 3])
@pytest.mark.parametrize("structure", STRUCTURES)
def test_solve_and_evaluate_match_exhaustive_search(structure, seed):
    mdp = add_zero_durations(build_random_model(structure, seed, n_states=4), seed)
    solution, evaluation = solve(mdp), evaluate(mdp)
    assert solution.rates == pytest.approx(rational_oracle.compute_optimal_rates(mdp), rel=1e-9)
    rational_oracle.assert_bounds_contain_exact_rates(solution)
    assert evaluation.rates == pytest.approx(rational_oracle.compute_rates(mdp, evaluation.weights), rel=1e-11)
    policy = mdp.by_state_and_action(evaluation.weights, 0)
    assert compute_start_rates(mdp, [policy]) == pytest.approx([mdp.start @ evaluation.rates], rel=1e-11)


@pytest.mark.parametrize("n_states", [30, 600])
def test_solve_matches_linear_program(n_states):
    """Maximize Σ x r over pair frequencies x ≥ 0 that balance every state's flow and have Σ x τ = 1."""
    mdp = add_zero_durations(build_model(generate_random_rows(n_states, 3, 4, seed=0)), seed=0)
    net_flow = np.eye(n_states)[mdp.pair_state] - mdp.transitions.toarray()
    constraints = np.vstack((mdp.expected_duration, net_flow.T))
    program = linprog(-mdp.expected_reward, A_eq=constraints, b_eq=np.eye(n_states + 1)[0])
    assert solve(mdp).rates == pytest.approx(np.full(n_states, -program.fun), rel=1e-7)


@pytest.mark.parametrize("exit_probability", [0.5, 1e-9, 1e-30])
def test_solve_accepts_instantaneous_loop_with_exit(exit_probability):
    # Each of 1 / p attempts costs p, or skipping costs 2. The timed step then costs 3 and takes 2.
    rows = [(0, 0, 0, 1 - exit_probability, exit_probability), (0, 0, 1, exit_probability, exit_probability)]
    rows += [(0, 1, 1, 1, 2), (1, 0, 0, 1, 3)]
    solution = solve(build_model(rows, duration=[0, 0, 0, 2], objective="cost"))
    assert solution.state_bounds == pytest.approx(np.full((2, 2), 4 / 2), rel=1e-9)
    assert evaluate(solution.mdp, solution).stationary.tolist() == [0, 1]


def test_explore_names_states_of_zero_time_cycle():
    def list_outcomes(state, action):
        successor = {"entry": "left", "left": "right", "right": "left"}[state]
        return [(1, successor, 0, 0)] if action == "switch" else [(1, "entry", 1, 1)]

    with pytest.raises(InputError, match="forever in states 'left', 'right' using only actions of duration 0"):
        explore(list_outcomes, "entry", ["work", "switch"])


def test_theory_rejects_zero_durations():
    with pytest.raises(InputError, match="durations other than 1, such as 0"):
        theory.rate_lost(build_model([(0, 0, 1, 1, 0), (1, 0, 0, 1, 1)], duration=[0, 1]), gamma=0.5)
