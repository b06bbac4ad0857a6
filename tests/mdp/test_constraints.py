"""Constrained optima, against answers worked by hand and against the linear program over frequencies."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linprog

import rewardrate as rr
from rewardrate.mdp.constraints import column_generation


def create_machine():
    """One state: running fast earns 3 and wears by 2, and running slowly earns 1 with no wear."""
    mdp = rr.MDP.from_outcomes([0, 0], [0, 1], [0, 0], [1, 1], [3, 1], states=["on"], actions=["fast", "slow"])
    return replace(mdp, metrics={"wear": np.array([2.0, 0.0]), "rest": np.array([0.0, 1.0])})


def create_random_model(rng, n_states, objective, is_timed):
    state, action, successor = np.indices((n_states, 3, 3)).reshape(3, -1)
    next_state = np.where(successor == 0, (state + 1) % n_states, rng.integers(n_states, size=len(state)))
    probability, payoff = rng.dirichlet(np.ones(3), 3 * n_states).ravel(), rng.normal(size=len(state))
    duration = rng.uniform(0.2, 3, len(state)) if is_timed else None
    labels = {"states": range(n_states), "actions": range(3)}
    mdp = rr.MDP.from_outcomes(
        state, action, next_state, probability, payoff, duration=duration, objective=objective, **labels
    )
    return replace(mdp, metrics={name: rng.random(mdp.n_pairs) * 10.0 ** rng.integers(-3, 4) for name in "abc"})


def solve_linear_program(mdp, upper_bounds):
    balance = np.eye(mdp.n_states)[mdp.pair_state].T - mdp.transitions.toarray().T
    result = linprog(
        -mdp.expected_reward,
        [mdp.metrics[name] / bound for name, bound in upper_bounds.items()],
        np.ones(len(upper_bounds)),
        np.vstack([balance, mdp.expected_duration]),
        [0] * mdp.n_states + [1],
    )
    return -mdp.sign * result.fun, -mdp.sign * result.ineqlin.marginals / list(upper_bounds.values())


def test_binding_bound_gives_a_randomized_policy_and_its_shadow_price():
    best = rr.solve(create_machine(), constraints={"wear": 0.5})
    assert (best.rate, best.metrics["wear"], best.shadow_prices["wear"]) == pytest.approx((1.5, 0.5, 1.0))
    assert best.policy("on") == pytest.approx({"fast": 0.25, "slow": 0.75})
    assert rr.evaluate(best.mdp, best.policy).rate == pytest.approx(1.5)
    assert "wear <= 0.5 at a shadow price of 1" in repr(best)


@pytest.mark.parametrize(
    ("constraints", "rate", "price"),
    [
        ({"wear": 5}, 3, 0),
        ({"wear": (0.1, 0.5)}, 1.5, 1),
        ({"wear": (1, 1)}, 2, 1),
        ({"rest": (0.5, None)}, 2, -2),
    ],
)
def test_slack_lower_and_two_sided_bounds(constraints, rate, price):
    best = rr.solve(create_machine(), constraints=constraints)
    assert (best.rate, *best.shadow_prices.values()) == pytest.approx((rate, price))


def test_bound_at_the_best_attainable_value_is_feasible():
    assert rr.solve(create_machine(), constraints={"wear": 0}).policy["on"] == "slow"


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ({"wear": -1}, "wear <= -1 is infeasible: the best attainable value is 0"),
        ({"wear": (3, None)}, "best attainable value is 2"),
        ({"wear": 0.5, "rest": 0.5}, "best attainable value subject to wear <= 0.5 is 0.75"),
        ({"waer": 1}, "wear"),
        ({"wear": (2, 1)}, "low <= high"),
        ({"wear": float("nan")}, "upper bound"),
        ({"wear": "1"}, "upper bound"),
        ({"wear": None}, "upper bound"),
        (["wear"], "must map"),
    ],
)
def test_infeasible_or_invalid_constraints_are_rejected(constraints, message):
    with pytest.raises(rr.InputError, match=re.escape(message)):
        rr.solve(create_machine(), constraints=constraints)


@pytest.mark.parametrize("seed", range(12))
def test_optimum_and_shadow_prices_match_the_linear_program(seed):
    rng = np.random.default_rng(seed)
    mdp = create_random_model(rng, 25, objective=["reward", "cost"][seed % 2], is_timed=seed % 4 > 1)
    uniform_metrics = rr.evaluate(mdp).metrics
    upper_bounds = {name: 0.9 * uniform_metrics[name] for name in "abc"[: 1 + seed % 3]}
    best, (rate, prices) = rr.solve(mdp, constraints=upper_bounds), solve_linear_program(mdp, upper_bounds)
    assert best.rate == pytest.approx(rate, rel=1e-7)
    assert best.bounds == pytest.approx((rate, rate), rel=1e-7)
    assert list(best.shadow_prices.values()) == pytest.approx(prices, rel=1e-5, abs=1e-9)
    assert all(best.metrics[name] <= bound * (1 + 1e-8) for name, bound in upper_bounds.items())
    assert len(best.randomized_states) <= len(upper_bounds)


def test_policies_with_separate_recurrent_classes_are_connected():
    # Staying at home earns 0, staying at work earns 1 and wears by 1, and moving costs 5.
    columns = [0, 0, 1, 1], [0, 1, 0, 1], [0, 1, 1, 0], [1] * 4, [0, -5, 1, -5]
    mdp = rr.MDP.from_outcomes(*columns, states=["home", "work"], actions=["stay", "move"])
    best = rr.solve(replace(mdp, metrics={"wear": np.array([0.0, 0, 1, 0])}), constraints={"wear": 0.3})
    assert (best.rate, best.metrics["wear"]) == pytest.approx((0.3, 0.3), abs=1e-7)


def test_randomization_in_transient_states_selects_the_recurrent_class():
    # From "new", "keep" leads to "used", and "sell" ends in "sold". From "used", "keep" ends in "kept" or stays.
    state, action, next_state = [0, 0, 1, 1, 2, 3], [0, 1, 0, 0, 0, 0], [1, 3, 1, 2, 2, 3]
    labels = {"states": ["new", "used", "kept", "sold"], "actions": ["keep", "sell"]}
    mdp = rr.MDP.from_outcomes(state, action, next_state, [1, 1, 0.5, 0.5, 1, 1], [0, 0, 0, 0, 1, 0], **labels)
    mdp = replace(mdp, metrics={"wear": np.array([0.0, 0, 0, 2, 0])}, start=np.array([1.0, 0, 0, 0]))
    best = rr.solve(mdp, constraints={"wear": 0.6})
    assert best.policy["new"] == pytest.approx({"keep": 0.3, "sell": 0.7})
    assert (best.start_rate, best.shadow_prices["wear"]) == pytest.approx((0.3, 0.5))


def test_frame_of_a_randomized_solution_is_a_policy():
    best = rr.solve(create_machine(), constraints={"wear": 0.5})
    frame = best.to_frame()
    assert dict(zip(frame["action"], frame["probability"], strict=True)) == pytest.approx({"fast": 0.25, "slow": 0.75})
    assert rr.evaluate(best.mdp, frame).rate == pytest.approx(1.5)


def test_timeout_carries_a_feasible_policy_and_bounds(monkeypatch):
    mdp = create_random_model(np.random.default_rng(0), 25, "cost", is_timed=False)
    upper_bounds = {"a": 0.8 * rr.evaluate(mdp).metrics["a"]}
    remaining_checks = iter(range(3))

    def expire_after_three_checks():
        if next(remaining_checks, None) is None:
            raise rr.SolverError("timeout")

    monkeypatch.setattr(column_generation, "check_timeout", expire_after_three_checks)
    with pytest.raises(rr.SolverError) as caught:
        rr.solve(mdp, constraints=upper_bounds)
    evaluation, (low, high) = rr.evaluate(mdp, caught.value.policy), caught.value.bounds
    assert low < solve_linear_program(mdp, upper_bounds)[0] < high == pytest.approx(evaluation.rate)
    assert evaluation.metrics["a"] <= upper_bounds["a"] * (1 + 1e-8)
