"""Times `sac` and `ppo` beside Ajax, RLtools and Stable-Baselines3 on Pendulum, in CPU seconds on one core.

    python bench/deep_speed.py [--ajax PYTHON] [--rltools PYTHON] [--sb3 PYTHON]

A peer runs if the interpreter of its virtual environment is given. The exit status is 1 if a target is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

# For each peer: our variant that it is compared with, and the least ratio of speeds for each algorithm.
TARGETS = {
    "ajax": ("rewardrate", {"sac": 2, "ppo": 3}),
    "rltools": ("rewardrate", {"sac": 1, "ppo": 1}),
    "sb3": ("rewardrate-gymnasium", {"sac": 10, "ppo": 5}),
}
MAX_STARTUP_SECONDS = 15


def run_trainer(interpreter, library, algorithm):
    """Return the figures of `deep_trainers.py`, run in a new process with an empty compile cache."""
    with tempfile.TemporaryDirectory() as cache_directory:
        environment = os.environ | {"OMP_NUM_THREADS": "1", "REWARDRATE_CACHE": cache_directory}
        command = [interpreter, Path(__file__).with_name("deep_trainers.py"), library, algorithm]
        output = subprocess.check_output(command, env=environment, text=True)
    figures = json.loads(next(line for line in reversed(output.splitlines()) if line.startswith("{")))
    print(
        f"{algorithm} {library:21} {figures['steps_per_second']:9,.0f} steps/s   return {figures['return']:5.0f}   "
        f"imports and compiling {figures['startup_seconds']:4.1f} s",
        flush=True,
    )
    return figures


def compare_libraries(algorithm, interpreters):
    """Print each library's figures and each ratio of speeds, and return whether all targets are met."""
    ours = {name: run_trainer(sys.executable, name, algorithm) for name in ("rewardrate", "rewardrate-gymnasium")}
    meets_targets = all(figures["startup_seconds"] < MAX_STARTUP_SECONDS for figures in ours.values())
    for peer, interpreter in interpreters.items():
        variant, targets = TARGETS[peer]
        ratio = ours[variant]["steps_per_second"] / run_trainer(interpreter, peer, algorithm)["steps_per_second"]
        print(f"{algorithm} {variant} / {peer}: {ratio:.2f} (target {targets[algorithm]})", flush=True)
        meets_targets &= ratio >= targets[algorithm]
    return meets_targets


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--algorithms", nargs="+", choices=["sac", "ppo"], default=["sac", "ppo"])
    for peer in TARGETS:
        parser.add_argument(f"--{peer}", metavar="PYTHON")
    arguments = vars(parser.parse_args())
    if hasattr(os, "sched_setaffinity"):  # child processes inherit it
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    interpreters = {peer: arguments[peer] for peer in TARGETS if arguments[peer]}
    outcomes = [compare_libraries(algorithm, interpreters) for algorithm in arguments["algorithms"]]
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
