"""What `ppo` and `streaming-actor-critic` learn under their defaults.

python bench/actor_critics.py [linear-quadratic pendulum invariance finite] [--agents ppo] [--seeds 5]
"""

import argparse

import gymnasium
import numpy as np

import rewardrate as rr

AGENTS = ["ppo", "streaming-actor-critic"]
STEPS, EVALUATION_STEPS = 300_000, 200_000
FIRST_SEED = 100  # the defaults were chosen on lower seeds
LINEAR_QUADRATIC_TASKS = [
    rr.tasks.LinearQuadratic(),
    rr.tasks.LinearQuadratic(state_size=6, action_size=3, action_cost=0.2, noise=5.0, system_seed=7),
]
REWARD_TRANSFORMS = [{}, {"shift": 100}, {"shift": -100}, {"scale": 0.01}, {"scale": 100}]
FINITE_TASKS = ["access-control", "examples/pumps.csv"]

# Targets, printed beside the measurements.
MAX_COST_RATIO = 1.1
PEER_RETURNS = "−192 to −215"


def train_policies(task, agent, seed_count, steps=STEPS):
    for seed in range(FIRST_SEED, FIRST_SEED + seed_count):
        yield rr.freeze(rr.run(task, agent, steps=steps, runs=1, seed=seed, workers=1))


def format_samples(samples):
    standard_error = np.std(samples, ddof=1) / np.sqrt(len(samples))
    return f"{np.mean(samples):.4g} ± {standard_error:.2g} ({min(samples):.4g} to {max(samples):.4g})"


def compute_cost_ratio(task, policy):
    return rr.run(task, policy, steps=EVALUATION_STEPS, runs=1).metrics["reward"].mean / task.compute_optimal_rate()


def compute_mean_return(policy, episode_count=50):
    env, total = gymnasium.make("Pendulum-v1"), 0.0
    for episode in range(episode_count):
        observation, truncated = env.reset(seed=1000 + episode)[0], False
        while not truncated:
            observation, reward, _, truncated, _ = env.step(policy(observation))
            total += reward
    return total / episode_count


def measure_linear_quadratic(agent, seed_count):
    for task in LINEAR_QUADRATIC_TASKS:
        ratios = [compute_cost_ratio(task, policy) for policy in train_policies(task, agent, seed_count)]
        print(f"{agent} on {task}: cost over the optimum {format_samples(ratios)}; target {MAX_COST_RATIO}")


def measure_pendulum(agent, seed_count):
    returns = [compute_mean_return(policy) for policy in train_policies("gym:Pendulum-v1", agent, seed_count)]
    print(f"{agent} on Pendulum-v1: return {format_samples(returns)}; the peers' PPO {PEER_RETURNS}")


def measure_invariance(agent, seed_count):
    task = LINEAR_QUADRATIC_TASKS[0]
    for transform in REWARD_TRANSFORMS:
        policies = train_policies(task.replace(**transform), agent, seed_count, STEPS // 3)
        ratios = [compute_cost_ratio(task, policy) for policy in policies]
        print(f"{agent} with {transform}: cost over the optimum {format_samples(ratios)}")


def measure_finite_tasks(agent, seed_count):
    for task in FINITE_TASKS:
        setting = rr.run(task, agent, steps=STEPS, runs=seed_count, seed=FIRST_SEED, workers=1)[0]
        rates = format_samples(setting.samples("policy_rate"))
        print(f"{agent} on {task}: exact rate of the greedy policy {rates}; optimum {setting.optimal_rate:.4g}")


SECTIONS = {
    "linear-quadratic": measure_linear_quadratic,
    "pendulum": measure_pendulum,
    "invariance": measure_invariance,
    "finite": measure_finite_tasks,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="section", help=f"any of {', '.join(SECTIONS)}; by default, all")
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=AGENTS)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    for section in arguments.sections or SECTIONS:
        for name in arguments.agents:
            SECTIONS[section](name, arguments.seeds)
