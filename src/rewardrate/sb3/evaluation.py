"""Estimates a policy's reward rate over a fixed number of steps, since a continuing task has no episodes."""

import inspect
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Annotated, Any, NamedTuple

import numpy as np
from gymnasium.wrappers import NormalizeObservation
from gymnasium.wrappers.utils import RunningMeanStd
from stable_baselines3.common.base_class import BaseAlgorithm, maybe_make_env
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from rewardrate.common.arrays import Array, Floats
from rewardrate.common.memory import allocate_zeros
from rewardrate.common.parameters import Bounds, validate_parameter
from rewardrate.common.statistics import compute_time_average_interval
from rewardrate.errors import InputError
from rewardrate.sb3.environments import StepReader, get_space_start, has_wrapper
from rewardrate.sb3.overrides import override_attribute

BATCH_COUNT = 20  # more batches stabilize the variance estimate, but are shorter and so more correlated
BINS_PER_BATCH = 4  # the resolution at which autocorrelation is measured
BURN_IN_FRACTION = 0.1  # of the steps, discarded since they depend on the initial state
CONFIDENCE_LEVEL = 0.95
_OBSERVATION_STATISTICS = "norm_obs", "norm_obs_keys", "obs_rms", "clip_obs", "epsilon"  # attributes of VecNormalize


class RateEstimate(NamedTuple):
    """A measured reward per step, or per unit of time if steps have durations, with its 95% interval and se."""

    rate: float
    interval: tuple[float, float]
    se: float

    def __str__(self) -> str:
        return self._format_estimate("step")

    def _format_estimate(self, unit: str) -> str:
        low, high = self.interval
        if math.isinf(self.se):
            return f"{self.rate:.6g} per {unit} (the run is too short for an interval; increase steps)"
        return f"{self.rate:.6g} per {unit} ({CONFIDENCE_LEVEL:.0%} interval {low:.6g} to {high:.6g})"


class _TimedRateEstimate(RateEstimate):
    def __str__(self) -> str:
        return self._format_estimate("unit of time")


class _FrozenStatistics(RunningMeanStd):
    """Statistics that ignore updates. Setting `update_running_mean` could reach a `NormalizeReward` wrapper instead."""

    def update(self, x: Any) -> None:
        pass


def evaluate_rate(
    model: BaseAlgorithm,
    env: GymEnv | str,
    steps: int = 10_000,
    *,
    deterministic: bool = True,
    seed: int | None = None,
) -> RateEstimate:
    """Reset `env`, run any Stable-Baselines3 model in it without learning, and estimate the raw reward rate.

    The rate is the total reward over the total `info["duration"]`, which is 1 per step by default. `steps` is divided
    among the sub-environments of a vectorized `env`, and the first 10% in each is discarded. The interval accounts for
    autocorrelation and skewness, and is unbounded if the run is too short for the task's mixing time. After a
    termination or truncation the environment is reset and evaluation continues. Observations are normalized as in
    training, and a model whose `predict` takes `action_masks` receives the environment's masks.
    """
    envs = to_vec_env(env)
    steps = validate_steps(steps, envs)
    if seed is not None:
        envs.seed(seed)
    with _use_vec_normalize_statistics(model, envs), _use_wrapper_statistics(model, envs):
        rewards, durations = _collect_rewards(model, envs, steps // envs.num_envs, deterministic)
    burn_in = int(BURN_IN_FRACTION * len(rewards))
    return _estimate_rate(rewards[burn_in:], durations[burn_in:])


def to_vec_env(env: GymEnv | str) -> VecEnv:
    return BaseAlgorithm._wrap_env(maybe_make_env(env, verbose=0), monitor_wrapper=False)


def validate_steps(steps: int, envs: VecEnv) -> int:
    return int(validate_parameter("steps", steps, Annotated[int, Bounds(2 * max(BATCH_COUNT, envs.num_envs))]))


@contextmanager
def _use_vec_normalize_statistics(model: BaseAlgorithm, envs: VecEnv) -> Iterator[None]:
    """Freeze the `VecNormalize` of `envs`, and give it the observation statistics of the training environment."""
    train_normalizer, eval_normalizer = model.get_vec_normalize_env(), unwrap_vec_normalize(envs)
    with ExitStack() as stack:
        if eval_normalizer is not None:
            statistics = {} if train_normalizer is None else vars(train_normalizer)
            overrides = {name: statistics[name] for name in _OBSERVATION_STATISTICS if name in statistics}
            for name, value in (overrides | {"training": False}).items():
                stack.enter_context(override_attribute(eval_normalizer, name, value))
        yield


@contextmanager
def _use_wrapper_statistics(model: BaseAlgorithm, envs: VecEnv) -> Iterator[None]:
    """Give the `NormalizeObservation` wrappers of `envs` a frozen copy of the training environment's statistics."""
    with ExitStack() as stack:
        if model.env is not None and has_wrapper(model.env, NormalizeObservation):
            if not has_wrapper(envs, NormalizeObservation):
                raise InputError("the model is trained with NormalizeObservation; apply that wrapper to env too")
            statistics = _FrozenStatistics()  # type: ignore[no-untyped-call]
            vars(statistics).update(vars(model.env.env_method("get_wrapper_attr", "obs_rms", indices=0)[0]))
            for index, original in enumerate(envs.env_method("get_wrapper_attr", "obs_rms")):
                stack.callback(envs.env_method, "set_wrapper_attr", "obs_rms", original, indices=index)
            envs.env_method("set_wrapper_attr", "obs_rms", statistics)
        yield


def _collect_rewards(model: BaseAlgorithm, envs: VecEnv, steps: int, deterministic: bool) -> Floats:
    """Run the policy and return the raw rewards and the durations: (2, steps, environments)."""
    normalizer = model.get_vec_normalize_env() if unwrap_vec_normalize(envs) is None else None
    accepts_masks = "action_masks" in inspect.signature(model.predict).parameters
    has_mask_method = accepts_masks and envs.has_attr("action_masks")
    has_action_start = get_space_start(envs.action_space) is not None
    results = allocate_zeros((2, steps, envs.num_envs), f"the rewards of steps={steps * envs.num_envs}")
    observations: Any = envs.reset()
    reader, state, dones, infos = StepReader(envs), None, np.ones(envs.num_envs, dtype=bool), envs.unwrapped.reset_infos
    for index in range(steps):
        if normalizer is not None:
            observations = normalizer.normalize_obs(observations)
        masks = {"action_masks": _get_masks(envs, has_mask_method, dones, infos)} if accepts_masks else {}
        actions, state = model.predict(observations, state, dones, deterministic, **masks)
        if has_action_start:
            _check_actions(actions, envs)
        observations, rewards, dones, infos = envs.step(actions)
        step = reader.read_step(rewards, dones, infos)
        results[:, index] = step.rewards, step.durations
    return results


def _get_masks(envs: VecEnv, has_mask_method: bool, dones: Array, infos: Sequence[dict[str, Any]]) -> Array | None:
    """Return the masks of the current states, from `action_masks()` or `info["action_mask"]`, or None."""
    if has_mask_method:
        return np.stack(envs.env_method("action_masks"))
    current_infos = [envs.unwrapped.reset_infos[index] if dones[index] else info for index, info in enumerate(infos)]
    if not any("action_mask" in info for info in current_infos):
        return None
    return np.array([info["action_mask"] for info in current_infos], dtype=bool)


def _check_actions(actions: Array, envs: VecEnv) -> None:
    for action in actions:
        if action not in envs.action_space:
            raise InputError(
                f"the model selected action {action}, which is not in {envs.action_space}; Stable-Baselines3's own "
                "classes ignore the space's start, so train with a class from rewardrate.sb3"
            )


def _estimate_rate(rewards: Floats, durations: Floats) -> RateEstimate:
    """Return Σ rewards / Σ durations, each (steps, environments), with an interval from bins of consecutive steps."""
    step_count = len(rewards)
    batch_count = min(BATCH_COUNT, step_count)
    bin_count = batch_count * min(BINS_PER_BATCH, step_count // batch_count)
    bin_starts = np.arange(bin_count) * step_count // bin_count
    bin_rewards, bin_times = (np.add.reduceat(values, bin_starts).T for values in (rewards, durations))
    if not bin_times.any():
        raise InputError("info['duration'] was 0 at every step, so the reward per unit of time is undefined")
    interval = compute_time_average_interval(bin_rewards, bin_times, batch_count, CONFIDENCE_LEVEL)
    estimate_class = RateEstimate if (durations == 1).all() else _TimedRateEstimate
    return estimate_class(interval.mean, (interval.low, interval.high), interval.se)
