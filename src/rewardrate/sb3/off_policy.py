"""DQN, SAC and TD3: rewards are stored raw, and centered with the latest R̄ each time they are replayed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import stable_baselines3
import torch
from gymnasium.wrappers import TimeLimit
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import MaybeCallback, RolloutReturn, TrainFreq, TrainFrequencyUnit

from rewardrate.common.arrays import Array
from rewardrate.common.parameters import Count, validate_parameter
from rewardrate.errors import InputError
from rewardrate.sb3.environments import Step, get_space_start, has_wrapper
from rewardrate.sb3.optimism import OptimismMixin
from rewardrate.sb3.overrides import override_attribute
from rewardrate.sb3.replay import CenteringSampler, store_durations

_MIN_EPISODE_STEP_LIMIT = 2000  # so that a short call of `learn` can complete an ordinary episode


class OffPolicyCenteringMixin(OptimismMixin, OffPolicyAlgorithm):
    """Adds reward centering by wrapping an off-policy algorithm's `train`.

    Args:
        log_steps: The logging interval in steps. Stable-Baselines3 logs by episodes, which a continuing task lacks.
    """

    _default_eta = 0.01
    _centered_method_name = "train"
    _value_network_name: ClassVar[str]
    _loss_gradient_scale: ClassVar[float]  # c in ∂loss/∂Q = −c δ / batch size

    def __init__(self, *args: Any, log_steps: int = 1000, **kwargs: Any) -> None:
        self.log_steps = log_steps
        self._has_default_buffer: bool | None = None
        self._episode_step_count = 0
        super().__init__(*args, **kwargs)

    def train(self, *args: Any, **kwargs: Any) -> None:
        """Take Stable-Baselines3's gradient steps on centered rewards, and update R̄ after each."""
        super().train(*args, **kwargs)

    def collect_rollouts(self, env: Any, callback: BaseCallback, *args: Any, **kwargs: Any) -> RolloutReturn:
        """Collect a rollout as Stable-Baselines3 does, and write the log at each multiple of `log_steps`."""
        previous_timesteps, self._episode_step_count = self.num_timesteps, 0
        rollout = super().collect_rollouts(env, callback, *args, **kwargs)
        is_log_due = self.num_timesteps // self.log_steps > previous_timesteps // self.log_steps
        if kwargs.get("log_interval") is not None and is_log_due:
            self.dump_logs()
        return rollout

    @contextmanager
    def _install_hooks(self) -> Iterator[None]:
        if not self._is_centering_enabled:
            yield
            return
        assert self.replay_buffer is not None
        sampler = CenteringSampler(self, self.replay_buffer, self._loss_gradient_scale)
        network: torch.nn.Module = getattr(self, self._value_network_name)
        with (
            override_attribute(self.replay_buffer, "sample", sampler.sample),
            network.register_forward_hook(sampler.register_gradient_hooks),
        ):
            yield

    def _setup_model(self) -> None:
        """Select the default buffer again after `load`, which may have changed `gamma` or `n_steps`."""
        buffer_class = self.replay_buffer_class
        if self._has_default_buffer is None:
            self._has_default_buffer = buffer_class is None or (buffer_class is NStepReplayBuffer and self.n_steps > 1)
        if self._has_default_buffer and buffer_class in (ReplayBuffer, NStepReplayBuffer):
            self.replay_buffer_class = None
            self.replay_buffer_kwargs = {
                name: value for name, value in self.replay_buffer_kwargs.items() if name not in ("gamma", "n_steps")
            }
        super()._setup_model()

    def _setup_learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        reset_num_timesteps: bool = True,
        *args: Any,
        **kwargs: Any,
    ) -> tuple[int, BaseCallback]:
        buffer = self.replay_buffer
        assert buffer is not None
        last_row = buffer.pos - 1
        last_dones = buffer.dones[last_row].copy()
        is_env_reset = reset_num_timesteps or self._last_obs is None
        result = super()._setup_learn(total_timesteps, callback, reset_num_timesteps, *args, **kwargs)
        if self._is_centering_enabled and is_env_reset and buffer.size():
            # With optimize_memory_usage, Stable-Baselines3 marks the reset as a termination, whose weight is 1/(1 − γ).
            buffer.dones[last_row] = last_dones
            if isinstance(buffer, NStepReplayBuffer) and buffer.handle_timeout_termination:
                buffer.timeouts[last_row, last_dones == 0] = 1  # a return must not span the reset
        return result

    def _validate_parameters(self) -> None:
        super()._validate_parameters()
        self.log_steps = validate_parameter("log_steps", self.log_steps, Count)
        if self._is_centering_enabled and isinstance(self.replay_buffer, NStepReplayBuffer):
            if not self._has_default_buffer and self.replay_buffer_kwargs.get("gamma", self.gamma) != self.gamma:
                raise InputError(
                    f"replay_buffer_kwargs has gamma={self.replay_buffer_kwargs['gamma']}, but the model has "
                    f"gamma={self.gamma}; remove gamma from replay_buffer_kwargs"
                )
            self.replay_buffer.gamma = self.gamma

    def _record_step(self, step: Step) -> None:
        super()._record_step(step)
        assert self.replay_buffer is not None
        if self._is_centering_enabled:
            store_durations(self.replay_buffer, step.durations)
        if isinstance(self.train_freq, TrainFreq) and self.train_freq.unit == TrainFrequencyUnit.EPISODE:
            self._check_episode_length(step, self.train_freq.frequency)

    def _check_episode_length(self, step: Step, frequency: int) -> None:
        """Raise InputError if one episode with no time limit is longer than the whole call of `learn`."""
        assert self.env is not None
        self._episode_step_count = 0 if any(step.terminated + step.truncated) else self._episode_step_count + 1
        step_limit = max(self._total_timesteps - self._num_timesteps_at_start, _MIN_EPISODE_STEP_LIMIT)
        if self._episode_step_count == step_limit and not has_wrapper(self.env, TimeLimit):
            raise InputError(
                f"train_freq=({frequency}, 'episode') trains only after an episode, and none ended in {step_limit} "
                "steps; give train_freq in steps, such as train_freq=4"
            )

    def _sample_action(self, *args: Any, **kwargs: Any) -> tuple[Array, Array]:
        actions, buffer_actions = super()._sample_action(*args, **kwargs)
        start = get_space_start(self.action_space)
        return actions, buffer_actions if start is None else np.subtract(buffer_actions, start)


class DQN(OffPolicyCenteringMixin, stable_baselines3.DQN):
    """Stable-Baselines3's DQN with reward centering. It also takes `centering`, `eta`, `rate_window` and `log_steps`.

    R̄ is updated with δ = R − R̄ + γ max Q⁻(S′, ·) − Q(S, A), clipped to [−1, 1] as in the Huber loss's gradient.
    """

    _value_network_name = "q_net"
    _loss_gradient_scale = 1.0


class SAC(OffPolicyCenteringMixin, stable_baselines3.SAC):
    """Stable-Baselines3's SAC with reward centering. It also takes `centering`, `eta`, `rate_window` and `log_steps`.

    R̄ is updated with δ = R − R̄ + γ (minⱼ Qⱼ⁻(S′, A′) − α log π(A′|S′)) − Qᵢ(S, A), averaged over the critics i.
    """

    _value_network_name = "critic"
    _loss_gradient_scale = 1.0


class TD3(OffPolicyCenteringMixin, stable_baselines3.TD3):
    """Stable-Baselines3's TD3 with reward centering. It also takes `centering`, `eta`, `rate_window` and `log_steps`.

    R̄ is updated with δ = R − R̄ + γ minⱼ Qⱼ⁻(S′, π⁻(S′) + noise) − Qᵢ(S, A), averaged over the critics i.
    """

    _value_network_name = "critic"
    _loss_gradient_scale = 2.0

    def _clip_offset(self) -> None:
        """Leave R̄ unclipped: with R̄ < 0, the large terminal target helps TD3's actor to reach a terminal state."""
