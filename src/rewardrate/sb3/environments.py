"""What Stable-Baselines3 does not read from an environment: raw rewards, durations and the start of a space."""

import math
from numbers import Real
from typing import Any, NamedTuple, SupportsFloat

import gymnasium
import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiDiscrete
from gymnasium.wrappers import NormalizeReward
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from rewardrate.common.arrays import Array, Bools, Floats
from rewardrate.errors import InputError

_MAX_MONITOR_REWARD_COUNT = 1000


class Step(NamedTuple):
    """One step of every sub-environment. Lists are faster than arrays at these sizes."""

    rewards: list[float]  # before normalization
    durations: list[float]
    terminated: list[bool]
    truncated: list[bool]


class StepReader:
    """Converts the results of consecutive calls of `envs.step` to `Step` records. It must receive every step."""

    def __init__(self, envs: VecEnv) -> None:
        self.envs = envs
        self.normalizer = unwrap_vec_normalize(envs)
        self.returns: Floats | None = None
        if has_wrapper(envs, NormalizeReward):
            self.returns, self.return_gammas = self._get_values("discounted_reward"), self._get_values("gamma")

    def read_step(self, rewards: Array, dones: Bools, infos: list[dict[str, Any]]) -> Step:
        truncated = [bool(info.get("TimeLimit.truncated")) for info in infos]
        terminated = [done and not timeout for done, timeout in zip(dones.tolist(), truncated, strict=True)]
        if self.returns is not None:  # invert NormalizeReward's update G ← γG + R, which no outer wrapper affects
            previous_returns, self.returns = self.returns, self._get_values("discounted_reward")
            rewards = self.returns - np.where(terminated, 0, self.return_gammas * previous_returns)
        elif self.normalizer is not None:
            rewards = self.normalizer.get_original_reward()
        durations = [_validate_duration(info["duration"]) if "duration" in info else 1.0 for info in infos]
        return Step(rewards.tolist(), durations, terminated, truncated)

    def _get_values(self, name: str) -> Floats:
        return np.array(self.envs.get_attr(name), np.float64).ravel()


class BoundedMonitor(Monitor):
    """A `Monitor` whose memory is bounded during an episode, which on a continuing task never ends."""

    _merged_step_count = 0

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        self._merged_step_count = 0
        return super().reset(**kwargs)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if len(self.rewards) >= _MAX_MONITOR_REWARD_COUNT:
            self._merged_step_count += len(self.rewards) - 1
            self.rewards = [sum(self.rewards)]
        observation, reward, terminated, truncated, info = super().step(action)
        if terminated or truncated:
            info["episode"]["l"] = self.episode_lengths[-1] = len(self.rewards) + self._merged_step_count
        return observation, reward, terminated, truncated, info


def has_wrapper(envs: VecEnv, wrapper_class: Any) -> bool:
    """Return whether the sub-environments are wrapped in the Gymnasium wrapper `wrapper_class`."""
    return any(envs.env_is_wrapped(wrapper_class))


def get_space_start(space: gymnasium.Space[Any]) -> Array | None:
    """Return the lowest element of a discrete space if it is nonzero, else None."""
    return np.asarray(space.start) if isinstance(space, Discrete | MultiDiscrete) and np.any(space.start) else None


def validate_observation_space(space: gymnasium.Space[Any]) -> None:
    for subspace in space.values() if isinstance(space, Dict) else [space]:
        if get_space_start(subspace) is not None:
            raise InputError(
                f"the observation space {subspace} has a nonzero start, which Stable-Baselines3's one-hot encoding "
                "does not support; wrap the environment in gymnasium.wrappers.FlattenObservation"
            )


def _validate_duration(duration: object) -> float:
    number = duration.item() if isinstance(duration, np.ndarray) and duration.size == 1 else duration
    if isinstance(number, Real) and 0 <= float(number) < math.inf:
        return float(number)
    raise InputError(f"info['duration'] must be a finite number of at least 0, not {duration!r}")
