"""Graph analysis of which states and pairs a log supports. Each `mask` selects transitions of `counts`."""

import math

import numpy as np

from rewardrate.common.arrays import Bools, Ints
from rewardrate.mdp.estimation.counts import TransitionCounts
from rewardrate.mdp.numerics.graphs import build_adjacency, compute_distances, find_strong_components
from rewardrate.mdp.numerics.structure import drop_dead_ends

CLOSED_SET_ROW_COUNT = 30  # rows without an exit that show a set of states to be closed; a short log needs fewer


def compute_closed_set_threshold(counts: TransitionCounts) -> float:
    """Return the minimum number of rows that a set of states needs in order to be accepted as closed."""
    return min(CLOSED_SET_ROW_COUNT, math.sqrt(counts.total_count) / 2)


def find_undersampled_closed_sets(counts: TransitionCounts, mask: Bools) -> tuple[Ints, Bools]:
    """Return each state's strong component, and whether each component is closed but has too few rows."""
    source, target = counts.state[mask], counts.next_state[mask]
    component = find_strong_components(*build_adjacency(source, target, counts.n_states))
    row_counts = np.bincount(component[source], counts.count[mask], component.max() + 1)
    is_undersampled: Bools = row_counts < compute_closed_set_threshold(counts)
    is_undersampled[component[source[component[source] != component[target]]]] = False
    return component, is_undersampled


def remove_truncated_tails(counts: TransitionCounts) -> Bools:
    """Return the mask of all transitions except those into an undersampled closed set that was entered once.

    A run can be truncated just after it first enters some states, which would be absorbing in the empirical model.
    """
    mask = np.ones(len(counts.count), bool)
    for _ in range(math.ceil(compute_closed_set_threshold(counts))):
        component, is_undersampled = find_undersampled_closed_sets(counts, mask)
        target_component = component[counts.next_state]
        is_entry = mask & (component[counts.state] != target_component)
        entry_counts = np.bincount(target_component, counts.count * is_entry, len(is_undersampled))
        is_tail = is_undersampled & (entry_counts == 1)
        if not is_tail.any():
            break
        mask &= ~is_tail[target_component]
    return mask


def remove_undersampled_sinks(counts: TransitionCounts, mask: Bools) -> Bools:
    """Return `mask` without the rows of undersampled sets that no action leaves, if the first state remains usable.

    Otherwise one row that stays in a state would make it absorbing, and determine the rate of every state before it.
    """
    component, is_undersampled = find_undersampled_closed_sets(counts, mask)
    reduced_mask = mask & ~is_undersampled[component[counts.state]]
    if np.array_equal(reduced_mask, mask):
        return mask
    is_start_usable = remove_dead_ends(counts, reduced_mask)[counts.state == counts.log.state[0]].any()
    return reduced_mask if is_start_usable else mask


def remove_undersampled_zero_time_cycles(counts: TransitionCounts, mask: Bools) -> Bools:
    """Return `mask` without the pairs whose few rows would let a policy repeat steps of zero duration forever."""
    if counts.duration is None or counts.duration.all():
        return mask
    is_instant = counts.count_pair_rows(mask & (counts.duration > 0)) == 0
    cycle_mask = remove_dead_ends(counts, mask & is_instant[counts.pair])
    component, _ = find_undersampled_closed_sets(counts, cycle_mask)
    is_cyclic = counts.count_pair_rows(cycle_mask & (component[counts.state] == component[counts.next_state])) > 0
    is_undersampled = counts.count_pair_rows(mask) < compute_closed_set_threshold(counts)
    return np.logical_and(mask, ~(is_cyclic & is_undersampled)[counts.pair])


def remove_dead_ends(counts: TransitionCounts, mask: Bools) -> Bools:
    """Return `mask` after repeatedly removing the pairs that can lead to a state with no remaining pair."""
    is_usable = counts.count_pair_rows(mask) > 0
    action_counts = np.bincount(counts.pair_state[is_usable], minlength=counts.n_states)
    incoming_pairs = build_adjacency(counts.next_state[mask], counts.pair[mask], counts.n_states)
    drop_dead_ends(*incoming_pairs, counts.pair_state, is_usable, action_counts)
    return np.logical_and(mask, is_usable[counts.pair])


def find_reachable_states(counts: TransitionCounts, mask: Bools, start: int) -> Bools:
    adjacency = build_adjacency(counts.state[mask], counts.next_state[mask], counts.n_states)
    return compute_distances(*adjacency, np.arange(counts.n_states) == start) >= 0
