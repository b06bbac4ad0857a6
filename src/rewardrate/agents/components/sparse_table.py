"""A growable table of keyed rows, whose memory is proportional to the number of keys inserted."""

from typing import ClassVar

import numpy as np

from rewardrate.common.arrays import Array
from rewardrate.common.memory import allocate_zeros
from rewardrate.jit.objects import JitObject
from rewardrate.jit.primitives import as_index

NULL_ROW = 0  # row 0 is reserved, so that a zero-initialized array of row indices refers to no row
_MAX_INSERTS_PER_STEP = 2


class SparseTable(JitObject):
    """Rows in groups, found by their key within a group. Every array of a subclass has one entry per row.

    The caller stores each group's first row. From there `next_row` is a linked list of the group, and `trie_children`
    is a binary trie on the key's bits. Unlike a hash table, neither needs rebuilding when the arrays grow.
    """

    state_fields: ClassVar[tuple[str, ...]] = ("row_count", "key", "next_row", "trie_children")

    def __init__(self, capacity: int) -> None:
        self.row_count = 1  # includes NULL_ROW
        self.key, self.next_row = np.zeros(capacity, np.uint32), np.zeros(capacity, np.uint32)
        self.trie_children = np.zeros((capacity, 2), np.uint32)

    def find_row(self, first_row: int, key: int) -> int:
        """Return the row with `key` in the group that starts at `first_row`, or NULL_ROW."""
        row, bits = as_index(first_row), key
        while row != NULL_ROW and self.key[row] != key:
            row, bits = as_index(self.trie_children[row, bits & 1]), bits >> 1
        return row

    def get_or_insert(self, first_rows: Array, group: int, key: int) -> int:
        """Return the row with `key` in the group that starts at `first_rows[group]`, inserting it if it is absent."""
        first_row = as_index(first_rows[group])
        row, parent, bits, branch = first_row, first_row, key, 0
        while row != NULL_ROW:
            if self.key[row] == key:
                return row
            parent, branch, bits = row, bits & 1, bits >> 1
            row = as_index(self.trie_children[row, branch])
        row = as_index(self.row_count)
        self.key[row], self.row_count = key, row + 1
        if first_row == NULL_ROW:
            first_rows[group] = row
        else:
            self.trie_children[parent, branch] = row
            self.next_row[row], self.next_row[first_row] = self.next_row[first_row], row
        return row

    def is_full(self) -> bool:
        return self.row_count + _MAX_INSERTS_PER_STEP > len(self.key)

    def double_capacity(self) -> None:
        """Replace every array by one twice as long. Plain Python."""
        for name, array in vars(self).items():
            if isinstance(array, np.ndarray):
                larger_array = allocate_zeros((2 * len(array), *array.shape[1:]), "the empirical model", array.dtype)
                larger_array[: len(array)] = array
                vars(self)[name] = larger_array
