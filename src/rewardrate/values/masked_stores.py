"""Value functions for dynamic action masks. `at` gives a masked action the value −∞; `value` ignores the mask."""

import numpy as np

from rewardrate.common.arrays import Floats
from rewardrate.engine.masks import ActionMask, copy_mask, write_masked_values
from rewardrate.engine.spaces import State
from rewardrate.jit.primitives import as_index
from rewardrate.values.stores import SLOT_COUNT, Features, Linear, Table


class MaskedTable(Table):
    def __init__(self, n_states: int, n_actions: int, mask: ActionMask) -> None:
        super().__init__(n_states, n_actions)
        self.mask = mask

    def at(self, x: int) -> Floats:
        return self.mask.apply_mask(self.weights[as_index(x)], x)


class DiscreteMaskedLinear(Linear):
    """For integer states, each of which is its own handle."""

    def __init__(self, features: Features, n_actions: int, n_states: int, mask: ActionMask) -> None:
        super().__init__(features, n_actions, n_states)
        self.mask = mask

    def at(self, x: int) -> Floats:
        return self.mask.apply_mask(self.compute_values(x), x)


class ContinuousMaskedLinear(Linear):
    """For real-valued states. Each slot holds its state's mask as well as its features."""

    state_fields = ("slot_masks",)

    def __init__(self, features: Features, n_actions: int, mask: ActionMask) -> None:
        super().__init__(features, n_actions, None)
        self.mask, self.slot_masks = mask, np.ones((SLOT_COUNT, n_actions), bool)
        self.masked_values = np.zeros((1, n_actions))

    def encode(self, state: State, slot: int) -> int:
        copy_mask(self.mask.get_allowed(state), self.slot_masks[slot])
        return self.features.encode(state, slot)

    def at(self, x: int) -> Floats:
        return write_masked_values(self.compute_values(x), self.slot_masks[x], self.masked_values[0])
