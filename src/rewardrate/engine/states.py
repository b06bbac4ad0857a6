"""Buffers that hold the current state. With `check_ranges`, they validate each state that a task returns."""

import math
from typing import Any, Final

import numpy as np

from rewardrate.common.arrays import Floats
from rewardrate.engine.spaces import Spaces
from rewardrate.errors import OutOfRangeError
from rewardrate.jit.objects import JitObject
from rewardrate.jit.primitives import as_index, check_type

_STATE_SOURCE = "the state from the task's start or step"


class DiscreteStateBuffer(JitObject):
    """Holds an integer state."""

    state_fields = ("state",)
    check_ranges: Final[bool]

    def __init__(self, spaces: Spaces, check_ranges: bool) -> None:
        self.check_ranges = check_ranges
        self.n_states = spaces.n_states or 0
        self.state = 0

    def get_state(self) -> int:
        return as_index(self.state)

    def set_state(self, observation: Any) -> int:
        state = int(check_type(observation, "an integer", _STATE_SOURCE))
        if self.check_ranges and not 0 <= state < self.n_states:
            raise OutOfRangeError(
                "the task's start or step returned state {}, outside 0 to {}", state, self.n_states - 1
            )
        self.state = state
        return as_index(state)

    def get_evaluation_state(self, index: int) -> int:
        """Return one of the states at which the final values are read: all states, in order."""
        return index


class ContinuousStateBuffer(JitObject):
    """Holds copies of the last two real-valued states, so that the task may reuse its own array."""

    state_fields = ("states", "current_row")
    check_ranges: Final[bool]
    n_inputs: Final[int]

    def __init__(self, spaces: Spaces, check_ranges: bool) -> None:
        self.check_ranges = check_ranges
        self.n_inputs = spaces.n_inputs
        self.states = np.zeros((2, spaces.n_inputs))
        self.current_row = 0

    def get_state(self) -> Floats:
        return self.states[as_index(self.current_row)]  # type: ignore[no-any-return]

    def set_state(self, observation: Any) -> Floats:
        entries = check_type(observation, "an array or tuple of numbers", _STATE_SOURCE)
        if self.check_ranges and len(entries) != self.n_inputs:
            raise OutOfRangeError(
                "the task's start or step returned a state of {} numbers, not {}", len(entries), self.n_inputs
            )
        self.current_row = 1 - self.current_row
        state = self.get_state()
        for i in range(self.n_inputs):
            state[i] = entries[i]
            if self.check_ranges and not math.isfinite(state[i]):
                raise OutOfRangeError("the task's start or step returned a state whose entry {} is {}", i, state[i])
        return state

    def get_evaluation_state(self, index: int) -> Floats:
        """Return the only state at which the final values are read: the current one."""
        return self.get_state()


class InterpretedStateBuffer(ContinuousStateBuffer):
    """Copies and validates a state with whole-array operations, which plain Python does faster than a loop."""

    def __init__(self, buffer: ContinuousStateBuffer) -> None:
        vars(self).update(vars(buffer))
        self.rows = list(self.states)

    def get_state(self) -> Floats:
        return self.rows[self.current_row]

    def set_state(self, observation: Any) -> Floats:
        state: Floats = self.rows[1 - self.current_row]
        if type(observation) is np.ndarray and observation.shape == state.shape:
            state[:] = observation
            if math.isfinite(state.dot(state)):
                self.current_row = 1 - self.current_row
                return state
        return super().set_state(observation)


def create_state_buffer(spaces: Spaces, check_ranges: bool) -> DiscreteStateBuffer | ContinuousStateBuffer:
    return (ContinuousStateBuffer if spaces.n_states is None else DiscreteStateBuffer)(spaces, check_ranges)
