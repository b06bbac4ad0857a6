"""Features of real-valued states, computed in advance for each state of a finite task with `state_variables`."""

import numpy as np

from rewardrate.common.arrays import Floats, Ints
from rewardrate.common.memory import allocate_zeros
from rewardrate.jit.kernels import compile_for
from rewardrate.jit.proxy import CompiledProxy
from rewardrate.values.features import MatrixFeatures
from rewardrate.values.stores import Features


def tabulate_features(features: Features, states: Floats) -> MatrixFeatures:
    """Return the features whose row s is x(`states[s]`)."""
    from scipy.sparse import csr_array

    shape = len(states), features.get_active_count(features.encode(states[0], 0))
    rows, coefficients = (allocate_zeros(shape, "the features of all states", dtype) for dtype in (np.int64, float))
    proxy = CompiledProxy(features)
    compile_for(write_features, proxy, states, rows, coefficients)(proxy, states, rows, coefficients)
    row_pointers = np.arange(len(states) + 1) * shape[1]
    matrix = csr_array((coefficients.ravel(), rows.ravel(), row_pointers), (len(states), features.n_rows))
    tabulated = MatrixFeatures(matrix, len(states))
    tabulated.step_scale = features.step_scale
    return tabulated


def write_features(features: Features, states: Floats, rows: Ints, coefficients: Floats) -> None:
    for state in range(len(states)):
        handle = features.encode(states[state], 0)
        for i in range(rows.shape[1]):
            rows[state, i], coefficients[state, i] = features.get_row(handle, i), features.get_coefficient(handle, i)
