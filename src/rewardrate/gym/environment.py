"""Exposes a task as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from rewardrate.common.arrays import Array, Bools
from rewardrate.engine.input_validation import validate_action, validate_index
from rewardrate.engine.spaces import Spaces, State, get_action_bounds
from rewardrate.engine.steppers import TaskStepper
from rewardrate.errors import make_unknown_name_error
from rewardrate.experiments.execution.task_instance import TaskInstance
from rewardrate.jit.proxy import create_proxy, unwrap_proxy
from rewardrate.jit.random import StreamOwner, create_stream
from rewardrate.tasks import registry
from rewardrate.tasks.finite import FiniteTask

_OBSERVATION_BOUND = float(np.finfo(np.float32).max)  # a task's `low` and `high` are only its usual range


class TaskEnv(gymnasium.Env[Any, Any]):
    """A task as a Gymnasium environment: `TaskEnv("access-control", shift=4)`, `TaskEnv("machine.csv")`.

    Costs are returned as negative rewards. `info` holds the "action_mask" of the next state and, if steps have
    durations, the "duration". A masked action is replaced by the state's first allowed action, which leaves the optimal
    rate unchanged and is reported in `info["action_taken"]`. `reset(seed=s)` gives the task the same random numbers as
    run 0 of `run(seed=s)`. Continuous actions form a `Box`, are clipped to it, and have no mask.

    Args:
        task: A `Task`, an `MDP`, a model file, a built-in name or `module:Class`.
        render_mode: "rgb_array" for images, or "ansi" for the state as text.
        params: The task's parameters.
    """

    metadata = {"render_modes": ["rgb_array", "ansi"], "render_fps": 20}  # noqa: RUF012

    def __init__(self, task: registry.TaskLike, render_mode: str | None = None, **params: Any) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise make_unknown_name_error("render_mode", render_mode, self.metadata["render_modes"])
        self.task, self.render_mode = registry.load(task, **params), render_mode
        self._instance = TaskInstance(self.task, finds_model=False)
        self._set_spaces(self._instance.spaces)
        self.action_space = _create_action_space(self.spaces)
        self.observation_space = _create_observation_space(self.spaces)
        self._stepper: Any = None
        self._state: State = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Restart the task, and return (observation, info)."""
        super().reset(seed=seed)
        seed = int(self.np_random.integers(2**63)) if seed is None else seed
        simulator = self._instance.simulator
        if self._instance.is_random:
            instance = self._instance.draw_for_run(seed, 0)
            simulator = instance.simulator
            self._set_spaces(instance.spaces)
        elif not simulator.compiled:  # otherwise the proxy makes a copy
            simulator = self._instance.build_task(seed, 0)[0]
        stepper = TaskStepper(self.task, simulator, self.spaces, check_ranges=True)
        stepper.rng = create_stream(seed, 0, StreamOwner.TASK)
        self._stepper = create_proxy(stepper, simulator.compiled)
        observation = self._set_state(self._stepper.start())
        return observation, {"action_mask": self._get_mask().copy()} if self.spaces.n_actions else {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take one step. No built-in task or model terminates, or by default is truncated."""
        self._check_reset()
        info: dict[str, Any] = {}
        if not (n_actions := self.spaces.n_actions):
            action = validate_action(action, self.spaces)
        elif not self._get_mask()[action := validate_index("action", action, n_actions)]:
            action = info["action_taken"] = int(self._get_mask().argmax())
        state, reward, terminated, truncated, duration = self._stepper.step_environment(action)
        observation = self._set_state(state)
        if n_actions:
            info["action_mask"] = self._get_mask().copy()
        if self.spaces.timed:
            info["duration"] = duration
        return observation, reward, terminated, truncated, info

    def action_masks(self) -> Bools:
        """Return the boolean mask of the actions allowed in the current state: (actions,)."""
        self._check_reset()
        return self._get_mask().astype(bool)

    def render(self) -> Any:
        """Return the current state as an image or as text, according to `render_mode`."""
        if self.render_mode is None:
            return None
        self._check_reset()
        if self.render_mode == "ansi":
            return str(self.spaces.model.states[self._state] if self.spaces.model else self._state)
        from rewardrate.tasks.drawing import draw

        simulator = self.task if isinstance(self.task, FiniteTask) else unwrap_proxy(self._stepper).simulator
        return draw(simulator, self._state, self.spaces)

    def _set_state(self, state: State) -> State:
        """Store `state` and return it as an observation. An array is copied, since the stepper reuses it."""
        self._state = state
        return state if self.spaces.n_states else state.astype(self.observation_space.dtype)

    def _set_spaces(self, spaces: Spaces) -> None:
        self.spaces = spaces
        self._masks = np.ones(spaces.n_actions, np.int8) if spaces.allowed is None else spaces.allowed.astype(np.int8)

    def _get_mask(self) -> Array:
        if self.spaces.has_dynamic_mask:
            return np.array(self._stepper.get_action_mask(), np.int8)
        return self._masks if self.spaces.allowed is None else self._masks[self._state]

    def _check_reset(self) -> None:
        if self._stepper is None:
            raise ResetNeeded("call reset() before step(), render() or action_masks()")


def _create_action_space(spaces: Spaces) -> gymnasium.Space[Any]:
    if not spaces.has_continuous_actions:
        return Discrete(spaces.n_actions)
    low, high = get_action_bounds(spaces)
    return Box(low.astype(np.float32), high.astype(np.float32))


def _create_observation_space(spaces: Spaces) -> gymnasium.Space[Any]:
    if (variables := spaces.state_variables) is not None:
        return MultiDiscrete(variables.high - variables.low + 1, start=variables.low)
    if spaces.n_states is not None:
        return Discrete(spaces.n_states)
    return Box(-_OBSERVATION_BOUND, _OBSERVATION_BOUND, (spaces.n_inputs,), np.float64)
