"""The keys by which `auto`'s model identifies a state."""

import math

import numpy as np

from rewardrate.agents.auto.constants import INITIAL_STATE_CAPACITY
from rewardrate.agents.components.sparse_table import SparseTable
from rewardrate.engine.masks import ActionMask
from rewardrate.engine.spaces import Spaces
from rewardrate.jit.objects import JitObject
from rewardrate.jit.primitives import as_index

_BITS_PER_KEY = 32  # of a `SparseTable`
_MAX_PATHS_PER_STEP = 2  # the next state, and the start state after a truncation


class StateKeys(JitObject):
    """With a static mask or none, a state is its own key."""

    def get_or_insert_key(self, state: int) -> int:
        return state

    def find_key(self, state: int) -> int:
        return state

    def is_full(self) -> bool:
        return False

    def grow_table(self) -> None:
        pass


class PathTable(SparseTable):
    """The nodes of a tree, grouped by parent."""

    state_fields = ("first_child",)

    def __init__(self, capacity: int) -> None:
        super().__init__(capacity)
        self.first_child = np.zeros(capacity, np.uint32)


class MaskedStateKeys(StateKeys):
    """Gives each distinct (state, mask) a key, since a state's value depends on the actions that are available.

    The key is the last node of the path (state, first 32 bits of the mask, next 32 bits, ...). No path has the key 0.
    """

    state_fields = ("root",)

    def __init__(self, mask: ActionMask, n_actions: int) -> None:
        self.mask, self.word_count = mask, math.ceil(n_actions / _BITS_PER_KEY)
        self.max_inserts_per_step = _MAX_PATHS_PER_STEP * (1 + self.word_count)
        self.nodes = PathTable(INITIAL_STATE_CAPACITY + 2 * self.max_inserts_per_step)
        self.root = np.zeros(1, np.uint32)

    def get_or_insert_key(self, state: int) -> int:
        node = self.nodes.get_or_insert(self.root, 0, state)
        for index in range(self.word_count):
            node = self.nodes.get_or_insert(self.nodes.first_child, node, self.pack_mask_word(state, index))
        return node

    def find_key(self, state: int) -> int:
        node = self.nodes.find_row(self.root[0], state)
        for index in range(self.word_count):
            node = self.nodes.find_row(self.nodes.first_child[node], self.pack_mask_word(state, index))
        return node

    def pack_mask_word(self, state: int, index: int) -> int:
        allowed, word = self.mask.get_allowed(state), 0
        for action in range(index * _BITS_PER_KEY, min(len(allowed), (index + 1) * _BITS_PER_KEY)):
            word = 2 * word + int(allowed[action])
        return as_index(word)

    def is_full(self) -> bool:
        return self.nodes.row_count + self.max_inserts_per_step > len(self.nodes.key)

    def grow_table(self) -> None:
        if self.is_full():
            self.nodes.double_capacity()


def create_state_keys(spaces: Spaces) -> StateKeys:
    return MaskedStateKeys(spaces.action_mask, spaces.n_actions) if spaces.has_dynamic_mask else StateKeys()
