"""Restarting the process after a terminal row, so that a log of episodes is a log of a continuing process."""

import numpy as np

from rewardrate.common.arrays import Bools, Floats, Ints
from rewardrate.errors import InputError
from rewardrate.mdp.io.tabular.codes import factorize_rows
from rewardrate.mdp.io.tabular.options import format_option
from rewardrate.mdp.io.tabular.table import Table

MIN_EPISODE_COUNT = 5  # with fewer, final transitions can be unique by coincidence
MAX_BALANCE_RATIO = 1.25  # of the episode starts that the states' balance implies to the episode ends
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def find_episode_ends(table: Table, transition_columns: list[Ints], is_sequence_end: Bools) -> tuple[Bools, Bools]:
    """Return whether each row is terminal, and whether it is truncated.

    Without flags, episodes terminate if the transitions in their last rows occur nowhere else.
    """
    is_terminal, is_truncated = table.parse_flags("terminated"), table.parse_flags("truncated")
    if "terminated" in table and "done" in table.get_heading("terminated").lower():
        is_terminal &= ~is_truncated  # `done` conventionally means terminated or truncated
    if "terminated" not in table and "episode" in table:
        transitions = factorize_rows(transition_columns)[0]
        is_final = is_sequence_end & ~is_truncated & (transitions >= 0)
        if is_final.sum() >= MIN_EPISODE_COUNT and not np.isin(transitions[is_final], transitions[~is_final]).any():
            is_terminal = is_final & (~is_sequence_end).any()
    return is_terminal, is_truncated


def infer_start_counts(state: Ints, next_state: Ints, count: Ints, is_terminal: Bools, is_truncated: Bools) -> Floats:
    """Return how many episodes start in each state, for rows in any order: its departures minus its arrivals."""
    is_arrival = ~is_terminal & ~is_truncated & (next_state >= 0)
    state_count = max(state.max(), next_state.max()) + 1
    arrivals = np.bincount(next_state[is_arrival], count[is_arrival], state_count)
    start_counts: Floats = np.maximum(np.bincount(state, count, state_count) - arrivals, 0).astype(float)
    is_determined = np.count_nonzero(start_counts) == 1
    if not is_determined and not 0 < start_counts.sum() <= MAX_BALANCE_RATIO * count[~is_arrival].sum() + 1:
        raise InputError(
            "the rows are not in sequence, so the state after a terminal row is unknown; order them with "
            f"{format_option('group_by', 'HEADING')} and {format_option('time', 'HEADING')}, or write that state as "
            "next_state and ignore the flag's column"
        )
    return start_counts


def allocate_starts(start_counts: Floats, row_counts: Ints) -> tuple[Ints, Ints, Ints]:
    """Divide terminal rows among the start states in proportion to `start_counts`, by systematic sampling.

    Returns the row index, start state and count of each part. A row with count 1 has one part.
    """
    start_states = np.flatnonzero(start_counts)
    cumulative = np.cumsum(start_counts[start_states])
    cumulative /= cumulative[-1]
    offsets = np.arange(len(row_counts)) * _GOLDEN_RATIO % 1  # evenly spread over any subset of consecutive rows
    if (row_counts == 1).all():
        return np.arange(len(row_counts)), start_states[np.searchsorted(cumulative, offsets, "right")], row_counts
    part_counts = np.diff(np.floor(np.outer(row_counts, cumulative) + offsets[:, None]), prepend=0).astype(np.int64)
    rows, starts = np.nonzero(part_counts)
    return rows, start_states[starts], part_counts[rows, starts]
