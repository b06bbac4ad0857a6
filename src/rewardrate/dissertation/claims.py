"""Claims, their criteria, and the evaluation of a criterion on scores."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from rewardrate.common.arrays import Floats
from rewardrate.common.statistics import MeanEstimate
from rewardrate.dissertation.notation import format_parameters
from rewardrate.dissertation.scores import Cell, Scores

ClaimSource = Literal["text", "author's results", "printed figure", "recomputed"]
COMPARISON_STATEMENTS = {
    "author's results": "Agrees with the author's saved results",
    "printed figure": "Agrees with the printed figure",
    "recomputed": "Agrees with this project's earlier prototype",
}
STATED_BATCH = 64  # the batch size of DQN in Appendix B
SIMILAR_ERROR_RATIO = 1.25  # two errors within this factor are "alike"
NO_WORSE_ERROR_RATIO = 1.05  # an error within this factor of another is "no worse"
MARGINS_PER_REWARD_RANGE = 10  # a task's margin is (good policy's rate - random policy's rate) / this
_SIGNIFICANCE_LEVEL = 0.05  # for the confidence interval that determines `Claim.decided`
_FAMILYWISE_ERROR_RATE = 0.01  # the probability that noise alone fails a table of reference values
_DECIMAL_COUNT = 12  # later decimals are rounding error
_MIN_DISPLAYED_TOLERANCE = 1e-5  # below it, a reference value is displayed as exact


@dataclass(frozen=True)
class Claim:
    """A statement about one figure, and the result of testing it.

    Attributes:
        figure: The figure's name, such as "5.4".
        claim: The statement.
        source: The dissertation's "text", the "author's results" distributed with his code, a "printed figure" read by
            eye, or values "recomputed" by this project's earlier prototype, which are no outside check.
        quantity: The measured quantity.
        expected: The criterion.
        measured: `value` ± `se`, one standard error, for the least favorable setting.
        where: That setting, and the number of settings that fail the criterion.
        holds: Whether every setting satisfies the criterion.
        decided: False if the 95% confidence interval allows the opposite verdict, or if the grid was reduced.
        note: An optional comment.
        batch: For DQN, the batch size with which the claim was tested.
        counted_as: If not empty, the claims with this label test one fact, and count as one that holds if all do.
        fails_if: With `faults`, a fault that makes this claim fail, if it holds.
    """

    figure: str
    claim: str
    source: ClaimSource
    quantity: str
    expected: str
    measured: str
    value: float
    se: float
    where: str
    holds: bool
    decided: bool
    note: str
    batch: int | None = None
    counted_as: str = ""
    fails_if: str = ""

    @property
    def is_stated_protocol(self) -> bool:
        """Whether the claim was tested as the text describes, and not with a larger batch."""
        return self.batch in (None, STATED_BATCH)

    @property
    def key(self) -> tuple[str, str, str]:
        """Identifies the claim across batch sizes and faults.

        :meta private:
        """
        return self.figure, self.claim, self.quantity

    @property
    def verdict(self) -> str:
        return ("holds" if self.holds else "does not hold") + ("" if self.decided else " (undecided)")


class CellEvaluation(NamedTuple):
    """One cell's result. `slack` is negative if it fails, and `half_width` is that of the confidence interval."""

    cell: Cell
    estimate: MeanEstimate
    expected: str
    slack: float
    half_width: float


class IntervalCriterion(NamedTuple):
    """Requires every cell to be between `low` and `high`, which are inclusive unless `is_strict`."""

    low: float
    high: float
    description: str
    is_strict: bool = False

    def evaluate_cells(self, scores: Scores) -> list[CellEvaluation]:
        critical_value = _compute_critical_value(scores.run_count, _SIGNIFICANCE_LEVEL)
        evaluations = []
        for cell, values in scores.cells.items():
            mean, se = estimate = _estimate_mean(values)
            slack = -math.inf
            if not math.isnan(mean):
                low_slack = mean - self.low if self.low > -math.inf else math.inf
                high_slack = self.high - mean if self.high < math.inf else math.inf
                slack = math.nextafter(min(low_slack, high_slack), -math.inf if self.is_strict else 0)
            evaluations.append(CellEvaluation(cell, estimate, self.description, slack, critical_value * se))
        return evaluations


def expect_above(low: float) -> IntervalCriterion:
    return IntervalCriterion(low, math.inf, f"above {low:.3g}", is_strict=True)


def expect_below(high: float) -> IntervalCriterion:
    return IntervalCriterion(-math.inf, high, f"below {high:.3g}", is_strict=True)


def expect_between(low: float, high: float) -> IntervalCriterion:
    return IntervalCriterion(low, high, f"{low:.3g} to {high:.3g}")


def expect_near(value: float, tolerance: float) -> IntervalCriterion:
    return IntervalCriterion(value - tolerance, value + tolerance, f"within {tolerance:.3g} of {value:g}")


def expect_ratio_within(factor: float) -> IntervalCriterion:
    return expect_between(1 / factor, factor)


def expect_similar_errors() -> IntervalCriterion:
    """Return the criterion for the ratio of two errors that the text describes as alike."""
    return expect_ratio_within(SIMILAR_ERROR_RATIO)


class ReferenceValues:
    """Requires agreement with reference values, within their rounding, the noise of both and `tolerance`.

    Args:
        literals: Whitespace-separated decimals, in row-major order over `axes`. The last digit sets the rounding.
        se: Their standard errors. None uses the standard error of the measured score.
        tolerance: An additional absolute tolerance.
        random_rate: With `margin`, a score must be nearer to its reference value than to this rate of a random policy,
            wherever those two differ by more than `margin`. Otherwise a noisy cell could accept a random agent.
        axes: The values along each axis.
    """

    def __init__(
        self,
        literals: str,
        se: float | list[float | None] | None = None,
        tolerance: float = 0.0,
        random_rate: float = math.nan,
        margin: float = 0.0,
        **axes: Sequence[Any],
    ) -> None:
        values = [*map(Decimal, literals.split())]
        standard_errors = se if isinstance(se, list) else [se] * len(values)
        entries = zip(values, standard_errors, strict=True)
        self.axes, self.tolerance, self.random_rate, self.margin = tuple(axes), tolerance, random_rate, margin
        self.entries = dict(zip(itertools.product(*axes.values()), entries, strict=True))

    def to_scores(self) -> Scores:
        return Scores.from_exact({cell: float(value) for cell, (value, _) in self.entries.items()}, *self.axes)

    def evaluate_cells(self, scores: Scores) -> list[CellEvaluation]:
        """Evaluate the cells that have a reference value, with a Bonferroni correction for their number."""
        keys = {cell: scores.project_cell(cell, self.axes) for cell in scores.cells}
        cells = [cell for cell, key in keys.items() if key in self.entries]
        critical_value = _compute_critical_value(scores.run_count, _FAMILYWISE_ERROR_RATE / len(cells))
        evaluations = []
        for cell in cells:
            (reference, reference_se), estimate = self.entries[keys[cell]], _estimate_mean(scores.cells[cell])
            difference_se = math.hypot(estimate.se, estimate.se if reference_se is None else reference_se)
            rounding_error = 0.5 * 10.0 ** int(reference.as_tuple().exponent)
            tolerance = critical_value * difference_se + rounding_error + self.tolerance
            half_width, distance_to_random = 0.0, abs(float(reference) - self.random_rate)
            if self.margin < distance_to_random < 2 * tolerance:
                tolerance = distance_to_random / 2
                half_width = _compute_critical_value(scores.run_count, _SIGNIFICANCE_LEVEL) * difference_se / tolerance
            slack = 1 - abs(estimate.mean - float(reference)) / tolerance
            expected = str(reference)
            if not math.isfinite(slack):
                slack = -math.inf
            elif tolerance > _MIN_DISPLAYED_TOLERANCE:
                expected = f"within {tolerance:.2g} of {expected}"
            evaluations.append(CellEvaluation(cell, estimate, expected, slack, half_width))
        return evaluations


Criterion = IntervalCriterion | ReferenceValues


def evaluate_criterion(scores: Scores, criterion: Criterion) -> dict[str, Any]:
    """Return the fields of a `Claim` that depend on `scores`."""
    evaluations = criterion.evaluate_cells(scores)
    worst = min(evaluations, key=lambda evaluation: evaluation.slack)
    failures = [evaluation for evaluation in evaluations if evaluation.slack < 0]
    location = format_parameters(dict(zip(scores.axes, worst.cell, strict=True)))
    if len(evaluations) > 1:
        summary = f"{len(failures)} of {len(evaluations)} fail" if failures else f"all {len(evaluations)} pass"
        location = f"{summary}; the worst is at {location}"
    if failures:
        is_decided = any(-failure.slack >= failure.half_width for failure in failures)
    else:
        is_decided = all(evaluation.slack >= evaluation.half_width for evaluation in evaluations)
    return {
        "expected": worst.expected,
        "measured": _format_estimate(worst.estimate),
        "value": worst.estimate.mean,
        "se": worst.estimate.se,
        "where": location,
        "holds": not failures,
        "decided": is_decided,
    }


def _estimate_mean(values: Floats) -> MeanEstimate:
    """Return a cell's point estimate, and the standard deviation of its finite bootstrap replicates."""
    replicates = values[1:][np.isfinite(values[1:])]
    se = float(replicates.std()) if len(replicates) else 0.0
    mean = round(float(values[0]), _DECIMAL_COUNT) + 0.0  # converts -0.0 to 0.0
    return MeanEstimate(mean, round(se, _DECIMAL_COUNT))


def _format_estimate(estimate: MeanEstimate) -> str:
    if not math.isfinite(estimate.mean):
        return "diverged"
    return str(estimate) if estimate.se else f"{estimate.mean:.7g}"


def _compute_critical_value(run_count: float, significance_level: float) -> float:
    """Return the two-sided critical value of Student's t distribution with `run_count` - 1 degrees of freedom."""
    return float(stdtrit(run_count - 1, 1 - significance_level / 2))
