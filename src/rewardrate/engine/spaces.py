"""The data that passes from a task to an agent: a description of the task, and its transitions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rewardrate.common.arrays import Bools, Floats
from rewardrate.engine.masks import (
    ActionMask,
    ContinuousDynamicMask,
    DiscreteDynamicMask,
    DynamicActionMask,
    StaticActionMask,
)
from rewardrate.engine.masks import State as State

if TYPE_CHECKING:
    from rewardrate.mdp.model import MDP
    from rewardrate.mdp.options import Option
    from rewardrate.mdp.state_variables import StateLabels, StateVariables


Action = Any  # an integer, or a float array on a task with continuous actions


class Step(NamedTuple):
    """One transition. The arrays of real-valued states and continuous actions are reused: copy them to keep them."""

    state: State
    action: Action
    reward: float
    next_state: State
    duration: float
    terminal: bool


@dataclass(frozen=True, eq=False)
class Spaces:
    """The description of a task that an agent receives before it starts.

    States are the integers below `n_states` or, where that is None, float arrays of length `n_inputs`, usually between
    `low` and `high`. `action_mask` gives the allowed actions on any task. `allowed[state, action]` is the same as a
    table, where one is known in advance, and otherwise None. `model` is for labels and measurement; an agent that reads
    its transitions is planning, not learning.

    Actions are the integers below `n_actions` or, if `has_continuous_actions`, float arrays of length `action_size`
    between `action_low` and `action_high`. `n_actions` is then 0.

    A task with `state_variables` has integer states if there are few enough, and `state_labels[state]` then holds the
    variables' values. Otherwise its states are those values as floats.
    """

    n_actions: int
    n_states: int | None = None
    n_inputs: int = 0
    low: Floats | None = None
    high: Floats | None = None
    allowed: Bools | None = None
    features: Any = None  # the task's default for linear agents
    action_independent_states: Bools | None = None
    objective: str = "reward"
    timed: bool = False  # steps have durations
    episodic: bool = False  # steps can terminate
    model: MDP | None = None
    has_dynamic_mask: bool = False  # each observation comes with its mask
    is_allowed: Callable[[State, int], bool] | None = None  # a dynamic mask, if it depends on the state alone
    action_low: Floats | None = None
    action_high: Floats | None = None
    state_shape: tuple[int, ...] | None = None  # of a state before it is flattened, if it has several dimensions
    state_variables: StateVariables | None = None
    state_labels: StateLabels | None = None

    @property
    def has_continuous_actions(self) -> bool:
        return self.action_low is not None

    @property
    def action_size(self) -> int:
        """The length of a continuous action; 0 if actions are discrete."""
        return 0 if self.action_low is None else len(self.action_low)

    @property
    def value_count(self) -> int:
        """The length of what a control agent's `values` returns.

        :meta private:
        """
        return self.n_actions or self.action_size

    @property
    def action_mask(self) -> ActionMask:
        """The allowed actions. Store it in `setup`; the loop keeps it up to date."""
        return self.dynamic_mask if self.has_dynamic_mask else self.create_static_mask()

    @cached_property
    def dynamic_mask(self) -> DynamicActionMask:
        """The mask that the loop updates, if `has_dynamic_mask`. Each learner is built from its own `Spaces`.

        :meta private:
        """
        if self.n_states is None:
            return ContinuousDynamicMask(self.n_inputs, self.n_actions)
        return DiscreteDynamicMask(self.n_states, self.n_actions)

    def create_static_mask(self) -> ActionMask:
        """Return `allowed` as an `ActionMask`.

        :meta private:
        """
        return ActionMask(self.n_actions) if self.allowed is None else StaticActionMask(self.allowed)

    @property
    def sign(self) -> float:
        """The factor between the reward that agents maximize and the user's objective: −1 for costs, otherwise 1."""
        return -1.0 if self.objective == "cost" else 1.0


@dataclass(frozen=True, eq=False, kw_only=True)
class OptionSpaces(Spaces):
    """The spaces of a task that provides default `options`."""

    options: tuple[Option, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class LogSpaces(Spaces):
    """The spaces of a replayed log, whose actions replace the agent's. `rows` counts its rows: (states, actions)."""

    rows: Floats


def get_action_mask(spaces: Spaces) -> Bools:
    """Return `spaces.allowed`, or an all-true mask: (states, actions), with one row for real-valued states."""
    return np.ones((spaces.n_states or 1, spaces.n_actions), bool) if spaces.allowed is None else spaces.allowed


def get_action_bounds(spaces: Spaces) -> tuple[Floats, Floats]:
    """Return the bounds of a task with continuous actions."""
    assert spaces.action_low is not None
    assert spaces.action_high is not None
    return spaces.action_low, spaces.action_high


def has_zero_durations(spaces: Spaces) -> bool:
    """Return whether a step can take no time. Only a model can show that every cycle nevertheless takes time."""
    return spaces.model is not None and spaces.model.has_zero_durations


def create_example_state(spaces: Spaces) -> Floats:
    """Return the real-valued state nearest to the origin within `low` and `high`."""
    return np.clip(np.zeros(spaces.n_inputs), spaces.low, spaces.high)
