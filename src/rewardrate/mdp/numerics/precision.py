"""The working precision: float64 at first, then `Decimal` with more digits each time a result fails verification."""

import decimal
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from decimal import Decimal
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from rewardrate.common.arrays import Array, Floats
from rewardrate.mdp.numerics.timeout import DEFAULT_TIME_LIMIT, SolverError, limit_time, timeout_detail

T = TypeVar("T")

DECIMAL_DIGIT_COUNTS = (60, 240, 960, 3840, 15360)
FLOAT_ROUNDOFF = 2.0**-53
MAX_FLOAT = float(np.finfo(float).max)

_decimal_digits: ContextVar[int | None] = ContextVar("decimal_digits", default=None)


class InsufficientPrecisionError(Exception):
    """The working precision is too low for this model."""


def run_with_adaptive_precision(compute: Callable[[], T], time_limit: float = DEFAULT_TIME_LIMIT) -> T:
    """Call `compute` in float64, and retry with more digits while it raises `InsufficientPrecisionError`."""
    with limit_time(time_limit):
        for digit_count in (None, *DECIMAL_DIGIT_COUNTS):
            try:
                return copy_context().run(_run_at_precision, compute, digit_count)
            except InsufficientPrecisionError as error:
                last_error = error
    raise SolverError(f"{last_error}, even with {DECIMAL_DIGIT_COUNTS[-1]:,} digits")


def _run_at_precision(compute: Callable[[], T], digit_count: int | None) -> T:
    _decimal_digits.set(digit_count)
    timeout_detail.set(f" (the model needs at least {digit_count} digits)" if digit_count else "")
    decimal.setcontext(decimal.Context(prec=digit_count, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX))
    with np.errstate(all="ignore"):  # a result that overflows fails verification
        return compute()


def get_decimal_digits() -> int | None:
    """Return the number of digits of the working precision, or None for float64."""
    return _decimal_digits.get()


def get_roundoff() -> Any:
    """Return the maximum relative error of one operation in the working precision."""
    digit_count = get_decimal_digits()
    return FLOAT_ROUNDOFF if digit_count is None else Decimal(10) ** (1 - digit_count)


def to_working_scalar(value: float) -> Any:
    return float(value) if get_decimal_digits() is None else Decimal(value)


def to_working_array(values: ArrayLike) -> Array:
    """Convert float64 values to the working precision, exactly."""
    array = to_float_array(values)
    return array if get_decimal_digits() is None else np.array([Decimal(value) for value in array.tolist()], object)


def to_float_array(values: ArrayLike) -> Floats:
    return np.asarray(values, float)


def create_vector(size: int, fill_value: float = 0) -> Array:
    """Return a constant vector in the working precision."""
    return np.full(size, to_working_scalar(fill_value))


def compute_common_offset(values: Array) -> Any:
    """Return the point of [min(values), max(values)] nearest to 0. Subtracting it increases no magnitude."""
    return min(max(to_working_scalar(0), values.min()), values.max())
