"""The distributions from which a random search draws parameter values."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Set
from dataclasses import KW_ONLY, dataclass
from typing import Any

from rewardrate.common.parameters import Positive, validate_parameter
from rewardrate.errors import InputError

# Draws are rounded, so that a value can be typed to select it, and a resumed search does not depend on the last bit of
# `exp` on each platform.
_RANGE_DIGITS = 4  # the decimal digits to which a range is resolved


class Distribution(ABC):
    """A distribution of parameter values, for `random_search`."""

    @abstractmethod
    def compute_quantile(self, probability: float) -> Any:
        """Return the inverse of the distribution function at `probability`, which is in [0, 1).

        :meta private:
        """


@dataclass(frozen=True)
class _Range(Distribution):
    low: float
    high: float
    _: KW_ONLY
    integer: bool = False

    def __post_init__(self) -> None:
        name, is_integer = type(self).__name__, validate_parameter("integer", self.integer, bool)
        for field in "low", "high":
            validate_parameter(f"{field} of {name}", getattr(self, field), int if is_integer else float)
        if not 0 < self.high - self.low < math.inf:
            raise InputError(f"{name} requires low < high and a finite range, not low={self.low}, high={self.high}")

    def _clip_value(self, value: float) -> float:
        clipped = min(max(value, self.low), self.high)
        return int(clipped) if self.integer else float(clipped)


class Uniform(_Range):
    """A number from `low` to `high`, inclusive, for `random_search`. With `integer=True`, an integer."""

    def compute_quantile(self, probability: float) -> float:
        width = self.high - self.low
        if self.integer:
            return self._clip_value(self.low + math.floor(probability * (width + 1)))
        return self._clip_value(round(self.low + probability * width, _RANGE_DIGITS - math.floor(math.log10(width))))


class LogUniform(_Range):
    """A number from `low` to `high` with a uniform logarithm, for `random_search`; or an integer, with `integer`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_parameter("low of LogUniform", self.low, Positive)

    def compute_quantile(self, probability: float) -> float:
        log_width = math.log(self.high + self.integer) - math.log(self.low)
        value = math.exp(math.log(self.low) + probability * log_width)
        if self.integer:
            return self._clip_value(math.floor(value))
        digits = _RANGE_DIGITS - math.floor(math.log10(min((self.high - self.low) / self.low, 1)))
        return self._clip_value(float(f"{value:.{digits}g}"))


class Choice(Distribution):
    """One of `values`, each with equal probability, for `random_search`."""

    def __init__(self, values: Iterable[Any]) -> None:
        # The order of a set can differ between processes, so a resumed search would draw other values.
        is_ordered = isinstance(values, Iterable) and not isinstance(values, str | Mapping | Set)
        self.values = tuple(values) if is_ordered else ()
        if not self.values:
            raise InputError(f"Choice requires a list of at least one value, as in Choice([0.9, 0.99]), not {values!r}")

    def compute_quantile(self, probability: float) -> Any:
        return self.values[int(probability * len(self.values))]

    def __repr__(self) -> str:
        return f"Choice({list(self.values)})"
