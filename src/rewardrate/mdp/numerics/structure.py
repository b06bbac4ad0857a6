"""Properties of a model's transition graph: communication, end components, routes and periods."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from rewardrate.common.arrays import Bools, Ints
from rewardrate.jit.lazy_kernels import lazy_kernel
from rewardrate.mdp.numerics.csr import compute_group_sums, expand_row_indices, find_group_argmax
from rewardrate.mdp.numerics.graphs import build_adjacency, compute_distances, find_strong_components
from rewardrate.mdp.numerics.timeout import check_timeout

if TYPE_CHECKING:
    from rewardrate.mdp.model import MDP
    from rewardrate.mdp.numerics.sparse_model import SparseModel


def is_communicating(mdp: MDP) -> bool:
    """Return whether every state is reachable from every other under some policy."""
    return not find_strong_components(mdp.outcome_start[mdp.pair_start], mdp.next_state.astype(np.int64)).any()


def find_end_components(model: SparseModel) -> tuple[Ints, Bools]:
    """Return each state's maximal end component (−1 for none), and whether each pair stays within its component.

    An end component is a set of states that is closed and strongly connected under some policy.
    """
    is_internal = np.ones(model.n_pairs, bool)
    component = find_strong_components(model.outcome_start[model.pair_start], model.next_state)
    if not component.any():
        return component, is_internal
    source, target, outcome_pair = model.outcome_state, model.next_state, model.outcome_pair
    is_leaving = source != target
    incoming_pairs = build_adjacency(target[is_leaving], outcome_pair[is_leaving], model.n_states)
    can_leave = model.leaving_probability > 0
    while len(crossing := np.flatnonzero(is_internal[outcome_pair] & (component[source] != component[target]))):
        check_timeout()
        is_internal[outcome_pair[crossing]] = False
        out_degree = np.bincount(model.pair_state[is_internal & can_leave], minlength=model.n_states)
        drop_dead_ends(*incoming_pairs, model.pair_state, is_internal, out_degree)
        is_retained = is_internal[outcome_pair]
        component = find_strong_components(*build_adjacency(source[is_retained], target[is_retained], model.n_states))
    has_pairs = np.bincount(component[model.pair_state[is_internal]], minlength=component.max() + 1) > 0
    return np.where(has_pairs, np.cumsum(has_pairs) - 1, -1)[component], is_internal


def find_zero_time_cycle(mdp: MDP) -> Ints:
    """Return the states of one end component whose pairs all have duration 0. The result is empty if there is none."""
    is_active, outcome_pair = mdp.expected_duration == 0, expand_row_indices(mdp.outcome_start)
    pair_state, target = mdp.pair_state.astype(np.int64), mdp.next_state.astype(np.int64)
    out_degree = np.bincount(pair_state[is_active], minlength=mdp.n_states)
    drop_dead_ends(*build_adjacency(target, outcome_pair, mdp.n_states), pair_state, is_active, out_degree)
    is_retained = is_active[outcome_pair]
    source = pair_state[outcome_pair[is_retained]]
    component = find_strong_components(*build_adjacency(source, target[is_retained], mdp.n_states))
    return np.flatnonzero(component == component[source].min(initial=mdp.n_states))  # the lowest component is closed


@lazy_kernel
def drop_dead_ends(
    incoming_start: Ints, incoming_pair: Ints, pair_state: Ints, is_active: Bools, out_degree: Ints
) -> None:
    """Deactivate every pair that can lead to a state with `out_degree` 0, transitively and in place.

    `out_degree` counts each state's active pairs that can leave it.
    """
    dead_ends = [state for state in range(len(out_degree)) if not out_degree[state]]
    while dead_ends:
        state = dead_ends.pop()
        for pair in incoming_pair[incoming_start[state] : incoming_start[state + 1]]:
            if is_active[pair]:
                is_active[pair] = False
                out_degree[pair_state[pair]] -= 1
                if not out_degree[pair_state[pair]]:
                    dead_ends.append(int(pair_state[pair]))


def route_policy_to_goal(model: SparseModel, policy: Ints, is_goal: Bools) -> Ints:
    """Return `policy`, redirected in the states from which it never reaches a goal. All must be able to reach one."""
    reaches_goal = compute_distances(*model.select_pairs(policy).predecessors, is_goal) >= 0
    distance = compute_distances(*model.predecessors, reaches_goal)
    progress = distance[model.outcome_state] - distance[model.next_state]
    can_progress = np.bincount(model.outcome_pair[progress > 0], minlength=model.n_pairs) > 0
    expected_progress = compute_group_sums(model.probability * progress, model.outcome_pair, model.n_pairs)
    score = np.where(can_progress, expected_progress, -model.n_states)
    return np.where(reaches_goal, policy, find_group_argmax(score, model.pair_state, model.n_states))


def compute_periods(chain: SparseModel, class_of: Ints) -> Ints:
    """Return the period of each recurrent class: the greatest common divisor of its cycle lengths."""
    classes, first_state = np.unique(class_of, return_index=True)
    is_origin = np.zeros(chain.n_states, bool)
    is_origin[first_state[classes >= 0]] = True
    distance = compute_distances(chain.outcome_start, chain.next_state, is_origin)
    periods = np.zeros(classes[-1] + 1, np.int64)
    _accumulate_periods(chain.outcome_start, chain.next_state, class_of, distance, periods)
    return periods


@lazy_kernel
def _accumulate_periods(outcome_start: Ints, next_state: Ints, class_of: Ints, distance: Ints, periods: Ints) -> None:
    for state in range(len(class_of)):
        index = class_of[state]
        if index >= 0 and periods[index] != 1:
            for outcome in range(outcome_start[state], outcome_start[state + 1]):
                periods[index] = math.gcd(periods[index], distance[state] + 1 - distance[next_state[outcome]])
