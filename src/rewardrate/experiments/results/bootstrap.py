"""Aggregates of scores over tasks, with stratified bootstrap intervals (Agarwal et al., 2021, arXiv:2108.13264).

Two things differ from the paper. Runs that share a seed and an index use the same random numbers on every task, so they
are resampled together. And the percentile interval is widened, because it is too narrow with few runs.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rewardrate.common import statistics
from rewardrate.common.arrays import Floats
from rewardrate.experiments.results.task_statistics import RunId, TaskSamples

STATISTIC_NAMES = "iqm", "mean", "median", "optimality_gap"
_NEGLIGIBLE_WEIGHT = 1e-13  # of a total of 1


class Estimates(NamedTuple):
    """Statistics and the limits of their confidence intervals, which are NaN if a task has only one run."""

    value: Floats
    low: Floats
    high: Floats


class PooledScores:
    """The scores of all runs on all tasks. Each task has the same total weight, and a resample only changes weights."""

    def __init__(self, tasks: Sequence[TaskSamples]) -> None:
        self._tasks = tasks
        self._run_counts = np.array([len(task.run_ids) for task in tasks])
        self._scores = np.concatenate([task.values for task in tasks])
        self._order = np.argsort(self._scores)
        self._weights = np.repeat(1 / (len(tasks) * self._run_counts), self._run_counts)

    def compute_iqm(self) -> float:
        return float(self._compute_iqms(self._weights[None])[0])

    def estimate_statistics(self, level: float) -> Estimates:
        """Return the statistics in the order of STATISTIC_NAMES."""
        estimates = self._estimate_intervals(self._compute_statistics, level)
        estimates.low[-1] = np.maximum(estimates.low[-1], 0)  # the optimality gap is never negative
        return estimates

    def estimate_profile(self, thresholds: Floats, level: float) -> Estimates:
        """Return the fraction of runs whose score exceeds each threshold, averaged over tasks."""
        counts_above = len(self._scores) - np.searchsorted(self._scores[self._order], thresholds, side="right")

        def compute_fractions(weights: Floats) -> Floats:
            return np.pad(weights[:, self._order[::-1]].cumsum(axis=1), [(0, 0), (1, 0)])[:, counts_above]

        return Estimates(*np.clip(self._estimate_intervals(compute_fractions, level), 0, 1))

    def _compute_iqms(self, weights: Floats) -> Floats:
        """Return the weighted mean without the lowest and the highest ⌊N/4⌋/N of the weight, for N scores."""
        cut = len(self._scores) // 4 / len(self._scores)
        retained_weights = np.diff(weights[:, self._order].cumsum(axis=1).clip(cut, 1 - cut), prepend=cut)
        retained_weights[retained_weights < _NEGLIGIBLE_WEIGHT] = 0  # rounding error must not let in an outlier
        return np.asarray((retained_weights * self._scores[self._order]).sum(axis=1) / retained_weights.sum(axis=1))

    def _compute_statistics(self, weights: Floats) -> Floats:
        task_starts = self._run_counts.cumsum() - self._run_counts
        task_means = np.add.reduceat(weights * self._scores, task_starts, axis=1) * len(self._tasks)
        gaps = (weights * np.maximum(1 - self._scores, 0)).sum(axis=1)
        return np.column_stack([self._compute_iqms(weights), task_means.mean(axis=1), np.median(task_means, 1), gaps])

    def _estimate_intervals(self, compute_statistics: Callable[[Floats], Floats], level: float) -> Estimates:
        values, run_count = compute_statistics(self._weights[None])[0], int(self._run_counts.min())
        if run_count < 2:
            return Estimates(values, *np.full((2, len(values)), math.nan))
        replicates = np.concatenate([compute_statistics(weights) for weights in self._draw_weights()])
        return Estimates(values, *statistics.compute_bootstrap_limits(values, replicates, run_count, level))

    def _draw_weights(self) -> Iterator[Floats]:
        """Yield the weights of the resamples in chunks, (resamples, scores). Every task keeps its number of runs."""
        strata = _list_strata(self._tasks)
        columns = {run_id: column for column, run_id in enumerate(itertools.chain(*strata))}
        score_columns = [columns[run_id] for task in self._tasks for run_id in task.run_ids]
        rng = np.random.default_rng(0)
        for size in statistics.list_resample_chunk_sizes(len(self._scores)):
            counts = [
                rng.multinomial(len(stratum), np.full(len(stratum), 1 / len(stratum)), size) for stratum in strata
            ]
            yield np.hstack(counts)[:, score_columns] * self._weights


def _list_strata(tasks: Sequence[TaskSamples]) -> list[list[RunId]]:
    """Group the runs by the tasks on which they were made. If no two tasks share a seed, the strata are the tasks."""
    task_indices: dict[RunId, list[int]] = {}
    for index, task in enumerate(tasks):
        for run_id in task.run_ids:
            task_indices.setdefault(run_id, []).append(index)
    strata: dict[tuple[int, ...], list[RunId]] = {}
    for run_id in sorted(task_indices):
        strata.setdefault(tuple(task_indices[run_id]), []).append(run_id)
    return list(strata.values())
