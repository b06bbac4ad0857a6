"""`adaptive_eta`, `scaling` and `rising_gamma` on the other agents."""

import numpy as np
import pytest

import rewardrate as rr


def train_learner(agent, rewards, spaces=None):
    """Return the agent's learner after one self-transition by action 0 for each of `rewards`."""
    learner, rng = agent.build(spaces or rr.Spaces(2, 1)), rr.Stream(1)
    learner.initialize(rng)
    learner.start(0, rng)
    for reward in rewards:
        learner.learn(rr.Step(0, 0, reward, 0, 1.0, False), rng)
    return learner


def test_adaptive_eta_update_matches_equations():
    # δ = 10 sets R̄ = 10. Then δ = 4 adds 4/2 to R̄, and α times the recomputed δ = 2 to Q.
    learner = train_learner(rr.DifferentialQ(alpha=0.5, adaptive_eta=True), [10, 14])
    assert (learner.reward_rate(), learner.values(0)[0]) == (12, 1)


def test_adaptive_eta_tracks_reward_change():
    rewards = np.repeat([0, 5], [5000, 1000]) + np.resize([1, -1], 6000)
    assert train_learner(rr.DifferentialQ(adaptive_eta=True), rewards).reward_rate() == pytest.approx(5, abs=0.25)


def test_scaling_update_matches_equations():
    # After 10 and 14, μ = 12 and σ = 2, so the inner learner receives 0 and then 1.
    learner = train_learner(rr.DifferentialQ(alpha=0.5, eta=0.5, scaling=True), [10, 14])
    assert (learner.learner.values(0)[0], learner.values(0)[0], learner.reward_rate()) == (0.5, 1, 12.5)


def test_scaling_does_not_shift_rewards_in_episodic_task():
    learner = train_learner(rr.QLearning(alpha=1, gamma=0, scaling=True), [3, 4], rr.Spaces(2, 1, episodic=True))
    assert learner.values(0)[0] == pytest.approx(4)


@pytest.mark.parametrize("agent_class", [rr.QLearning, rr.Sarsa])
def test_rising_gamma_increases_to_limit_and_decreases_after_change(agent_class):
    stationary = np.resize([1.0, -1.0], 10_000)
    assert train_learner(agent_class(rising_gamma=True), []).gamma == 0.5
    assert train_learner(agent_class(rising_gamma=True), stationary).gamma == pytest.approx(1 - 1 / 52)
    assert train_learner(agent_class(rising_gamma=True, gamma=0.9), stationary).gamma == 0.9
    assert train_learner(agent_class(rising_gamma=True, alpha=0.01), [*stationary, *[-5] * 300]).gamma < 1 - 1 / 40


def test_dqn_rising_gamma_counts_steps_not_updates():
    agent = rr.DQN(rising_gamma=True, hidden=(4,), batch=2, update_every=8)
    assert train_learner(agent, [1.0] * 16).gamma == pytest.approx(1 - 1 / 12)  # 2 + 5 × 16^¼


@pytest.mark.parametrize("agent", [rr.QLearning(alpha=0.025, temperature=0.1), rr.DQN(hidden=(32,), alpha=0.01)])
def test_adaptive_parameters_are_robust_to_reward_shift_and_scale(agent):
    agent = agent.replace(adaptive_eta=True, scaling=True, rising_gamma=True, gamma=1)
    grid = {"task.shift": [0, -1000], "task.scale": [1, 0.001]}
    for setting in rr.run("access-control", agent, steps=60_000, runs=3, grid=grid):
        policy_rate, optimal_rate = setting.metrics["policy_rate"].mean, setting.optimal_rate
        assert (optimal_rate - policy_rate) / setting.params["task.scale"] < 0.2  # always accepting has a gap of 0.57
