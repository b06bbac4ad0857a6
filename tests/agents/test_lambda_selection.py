"""The default λ of `ppo`."""

import math

import numpy as np
import pytest

import rewardrate as rr
from rewardrate.agents.deep.lambda_selection import LambdaSelector, compute_variance_ratio, estimate_reward_variance

STEP_COUNT = 600
UNIT_DURATIONS = np.ones(STEP_COUNT)
OSCILLATING_REWARDS = np.cos(math.tau * np.arange(STEP_COUNT) / 30)
PERSISTENT_REWARDS = np.repeat([0.0, 1.0], STEP_COUNT // 2)


def choose_lambda(reward_sequences, value_period=STEP_COUNT):
    selector = LambdaSelector()
    for rewards in reward_sequences:
        selector.record_rewards(rewards, UNIT_DURATIONS)
    values = 7 + np.cos(math.tau * np.arange(STEP_COUNT + 1) / value_period)  # ρ = cos(2π/value_period)
    return selector.choose_lambda(values[:-1], values[1:])


def test_reward_variance_worked_by_hand():
    # The rate is 2, so G = (1, −1 + 1/2). Unit variance gives Σ G² = (1 − 1/2) + (5/4 − 9/8).
    assert estimate_reward_variance(np.array([3.0, 5.0]), np.array([1.0, 3.0]), 0.5) == pytest.approx(1.25 / 0.625)


@pytest.mark.parametrize("lam", [0.95, 0.998])
@pytest.mark.parametrize("step_count", [2, 40])
def test_reward_variance_is_unbiased_for_independent_rewards(lam, step_count):
    # The expectation of a quadratic form of independent unit-variance rewards is its trace.
    trace = sum(estimate_reward_variance(impulse, np.ones(step_count), lam) for impulse in np.eye(step_count))
    assert trace == pytest.approx(1)


def test_variance_ratio_is_invariant_to_reward_shift_and_scale():
    rng = np.random.default_rng(0)
    rewards, durations = rng.normal(size=STEP_COUNT), rng.uniform(0.1, 3, STEP_COUNT)
    expected = compute_variance_ratio(rewards, durations)
    assert compute_variance_ratio(0.01 * rewards + 100 * durations, durations) == pytest.approx(expected)


@pytest.mark.parametrize("duration", [0.0, 1.0])
def test_variance_ratio_of_zero_rewards_is_one(duration):
    assert compute_variance_ratio(np.zeros(4), np.full(4, duration)) == 1


@pytest.mark.parametrize(("value_period", "expected"), [(2, 0.9), (6, 1 - 0.5 / 12), (600, 0.998)])
def test_lambda_rises_with_the_correlation_of_values(value_period, expected):
    assert choose_lambda([np.tile([1.0, -1.0], STEP_COUNT // 2)], value_period) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("reward_sequences", "expected"),
    [
        ([PERSISTENT_REWARDS], 0.95),
        ([np.full(STEP_COUNT, 0.1)], 0.95),
        ([OSCILLATING_REWARDS], 0.998),
        ([PERSISTENT_REWARDS] * 5 + [OSCILLATING_REWARDS], 0.95),
        ([PERSISTENT_REWARDS] + [OSCILLATING_REWARDS] * 20, 0.998),
    ],
    ids=["persistent", "constant", "oscillating", "one-outlier", "lasting-change"],
)
def test_long_horizon_requires_rewards_that_offset_each_other(reward_sequences, expected):
    assert choose_lambda(reward_sequences) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rewards", "lam", "expected"),
    [(PERSISTENT_REWARDS, None, 0.95), (OSCILLATING_REWARDS, None, 0.998), (PERSISTENT_REWARDS, 0.99, 0.99)],
)
def test_ppo_selects_lambda_unless_it_is_given(rewards, lam, expected):
    learner = rr.PPO(hidden=(2,), rollout=STEP_COUNT, lam=lam).build(rr.Spaces(n_actions=2, n_states=1))
    for reward in rewards:
        learner.buffer.add_step(rr.Step(0, 0, reward, 0, 1.0, False))
    learner.compute_advantages_and_targets()
    assert learner.decays[0] == pytest.approx(expected)
