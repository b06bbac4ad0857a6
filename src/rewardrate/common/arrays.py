"""Array type aliases and small numeric helpers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]
Floats32 = NDArray[np.float32]
Ints = NDArray[np.integer[Any]]


def dot_product(a: Array, b: Array) -> float:
    """Return a·b. Unlike `a @ b`, this starts no BLAS threads, which busy-wait afterwards and change the rounding."""
    return float(np.multiply(a, b, dtype=float).sum())


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple
