"""Converters for tasks with `state_variables`, whose states are int64 arrays. Agents see floats or an index."""

from typing import Any, Final

from rewardrate.common.arrays import Floats, Ints
from rewardrate.common.memory import make_readonly_view
from rewardrate.engine.converters import Converter, create_array_converter
from rewardrate.engine.spaces import Spaces
from rewardrate.engine.task import Simulator
from rewardrate.errors import InputError, OutOfRangeError
from rewardrate.jit.primitives import as_index, check_type
from rewardrate.mdp.state_variables import StateLabels, StateVariables


class VariableConverter(Converter):
    """Validates each state of the task, and gives agents its variables. The task always gets its last state back."""

    variable_count: Final[int]

    def __init__(self, variables: StateVariables) -> None:
        self.variable_count = len(variables)
        self.low, self.high = make_readonly_view(variables.low), make_readonly_view(variables.high)
        self.last_state, self.task_state = variables.low.copy(), variables.low.copy()

    def convert_for_task(self, value: Any) -> Ints:
        for i in range(self.variable_count):
            self.task_state[i] = self.last_state[i]
        return self.task_state

    def convert_for_agent(self, value: Any) -> Any:
        self.store_state(value)
        return self.last_state

    def store_state(self, value: Any) -> None:
        entries: Floats = check_type(value, "an array or tuple of numbers", "the state from the task's start or step")
        if len(entries) != self.variable_count:
            raise OutOfRangeError(
                "the task's start or step returned a state of {} numbers, and it has {} state_variables",
                len(entries),
                self.variable_count,
            )
        for i in range(self.variable_count):
            if not (self.low[i] <= entries[i] <= self.high[i] and entries[i] == int(entries[i])):
                raise OutOfRangeError(
                    "the task's start or step returned a state whose entry {} is {:g}; state_variables allows only the "
                    "integers from {} to {}",
                    i,
                    float(entries[i]),
                    self.low[i],
                    self.high[i],
                )
            self.last_state[i] = int(entries[i])


class VariableIndexer(VariableConverter):
    """Gives agents the state's index in `labels`."""

    def __init__(self, labels: StateLabels) -> None:
        super().__init__(labels.variables)
        self.keys, self.strides = make_readonly_view(labels.keys), make_readonly_view(labels.variables.strides)

    def convert_for_agent(self, value: Any) -> int:
        self.store_state(value)
        key = 0
        for i in range(self.variable_count):
            key += self.strides[i] * (self.last_state[i] - self.low[i])
        index, count = 0, len(self.keys)
        while count > 1:  # binary search, with no branch to mispredict
            half = count // 2
            index += half * int(self.keys[as_index(index + half)] <= key)
            count -= half
        if self.keys[as_index(index)] != key:
            raise InputError(
                "the task reached a state that its enumerated model lacks; its step must depend only on the state, "
                "the action and the draws of rng"
            )
        return index


def create_state_converter(simulator: Simulator, spaces: Spaces) -> Converter:
    if spaces.state_variables is None:
        return create_array_converter(simulator, spaces)
    if spaces.state_labels is None:
        return VariableConverter(spaces.state_variables)
    return VariableIndexer(spaces.state_labels)
