"""The code common to the four algorithms: their extra parameters, the offset R̄ and the measured reward rate."""

import functools
import math
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from statistics import fmean
from typing import Any, ClassVar, Literal, cast

import gymnasium
import numpy as np
from gymnasium.wrappers import NormalizeReward
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback, CallbackList
from stable_baselines3.common.env_util import is_wrapped
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback
from stable_baselines3.common.vec_env import VecEnv

from rewardrate.common.arrays import Array, Floats
from rewardrate.common.parameters import Count, Probability, validate_parameter
from rewardrate.errors import InputError
from rewardrate.sb3.discounting import make_termination_error
from rewardrate.sb3.environments import (
    BoundedMonitor,
    Step,
    StepReader,
    get_space_start,
    has_wrapper,
    validate_observation_space,
)
from rewardrate.sb3.overrides import override_attribute


def _enable_centering(method: Callable[..., Any]) -> Callable[..., Any]:
    """Make `method` run in its model's `_install_hooks` context, which nested calls enter only once."""

    @functools.wraps(method)
    def call_with_hooks(model: "RewardCenteringMixin", *args: Any, **kwargs: Any) -> Any:
        if model._has_hooks:
            return method(model, *args, **kwargs)
        with override_attribute(model, "_has_hooks", True), model._install_hooks():
            return method(model, *args, **kwargs)

    vars(call_with_hooks)["installs_hooks"] = True
    return call_with_hooks


class RewardCenteringMixin(BaseAlgorithm):
    """Adds reward centering. List it before a Stable-Baselines3 algorithm among a class's bases.

    Each reward R is replaced by R − wR̄, and R̄ is updated after each batch. docs/sb3.md has the equations.

    Args:
        centering: "value", "simple", or None for Stable-Baselines3's algorithm unchanged.
        eta: R̄'s step size η, from 0 to 1. By default 0.01 per batch, or 0.5 per rollout; 0 disables centering.
        rate_window: The number of recent rewards that `reward_rate` averages.

    Attributes:
        reward_offset: R̄, or None until the first update. It does not measure performance; `reward_rate` does.
    """

    gamma: float
    _default_eta: ClassVar[float]
    _centered_method_name: ClassVar[str] = ""
    _has_hooks = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Apply centering to a subclass's override, even if it does not call the inherited method."""
        super().__init_subclass__(**kwargs)
        method = getattr(cls, cls._centered_method_name, None)
        if method is not None and not hasattr(method, "installs_hooks"):
            setattr(cls, cls._centered_method_name, _enable_centering(method))

    def __init__(
        self,
        *args: Any,
        centering: Literal["value", "simple"] | None = "value",
        eta: float | None = None,
        rate_window: int = 1000,
        _init_setup_model: bool = True,
        **kwargs: Any,
    ) -> None:
        # Saved models store these attributes by name. Their types are built-in, so that loading needs no rewardrate.
        self.centering = centering
        self.eta = self._default_eta if eta is None else eta
        self.rate_window = rate_window
        self.reward_offset: float | None = None
        self._recent_rewards: deque[float] = deque()
        self._recent_durations: deque[float] = deque()
        self._time_unit: float | None = None  # the duration whose discount is γ
        super().__init__(*args, _init_setup_model=_init_setup_model, **kwargs)  # type: ignore[call-arg]
        if _init_setup_model:  # `load` sets the parameters later, and prediction needs no validation
            self._validate_parameters()

    @property
    def reward_rate(self) -> float:
        """The raw reward per unit of time in the latest `rate_window` steps, including exploration; initially NaN."""
        mean_duration = fmean(self._recent_durations or [1])
        return fmean(self._recent_rewards) / mean_duration if self._recent_rewards and mean_duration else math.nan

    def predict(self, *args: Any, **kwargs: Any) -> tuple[Array, tuple[Array, ...] | None]:
        """Return Stable-Baselines3's prediction, with actions that respect a discrete action space's `start`."""
        start, predict_indices = get_space_start(self.action_space), self.policy.predict

        def predict_actions(*args: Any, **kwargs: Any) -> tuple[Array, tuple[Array, ...] | None]:
            indices, state = predict_indices(*args, **kwargs)
            return np.asarray(np.add(indices, cast(Array, start))), state

        # DQN's exploratory actions bypass the policy, and already respect `start`.
        with nullcontext() if start is None else override_attribute(self.policy, "predict", predict_actions):
            return super().predict(*args, **kwargs)

    def dump_logs(self, *args: Any, **kwargs: Any) -> None:
        """Write Stable-Baselines3's log, with the measured rate and R̄."""
        self.logger.record("rollout/reward_rate", self.reward_rate)
        if self._is_centering_enabled and self.reward_offset is not None:
            self.logger.record("train/reward_offset", self.reward_offset)
        super().dump_logs(*args, **kwargs)

    @property
    def _is_centering_enabled(self) -> bool:
        return self.centering is not None and self.eta != 0

    @staticmethod
    def _wrap_env(env: GymEnv, verbose: int = 0, monitor_wrapper: bool = True) -> VecEnv:
        if monitor_wrapper and isinstance(env, gymnasium.Env) and not is_wrapped(env, Monitor):
            env = BoundedMonitor(env)
        envs = BaseAlgorithm._wrap_env(env, verbose, monitor_wrapper)
        validate_observation_space(envs.observation_space)
        return envs

    def _install_hooks(self) -> AbstractContextManager[None]:
        """Return the context in which the method named `_centered_method_name` operates on centered rewards."""
        raise NotImplementedError

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_has_hooks"]

    def _validate_parameters(self) -> None:
        if self.centering not in ("value", "simple", None):
            raise InputError(f"centering must be 'value', 'simple' or None (disabled), not {self.centering!r}")
        self.eta = validate_parameter("eta", self.eta, Probability)
        self.rate_window = validate_parameter("rate_window", self.rate_window, Count)
        if not self._is_centering_enabled:
            return
        validate_parameter("gamma", self.gamma, Probability)
        if self._vec_normalize_env is not None and self._vec_normalize_env.norm_reward:
            raise _make_normalization_error("VecNormalize(norm_reward=True)", "pass norm_reward=False to VecNormalize")
        if self.env is not None and has_wrapper(self.env, NormalizeReward):
            raise _make_normalization_error("NormalizeReward", "remove the wrapper")

    def _setup_learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        reset_num_timesteps: bool = True,
        *args: Any,
        **kwargs: Any,
    ) -> tuple[int, BaseCallback]:
        self._validate_parameters()
        self._recent_rewards = deque(() if reset_num_timesteps else self._recent_rewards, maxlen=self.rate_window)
        self._recent_durations = deque(() if reset_num_timesteps else self._recent_durations, maxlen=self.rate_window)
        return super()._setup_learn(total_timesteps, callback, reset_num_timesteps, *args, **kwargs)

    def _init_callback(self, callback: MaybeCallback, progress_bar: bool = False) -> BaseCallback:
        reward_callback = _RawRewardCallback()
        reward_callback.init_callback(self)
        callbacks = CallbackList([reward_callback, super()._init_callback(callback, progress_bar)])
        callbacks.model = self  # `init_callback` would initialize the user's callbacks a second time
        return callbacks

    def _record_step(self, step: Step) -> None:
        """Record and validate one step of every environment."""
        self._recent_rewards.extend(step.rewards)
        self._recent_durations.extend(step.durations)
        if self._is_centering_enabled and not math.isfinite(sum(step.rewards)):
            raise InputError(f"rewards must be finite, but step {self.num_timesteps} returned {step.rewards}")
        if self._is_centering_enabled and self.gamma == 1 and any(step.terminated):
            raise make_termination_error()

    def _normalize_durations(self, durations: Array) -> Floats:
        """Divide by the mean of the first durations, so that the meaning of γ does not depend on the unit of time."""
        self._time_unit = self._time_unit or float(durations.mean(dtype=np.float64))
        return durations.astype(np.float64) / (self._time_unit or 1)

    def _compute_initial_offset(self, rewards: Array, weights: Floats) -> float:
        if self._n_updates > 0:  # values learned without centering, as in a plain saved model, correspond to R̄ = 0
            return 0.0
        return float(rewards.mean(dtype=np.float64) / (weights.mean() or 1))

    def _update_offset(self, mean_error: float, mean_weight: float) -> None:
        assert self.reward_offset is not None
        if mean_weight:  # it is 0 if every duration is 0
            self.reward_offset += self.eta * mean_error / mean_weight


class _RawRewardCallback(BaseCallback):
    """Passes each step's rewards to the model before normalization, and before γV is added at a truncation."""

    model: RewardCenteringMixin

    def _init_callback(self) -> None:
        self.reader = StepReader(self.training_env)

    def _on_step(self) -> bool:
        step = self.reader.read_step(self.locals["rewards"], self.locals["dones"], self.locals["infos"])
        self.model._record_step(step)
        return True


def _make_normalization_error(wrapper_name: str, remedy: str) -> InputError:
    return InputError(
        f"{wrapper_name} divides rewards by the standard deviation of their discounted sum, which grows with any "
        f"shift of the rewards, and without bound at gamma=1, so centering loses its effect; {remedy}, or pass "
        "centering=None to the model"
    )
