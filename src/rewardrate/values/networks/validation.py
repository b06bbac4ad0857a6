"""Checks of the building blocks' arguments."""

import numpy as np

from rewardrate.common.arrays import Array
from rewardrate.errors import InputError


def check_count(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise InputError(f"{name} must be a positive integer, not {value!r}")


def check_length(array: Array, length: int) -> None:
    """The bounds check of a `self_checked` kernel that accesses the first `length` elements of `array`."""
    if not 0 <= length <= len(array):
        raise IndexError("an array is shorter than the network's layer or weights")
