"""Uniform experience replay."""

from typing import Final

import numpy as np

from rewardrate.common.arrays import Array, Bools, Floats
from rewardrate.common.memory import allocate_zeros
from rewardrate.engine.masks import copy_mask, write_masked_values
from rewardrate.engine.spaces import Spaces, State, Step
from rewardrate.jit.objects import JitObject
from rewardrate.jit.primitives import as_index
from rewardrate.jit.random import Stream
from rewardrate.values.networks.input_encoding import create_input_encoder
from rewardrate.values.networks.validation import check_count

_DESCRIPTION = "the replay buffer"


class _OptionalColumn(JitObject):
    """An array that only some tasks need. As a separate object, it is absent from the saved state of the others."""

    state_fields = ("rows",)

    def __init__(self, shape: tuple[int, ...], dtype: type) -> None:
        self.rows = allocate_zeros(shape, _DESCRIPTION, dtype)


class ReplayBuffer(JitObject):
    """A ring buffer of the last `capacity` steps of a task with these `spaces`. It currently holds `size` steps.

    The arrays `states`, `actions`, `rewards`, `next_states` and `terminals` have one row per step. Real-valued states
    and continuous actions are stored in float32. The contents are saved with the agent.
    """

    state_fields = ("states", "next_states", "actions", "rewards", "terminals", "permutation", "size", "next_index")
    has_continuous_actions: Final[bool]
    has_dynamic_mask: Final[bool]
    is_timed: Final[bool]

    def __init__(self, spaces: Spaces, capacity: int) -> None:
        check_count("capacity", capacity)
        self.encoder, self.mask = create_input_encoder(spaces), spaces.action_mask
        self.has_continuous_actions = spaces.has_continuous_actions
        self.has_dynamic_mask, self.is_timed = spaces.has_dynamic_mask, spaces.timed
        self.rewards, self.terminals, self.permutation = (
            allocate_zeros((capacity,), _DESCRIPTION, dtype) for dtype in (np.float64, np.bool_, np.uint32)
        )
        self.states, self.next_states = self.encoder.allocate_storage(capacity), self.encoder.allocate_storage(capacity)
        if self.has_continuous_actions:
            self.actions = allocate_zeros((capacity, spaces.action_size), _DESCRIPTION, np.float32)
        else:
            self.actions = allocate_zeros((capacity,), _DESCRIPTION, np.uint32)
        if self.has_dynamic_mask:
            self.next_masks = _OptionalColumn((capacity, spaces.n_actions), bool)
        if self.is_timed:
            self.durations = _OptionalColumn((capacity,), float)
        self.masked_values = np.zeros((1, spaces.n_actions))
        self.size = self.next_index = 0

    def add_step(self, step: Step) -> None:
        """Store `step`, in place of the oldest if the buffer is full."""
        index = as_index(self.next_index)
        self.encoder.store_state(self.states, index, step.state)
        self.store_next_state(index, step.next_state)
        self.rewards[index], self.terminals[index] = step.reward, step.terminal
        if self.has_continuous_actions:
            for i in range(self.actions.shape[1]):
                self.actions[index, i] = step.action[i]
        else:
            self.actions[index] = step.action
        if self.is_timed:
            self.durations.rows[index] = step.duration
        if self.size == index:
            self.permutation[index], self.size = index, index + 1
        self.next_index = index + 1 if index + 1 < len(self.permutation) else 0

    def link_restart(self, state: State) -> None:
        """If the latest step terminated, make `state` its next state. Call this in `start` to learn through resets."""
        index = (self.next_index if self.next_index > 0 else self.size) - 1
        if index >= 0 and self.terminals[index]:
            self.store_next_state(index, state)

    def store_next_state(self, index: int, state: State) -> None:
        """:meta private:"""
        self.encoder.store_state(self.next_states, index, state)
        if self.has_dynamic_mask:
            copy_mask(self.mask.get_allowed(state), self.next_masks.rows[index])

    def sample_indices(self, batch_size: int, rng: Stream) -> Array:
        """Return min(`batch_size`, `size`) distinct random indices, in an array that the next call reuses."""
        sample_count = min(batch_size, self.size)
        for i in range(sample_count):  # a partial Fisher-Yates shuffle
            j = as_index(i + rng.integers(self.size - i))
            self.permutation[i], self.permutation[j] = self.permutation[j], self.permutation[i]
        return self.permutation[:sample_count]

    def get_duration(self, index: int) -> float:
        """Return the duration of the step at `index`: 1 on a task without durations."""
        if self.is_timed:
            return float(self.durations.rows[index])
        return 1.0

    def get_next_mask(self, index: int) -> Bools:
        """Return whether the next state at `index` allows each action: (actions,)."""
        if self.has_dynamic_mask:
            return self.next_masks.rows[index]  # type: ignore[no-any-return]
        return self.mask.get_allowed(self.next_states[index])

    def apply_next_mask(self, values: Floats, index: int) -> Floats:
        """Return `values` with −∞ for the actions that the next state at `index` forbids, in a reused array."""
        return write_masked_values(values, self.get_next_mask(index), self.masked_values[0])
