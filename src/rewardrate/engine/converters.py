"""Conversion between the states and actions that agents see and those that a user's task works with."""

from typing import Any, Final

import numpy as np

from rewardrate.common.arrays import Floats
from rewardrate.engine.spaces import Spaces
from rewardrate.engine.task import Simulator, Task
from rewardrate.errors import OutOfRangeError
from rewardrate.jit.fingerprints import is_user_defined
from rewardrate.jit.objects import JitObject


class Converter(JitObject):
    """The base class, which converts nothing."""

    def convert_for_task(self, value: Any) -> Any:
        return value

    def convert_for_agent(self, value: Any) -> Any:
        return value


class ArrayCopier(Converter):
    """Gives the task a copy of an array, so that a `step` that modifies it does not change what the agent learns."""

    is_compiled: Final[bool]

    def __init__(self, shape: tuple[int, ...], is_compiled: bool) -> None:
        self.array, self.is_compiled = np.zeros(shape), is_compiled

    def convert_for_task(self, value: Floats) -> Floats:
        if self.is_compiled:
            for i in range(len(value)):
                self.array.flat[i] = value[i]
        else:
            self.array.flat = value  # type: ignore[misc, assignment]
        return self.array


class ImageFlattener(ArrayCopier):
    """The task works with states of several dimensions, and agents with their entries in row-major order."""

    def convert_for_agent(self, value: Any) -> Any:
        image = np.asarray(value)
        if image.size != self.array.size:
            raise OutOfRangeError(
                "the task's start or step returned a state of {} numbers, not {}", image.size, self.array.size
            )
        return image.ravel()


def create_array_converter(simulator: Simulator, spaces: Spaces) -> Converter:
    """Return the state converter of a task without `state_variables`."""
    if spaces.n_states is not None or not _is_user_task(simulator):
        return Converter()
    if spaces.state_shape is not None:
        return ImageFlattener(spaces.state_shape, simulator.compiled)
    return ArrayCopier((spaces.n_inputs,), simulator.compiled)


def create_action_converter(simulator: Simulator, spaces: Spaces) -> Converter:
    if spaces.has_continuous_actions and _is_user_task(simulator):
        return ArrayCopier((spaces.action_size,), simulator.compiled)
    return Converter()


def _is_user_task(simulator: Simulator) -> bool:
    return isinstance(simulator, Task) and is_user_defined(type(simulator))
