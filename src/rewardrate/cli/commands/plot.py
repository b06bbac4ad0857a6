import sys
from pathlib import Path
from typing import Any

import click

from rewardrate.cli import arguments, report_options, result_options
from rewardrate.errors import InputError


@click.command(short_help="Plot stored results.")
@result_options.directory_argument
@result_options.selection_argument
@click.option("--kind", help="curves, study, policy or animation.  [default: the first three]")
@click.option("--metric", help="The metric on the y-axis.  [default: rmsve where measured, otherwise reward]")
@click.option("--x", metavar="NAME", help="The parameter on the x-axis of a study, or a policy's state variable.")
@click.option("--y", metavar="NAME", help="The state variable on the y-axis of a policy.")
@click.option("--at", **report_options.AT_OPTION)
@click.option(
    "--by", metavar="NAME[,NAME...]", help="Draw one line per value, with the other parameters at their best values."
)
@click.option(
    "--facet",
    metavar="NAME[,NAME...]",
    help="Draw one panel per value: of curves, such as per task, or of a policy, per value of a state variable.",
)
@result_options.last_option
@click.option("--window", type=int, metavar="N", help="Average curves over this many steps.")
@click.option("--unshift", is_flag=True, help="Subtract task.shift from the rates.")
@click.option(
    "--out", "output_path", type=arguments.PATH, help="A directory, or a file for one plot.  [default: DIR/plots]"
)
@click.option("--format", "file_format", default="png", help="png, svg or pdf.")
def plot(
    directory: Path,
    assignments: tuple[str, ...],
    by: str | None,
    facet: str | None,
    y: str | None,
    at: dict[str, int],
    last: float | None,
    output_path: Path | None,
    file_format: str,
    **other_options: Any,
) -> None:
    """Plot stored results: learning curves, parameter studies, policy maps or an animation.

    DIR is the --out directory of run or sweep. NAME=VALUE selects settings by task, agent or any parameter.

    For example: rewardrate plot results agent=q-learning --kind study --x alpha --by gamma --out study.pdf
    """
    from rewardrate.plots.export import PlotOptions, save_default_plots
    from rewardrate.plots.policy_slices import Selection

    result = result_options.load_selection(directory, assignments, last)
    for note in result.notes:
        print(f"note: {note}", file=sys.stderr)
    if other_options["kind"] == "policy":
        facets = report_options.parse_facets([facet] if facet else [])
        other_options |= {"x": None, "selection": Selection(other_options["x"], y, at or None, facets or None)}
        facet = None
    elif y or at:
        raise InputError("--y and --at select the state variables of a policy; add --kind policy")
    options = PlotOptions(by=by.split(",") if by else None, facet=facet.split(",") if facet else (), **other_options)
    for path in save_default_plots(result, options, output_path or directory / "plots", file_format):
        print(path, flush=True)
