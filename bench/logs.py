"""The accuracy and speed of `fit` and `evaluate_log` on logs simulated from known models.

python bench/logs.py coverage [--trials 200] [--held-out] [--only NAME]
python bench/logs.py growth
python bench/logs.py speed [--rows 10000000]
"""

import argparse
import contextlib
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from log_models import build_random_model, generate_held_out_cases, generate_tuning_cases, simulate_log
from solver import build_absorbing_model, measure_cost

import rewardrate as rr
from rewardrate.common.formatting import format_table
from rewardrate.jit import lazy_kernels
from rewardrate.mdp import evaluate_log

MIN_TRIAL_COUNT = 20  # fewer accepted logs are not summarized
TIE_TOLERANCE = 1e-9  # rates that differ by less are equal
FIRST_SEED = 1000  # the method was tuned on lower seeds


def compute_true_rate(mdp, policy):
    """Return the exact rate of `policy`, with the log's uniformly random policy in the states that it omits."""
    probabilities = mdp.allowed / mdp.allowed.sum(axis=1, keepdims=True)
    for index, state in enumerate(mdp.states):
        if state in policy:
            probabilities[index] = np.arange(mdp.n_actions) == mdp.actions.index(policy[state])
    return rr.evaluate(mdp, probabilities).start_rate


def summarize_trials(trials):
    """Return the coverage, the mean width over the estimates' central 95% range, and the standardized bias."""
    true_rate, estimate, low, high = np.array(trials).T
    coverage = f"{np.mean((low - TIE_TOLERANCE <= true_rate) & (true_rate <= high + TIE_TOLERANCE)):.1%}"
    central_range = np.ptp(np.quantile(estimate, [0.025, 0.975]))
    if central_range < TIE_TOLERANCE:
        return coverage, "-", "-"
    bias = np.mean(estimate - true_rate) / estimate.std()
    return coverage, f"{np.mean(high - low) / central_range:.2f}", f"{bias:+.2f}"


def benchmark_coverage(cases, trial_count, name_filters):
    rows = []
    for case in cases:
        if name_filters and not any(substring in case.name for substring in name_filters):
            continue
        mdp, solution, fit_trials, evaluation_trials = case.mdp, rr.solve(case.mdp), [], []
        policy = case.policy or solution.policy
        policy_rate = compute_true_rate(mdp, policy)
        logs = (simulate_log(mdp, case.row_count, seed, **case.options) for seed in itertools.count(FIRST_SEED))
        for log in itertools.islice(filter(case.shows_rare_event, logs), trial_count):
            estimate = rr.fit(log)
            fit_trials.append((compute_true_rate(mdp, estimate.policy), estimate.start_rate, *estimate.interval))
            with contextlib.suppress(rr.InputError):  # the log lacks a pair that the policy reaches
                estimate = evaluate_log(log, policy)
                evaluation_trials.append((policy_rate, estimate.start_rate, *estimate.interval))
        optimal_gain = solution.start_rate - rr.evaluate(mdp).start_rate
        regret = solution.start_rate - np.mean(fit_trials, axis=0)[0]
        gain_fraction = f"{1 - regret / optimal_gain:.0%}" if abs(optimal_gain) > TIE_TOLERANCE else "-"
        has_enough_trials = len(evaluation_trials) >= MIN_TRIAL_COUNT
        evaluation_cells = summarize_trials(evaluation_trials) if has_enough_trials else ("-",) * 3
        rejected_fraction = f"{1 - len(evaluation_trials) / trial_count:.0%}"
        fit_cells = *summarize_trials(fit_trials), gain_fraction
        rows.append((case.name, f"{case.row_count:,}", *fit_cells, *evaluation_cells, rejected_fraction))
        print(*rows[-1], file=sys.stderr)
    metrics = "coverage", "width", "bias"
    header = "model", "rows", *(f"fit: {metric}" for metric in metrics), "gain", *metrics, "rejected"
    print(format_table(header, rows))


def benchmark_growth():
    """Print the time and memory of both functions on in-memory logs, at two sizes a factor of 10 apart."""
    cases = {  # model builder, the smaller number of states, rows per state, restart period
        "random, 2 actions": (lambda n_states: build_random_model(n_states, 2, 2), 2, 50, None),
        "random, 4 actions": (lambda n_states: build_random_model(n_states, 4, 10), 1000, 100, None),
        "random, 500 actions": (lambda n_states: build_random_model(n_states, 500, 5), 10, 10_000, None),
        "random, 4 actions, 5 rows per state": (lambda n_states: build_random_model(n_states, 4, 10), 600, 5, None),
        "absorbing": (build_absorbing_model, 300, 200, 50),
    }
    lazy_kernels.INTERPRETER_TIMEOUT_SECONDS = -1  # always compile, as a long-running process would
    rr.solve(build_absorbing_model(5000))
    rr.fit(simulate_log(build_random_model(20, 2, 4), 1000, 0, noise_std=1))
    rows = []
    for name, (build_model, small_n_states, rows_per_state, restart_period) in cases.items():
        for n_states in (small_n_states, 10 * small_n_states):
            row_count = n_states * rows_per_state
            log = simulate_log(build_model(n_states), row_count, 0, noise_std=1, restart_period=restart_period)
            rows.append(
                (name, f"{n_states:,}", f"{len(log):,}", measure_cost(rr.fit, log), measure_cost(evaluate_log, log))
            )
    print(format_table(("model", "states", "rows", "fit", "evaluate_log"), rows))


def benchmark_commands(row_count):
    """Print the end-to-end time of both commands on a CSV log with continuous rewards."""
    for n_states in (100, 10_000):
        log = simulate_log(build_random_model(n_states, 4, 10), row_count, 0, noise_std=1)
        columns = {name: getattr(log, name) for name in ("state", "action", "next_state")}
        with tempfile.TemporaryDirectory() as directory:
            log_path, policy_path = Path(directory, "log.csv"), Path(directory, "policy.csv")
            pyarrow.csv.write_csv(pa.table({**columns, "reward": log.reward.round(6)}), log_path)
            for arguments in (("fit", log_path, "--out", policy_path), ("evaluate", log_path, "--policy", policy_path)):
                wall_start, cpu_start = time.perf_counter(), sum(os.times()[2:4])  # user and system time of children
                subprocess.run([sys.executable, "-m", "rewardrate", *arguments], check=True, capture_output=True)
                timing = f"{time.perf_counter() - wall_start:.1f} s ({sum(os.times()[2:4]) - cpu_start:.1f} s of CPU)"
                print(f"{arguments[0]}: {row_count:,} rows, {n_states:,} states: {timing}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=["coverage", "growth", "speed"])
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--held-out", action="store_true", help="run the cases that were not used for tuning")
    parser.add_argument("--only", nargs="*", help="run the cases whose names contain one of these strings")
    parser.add_argument("--rows", type=int, default=10_000_000)
    arguments = parser.parse_args()
    generate_cases = generate_held_out_cases if arguments.held_out else generate_tuning_cases
    benchmarks = {
        "coverage": lambda: benchmark_coverage(generate_cases(), arguments.trials, arguments.only),
        "growth": benchmark_growth,
        "speed": lambda: benchmark_commands(arguments.rows),
    }
    benchmarks[arguments.benchmark]()
