"""The λ operator, Theorem 4.1's bound, and the test for communicating models."""

import numpy as np
import pytest

import rewardrate as rr
from rewardrate import theory


def create_random_chain(seed, objective="reward"):
    """Return a model with 6 states and one action, and its transition matrix and rewards."""
    rng = np.random.default_rng(seed)
    transitions, rewards = rng.dirichlet(np.full(6, 0.3), 6), rng.normal(size=6)
    return rr.MDP.from_arrays([transitions], rewards[:, None], objective=objective), transitions, rewards


@pytest.mark.parametrize("objective", ["reward", "cost"])
@pytest.mark.parametrize("lam", [0, 0.6])
def test_lambda_operator_is_the_weighted_sum_of_n_step_operators(lam, objective):
    mdp, transitions, rewards = create_random_chain(0, objective)
    n_step_values, expected = np.arange(6.0), 0
    for n in range(100):
        n_step_values = rewards - 0.3 + transitions @ n_step_values
        expected += (1 - lam) * lam**n * n_step_values
    assert theory.lambda_operator(mdp, lam=lam, rate=0.3)(np.arange(6)) == pytest.approx(expected)


@pytest.mark.parametrize("lam", [0.6, (0, 1, 0.5, 1, 0.2, 0.9)])
def test_lambda_operator_has_the_exact_and_projected_fixed_points(lam):
    mdp, features = create_random_chain(1)[0], np.random.default_rng(1).normal(size=(6, 2))
    operator, exact = theory.lambda_operator(mdp, lam=lam), rr.evaluate(mdp)
    assert operator(exact.values + 3) == pytest.approx(exact.values + 3)
    values = theory.td_fixed_point(mdp, lam=lam, features=features).values
    assert (exact.stationary * (operator(values) - values)) @ features == pytest.approx([0, 0], abs=1e-12)


@pytest.mark.parametrize("seed", range(10))
def test_error_bound_holds_and_tightens_with_lambda(seed):
    mdp, features = create_random_chain(seed)[0], np.random.default_rng(seed).normal(size=(6, 2))
    results = [theory.td_error_bound(mdp, lam=lam, features=features) for lam in (0, 0.5, 0.999)]
    for result in results:
        assert 0 < result.best_error < result.error <= result.bound < np.inf
    assert results[-1].tau < 0.1 < results[0].tau < 1


def test_error_bound_on_a_periodic_chain():
    """With d uniform, v = (1, −1, 0)/3 and the centered feature (2, −1, −1)/3, the best error is √(1/27 × 1/2)."""
    mdp = rr.MDP.from_arrays([np.eye(3)[[1, 2, 0]]], [[1], [0], [0]])
    result = theory.td_error_bound(mdp, lam=0, features=[[1], [0], [0]])
    # The fixed point is w = 2/3, with the error (1, 1, −2)/9. P rotates by 120°, so ‖(I + P)/2‖ = 1/2.
    assert result == pytest.approx((np.sqrt(2) / 9, np.sqrt(2) / 9, np.sqrt(1 / 54), 0.5))


@pytest.mark.parametrize(("features", "has_error"), [(np.eye(6), False), (np.ones((6, 1)), True)])
def test_error_bound_accepts_features_that_span_a_constant(features, has_error):
    result = theory.td_error_bound(create_random_chain(0)[0], lam=0.5, features=features)
    assert result.error == pytest.approx(result.bound, abs=1e-9)
    assert (result.error > 1e-9) == has_error


def test_is_communicating():
    assert theory.is_communicating(rr.tasks.TwoLoop().model)
    assert not theory.is_communicating(rr.MDP.from_arrays([[[0, 1], [0, 1]]], [[0], [1]]))


@pytest.mark.parametrize(
    ("lam", "message"), [(1, r"in \[0, 1\)"), ([0.5], "each of 6 states"), (np.ones(6), "below 1 in at least one")]
)
def test_lambda_operator_rejects_invalid_lambda(lam, message):
    with pytest.raises(rr.InputError, match=message):
        theory.lambda_operator(create_random_chain(0)[0], lam=lam)
