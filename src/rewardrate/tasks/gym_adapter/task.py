"""Runs a Gymnasium environment as a task."""

import contextlib
import importlib
import inspect
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.spaces import Box, Discrete

from rewardrate.common.arrays import Floats
from rewardrate.engine.input_validation import validate_action_bounds
from rewardrate.engine.spaces import Spaces
from rewardrate.engine.task import Simulator, Task
from rewardrate.errors import InputError, make_unknown_name_error
from rewardrate.tasks.gym_adapter.continuing import Continuing
from rewardrate.tasks.gym_adapter.simulator import Env, GymSimulator, probe_environment
from rewardrate.tasks.gym_adapter.spaces import count_elements, get_flat_bounds

MAX_STATES = 2**22  # a larger product of discrete spaces is flattened to a float array
MAX_ACTIONS = 2**12  # every action is listed in advance


class GymTask(Task):
    """A Gymnasium environment as a task: `GymTask("CartPole-v1", reset_cost=10)`, or `gym:CartPole-v1` by name.

    Discrete observations, and tuples, arrays and dictionaries of them, become state indices. Any others are
    flattened to float arrays. At a truncation the agent bootstraps as usual, and the environment is then reset.
    A `Box` of actions gives continuous actions. Action masks and `info["duration"]` are honored.

    Args:
        env: A registered ID, or a function that returns the environment.
        reset_cost: If given, the environment is made `Continuing`, and each termination costs this much. Otherwise
            the task is episodic, which only discounted agents support.
        low, high: The bounds of each entry of an observation, or one for all. They override the environment's.
        keywords: Passed to the environment, and can be varied in a grid like any other parameter.
    """

    reset_cost: float | None = None
    low: tuple[float, ...] | None = None
    high: tuple[float, ...] | None = None

    def __init__(self, env: str | Callable[..., Env], /, **keywords: Any) -> None:
        self.spec: EnvSpec | None = None
        self.defaults: dict[str, Any] = {}
        if isinstance(env, str):
            self.name, self.spec = f"gym:{env}", _find_spec(env)
            self.creator = _load_creator(self.spec)
            self.defaults = self.spec.kwargs | {"max_episode_steps": self.spec.max_episode_steps}
        else:
            self.name, self.creator = getattr(env, "__name__", "environment").strip("<>"), env
        self.keywords: dict[str, Any] = {}
        names = [*_get_keyword_names(self.creator), *self.defaults, *keywords]
        vars(self)["parameters"] = GymTask.parameters | {name: Any for name in names if name not in self.parameters}
        self._set_parameters({name: getattr(self, name) for name in GymTask.parameters} | keywords)

    @property
    def params(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in GymTask.parameters} | self.keywords

    def __repr__(self) -> str:
        arguments = (f"{name}={value!r}" for name, value in self.params.items() if value is not None)
        return f"GymTask({self.name.removeprefix('gym:')!r}, {', '.join(arguments)})"

    def make(self) -> Env:
        """Return a new environment, wrapped in `Continuing` if `reset_cost` is set."""
        try:
            env = gymnasium.make(self.spec, **self.keywords) if self.spec else self.creator(**self.keywords)
        except (gymnasium.error.Error, ImportError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"creating {self.name} raised {type(error).__name__}: {error}") from error
        if not isinstance(env, gymnasium.Env):
            raise InputError(f"{self.name} must return a single gymnasium.Env, not {type(env).__name__}")
        return env if self.reset_cost is None else Continuing(env, self.reset_cost)

    def build(self) -> tuple[Simulator, Spaces]:
        with contextlib.closing(self.make()) as env:
            spaces = probe_environment(env, self._build_spaces(env))
        return GymSimulator(self, spaces), spaces

    def _set_parameters(self, values: dict[str, Any]) -> None:
        """Store the environment's keywords separately, since their names could collide with attributes."""
        for name in values.keys() - self.parameters.keys():
            raise make_unknown_name_error(f"{self.name} parameter", name, self.parameters)
        self.keywords = self.keywords | {name: values[name] for name in values if name not in GymTask.parameters}
        super()._set_parameters({name: values[name] for name in values if name in GymTask.parameters})

    def _build_spaces(self, env: Env) -> Spaces:
        actions, n_states = self._read_action_space(env.action_space), count_elements(env.observation_space)
        if n_states is not None and (n_states <= MAX_STATES or isinstance(env.observation_space, Discrete)):
            if self.low or self.high:
                raise InputError(
                    f"low={self.low} and high={self.high} apply to real-valued observations, "
                    f"but those of {self.name} are discrete; omit both"
                )
            return Spaces(n_states=n_states, **actions)
        low, high = get_flat_bounds(env.observation_space)
        low, high = self._resolve_bound("low", low), self._resolve_bound("high", high)
        return Spaces(n_inputs=len(low), low=low, high=high, **actions)

    def _read_action_space(self, space: gymnasium.Space[Any]) -> dict[str, Any]:
        """Return the fields of `Spaces` that describe the actions."""
        if isinstance(space, Box) and np.issubdtype(space.dtype, np.floating):
            low, high = validate_action_bounds(self.name, space.low, space.high)
            return {"n_actions": 0, "action_low": low, "action_high": high}
        if (n_actions := count_elements(space)) is None:
            raise InputError(
                f"{self.name} has action_space={space}, but actions must be discrete or a Box of floats; "
                "convert them with a gymnasium.ActionWrapper"
            )
        if n_actions > MAX_ACTIONS:
            raise InputError(f"{self.name} has {n_actions:,} actions, and the limit is {MAX_ACTIONS:,}")
        return {"n_actions": n_actions}

    def _resolve_bound(self, name: str, default: Floats) -> Floats:
        override = getattr(self, name)
        if override is not None and len(override) not in (1, len(default)):
            raise InputError(
                f"{name}={override} has {len(override)} entries, but an observation of {self.name} has {len(default)}"
            )
        return default if override is None else np.full(len(default), override)


def _find_spec(name: str) -> EnvSpec:
    """Return the spec of an ID. With it, workers can create environments that only this process registered."""
    module, _, env_id = name.rpartition(":")
    try:
        if module:
            importlib.import_module(module)
        return gymnasium.spec(env_id)
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f"gym:{name}: {error}") from None


def _load_creator(spec: EnvSpec) -> Any:
    try:
        return load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f"gym:{spec.id}: {error}") from None


def _get_keyword_names(creator: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(creator).parameters.values()
    keyword_kinds = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
    return [parameter.name for parameter in parameters if parameter.kind in keyword_kinds]
