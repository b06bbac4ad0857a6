"""A wrapper that makes an episodic environment continuing."""

import math
from typing import Any, SupportsFloat, TypeVar

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.wrappers import TimeLimit

from rewardrate.errors import InputError
from rewardrate.tasks.gym_adapter.step_results import MASK_KEY, read_number

Observation = TypeVar("Observation")
Action = TypeVar("Action")


class Continuing(gymnasium.Wrapper[Observation, Action, Observation, Action], RecordConstructorArgs):
    """Makes an episodic environment continuing: `Continuing(gymnasium.make("CartPole-v1"), reset_cost=10)`.

    Every `TimeLimit` wrapper is removed from `env`. A step that would terminate resets the environment instead: it
    returns the initial observation, its reward minus `reset_cost`, and `info["restarted"] = True`. These resets use
    the generator seeded by `reset(seed=...)`. Vector environments receive no termination, so add no autoreset step.

    Args:
        env: The episodic environment.
        reset_cost: Subtracted from the reward at each termination. It is part of the problem: at 0, every CartPole
            policy has a reward rate of 1. A negative cost is a bonus for terminating.
        ignore_truncation: Whether to continue when `env` itself, rather than a `TimeLimit`, returns `truncated`. Some
            environments cannot continue after that, so by default the truncation is returned to the caller.
    """

    def __init__(
        self, env: gymnasium.Env[Observation, Action], reset_cost: float, *, ignore_truncation: bool = False
    ) -> None:
        if not isinstance(env, gymnasium.Env):
            raise InputError(f"env must be a single gymnasium.Env, such as gymnasium.make returns, not {env!r}")
        if not (isinstance(reset_cost, int | float | np.number) and math.isfinite(reset_cost)):
            raise InputError(f"reset_cost must be a finite number, not {reset_cost!r}")
        RecordConstructorArgs.__init__(self, reset_cost=reset_cost, ignore_truncation=ignore_truncation)
        gymnasium.Wrapper.__init__(self, _remove_time_limits(env))
        self.reset_cost: float = float(reset_cost)
        self.ignore_truncation: bool = ignore_truncation

    def step(self, action: Action) -> tuple[Observation, SupportsFloat, bool, bool, dict[str, Any]]:
        """Take a step, and reset within the same step if the episode terminates."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        if not terminated:
            return observation, reward, False, bool(truncated) and not self.ignore_truncation, info
        observation, reset_info = self.env.reset()
        # `reset_info` takes precedence, since entries such as an action mask describe the returned observation.
        info = {key: value for key, value in info.items() if key != MASK_KEY} | reset_info | {"restarted": True}
        return observation, read_number("reward", reward) - self.reset_cost, False, False, info


def _remove_time_limits(env: gymnasium.Env[Observation, Action]) -> gymnasium.Env[Observation, Action]:
    """Return `env` without `TimeLimit` wrappers. If they were only ignored, an outer monitor would require a reset."""
    if isinstance(env, TimeLimit):
        return _remove_time_limits(env.env)
    if isinstance(env, gymnasium.Wrapper):
        env.env = _remove_time_limits(env.env)
    return env
