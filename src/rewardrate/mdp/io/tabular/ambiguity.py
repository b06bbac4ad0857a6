"""Rejecting a column that has no role, but whose heading and cells suggest that it should have one."""

import re

import numpy as np

from rewardrate.common.arrays import Floats
from rewardrate.errors import InputError
from rewardrate.mdp.io.tabular.codes import factorize_rows
from rewardrate.mdp.io.tabular.columns import Column
from rewardrate.mdp.io.tabular.headings import (
    COUNT_WORD,
    PAYOFF_ROLES,
    Match,
    identify_role,
    list_possible_roles,
    translate_heading,
)
from rewardrate.mdp.io.tabular.number_parsing import SAMPLE_ROW_COUNT, sample_numbers
from rewardrate.mdp.io.tabular.options import format_ignore_option, format_option
from rewardrate.mdp.io.tabular.table import FLAG_VALUES, Table
from rewardrate.mdp.validation import quote_label

MIN_CLOCK_TREND = 10  # how many times more often a clock column moves in one direction than in the other
MIN_CLOCK_VALUES = 4  # distinct values; sorted durations with fewer also have a trend
MIN_NUMBERED_ROWS = 5  # fewer counts can be consecutive by coincidence

_WEIGHT_ROLES = ("probability", "rate")
_NEGATED_FLAG = re.compile(r"^(not|non|mask|discount|continue)")
_PREVIOUS_STATE = re.compile(r"\b(previous|prev|old|last|prior|before)\b")


def unassign_unrelated_next_state(table: Table) -> None:
    """Unassign a column such as `SP` (setpoint) or `destination` that has no state, unless `state` is also short."""
    if "next_state" not in table or "next_state" in table.explicit_roles:
        return
    column = table.columns["next_state"][0]
    if (
        _is_abbreviation(column)
        and not _is_abbreviation(table.columns["state"][0])
        and not _count_states(table, column)
    ):
        table.unassigned_columns += table.columns.pop("next_state")


def _is_abbreviation(column: Column) -> bool:
    identified = identify_role(column.heading.strip())
    return identified is not None and identified.match == Match.ABBREVIATION


def _count_states(table: Table, column: Column) -> int:
    """Return how many of the distinct values in the first rows of `column` are also states."""
    states = {str(cell).removesuffix(".0") for cell in table.columns["state"][0].factorized[1]}
    return sum(str(cell).removesuffix(".0") in states for cell in column.head(SAMPLE_ROW_COUNT).factorized[1])


def check_unassigned_columns(table: Table, *, is_log: bool = False) -> None:
    """Raise InputError for the first column that might have a role."""
    for column in table.unassigned_columns:
        heading = column.heading.strip()
        for role in list_possible_roles(heading):
            if _is_role_open(table, role) and _do_cells_fit_role(table, column, role, is_log):
                raise InputError(_describe_choices(table, heading, role, is_log))


def _describe_choices(table: Table, heading: str, role: str, is_log: bool) -> str:
    remedy = f"pass {format_option('columns', {role: heading})}"
    if role in PAYOFF_ROLES and (other_role := next(filter(table.__contains__, (role, "reward", "cost")), None)):
        if other_role == role or not role.endswith("_rate"):
            remedy = f"include it in {quote_label(table.get_heading(other_role))}"
    elif role == "terminated" and _NEGATED_FLAG.search(translate_heading(heading)):
        remedy = "add a terminated column that is 1 where an episode ends"
    elif role == "next_state" and _PREVIOUS_STATE.search(translate_heading(heading)):
        remedy = f"pass {format_option('columns', {'state': heading, 'next_state': table.get_heading('state')})}"
        role = "the state before the action"
    elif role == "duration" and is_log and "time" not in table:
        remedy += f"; if it has timestamps, {format_option('time', heading)}"
    if "metric" in table.schema.roles and not is_log:
        remedy += f"; to report it as a metric, pass {format_option('columns', {'metric': heading})}"
    return (
        f"the column {quote_label(heading)} might mean {role}: if so, {remedy}; "
        f"if it is unrelated, pass {format_ignore_option(heading)}"
    )


def _is_role_open(table: Table, role: str) -> bool:
    """Return whether a column with `role` could change the result."""
    if role not in table.schema.roles:
        return False
    if role in PAYOFF_ROLES:  # payoffs add up, so a second one matters unless the user has chosen
        return role not in table.explicit_roles
    if role in (*_WEIGHT_ROLES, "count") and any(map(table.__contains__, _WEIGHT_ROLES)):
        return False
    return role not in table


def _do_cells_fit_role(table: Table, column: Column, role: str, is_log: bool) -> bool:
    cells = column.head(SAMPLE_ROW_COUNT).factorized[1]
    if role in ("terminated", "truncated"):
        cells = cells or column.factorized[1]  # a rare flag may be blank in most rows
        return bool(cells) and all(str(cell).lower() in FLAG_VALUES for cell in cells)
    if role == "next_state":
        return is_log and len(cells) > 1 and 2 * _count_states(table, column) > len(cells)
    if not cells:
        return bool(column.factorized[1])
    sample = sample_numbers(column)
    if role == "duration":
        is_named = any(word in translate_heading(column.heading) for word in ("duration", "sojourn"))
        if is_named or hasattr(cells[0], "total_seconds"):
            return True
        return sample is not None and not (is_log and _is_clock(table, column))
    if role == "count" and sample is not None:
        if "next_state" not in table or are_row_numbers(sample):
            return False
        # "alarm count" is a measurement unless the rows are aggregated. "n" is doubtful in any table.
        return bool(re.fullmatch(COUNT_WORD, translate_heading(column.heading))) or _is_aggregated(table)
    identified = identify_role(column.heading)
    return sample is not None or bool(identified and identified.role == role)


def are_row_numbers(values: Floats) -> bool:
    return len(values) >= MIN_NUMBERED_ROWS and bool((np.diff(values) == 1).all())


def _is_clock(table: Table, column: Column) -> bool:
    """Return whether a numeric column has a trend, in the table or within the groups of another column."""
    values = sample_numbers(column)
    if values is None or len(np.unique(values)) < min(MIN_CLOCK_VALUES, len(values)):
        return False
    group_columns = [*table.unassigned_columns, *table.columns.get("group_by", ()), *table.columns.get("episode", ())]
    groupings = [other.head(len(values)).factorized[0] for other in group_columns if other is not column]
    for groups in (np.zeros(len(values), int), *groupings):
        order = np.argsort(groups, kind="stable")
        steps = np.diff(values[order])[np.diff(groups[order]) == 0]
        rare_count, frequent_count = sorted([(steps < 0).sum(), (steps > 0).sum()])
        if frequent_count > MIN_CLOCK_TREND * rare_count and (groups.max() == 0 or 2 * frequent_count > len(values)):
            return True
    return False


def _is_aggregated(table: Table) -> bool:
    """Return whether most of the first rows are distinct transitions."""
    columns = [column for role in ("state", "action", "next_state") for column in table.columns[role]]
    codes, first_rows = factorize_rows([column.head(SAMPLE_ROW_COUNT).factorized[0] for column in columns])
    return 2 * len(first_rows) > len(codes)
