"""The reward, cost and duration columns of a model or log."""

import numpy as np

from rewardrate.common.arrays import Floats
from rewardrate.errors import InputError
from rewardrate.mdp.io.tabular.headings import find_time_unit
from rewardrate.mdp.io.tabular.options import format_ignore_option, format_option
from rewardrate.mdp.io.tabular.table import Table
from rewardrate.mdp.model import Objective
from rewardrate.mdp.validation import quote_label


def parse_payoffs(
    table: Table, duration: Floats | None = None, time_unit: str | None = None, *, can_forbid: bool = False
) -> tuple[Objective, Floats, Floats | None]:
    """Return the objective, each row's total reward or cost, and its duration or None.

    `duration`, in `time_unit`, is used if the table has no duration column. With `can_forbid`, a reward may be −inf
    and a cost inf.
    """
    objective = _find_objective(table)
    rate_role = f"{objective}_rate"
    if "duration" in table:
        duration, time_unit = table.parse_numbers("duration"), find_time_unit(table.get_heading("duration"))
        table.check_cells(duration < 0, "duration", "is negative")
    if rate_role not in table:
        return objective, _parse_or_zero(table, objective, can_forbid), duration
    heading = table.get_heading(rate_role)
    if objective in table and rate_role not in table.explicit_roles:  # it may be derived from the total
        raise InputError(
            f"if the column {quote_label(heading)} accrues per unit of time in addition to "
            f"{quote_label(table.get_heading(objective))}, pass {format_option('columns', {rate_role: heading})}; "
            f"if not, pass {format_ignore_option(heading)}"
        )
    check_time_unit(heading, time_unit)
    accrued_payoff = table.parse_numbers(rate_role) * (1 if duration is None else duration)
    return objective, accrued_payoff + _parse_or_zero(table, objective, can_forbid), duration


def parse_continuous_payoffs(table: Table) -> tuple[Objective, Floats, Floats]:
    """Return the objective, the payoff per transition and the payoff per unit of time."""
    table.select_role("rate", "duration")  # raises if both are present
    objective = _find_objective(table)
    if (rate_role := f"{objective}_rate") in table:
        check_time_unit(table.get_heading(rate_role), find_time_unit(table.get_heading("rate")))
    return objective, _parse_or_zero(table, objective, can_forbid=True), _parse_or_zero(table, rate_role)


def _find_objective(table: Table) -> Objective:
    roles = [f"{name}_rate" if f"{name}_rate" in table and name not in table else name for name in ("reward", "cost")]
    return "cost" if table.select_role(*roles).startswith("cost") else "reward"


def _parse_or_zero(table: Table, role: str, can_forbid: bool = False) -> Floats:
    if role not in table:
        return np.zeros(len(table))
    forbidding_payoff = np.inf if role == "cost" else -np.inf
    return table.parse_numbers(role, allowed_infinity=forbidding_payoff if can_forbid else np.nan)


def check_time_unit(heading: str, time_unit: str | None) -> None:
    if time_unit and (payoff_unit := find_time_unit(heading)) not in (None, time_unit):
        raise InputError(
            f"the column {quote_label(heading)} is per {payoff_unit}, but time is in {time_unit}s; convert one of them"
        )
