"""Writes the enumerated outcomes of known states directly to the arrays of an `MDP`."""

import copy
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from rewardrate.common.arrays import Array, Ints
from rewardrate.common.memory import check_memory_capacity
from rewardrate.enumeration.enumerator import Enumerator
from rewardrate.enumeration.key_table import KeyTable
from rewardrate.enumeration.worker import Batch
from rewardrate.errors import InputError
from rewardrate.mdp.model import MDP

MAX_SAMPLE_SIZE, MIN_SAMPLE_SIZE, ROWS_PER_SAMPLE = 2_000, 8, 32  # rows, for estimating the size of a model
ALLOCATION_MARGIN = 1.25  # over that estimate; memory that is never written costs nothing


class ModelSize(NamedTuple):
    pair_count: int
    outcome_count: int
    byte_count: int


class StateSpace:
    """The states of a task's model, numbered in the order of their ascending `keys`."""

    def __init__(self, enumerator: Enumerator, keys: Ints) -> None:
        self.enumerator, self.keys = enumerator, keys
        self.labels, self.actions = enumerator.codec.create_labels(keys), range(enumerator.spaces.n_actions)
        self._table = KeyTable(enumerator.codec.key_count, keys)

    def find_next_states(self, batch: Batch) -> Ints:
        next_state = self._table.find_indices(batch.next_key)
        if next_state.min() < 0:
            raise InputError(
                f"{type(self.enumerator.task).__name__}.step gave different results for the same state, action and "
                "draws; it must depend on nothing else, so keep what changes in the state"
            )
        return next_state

    def estimate_size(self, row_keys: Ints, row_actions: Ints | None) -> ModelSize:
        """Extrapolate the size of the model with these rows from a sample of them."""
        sample_size = min(max(len(row_keys) // ROWS_PER_SAMPLE, MIN_SAMPLE_SIZE), MAX_SAMPLE_SIZE, len(row_keys))
        sample = np.random.default_rng(0).choice(len(row_keys), sample_size, replace=False)
        counts = self.enumerator.map_batches(
            lambda batch: (len(batch.pair_action), len(batch.next_key)),
            row_keys[sample],
            None if row_actions is None else row_actions[sample],
        )
        pair_count, outcome_count = np.ceil(np.sum(list(counts), axis=0) / sample_size * len(row_keys)).astype(int)
        self.enumerator.check_feasible(len(row_keys), row_actions is None)
        pair_bytes = 4 + 8 * (1 + len(self.enumerator.task.metric_names))
        outcome_bytes = 4 + 8 * (2 + self.enumerator.spaces.timed)
        return ModelSize(pair_count, outcome_count, int(pair_count * pair_bytes + outcome_count * outcome_bytes))

    def build_model(self, row_keys: Ints, row_actions: Ints | None, size: ModelSize | None = None) -> MDP:
        """Return the model in which the states `row_keys`, which ascend, take `row_actions` or else all actions."""
        enumerator, task, spaces = self.enumerator, self.enumerator.task, self.enumerator.spaces
        size = size or self.estimate_size(row_keys, row_actions)
        description = f"a model of {len(self.keys):,} states and about {size.outcome_count:,} transitions"
        check_memory_capacity(size.byte_count, description)
        pair_start, outcome_start = _Column(len(row_keys), np.int64), _Column(size.pair_count, np.int64)
        pair_columns = [_Column(size.pair_count, dtype) for dtype in [np.int32] + [float] * len(task.metric_names)]
        outcome_columns = [_Column(size.outcome_count, dtype) for dtype in [np.int32] + [float] * (2 + spaces.timed)]
        cut_probability = enumerator.cut_probability
        for batch in enumerator.map_batches(self._copy_batch, row_keys, row_actions):
            pair_start.extend(batch.pair_start[:-1] + pair_columns[0].length)
            outcome_start.extend(batch.outcome_start[:-1] + outcome_columns[0].length)
            for column, values in zip(pair_columns, (batch.pair_action, *batch.metrics), strict=True):
                column.extend(values)
            outcome_fields = batch.next_key, batch.probability, batch.reward, batch.duration
            for column, values in zip(outcome_columns, outcome_fields, strict=False):
                column.extend(values)
            cut_probability = max(cut_probability, batch.cut_probability)
        pair_action, *metrics = (column.to_array() for column in pair_columns)
        next_state, probability, reward, *duration = (column.to_array() for column in outcome_columns)
        start = np.zeros(len(self.keys))
        start[np.searchsorted(self.keys, enumerator.start_keys)] = enumerator.start_probabilities
        return MDP(
            self.labels,
            self.actions,
            np.append(pair_start.to_array()[np.searchsorted(row_keys, self.keys)], len(pair_action)),
            pair_action,
            np.append(outcome_start.to_array(), len(next_state)),
            next_state,
            probability,
            reward,
            duration[0] if duration else None,
            start,
            "cost" if spaces.objective == "cost" else "reward",
            metrics=dict(zip(task.metric_names, metrics, strict=True)),
            cut_probability=float(cut_probability),
        )

    def _copy_batch(self, batch: Batch) -> Batch:
        """Return a batch that owns its arrays, and whose `next_key` holds the indices of the next states."""
        return Batch._make(map(copy.copy, batch._replace(next_key=self.find_next_states(batch))))


class _Column:
    """An array that grows."""

    def __init__(self, expected_length: int, dtype: DTypeLike) -> None:
        self._array, self.length = np.empty(math.ceil(expected_length * ALLOCATION_MARGIN), dtype), 0

    def extend(self, values: Array) -> None:
        end = self.length + len(values)
        if end > len(self._array):
            check_memory_capacity(end * ALLOCATION_MARGIN * self._array.itemsize, "the model's transitions")
            old_values, self._array = self.to_array(), np.empty(math.ceil(end * ALLOCATION_MARGIN), self._array.dtype)
            self._array[: self.length] = old_values
        self._array[self.length : end], self.length = values, end

    def to_array(self) -> Array:
        return self._array[: self.length]
