"""Means over several tasks, and their standard errors.

Run k of a seed draws the same random numbers on every task, so its samples are correlated across tasks.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rewardrate.common.arrays import Floats
from rewardrate.common.statistics import MeanEstimate
from rewardrate.experiments.results.setting import Setting

RunId = tuple[int, int]  # the seed and the run index


class TaskSamples(NamedTuple):
    """The samples of one task, with one row per element of `run_ids`."""

    run_ids: list[RunId]
    values: Floats


def list_run_ids(setting: Setting) -> list[RunId]:
    """Return the identifiers of the non-diverged runs."""
    return [(setting.seed, run) for run in setting.run_data.runs[~setting.run_data.diverged].tolist()]


def concatenate_samples(parts: Sequence[TaskSamples]) -> TaskSamples:
    run_ids = [run_id for part in parts for run_id in part.run_ids]
    return TaskSamples(run_ids, np.concatenate([part.values for part in parts]))


def average_over_tasks(tasks: Sequence[TaskSamples]) -> Floats:
    """Return one row per run, whose mean weights the tasks equally and whose standard error is over runs.

    If all tasks have the same runs, a row is that run's mean over tasks. In general it is the overall mean plus
    R Σ_t (x_tr − x̄_t) / (T n_t), for R distinct runs, T tasks and n_t runs on task t. If a task has no runs, there are
    no rows.
    """
    if len(tasks) == 1 or not all(task.run_ids for task in tasks):
        return min((task.values for task in tasks), key=len)
    run_ids = dict.fromkeys(run_id for task in tasks for run_id in task.run_ids)
    row_indices = {run_id: index for index, run_id in enumerate(run_ids)}
    rows = np.zeros((len(run_ids), *tasks[0].values.shape[1:]))
    for task in tasks:
        mean = task.values.mean(axis=0)
        rows += mean / len(tasks)
        weight = len(run_ids) / (len(tasks) * len(task.run_ids))
        rows[[row_indices[run_id] for run_id in task.run_ids]] += weight * (task.values - mean)
    return rows


def estimate_population_mean(tasks: Sequence[TaskSamples]) -> tuple[MeanEstimate, float]:
    """Return the mean of the population that two or more `tasks` are a sample of, and its degrees of freedom.

    In the model x_tr = μ + a_t + b_r + e_tr, the variance of the mean is σ²_a/T + σ²_e/(TR) + σ²_b/R. The spread of the
    tasks' means estimates the first two terms, and the covariance of runs across tasks the third. The degrees of
    freedom are Satterthwaite's.
    """
    task_count, run_means = len(tasks), average_over_tasks(tasks)
    estimates = np.nan_to_num([MeanEstimate.from_samples(task.values) for task in tasks])  # one run has no `se`
    mean, task_se = MeanEstimate.from_samples(estimates[:, 0])
    run_se = MeanEstimate.from_samples(run_means).se if len(run_means) > 1 else 0.0
    independent_run_se = math.hypot(*estimates[:, 1]) / task_count
    if not run_se > independent_run_se:
        return MeanEstimate(mean, task_se), task_count - 1
    # Only ratios are squared, so that extreme scales do not overflow.
    shared_se = run_se * math.sqrt((1 - (independent_run_se / run_se) ** 2) * task_count / (task_count - 1))
    se = math.hypot(task_se, shared_se)
    inverse_degrees = (task_se / se) ** 4 / (task_count - 1) + (shared_se / se) ** 4 / (len(run_means) - 1)
    return MeanEstimate(mean, se), 1 / inverse_degrees
