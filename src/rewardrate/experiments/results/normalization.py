"""Normalized scores: (x − x₀) / (x₁ − x₀), where x₀ is a random policy's rate and x₁ the optimum, if they are known.

The ratio does not depend on a shift, a scale or the sign of the rewards, so it also applies to costs.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rewardrate.common.arrays import Bools, Floats
from rewardrate.common.parameters import validate_parameter
from rewardrate.errors import InputError, make_unknown_name_error
from rewardrate.experiments.results.labels import TaskKey, get_task_key
from rewardrate.experiments.results.metric_kinds import RATE_METRICS, get_metric_sign
from rewardrate.experiments.results.setting import Setting
from rewardrate.experiments.results.task_statistics import RunId, TaskSamples

References = Mapping[str, tuple[float, float]]
_MIN_RELATIVE_RANGE = 1e-12  # a smaller x₁ − x₀ is rounding error


class TaskRuns(NamedTuple):
    """One configuration's runs on one task, ordered by index and then by seed.

    `values` is NaN for a run that diverged. `low` and `high` are each run's x₀ and x₁, or NaN if they are unknown.
    """

    run_ids: list[RunId]
    values: Floats
    low: Floats
    high: Floats

    @property
    def diverged_count(self) -> int:
        return int(np.isnan(self.values).sum())

    def select_rows(self, rows: slice) -> TaskRuns:
        return TaskRuns(self.run_ids[rows], self.values[rows], self.low[rows], self.high[rows])


@dataclass
class Normalizer:
    """Converts one metric to scores. See `Result.aggregate` for the options."""

    metric: str
    task_labels: Mapping[TaskKey, str]
    normalize: bool = True
    minimize: bool | None = None
    references: References = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.normalize = validate_parameter("normalize", self.normalize, bool)
        if validate_parameter("references", self.references, Mapping) and not self.normalize:
            raise InputError("references have no effect with normalize=False; omit one of them")
        names = dict.fromkeys([*(task.name for task in self.task_labels), *self.task_labels.values()])
        for name in self.references:
            if name not in names:
                raise make_unknown_name_error("task in references", name, names)

    def get_sign(self, task: TaskKey) -> int:
        return get_metric_sign(self.metric, task.objective, self.minimize)

    def collect_runs(self, settings: Sequence[Setting]) -> TaskRuns:
        """Return the runs of settings that differ only in their seeds."""
        run_ids, blocks = list[RunId](), []
        for setting in settings:
            setting.check_metric(self.metric)
            values = np.full(setting.runs, math.nan)
            values[~setting.run_data.diverged] = setting.samples(self.metric)
            values[np.isinf(values)] = math.nan
            run_ids += [(setting.seed, run) for run in setting.run_data.runs.tolist()]
            blocks.append(np.broadcast_arrays(values, *self._get_references(setting)))
        order = sorted(range(len(run_ids)), key=lambda row: run_ids[row][::-1])
        return TaskRuns([run_ids[row] for row in order], *np.hstack(blocks)[:, order])

    def compute_scores(self, task: TaskKey, groups: Sequence[TaskRuns]) -> list[TaskSamples]:
        """Return the scores of each of `groups`, whose worst and best runs replace an unknown x₀ and x₁.

        A diverged run scores as x₀, or as the worst run of its own group if that is lower.
        """
        sign = self.get_sign(task)
        observed = sign * np.concatenate([runs.values for runs in groups])
        worst, best = np.fmin.reduce(observed), np.fmax.reduce(observed)
        samples = []
        for runs in groups:
            values, low, high = sign * runs.values, sign * runs.low, sign * runs.high
            low, high = np.where(np.isnan(low), worst, low), np.where(np.isnan(high), best, high)
            if self.normalize:
                scores = (values - low) / self._compute_ranges(task, low, high, np.isnan(values))
                scores[np.isnan(values)] = np.fmin.reduce(scores, initial=0)
            elif np.isnan(low).any():
                raise InputError(f"every run on task '{self.task_labels[task]}' diverged; try a smaller alpha or eta")
            else:
                scores = sign * np.where(np.isnan(values), np.fmin(low, np.fmin.reduce(values)), values)
            samples.append(TaskSamples(runs.run_ids, scores))
        return samples

    def _compute_ranges(self, task: TaskKey, low: Floats, high: Floats, is_diverged: Bools) -> Floats:
        ranges = np.where(is_diverged, math.inf, high - low)
        if (is_empty := ranges <= _MIN_RELATIVE_RANGE * np.maximum(abs(low), abs(high))).any():
            first, second = (self.get_sign(task) * limits[is_empty][0] + 0.0 for limits in (low, high))
            raise InputError(
                f"{self.metric} on task '{self.task_labels[task]}' cannot be normalized, because the value that would "
                f"score 1 ({second:.6g}) is no better than the one that would score 0 ({first:.6g}); pass these values "
                "in `references`, pass normalize=False, or select other tasks"
            )
        return ranges

    def _get_references(self, setting: Setting) -> tuple[Floats | float, Floats | float]:
        """Return x₀ and x₁, for all runs or for each."""
        for name in self.task_labels[get_task_key(setting)], setting.task:
            if name in self.references:
                low, high = validate_parameter(f"references[{name!r}]", self.references[name], tuple[float, float])
                if self.metric not in RATE_METRICS:
                    return low, high
                scale, shift = setting.params["task.scale"], setting.params["task.shift"]
                return low * scale + shift, high * scale + shift
        if self.metric not in RATE_METRICS:
            return math.nan, math.nan
        return _get_exact_rates(setting, "random_rate"), _get_exact_rates(setting, "optimal_rate")


def _get_exact_rates(setting: Setting, name: str) -> Floats | float:
    """Return the rate of each run's own model, or that of the task's, or NaN."""
    rate: float | None = getattr(setting, name)
    return setting.run_data.metrics.get(name, math.nan if rate is None else rate)
