"""A fill-reducing elimination order: nested dissection with breadth-first levels as separators."""

from typing import NamedTuple

import numpy as np

from rewardrate.common.arrays import Bools, Ints, dot_product
from rewardrate.jit.lazy_kernels import lazy_kernel
from rewardrate.mdp.numerics.csr import build_row_pointers, counting_sort, expand_row_indices
from rewardrate.mdp.numerics.graphs import build_adjacency

MAX_LEAF_SIZE = 8  # nodes; a subgraph up to this size is not dissected
HUB_DEGREE_OFFSET, HUB_DEGREE_FACTOR = 16, 8  # a hub's degree exceeds offset + factor × its subgraph's mean degree
MAX_FACTOR_ENTRIES = 150_000_000  # in each of the two factors
MAX_FACTOR_GIGABYTES = 2 * 8 * MAX_FACTOR_ENTRIES / 1e9


class EliminationPlan(NamedTuple):
    """The elimination order, divided into ranges (*fronts*) whose rows of the factors are stored as one dense panel.

    `position` is the inverse of the permutation `order`. Front f eliminates the positions
    `front_start[f]:front_start[f + 1]`. Its panel has the columns `column[column_start[f]:column_start[f + 1]]`: those
    positions, then the later ones that are adjacent to them after fill-in. Strongly connected component c has the
    fronts `component_start[c]:component_start[c + 1]`.
    """

    order: Ints
    position: Ints
    front_start: Ints
    column_start: Ints
    column: Ints
    panel_start: Ints
    component_start: Ints

    @property
    def multiplication_count(self) -> float:
        """An estimate for the whole factorization."""
        return dot_product(np.diff(self.panel_start), np.diff(self.column_start))


def plan_elimination(
    source: Ints, target: Ints, component: Ints, max_multiplication_count: float = np.inf
) -> EliminationPlan | None:
    """Return the plan for a graph with no edges between components.

    The result is None if it exceeds MAX_FACTOR_ENTRIES, or its separators alone exceed `max_multiplication_count`.
    """
    node_count = len(component)
    edge_start, neighbors = build_adjacency(
        np.concatenate((source, target)), np.concatenate((target, source)), node_count
    )
    component_position, order = counting_sort(component, int(component.max()) + 1)
    is_front_start = _dissect_components(edge_start, neighbors, order, component_position, max_multiplication_count)
    if not is_front_start[-1]:
        return None
    front_start = np.flatnonzero(is_front_start)
    position = np.empty_like(order)
    position[order] = np.arange(node_count)
    front_of = expand_row_indices(front_start)
    column_start, column = _find_front_columns(edge_start, position[neighbors], order, front_start, front_of)
    if not column_start[-1]:
        return None
    panel_start = build_row_pointers(np.diff(front_start) * np.diff(column_start))
    component_start = np.searchsorted(front_start, component_position)
    return EliminationPlan(order, position, front_start, column_start, column, panel_start, component_start)


def _assign_levels(edge_start: Ints, neighbors: Ints, origin: int, level: Ints, queue: Ints, tail: int) -> int:
    """Search breadth-first from `origin` over the nodes of level −1, enqueuing from `tail`. Return the new tail."""
    head = tail
    level[origin], queue[tail] = 0, origin
    tail += 1
    while head < tail:
        node = queue[head]
        head += 1
        for edge in range(edge_start[node], edge_start[node + 1]):
            neighbor = neighbors[edge]
            if level[neighbor] < 0:
                level[neighbor], queue[tail] = level[node] + 1, neighbor
                tail += 1
    return tail


def _find_separator_level(level: Ints, queue: Ints, low: int, high: int) -> int:
    """Return the level, other than the last, that overlaps the middle third of the queue and minimizes size/balance."""
    size = high - low
    best_level, best_ratio, begin = level[queue[high - 1]] - 1, np.inf, low
    for end in range(low + 1, high):
        if level[queue[end]] != level[queue[begin]]:
            balance = (begin - low + 1) * (high - end + 1)
            if end - low > size // 3 and begin - low <= 2 * size // 3 and (end - begin) / balance < best_ratio:
                best_level, best_ratio = level[queue[begin]], (end - begin) / balance
            begin = end
    return int(best_level)


def _mark_separator(
    edge_start: Ints, neighbors: Ints, level: Ints, queue: Ints, low: int, high: int, is_separator: Bools
) -> None:
    """Mark the separator of a connected subgraph: all nodes if it is dense, else its hubs, else a small level."""
    size, edge_count, has_marked = high - low, 0, False
    for node in queue[low:high]:
        edge_count += edge_start[node + 1] - edge_start[node]
    hub_degree = HUB_DEGREE_OFFSET + HUB_DEGREE_FACTOR * edge_count // size
    for node in queue[low:high]:
        if size <= MAX_LEAF_SIZE or edge_count > size * size or edge_start[node + 1] - edge_start[node] > hub_degree:
            is_separator[node] = has_marked = True
    if has_marked:
        return
    separator_level = _find_separator_level(level, queue, low, high)
    for node in queue[low:high]:
        if level[node] == separator_level:
            for neighbor in neighbors[edge_start[node] : edge_start[node + 1]]:
                if level[neighbor] > separator_level and not is_separator[neighbor]:
                    is_separator[node] = True


@lazy_kernel
def _dissect_components(
    edge_start: Ints, neighbors: Ints, order: Ints, component_position: Ints, max_multiplication_count: float
) -> Bools:
    """Permute `order` within components so that separators follow their subgraphs. Return the mask of front starts.

    Its last entry is False if `max_multiplication_count` is exceeded.
    """
    node_count = len(order)
    is_front_start, is_separator = np.zeros(node_count + 1, np.bool_), np.zeros(node_count, np.bool_)
    level, queue = np.zeros(node_count, np.int64), np.zeros(node_count, np.int64)
    subgraph_end = np.zeros(node_count, np.int64)  # indexed by the first position of each pending subgraph
    for component in range(len(component_position) - 1):
        subgraph_end[component_position[component]] = component_position[component + 1]
    low, multiplication_count = 0, 0.0
    while low < node_count and multiplication_count <= max_multiplication_count:
        high = subgraph_end[low]
        if not high or high - low <= MAX_LEAF_SIZE:
            is_front_start[low] |= high > 0
            low += 1
            continue
        for node in order[low:high]:
            level[node] = -1
        # The subgraph is in the order of an earlier search, so its last node is peripheral and gives small levels.
        tail = low
        for index in range(high - 1, low - 1, -1):
            if level[order[index]] < 0:
                head, tail = tail, _assign_levels(edge_start, neighbors, order[index], level, queue, tail)
                subgraph_end[head] = tail
        if subgraph_end[low] == high:
            _mark_separator(edge_start, neighbors, level, queue, low, high, is_separator)
        interior_end, separator_start = low, high
        for node in queue[low:high]:
            if is_separator[node]:
                separator_start -= 1
                order[separator_start] = node
            else:
                order[interior_end] = node
                interior_end += 1
        if separator_start < high:
            is_front_start[separator_start] = True
            multiplication_count += float(high - separator_start) ** 3
            subgraph_end[low] = separator_start if separator_start > low else 0
    is_front_start[node_count] = low == node_count
    return is_front_start


@lazy_kernel
def _find_front_columns(
    edge_start: Ints, neighbors: Ints, order: Ints, front_start: Ints, front_of: Ints
) -> tuple[Ints, Ints]:
    """Return (column_start, column), with `column_start[-1] == 0` if MAX_FACTOR_ENTRIES is exceeded.

    A front's columns are its positions, their later neighbors, and the later columns of its children in the
    elimination tree.
    """
    front_count = len(front_start) - 1
    column_start, column = np.zeros(front_count + 1, np.int64), np.empty(2 * len(order), np.int64)
    first_child, next_sibling = np.full(front_count, -1, np.int64), np.full(front_count, -1, np.int64)
    last_front = np.full(len(order), -1, np.int64)  # the last front that appended each position
    end = entry_count = 0
    for front in range(front_count):
        if end + len(order) > len(column):
            column = np.concatenate((column, column))
        front_end = front_start[front + 1]
        for position in range(front_start[front], front_end):
            column[end] = position
            end += 1
        for node in order[front_start[front] : front_end]:
            node_neighbors = neighbors[edge_start[node] : edge_start[node + 1]]
            end = _append_new_columns(node_neighbors, front_end, last_front, front, column, end)
        child = first_child[front]
        while child >= 0:
            child_columns = column[column_start[child] : column_start[child + 1]]
            end = _append_new_columns(child_columns, front_end, last_front, front, column, end)
            child = next_sibling[child]
        height = front_end - front_start[front]
        entry_count += height * (end - column_start[front])
        if entry_count > MAX_FACTOR_ENTRIES:
            break
        column_start[front + 1] = end
        parent = front_count
        for position in column[column_start[front] + height : end]:
            parent = min(parent, front_of[position])
        if parent < front_count:
            first_child[parent], next_sibling[front] = front, first_child[parent]
    return column_start, column[:end]


def _append_new_columns(candidates: Ints, front_end: int, last_front: Ints, front: int, column: Ints, end: int) -> int:
    for candidate in candidates:
        if candidate >= front_end and last_front[candidate] != front:
            last_front[candidate], column[end] = front, candidate
            end += 1
    return end
