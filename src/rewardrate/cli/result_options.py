"""The arguments and options of the commands that read stored results."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rewardrate.cli import arguments, output
from rewardrate.errors import InputError

if TYPE_CHECKING:
    from rewardrate.experiments import Aggregate, Result, Study
    from rewardrate.experiments.results.markup import MarkupFormat

directory_argument = click.argument("directory", type=arguments.PATH, metavar="DIR")
selection_argument = click.argument("assignments", nargs=-1, metavar="[NAME=VALUE[,VALUE...] ...]")
last_option = click.option(
    "--last", type=float, metavar="FRACTION", help="Score each run by this last fraction of its steps, such as 0.1."
)
markup_option = click.option(
    "--format", "markup", type=click.Choice(["text", "markdown", "latex"]), help="The tables' format.  [default: text]"
)


def load_selection(directory: Path, assignments: Sequence[str], last: float | None) -> Result:
    """Return the stored settings that `assignments` select, in the version that was run last."""
    from rewardrate.experiments import load

    result = load(directory).among(arguments.parse_grid(assignments)).select_latest_versions()
    return result if last is None else result.score_last(last)


def check_last_fraction(last: float | None, studies: Sequence[Study]) -> None:
    """Raise InputError before any run starts if --last does not fit the bins of a study."""
    from rewardrate.experiments.results.last_part import count_last_steps

    if last is not None:
        for config in (study.create_run_config() for study in studies):
            count_last_steps(last, config.steps, config.bins)


def check_output_format(markup: MarkupFormat | None, as_json: bool) -> None:
    if markup and as_json:
        raise InputError(f"--format {markup} cannot be combined with --json; omit one of them")


def print_report(report: Result | Aggregate, markup: MarkupFormat | None, as_json: bool) -> None:
    if as_json:
        output.print_json(report.to_dict())
    else:
        print(report.format_tables(markup or "text"))
