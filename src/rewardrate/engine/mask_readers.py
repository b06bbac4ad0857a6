"""Reading the action mask of each state that a simulator returns."""

import numpy as np

from rewardrate.engine.converters import Converter
from rewardrate.engine.spaces import Spaces, State
from rewardrate.engine.task import Simulator, Task
from rewardrate.engine.task_attributes import defines_is_allowed
from rewardrate.errors import InputError, OutOfRangeError
from rewardrate.jit.objects import JitObject


class MaskReader(JitObject):
    """Writes the current state's mask to `allowed`. This base class is for simulators without `is_allowed`."""

    def __init__(self, n_actions: int) -> None:
        self.allowed = np.ones(n_actions, bool)

    def read_mask(self, state: State, terminal: bool) -> None:
        pass


class DynamicMaskReader(MaskReader):
    """Asks the simulator in every state. No action follows a termination, so a terminal state needs no mask."""

    def __init__(self, simulator: Simulator, spaces: Spaces, converter: Converter) -> None:
        super().__init__(spaces.n_actions)
        self.simulator, self.static_mask, self.converter = simulator, spaces.create_static_mask(), converter

    def read_mask(self, state: State, terminal: bool) -> None:
        if terminal:
            self.allowed[:] = True
            return
        self.simulator.write_action_mask(self.converter.convert_for_task(state), self.allowed)
        static_allowed = self.static_mask.get_allowed(state)
        for action in range(len(self.allowed)):
            self.allowed[action] &= static_allowed[action]
        if not self.allowed.any():
            raise InputError(
                "the task reached a state in which is_allowed or the action_mask allows no action; "
                "every state needs one, such as an action that waits"
            )


class TabulatedMaskChecker(DynamicMaskReader):
    """Checks that `is_allowed` still agrees with the table that was computed from it before the run."""

    def read_mask(self, state: State, terminal: bool) -> None:
        self.simulator.write_action_mask(self.converter.convert_for_task(state), self.allowed)
        static_allowed = self.static_mask.get_allowed(state)
        for action in range(len(self.allowed)):
            if self.allowed[action] != static_allowed[action] and not terminal:
                raise OutOfRangeError(
                    "the task's is_allowed(state={}, action={}) changed during the run; keep what it reads in an "
                    "attribute that step assigns, as in self.stock = ...",
                    state,
                    action,
                )


def create_mask_reader(simulator: Simulator, spaces: Spaces, converter: Converter) -> MaskReader:
    if spaces.has_dynamic_mask:
        return DynamicMaskReader(simulator, spaces, converter)
    if isinstance(simulator, Task) and defines_is_allowed(simulator):
        return TabulatedMaskChecker(simulator, spaces, converter)
    return MaskReader(0)
