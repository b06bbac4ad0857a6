import os
import subprocess
import sys

import llvmlite.binding
import numpy as np
import pytest

from rewardrate.jit.kernels import kernel
from rewardrate.jit.simd import FLOAT32_LANES, load, store
from rewardrate.values.networks.matmul import approximate_tanh, multiply_matrices


def apply_tanh(array):
    for start in range(0, len(array), FLOAT32_LANES):
        store(array, start, approximate_tanh(load(array, start)))


compiled_multiply = kernel(multiply_matrices)


def test_approximate_tanh_error_is_below_1e_6():
    x = np.concatenate([np.linspace(-12, 12, 2_000_008), [0, 1e-20, -1e-4, 50, 1e30, -1e30, np.inf, -np.inf]])
    actual = x.astype(np.float32)
    expected = np.tanh(actual.astype(float))
    kernel(apply_tanh)(actual)
    assert abs(actual - expected).max() < 1e-6


@pytest.mark.parametrize(
    ("sizes", "strides", "row_count", "inner_size", "width"),
    [
        ((63, 12, 48), (3, 1), 4, 3, 16),
        ((64, 11, 48), (3, 1), 3, 3, 16),  # rows are read four at a time
        ((64, 12, 47), (3, 1), 4, 3, 16),
        ((64, 12, 48), (-3, 1), 4, 3, 16),
        ((64, 12, 48), (3, 1), 4, 3, 15),
        ((64, 12, 48), (3, 1), 4, 3, 2**62),  # size products overflow int64
    ],
)
def test_multiply_matrices_checks_bounds(sizes, strides, row_count, inner_size, width):
    out, a, b = (np.ones(size, np.float32) for size in (64, 12, 48))
    compiled_multiply(out, a, (3, 1), b, 4, 3, 16)
    assert (out == 3).all()
    with pytest.raises(IndexError, match="out of range for the arrays"):
        compiled_multiply(out[: sizes[0]], a[: sizes[1]], strides, b[: sizes[2]], row_count, inner_size, width)


@pytest.mark.parametrize("inner_size", [5, 64, 150])
@pytest.mark.parametrize("width", [16, 48, 64, 80, 144])
def test_multiply_matrices_is_exact_in_wide_and_remainder_tiles(width, inner_size):
    rng = np.random.default_rng(width)
    a, b = (rng.integers(-9, 10, shape).astype(np.float32) for shape in [(8, inner_size), (inner_size, width)])
    out = np.ones((8, width), np.float32)
    compiled_multiply(out.ravel(), a.ravel(), (inner_size, 1), b.ravel(), 8, inner_size, width)
    assert (out == a @ b).all()


def test_dqn_results_are_identical_without_avx512():
    features = llvmlite.binding.get_host_cpu_features().flatten()
    if "+avx512f" not in features:
        pytest.skip("this processor does not support AVX-512")
    arguments = "-m rewardrate run pendulum dqn hidden=80:64 eta=1 --steps 2000 --runs 1 --json"
    avx512_output, avx2_output = (
        subprocess.check_output([sys.executable, *arguments.split()], env=os.environ | {"NUMBA_CPU_FEATURES": flags})
        for flags in (features, features.replace("+avx512", "-avx512"))
    )
    assert b"rate_estimate" in avx512_output
    assert avx512_output == avx2_output
