"""Detecting a log whose consecutive rows are not consecutive steps: it mixes units."""

import math
import re
from typing import NamedTuple

import numpy as np

from rewardrate.common.arrays import Bools, Ints
from rewardrate.errors import InputError
from rewardrate.mdp.io.logs.time_checks import TESTED_ROW_COUNT, compute_time_changes, is_time_column
from rewardrate.mdp.io.tabular.codes import factorize_rows
from rewardrate.mdp.io.tabular.headings import translate_heading
from rewardrate.mdp.io.tabular.options import format_ignore_option, format_option
from rewardrate.mdp.io.tabular.table import Table
from rewardrate.mdp.validation import quote_label

MIN_SHIFTED_FRACTION = 0.95  # of the rows at a change of unit whose next_state is the next row's state
MIN_UNIT_CHANGES = 5  # fewer could match the next row's state by coincidence
MIN_LOG_LIKELIHOOD_GAIN, MIN_GAIN_STANDARD_ERRORS = 10, 4  # the threshold of `_predicts_better_by_unit` is their sum
MIN_PANEL_FRACTION = 0.5  # of the combinations of a time and a unit that have a row
MAX_STATE_INFORMATION = 0.3  # the fraction of a unit column's entropy that the state and action may explain

_UNIT_HEADING = re.compile(
    r"(unit|machine|asset|equipment|device|vehicle|truck|bus|aircraft|engine|pump|turbine|motor|robot|component|site"
    r"|plant|line|store|serial|sku|patient|subject|entity|run|seed|env|replication|trial)"
    r" ?(id|no|nr|num|number|name|tag|code|index)?|id"
)
_SUBPERIOD_HEADING = re.compile(r"\b(shift|schicht|poste|turno|time|slot|seq|sequence)\b")  # orders one date's rows


class Steps(NamedTuple):
    """Rows in the order in which they would be linked. `is_linked` is whether the next row would continue a row."""

    state: Ints
    action: Ints
    next_state: Ints | None
    is_linked: Bools

    def take(self, indices: Ints) -> "Steps":
        """Return some rows, of which the last is not linked."""
        next_state = None if self.next_state is None else self.next_state[indices]
        is_linked = self.is_linked[indices] & (np.diff(indices, append=-1) == 1)
        return Steps(self.state[indices], self.action[indices], next_state, is_linked)


def check_unit_columns(table: Table, steps: Steps) -> None:
    """Raise InputError if a column without a role identifies units, and the steps link one unit to another."""
    sample = np.flatnonzero(table.rows < TESTED_ROW_COUNT)
    for column in table.unassigned_columns if len(sample) else ():
        heading = column.heading.strip()
        is_named = bool(_UNIT_HEADING.fullmatch(translate_heading(heading)))
        if steps.next_state is None and is_named:
            codes, values = column.factorized
            is_unit = len(values) < len(table) and (np.diff(codes[table.rows]) != 0)[steps.is_linked[:-1]].any()
        elif is_time_column(column):
            continue
        else:
            units = column.head(TESTED_ROW_COUNT).factorized[0][table.rows[sample]]
            is_unit = units.min() >= 0 and links_different_units(steps.take(sample), units, is_named)
        if is_unit:
            raise _make_unit_error(table, heading)


def check_simultaneous_rows(table: Table, is_linked: Bools) -> None:
    """Raise InputError if most linked rows share their time, and a column has each of its values once per time."""
    sample = np.flatnonzero(table.rows < TESTED_ROW_COUNT)
    table, is_linked = table.take(sample), is_linked[sample[:-1]]
    is_advancing = np.logical_or.reduce([steps > 0 for steps in compute_time_changes(table).values()])
    if 2 * (is_linked & ~is_advancing).sum() < is_linked.sum() or not is_advancing.any():
        return
    periods, keys = np.cumsum(np.append(0, is_advancing)), []
    for column in table.unassigned_columns:
        codes = column.head(TESTED_ROW_COUNT).factorized[0][table.rows]
        is_unique = len(factorize_rows([periods, codes])[1]) == len(table)
        if is_unique and len(table) > MIN_PANEL_FRACTION * (periods[-1] + 1) * (codes.max() + 1):
            keys.append(column.heading.strip())
    if keys and not any(_SUBPERIOD_HEADING.search(translate_heading(heading)) for heading in keys):
        raise _make_unit_error(table, keys[0])


def _make_unit_error(table: Table, heading: str) -> InputError:
    group_by = [*(other.heading for other in table.columns.get("group_by", ())), heading]
    subject = "next_state belongs" if "next_state" in table else "consecutive rows belong"
    return InputError(
        f"{subject} to different values of {quote_label(heading)}: if that column identifies a unit, pass "
        f"{format_option('group_by', group_by if group_by[1:] else heading)}; if all rows are one sequence, "
        f"pass {format_ignore_option(heading)}"
    )


def links_different_units(steps: Steps, units: Ints, is_known_unit: bool) -> bool:
    """Return whether `units` are separate processes, and a next state is taken from another unit's row."""
    crossings = np.flatnonzero((np.diff(units) != 0) & steps.is_linked[:-1])
    order = np.argsort(units, kind="stable")
    is_pair = (np.diff(units[order]) == 0) & steps.is_linked[order[:-1]]
    earlier, later = order[:-1][is_pair], order[1:][is_pair]
    if not len(crossings) or 2 * len(earlier) < steps.is_linked.sum():
        return False
    if steps.next_state is not None:
        if np.mean(steps.next_state[crossings] == steps.state[crossings + 1]) < MIN_SHIFTED_FRACTION:
            return False
        is_discontinuous = (steps.next_state[earlier] != steps.state[later]).any()
        if is_known_unit and is_discontinuous and len(crossings) >= MIN_UNIT_CHANGES:
            return True
    return _predicts_better_by_unit(steps, units, earlier, later, len(crossings))


def _predicts_better_by_unit(steps: Steps, units: Ints, earlier: Ints, later: Ints, crossing_count: int) -> bool:
    """Compare the entropy of the next state given the pair, with links from `earlier` to `later` and in row order."""
    pairs = factorize_rows([steps.state, steps.action + 1])[0]
    unit_entropy = _compute_entropy(units)
    if unit_entropy + _compute_entropy(pairs) - _compute_entropy(units, pairs) > MAX_STATE_INFORMATION * unit_entropy:
        return False  # the column describes the state, so its groups would predict well in any log
    rows = np.flatnonzero(steps.is_linked[:-1])
    row_entropy = _compute_entropy(pairs[rows], steps.state[rows + 1]) - _compute_entropy(pairs[rows])
    grouped_entropy = _compute_entropy(pairs[earlier], steps.state[later]) - _compute_entropy(pairs[earlier])
    # The entropy of fewer links is underestimated more, by about one nat per distinct transition that they omit.
    bias = len(factorize_rows([pairs[rows], steps.state[rows + 1]])[1]) * (1 - len(earlier) / len(rows))
    threshold = MIN_LOG_LIKELIHOOD_GAIN + MIN_GAIN_STANDARD_ERRORS * math.sqrt(crossing_count)
    return (row_entropy - grouped_entropy) * len(earlier) - bias > threshold


def _compute_entropy(*columns: Ints) -> float:
    frequencies = np.bincount(factorize_rows(columns)[0]) / len(columns[0])
    return float(-(frequencies * np.log(frequencies)).sum())
