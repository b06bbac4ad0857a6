"""Conversion of the transition table of a Gymnasium toy-text environment."""

from collections.abc import Hashable, Mapping, Sized
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rewardrate.common.arrays import Floats
from rewardrate.errors import InputError, make_unknown_name_error
from rewardrate.mdp.builders.wrappers import find_transition_table
from rewardrate.mdp.validation import Labels, Outcomes, format_pair, quote_label, resolve_start_distribution

TERMINAL_MODES = ("restart", "absorb")
OUTCOME_FIELDS = ("probability", "next_state", "reward", "terminated")


def convert_transition_table(
    env: Any, start: ArrayLike | None, terminal: str
) -> tuple[Outcomes, Labels, Labels, Floats]:
    """Return the outcomes, state labels, action labels and start distribution for `MDP.from_gymnasium`.

    `P[state][action]` is a list of (probability, next_state, reward, terminated).
    """
    if terminal not in TERMINAL_MODES:
        raise make_unknown_name_error("value of terminal", terminal, TERMINAL_MODES)
    source = find_transition_table(env, start is not None)
    if source.reset_cost is not None and terminal == "absorb":
        raise InputError("terminal='absorb' contradicts the Continuing wrapper, which restarts; remove one of them")
    table = _to_mapping(source.table, "P")
    if not table:
        raise InputError("the table P has no states")
    start = source.start if start is None else start
    start_distribution = resolve_start_distribution(start, len(table))
    state_indices: dict[Hashable, int] = {state: index for index, state in enumerate(table)}
    action_indices: dict[Hashable, int] = {}
    absorbing_state = len(table)
    start_states = [(index, start_distribution[index]) for index in np.flatnonzero(start_distribution)]
    terminal_successors = start_states if terminal == "restart" else [(absorbing_state, 1.0)]

    rows = []
    for state, outcomes_by_action in table.items():
        for action, outcomes in _to_mapping(outcomes_by_action, f"P[{quote_label(state)}]").items():
            pair = state_indices[state], action_indices.setdefault(action, len(action_indices))
            for probability, next_state, reward, terminated in _list_possible_outcomes(outcomes, state, action):
                if terminated and start is None and terminal == "restart":
                    raise InputError("P has terminal transitions but start=None; pass `start`, the start distribution")
                if not terminated and next_state not in state_indices:
                    raise InputError(f"{format_pair(state, action)}: P has no state {quote_label(next_state)}")
                successors = terminal_successors if terminated else [(state_indices[next_state], 1.0)]
                payoff = float(reward) - source.reset_cost if terminated and source.reset_cost else reward
                rows += [(*pair, successor, probability * weight, payoff) for successor, weight in successors]
    states = list(state_indices)
    if terminal == "absorb":
        rows += [(absorbing_state, action, absorbing_state, 1.0, 0.0) for action in action_indices.values()]
        states, start_distribution = [*states, "terminal"], np.append(start_distribution, 0)
    columns = np.array(rows, float).reshape(-1, len(Outcomes._fields)).T
    return Outcomes(*columns), states, list(action_indices), start_distribution


def _to_mapping(entries: Any, description: str) -> Mapping[Hashable, Any]:
    if isinstance(entries, list | tuple):
        return dict(enumerate(entries))
    if not isinstance(entries, Mapping):
        raise InputError(f"{description} must be a mapping or a list, not a {type(entries).__name__}")
    return entries


def _list_possible_outcomes(outcomes: Any, state: Hashable, action: Hashable) -> list[Any]:
    """Return the outcomes of nonzero probability. An action without any is forbidden."""
    outcomes = list(outcomes) if np.iterable(outcomes) else [outcomes]
    for outcome in outcomes:
        if not (isinstance(outcome, Sized) and len(outcome) == len(OUTCOME_FIELDS)):
            raise InputError(
                f"{format_pair(state, action)}: each outcome must be ({', '.join(OUTCOME_FIELDS)}); got {outcome!r}"
            )
    return [outcome for outcome in outcomes if outcome[0] != 0]
