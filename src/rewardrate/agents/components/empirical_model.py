"""The index of observed transitions that Dyna and `auto` share. Each adds its own statistics to the tables."""

from typing import Any, ClassVar

import numpy as np

from rewardrate.agents.components.sparse_table import SparseTable
from rewardrate.common.arrays import Array
from rewardrate.jit.objects import JitObject


class PairTable(SparseTable):
    """The visited state-action pairs, grouped by state and keyed by action."""

    state_fields: ClassVar[tuple[str, ...]] = ("first_outcome", "visits")

    def __init__(self, capacity: int, count_dtype: Any) -> None:
        super().__init__(capacity)
        self.first_outcome, self.visits = np.zeros(capacity, np.uint32), np.zeros(capacity, count_dtype)


class OutcomeTable(SparseTable):
    """The observed outcomes, grouped by pair and keyed by next state."""

    state_fields: ClassVar[tuple[str, ...]] = ("count",)

    def __init__(self, capacity: int, count_dtype: Any) -> None:
        super().__init__(capacity)
        self.count = np.zeros(capacity, count_dtype)


class EmpiricalModel(JitObject):
    """Has one row of `pairs` for each visited (S, A), and one row of `outcomes` for each observed (S, A, S′)."""

    def __init__(self, pairs: PairTable, outcomes: OutcomeTable) -> None:
        self.pairs, self.outcomes = pairs, outcomes

    def get_or_insert_transition(self, first_pair: Array, state: int, action: int, next_state: int) -> tuple[int, int]:
        """Return a transition's rows of `pairs` and `outcomes`. `first_pair[state]` is the first row of its pairs."""
        pair = self.pairs.get_or_insert(first_pair, state, action)
        return pair, self.outcomes.get_or_insert(self.pairs.first_outcome, pair, next_state)
