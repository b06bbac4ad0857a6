"""Environments with durations, spaces with a nonzero start, and episodes that never end."""

import math

import gymnasium
import numpy as np
import pytest
import stable_baselines3
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from gymnasium.wrappers import TimeLimit
from stable_baselines3.common.vec_env import DummyVecEnv

from rewardrate.errors import InputError
from rewardrate.sb3 import DQN, evaluate_rate
from rewardrate.sb3.discounting import discount_by_duration


class BanditEnv(gymnasium.Env):
    """One state, in which `get_outcome(action)` gives the reward and the info. It rejects an invalid action."""

    observation_space = Box(0, 1, (1,))

    def __init__(self, action_space, get_outcome):
        self.action_space, self.get_outcome = action_space, get_outcome

    def reset(self, *, seed=None, options=None):
        return np.ones(1, np.float32), {}

    def step(self, action):
        assert action in self.action_space
        reward, info = self.get_outcome(action)
        return np.ones(1, np.float32), reward, False, False, info


def make_constant_env(**info):
    return BanditEnv(Discrete(2), lambda action: (3, dict(info)))


def make_timed_env(algorithm, slow_rate, time_scale):
    """The lowest action pays 1 in time 1, and the highest pays 4 × `slow_rate` in time 4."""
    is_discrete = algorithm in ("DQN", "PPO")

    def get_outcome(action):
        fraction = float(action) if is_discrete else (float(action[0]) + 1) / 2
        return 1 + fraction * (4 * slow_rate - 1), {"duration": (1 + 3 * fraction) * time_scale}

    return DummyVecEnv([lambda: BanditEnv(Discrete(2) if is_discrete else Box(-1, 1, (1,)), get_outcome)] * 4)


def test_discounting_by_duration_matches_worked_example():
    # At γ = 0.5, a reward of 6 over time 2 is worth 3 + 0.5 × 3, and a reward in time 0 is multiplied by 2 ln 2.
    rewards, weights, discounts = discount_by_duration(
        np.full(4, 6.0), np.array([0, 0, 0, 1]), np.array([1.0, 2, 0, 2]), 0.5
    )
    assert rewards == pytest.approx([6, 4.5, 12 * math.log(2), 4.5])
    assert weights == pytest.approx([1, 1.5, 0, 2])
    assert discounts == pytest.approx([0.5, 0.25, 1, 0.25])


@pytest.mark.parametrize(("slow_rate", "gamma", "time_scale"), [(0.5, 0.99, 1000), (0.5, 1, 1), (1.5, 0.9, 0.001)])
def test_model_maximizes_reward_per_unit_of_time(algorithm, slow_rate, gamma, time_scale, make_model):
    # The slow action has the higher reward per step in every case.
    env = make_timed_env(algorithm, slow_rate, time_scale)
    options = {"n_steps": 8} if algorithm == "PPO" else {"train_freq": 1}
    options |= {"ent_coef": 0.01} if algorithm == "SAC" else {}
    model = make_model(algorithm, env, gamma=gamma, learning_rate=0.02, **options).learn(320)
    assert evaluate_rate(model, env, 40).rate * time_scale == pytest.approx(max(slow_rate, 1), abs=0.1)


def test_rates_are_per_unit_of_time(make_model):
    model = make_model("DQN", make_constant_env(duration=4)).learn(10)
    assert model.reward_rate == 0.75
    estimate = evaluate_rate(model, make_constant_env(duration=4), 40)
    assert str(estimate) == "0.75 per unit of time (95% interval 0.75 to 0.75)"


def test_ppo_discounts_each_step_by_its_duration(make_model):
    # The mean duration is 2, so the discounts are 0.25 ** (1/2) and 0.25 ** (3/2). Rewards and R̄ are 0.
    durations = iter([1, 3] * 16)
    env = TimeLimit(BanditEnv(Discrete(2), lambda action: (0, {"duration": next(durations)})), 5)
    model = make_model("PPO", env, gamma=0.25, gae_lambda=0, eta=1e-12).learn(32)
    buffer = model.rollout_buffer
    assert (buffer.returns / buffer.values).ravel() == pytest.approx([0.5, 0.125] * 16, abs=1e-5)


def test_saved_replay_buffer_keeps_durations(make_model, tmp_path):
    make_model("DQN", make_constant_env(duration=4)).learn(10).save_replay_buffer(tmp_path / "replay")
    model = make_model("DQN", make_constant_env(duration=2))
    model.load_replay_buffer(tmp_path / "replay")
    assert model.learn(2).replay_buffer.step_durations[:12].ravel().tolist() == [4] * 10 + [2] * 2


def test_durations_with_n_steps_are_rejected(make_model):
    with pytest.raises(InputError, match="does not support durations; use n_steps=1"):
        make_model("DQN", make_constant_env(duration=4), n_steps=3).learn(10)


@pytest.mark.parametrize("duration", [-1, math.nan, math.inf, "4", None])
def test_invalid_duration_is_rejected(duration, make_model):
    with pytest.raises(InputError, match=r"info\['duration'\] must be a finite number"):
        make_model("DQN", make_constant_env(duration=duration)).learn(10)


@pytest.mark.parametrize(
    ("name", "space", "best_action"),
    [
        ("DQN", Discrete(3, start=-1), -1),
        ("DQN", Discrete(2, start=5), 6),
        ("PPO", Discrete(3, start=-1), -1),
        ("PPO", MultiDiscrete([2, 2], start=[-1, 3]), [-1, 4]),
    ],
)
def test_action_space_start_is_respected(name, space, best_action, make_model, tmp_path):
    env = BanditEnv(space, lambda action: (float(np.array_equal(action, best_action)), {}))
    make_model(name, env, learning_rate=0.02).learn(160).save(tmp_path / "model")
    model = type(make_model(name, env)).load(tmp_path / "model")
    assert model.predict(np.ones(1), deterministic=True)[0].tolist() == best_action
    assert evaluate_rate(model, env, 40).rate == 1


def test_evaluate_rate_rejects_action_outside_space(make_model):
    env = BanditEnv(Discrete(2, start=5), lambda action: (0, {}))
    with pytest.raises(InputError, match="ignore the space's start"):
        evaluate_rate(make_model("DQN", env, library=stable_baselines3), env, 40)


def test_observation_space_start_is_rejected():
    env = make_constant_env()
    env.observation_space = Discrete(3, start=1)
    with pytest.raises(InputError, match=r"nonzero start.*FlattenObservation"):
        DQN("MlpPolicy", env)


def test_episode_train_freq_is_rejected_without_episodes(make_model):
    with pytest.raises(InputError, match=r"train_freq=\(1, 'episode'\).* none ended in 2000 steps"):
        make_model("DQN", make_constant_env(), train_freq=(1, "episode"), learning_starts=5000).learn(10)


def test_monitor_reports_long_episode_with_bounded_memory(make_model):
    env = TimeLimit(make_constant_env(), 2500)
    model = make_model("DQN", env, train_freq=(1, "episode"), learning_starts=5000)
    monitor, lengths = model.env.envs[0], []
    model.learn(10, lambda *_: lengths.append(len(monitor.rewards)) or True)
    assert max(lengths) <= 1000
    assert [(episode["r"], episode["l"]) for episode in model.ep_info_buffer] == [(7500, 2500)]
