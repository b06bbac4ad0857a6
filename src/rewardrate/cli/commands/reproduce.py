from pathlib import Path

import click

from rewardrate.cli import arguments


@click.command()
@click.argument("figures", nargs=-1, metavar="[FIGURE ...]")
@click.option(
    "--out",
    "output_directory",
    type=arguments.PATH,
    metavar="DIR",
    required=True,
    help="Directory for the report and the runs. Pass the same one to resume.",
)
@click.option("--quick", is_flag=True, help="Use fewer runs and coarser grids.")
@click.option(
    "--full-buffer",
    is_flag=True,
    help="Beside DQN's stated batch of 64, train on the whole buffer in place of a batch of 1,024. Takes hours.",
)
@click.option("--faults", is_flag=True, help="Also find, for each claim, a faulty agent with which it fails.")
@arguments.workers_option
def reproduce(
    figures: tuple[str, ...], output_directory: Path, quick: bool, full_buffer: bool, faults: bool, workers: int | None
) -> None:
    """Reproduce the figures of Naik's dissertation, and test its claims.

    FIGURE is a chapter number or a name such as 5.4, B.1, table-5.1, section-4.4 or lecture. The default is all.

    Writes DIR/index.html and DIR/claims.json. For example: rewardrate reproduce 5.4 --out report
    """
    from rewardrate import dissertation

    reproduction = dissertation.reproduce(
        figures or None, output_directory, quick, full_buffer=full_buffer, faults=faults, workers=workers, progress=True
    )
    print(reproduction)
