"""The time and memory of `rewardrate reproduce`, with an empty compile cache and an empty output directory.

python bench/reproduction.py [--quick] [--out DIR]
"""

import argparse
import contextlib
import os
import sys
import tempfile
import time
from pathlib import Path

import psutil

from rewardrate.experiments import load

MAX_FULL_SECONDS, MAX_QUICK_SECONDS, MAX_MEMORY_GB = 900, 120, 4  # targets on two cores
POLL_INTERVAL_SECONDS = 1


def monitor_process(process: psutil.Popen) -> tuple[float, int]:
    """Wait for `process`. Return the total CPU seconds and peak resident bytes of it and its descendants."""
    cpu_seconds_by_pid, peak_bytes = {}, 0
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            process_tree = [process, *process.children(recursive=True)]
            cpu_seconds_by_pid |= {node.pid: sum(node.cpu_times()[:2]) for node in process_tree}
            peak_bytes = max(peak_bytes, sum(node.memory_info().rss for node in process_tree))
        time.sleep(POLL_INTERVAL_SECONDS)
    return sum(cpu_seconds_by_pid.values()), peak_bytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--out", type=Path, help="keep the report in this new directory")
    options = parser.parse_args()
    if options.out and options.out.exists():
        parser.error(f"--out {options.out} exists, and its stored runs would not be timed; name a new directory")
    with tempfile.TemporaryDirectory() as temporary_directory:
        output_directory = options.out or Path(temporary_directory, "report")
        arguments = ["reproduce", "--out", output_directory, *["--quick"] * options.quick]
        environment = os.environ | {"REWARDRATE_CACHE": temporary_directory}
        start_time = time.perf_counter()
        process = psutil.Popen([sys.executable, "-m", "rewardrate", *arguments], env=environment)
        cpu_seconds, peak_bytes = monitor_process(process)
        wall_seconds = time.perf_counter() - start_time
        if process.returncode:
            sys.exit(process.returncode)
        target_seconds = MAX_QUICK_SECONDS if options.quick else MAX_FULL_SECONDS
        print(
            f"\n{wall_seconds:,.0f} s wall (target {target_seconds}), {cpu_seconds:,.0f} s CPU, "
            f"{peak_bytes / 1e9:.2f} GB peak (target {MAX_MEMORY_GB}), load average {psutil.getloadavg()[2]:.1f}"
        )
        step_counts = {
            directory.name: sum(setting.runs * setting.steps for setting in load(directory))
            for directory in sorted(output_directory.glob("runs/*"))
        }
        for name, step_count in (step_counts | {"all": sum(step_counts.values())}).items():
            print(f"{name:18}{step_count / 1e6:8,.0f} M steps")


if __name__ == "__main__":
    main()
