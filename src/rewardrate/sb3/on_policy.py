"""PPO: a rollout's rewards are centered once it is complete, just before its advantages are computed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import stable_baselines3
import torch

from rewardrate.common.arrays import Array, Bools, Floats
from rewardrate.sb3.centering import RewardCenteringMixin
from rewardrate.sb3.discounting import compute_offset_weights, discount_by_duration
from rewardrate.sb3.environments import Step, get_space_start
from rewardrate.sb3.overrides import override_attribute


class PPO(RewardCenteringMixin, stable_baselines3.PPO):
    """Stable-Baselines3's PPO with reward centering. It also takes `centering`, `eta` and `rate_window`.

    R̄ is updated with δ = R − R̄ + γ V(S′) − V(S), averaged over a rollout, and the new R̄ centers that rollout.
    """

    _default_eta = 0.5
    _centered_method_name = "collect_rollouts"
    _rollout: list[Step]

    def collect_rollouts(self, *args: Any, **kwargs: Any) -> bool:
        """Collect a rollout as Stable-Baselines3 does, with returns and advantages of centered rewards."""
        return super().collect_rollouts(*args, **kwargs)

    @contextmanager
    def _install_hooks(self) -> Iterator[None]:
        assert self.env is not None
        buffer, step_env = self.rollout_buffer, self.env.step
        compute_returns = buffer.compute_returns_and_advantage

        def compute_centered_returns(last_values: torch.Tensor, dones: Bools) -> None:
            # The buffer discounts by γ (1 − done), so a fractional `done` gives each step its own discount.
            fractional_dones = self._center_rollout(last_values, dones)
            episode_starts = np.vstack([buffer.episode_starts[:1], fractional_dones[:-1]], dtype=np.float32)
            with override_attribute(buffer, "episode_starts", episode_starts):
                compute_returns(last_values, fractional_dones[-1])

        self._rollout = []
        with ExitStack() as stack:
            if (start := get_space_start(self.action_space)) is not None:
                stack.enter_context(override_attribute(self.env, "step", lambda indices: step_env(indices + start)))
            if self._is_centering_enabled:
                buffer.gamma = self.gamma
                stack.enter_context(
                    override_attribute(buffer, "compute_returns_and_advantage", compute_centered_returns)
                )
            yield

    def _record_step(self, step: Step) -> None:
        super()._record_step(step)
        self._rollout.append(step)

    def _center_rollout(self, last_values: torch.Tensor, last_dones: Bools) -> Floats:
        """Update R̄ and center the buffer's rewards. Return 1 − discount / γ for each step: (steps, environments)."""
        buffer = self.rollout_buffer
        rewards, durations, terminated, truncated = map(np.array, zip(*self._rollout, strict=True))
        dones: Any = np.vstack([buffer.episode_starts[1:], last_dones], dtype=np.float64)
        if self._time_unit is None and (durations == 1).all():
            weights = compute_offset_weights(terminated, self.gamma)
        else:
            bootstrap_terms = np.where(truncated, buffer.rewards - rewards, 0)  # γ V(S′)
            durations = self._normalize_durations(durations)
            rewards, weights, discounts = discount_by_duration(rewards, terminated, durations, self.gamma)
            relative_discounts = discounts / (self.gamma or 1)
            buffer.rewards[:] = rewards + relative_discounts * bootstrap_terms
            dones = 1 - (1 - dones) * relative_discounts
        if self.reward_offset is None:
            self.reward_offset = self._compute_initial_offset(rewards, weights)
        errors = rewards if self.centering == "simple" else self._compute_td_errors(last_values, dones)
        self._update_offset(float(np.mean(errors - weights * self.reward_offset)), float(weights.mean()))
        buffer.rewards[:] = buffer.rewards - weights * self.reward_offset
        return np.asarray(dones)

    def _compute_td_errors(self, last_values: torch.Tensor, dones: Array) -> Floats:
        """Return R + γ V(S′) − V(S). At a truncation the stored reward already includes γ V(S′)."""
        buffer = self.rollout_buffer
        next_values = np.vstack([buffer.values[1:], last_values.cpu().numpy().ravel()], dtype=np.float64)
        return np.asarray(buffer.rewards + self.gamma * next_values * (1 - dones) - buffer.values)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_rollout"]
