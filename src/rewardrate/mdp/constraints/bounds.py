"""The `constraints` argument, as one-sided bounds."""

import math
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from rewardrate.common.formatting import escape_control_characters
from rewardrate.errors import InputError, make_unknown_name_error
from rewardrate.mdp.model import MDP

Constraints: TypeAlias = Mapping[str, float | tuple[float | None, float | None]]


class Bound(NamedTuple):
    """`sign` × the rate of `metric` ≤ `sign` × `limit`."""

    metric: str
    limit: float
    sign: float  # 1 for an upper bound, −1 for a lower one

    def __str__(self) -> str:
        return f"{escape_control_characters(self.metric)} {'<=' if self.sign > 0 else '>='} {self.limit:.10g}"


def parse_constraints(constraints: Constraints, mdp: MDP) -> list[Bound]:
    if not isinstance(constraints, Mapping):
        raise InputError(f"constraints must map metric names to bounds, as in {{'lost': 0.1}}; got {constraints!r}")
    bounds = []
    for metric, limits in constraints.items():
        if metric not in mdp.metrics and metric in mdp.ignored_columns:
            raise InputError(
                f"constraints names the column {metric!r}, which was not read as a metric; give it a number in every "
                f"row, or name it in columns={{'metric': {metric!r}}} (--column)"
            )
        if not mdp.metrics:
            raise InputError(
                f"constraints names the metric {metric!r}, but the model has no metrics; record them in the task "
                "(metric_names and record_metric), or add a column to the model's table"
            )
        if metric not in mdp.metrics:
            raise make_unknown_name_error("metric", metric, mdp.metrics)
        low, high = _parse_limits(metric, limits)
        bounds += [Bound(metric, limit, sign) for limit, sign in ((high, 1.0), (low, -1.0)) if math.isfinite(limit)]
    return bounds


def _parse_limits(metric: str, limits: Any) -> tuple[float, float]:
    pair = limits if isinstance(limits, tuple | list) and len(limits) == 2 else (None, limits)
    low, high = -math.inf if pair[0] is None else pair[0], math.inf if pair[1] is None else pair[1]
    are_numbers = all(isinstance(limit, numbers.Real) and not isinstance(limit, bool) for limit in (low, high))
    if limits is None or not (are_numbers and low <= high and low < math.inf and high > -math.inf):
        raise InputError(
            f"constraints[{metric!r}] must be an upper bound, or (low, high) with low <= high, where None is no bound; "
            f"got {limits!r}"
        )
    return float(low), float(high)
