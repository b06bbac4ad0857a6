"""Measures how often the intervals of `Result.aggregate` contain the true statistic, on synthetic scores.

Usage: python bench/aggregate_coverage.py [REPETITIONS]

"plain" is the percentile interval of a bootstrap that resamples each task independently, for comparison.
"""

import itertools
import sys

import numpy as np
from scipy.special import ndtr
from scipy.stats import trim_mean

from rewardrate.experiments.results.bootstrap import STATISTIC_NAMES, PooledScores
from rewardrate.experiments.results.task_statistics import TaskSamples

TASK_MEANS = np.linspace(0.4, 0.9, 5)[:, None]
RUN_COUNTS = 3, 5, 10, 30
POPULATION_RUN_COUNT, PLAIN_RESAMPLE_COUNT, LEVEL = 200_000, 1_000, 0.95


def draw_scores(case, run_count, rng):
    """Return scores of shape (tasks, runs)."""
    noise = rng.normal(size=(len(TASK_MEANS), run_count))
    if case == "correlated":  # as on one task at several shifts, with a correlation of 0.8
        noise = 0.2**0.5 * noise + 0.8**0.5 * rng.normal(size=run_count)
    if case == "skewed":
        return 1 - (1 - TASK_MEANS) * np.exp(0.7 * noise)
    if case == "15% diverged":
        return np.where(ndtr(rng.normal(size=noise.shape)) < 0.15, 0, TASK_MEANS + 0.05 * noise)
    return TASK_MEANS + 0.15 * noise


def compute_statistics(scores):
    means = scores.mean(axis=1)
    return np.array([trim_mean(scores, 0.25, None), means.mean(), np.median(means), 1 - scores.clip(max=1).mean()])


def compute_plain_limits(scores, rng):
    indices = rng.integers(scores.shape[1], size=(PLAIN_RESAMPLE_COUNT, *scores.shape))
    resamples = np.take_along_axis(scores[None], indices, axis=2).reshape(PLAIN_RESAMPLE_COUNT, -1)
    return np.quantile(trim_mean(resamples, 0.25, axis=1), [(1 - LEVEL) / 2, (1 + LEVEL) / 2])


def measure_coverage(case, run_count, repetition_count, rng):
    """Return the coverage of each statistic's interval, and then that of the plain interval for the IQM."""
    expected = compute_statistics(draw_scores(case, POPULATION_RUN_COUNT, rng))
    run_ids, hits = [(0, run) for run in range(run_count)], []
    for _ in range(repetition_count):
        scores = draw_scores(case, run_count, rng)
        _, low, high = PooledScores([TaskSamples(run_ids, row) for row in scores]).estimate_statistics(LEVEL)
        plain_low, plain_high = compute_plain_limits(scores, rng)
        hits.append([*((low <= expected) & (expected <= high)), plain_low <= expected[0] <= plain_high])
    return np.mean(hits, axis=0)


def main(repetition_count=300):
    rng = np.random.default_rng(0)
    print("scores", "runs", *STATISTIC_NAMES, "plain iqm", sep="\t")
    for case, run_count in itertools.product(("normal", "skewed", "15% diverged", "correlated"), RUN_COUNTS):
        coverage = measure_coverage(case, run_count, repetition_count, rng)
        print(case, run_count, *(f"{fraction:.1%}" for fraction in coverage), sep="\t", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
