"""Features other than tiles: a matrix for a finite task, or a function of real-valued states."""

from collections.abc import Callable
from typing import Any, ClassVar, Final

import numpy as np

from rewardrate.common.arrays import Floats
from rewardrate.common.memory import make_readonly_view
from rewardrate.engine.spaces import State
from rewardrate.errors import InputError, OutOfRangeError
from rewardrate.jit.primitives import as_index, check_type
from rewardrate.values.stores import SLOT_COUNT, Features


class MatrixFeatures(Features):
    """x(s) is row s of a dense or sparse (states, features) matrix, stored in CSR format."""

    state_fields = ("row_pointers", "columns", "coefficients")

    def __init__(self, matrix: Any, n_states: int) -> None:
        from scipy.sparse import csr_array

        try:
            csr = csr_array(matrix if hasattr(matrix, "tocsr") else np.asarray(matrix, float), dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(f"features must be a numeric matrix of shape (states, features): {error}") from None
        if csr.ndim != 2 or csr.shape[0] != n_states:
            raise InputError(f"features must have a row for each of {n_states} states; got shape {csr.shape}")
        if not np.isfinite(csr.data).all():
            raise InputError(f"features must be finite; got the entry {csr.data[~np.isfinite(csr.data)][0]}")
        super().__init__(csr.shape[1])
        self.row_pointers = make_readonly_view(csr.indptr.astype(np.int64))
        self.columns = make_readonly_view(csr.indices.astype(np.int64))
        self.coefficients = make_readonly_view(csr.data)

    def get_active_count(self, handle: int) -> int:
        return int(self.row_pointers[as_index(handle) + 1] - self.row_pointers[as_index(handle)])

    def get_row(self, handle: int, i: int) -> int:
        return as_index(self.columns[as_index(self.row_pointers[as_index(handle)] + i)])

    def get_coefficient(self, handle: int, i: int) -> float:
        return float(self.coefficients[as_index(self.row_pointers[as_index(handle)] + i)])


class SlottedFeatures(Features):
    """Features of real-valued states. `encode` stores them in a slot, whose index is the handle.

    `encode` increments `encode_count`, which invalidates the cache of every value function that shares these features.
    """

    state_fields: ClassVar[tuple[str, ...]] = ("encode_count",)

    def __init__(self, n_rows: int, step_scale: float = 1.0) -> None:
        super().__init__(n_rows, step_scale)
        self.encode_count = 0

    def get_cache_key(self, handle: int) -> int:
        return self.encode_count * SLOT_COUNT + handle

    def are_equal(self, handle: int, other_handle: int) -> bool:
        for i in range(self.get_active_count(handle)):
            if self.get_row(handle, i) != self.get_row(other_handle, i):
                return False
            if self.get_coefficient(handle, i) != self.get_coefficient(other_handle, i):
                return False
        return True


class DenseFeatures(SlottedFeatures):
    """x(s) is `function(s)`, followed by a constant 1 if `bias`."""

    state_fields = ("coefficients",)
    bias: Final[bool]

    def __init__(self, function: Callable[[Floats], Any], example_state: Floats, bias: bool = False) -> None:
        super().__init__(np.size(function(example_state)) + bias)
        self.function, self.bias = function, bias
        self.coefficients = np.ones((SLOT_COUNT, self.n_rows))

    def encode(self, state: State, slot: int) -> int:
        vector = check_type(self.function(state), "an array or tuple of numbers", "the feature function's result")
        expected_length = self.n_rows - self.bias
        if len(vector) != expected_length:
            raise OutOfRangeError(
                "the feature function returned {} values; expected {}, as on its first call",
                len(vector),
                expected_length,
            )
        for i in range(len(vector)):
            self.coefficients[slot, i] = vector[i]
        self.encode_count += 1
        return slot

    def get_active_count(self, handle: int) -> int:
        return self.n_rows

    def get_row(self, handle: int, i: int) -> int:
        return i

    def get_coefficient(self, handle: int, i: int) -> float:
        return float(self.coefficients[as_index(handle), i])


def get_raw_features(state: Floats) -> Floats:
    return state
