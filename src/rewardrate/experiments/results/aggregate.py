"""Scores aggregated across tasks, as tables, data frames and JSON."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rewardrate.common.arrays import Bools, Floats
from rewardrate.common.parameters import validate_parameter
from rewardrate.common.statistics import MeanEstimate
from rewardrate.errors import make_unknown_name_error
from rewardrate.experiments.results.bootstrap import STATISTIC_NAMES, PooledScores
from rewardrate.experiments.results.markup import MarkupFormat, Table, format_document
from rewardrate.experiments.results.task_statistics import RunId, TaskSamples

if TYPE_CHECKING:
    from pandas import DataFrame

STATISTIC_HEADINGS = dict(zip(STATISTIC_NAMES, ("IQM", "mean", "median", "optimality gap"), strict=True))
_THRESHOLD_COUNT = 201
_THRESHOLD_LIMITS = -1, 2  # of a normalized profile by default, so that an outlier does not compress the rest
_MIN_DECIMALS, _MAX_DECIMALS = 3, 9


class Statistic(NamedTuple):
    """An aggregate score and the limits of its confidence interval, which are NaN if a task has only one run."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        width = self.high - self.low
        resolution = next((size for size in (width, abs(self.value)) if size > 10**-_MAX_DECIMALS), 1)
        decimals = 1 - math.floor(math.log10(resolution))
        value, low, high = (f"{number:z.{min(max(decimals, _MIN_DECIMALS), _MAX_DECIMALS)}f}" for number in self)
        return value if math.isnan(width) else f"{value} [{low}, {high}]"


class TaskScores(NamedTuple):
    """The reported runs of one row on one task, and the selected values of the parameters that varied."""

    run_ids: list[RunId]
    scores: Floats
    diverged: Bools
    params: dict[str, Any]

    def __str__(self) -> str:
        suffix = f" ({self.diverged.sum():,} of {len(self.scores):,} diverged)" if self.diverged.any() else ""
        return f"{MeanEstimate.from_samples(self.scores)}{suffix}"


@dataclass(frozen=True)
class AggregateRow:
    """One agent, or one combination of values of `by`, with its scores by task."""

    name: str
    labels: dict[str, Any]
    tasks: dict[str, TaskScores]

    @property
    def counts(self) -> dict[str, int]:
        diverged = np.concatenate([task.diverged for task in self.tasks.values()])
        return {"runs": len(diverged), "diverged": int(diverged.sum())}

    @cached_property
    def pooled_scores(self) -> PooledScores:
        return PooledScores([TaskSamples(task.run_ids, task.scores) for task in self.tasks.values()])


@dataclass(eq=False, repr=False)
class Aggregate:
    """Scores across tasks, from `Result.aggregate`. Print it for tables.

    `aggregate["sarsa"]["iqm"]` has the `value`, `low` and `high` of a statistic: "iqm", the mean of the middle half of
    all runs; the "mean" or "median" of the tasks' mean scores; or "optimality_gap", the mean of max(1 − score, 0).
    """

    rows: list[AggregateRow]
    description: str  # what the scores measure
    is_normalized: bool
    level: float
    notes: list[str]

    def __getitem__(self, name: str) -> dict[str, Statistic]:
        if name not in self._statistics:
            raise make_unknown_name_error("row", name, self._statistics)
        return self._statistics[name]

    def __iter__(self) -> Iterator[str]:
        return (row.name for row in self.rows)

    @property
    def tasks(self) -> list[str]:
        """The name of each task, with its parameters that vary."""
        return list(self.rows[0].tasks)

    def summary(self) -> DataFrame:
        """Return one row per agent, with each statistic and, as NAME_low and NAME_high, its interval."""
        records = [row.labels | row.counts for row in self.rows]
        for record, row in zip(records, self.rows, strict=True):
            for name, (value, low, high) in self[row.name].items():
                record |= {name: value, f"{name}_low": low, f"{name}_high": high}
        return _concatenate_frames([{name: [value] for name, value in record.items()} for record in records])

    def to_frame(self) -> DataFrame:
        """Return one row per reported run, with its `task`, `seed`, `run`, `diverged` and `score`."""
        blocks = []
        for row in self.rows:
            for label, task in row.tasks.items():
                seeds, runs = zip(*task.run_ids, strict=True)
                columns = {"task": label, "seed": seeds, "run": runs, "diverged": task.diverged, "score": task.scores}
                blocks.append(_repeat_labels(row, len(runs)) | columns)
        return _concatenate_frames(blocks)

    def compute_profiles(self, thresholds: ArrayLike | None = None) -> DataFrame:
        """Return the performance profiles: the `fraction` of runs whose score exceeds each `threshold`.

        Tasks have equal weight. `low` and `high` are the limits of pointwise confidence intervals.
        """
        thresholds, blocks = self.resolve_thresholds(thresholds), []
        for row in self.rows:
            fractions, low, high = row.pooled_scores.estimate_profile(thresholds, self.level)
            columns = {"threshold": thresholds, "fraction": fractions, "low": low, "high": high}
            blocks.append(_repeat_labels(row, len(thresholds)) | columns)
        return _concatenate_frames(blocks)

    def resolve_thresholds(self, thresholds: ArrayLike | None) -> Floats:
        """Return `thresholds` as an array; by default, evenly spaced over the scores.

        :meta private:
        """
        if thresholds is not None:
            return np.array(validate_parameter("thresholds", thresholds, tuple[float, ...]))
        scores = np.concatenate([task.scores for row in self.rows for task in row.tasks.values()])
        if self.is_normalized:
            scores = np.append(scores, [0, 1]).clip(*_THRESHOLD_LIMITS)
        return np.linspace(scores.min(), scores.max(), _THRESHOLD_COUNT)

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `rewardrate aggregate --json` prints."""
        rows = [
            {"name": row.name, "labels": row.labels, **row.counts}
            | {name: statistic._asdict() for name, statistic in self[row.name].items()}
            | {"tasks": {label: _encode_task(task) for label, task in row.tasks.items()}}
            for row in self.rows
        ]
        return {"description": self.description, "level": self.level, "rows": rows, "notes": self.notes}

    def to_markdown(self) -> str:
        """Return the table of statistics and the table of scores by task, in GitHub's Markdown."""
        return self.format_tables("markdown")

    def to_latex(self) -> str:
        """Return both tables as `tabular` environments, which need no package. Titles and notes are comments."""
        return self.format_tables("latex")

    def format_tables(self, markup: MarkupFormat) -> str:
        """:meta private:"""
        task_count, first_heading = len(self.tasks), ", ".join(self.rows[0].labels) or "setting"
        title = f"{task_count:,} task{'s' * (task_count > 1)}: {self.description}"
        headings = [first_heading, *(STATISTIC_HEADINGS[name] for name in self[self.rows[0].name]), "runs", "diverged"]
        cells = [[row.name, *map(str, [*self[row.name].values(), *row.counts.values()])] for row in self.rows]
        task_cells = [[label, *(str(row.tasks[label]) for row in self.rows)] for label in self.tasks]
        tables = [
            Table(f"{title}, with {100 * self.level:g}% bootstrap intervals", headings, cells),
            Table("By task, mean ± standard error", ["task", *self], task_cells),
        ]
        return format_document(tables, [f"note: {note}" for note in self.notes], markup)

    def __repr__(self) -> str:
        return self.format_tables("text")

    @cached_property
    def _statistics(self) -> dict[str, dict[str, Statistic]]:
        statistics = {}
        for row in self.rows:
            estimates = np.transpose(row.pooled_scores.estimate_statistics(self.level)).tolist()
            statistics[row.name] = {
                name: Statistic(*estimate)
                for name, estimate in zip(STATISTIC_NAMES, estimates, strict=True)
                if self.is_normalized or name != "optimality_gap"
            }
        return statistics


def _encode_task(task: TaskScores) -> dict[str, Any]:
    fields = {"params": task.params, "scores": task.scores.tolist(), "diverged": int(task.diverged.sum())}
    return MeanEstimate.from_samples(task.scores)._asdict() | fields


def _repeat_labels(row: AggregateRow, count: int) -> dict[str, Any]:
    return {name: [value] * count for name, value in row.labels.items()}


def _concatenate_frames(blocks: list[dict[str, Any]]) -> DataFrame:
    import pandas as pd

    return pd.concat(map(pd.DataFrame, blocks), ignore_index=True)
