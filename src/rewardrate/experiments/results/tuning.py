"""Selecting the configurations to aggregate, on other runs than those that are reported."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from rewardrate.errors import InputError
from rewardrate.experiments.results import selection
from rewardrate.experiments.results.bootstrap import PooledScores
from rewardrate.experiments.results.labels import TaskKey, get_task_key
from rewardrate.experiments.results.normalization import Normalizer, TaskRuns
from rewardrate.experiments.results.selection import Configuration
from rewardrate.experiments.results.setting import Setting


@dataclass
class Tuning:
    """By task: the selected settings, their runs to report, and the number of runs on which they were selected."""

    settings: dict[TaskKey, list[Setting]] = field(default_factory=dict)
    runs: dict[TaskKey, TaskRuns] = field(default_factory=dict)
    tuning_run_counts: dict[TaskKey, int] = field(default_factory=dict)  # only where there was a choice


def tune_settings(settings: Sequence[Setting], normalizer: Normalizer, *, per_task: bool, hold_out: bool) -> Tuning:
    """Select one configuration for all tasks, or one `per_task`. With `hold_out`, only half the runs select it."""
    scopes: dict[TaskKey | None, list[Setting]] = {}
    for setting in settings:
        scopes.setdefault(get_task_key(setting) if per_task else None, []).append(setting)
    tuning = Tuning()
    for scope in scopes.values():
        configurations = selection.group_configurations(scope, remedy="pass per_task=True")
        candidates = [collect_task_runs(configuration, normalizer) for configuration in configurations]
        best_index, run_count = 0, 0
        if len(candidates) > 1:
            run_count = min(len(runs.run_ids) for candidate in candidates for runs in candidate.values())
            run_count //= 2 if hold_out else 1
            if not run_count:
                raise InputError(
                    f"selecting among {len(candidates):,} settings of agent '{scope[0].agent}' on the runs that are "
                    "reported would bias its score, and there is only 1 run to divide; use runs=2 or more, pass "
                    "fresh_runs, or select one setting with where()"
                )
            best_index = _find_best_index(candidates, normalizer, slice(run_count if hold_out else None))
            tuning.tuning_run_counts |= dict.fromkeys(candidates[best_index], run_count)
        tuning.settings |= configurations[best_index].settings_by_task
        tuning.runs |= {task: runs.select_rows(slice(run_count, None)) for task, runs in candidates[best_index].items()}
    return tuning


def collect_task_runs(configuration: Configuration, normalizer: Normalizer) -> dict[TaskKey, TaskRuns]:
    return {task: normalizer.collect_runs(settings) for task, settings in configuration.settings_by_task.items()}


def _find_best_index(candidates: Sequence[dict[TaskKey, TaskRuns]], normalizer: Normalizer, rows: slice) -> int:
    """Return the candidate with the best interquartile mean, among those with the least divergence in `rows`."""
    runs_by_task = {task: [candidate[task].select_rows(rows) for candidate in candidates] for task in candidates[0]}
    diverged_fractions = [
        sum(runs.diverged_count / len(runs.run_ids) for runs in column)
        for column in zip(*runs_by_task.values(), strict=True)
    ]
    min_fraction = min(diverged_fractions)
    indices = [index for index, fraction in enumerate(diverged_fractions) if fraction == min_fraction]
    scores = [
        normalizer.compute_scores(task, groups)
        for task, groups in runs_by_task.items()
        if _has_distinct_values(groups)  # a task on which all runs tie or diverge cannot rank them
    ]
    if not scores:
        return indices[0]
    sign = 1 if normalizer.normalize else normalizer.get_sign(next(iter(runs_by_task)))
    return max(indices, key=lambda index: sign * PooledScores([task[index] for task in scores]).compute_iqm())


def _has_distinct_values(groups: Sequence[TaskRuns]) -> bool:
    values = np.concatenate([runs.values for runs in groups])
    return bool(np.fmin.reduce(values) < np.fmax.reduce(values))
