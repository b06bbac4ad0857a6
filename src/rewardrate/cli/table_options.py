"""The options for reading models, logs and policies, which several commands share."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from rewardrate.errors import InputError

Options = dict[str, Any]  # keyword arguments of a reader, without those that the user did not give
Command = Callable[..., None]


def _parse_columns(_context: object, _parameter: object, assignments: tuple[str, ...]) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    for assignment in assignments:
        role, _, heading = assignment.partition("=")
        if not role or not heading:
            raise click.BadParameter(f"expected ROLE=HEADING, such as cost=price, not {assignment!r}.")
        columns.setdefault(role, []).append(heading)
    return columns


def _parse_bins(_context: object, _parameter: object, assignments: tuple[str, ...]) -> object:
    bins: dict[str, object] = {}
    for assignment in assignments:
        heading, _, text = assignment.rpartition("=")
        if heading in bins or (not heading and len(assignments) > 1):
            raise click.BadParameter("give one value for all columns, or HEADING=... once for each.")
        try:
            bins[heading] = (
                click.IntRange(min=2)(text) if text.isdigit() else list(map(float, text.removesuffix(",").split(",")))
            )
        except ValueError:
            raise click.BadParameter(f"expected a number of bins, or edges such as 2.5,7, not {text!r}.") from None
    return bins.get("", bins)


# By the reader's parameter name: the option's name and its click settings.
_TABLE_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "columns": (
        "column",
        {
            "metavar": "ROLE=HEADING",
            "multiple": True,
            "callback": _parse_columns,
            "help": "Read a column in a role, such as cost=price. Repeat a role for a state of several columns.",
        },
    ),
    "ignore_columns": ("ignore-column", {"metavar": "HEADING", "multiple": True, "help": "Do not read this column."}),
    "encoding": ("encoding", {"metavar": "NAME", "help": "The encoding of a text file, such as cp1252."}),
    "decimal": ("decimal", {"type": click.Choice([".", ","]), "help": "The decimal mark, where it is ambiguous."}),
    "sheet": ("sheet", {"metavar": "NAME", "help": "The sheet of a workbook."}),
    "distinct_labels": ("distinct-labels", {"is_flag": True, "help": "Labels such as worn and Worn are different."}),
}
_LOG_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "group_by": (
        "group-by",
        {"metavar": "HEADING", "multiple": True, "help": "A column that identifies a log's unit, such as a machine."},
    ),
    "time": ("time", {"metavar": "HEADING", "help": "The column that orders a log's rows and gives their durations."}),
    "time_format": ("time-format", {"metavar": "FORMAT", "help": "The format of timestamps, such as %d/%m/%Y."}),
    "time_unit": ("time-unit", {"metavar": "UNIT", "help": "The unit of durations between timestamps, such as hour."}),
    "bins": (
        "bins",
        {
            "metavar": "[HEADING=]N|EDGE,...",
            "multiple": True,
            "callback": _parse_bins,
            "help": "Group a log's numeric state into N equally populated bins, or at these edges.",
        },
    ),
}

# The option names that differ from the reader's messages: `run` has its own --bins, and `evaluate` reads two files.
RUN_OPTION_NAMES = {"bins": "state-bins"}
POLICY_OPTION_NAMES = {name: f"policy-{name}" for name, _ in _TABLE_OPTIONS.values()}


def add_read_options(renamed: dict[str, str] | None = None) -> Callable[[Command], Command]:
    """Return a decorator that adds the options of a model or log, as the command's argument `read_options`."""
    return add_option_group("read_options", _TABLE_OPTIONS | _LOG_OPTIONS, renamed)


def add_policy_options() -> Callable[[Command], Command]:
    """Return a decorator that adds the options of a policy file, as the command's argument `policy_options`."""
    declarations = {
        parameter: (name, settings | {"help": f"Like --{name}, for the policy."})
        for parameter, (name, settings) in _TABLE_OPTIONS.items()
    }
    return add_option_group("policy_options", declarations, POLICY_OPTION_NAMES)


def add_option_group(
    argument_name: str, declarations: dict[str, tuple[str, dict[str, Any]]], renamed: dict[str, str] | None = None
) -> Callable[[Command], Command]:
    """Return a decorator that adds options, and passes those that were given as one dict, `argument_name`."""

    def add_options(command: Command) -> Command:
        @functools.wraps(command)
        def collect_options(**arguments: Any) -> None:
            values = {parameter: arguments.pop(f"{argument_name}_{parameter}") for parameter in declarations}
            options = {parameter: value for parameter, value in values.items() if value or type(value) in (int, float)}
            command(**arguments, **{argument_name: options})

        for parameter, (name, settings) in reversed(declarations.items()):
            flag = f"--{(renamed or {}).get(name, name)}"
            click.option(flag, f"{argument_name}_{parameter}", **settings)(collect_options)
        return collect_options

    return add_options


@contextmanager
def rename_options_in_errors(renamed: dict[str, str]) -> Iterator[None]:
    """Make the remedy in a reader's InputError use the command's option names."""
    try:
        yield
    except InputError as error:
        pattern = rf"(?<=[( ]--)({'|'.join(renamed)})(?=[ )])"
        raise InputError(re.sub(pattern, lambda match: renamed[match[0]], str(error))) from None
