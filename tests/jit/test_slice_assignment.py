import numpy as np
import pytest

from rewardrate.errors import InputError
from rewardrate.jit.kernels import kernel


def assign_slices(values, integers, length):
    values[:-1] = values[1:]
    values[2:] = values[:-2]
    integers[-2:] = values[:length]


def test_slice_assignment_matches_numpy():
    compiled = kernel(assign_slices)
    for length in (1, 2):  # one entry is broadcast
        arrays, expected = ((np.arange(6) * 1.5, np.zeros(3, np.int64)) for _ in range(2))
        compiled(*arrays, length)
        assign_slices(*expected, length)
        assert list(map(list, arrays)) == list(map(list, expected))
    with pytest.raises(InputError, match="slice of another length"):
        compiled(*arrays, 3)
