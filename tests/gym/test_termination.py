"""Centered agents on episodic tasks, where subtracting R̄ only once at termination would change the optimal policy."""

import gymnasium
import pytest
from gymnasium.spaces import Box, Discrete

import rewardrate as rr
from rewardrate.gym import GymTask
from rewardrate.live import LiveAgent

AGENTS = {
    "q-learning": rr.QLearning(alpha=0.25, eta=0.1),
    "sarsa": rr.Sarsa(alpha=0.1, lam=0.8, eta=1),
    "dqn": rr.DQN(alpha=0.002, eta=1, update_every=4, activation="relu"),
}


class ChainEnv(gymnasium.Env):
    """Gives −1 per step and terminates at position 5. It has CartPole's dimensions, to share compiled code."""

    observation_space, action_space = Box(0, 1, (4,)), Discrete(2)

    def __init__(self, terminal_cost):
        self.terminal_cost = terminal_cost

    def reset(self, *, seed=None, options=None):
        self.position = 0
        return [0.0] * 4, {}

    def step(self, action):
        self.position = max(self.position + 2 * action - 1, 0)
        return [self.position / 5] * 4, -1.0 - self.terminal_cost * (self.position == 5), self.position == 5, False, {}


class RecordEpisodeLengths(gymnasium.Wrapper):
    def __init__(self, env, lengths):
        super().__init__(env)
        self.lengths = lengths

    def reset(self, **kwargs):
        self.lengths.append(0)
        return super().reset(**kwargs)

    def step(self, action):
        self.lengths[-1] += 1
        return super().step(action)


def measure_final_episode_length(make_env, agent, steps, **bounds):
    """Return the mean episode length in the second half of a run."""
    lengths = []
    result = rr.run(GymTask(lambda: RecordEpisodeLengths(make_env(), lengths), **bounds), agent, steps=steps, runs=1)
    assert result[0].diverged == 0
    final_lengths = []
    while sum(final_lengths) < steps / 2:
        final_lengths.append(lengths.pop())
    return sum(final_lengths) / len(final_lengths)


def test_terminal_update_matches_worked_example():
    live = LiveAgent(rr.QLearning(alpha=0.5, eta=1, gamma=0.75), n_states=3, n_actions=1, episodic=True)
    live.learn(0, 0, 1, 4.0)  # δ = 4, so Q(0) = 2 and R̄ = 2
    live.learn(1, 0, 0, 0.0, terminated=True)  # δ = 0 − 2/(1 − γ) = −8 for any Q(0); R̄'s step size × (1 − γ)
    assert (live.values(1)[0], live.reward_rate) == (-4, 2 - 0.25 * 0.5 * 8)
    live.learn(2, 0, 0, 3.5)  # δ = 3.5 − 1 + 1.5 = 4, with the reduced step size
    assert (live.values(2)[0], live.reward_rate) == (2, 1 + 0.25 * 0.5 * 4)


@pytest.mark.parametrize("terminal_cost", [0, 10])
@pytest.mark.parametrize("gamma", [0.99, 0.999])
@pytest.mark.parametrize("name", AGENTS)
def test_centered_agent_terminates_early_with_negative_rewards(name, gamma, terminal_cost):
    # The best ε-greedy policy takes 5.5 steps, and a random one 30. With a terminal cost, never terminating has the
    # higher reward per step, so an agent that subtracted R̄ only once at termination would choose that.
    assert measure_final_episode_length(lambda: ChainEnv(terminal_cost), AGENTS[name].replace(gamma=gamma), 20_000) < 6


@pytest.mark.parametrize("gamma", [0.99, 0.999])
@pytest.mark.parametrize("name", AGENTS)
def test_centered_agent_avoids_termination_with_positive_rewards(name, gamma):
    bounds = {"low": (-2.4, -3, -0.21, -3), "high": (2.4, 3, 0.21, 3)}
    agent = AGENTS[name].replace(gamma=gamma)
    # A random policy lasts 22 steps.
    assert measure_final_episode_length(lambda: gymnasium.make("CartPole-v1"), agent, 25_000, **bounds) > 80


def test_dqn_rejects_debias_on_episodic_task():
    with pytest.raises(rr.InputError, match="debias"):
        LiveAgent(AGENTS["dqn"].replace(debias=True), low=[0], high=[1], n_actions=2, episodic=True)
