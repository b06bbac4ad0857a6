"""Deep agents on the continuing MuJoCo tasks: the reward per step over the last tenth of training.

    python bench/locomotion.py results.jsonl [--agents ppo ...] [--tasks swimmer ...] [--variants ...] [--seeds 5]

Each finished run is appended to the file and not repeated. The table covers every run in the file.
"""

import argparse
import itertools
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd

import rewardrate as rr

TASKS = "swimmer", "half-cheetah", "hopper"
AGENTS = "ppo", "streaming-actor-critic", "sb3-ppo"
VARIANTS = {"average": {}, "plain": {"gamma": 0.99, "eta": 0.0}, "centered": {"gamma": 0.99}}
BIN_COUNT = 10
SB3_ENVIRONMENT_COUNT = 8


def train_agent(task, agent, variant, seed, steps):
    """Return the mean reward in each bin of steps; NaN if the run diverged."""
    agent = rr.agents.load(agent, **VARIANTS[variant])
    setting = rr.run(task, agent, steps=steps, bins=BIN_COUNT, runs=1, seed=seed, workers=1, progress=False)[0]
    return np.full(BIN_COUNT, np.nan) if setting.diverged else setting.curves("reward")[0]


def train_sb3_ppo(task, seed, steps):
    """Stable-Baselines3's defaults (γ = 0.99), with the normalization that is usual on MuJoCo.

    Its rollout of 2,048 steps is divided among several environments, which halves the run time.
    """
    import gymnasium
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)
    rewards = []

    def make_environment():
        return gymnasium.wrappers.TransformReward(rr.tasks.load(task).make(), lambda r: rewards.append(r) or r)

    PPO(
        "MlpPolicy",
        VecNormalize(DummyVecEnv([make_environment] * SB3_ENVIRONMENT_COUNT)),
        n_steps=2048 // SB3_ENVIRONMENT_COUNT,
        policy_kwargs={"optimizer_kwargs": {"eps": 1e-5, "fused": True}},  # the default eps, in one kernel
        seed=seed * SB3_ENVIRONMENT_COUNT,  # environment i is seeded with seed + i
    ).learn(steps)
    return np.reshape(rewards[:steps], (BIN_COUNT, -1)).mean(axis=1)


def read_records(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    for name, choices in {"agents": AGENTS, "tasks": TASKS, "variants": list(VARIANTS)}.items():
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=1_000_000)
    options = parser.parse_args()
    for seed, task, agent, variant in itertools.product(
        range(options.seeds), options.tasks, options.agents, options.variants
    ):
        key = {"task": task, "agent": agent, "variant": variant, "seed": seed, "steps": options.steps}
        is_recorded = any(key.items() <= record.items() for record in read_records(options.path))
        if is_recorded or (agent == "sb3-ppo" and variant != "plain"):
            continue
        start_time = time.process_time()
        if agent == "sb3-ppo":
            curve = train_sb3_ppo(task, seed, options.steps)
        else:
            curve = train_agent(task, agent, variant, seed, options.steps)
        record = key | {"final": curve[-1], "curve": curve.tolist(), "seconds": time.process_time() - start_time}
        with options.path.open("a") as file:
            print(json.dumps(record), file=file)
    groups = pd.DataFrame(read_records(options.path)).groupby(["steps", "task", "agent", "variant"])
    print(groups["final"].agg(["size", "count", "mean", "sem", "min", "max"]).join(groups["seconds"].mean()).round(3))


if __name__ == "__main__":
    main()
