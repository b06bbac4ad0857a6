"""Searches of a directed graph in which node i has edges to `target[edge_start[i]:edge_start[i + 1]]`."""

# scipy.sparse.csgraph is not used: its import nearly doubles start-up, and its component order changes the rounding.

import numpy as np

from rewardrate.common.arrays import Array, Bools, Ints
from rewardrate.jit.lazy_kernels import lazy_kernel
from rewardrate.mdp.numerics.csr import counting_sort


def build_adjacency(source: Ints, target: Ints, node_count: int) -> tuple[Ints, Ints]:
    """Convert an edge list to (edge_start, target)."""
    edge_start, edge_order = counting_sort(source, node_count)
    return edge_start, target[edge_order]


@lazy_kernel
def find_strong_components(edge_start: Ints, target: Ints) -> Ints:
    """Return each node's strongly connected component, by Tarjan's algorithm. No edge leads to a higher index."""
    node_count = len(edge_start) - 1
    component = np.full(node_count, -1, np.int64)
    preorder, low_link = np.zeros(node_count, np.int64), np.zeros(node_count, np.int64)
    next_edge = np.zeros(node_count, np.int64)
    path, stack = np.zeros(node_count, np.int64), np.zeros(node_count, np.int64)
    visited_count = component_count = stack_size = 0
    for root in range(node_count):
        depth = -1 if preorder[root] else 0
        path[0] = root
        while depth >= 0:
            node = path[depth]
            if not preorder[node]:
                visited_count += 1
                preorder[node] = low_link[node] = visited_count
                next_edge[node] = edge_start[node]
                stack[stack_size] = node
                stack_size += 1
            while next_edge[node] < edge_start[node + 1] and preorder[target[next_edge[node]]]:
                successor = target[next_edge[node]]
                if component[successor] < 0 and low_link[successor] < low_link[node]:
                    low_link[node] = low_link[successor]
                next_edge[node] += 1
            if next_edge[node] < edge_start[node + 1]:
                depth += 1
                path[depth] = target[next_edge[node]]
                continue
            depth -= 1
            if low_link[node] == preorder[node]:
                while component[node] < 0:
                    stack_size -= 1
                    component[stack[stack_size]] = component_count
                component_count += 1
    return component


def find_closed_components(edge_start: Ints, target: Ints, component: Ints) -> Bools:
    """Return whether no edge leaves each strongly connected `component`."""
    is_closed = np.ones(component.max() + 1, bool)
    if len(is_closed) > 1:
        _clear_open_components(edge_start, target, component, is_closed)
    return is_closed


@lazy_kernel
def _clear_open_components(edge_start: Ints, target: Ints, component: Ints, is_closed: Bools) -> None:
    for node in range(len(component)):
        for edge in range(edge_start[node], edge_start[node + 1]):
            if component[target[edge]] != component[node]:
                is_closed[component[node]] = False


@lazy_kernel
def compute_distances(edge_start: Ints, target: Ints, is_origin: Bools) -> Ints:
    """Return the length of the shortest path from any origin to each node, or −1 where there is no path."""
    distance = np.full(len(is_origin), -1, np.int64)
    queue = np.empty(len(is_origin), np.int64)
    head = tail = 0
    for node in range(len(is_origin)):
        if is_origin[node]:
            distance[node], queue[tail] = 0, node
            tail += 1
    while head < tail:
        node = queue[head]
        head += 1
        for successor in target[edge_start[node] : edge_start[node + 1]]:
            if distance[successor] < 0:
                distance[successor], queue[tail] = distance[node] + 1, successor
                tail += 1
    return distance


def compute_reachable_maxima(source: Ints, target: Ints, component: Ints, component_values: Array) -> Array:
    """Return, for each node, the maximum of `component_values` over the components it can reach, including its own."""
    is_crossing = component[source] != component[target]
    maxima = component_values.copy()
    condensation = build_adjacency(component[source[is_crossing]], component[target[is_crossing]], len(maxima))
    _propagate_maxima(*condensation, maxima)
    return maxima[component]


@lazy_kernel
def _propagate_maxima(edge_start: Ints, target: Ints, maxima: Array) -> None:
    for node in range(len(maxima)):
        for successor in target[edge_start[node] : edge_start[node + 1]]:
            maxima[node] = max(maxima[node], maxima[successor])
