"""Detecting a log whose time column has no role, but shows that the rows are out of order or unevenly spaced."""

import re

import numpy as np

from rewardrate.common.arrays import Bools, Floats
from rewardrate.errors import InputError
from rewardrate.mdp.io.logs.sequences import MAX_CALENDAR_RATIO
from rewardrate.mdp.io.tabular.columns import Column
from rewardrate.mdp.io.tabular.headings import translate_heading
from rewardrate.mdp.io.tabular.number_parsing import sample_numbers
from rewardrate.mdp.io.tabular.options import format_ignore_option, format_option
from rewardrate.mdp.io.tabular.table import Table
from rewardrate.mdp.io.tabular.time_parsing import is_numeric_time, list_timestamp_readings
from rewardrate.mdp.validation import quote_label

TESTED_ROW_COUNT = 50_000  # leading rows of the source that are tested
MIN_TIMESTAMP_TREND = 2  # how many times more often timestamps under an unknown heading move one way than the other

_TIME_HEADING = re.compile(
    r"(\w+ )?(time ?stamp|date ?time|date|time ?step)( \w+)?|\w+ed (at|on)"
    r"|(t|ts|time|step|period|year|quarter|month|week|day|hour|minute|second)( (no|number|index|utc))?"
)
_DATE = re.compile(r"\d[-./]\d\d?[-./]\d|\d[- ][A-Za-z]{3,9}[- ]\d|[A-Za-z] \d\d?, \d{4}")
# The values after which a calendar field restarts at 0 or 1.
_LAST_CALENDAR_VALUES = {
    "quarter": (4,),
    "month": (12,),
    "week": (52, 53),
    "day": (6, 7, 28, 29, 30, 31, 365, 366),
    "hour": (23, 24),
    "minute": (59,),
    "second": (59,),
}


def check_time_order(table: Table, is_linked: Bools) -> None:
    """Raise InputError if a linked row's time is later than the next row's, in a table whose time is not named."""
    sample = np.flatnonzero(table.rows < TESTED_ROW_COUNT)
    changes = compute_time_changes(table.take(sample))
    # The month decreases when the year increases.
    is_advancing = np.logical_or.reduce([steps > 0 for steps in changes.values()])
    for column, steps in changes.items():
        is_reversed = (steps < 0) & ~is_advancing & is_linked[sample[:-1]] & (np.diff(sample) == 1)
        heading = column.heading.strip()
        reason = (
            f"is followed by an earlier time; sort the rows with {format_option('time', heading)}, and name any unit "
            f"column with {format_option('group_by', 'HEADING')}; if they are in order, pass "
            f"{format_ignore_option(heading)}"
        )
        table.take(sample).check_cells(is_reversed, column, reason)


def check_even_spacing(table: Table, rate_role: str) -> None:
    """Raise InputError if the payoff per unit of time in `rate_role` would weight rows of unequal durations equally."""
    changes = compute_time_changes(table.take(table.rows < TESTED_ROW_COUNT))
    intervals = {column: steps[steps > 0] for column, steps in changes.items() if (steps > 0).any()}
    if intervals and all(steps.max() > MAX_CALENDAR_RATIO * steps.min() for steps in intervals.values()):
        heading = next(iter(intervals)).heading.strip()
        raise InputError(
            f"the column {quote_label(table.get_heading(rate_role))} is per unit of time, and {quote_label(heading)} "
            f"is unevenly spaced: to weight rows by their durations, pass {format_option('time', heading)}; "
            f"to weight them equally, pass {format_ignore_option(heading)}"
        )


def compute_time_changes(table: Table) -> dict[Column, Floats]:
    """Return the change from each row to the next in each unassigned time column. A calendar field's restart is 1."""
    changes = {}
    for column in table.unassigned_columns:
        if not (readings := [times[table.rows] for times in _read_times(column.head(TESTED_ROW_COUNT))]):
            continue
        times = min(readings, key=lambda times: (np.isnan(times).sum(), (np.diff(times) < 0).sum()))
        steps = np.diff(times)
        rare_count, frequent_count = sorted([(steps < 0).sum(), (steps > 0).sum()])
        if is_time_column(column) or frequent_count > MIN_TIMESTAMP_TREND * rare_count:
            last_values = _LAST_CALENDAR_VALUES.get(translate_heading(column.heading).partition(" ")[0], ())
            changes[column] = np.where(np.isin(times[:-1], last_values) & np.isin(times[1:], (0, 1)), 1, steps)
    return changes


def is_time_column(column: Column) -> bool:
    return bool(_TIME_HEADING.fullmatch(translate_heading(column.heading)))


def _read_times(column: Column) -> list[Floats]:
    """Return the possible readings of `column` as times. Its heading or its first cell must suggest them."""
    if not (is_time_column(column) or _DATE.search(str(column.get_cell(0)))):
        return []
    if is_numeric_time(column) and (values := sample_numbers(column, TESTED_ROW_COUNT)) is not None:
        return [values]
    return list(list_timestamp_readings(column).values())
