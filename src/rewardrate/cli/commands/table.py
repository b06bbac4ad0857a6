from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from rewardrate.cli import arguments, result_options

if TYPE_CHECKING:
    from rewardrate.experiments.results.markup import MarkupFormat


@click.command(short_help="Print stored results as text, Markdown or LaTeX.")
@result_options.directory_argument
@result_options.selection_argument
@result_options.last_option
@result_options.markup_option
@arguments.json_option
def table(
    directory: Path, assignments: tuple[str, ...], last: float | None, markup: MarkupFormat | None, as_json: bool
) -> None:
    """Print the metrics of stored settings, in a table for each task and agent.

    DIR is the --out directory of run or sweep. NAME=VALUE selects settings by task, agent or any parameter.

    For example: rewardrate table results agent=q-learning --last 0.1 --format markdown
    """
    result_options.check_output_format(markup, as_json)
    result_options.print_report(result_options.load_selection(directory, assignments, last), markup, as_json)
