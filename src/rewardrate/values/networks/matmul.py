"""Float32 kernels for small networks, on flat arrays whose rows are padded to a multiple of the vector length.

At these sizes a BLAS call spends a third of its time packing, and its results and thread count vary by machine.
"""

from rewardrate.common.arrays import Floats32, round_up
from rewardrate.jit.objects import out_of_line, self_checked
from rewardrate.jit.primitives import as_index
from rewardrate.jit.simd import (
    FLOAT32_LANES,
    Vector,
    create_wide_zeros,
    get_lane_count,
    load,
    load_like,
    maximum,
    minimum,
    multiply_add,
    reduce_sum,
    splat,
    store,
    store_columns,
)
from rewardrate.values.networks.validation import check_length

TILE_ROWS = 4  # this many independent accumulators saturate both multiply-add units
_INNER_BLOCK_SIZE = 64  # this many rows of a 64-column B stay in the level 1 cache
_DIMENSION_LIMIT = 2**31  # products of smaller dimensions and strides cannot overflow int64

# tanh(x) ≈ x P(x²)/Q(x²), where P and Q have the constant term 1. Beyond ±9, tanh is ±1 in float32.
_P4, _P3, _P2, _P1 = 1.33379581e-8, 2.05960166e-5, 3.49475448e-3, 0.133803144
_Q4, _Q3, _Q2, _Q1 = 7.76941885e-7, 3.28429806e-4, 2.58737774e-2, 0.467136318
_TANH_SATURATION = 9.0


def approximate_tanh(x: Vector) -> Vector:
    """Return a minimax rational approximation of tanh, with an absolute error below 4e-7 in float32."""
    x = minimum(_TANH_SATURATION, maximum(-_TANH_SATURATION, x))
    t = x * x
    p = multiply_add(multiply_add(multiply_add(_P4, t, _P3), t, _P2), t, _P1)
    q = multiply_add(multiply_add(multiply_add(_Q4, t, _Q3), t, _Q2), t, _Q1)
    return x * multiply_add(p, t, 1.0) / multiply_add(q, t, 1.0)


@out_of_line
@self_checked
def multiply_matrices(
    out: Floats32, a: Floats32, strides: tuple[int, int], b: Floats32, row_count: int, inner_size: int, width: int
) -> None:
    """Compute out = A·B, where A[i, k] is `a[i·strides[0] + k·strides[1]]` and B and `out` have `width` columns."""
    (row_stride, column_stride), row_count = strides, round_up(row_count, TILE_ROWS)
    dimensions = row_stride, column_stride, row_count, inner_size, width
    last_index = (row_count - 1) * row_stride + (inner_size - 1) * column_stride
    is_in_bounds = last_index < len(a) and inner_size * width <= len(b) and row_count * width <= len(out)
    if not (
        is_in_bounds and min(dimensions) >= 0 and max(dimensions) < _DIMENSION_LIMIT and width % FLOAT32_LANES == 0
    ):
        raise IndexError("strides, row_count, inner_size or width is out of range for the arrays out, a and b")
    wide_zeros = create_wide_zeros(b)
    remainder_start = width - width % get_lane_count(wide_zeros)
    for block in range(0, max(inner_size, 1), _INNER_BLOCK_SIZE):
        terms = block, min(block + _INNER_BLOCK_SIZE, inner_size)
        for row in range(0, row_count, TILE_ROWS):
            out_rows, a_rows = out[as_index(row * width) :], a[as_index(row * row_stride) :]
            for column in range(0, remainder_start, get_lane_count(wide_zeros)):
                start = as_index(column)
                _multiply_tile(out_rows[start:], a_rows, strides, b[start:], terms, width, wide_zeros)
            for column in range(remainder_start, width, FLOAT32_LANES):
                start = as_index(column)
                _multiply_tile(out_rows[start:], a_rows, strides, b[start:], terms, width, splat(b, 0.0))


def _multiply_tile(
    out: Floats32, a: Floats32, strides: tuple[int, int], b: Floats32, terms: tuple[int, int], width: int, zeros: Vector
) -> None:
    """Add the range `terms` of the sum over k to the top-left (`TILE_ROWS`, len(zeros)) tile of A·B.

    The summation order is the same for any tile and any division into ranges.
    """
    row_stride, column_stride = strides
    sum0 = sum1 = sum2 = sum3 = zeros
    if terms[0] > 0:
        sum0, sum1 = load_like(zeros, out, 0), load_like(zeros, out, width)
        sum2, sum3 = load_like(zeros, out, 2 * width), load_like(zeros, out, 3 * width)
    for k in range(terms[0], terms[1]):
        offset, b_row = k * column_stride, load_like(zeros, b, k * width)
        sum0 = multiply_add(a[as_index(offset)], b_row, sum0)
        sum1 = multiply_add(a[as_index(offset + row_stride)], b_row, sum1)
        sum2 = multiply_add(a[as_index(offset + 2 * row_stride)], b_row, sum2)
        sum3 = multiply_add(a[as_index(offset + 3 * row_stride)], b_row, sum3)
    store(out, 0, sum0)
    store(out, width, sum1)
    store(out, 2 * width, sum2)
    store(out, 3 * width, sum3)


@self_checked
def multiply_row(out: Floats32, a: Floats32, b: Floats32, inner_size: int, width: int) -> None:
    """Compute out = a·B for one row vector a, which would leave most of a `TILE_ROWS` tile unused."""
    check_length(out, width)
    check_length(a, inner_size)
    check_length(b, inner_size * width)
    for column in range(0, width, 4 * FLOAT32_LANES):
        last_offset = width - FLOAT32_LANES  # at the end of a row, surplus accumulators recompute the last vector
        offsets = (
            column,
            min(column + FLOAT32_LANES, last_offset),
            min(column + 2 * FLOAT32_LANES, last_offset),
            min(column + 3 * FLOAT32_LANES, last_offset),
        )
        sum0 = sum1 = sum2 = sum3 = splat(b, 0.0)
        for k in range(inner_size):
            factor = a[as_index(k)]
            sum0 = multiply_add(factor, load(b, k * width + offsets[0]), sum0)
            sum1 = multiply_add(factor, load(b, k * width + offsets[1]), sum1)
            sum2 = multiply_add(factor, load(b, k * width + offsets[2]), sum2)
            sum3 = multiply_add(factor, load(b, k * width + offsets[3]), sum3)
        store(out, offsets[0], sum0)
        store(out, offsets[1], sum1)
        store(out, offsets[2], sum2)
        store(out, offsets[3], sum3)


def compute_dot_product(a: Floats32, b: Floats32, width: int) -> float:
    sums = splat(a, 0.0)
    for start in range(0, width, FLOAT32_LANES):
        sums = multiply_add(load(a, start), load(b, start), sums)
    return reduce_sum(sums)


def add_scaled_row(out: Floats32, factor: float, row: Floats32, width: int) -> None:
    """Apply out ← out + factor·row."""
    for start in range(0, width, FLOAT32_LANES):
        store(out, start, multiply_add(factor, load(row, start), load(out, start)))


def fill_zeros(out: Floats32, size: int) -> None:
    for start in range(0, size, FLOAT32_LANES):
        store(out, start, splat(out, 0.0))


@self_checked
def sum_rows(out: Floats32, a: Floats32, row_count: int, width: int) -> None:
    check_length(out, width)
    check_length(a, row_count * width)
    for column in range(0, width, FLOAT32_LANES):
        sums = splat(a, 0.0)
        for row in range(row_count):
            sums = sums + load(a, row * width + column)
        store(out, column, sums)


@self_checked
def transpose_matrix(out: Floats32, a: Floats32, row_count: int, column_count: int, width: int, out_width: int) -> None:
    """Compute out = Aᵀ, including A's padding up to the next tile boundary."""
    check_length(a, round_up(row_count, TILE_ROWS) * width)
    check_length(out, round_up(column_count, FLOAT32_LANES) * out_width)
    for row in range(0, row_count, TILE_ROWS):
        for column in range(0, column_count, FLOAT32_LANES):
            start = row * width + column
            tile = load(a, start), load(a, start + width), load(a, start + 2 * width), load(a, start + 3 * width)
            store_columns(out, column * out_width + row, out_width, tile)
