from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rewardrate.cli import arguments, result_options
from rewardrate.errors import InputError

if TYPE_CHECKING:
    from rewardrate.experiments.results.markup import MarkupFormat


@click.command(short_help="Aggregate stored results across tasks.")
@result_options.directory_argument
@result_options.selection_argument
@click.option("--metric", help="The metric to score.  [default: rmsve where measured, otherwise reward]")
@result_options.last_option
@click.option("--by", default="agent", metavar="NAME[,NAME...]", help="What defines the rows.  [default: agent]")
@click.option("--per-task", is_flag=True, help="Select a setting for each task, instead of one for all tasks.")
@click.option("--fresh-runs", type=int, metavar="K", help="Select on all stored runs, and report K new ones.")
@click.option("--normalize/--no-normalize", default=True, help="Whether to normalize scores.  [default: normalize]")
@click.option(
    "--reference", "references", multiple=True, metavar="TASK=LOW:HIGH", help="The values that score 0 and 1 on a task."
)
@click.option("--minimize/--maximize", default=None, help="The better direction of a task's or agent's own metric.")
@click.option("--level", default=0.95, help="The confidence level.  [default: 0.95]")
@result_options.markup_option
@arguments.json_option
@click.option("--plots", "plot_directory", type=arguments.PATH, metavar="DIR", help="Plot intervals and profiles here.")
@click.option("--plot-format", type=click.Choice(["png", "svg", "pdf"]), help="The plots' format.  [default: png]")
def aggregate(
    directory: Path,
    assignments: tuple[str, ...],
    last: float | None,
    by: str,
    references: tuple[str, ...],
    markup: MarkupFormat | None,
    as_json: bool,
    plot_directory: Path | None,
    plot_format: str | None,
    **other_options: Any,
) -> None:
    """Print each agent's normalized scores across tasks, and their interquartile mean with a bootstrap interval.

    DIR is the --out directory of run or sweep. NAME=VALUE selects settings by task, agent or any parameter. A random
    policy scores 0 and the optimum 1. If an agent has several settings, half the runs select one, and the others are
    reported.

    For example: rewardrate aggregate results --last 0.1 --format latex --plots figures
    """
    result_options.check_output_format(markup, as_json)
    if plot_format and not plot_directory:
        raise InputError(f"--plot-format {plot_format} has no effect without --plots DIR")
    result = result_options.load_selection(directory, assignments, last)
    scores = result.aggregate(by=by.split(","), references=_parse_references(references), **other_options)
    result_options.print_report(scores, markup, as_json)
    if plot_directory:
        from rewardrate.plots.export import save_aggregate_plots

        for path in save_aggregate_plots(scores, plot_directory, plot_format or "png"):
            print(path, file=sys.stderr)  # standard output holds only the report, so that it can be redirected


def _parse_references(assignments: Sequence[str]) -> dict[str, Any]:
    from rewardrate.common.parameter_syntax import parse_value

    references = {}
    for assignment in assignments:
        task, _, values = assignment.rpartition("=")
        if not task or task in references:
            raise InputError(f"expected one --reference TASK=LOW:HIGH for each task, not '{assignment}'")
        references[task] = parse_value(values)
    return references
