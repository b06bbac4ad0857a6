"""Sparse Gaussian elimination of a Markov chain without subtraction.

As in the method of Grassmann, Taksar and Heyman (GTH), a pivot is the sum of the probabilities of leaving a state,
rather than 1 minus the self-loop probability. Every entry of the factors then keeps its relative accuracy, however
slowly the chain mixes. The same loops run compiled on floats and interpreted on decimals.
"""

from __future__ import annotations

import numpy as np

from rewardrate.common.arrays import Array, Ints
from rewardrate.jit.lazy_kernels import lazy_kernel
from rewardrate.mdp.numerics.csr import compute_group_sums, counting_sort, expand_row_indices
from rewardrate.mdp.numerics.nested_dissection import EliminationPlan, plan_elimination
from rewardrate.mdp.numerics.precision import create_vector
from rewardrate.mdp.numerics.timeout import check_timeout

# Multiplications per chunk of the factorization. The timeout and Ctrl-C are handled between chunks.
FLOAT_CHUNK_SIZE = 1e8
DECIMAL_CHUNK_SIZE = 1e5

SparseRows = tuple[Ints, Ints, Array]  # row pointers, and the column and probability of each entry


class GTHSolver:
    """Solves x(s) (exit_probability(s) + Σ p) = b(s) + Σ p x(s'), with sums over the transitions from s to s' ≠ s.

    Only the diagonal blocks, one per strongly connected `component`, are factorized.
    """

    def __init__(
        self, plan: EliminationPlan, component: Ints,
        source: Ints, target: Ints, probability: Array, exit_probability: Array,
    ) -> None:  # fmt: skip
        self._plan = plan
        n_states = len(component)
        is_crossing = component[source] != component[target]
        self._off_diagonal = self._build_rows(source[is_crossing], target[is_crossing], probability[is_crossing])
        diagonal = self._build_rows(source[~is_crossing], target[~is_crossing], probability[~is_crossing])
        crossing_probability = compute_group_sums(probability[is_crossing], source[is_crossing], n_states)
        block_exit = (exit_probability + crossing_probability)[plan.order]
        entry_count = plan.panel_start[-1]
        self._factors = create_vector(entry_count), create_vector(entry_count), create_vector(n_states)
        slot_start, slot = counting_sort(plan.column, n_states)
        slots = slot_start, slot, expand_row_indices(plan.column_start)[slot]
        scratch = create_vector(n_states), create_vector(n_states)
        chunk_size = DECIMAL_CHUNK_SIZE if probability.dtype == object else FLOAT_CHUNK_SIZE
        chunk_count = min(n_states, 1 + int(plan.multiplication_count / chunk_size))
        for chunk in range(chunk_count):
            check_timeout()
            row_range = n_states * chunk // chunk_count, n_states * (chunk + 1) // chunk_count
            _factorize_rows(plan, slots, diagonal, block_exit, *self._factors, *scratch, *row_range)

    @classmethod
    def from_transitions(cls, source: Ints, target: Ints, probability: Array, exit_probability: Array) -> GTHSolver:
        """Return the solver of a chain with few transitions, which is factorized as one block."""
        component = np.zeros(len(exit_probability), np.int64)
        plan = plan_elimination(source, target, component)
        assert plan is not None
        return cls(plan, component, source, target, probability, exit_probability)

    def _build_rows(self, source: Ints, target: Ints, probability: Array) -> SparseRows:
        position = self._plan.position
        row_start, entries = counting_sort(position[source], len(position))
        return row_start, position[target[entries]], probability[entries]

    def solve(self, b: Array) -> Array:
        """Return x: from each state, the expected sum of `b` over the states visited until the exit."""
        x = b[self._plan.order]
        _substitute_factors(self._plan, self._off_diagonal, *self._factors, x)
        return x[self._plan.position]

    def solve_transposed(self, inflow: Array) -> Array:
        """Return the expected number of visits to each state until the exit, given the initial mass `inflow`."""
        x = inflow[self._plan.order]
        _substitute_transposed_factors(self._plan, self._off_diagonal, *self._factors, x)
        return x[self._plan.position]


def _get_front_layout(plan: EliminationPlan, front: int) -> tuple[int, int, int, int, int]:
    """Return a front's first position, row count, offset in `plan.column`, column count, and offset in the factors."""
    first, column_offset = plan.front_start[front], plan.column_start[front]
    width = plan.column_start[front + 1] - column_offset
    return first, plan.front_start[front + 1] - first, column_offset, width, plan.panel_start[front]


def _add_multiple(destination: Array, multiplier: float, row: Array) -> None:
    for j in range(len(destination)):
        destination[j] += multiplier * row[j]


@lazy_kernel
def _factorize_rows(
    plan: EliminationPlan, slots: tuple[Ints, Ints, Ints], diagonal: SparseRows, block_exit: Array,
    lower: Array, upper: Array, pivots: Array, row: Array, packed_row: Array, begin: int, end: int,
) -> None:  # fmt: skip
    """Factorize rows `begin:end`, redistributing each transition to an earlier state over that state's successors.

    `lower` receives the redistributed probabilities, and `upper` each state's distribution over later states,
    conditional on leaving it. `slots` lists each state's occurrences in `plan.column`, and their fronts.
    """
    row_start, target, probability = diagonal
    slot_start, slot, slot_front = slots
    column = plan.column
    for state in range(begin, end):
        for entry in range(row_start[state], row_start[state + 1]):
            row[target[entry]] += probability[entry]
        for index in range(slot_start[state], slot_start[state + 1]):  # the front that eliminates `state` is last
            first, height, column_offset, width, panel = _get_front_layout(plan, slot_front[index])
            i = slot[index] - column_offset
            earlier_count = min(i, height)
            for j in range(width):
                packed_row[j] = row[column[column_offset + j]]
            for j in range(earlier_count):
                multiplier = packed_row[j]
                if multiplier != 0:
                    lower[panel + i * height + j], packed_row[j] = multiplier, 0
                    block_exit[state] += multiplier * block_exit[first + j]
                    _add_multiple(packed_row[j + 1 : width], multiplier, upper[panel + j * width + j + 1 :])
            for j in range(width):
                row[column[column_offset + j]] = packed_row[j]
        pivot = block_exit[state]
        for j in range(i + 1, width):
            pivot += packed_row[j]
        for j in range(i, width):
            upper[panel + i * width + j], row[column[column_offset + j]] = packed_row[j] / pivot, 0
        pivots[state] = pivot
        block_exit[state] /= pivot


@lazy_kernel
def _substitute_factors(
    plan: EliminationPlan, off_diagonal: SparseRows, lower: Array, upper: Array, pivots: Array, x: Array
) -> None:
    row_start, target, probability = off_diagonal
    for component in range(len(plan.component_start) - 1):
        begin, end = plan.component_start[component], plan.component_start[component + 1]
        for state in range(plan.front_start[begin], plan.front_start[end]):
            for entry in range(row_start[state], row_start[state + 1]):
                x[state] += probability[entry] * x[target[entry]]
        for front in range(begin, end):
            first, height, column_offset, width, panel = _get_front_layout(plan, front)
            for i in range(width):
                state = plan.column[column_offset + i]
                total = x[state]
                for j in range(min(i, height)):
                    total += lower[panel + i * height + j] * x[first + j]
                x[state] = total / pivots[state] if i < height else total
        for front in range(end - 1, begin - 1, -1):
            first, height, column_offset, width, panel = _get_front_layout(plan, front)
            for i in range(height - 1, -1, -1):
                total = x[first + i]
                for j in range(i + 1, width):
                    total += upper[panel + i * width + j] * x[plan.column[column_offset + j]]
                x[first + i] = total


@lazy_kernel
def _substitute_transposed_factors(
    plan: EliminationPlan, off_diagonal: SparseRows, lower: Array, upper: Array, pivots: Array, x: Array
) -> None:
    row_start, target, probability = off_diagonal
    for component in range(len(plan.component_start) - 2, -1, -1):
        begin, end = plan.component_start[component], plan.component_start[component + 1]
        for front in range(begin, end):
            first, height, column_offset, width, panel = _get_front_layout(plan, front)
            for i in range(height):
                multiplier = x[first + i]
                for j in range(i + 1, width):
                    x[plan.column[column_offset + j]] += multiplier * upper[panel + i * width + j]
        for front in range(end - 1, begin - 1, -1):
            first, height, column_offset, width, panel = _get_front_layout(plan, front)
            for i in range(width - 1, -1, -1):
                state = plan.column[column_offset + i]
                if i < height:
                    x[state] /= pivots[state]
                _add_multiple(x[first : first + min(i, height)], x[state], lower[panel + i * height :])
        for state in range(plan.front_start[begin], plan.front_start[end]):
            for entry in range(row_start[state], row_start[state + 1]):
                x[target[entry]] += probability[entry] * x[state]
