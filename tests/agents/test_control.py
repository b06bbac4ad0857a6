"""Control agents against the exact solver, and against reference values for the dissertation's experiments."""

import numpy as np
import pytest

import rewardrate as rr
from rewardrate.tasks import AccessControl, Transient, TwoLoop

CHAPTER_3_TASK = AccessControl(release="before")


@pytest.mark.parametrize(
    "agent",
    [
        rr.DifferentialQ(),
        rr.RVIQ(),
        rr.RVIQ(reference="max"),
        rr.RVIQ(reference=(0, "left")),
        rr.QLearning(gamma=0.9),
        rr.QLearning(gamma=1, eta=0.1, debias=True),
        rr.DifferentialSarsa(lam=0.5),
        rr.Sarsa(gamma=0.95, eta=0.1, centering="simple"),
    ],
    ids=repr,
)
def test_control_agent_learns_optimal_two_loop_policy(agent):
    result = rr.run(TwoLoop(), agent.replace(epsilon=0.3), steps=200_000, runs=4)
    assert result.optimal_rate == pytest.approx(0.4)
    assert result[0].samples("policy_rate") == pytest.approx([0.4] * 4)


def test_small_discount_factor_learns_suboptimal_loop():
    assert rr.run(TwoLoop(), rr.QLearning(gamma=0.8, epsilon=0.3), runs=2).policy()[0] == "left"


def test_per_visit_step_size_converges_to_optimal_rate_off_policy(assert_estimate_matches):
    agent = rr.DifferentialQ(alpha=1, eta=0.05, visit_power=0.7, epsilon=1)
    result, exact = rr.run(AccessControl(), agent, steps=4_000_000, runs=8), rr.solve(AccessControl().model)
    assert_estimate_matches(result.metrics["rate_estimate"], exact.rate)
    assert result.metrics["policy_rate"].mean == pytest.approx(exact.rate, abs=1e-5)


@pytest.mark.parametrize("agent", [rr.DifferentialQ(eta=0.3), rr.QLearning(eta=0.3, gamma=0.9)], ids=repr)
def test_rate_equals_eta_times_sum_of_values(agent):
    result = rr.run(AccessControl(), agent, steps=5000, runs=3)
    assert result[0].samples("rate_estimate") == pytest.approx(0.3 * result.values().sum(axis=(1, 2)), rel=1e-10)


def test_centering_converges_to_equation_5_16():
    result = rr.run(TwoLoop(), rr.QLearning(alpha=0.5, gamma=0.9, eta=0.1, epsilon=1), runs=2)
    assert result[0].samples("rate_estimate") == pytest.approx([0.313280] * 2, abs=1e-6)
    assert result.values()[0, 0] == pytest.approx(np.array([2.892117, 3.204317]) - 3.132798, abs=2e-6)


def test_debias_makes_learning_invariant_to_reward_shift():
    agent = rr.QLearning(alpha=0.25, eta=1 / 16, gamma=0.9)
    grid = {"debias": [True, False], "task.shift": [0, 8, -1e9]}
    result = rr.run(AccessControl(), agent, steps=5000, runs=4, grid=grid)
    unshifted, *shifted = result.where(debias=True)
    for setting in shifted:
        assert np.array_equal(setting.values(), unshifted.values())
        assert setting.samples() - setting.params["task.shift"] == pytest.approx(unshifted.samples(), abs=1e-6)
    assert not np.allclose(result[3].values(), result[4].values())


def test_transient_reference_biases_rvi_but_not_differential_q():
    rvi = rr.run(Transient(), rr.RVIQ(alpha=0.01, reference=(0, 0), epsilon=1), steps=1000)
    differential = rr.run(Transient(), rr.DifferentialQ(alpha=0.01, eta=1, epsilon=1), steps=1000)
    assert rvi.values()[:, 1].mean() == pytest.approx(10, abs=0.5)
    assert differential.metrics["rate_estimate"].mean == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize(
    ("task", "agent", "steps", "expected", "expected_se"),
    [
        (CHAPTER_3_TASK, rr.DifferentialQ(), 80_000, 2.572, 0.002),
        (CHAPTER_3_TASK, rr.RVIQ(reference=(11, 1)), 80_000, 2.593, 0.003),
        (CHAPTER_3_TASK, rr.RVIQ(reference="max"), 80_000, 2.530, 0.005),
        (AccessControl(), rr.QLearning(alpha=1 / 4, gamma=0.9), 50_000, 2.486, 0.005),
        (AccessControl(), rr.QLearning(alpha=1 / 16, gamma=0.99, eta=1 / 16, debias=True), 50_000, 2.588, 0.005),
    ],
    ids=repr,
)
def test_mean_reward_matches_reference_value(assert_estimate_matches, task, agent, steps, expected, expected_se):
    assert_estimate_matches(rr.run(task, agent, steps=steps, runs=32).metrics["reward"], expected, expected_se)


def test_best_value_matches_table_5_1():
    result = rr.run(AccessControl(), rr.QLearning(alpha=1 / 4, gamma=0.9), steps=50_000, bins=10, measure="best-value")
    assert result[0].curves("best_value")[:, -1].mean() == pytest.approx(26.66, rel=0.01)


def create_cost_model():
    """State b disallows "repair", whose initial value of 0 would be the lowest cost."""
    rows = [(0, 0, 1, 1.0, 5.0), (0, 1, 0, 1.0, 4.0), (1, 0, 0, 0.5, 1.0), (1, 0, 1, 0.5, 3.0)]
    return rr.MDP.from_outcomes(*zip(*rows, strict=True), states="ab", actions=["run", "repair"], objective="cost")


@pytest.mark.parametrize("agent", [rr.DifferentialQ(), rr.DifferentialQ(features=np.eye(2)), rr.RVIQ()], ids=repr)
def test_control_agent_handles_costs_and_action_mask(agent):
    result = rr.run(create_cost_model(), agent, steps=20_000, runs=4, grid={"task.scale": 2, "task.shift": 1})
    assert result.optimal_rate == pytest.approx(3 * 2 + 1)
    assert result.policy() == {"a": "run", "b": "run"}
    assert result.metrics["rate_estimate"].mean == pytest.approx(7, abs=0.3)
    assert 7 < result.metrics["reward"].mean < 7.2
    assert (result.values()[:, 1, 1] == np.inf).all()


def test_diverged_run_is_counted_and_never_best():
    result = rr.run(create_cost_model(), "differential-q", steps=20_000, runs=4, grid={"alpha": [0.1, 5]})
    assert [setting.diverged for setting in result] == [0, 4]
    assert result.best() is result[0]
    assert np.isnan(result[1].metrics["reward"].mean)
    assert "4 of 4" in repr(result)
