"""The task interface."""

from __future__ import annotations

import copy
import math
from typing import ClassVar, cast

from rewardrate.common.arrays import Bools, Floats
from rewardrate.common.parameters import Parameterized, Positive
from rewardrate.engine.agent import Agent
from rewardrate.engine.code_inspection import find_attribute_use
from rewardrate.engine.recorded_metrics import MetricRecorder, initialize_metrics
from rewardrate.engine.spaces import Action, Spaces, State
from rewardrate.engine.task_attributes import build_spaces
from rewardrate.errors import OutOfRangeError
from rewardrate.jit.primitives import check_type
from rewardrate.jit.random import Stream


class Simulator(MetricRecorder):
    """The state and dynamics of a task during a run.

    `step` may set `self.duration`, `self.terminated` and `self.truncated`; the loop calls `start` after a termination
    or truncation. A simulator that sets any of these attributes creates it in `setup`.
    """

    compiled = True  # False for code that Numba cannot compile
    follows_model: ClassVar[bool] = False  # whether every reward is listed in the task's model
    duration = 1.0
    terminated = False
    truncated = False
    default_start = cast(State, 0)

    def start(self, rng: Stream) -> State:
        """Reset the task and return the first state: by default 0, or the lowest value of each state variable."""
        return self.default_start

    def step(self, state: State, action: Action, rng: Stream) -> tuple[State, float]:
        """Take `action` in `state`, and return the next state and the reward."""
        raise NotImplementedError("a task needs a `step` method")

    def is_allowed(self, state: State, action: int) -> bool:
        """Return whether `action` may be taken in `state`. It may read attributes, and must not change any."""
        return True

    def sample_event(self, rates: Floats | tuple[float, ...], rng: Stream) -> int:
        """Return the index of the first of several events that occur at exponential `rates`, and set `duration`.

        The duration is the expected time to that event, 1 / Σ rates, which gives the same long-run rates as a sampled
        one. A cost per unit of time is that cost times `self.duration`.
        """
        entries, total = check_type(rates, "an array or tuple of numbers", "the rates of sample_event"), 0.0
        for rate in entries:
            total += rate if rate >= 0 else math.nan
        if not 0 < total < math.inf:
            raise OutOfRangeError("sample_event needs finite, nonnegative rates with a positive sum; got {}", total)
        self.duration = 1 / total
        return rng.choose_weighted(entries, total)

    def write_action_mask(self, state: State, allowed: Bools) -> None:
        """Set `allowed[action]` for every action.

        :meta private:
        """
        for action in range(len(allowed)):
            allowed[action] = check_type(self.is_allowed(state, action), "a number", "is_allowed's truth value") != 0

    def get_executed_action(self, action: Action) -> Action:
        """Return the action to execute when the agent chooses `action`. Only a replayed log replaces it.

        :meta private:
        """
        return action

    def get_spaces_for_agent(self, agent: Agent, spaces: Spaces) -> Spaces:
        """Return the spaces to build `agent` with. They differ only where it is unknown whether the task terminates.

        :meta private:
        """
        return spaces


class Task(Parameterized, Simulator):
    """A continuing problem. Subclass it with parameters, `setup`, `start` and `step`.

    Set `n_actions`, on the class or in `setup`; for continuous actions set `action_low` and `action_high` instead, and
    `step` receives a float array. Describe the states in one of three ways:

        state_variables   Integer variables, as in {"stock": range(21), "backlog": range(-5, 6)}. A state is an int64
                          array in that order, and may be returned as a tuple.
        n_states          The integers below this number.
        low, high         The usual range of a tuple or array of floats. Agents see an image flattened.

    `is_allowed` masks actions; with `n_states`, so does `allowed`, a (states, actions) boolean array. With
    `objective = "cost"`, `step` returns a cost, which is minimized and reported as a cost.

    Agents receive reward × `scale` + `shift`; where steps have durations, `shift` is per unit of time.
    """

    shift: float = 0.0
    scale: Positive = 1.0

    objective: ClassVar[str] = "reward"

    def setup(self) -> None:
        """Create the arrays and numbers that change as the task runs. This is plain Python, on a copy of the task."""

    def build(self) -> tuple[Simulator, Spaces]:
        """Return a new simulator and the task's spaces."""
        task = copy.deepcopy(self)
        task.setup()
        is_inherited = type(task).sample_event is Simulator.sample_event and "sample_event" not in vars(task)
        if is_inherited and "sample_event" in find_attribute_use(type(task), ["step"]).read:
            vars(task).setdefault("duration", 1.0)
        initialize_metrics(task)
        spaces = build_spaces(task)
        if spaces.state_variables is not None:
            task.default_start = spaces.state_variables.low.copy()
        return task, spaces
