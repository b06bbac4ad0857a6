"""Encoders from states to a network's input vectors. Each also defines how a replay buffer stores its states."""

import math

import numpy as np

from rewardrate.common.arrays import Array, Floats32, Ints
from rewardrate.common.memory import allocate_zeros, make_readonly_view
from rewardrate.engine.spaces import Spaces, State
from rewardrate.errors import InputError
from rewardrate.jit.objects import JitObject

_MIN_SPARSE_INPUTS = 16  # this many inputs or more, all in [0, 1], are assumed to be binary and mostly zero
_MAX_STANDARD_SCORE = 10.0  # without it, a component that first changes at step n would be normalized to √n
_MIN_RELATIVE_STD = 1e-5  # of the mean; smaller deviations are the rounding errors of states stored in float32


class InputEncoder(JitObject):
    """Converts a state to a network's `size` inputs. Get one from `create_input_encoder`."""

    def __init__(self, size: int, is_sparse: bool = False) -> None:
        self.size, self.is_sparse = size, is_sparse

    def write_inputs(self, inputs: Floats32, state: State) -> None:
        """Write the encoding of `state` to the first `size` elements of `inputs`."""
        self.copy_state(inputs, state)

    def record_state(self, state: State) -> None:
        """Add `state` to the running moments, if this encoder normalizes."""

    def allocate_storage(self, capacity: int) -> Array:
        """Return an array for `capacity` states, as they are before encoding. Plain Python."""
        return allocate_zeros((capacity, self.size), "the stored states", np.float32)

    def store_state(self, storage: Array, index: int, state: State) -> None:
        """Copy `state` to `index` of an array from `allocate_storage`."""
        self.copy_state(storage[index], state)

    def copy_state(self, destination: Floats32, state: State) -> None:
        """:meta private:"""
        if len(state) != self.size:
            raise InputError("the length of a state differs from the network's number of inputs")
        for i in range(len(state)):
            destination[i] = state[i]

    def export_arrays(self) -> dict[str, Array]:
        """:meta private:"""
        return {}


class OneHotInputEncoder(InputEncoder):
    """Encodes an integer state as a one-hot vector of length `size`."""

    def write_inputs(self, inputs: Floats32, state: State) -> None:
        if not 0 <= state < self.size:
            raise InputError("an integer state is outside the range of the network's one-hot inputs")
        for i in range(self.size):
            inputs[i] = i == state

    def allocate_storage(self, capacity: int) -> Array:
        return allocate_zeros((capacity,), "the stored states", np.int64)

    def store_state(self, storage: Array, index: int, state: State) -> None:
        storage[index] = state


class VariableInputEncoder(OneHotInputEncoder):
    """Encodes an integer state as the values of its state variables, each scaled to the range −1 to 1."""

    def __init__(self, variables: Ints) -> None:
        super().__init__(variables.shape[1])
        low, high = variables.min(axis=0), variables.max(axis=0)
        self.inputs = make_readonly_view(((2 * variables - low - high) / np.maximum(high - low, 1)).astype(np.float32))

    def write_inputs(self, inputs: Floats32, state: State) -> None:
        self.copy_state(inputs, self.inputs[state])


class ObservationNormalizer(InputEncoder):
    """Encodes x as (x − `mean`)·`scale`, clipped to ±10, where `scale` is 1/σ over the states of `record_state`.

    The moments are saved with the agent. A component that has not varied has the scale 1.
    """

    state_fields = ("count", "mean", "variance", "scale")

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.count, self.mean, self.variance, self.scale = 0, np.zeros(size), np.zeros(size), np.ones(size)

    def record_state(self, state: State) -> None:
        self.count += 1
        weight = 1 / self.count
        for i in range(self.size):  # Welford's algorithm
            residual = state[i] - self.mean[i]
            self.mean[i] += weight * residual
            self.variance[i] += weight * (residual * (state[i] - self.mean[i]) - self.variance[i])
            if self.variance[i] > 0:
                self.scale[i] = 1 / max(math.sqrt(self.variance[i]), _MIN_RELATIVE_STD * abs(self.mean[i]))

    def write_inputs(self, inputs: Floats32, state: State) -> None:
        for i in range(self.size):
            score = (state[i] - self.mean[i]) * self.scale[i]
            inputs[i] = min(max(score, -_MAX_STANDARD_SCORE), _MAX_STANDARD_SCORE)

    def export_arrays(self) -> dict[str, Array]:
        limit = np.array(_MAX_STANDARD_SCORE)
        return {"input_mean": self.mean.copy(), "input_scale": self.scale.copy(), "input_limit": limit}


def create_input_encoder(spaces: Spaces, normalize: bool = False) -> InputEncoder:
    """Return an encoder of a task's states. Integers are one-hot; arrays are copied or, if `normalize`, standardized.

    Integers that stand for `state_variables` are encoded as those variables, so that the network generalizes over them.
    Give the same encoder to several networks for them to share its running moments.
    """
    if spaces.state_labels is not None:
        return VariableInputEncoder(spaces.state_labels.to_array())
    if spaces.n_states is not None:
        return OneHotInputEncoder(spaces.n_states, is_sparse=True)
    if normalize:
        return ObservationNormalizer(spaces.n_inputs)
    is_binary = bool(np.all(spaces.low == 0) and np.all(spaces.high == 1))
    return InputEncoder(spaces.n_inputs, is_sparse=is_binary and spaces.n_inputs >= _MIN_SPARSE_INPUTS)
