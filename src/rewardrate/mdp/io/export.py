"""Models and policies as DataFrames."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rewardrate.common.arrays import Ints
from rewardrate.mdp.io.tabular.headings import (
    METRIC_PREFIX,
    RESULT_HEADINGS,
    Match,
    identify_role,
    is_metric_heading,
    is_per_time_heading,
    is_variable_heading,
    list_possible_roles,
)
from rewardrate.mdp.io.tabular.labels import escape_formula, to_plain_label
from rewardrate.mdp.state_variables import StateLabels

if TYPE_CHECKING:
    from pandas import DataFrame, Index

    from rewardrate.mdp.model import MDP

_POLICY_ROLES = ("state", "action", "next_state", "probability")


def build_model_frame(mdp: MDP) -> DataFrame:
    """Return one row per outcome, with the columns of a model file."""
    from pandas import DataFrame

    outcome_counts = np.diff(mdp.outcome_start)
    state, states = np.repeat(mdp.pair_state, outcome_counts), build_label_array(mdp.states)
    columns = {
        "state": states[state],
        "action": build_label_array(mdp.actions)[np.repeat(mdp.pair_action, outcome_counts)],
        "next_state": states[mdp.next_state],
        "probability": mdp.probability,
        mdp.objective: mdp.sign * mdp.reward + 0.0,
    }
    if mdp.duration is not None:
        columns["duration"] = mdp.duration
    fields = build_field_columns(mdp.states)
    for name, amounts in mdp.metrics.items():
        is_plain = name not in fields and _is_plain_metric_name(name)
        columns[name if is_plain else METRIC_PREFIX + name] = np.repeat(amounts, outcome_counts)
    return DataFrame(columns | _take_fields(fields, state) | _take_fields(fields, mdp.next_state, "next_"))


def build_policy_frame(
    states: Sequence[Hashable], actions: Sequence[Hashable], columns: Mapping[str, Any]
) -> DataFrame:
    """Return the columns state and action, then `columns`, then one for each field of a tuple state."""
    from pandas import DataFrame

    labels = {"state": build_label_array(states), "action": build_label_array(actions)}
    return DataFrame({**labels, **columns, **(build_variable_columns(states) or build_field_columns(states))})


def build_label_array(labels: Sequence[Hashable]) -> Index[Any]:
    """Return `labels` with Python's types. Labels of several types, such as 1 and 2.5, are not converted to one."""
    from pandas import Index

    values = list(labels if isinstance(labels, StateLabels) else map(to_plain_label, labels))
    return Index(values, dtype=None if len(set(map(type, values))) == 1 else object, tupleize_cols=False)


def build_variable_columns(states: Sequence[Hashable]) -> dict[str, Any]:
    """Return a column per state variable, if `read_policy` would take each of their names for that of a variable."""
    if not isinstance(states, StateLabels) or not all(map(_is_plain_variable_name, states.variables)):
        return {}
    return {name: states.get_column(name) for name in states.variables}


def build_field_columns(states: Sequence[Any]) -> dict[str, Any]:
    """Return a column per field if the states are tuples of one length: under their names, or state_0, state_1, ..."""
    fields: list[Any]
    if isinstance(states, StateLabels):
        names, fields = list(states.variables), list(map(states.get_column, states.variables))
    elif all(isinstance(state, tuple) and len(state) == len(states[0]) for state in states):
        names, fields = list(getattr(states[0], "_fields", ())), list(map(build_label_array, zip(*states, strict=True)))
    else:
        return {}
    if not names or any(map(_might_be_read, [*names, *(f"next_{name}" for name in names)])):
        names = [f"state_{index}" for index in range(len(fields))]
    return dict(zip(names, fields, strict=True))


def _is_plain_heading(name: str) -> bool:
    """Return whether a reader gets `name` back, and a spreadsheet does not evaluate it."""
    return name == name.strip() == escape_formula(name) and not name.lower().startswith(METRIC_PREFIX)


def _might_be_read(heading: str) -> bool:
    has_role = identify_role(heading) or set(list_possible_roles(heading)) - {"next_state"}
    return bool(has_role) or heading in RESULT_HEADINGS or not _is_plain_heading(heading)


def _is_plain_variable_name(name: str) -> bool:
    identified = identify_role(name)
    has_role = identified and identified.role in _POLICY_ROLES and identified != ("action", Match.ABBREVIATION)
    return not has_role and is_variable_heading(name) and _is_plain_heading(name)


def _is_plain_metric_name(name: str) -> bool:
    is_special = _might_be_read(name) or is_per_time_heading(name) or name.startswith("next_")
    return is_metric_heading(name) and not is_special


def _take_fields(fields: dict[str, Any], indices: Ints, prefix: str = "") -> dict[str, Any]:
    return {prefix + name: values[indices] for name, values in fields.items()}
