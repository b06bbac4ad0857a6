import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from rewardrate import MDP, evaluate, read_mdp, solve
from rewardrate.mdp.evaluation import compute_start_rates
from rewardrate.mdp.policy import compute_pair_probabilities

from . import rational_oracle
from .models import STRUCTURES, build_random_model

CASE_DIRECTORY = Path(__file__).parent / "cases"
EXPECTED = json.loads((CASE_DIRECTORY / "expected.json").read_text())


def estimate_rounding_error(mdp):
    """Return the error in a rate that rounding the model's rewards and durations can cause."""
    return 4e-15 * np.abs(mdp.expected_reward / mdp.expected_duration).max()


@pytest.mark.parametrize("name", EXPECTED)
def test_solve_matches_reference_gains(name):
    mdp, gain = read_mdp(CASE_DIRECTORY / name), EXPECTED[name]["gain"]
    solution = solve(mdp)
    gains = [gain[str(state)] for state in mdp.states] if isinstance(gain, dict) else [gain] * mdp.n_states
    expected = pytest.approx(gains, rel=0, abs=EXPECTED[name].get("abs_tol", 1e-12))
    assert solution.rates == expected
    assert evaluate(mdp, solution).rates == expected
    assert (solution.rate is None) == isinstance(gain, dict)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("structure", STRUCTURES)
def test_solve_matches_exhaustive_search(structure, seed):
    mdp = build_random_model(structure, seed, n_states=4 if structure == "dense" else 5)
    solution, optimal_rates = solve(mdp), rational_oracle.compute_optimal_rates(mdp)
    weights = compute_pair_probabilities(mdp, solution)
    expected = pytest.approx(optimal_rates, rel=0, abs=1e-11 + estimate_rounding_error(mdp))
    assert solution.rates == expected
    assert rational_oracle.compute_rates(mdp, weights) == expected
    rational_oracle.assert_bounds_contain_exact_rates(solution)
    lower, upper = solution.state_bounds.T
    assert (upper - lower <= 1e-9 * np.abs(optimal_rates) + 1e-11).all()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("structure", ["dense", "sparse", "absorbing"])
def test_bounds_contain_exact_rate_when_outcome_rewards_cancel(structure, seed):
    mdp = build_random_model(structure, seed, n_states=4)
    noise = np.random.default_rng(seed).normal(scale=100.0**seed, size=len(mdp.reward))
    noise -= np.repeat(replace(mdp, reward=noise).expected_reward, np.diff(mdp.outcome_start))
    rational_oracle.assert_bounds_contain_exact_rates(solve(replace(mdp, reward=mdp.reward + noise)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("penalty", [1e30, 1e300, np.finfo(float).max])
@pytest.mark.parametrize("duration", [None, np.full(11, 0.3)])
def test_solve_avoids_extreme_penalty(penalty, duration):
    # Eleven terms of (1 / 11) × the largest float sum to more than the largest float.
    rewards = np.column_stack((np.full(11, -penalty), np.arange(11)))
    solution = solve(MDP.from_arrays(np.full((2, 11, 11), 1 / 11), rewards, duration=duration))
    assert solution.state_bounds == pytest.approx(np.full((11, 2), 5 if duration is None else 5 / 0.3), rel=1e-12)
    assert solution.method == "policy iteration"


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 5, 8, 11])
@pytest.mark.parametrize("structure", STRUCTURES)
def test_solve_values_satisfy_optimality_equation(structure, seed):
    mdp = build_random_model(structure, seed, n_states=7, n_actions=3)
    solution = solve(mdp)
    values = rational_oracle.compute_differential_values(mdp, compute_pair_probabilities(mdp, solution))
    tolerance = 1e-9 * (1 + np.abs(values).max())
    assert solution.values == pytest.approx(values, rel=0, abs=tolerance)
    preserves_rate = np.abs(mdp.transitions @ solution.rates - solution.rates[mdp.pair_state]) == 0
    advantage = mdp.sign * (evaluate(mdp, solution).pair_values - values[mdp.pair_state])
    assert (advantage[preserves_rate] <= tolerance).all()


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 5, 8, 11])
@pytest.mark.parametrize("structure", STRUCTURES)
def test_evaluate_stochastic_policy_matches_oracle(structure, seed):
    mdp = build_random_model(structure, seed, n_states=7, n_actions=3)
    rng = np.random.default_rng(seed)
    action_weights = mdp.allowed * rng.random(mdp.allowed.shape)
    action_weights *= (action_weights == action_weights.max(axis=1, keepdims=True)) | (
        rng.random(action_weights.shape) < 0.25
    )
    policy = action_weights / action_weights.sum(axis=1, keepdims=True)
    evaluation = evaluate(mdp, policy)
    rates, values = (
        rational_oracle.compute_rates(mdp, evaluation.weights),
        rational_oracle.compute_differential_values(mdp, evaluation.weights),
    )
    assert evaluation.rates == pytest.approx(rates, rel=1e-12, abs=1e-13)
    assert evaluation.values == pytest.approx(values, rel=0, abs=1e-9 * (1 + np.abs(values).max()))
    assert compute_start_rates(mdp, [policy]) == pytest.approx([mdp.start @ rates], rel=1e-12, abs=1e-13)
    state_means = np.add.reduceat(
        evaluation.weights * np.array([mdp.expected_reward, mdp.expected_duration]), mdp.pair_start[:-1], 1
    )
    assert mdp.sign * evaluation.stationary @ (state_means[0] / state_means[1]) == pytest.approx(
        mdp.start @ rates, abs=1e-11
    )
