"""Reference implementations of SIMD vector intrinsics. `backends.simd` has the compiled ones.

Rows of 4 actions or 20 states are too short for LLVM's auto-vectorizer, so the hot loops are vectorized explicitly.
Vectors support + − * / and >> with vectors and scalars. Lane counts are the same on every processor, so the summation
order and the results are too. Only the lane count of `create_wide_zeros` varies.
"""

from typing import Any

import numpy as np

from rewardrate.common.arrays import Array
from rewardrate.jit.objects import primitive

Vector = Any
FLOAT64_LANES, UINT32_LANES = 4, 8  # one 256-bit register
FLOAT32_LANES = 16  # two independent 256-bit registers, or one of 512 bits
LANE_COUNTS = {"float64": FLOAT64_LANES, "uint32": UINT32_LANES, "float32": FLOAT32_LANES}


@primitive
def load(array: Array, start: int) -> Vector:
    """Return the vector at flat index `start` of a contiguous array."""
    return array.reshape(-1)[start : start + LANE_COUNTS[array.dtype.name]].copy()


@primitive
def load_like(vector: Vector, array: Array, start: int) -> Vector:
    """Like `load`, with the lane count of `vector`."""
    return array.reshape(-1)[start : start + len(vector)].copy()


@primitive
def store(array: Array, start: int, vector: Vector) -> None:
    array.reshape(-1)[start : start + len(vector)] = vector


@primitive
def store_columns(array: Array, start: int, stride: int, vectors: tuple[Vector, ...]) -> None:
    """Store `vectors` as adjacent columns of a matrix with row stride `stride`."""
    for row, elements in enumerate(np.transpose(vectors)):
        store(array, start + row * stride, elements)


@primitive
def get_lane_count(vector: Vector) -> int:
    return len(vector)


@primitive
def create_wide_zeros(prototype: Array) -> Vector:
    """Return a zero vector that fills an eighth of the register file. Its `reduce_sum` would vary by processor."""
    return np.zeros(LANE_COUNTS[prototype.dtype.name], prototype.dtype)


@primitive
def splat(prototype: Array, scalar: Any) -> Vector:
    """Return a vector with the dtype of `prototype` and `scalar` in every lane."""
    return np.full(LANE_COUNTS[prototype.dtype.name], scalar, prototype.dtype)


@primitive
def multiply_add(a: Vector, b: Vector, c: Vector) -> Vector:
    """Return a·b + c, as a fused multiply-add if the processor has one."""
    return a * b + c


@primitive
def maximum(a: Vector, b: Vector) -> Vector:
    return np.where(a > b, a, b)


@primitive
def minimum(a: Vector, b: Vector) -> Vector:
    return np.where(a < b, a, b)


@primitive
def where_positive(selector: Vector, vector: Vector) -> Vector:
    """Return `vector` in the lanes where `selector` is positive, and zero in the others."""
    return np.where(selector > 0, vector, 0)


@primitive
def square_root(vector: Vector) -> Vector:
    return np.sqrt(vector)


@primitive
def reduce_sum(vector: Vector) -> float:
    """Return the sum of the lanes, by repeatedly adding the vector's two halves."""
    while len(vector) > 1:
        vector = vector[: len(vector) // 2] + vector[len(vector) // 2 :]
    return float(vector[0])
