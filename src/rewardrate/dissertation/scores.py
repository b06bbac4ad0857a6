"""Scores indexed by parameter values, with bootstrap standard errors that propagate through arithmetic."""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from rewardrate.common.arrays import Floats
from rewardrate.experiments.results.metric_kinds import ERROR_METRICS
from rewardrate.experiments.results.result import Result
from rewardrate.experiments.results.setting import Setting

REPLICATE_COUNT = 400  # gives standard errors to about 3.5%
Cell = tuple[Any, ...]  # one value per axis
StepRange = tuple[int, int]  # the start is exclusive, and the end inclusive


@dataclass(frozen=True)
class Scores:
    """One score for each cell of some named axes, such as the mean reward by `alpha` and `eta`.

    A cell's array, of shape (1 + REPLICATE_COUNT,), holds the point estimate and then its bootstrap replicates over
    runs. Every operation also applies to the replicates, whose standard deviation is the result's standard error.
    All settings use the same seeds and the same resamples, so differences are paired.
    """

    axes: tuple[str, ...]
    cells: dict[Cell, Floats]
    run_count: float = math.inf

    @classmethod
    def from_result(cls, result: Result, *axes: str, metric: str = "reward", steps: StepRange | None = None) -> Scores:
        """Return the mean of `metric` over `steps` (by default, all), minus the task's shift if it is a rate.

        A setting with a diverged run scores ∞ for an error metric, and otherwise -∞. `task.NAME` gives the axis NAME.
        """
        cells = {
            tuple(setting.labels[axis] for axis in axes): _score_setting(setting, metric, steps) for setting in result
        }
        if len(cells) < len(result):
            raise ValueError(f"axes={axes} do not identify the settings, which differ in {result.varying_parameters}")
        return cls(tuple(axis.removeprefix("task.") for axis in axes), cells, min(setting.runs for setting in result))

    @classmethod
    def from_curves(cls, result: Result, *axes: str, metric: str) -> Scores:
        """Return `metric` in each bin, along an additional last axis named `step`."""
        step_ranges = pairwise([0, *result[0].bin_ends.tolist()])
        by_bin = {end: cls.from_result(result, *axes, metric=metric, steps=(start, end)) for start, end in step_ranges}
        cells = {(*cell, end): values for end, scores in by_bin.items() for cell, values in scores.cells.items()}
        return cls((*axes, "step"), cells, result[0].runs)

    @classmethod
    def from_samples(cls, samples_by_cell: Mapping[Cell, Floats], *axes: str) -> Scores:
        """Return the mean of each cell's samples."""
        cells = {cell: _bootstrap_mean(samples) for cell, samples in samples_by_cell.items()}
        return cls(axes, cells, min(map(len, samples_by_cell.values())))

    @classmethod
    def from_exact(cls, values: Mapping[Cell, float] | float, *axes: str) -> Scores:
        """Return scores with a standard error of 0."""
        by_cell = values if isinstance(values, Mapping) else {(): values}
        return cls(axes, {cell: np.full(1 + REPLICATE_COUNT, value, float) for cell, value in by_cell.items()})

    def select_cells(self, **selectors: Any) -> Scores:
        """Select along each named axis by a list of values, a predicate, or a single value, which drops the axis."""
        cells, dropped_axes = self.cells, []
        for axis, selector in selectors.items():
            if not (callable(selector) or isinstance(selector, list)):
                dropped_axes.append(axis)
                selector = [selector]
            is_selected = selector if callable(selector) else selector.__contains__
            cells = {cell: values for cell, values in cells.items() if is_selected(cell[self.axes.index(axis)])}
        return Scores(self.axes, cells, self.run_count)._reduce_axes(dropped_axes, lambda _, values: values[0])

    def drop_nan(self) -> Scores:
        """Drop the cells that are NaN, which result from comparing two diverged settings."""
        cells = {cell: values for cell, values in self.cells.items() if not np.isnan(values[0])}
        return Scores(self.axes, cells, self.run_count)

    def reduce_max(self, *axes: str) -> Scores:
        return self._reduce_axes(axes, lambda _, values: values.max(axis=0))

    def reduce_min(self, *axes: str) -> Scores:
        return self._reduce_axes(axes, lambda _, values: values.min(axis=0))

    def reduce_mean(self, *axes: str) -> Scores:
        return self._reduce_axes(axes, lambda _, values: values.mean(axis=0))

    def reduce_median(self, *axes: str) -> Scores:
        return self._reduce_axes(axes, lambda _, values: np.median(values, axis=0))

    def reduce_range(self, *axes: str) -> Scores:
        return self.reduce_max(*axes) - self.reduce_min(*axes)

    def find_argmin(self, axis: str) -> Scores:
        """Return the value of `axis` with the lowest score."""
        return self._reduce_axes([axis], lambda labels, values: np.ravel(labels)[values.argmin(axis=0)])

    def find_first_below(self, threshold: float, axis: str, *, default: float) -> Scores:
        """Return the smallest value of `axis` whose score is below `threshold`, or `default` if there is none."""
        return self._reduce_axes(
            [axis], lambda labels, values: np.where(values < threshold, labels, default).min(axis=0)
        )

    def find_last_below(self, threshold: float, axis: str) -> Scores:
        """Return the largest value of `axis` whose score is below `threshold`, or -∞ if there is none."""
        return self._reduce_axes(
            [axis], lambda labels, values: np.where(values < threshold, labels, -np.inf).max(axis=0)
        )

    def compute_differences(self, axis: str) -> Scores:
        """Return each cell minus its predecessor along `axis`, in grid order."""
        index = self.axes.index(axis)
        successors = dict(pairwise(dict.fromkeys(cell[index] for cell in self.cells)))
        lagged_cells = {
            (*cell[:index], successors[cell[index]], *cell[index + 1 :]): values
            for cell, values in self.cells.items()
            if cell[index] in successors
        }
        return self - Scores(self.axes, lagged_cells, self.run_count)

    def compute_running_min(self, axis: str) -> Scores:
        """Return the minimum of each cell and its predecessors along `axis`, in grid order."""
        other_axes = [name for name in self.axes if name != axis]
        minima: dict[Cell, Floats] = {}
        cells = {}
        for cell, values in self.cells.items():
            key = self.project_cell(cell, other_axes)
            cells[cell] = minima[key] = np.minimum(minima.get(key, values), values)
        return Scores(self.axes, cells, self.run_count)

    def select_at_min(self, other: Scores, axis: str) -> Scores:
        """Return the score at the value of `axis` where `other`, which has the same cells, is lowest."""
        pairs = Scores(self.axes, {cell: np.array([values, other.cells[cell]]) for cell, values in self.cells.items()})
        selected = pairs._reduce_axes(
            [axis], lambda _, rows: np.take_along_axis(rows[:, 0], rows[:, 1].argmin(axis=0)[None], axis=0)[0]
        )
        return Scores(selected.axes, selected.cells, self.run_count)

    def project_cell(self, cell: Cell, axes: Sequence[str]) -> Cell:
        """Return the coordinates of `cell` along `axes`."""
        return tuple(cell[self.axes.index(axis)] for axis in axes)

    def __sub__(self, other: Scores) -> Scores:
        return self._broadcast_operator(other, operator.sub)

    def __truediv__(self, other: Scores) -> Scores:
        return self._broadcast_operator(other, operator.truediv)

    def _reduce_axes(self, axes: Sequence[str], reducer: Callable[[Any, Floats], Floats]) -> Scores:
        """For each cell of the remaining axes, call `reducer(coordinates along axes, values)`, with a row per cell."""
        remaining_axes = tuple(axis for axis in self.axes if axis not in axes)
        groups: defaultdict[Cell, dict[Cell, Floats]] = defaultdict(dict)
        for cell, values in self.cells.items():
            groups[self.project_cell(cell, remaining_axes)][self.project_cell(cell, axes)] = values
        with np.errstate(invalid="ignore"):
            cells = {key: reducer([*group], np.array([*group.values()])) for key, group in groups.items()}
        return Scores(remaining_axes, cells, self.run_count)

    def _broadcast_operator(self, other: Scores, operation: Callable[[Floats, Floats], Floats]) -> Scores:
        """Combine the cells that match on the common axes. One operand's axes must include all of the other's."""
        wider = self if len(self.axes) >= len(other.axes) else other
        cells = {}
        with np.errstate(all="ignore"):
            for cell in wider.cells:
                left, right = wider.project_cell(cell, self.axes), wider.project_cell(cell, other.axes)
                if left in self.cells and right in other.cells:
                    cells[cell] = operation(self.cells[left], other.cells[right])
        return Scores(wider.axes, cells, min(self.run_count, other.run_count))


def _score_setting(setting: Setting, metric: str, steps: StepRange | None) -> Floats:
    if setting.diverged:
        return np.full(1 + REPLICATE_COUNT, math.inf if metric in ERROR_METRICS else -math.inf)
    if steps is None:
        samples = setting.samples(metric)
    else:
        samples = setting.curves(metric)[:, (setting.bin_ends > steps[0]) & (setting.bin_ends <= steps[1])].mean(axis=1)
    return _bootstrap_mean(samples - setting.params["task.shift"] if metric in ("reward", "rate_estimate") else samples)


def _bootstrap_mean(samples: Floats) -> Floats:
    """Return the mean of n samples, followed by its bootstrap replicates.

    Deviations are scaled by sqrt(n / (n - 1)), to match the usual standard error. If all samples are positive, as
    errors are, a replicate that this scaling makes nonpositive is replaced by the smallest sample.
    """
    sample_count, mean, minimum = len(samples), samples.mean(), samples.min()
    deviation_sums = _draw_resample_counts(sample_count) @ (samples - mean)
    replicates = mean + deviation_sums / math.sqrt(sample_count * (sample_count - 1))
    return np.append(mean, np.where(replicates > 0, replicates, minimum) if minimum > 0 else replicates)


@cache
def _draw_resample_counts(run_count: int) -> Floats:
    """Return how often each resample contains each run: (REPLICATE_COUNT, run_count)."""
    probabilities = np.full(run_count, 1 / run_count)
    return np.random.default_rng(0).multinomial(run_count, probabilities, REPLICATE_COUNT).astype(float)
