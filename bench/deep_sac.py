"""Measures what `sac` learns with its default parameters. The exit status is 1 if a target is missed.

python bench/deep_sac.py [--seeds N] [linear-quadratic] [pendulum] [invariance]
"""

import argparse
import sys

import numpy as np
from deep_common import SAC, compute_pendulum_return

import rewardrate as rr
from rewardrate.tasks import LinearQuadratic

LINEAR_QUADRATIC_STEPS, MAX_COST_RATIO = 50_000, 1.1
LINEAR_QUADRATIC_TASKS = LinearQuadratic(), LinearQuadratic(state_size=6, action_size=3, action_cost=0.3, system_seed=1)
SIMULATION_STEPS = 200_000
MIN_PENDULUM_RETURN = -165  # the peers' single runs score −155 to −157
REWARD_TRANSFORMS = {"shift": 100}, {"shift": -100}, {"scale": 0.01}, {"scale": 100}


def train_policies(task, steps, seed_count):
    """Return the final deterministic policy of one run for each seed."""
    return [rr.freeze(rr.run(task, rr.SAC(), steps=steps, runs=1, seed=seed)) for seed in range(seed_count)]


def format_samples(samples, digits):
    mean, error = np.mean(samples), np.std(samples, ddof=1) / np.sqrt(len(samples))
    return f"{mean:.{digits}f} ± {error:.{digits}f} ({min(samples):.{digits}f} to {max(samples):.{digits}f})"


def benchmark_linear_quadratic(seed_count):
    largest_ratio = 0.0
    for task in LINEAR_QUADRATIC_TASKS:
        policies = train_policies(task, LINEAR_QUADRATIC_STEPS, seed_count)
        costs = [rr.run(task, policy, steps=SIMULATION_STEPS, runs=1).metrics["reward"].mean for policy in policies]
        ratios = np.divide(costs, task.compute_optimal_rate())
        print(f"{task!r}: cost over the optimum {format_samples(ratios, 3)}", flush=True)
        largest_ratio = max(largest_ratio, ratios.max())
    return largest_ratio <= MAX_COST_RATIO


def measure_pendulum_returns(seed_count, **transform):
    policies = train_policies(rr.tasks.load("gym:Pendulum-v1", **transform), SAC["steps"], seed_count)
    returns = [compute_pendulum_return(policy) for policy in policies]
    print(f"Pendulum-v1 {transform or ''}: return {format_samples(returns, 1)}", flush=True)
    return np.mean(returns)


def benchmark_pendulum(seed_count):
    return measure_pendulum_returns(seed_count) >= MIN_PENDULUM_RETURN


def benchmark_invariance(seed_count):
    returns = [measure_pendulum_returns(seed_count, **transform) for transform in REWARD_TRANSFORMS]
    return min(returns) >= MIN_PENDULUM_RETURN


BENCHMARKS = {
    "linear-quadratic": benchmark_linear_quadratic,
    "pendulum": benchmark_pendulum,
    "invariance": benchmark_invariance,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmarks", nargs="*", default=list(BENCHMARKS))
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    outcomes = [BENCHMARKS[name](arguments.seeds) for name in arguments.benchmarks]
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
