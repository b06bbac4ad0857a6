"""`auto` against the exact solver. The small models share one shape, since each new shape needs a compilation."""

import numpy as np
import pytest

import rewardrate as rr

from .changing_task import ChangingAccessControl


def create_model(rows, **keywords):
    """Return the MDP with rows of (state, action, next state, probability, reward or cost)."""
    state, action, *rest = map(np.array, zip(*rows, strict=True))
    labels = {"states": range(state.max() + 1), "actions": range(action.max() + 1)}
    return rr.MDP.from_outcomes(state, action, *rest, **labels, **keywords)


def create_timed_cost_model(seed, time_unit=1.0):
    """Return an MDP with 8 states, 3 actions of which some are masked, costs and durations."""
    rng = np.random.default_rng(seed)
    rows = [
        (state, action, next_state, probability, rng.exponential())
        for state in range(8)
        for action in range(2 + state % 2)
        for next_state, probability in zip([(state + 1) % 8, rng.integers(8)], rng.dirichlet([3, 3]), strict=True)
    ]
    return create_model(rows, duration=time_unit * rng.choice([0.05, 1, 8], len(rows)), objective="cost")


@pytest.mark.parametrize("task", ["access-control", "river-swim"])
def test_auto_learns_optimal_policy_and_earns_near_optimal_rate(task):
    result = rr.run(task, steps=200_000, runs=5)
    assert result.metrics["policy_rate"].mean == pytest.approx(result.optimal_rate, rel=0.005)
    assert result.metrics["rate_estimate"].mean == pytest.approx(result.optimal_rate, rel=0.03)
    assert result[0].curves()[:, 50:].mean() == pytest.approx(result.optimal_rate, rel=0.03)
    assert result.learner().change_count == 0


@pytest.mark.parametrize("seed", range(4))
def test_auto_handles_costs_durations_and_action_mask(seed):
    result = rr.run(create_timed_cost_model(seed), steps=50_000, runs=3)
    assert result.metrics["policy_rate"].mean == pytest.approx(result.optimal_rate, rel=0.01)
    assert result.metrics["rate_estimate"].mean == pytest.approx(result.optimal_rate, rel=0.03)


def test_auto_values_match_exact_values_up_to_constant():
    mdp = rr.tasks.RiverSwim(version=2021).model
    learned, exact = rr.run(mdp, runs=1).values()[0].max(axis=1), rr.solve(mdp).values
    assert np.ptp(learned - exact) < 0.1 * np.ptp(exact)


def test_auto_is_invariant_to_time_unit():
    hours, seconds = (
        rr.run(create_timed_cost_model(0, time_unit), steps=5_000, runs=2)[0].samples() for time_unit in (1, 3600)
    )
    assert seconds * 3600 == pytest.approx(hours)


@pytest.mark.parametrize(("shift", "scale"), [(1000, 1), (-1000, 1), (1e9, 1), (0, 0.001), (0, 1000)])
def test_auto_is_invariant_to_reward_shift_and_scale(shift, scale):
    original, transformed = (
        rr.run(rr.tasks.AccessControl(**params), steps=20_000, runs=4).metrics["reward"]
        for params in ({}, {"shift": shift, "scale": scale})
    )
    assert (transformed.mean - shift) / scale == pytest.approx(original.mean, abs=1e-3)


def test_auto_solves_model_with_transient_state_and_cycle():
    """State 0 is transient. In the recurrent class, the cycle 1 → 2 → 1 has rate 3, and each self-loop has rate 2."""
    rows = [(0, action, next_state, 0.5, 50.0) for action in (0, 1) for next_state in (0, 1)]
    rows += [(1, 0, 1, 1, 2.0), (1, 1, 2, 1, 0.0), (2, 0, 2, 1, 2.0), (2, 1, 1, 1, 6.0)]
    result = rr.run(create_model(rows), steps=20_000, runs=3)
    assert result.metrics["policy_rate"].mean == pytest.approx(3)
    assert result.metrics["rate_estimate"].mean == pytest.approx(3, rel=0.01)


def test_auto_handles_single_state_and_action():
    result = rr.run(create_model([(0, 0, 0, 1, 7.0)]), steps=100, runs=1, compiled=False)
    assert (result[0].diverged, result.metrics["rate_estimate"].mean) == (0, 7)


def test_auto_finds_best_of_500_noisy_actions():
    means = np.random.default_rng(0).normal(size=500)
    rows = [(0, action, 0, 0.5, mean + noise) for action, mean in enumerate(means) for noise in (-1, 1)]
    result = rr.run(create_model(rows), steps=20_000)
    assert result.metrics["policy_rate"].mean == pytest.approx(means.max(), abs=0.05)


def test_auto_model_grows_without_losing_counts():
    ring = [(s, a, (s + 1 + a) % 2000, 0.5, float(a)) for s in range(2000) for a in (0, 1) for _ in range(2)]
    assert len(rr.Auto().build(rr.Spaces(2, 10**9)).model.pairs.visits) < 2000
    result = rr.run(create_model(ring), steps=30_000, runs=1)
    model = result.learner().model
    assert model.pairs.row_count > 3000
    assert model.pairs.visits.sum() == model.outcomes.count.sum() == 30_000
    assert result[0].curves()[0, -10:].mean() > 0.9


@pytest.mark.parametrize("release_probability", [0.03, 0.12])
def test_auto_adapts_to_changed_release_probability(release_probability):
    result = rr.run(ChangingAccessControl(release_probability=release_probability), steps=200_000, runs=5)
    assert result.learner().change_count >= 1
    assert result[0].curves()[:, -10:].mean() == pytest.approx(result.optimal_rate, rel=0.03)
    assert result.metrics["rate_estimate"].mean == pytest.approx(result.optimal_rate, rel=0.03)


class Cart(rr.Task):
    """The cost rate is the distance from 0.7 on a line. Durations are random, and there is no default tile coding."""

    n_actions, low, high, objective = 3, (0.0,), (1.0,), "cost"

    def setup(self):
        self.x, self.duration = 0.0, 1.0

    def start(self, rng):
        return (self.x,)

    def step(self, state, action, rng):
        self.x, self.duration = min(max(self.x + 0.05 * (action - 1), 0.0), 1.0), rng.uniform(10, 50)
        return (self.x,), abs(self.x - 0.7) * self.duration


def test_auto_learns_real_valued_task_at_any_shift_and_scale():
    grid = {"task.shift": [0, 1000], "task.scale": [1, 0.001]}
    for setting in rr.run(Cart(), steps=20_000, runs=3, grid=grid):
        late_cost = (setting.curves()[:, 50:].mean() - setting.params["task.shift"]) / setting.params["task.scale"]
        assert 0 <= late_cost < 0.04  # a random walk costs 0.3


def test_auto_rejects_episodic_task_and_features_on_finite_task():
    class EpisodicCart(Cart):
        def setup(self):
            self.x, self.terminated = 0.0, False

    with pytest.raises(rr.InputError, match="episodes terminate"):
        rr.run(EpisodicCart())
    with pytest.raises(rr.InputError, match="requires features=None"):
        rr.run("taxi", rr.Auto(features="raw"))
