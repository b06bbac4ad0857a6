"""Reading a log from a table with one row per transition."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from rewardrate.common.arrays import Bools, Floats, Ints
from rewardrate.errors import InputError
from rewardrate.mdp.io.logs.options import LogOptions
from rewardrate.mdp.io.logs.transitions import parse_transitions
from rewardrate.mdp.io.model_table import parse_model
from rewardrate.mdp.io.payoffs import parse_payoffs
from rewardrate.mdp.io.tabular.ambiguity import check_unassigned_columns, unassign_unrelated_next_state
from rewardrate.mdp.io.tabular.codes import remove_unused_labels
from rewardrate.mdp.io.tabular.headers import Schema
from rewardrate.mdp.io.tabular.headings import METRIC_ROLES, PAYOFF_ROLES
from rewardrate.mdp.io.tabular.options import TableOptions, check_options, format_ignore_option, list_headings
from rewardrate.mdp.io.tabular.table import Source, Table, open_table
from rewardrate.mdp.model import MDP, Objective
from rewardrate.mdp.validation import quote_label

_MAX_MAGNITUDE = 1e100  # of a payoff or duration, whose third moment must be finite
_MODEL_ROLES = ("probability", "rate")
LOG_SCHEMA = Schema(
    "read_log",
    (("state",), ("action",), ("next_state",), PAYOFF_ROLES),
    optional_roles=("duration", "count", "terminated", "truncated", "episode"),
    foreign_roles=_MODEL_ROLES,
)
_MODEL_OR_LOG_SCHEMA = LOG_SCHEMA._replace(
    optional_roles=(*LOG_SCHEMA.optional_roles, *_MODEL_ROLES, *METRIC_ROLES), foreign_roles=()
)


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """Transitions in the order in which they were logged.

    `state`, `action` and `next_state` index the labels `states` and `actions`. As in an `MDP`, `reward` is always
    maximized: a cost log stores negated costs. `duration` is None if every step takes one unit of time.
    `count` is the number of identical transitions that each row stands for, or None if it is always 1.
    `ignored_columns` lists the headings of the source table that were not read.
    """

    states: Sequence[Hashable]
    actions: Sequence[Hashable]
    state: Ints
    action: Ints
    next_state: Ints
    reward: Floats
    duration: Floats | None = None
    objective: Objective = "reward"
    count: Ints | None = None
    ignored_columns: tuple[str, ...] = ()

    def select_rows(self, rows: Bools | Ints) -> Log:
        """Return the log of these rows, given as a mask or as indices.

        :meta private:
        """
        columns: dict[str, Any] = {
            name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **columns)

    def __len__(self) -> int:
        return len(self.state)

    def __repr__(self) -> str:
        return f"Log(rows={len(self):_}, states={len(self.states):_}, actions={len(self.actions):_}, {self.objective}s)"


def read_log(source: Source | Log, **options: Unpack[LogOptions]) -> Log:
    """Read a log from a CSV, TSV, Excel or Parquet file, or from a DataFrame.

    Each row is a transition: `state`, `action`, then `reward` or `cost`, and optionally `next_state`, `duration`,
    `count`, `episode` and the flags `terminated` and `truncated`. Without `next_state`, it is the state in the next
    row of the same unit.

    `group_by` names the columns that identify a unit, such as a machine. `time` names the column that orders its rows
    and gives their durations, with `time_format` and `time_unit` for timestamps. `bins` groups a numeric state: a
    number of bins, their edges, or either by heading. The other `options` are those of `read_mdp`.
    """
    if isinstance(source, Log):
        if options:
            raise InputError(f"{', '.join(options)} applies to a file or DataFrame, not to a Log that is already read")
        return source
    with _open_log_table(source, LOG_SCHEMA, options) as table:
        return _parse_log(table, options)


def read_model_or_log(source: Source, **options: Unpack[LogOptions]) -> MDP | Log:
    """Return a model if the table has a `probability` or `rate` column, and a log otherwise."""
    with _open_log_table(source, _MODEL_OR_LOG_SCHEMA, options) as table:
        if not any(role in table for role in _MODEL_ROLES):
            return _parse_log(table, options)
        check_options(options, TableOptions, "a model")
        return parse_model(table)


def _open_log_table(source: Source, schema: Schema, options: LogOptions) -> AbstractContextManager[Table]:
    check_options(options, LogOptions, "a log")
    group_by, time = list_headings(options.get("group_by")), list_headings(options.get("time"))
    return open_table(source, schema, options, group_by=group_by, time=time)


def _parse_log(table: Table, options: LogOptions) -> Log:
    for heading in (table.get_heading(role) for role in _MODEL_ROLES if role in table):
        raise InputError(
            f"the {quote_label(heading)} column makes this a model, which `solve` takes; "
            f"if it is a log, pass {format_ignore_option(heading)}"
        )
    for role in filter(table.__contains__, METRIC_ROLES):
        raise InputError(f"the role {role} in columns (--column) applies to a model, and this table is a log; omit it")
    unassign_unrelated_next_state(table)
    check_unassigned_columns(table, is_log=True)
    rows = parse_transitions(table, options)
    objective, payoff, duration = parse_payoffs(rows.table, *rows.durations)
    _check_magnitudes(rows.table, objective, payoff, np.empty(0) if duration is None else duration)
    states, (state, next_state) = remove_unused_labels(rows.states, rows.state, rows.next_state)
    actions, (action,) = remove_unused_labels(rows.actions, rows.action)
    reward = -payoff if objective == "cost" else payoff
    return Log(
        states, actions, state, action, next_state, reward, duration, objective, rows.count, table.ignored_headings
    )


def _check_magnitudes(table: Table, objective: Objective, payoff: Floats, duration: Floats) -> None:
    for name, values in ((objective, payoff), ("duration", duration)):
        for row in np.flatnonzero(abs(values) > _MAX_MAGNITUDE)[:1]:
            raise InputError(
                f"{table.format_row(row)}: the {name} {values[row]:g} exceeds {_MAX_MAGNITUDE:g} in magnitude, "
                "so its variance would overflow; use a larger unit"
            )
    for row in np.flatnonzero((duration > 0) & (duration < 1 / _MAX_MAGNITUDE))[:1]:
        raise InputError(
            f"{table.format_row(row)}: the duration {duration[row]:g} is below {1 / _MAX_MAGNITUDE:g}, so the "
            f"{objective} rate would overflow; write 0, or use a smaller unit"
        )
