"""Action masks as agents see them: a static table, or masks that arrive with each observation."""

import math
from typing import Any, ClassVar, Final

import numpy as np

from rewardrate.common.arrays import Bools, Floats
from rewardrate.common.memory import allocate_zeros, make_readonly_view
from rewardrate.jit.objects import JitObject
from rewardrate.jit.primitives import as_index, select

State = Any  # an integer on a finite task, otherwise a float array


def copy_mask(source: Bools, destination: Bools) -> None:
    for action in range(len(destination)):
        destination[action] = source[action]


def write_masked_values(values: Floats, allowed: Bools, destination: Floats) -> Floats:
    """Write `values` to `destination`, with −∞ where `allowed` is false, and return `destination`."""
    for action in range(len(destination)):
        destination[action] = select(allowed[action], float(values[action]), -math.inf)
    return destination


class ActionMask(JitObject):
    """The actions that each state allows. An agent stores `spaces.action_mask` in `setup`, and calls it anywhere.

    This base class allows every action, and compiles to nothing.
    """

    def __init__(self, n_actions: int) -> None:
        self.all_actions = make_readonly_view(np.ones(n_actions, bool))

    def get_allowed(self, state: State) -> Bools:
        """Return whether `state` allows each action: (actions,). Copy the array to keep it."""
        return self.all_actions

    def is_allowed(self, state: State, action: int) -> bool:
        return True

    def apply_mask(self, values: Floats, state: State) -> Floats:
        """Return the action values of `state` with −∞ for each masked action, in an array that the next call reuses."""
        return values

    def record_mask(self, state: State, allowed: Bools) -> None:
        """Store the mask that was observed with `state`.

        :meta private:
        """

    def begin_query(self, allowed: Bools) -> None:
        """Use `allowed` for every state until `end_query`, without recording it.

        :meta private:
        """

    def end_query(self) -> None:
        """:meta private:"""


class RestrictedActionMask(ActionMask):
    """The base class of masks that can forbid an action."""

    def __init__(self, n_actions: int) -> None:
        self.masked_values = np.zeros((1, n_actions))

    def is_allowed(self, state: State, action: int) -> bool:
        return bool(self.get_allowed(state)[action])

    def apply_mask(self, values: Floats, state: State) -> Floats:
        return write_masked_values(values, self.get_allowed(state), self.masked_values[0])


class StaticActionMask(RestrictedActionMask):
    """A (states, actions) table that is known in advance."""

    def __init__(self, allowed: Bools) -> None:
        super().__init__(allowed.shape[1])
        self.table = make_readonly_view(allowed)

    def get_allowed(self, state: State) -> Bools:
        return self.table[state]


class DynamicActionMask(RestrictedActionMask):
    """Masks that arrive with the observations. A state whose mask is not stored allows every action.

    `recent_masks` holds those of the last two observations, which during `learn` are the step's states.
    """

    state_fields: ClassVar[tuple[str, ...]] = ("recent_masks", "current_row")

    def __init__(self, n_actions: int) -> None:
        super().__init__(n_actions)
        self.recent_masks, self.current_row = np.ones((2, n_actions), bool), 0
        self.query_mask, self.is_querying = np.ones(n_actions, bool), False

    def get_allowed(self, state: State) -> Bools:
        return self.query_mask if self.is_querying else self.find_mask(state)

    def get_previous_mask(self) -> Bools:
        """Return the mask of the observation before the last, even if both had the same state."""
        return self.recent_masks[1 - self.current_row]  # type: ignore[no-any-return]

    def record_mask(self, state: State, allowed: Bools) -> None:
        self.current_row = 1 - self.current_row
        copy_mask(allowed, self.recent_masks[self.current_row])
        self.store_mask(state, allowed)

    def begin_query(self, allowed: Bools) -> None:
        copy_mask(allowed, self.query_mask)
        self.is_querying = True

    def end_query(self) -> None:
        self.is_querying = False

    def get_table_row(self, state: State) -> int:
        """Return the row of `state` in a (states, actions) table, which has a single row for real-valued states."""
        return 0

    def find_mask(self, state: State) -> Bools:
        raise NotImplementedError

    def store_mask(self, state: State, allowed: Bools) -> None:
        raise NotImplementedError


class DiscreteDynamicMask(DynamicActionMask):
    """Stores the latest mask of every integer state. `has_varied` is whether any state has had two different masks."""

    state_fields = ("table", "is_observed", "has_varied")

    def __init__(self, n_states: int, n_actions: int) -> None:
        super().__init__(n_actions)
        self.table = ~allocate_zeros((n_states, n_actions), "the action masks", bool)
        self.is_observed, self.has_varied = np.zeros(n_states, bool), False

    def get_table_row(self, state: State) -> int:
        return as_index(state)

    def find_mask(self, state: State) -> Bools:
        return self.table[state]

    def store_mask(self, state: State, allowed: Bools) -> None:
        row = self.table[state]
        for action in range(len(row)):
            if self.is_observed[state] and row[action] != allowed[action]:
                self.has_varied = True
            row[action] = allowed[action]
        self.is_observed[state] = True


class ContinuousDynamicMask(DynamicActionMask):
    """Finds a real-valued state among the last two observations, the later first."""

    state_fields = ("recent_states",)
    n_inputs: Final[int]

    def __init__(self, n_inputs: int, n_actions: int) -> None:
        super().__init__(n_actions)
        self.n_inputs, self.recent_states = n_inputs, np.zeros((2, n_inputs))
        self.all_actions = np.ones(n_actions, bool)  # writeable, since `find_mask` needs one return type

    def find_mask(self, state: State) -> Bools:
        for age in range(2):
            row, match_count = as_index(self.current_row ^ age), 0
            for i in range(self.n_inputs):
                match_count += self.recent_states[row, i] == state[i]
            if match_count == self.n_inputs:
                return self.recent_masks[row]  # type: ignore[no-any-return]
        return self.all_actions

    def store_mask(self, state: State, allowed: Bools) -> None:
        for i in range(self.n_inputs):
            self.recent_states[self.current_row, i] = state[i]
