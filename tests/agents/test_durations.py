import numpy as np
import pytest

import rewardrate as rr
from rewardrate import Step, Stream


def test_semi_markov_update_matches_equations(create_learner, create_random_model):
    learner = create_learner(rr.DifferentialQ(alpha=0.5, eta=0.25), create_random_model(timed=True))
    # u = L = 2 and δ = 8, so Q increases by ½ × 8 and R̄ by ¼ × ½ × 8 / 2.
    learner.learn(Step(0, 0, 8.0, 1, 2.0, False), Stream())
    assert (learner.values(0)[0], learner.reward_rate()) == (4, 0.5)
    # u = 4 and L = 6, so δ = 5 − 6 × ½ + 4 = 6. Q increases by ½ × 6 × 4/6 and R̄ by ⅛ × 6/6.
    learner.learn(Step(1, 1, 5.0, 0, 6.0, False), Stream())
    assert (learner.values(1)[1], learner.reward_rate()) == pytest.approx((2, 0.625))
    # u = 4 and L is still 2, so δ = 7.25 − 2 × 0.625 + 2 − 4 = 4. Q increases by only ½ × 4, and R̄ by ⅛ × 4/4.
    learner.learn(Step(0, 0, 7.25, 1, 4.0, False), Stream())
    expected_duration = learner.duration_estimator.expected_durations[0, 0]
    assert (learner.values(0)[0], learner.reward_rate(), expected_duration) == pytest.approx((6, 0.75, 3))


def test_differential_q_is_invariant_to_time_unit_and_optimal(create_random_model, assert_matches_exact):
    agent = rr.DifferentialQ(alpha=0.05, epsilon=1, decay=1 - 2e-5)
    hours, seconds = (
        rr.run(create_random_model(True, time_unit), agent, steps=300_000, runs=16)[0] for time_unit in (1, 3600)
    )
    np.testing.assert_allclose(seconds.values(), hours.values(), rtol=1e-8)
    np.testing.assert_allclose(3600 * seconds.samples("rate_estimate"), hours.samples("rate_estimate"), rtol=1e-8)
    solution = rr.solve(create_random_model(True))
    assert_matches_exact(hours.samples("rate_estimate"), solution.rate)
    assert hours.samples("policy_rate") == pytest.approx(solution.rate)


@pytest.mark.parametrize("debias", [False, True])
def test_equal_durations_match_untimed_differential_q(create_learner, create_random_model, debias):
    timed, untimed = (
        create_learner(rr.DifferentialQ(debias=debias), create_random_model(timed)) for timed in (True, False)
    )
    for state, action, reward, next_state in (0, 1, 3.0, 2), (2, 0, -1.0, 0), (0, 1, 2.0, 0):
        timed.learn(Step(state, action, reward, next_state, 60.0, False), Stream())
        untimed.learn(Step(state, action, reward, next_state, 1.0, False), Stream())
    assert timed.q.weights == pytest.approx(untimed.q.weights)
    assert 60 * timed.reward_rate() == pytest.approx(untimed.reward_rate())


class TimedContinuousTask(rr.Task):
    """Action 0 has reward 2 and mean duration 1. Action 1 has the higher reward 3, but mean duration 3."""

    n_actions, low, high = 2, 0.0, 1.0

    def setup(self):
        self.duration = 1.0

    def start(self, rng):
        return (0.0,)

    def step(self, state, action, rng):
        self.duration = rng.exponential(3.0 if action else 1.0)
        return (rng.random(),), 3.0 if action else 2.0


def test_semi_markov_q_converges_on_real_valued_states(assert_matches_exact):
    result = rr.run(
        TimedContinuousTask(), rr.DifferentialQ(features="raw", epsilon=1, decay=1 - 1e-4), steps=60_000, runs=16
    )
    assert_matches_exact(result[0].samples("rate_estimate"), 2.0)


def create_model_with_zero_durations(seed):
    """States 0 to 2 lead to later states in no time, except for one pair whose duration depends on its outcome."""
    rng = np.random.default_rng(seed)
    P, R = rng.dirichlet(np.ones(6), (2, 6)), rng.uniform(0, 4, (6, 2))
    duration = rng.uniform(0.5, 3, (2, 6, 6))
    for state in range(3):
        P[:, state, : state + 1], duration[:, state] = 0, 0
    duration[1, 2, 5], duration[0, 4, :3] = 1, 0
    return rr.MDP.from_arrays(P / P.sum(axis=2, keepdims=True), R, duration=duration)


@pytest.mark.parametrize(
    "agent",
    [
        rr.Auto(),
        rr.DifferentialQ(alpha=0.05, epsilon=0.5, decay=1 - 2e-5),
        rr.DifferentialQ(alpha=0.05, epsilon=0.5, decay=1 - 2e-5, debias=True, scaling=True),
    ],
    ids=repr,
)
def test_zero_durations_give_the_optimal_rate(agent, assert_matches_exact):
    for seed in range(3):
        model = create_model_with_zero_durations(seed)
        setting = rr.run(model, agent, steps=200_000, runs=8, workers=1)[0]
        assert setting.diverged == 0
        assert_matches_exact(setting.samples("rate_estimate"), rr.solve(model).rate)


def test_bins_of_zero_duration_are_pooled():
    """The steps alternate between a reward of 1 in no time and a reward of 3 in 2 units, so the rate is 2."""
    model = rr.MDP.from_arrays(np.eye(2)[None, ::-1], np.array([[1.0], [3.0]]), duration=np.array([[0.0], [2.0]]))
    assert (rr.run(model, "auto", steps=10, runs=1, compiled=False)[0].curves("reward") == 2).all()
    with pytest.raises(rr.InputError, match="duration 0"):
        rr.run(model, "auto", steps=1, runs=1, compiled=False)


@pytest.mark.usefixtures("disable_compilation")
@pytest.mark.parametrize(
    "agent", [rr.Auto(), rr.DifferentialQ(alpha=0.2), rr.DifferentialQ(adaptive_eta=True)], ids=repr
)
def test_live_agent_accepts_the_zero_durations_of_its_model(agent):
    model = rr.MDP.from_arrays(np.eye(2)[None, ::-1], np.array([[1.0], [3.0]]), duration=np.array([[0.0], [2.0]]))
    live = rr.LiveAgent(agent, model)
    live.start(0)
    for _ in range(1000):
        live.step(1, 1.0, duration=0)
        live.step(0, 3.0, duration=2)
    assert live.reward_rate == pytest.approx(2, abs=0.01)
