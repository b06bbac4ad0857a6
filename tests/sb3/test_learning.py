"""Short training runs on tasks whose optimal policy is known."""

import gymnasium
import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecMonitor

from rewardrate.gym import Continuing
from rewardrate.sb3 import PPO, evaluate_rate

HYPERPARAMETERS = {
    "DQN": {"target_update_interval": 400, "gradient_steps": 3, "exploration_fraction": 0.8},
    "PPO": {"n_steps": 16, "batch_size": 128, "n_epochs": 4},
    "SAC": {"tau": 0.1, "ent_coef": 0.01},
    "TD3": {"tau": 0.1},
}


@pytest.fixture
def train_model(make_model):
    def create_and_train(algorithm, env, gamma):
        warm_up = {} if algorithm == "PPO" else {"learning_starts": 800, "train_freq": 1}
        model = make_model(algorithm, env, gamma=gamma, learning_rate=0.01, **HYPERPARAMETERS[algorithm] | warm_up)
        return model.learn(2400)

    return create_and_train


@pytest.mark.parametrize("gamma", [0.99, 1])
def test_model_learns_shifted_continuing_task(algorithm, gamma, make_env, train_model):
    # Always moving right has a reward rate of 103, and a random policy 101.5.
    model = train_model(algorithm, make_env(algorithm, env_count=8, shift=100), gamma)
    assert evaluate_rate(model, make_env(algorithm, shift=100), 200, seed=0).rate > 102.9


@pytest.mark.parametrize("gamma", [0.99, 0.999])
@pytest.mark.parametrize("reward", [-1, 1])
def test_model_terminates_only_if_rewards_are_negative(algorithm, gamma, reward, make_env, train_model):
    # Without the terminal weight, both tasks would have a centered reward of 0 at every step.
    env_kwargs = {"shift": reward, "slope": 0, "terminates": True, "time_limit": 30}
    model = train_model(algorithm, make_env(algorithm, env_count=8, **env_kwargs), gamma)
    _, lengths = evaluate_policy(model, VecMonitor(make_env(algorithm, **env_kwargs)), 4, return_episode_rewards=True)
    assert max(lengths) <= 4 if reward < 0 else min(lengths) == 30


@pytest.mark.parametrize("gamma", [0.99, 0.999, 1])
def test_ppo_learns_cartpole(gamma):
    def make_cartpole():
        env = gymnasium.make("CartPole-v1")
        return Continuing(env, reset_cost=10) if gamma == 1 else env

    hyperparameters = {"n_steps": 64, "batch_size": 512, "n_epochs": 10, "learning_rate": 3e-3}
    model = PPO("MlpPolicy", make_vec_env(make_cartpole, 8), gamma=gamma, seed=0, **hyperparameters).learn(6000)
    lengths, _ = evaluate_policy(model, make_vec_env("CartPole-v1", 4, seed=0), 4, return_episode_rewards=True)
    assert np.mean(lengths) > 80  # a random policy lasts about 22 steps
