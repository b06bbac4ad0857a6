"""The step penalty before the first termination, and the clipping of R̄ after it."""

import gymnasium
import pytest
import stable_baselines3
import torch
from gymnasium.spaces import Discrete
from gymnasium.wrappers import TimeLimit
from stable_baselines3.common.vec_env import DummyVecEnv
from torch.nn.utils import parameters_to_vector

from rewardrate.sb3 import DQN


class ChainEnv(gymnasium.Env):
    """Terminates at state `length`. Action 0 advances one state, and action 1 returns to state 0."""

    action_space = Discrete(2)

    def __init__(self, length=10, step_reward=-2.0, terminal_reward=-2.0):
        self.observation_space = Discrete(length + 1)
        self.length, self.step_reward, self.terminal_reward = length, step_reward, terminal_reward

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, {}

    def step(self, action):
        self.state = 0 if action else self.state + 1
        terminated = self.state == self.length
        return self.state, self.terminal_reward if terminated else self.step_reward, terminated, False, {}


def get_weights(model):
    return parameters_to_vector(model.policy.parameters()).detach()


@pytest.fixture(params=["DQN", "SAC", "TD3"])
def algorithm(request):
    return request.param


def test_dqn_solves_chain_with_late_first_termination():
    env = DummyVecEnv([lambda: TimeLimit(ChainEnv(), 100)] * 8)
    options = {"learning_rate": 2e-3, "train_freq": 1, "target_update_interval": 100, "buffer_size": 4000}
    model = DQN("MlpPolicy", env, seed=0, **options).learn(4000)
    assert not model.replay_buffer.dones[:12].any()  # the warm-up
    assert [int(model.predict(state, deterministic=True)[0]) for state in range(10)] == [0] * 10


@pytest.mark.parametrize("reward", [-1, 100])
def test_constant_reward_trains_as_uncentered_reward_of_minus_one(algorithm, reward, make_env, make_model):
    centered = make_model(algorithm, make_env(algorithm, shift=reward, slope=0)).learn(96)
    plain = make_model(algorithm, make_env(algorithm, shift=-1, slope=0), library=stable_baselines3).learn(96)
    assert torch.equal(get_weights(centered), get_weights(plain))
    assert centered.reward_offset == reward


@pytest.mark.parametrize("time_limit", [None, 5])
def test_learning_is_invariant_to_shift_without_terminations(algorithm, time_limit, make_env, make_model):
    first, second = (
        make_model(algorithm, make_env(algorithm, shift=shift, time_limit=time_limit)).learn(96) for shift in (-50, 50)
    )
    assert torch.allclose(get_weights(first), get_weights(second), atol=1e-5)
    assert second.reward_offset - first.reward_offset == pytest.approx(100)


@pytest.mark.parametrize(
    ("env_kwargs", "gamma", "penalty"),
    [
        ({}, 0.99, 0),
        ({"time_limit": 16}, 0.99, 1),
        ({"time_limit": 16, "slope": 0.001}, 0.99, 10 * 0.003),
        ({"time_limit": 16}, 1, 0),
        ({"time_limit": 16, "terminates": True}, 0.99, 0),
    ],
)
def test_step_penalty_applies_only_while_termination_is_plausible(env_kwargs, gamma, penalty, make_env, make_model):
    model = make_model("DQN", make_env("DQN", **env_kwargs), gamma=gamma).learn(64)
    assert model._step_penalty == pytest.approx(penalty)


def test_offset_absorbs_penalty_after_many_truncations(make_env, make_model):
    model = make_model("DQN", make_env("DQN", time_limit=1), eta=1e-9).learn(100)
    offset = model.reward_offset
    assert model.learn(4, reset_num_timesteps=False).reward_offset == pytest.approx(offset + 1)
    assert model._step_penalty == 0


def test_first_termination_removes_step_penalty(algorithm, make_env, make_model):
    model = make_model(algorithm, make_env(algorithm, shift=-5, slope=0), eta=1e-9).learn(64)
    assert (model.reward_offset, model._step_penalty) == (-5, 1)
    expected_offset = -5 if algorithm == "TD3" else 0  # TD3 does not clip R̄
    model.replay_buffer.dones[:16] = 1
    model.train(gradient_steps=1, batch_size=32)
    assert (model.reward_offset, model._step_penalty) == pytest.approx((expected_offset, 0), abs=1e-6)


@pytest.mark.parametrize("algorithm", ["DQN", "SAC"])
@pytest.mark.parametrize("centering", ["value", "simple"])
def test_terminating_task_with_negative_rewards_trains_as_uncentered(algorithm, centering, make_env, make_model):
    env_kwargs = {"shift": -5, "terminates": True}
    centered = make_model(algorithm, make_env(algorithm, **env_kwargs), centering=centering).learn(128)
    plain = make_model(algorithm, make_env(algorithm, **env_kwargs), library=stable_baselines3).learn(128)
    assert torch.equal(get_weights(centered), get_weights(plain))
    assert centered.reward_offset == 0


@pytest.mark.parametrize(("step_reward", "max_offset"), [(-1, 0), (0, 0), (3, 3)])
def test_offset_is_clipped_to_largest_non_terminal_reward(step_reward, max_offset, make_model):
    env = DummyVecEnv([lambda: ChainEnv(length=2, step_reward=step_reward, terminal_reward=1000)] * 2)
    model = make_model("DQN", env).learn(64)
    assert model.reward_offset == max_offset  # the unclipped initial value is about 1000 × (1 − γ) = 10


def test_loaded_offset_learned_without_clipping_is_retained(make_env, make_model, tmp_path):
    env = make_env("DQN", shift=-5, terminates=True)
    model = make_model("DQN", env, eta=1e-9).learn(64)
    model.reward_offset = -4.0
    model.save(tmp_path / "model", exclude=["_is_clipping_allowed"])
    assert DQN.load(tmp_path / "model", env).learn(96).reward_offset == pytest.approx(-4)
