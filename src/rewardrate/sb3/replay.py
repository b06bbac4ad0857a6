"""Centers the batches that an off-policy algorithm samples from its replay buffer, which holds raw rewards."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.type_aliases import ReplayBufferSamples

from rewardrate.common.arrays import Array, Floats
from rewardrate.errors import InputError
from rewardrate.sb3.discounting import compute_offset_weights, discount_by_duration
from rewardrate.sb3.optimism import OptimismMixin
from rewardrate.sb3.overrides import override_attribute

_DURATIONS_ATTRIBUTE = "step_durations"  # an array on the buffer, so that `save_replay_buffer` includes it


def store_durations(buffer: ReplayBuffer, durations: list[float]) -> None:
    """Store the durations of the buffer's next row. Nothing is allocated while every duration is 1."""
    attributes = vars(buffer)
    if _DURATIONS_ATTRIBUTE not in attributes:
        if set(durations) == {1}:
            return
        if type(buffer) not in (ReplayBuffer, DictReplayBuffer):
            raise InputError(
                f"the environment returned info['duration']={durations[0]}, and {type(buffer).__name__} does not "
                "support durations; use n_steps=1 and the default replay_buffer_class, or PPO"
            )
        attributes[_DURATIONS_ATTRIBUTE] = np.ones_like(buffer.rewards)
    attributes[_DURATIONS_ATTRIBUTE][buffer.pos] = durations


class CenteringSampler:
    """Centers the rewards of each sampled batch, and updates the model's R̄ with the batch's mean error.

    The TD error is recovered from the gradient of the loss with respect to the values. It therefore includes DQN's
    clipping, TD3's target noise and SAC's entropy term, and no target is computed twice.
    """

    def __init__(self, model: OptimismMixin, buffer: ReplayBuffer, loss_gradient_scale: float) -> None:
        self.model = model
        self.buffer = buffer
        self.loss_gradient_scale = loss_gradient_scale
        self.sample_uncentered = buffer.sample
        self.durations: Array | None = vars(buffer).get(_DURATIONS_ATTRIBUTE)
        self.batch: ReplayBufferSamples | None = None
        self.mean_weight = 1.0
        if model.reward_offset is None:
            self._initialize_offset()

    def sample(self, *args: Any, **kwargs: Any) -> ReplayBufferSamples:
        model = self.model
        batch, rewards, weights = self._sample_with_weights(*args, **kwargs)
        model._update_step_penalty(bool(batch.dones.any()))
        assert model.reward_offset is not None
        centered = rewards - weights * model.reward_offset
        self.mean_weight = float(weights.mean())
        if not self._uses_td_error:
            model._update_offset(float(centered.mean()), self.mean_weight)
        penalized = centered - weights * model._step_penalty
        self.batch = batch._replace(rewards=torch.from_numpy(penalized).to(batch.rewards))
        return self.batch

    def register_gradient_hooks(self, network: torch.nn.Module, inputs: tuple[Any, ...], values: Any) -> None:
        """Hook the forward pass of the value loss, whose last input is the batch's observations or actions."""
        critics = values if isinstance(values, tuple) else (values,)
        if not critics[0].requires_grad:
            return
        if self.batch is None:
            raise InputError(
                f"{type(self.model).__name__}.train computes values before it calls self.replay_buffer.sample, so its "
                "rewards are not centered; obtain each batch from that method, or pass centering=None"
            )
        if self._uses_td_error and (inputs[-1] is self.batch.observations or inputs[-1] is self.batch.actions):
            scale = self.loss_gradient_scale * len(critics)
            for q in critics:
                q.register_hook(
                    lambda gradient: self.model._update_offset(-gradient.sum().item() / scale, self.mean_weight)
                )

    @property
    def _uses_td_error(self) -> bool:
        """False under a step penalty, which an update of R̄ with the TD error would cancel."""
        return self.model.centering == "value" and not self.model._step_penalty

    def _initialize_offset(self) -> None:
        model, buffer, filled_rows = self.model, self.buffer, slice(self.buffer.size())
        terminated = buffer.dones[filled_rows] * (1 - buffer.timeouts[filled_rows])
        rewards: Array = buffer.rewards[filled_rows]
        if self.durations is None:
            weights = compute_offset_weights(terminated, model.gamma)
        else:
            durations = model._normalize_durations(self.durations[filled_rows])
            rewards, weights, _ = discount_by_duration(rewards, terminated, durations, model.gamma)
        model.reward_offset = model._compute_initial_offset(rewards, weights)
        model._is_penalty_allowed = model._n_updates == 0  # a penalty would disrupt values that are already learned
        model._is_clipping_allowed = True  # a loaded R̄ that was learned without clipping must stay with its values
        model._update_step_penalty(bool(terminated.any()))

    def _sample_with_weights(self, *args: Any, **kwargs: Any) -> tuple[ReplayBufferSamples, Array, Floats]:
        """Return a batch, its discounted rewards and its weights w."""
        gamma = self.model.gamma
        lengths: Any = 1
        if self.durations is not None:
            lengths = self.model._normalize_durations(self._preview_batch(self.durations, *args, **kwargs))
        elif gamma == 1 and isinstance(self.buffer, NStepReplayBuffer):  # γᵏ does not determine k at γ = 1
            lengths = self._preview_batch(np.broadcast_to(np.float32(1), self.buffer.rewards.shape), *args, **kwargs)
        batch = self.sample_uncentered(*args, **kwargs)
        rewards, terminated = batch.rewards.cpu().numpy(), batch.dones.cpu().numpy()
        if self.durations is not None:
            discounted_rewards, weights, discounts = discount_by_duration(rewards, terminated, lengths, gamma)
            return batch._replace(discounts=torch.from_numpy(discounts).to(batch.rewards)), discounted_rewards, weights
        batch_discounts = None if batch.discounts is None else batch.discounts.cpu().numpy()
        return batch, rewards, lengths * compute_offset_weights(terminated, gamma, batch_discounts)

    def _preview_batch(self, column: Array, *args: Any, **kwargs: Any) -> Array:
        """Return the next batch's rewards with `column` in place of the stored rewards. The random state is kept."""
        random_state = np.random.get_state()  # noqa: NPY002 (the buffer's generator)
        with override_attribute(self.buffer, "rewards", column):
            values = self.sample_uncentered(*args, **kwargs).rewards.cpu().numpy()
        np.random.set_state(random_state)  # noqa: NPY002
        return values
