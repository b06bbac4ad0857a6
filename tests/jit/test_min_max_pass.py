import numpy as np
import pytest

from rewardrate.jit.kernels import kernel
from rewardrate.jit.objects import JitObject
from rewardrate.jit.proxy import CompiledProxy


@kernel
def compute_min_max(array):
    return array.max(), array.min(), np.max(array), np.min(array), max(array.max(), 0)


@pytest.mark.parametrize(
    "array",
    [
        [3.0],
        [1.0, -np.inf, 7.5, 2.0],
        [np.nan, 1.0],
        [1.0, np.nan, 2.0],
        [2.0, np.nan],
        [4, 9, -1],
        [[1.0, 5.0], [-3, 2]],
    ],
    ids=str,
)
def test_compiled_min_max_match_numpy(array):
    array = np.array(array)
    np.testing.assert_array_equal(compute_min_max(array)[:4], compute_min_max.py_func(array)[:4])


def test_min_max_handle_strided_column():
    assert compute_min_max(np.array([[-1.0, 9.0], [-2.0, -9.0]])[:, 0]) == (-1, -2, -1, -2, 0)


def test_min_max_raise_on_empty_array():
    with pytest.raises(ValueError, match="empty"):
        compute_min_max(np.zeros(0))


def test_pass_preserves_jit_object_max_method():
    class ObjectWithMax(JitObject):
        def max(self):
            return 7.0

        def double_max(self):
            return 2 * self.max()

    assert CompiledProxy(ObjectWithMax()).double_max() == 14
