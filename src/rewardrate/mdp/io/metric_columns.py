"""The columns of a model's table that hold named metrics."""

import contextlib
from collections import Counter

from rewardrate.common.arrays import Floats
from rewardrate.errors import InputError
from rewardrate.mdp.io.payoffs import check_time_unit
from rewardrate.mdp.io.tabular.columns import Column
from rewardrate.mdp.io.tabular.headers import REPLACEMENT_CHARACTER
from rewardrate.mdp.io.tabular.headings import (
    METRIC_PREFIX,
    METRIC_ROLES,
    find_time_unit,
    is_metric_heading,
    is_per_time_heading,
)
from rewardrate.mdp.io.tabular.number_parsing import sample_numbers
from rewardrate.mdp.io.tabular.table import Table
from rewardrate.mdp.validation import quote_label


def assign_prefixed_metrics(table: Table) -> None:
    """Give the metric role to each column of numbers with a heading such as "metric:waiting time"."""
    for column in list(table.unassigned_columns):
        if _get_metric_name(column) != column.heading.strip() and sample_numbers(column) is not None:
            table.unassigned_columns.remove(column)
            table.columns.setdefault("metric", []).append(column)


def parse_metrics(table: Table) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """Return the metrics that are amounts per outcome, and those that accrue per unit of time.

    A column without a role is one if every cell is a number, and stays ignored otherwise. Call this after the other
    numbers are parsed, so that such a column cannot change their decimal mark.
    """
    metrics: dict[str, dict[str, Floats]] = {role: {} for role in METRIC_ROLES}
    names = [_get_metric_name(column) for role in METRIC_ROLES for column in table.columns.get(role, ())]
    for name in (name for name, count in Counter(names).items() if count > 1):
        raise InputError(f"several columns hold the metric {quote_label(name)}; keep one")
    for role in METRIC_ROLES:
        for column in table.columns.get(role, ()):
            metrics[role][_get_metric_name(column)] = _parse_metric(table, column, role)
    for column in _list_candidates(table):
        role = "metric_rate" if is_per_time_heading(column.heading) else "metric"
        if (name := column.heading.strip()) not in names:
            with contextlib.suppress(InputError):
                metrics[role][name] = _parse_metric(table, column, role)
                table.columns.setdefault(role, []).append(column)
    return metrics["metric"], metrics["metric_rate"]


def _get_metric_name(column: Column) -> str:
    heading = column.heading.strip()
    has_prefix = heading.lower().startswith(METRIC_PREFIX)
    return heading[len(METRIC_PREFIX) :].strip() or heading if has_prefix else heading


def _list_candidates(table: Table) -> list[Column]:
    """Return the unassigned columns of numbers, except the fields of a state, such as stock beside next_stock."""
    counts = Counter(table.header)
    fields = {heading for name in counts if f"next_{name}" in counts for heading in (name, f"next_{name}")}
    return [
        column
        for column in table.unassigned_columns
        if counts[heading := column.heading.strip()] == 1
        and heading not in fields
        and REPLACEMENT_CHARACTER not in heading
        and is_metric_heading(heading)
        and sample_numbers(column) is not None
    ]


def _parse_metric(table: Table, column: Column, role: str) -> Floats:
    if role == "metric_rate":
        for time_role in filter(table.__contains__, ("duration", "rate")):
            check_time_unit(column.heading.strip(), find_time_unit(table.get_heading(time_role)))
    table.parse_all_numbers([column], dash_is_zero=True)
    return table.parse_numbers(column)
