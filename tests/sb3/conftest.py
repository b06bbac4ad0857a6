import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.wrappers import TimeLimit, TransformObservation
from stable_baselines3.common.vec_env import DummyVecEnv

import rewardrate.sb3

torch.set_num_threads(1)


class LineEnv(gymnasium.Env):
    """A position in [0, 3] that moves by at most 1, with reward `shift + slope × position`. It may terminate at 3."""

    observation_space = Box(0, 1, (1,))

    def __init__(self, discrete, shift, slope, terminates):
        self.action_space = Discrete(2) if discrete else Box(-1, 1, (1,))
        self.shift, self.slope, self.terminates = shift, slope, terminates
        self.rewards = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(0, 1)
        return np.float32([self.position / 3]), {}

    def step(self, action):
        self.rewards.append(self.shift + self.slope * self.position)
        move = 2 * int(action) - 1 if isinstance(self.action_space, Discrete) else float(action[0])
        self.position = min(max(self.position + move, 0), 3)
        return np.float32([self.position / 3]), self.rewards[-1], self.terminates and self.position == 3, False, {}


@pytest.fixture
def make_env():
    """A factory of vectorized `LineEnv` environments, with the action space that `algorithm` needs."""

    def create_vec_env(algorithm, env_count=2, shift=0.0, slope=1.0, terminates=False, time_limit=None, as_dict=False):
        def create_env():
            env = LineEnv(algorithm in ("DQN", "PPO"), shift, slope, terminates)
            if as_dict:
                env = TransformObservation(
                    env, lambda observation: {"position": observation}, Dict({"position": env.observation_space})
                )
            return TimeLimit(env, time_limit) if time_limit else env

        return DummyVecEnv([create_env] * env_count)

    return create_vec_env


@pytest.fixture
def make_model():
    """A factory of small models whose first update follows 64 steps in two environments."""

    def create_model(algorithm, env, library=rewardrate.sb3, **kwargs):
        defaults = {"seed": 0, "batch_size": 32, "policy_kwargs": {"net_arch": [16]}}
        if algorithm == "PPO":
            defaults |= {"n_steps": 32, "n_epochs": 2}
        else:
            defaults |= {"learning_starts": 63, "train_freq": 2, "buffer_size": 10_000}
        policy = "MultiInputPolicy" if isinstance(env.observation_space, Dict) else "MlpPolicy"
        return getattr(library, algorithm)(policy, env, **defaults | kwargs)

    return create_model


@pytest.fixture(params=["DQN", "PPO", "SAC", "TD3"])
def algorithm(request):
    return request.param
