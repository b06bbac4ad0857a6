from __future__ import annotations

import inspect
import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from rewardrate.cli import arguments, output
from rewardrate.errors import make_unknown_name_error

if TYPE_CHECKING:
    from rewardrate.common.parameters import Parameterized

_LINE_WIDTH, _NAME_WIDTH = 120, 26  # characters


@click.command("list")
@click.argument("name", required=False)
@arguments.json_option
def list_builtins(name: str | None, as_json: bool) -> None:
    """List the built-in tasks and agents, or describe one in full."""
    from rewardrate import agents, tasks

    groups: dict[str, Mapping[str, type[Parameterized]]] = {"tasks": tasks.catalogue(), "agents": agents.catalogue()}
    if name is not None:
        known_names = [known_name for classes in groups.values() for known_name in classes]
        if name not in known_names:
            raise make_unknown_name_error("task or agent", name, known_names)
        groups = {kind: {name: classes[name]} for kind, classes in groups.items() if name in classes}
    records = {
        kind: [_build_record(*item, "task." if kind == "tasks" else "", name is not None) for item in classes.items()]
        for kind, classes in groups.items()
    }
    if as_json:
        output.print_json(records)
    elif name is None:
        for kind, group in records.items():
            print(kind.title(), *map(_format_summary, group), sep="\n", end="\n\n")
        print("`rewardrate list NAME` describes one, with its parameters and their defaults.")
    else:
        (record,) = next(iter(records.values()))
        print(_format_details(record))


def _build_record(name: str, cls: type[Parameterized], parameter_prefix: str, in_full: bool) -> dict[str, Any]:
    from rewardrate.common.parameter_syntax import to_json_value

    docstrings = _collect_docstrings(cls)
    return {
        "name": name,
        "description": "\n\n".join(docstrings) if in_full else docstrings[0].splitlines()[0],
        "params": {parameter_prefix + key: to_json_value(getattr(cls, key)) for key in cls.parameters},
    }


def _collect_docstrings(cls: type[Parameterized]) -> list[str]:
    """Return the docstring of `cls` and, for an agent, of any base classes that document its inherited parameters."""
    from rewardrate.common.parameters import Parameterized
    from rewardrate.engine.agent import Agent

    bases = cls.__mro__[1:] if issubclass(cls, Agent) else ()
    owners = [cls, *(base for base in bases if issubclass(base, Parameterized) and base.parameters)]
    return [inspect.cleandoc(owner.__doc__) for owner in owners if owner.__doc__]


def _format_summary(record: dict[str, Any]) -> str:
    indent = f"  {record['name']:<{_NAME_WIDTH}} "
    return textwrap.fill(record["description"], _LINE_WIDTH, initial_indent=indent, subsequent_indent=" " * len(indent))


def _format_details(record: dict[str, Any]) -> str:
    from rewardrate.common.parameter_syntax import format_assignments

    defaults = textwrap.fill(f"Defaults: {format_assignments(record['params'])}", _LINE_WIDTH)
    return f"{record['description']}\n\n{defaults}"
