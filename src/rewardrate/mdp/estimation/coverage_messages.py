"""The messages in `Estimate.gaps`. Each `describe_*` function returns an empty list if it has nothing to report."""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from rewardrate.common.arrays import Bools, Floats, Ints
from rewardrate.mdp.estimation.counts import TransitionCounts
from rewardrate.mdp.estimation.pessimism import PessimisticPolicy
from rewardrate.mdp.validation import format_pair, quote_label

MAX_LISTED_ITEMS = 10  # states or pairs per message


def describe_truncated_tails(counts: TransitionCounts, transition_mask: Bools) -> list[str]:
    """Report the transitions that `remove_truncated_tails` excluded from `transition_mask`."""
    if transition_mask.all():
        return []
    states = format_states(counts, np.unique(counts.next_state[~transition_mask]))
    row_count = counts.count[~transition_mask].sum()
    return [f"The log is truncated shortly after reaching {states}; rows excluded for leading there: {row_count:,.0f}."]


def describe_untried_actions(counts: TransitionCounts) -> list[str]:
    log, n_actions = counts.log, len(counts.log.actions)
    action_counts = np.bincount(counts.pair_state, minlength=counts.n_states)
    incomplete_states = np.flatnonzero((action_counts > 0) & (action_counts < n_actions))
    names = (
        format_pair(log.states[state], log.actions[action])
        for state in incomplete_states.tolist()
        for action in np.setdiff1d(np.arange(n_actions), counts.pair_action[counts.pair_state == state])
    )
    pair_count = int((n_actions - action_counts[incomplete_states]).sum())
    return [f"Never tried in the log, so not considered: {format_list(names, pair_count)}."] if pair_count else []


def describe_undersampled_pairs(policy: PessimisticPolicy, row_counts: Floats, candidate_mask: Bools) -> list[str]:
    """Report the logged pairs and states that have too little data for `fit`.

    `row_counts` has one entry per logged pair. `candidate_mask` selects the transitions that remained after pairs
    in undersampled closed sets were removed.
    """
    model, counts = policy.model, policy.model.counts
    is_candidate = counts.count_pair_rows(candidate_mask) > 0
    closed_set_pairs = np.flatnonzero((row_counts > 0) & ~is_candidate)
    dead_end_pairs = np.setdiff1d(np.flatnonzero(is_candidate), model.pairs)
    pairs_by_reason = {
        "Not recommended, as they have too few rows": model.pairs[policy.is_rare & (policy.weights == 0)],
        "Recommended for their next states, despite few rows": model.pairs[policy.is_rare & (policy.weights > 0)],
        "Not considered, as too few rows show whether they form a closed set": closed_set_pairs,
        "Not considered, as they can lead to a state with no usable action": dead_end_pairs,
    }
    messages = [
        f"{reason}: {format_pairs(counts, pairs, row_counts)}."
        for reason, pairs in pairs_by_reason.items()
        if len(pairs)
    ]
    candidate_states = np.union1d(counts.state[candidate_mask], counts.next_state[candidate_mask])
    if len(excluded_states := np.setdiff1d(candidate_states, model.states)):
        messages.append(f"No action can be recommended in {format_states(counts, excluded_states)}.")
    return messages


def format_state(counts: TransitionCounts, state: int) -> str:
    return f"state {quote_label(counts.log.states[state])}"


def format_states(counts: TransitionCounts, states: Ints) -> str:
    return format_list((format_state(counts, state) for state in states), len(states))


def format_pairs(counts: TransitionCounts, pairs: Ints, row_counts: Floats) -> str:
    """Return the labels of `pairs`, each with its row count."""
    states, actions = counts.log.states, counts.log.actions
    names = (
        f"{format_pair(states[counts.pair_state[pair]], actions[counts.pair_action[pair]])} "
        f"({'1 row' if row_counts[pair] == 1 else f'{row_counts[pair]:,.0f} rows'})"
        for pair in pairs
    )
    return format_list(names, len(pairs))


def format_list(items: Iterable[str], item_count: int) -> str:
    """Join the first MAX_LISTED_ITEMS of `item_count` items, and state how many are omitted."""
    omitted_count = item_count - MAX_LISTED_ITEMS
    return "; ".join(islice(items, MAX_LISTED_ITEMS)) + (f"; and {omitted_count:,} more" if omitted_count > 0 else "")
