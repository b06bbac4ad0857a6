"""Plain Stable-Baselines3 against the centered classes: reward and CPU time.

    python bench/sb3.py continuing terminating late time --results sb3.jsonl

Each continuing or terminating run is appended to the results file, and runs already in the file are not repeated.
"""

import argparse
import itertools
import json
import time
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import stable_baselines3
import torch
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import TimeLimit, TransformReward
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

import rewardrate.sb3


class Puck(gymnasium.Env):
    """Keep a puck at 0 under Gaussian noise. An action changes only the velocity, so its reward is delayed."""

    observation_space = Box(-2, 2, (2,))
    action_space = Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.velocity = self.np_random.uniform(-1, 1), 0.0
        return np.array([self.position, self.velocity], np.float32), {}

    def step(self, action):
        self.position = min(max(self.position + 0.3 * self.velocity, -2), 2)
        self.velocity = min(max(0.8 * self.velocity + 0.3 * float(action[0]) + self.np_random.normal(0, 0.1), -2), 2)
        return np.array([self.position, self.velocity], np.float32), -abs(self.position), False, False, {}


class Corridor(gymnasium.Env):
    """Reward −1 per step until termination, 5 unit steps to the right. Naive centering would make all returns equal."""

    observation_space = Box(0, 1, (1,))

    def __init__(self, is_discrete):
        self.action_space = Discrete(2) if is_discrete else Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0.0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        displacement = 2 * int(action) - 1 if isinstance(self.action_space, Discrete) else float(action[0])
        self.position = min(max(self.position + displacement, 0), 4.5)
        return np.array([self.position / 4.5], np.float32), -1.0, self.position == 4.5, False, {}


class Chain(gymnasium.Env):
    """Terminates at state `length`. Action 0 advances one state, and action 1 goes back `backward_steps` states."""

    action_space = Discrete(2)

    def __init__(self, length, backward_steps, compute_reward):
        self.observation_space = Discrete(length + 1)
        self.length, self.backward_steps, self.compute_reward = length, backward_steps, compute_reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.terminated = 0, False
        return 0, {}

    def step(self, action):
        self.state = max(self.state - self.backward_steps, 0) if action else self.state + 1
        self.terminated = self.state == self.length
        return self.state, float(self.compute_reward(self, action)), self.terminated, False, {}


# name: (length, backward_steps, time limit, reward function)
CHAINS = {
    "action cost": (13, 2, 120, lambda env, action: -1 - 0.05 * (action == 0)),
    "state cost": (12, 3, 80, lambda env, action: -2 + env.state / 12),
    "large cost": (15, 2, 100, lambda env, action: -10),
    "small cost": (15, 2, 100, lambda env, action: -0.1 + 5 * env.terminated),
    "noisy": (15, 2, 150, lambda env, action: -1 + 0.5 * env.np_random.normal()),
    "sparse": (11, 2, 100, lambda env, action: 10 * env.terminated),
    "no time limit": (14, 2, None, lambda env, action: -1 - 0.2 * (action == 1)),
    "long time limit": (14, 2, 500, lambda env, action: -1 + 0.2 * env.np_random.uniform(-1, 1)),
}
CHAIN_STEPS, CHAIN_SEEDS = 8000, range(100, 108)
TASKS = {
    "queue": lambda algorithm: gymnasium.make("rewardrate:rewardrate/AccessControl-v0"),
    "puck": lambda algorithm: Puck(),
    "corridor": lambda algorithm: TimeLimit(Corridor(is_discrete=algorithm in ("DQN", "PPO")), 100),
    "cartpole": lambda algorithm: gymnasium.make("CartPole-v1"),
}
ENV_COUNT = 8
DISCOUNT_FACTORS = 0.99, 0.999
EVALUATION_SEED, EVALUATION_STEPS = 1000, 20_000
TIMING_ROUNDS, TIMING_ROUND_STEPS, TIMING_WARM_UP_STEPS = 40, 256, 1024
MAX_TIME_OVERHEAD = 0.15  # target for centering
OFF_POLICY_SETTINGS = {"learning_rate": 1e-3, "learning_starts": 1000, "batch_size": 64, "train_freq": 1}
SETTINGS = {
    "DQN": OFF_POLICY_SETTINGS | {"target_update_interval": 200, "exploration_fraction": 0.3},
    "PPO": {"learning_rate": 1e-3, "n_steps": 128, "batch_size": 256, "n_epochs": 8},
    "SAC": OFF_POLICY_SETTINGS | {"tau": 0.02, "ent_coef": "auto_0.1"},
    "TD3": OFF_POLICY_SETTINGS | {"tau": 0.02, "action_noise": NormalActionNoise(np.zeros(1), np.full(1, 0.2))},
}
# With the settings above, plain DQN does not learn CartPole in a short run.
TASK_SETTINGS = {
    ("DQN", "cartpole"): {
        "n_steps": 5,
        "train_freq": 2,
        "target_update_interval": 500,
        "learning_rate": LinearSchedule(2e-3, 0, 1),
    }
}
CONTINUING_CASES = [("DQN", "queue", 20_000), ("PPO", "queue", 40_000), ("SAC", "puck", 6000), ("TD3", "puck", 8000)]
TERMINATING_CASES = [
    ("DQN", "cartpole", 30_000),
    ("PPO", "cartpole", 30_000),
    ("DQN", "corridor", 6000),
    ("PPO", "corridor", 10_000),
    ("SAC", "corridor", 4000),
    ("TD3", "corridor", 4000),
]


def make_envs(algorithm, task, shift=0):
    return DummyVecEnv([lambda: TransformReward(TASKS[task](algorithm), lambda reward: reward + shift)] * ENV_COUNT)


def make_model(algorithm, task, centered, gamma, shift, seed):
    library = rewardrate.sb3 if centered else stable_baselines3
    envs = make_envs(algorithm, task, shift)
    settings = SETTINGS[algorithm] | TASK_SETTINGS.get((algorithm, task), {})
    return getattr(library, algorithm)(
        "MlpPolicy", envs, gamma=gamma, seed=seed, policy_kwargs={"net_arch": [64, 64]}, **settings
    )


def score_model(model, algorithm, task):
    """Return the final deterministic policy's unshifted reward: per step on a continuing task, else per episode."""
    envs = make_envs(algorithm, task)
    envs.seed(EVALUATION_SEED)
    if task in ("queue", "puck"):
        return rewardrate.sb3.evaluate_rate(model, envs, EVALUATION_STEPS).rate
    return float(evaluate_policy(model, VecMonitor(envs), n_eval_episodes=ENV_COUNT)[0])


def train_and_score(algorithm, task, steps, centered, gamma, shift, seed):
    model = make_model(algorithm, task, centered, gamma, shift, seed)
    start_time = time.process_time()
    model.learn(steps)
    seconds = time.process_time() - start_time
    return {
        "score": score_model(model, algorithm, task),
        "seconds": seconds,
        "offset": getattr(model, "reward_offset", None),
    }


KEY_FIELDS = ["algorithm", "task", "steps", "centered", "gamma", "shift", "seed"]


def compare_scores(cases, shifts, seed_count, results_path):
    """Execute the runs missing from `results_path`, and print each setting's mean score ± its standard error."""
    results_path.touch()
    rows = [json.loads(line) for line in results_path.read_text().splitlines()]
    completed_runs = {tuple(row[key] for key in KEY_FIELDS): row for row in rows}
    grid = itertools.product(cases, range(seed_count), DISCOUNT_FACTORS, shifts, (False, True))
    requested_keys = [(*case, centered, gamma, shift, seed) for case, seed, gamma, shift, centered in grid]
    for run_key in requested_keys:
        if run_key not in completed_runs:
            completed_runs[run_key] = dict(zip(KEY_FIELDS, run_key, strict=True)) | train_and_score(*run_key)
            with results_path.open("a") as file:
                print(json.dumps(completed_runs[run_key]), file=file)
    scores = pd.DataFrame(completed_runs[run_key] for run_key in requested_keys).groupby(KEY_FIELDS[:-1], sort=False)[
        "score"
    ]
    estimates = scores.agg(lambda group: f"{group.mean():.3f} ± {group.sem():.3f}")
    print(estimates.unstack(["centered", "shift"]).to_string())


def count_solved_seeds(library, length, backward_steps, time_limit, compute_reward):
    """Return the number of seeds for which DQN's final policy advances in every state of the chain."""

    def make_chain():
        env = Chain(length, backward_steps, compute_reward)
        return TimeLimit(env, time_limit) if time_limit else env

    solved_count = 0
    for seed in CHAIN_SEEDS:
        envs = DummyVecEnv([make_chain] * ENV_COUNT)
        model = library.DQN("MlpPolicy", envs, buffer_size=CHAIN_STEPS, seed=seed, **SETTINGS["DQN"]).learn(CHAIN_STEPS)
        solved_count += not model.predict(np.arange(length), deterministic=True)[0].any()
    return solved_count


def measure_time_overhead(algorithm, task):
    """Return centered / plain CPU time − 1. The models alternate, so that machine load affects both equally."""
    models = [
        make_model(algorithm, task, centered, 0.99, 0, 0).learn(TIMING_WARM_UP_STEPS) for centered in (False, True)
    ]
    seconds = [0.0, 0.0]
    for _ in range(TIMING_ROUNDS):
        for index, model in enumerate(models):
            start_time = time.process_time()
            model.learn(TIMING_ROUND_STEPS, reset_num_timesteps=False)
            seconds[index] += time.process_time() - start_time
    return seconds[1] / seconds[0] - 1


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("benchmarks", nargs="+", choices=["continuing", "terminating", "late", "time"])
    parser.add_argument("--results", type=Path, default=Path("sb3.jsonl"))
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    if "continuing" in arguments.benchmarks:
        compare_scores(CONTINUING_CASES, (0, 100), arguments.seeds, arguments.results)
    if "terminating" in arguments.benchmarks:
        compare_scores(TERMINATING_CASES, (0,), arguments.seeds, arguments.results)
    if "late" in arguments.benchmarks:
        for name, chain in CHAINS.items():
            plain, centered = (count_solved_seeds(library, *chain) for library in (stable_baselines3, rewardrate.sb3))
            print(f"{name}: plain {plain}, centered {centered} of {len(CHAIN_SEEDS)} seeds")
    if "time" in arguments.benchmarks:
        for algorithm, task, _ in CONTINUING_CASES:
            overhead = measure_time_overhead(algorithm, task)
            print(f"{algorithm}: {overhead:+.1%} time (target: under {MAX_TIME_OVERHEAD:+.0%})")


if __name__ == "__main__":
    main()
