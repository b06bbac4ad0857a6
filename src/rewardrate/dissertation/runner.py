"""`reproduce`: resolves figure names, builds their sections in parallel, and writes the report."""

from __future__ import annotations

import os
import re
import sys
import textwrap
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from rewardrate.common.formatting import format_table
from rewardrate.common.parallel import get_core_count
from rewardrate.common.parameters import Count, validate_parameter
from rewardrate.dissertation.claims import Claim
from rewardrate.dissertation.registry import DQN_FIGURE_NAMES, FIGURE_GROUPS, FIGURE_NAMES
from rewardrate.dissertation.report import summarize_claims, write_report
from rewardrate.dissertation.section_builder import Section
from rewardrate.dissertation.study_runner import Options
from rewardrate.errors import InputError, make_unknown_name_error
from rewardrate.experiments import sweep
from rewardrate.experiments.execution.process_executor import create_process_pool

# In bytes. With its default limit, loky treats a large group's results as a memory leak and restarts the worker.
_WORKER_ENVIRONMENT = {"LOKY_MAX_MEMORY_LEAK_SIZE": "4e9"}
_NOTE_WIDTH = 120  # characters


@dataclass(frozen=True, repr=False)
class Reproduction:
    """The evaluated `claims` and the path of the HTML `page`. Its repr has the failed claims, notes and counts."""

    claims: list[Claim]
    page: Path
    quick: bool

    def __repr__(self) -> str:
        paragraphs = [*summarize_claims(self.claims, self.quick), f"Report: {self.page}"]
        if notes := [_format_note(claim) for claim in self.claims if claim.note]:
            paragraphs.insert(0, "\n".join(dict.fromkeys(notes)))
        if rows := [_format_claim_row(claim) for claim in self.claims if not claim.holds]:
            paragraphs.insert(0, format_table(("figure", "claim", "expected", "measured", ""), rows))
        return "\n\n".join(paragraphs)


def reproduce(
    figures: str | Iterable[str] | None = None,
    out: str | os.PathLike[str] = "report",
    quick: bool = False,
    *,
    full_buffer: bool = False,
    faults: bool = False,
    workers: int | None = None,
    progress: bool = False,
) -> Reproduction:
    """Reproduce the dissertation's figures, test its claims, and write `index.html` and `claims.json`.

    Args:
        figures: Names such as "5.4", "B.1", "table-5.1", "section-4.4" and "lecture", or a chapter number; by
            default, all figures.
        out: The output directory. Runs are stored in its `runs/` subdirectory, so repeating the call resumes them.
        quick: Whether to use fewer runs and reduced grids, which leaves many claims undecided.
        full_buffer: Whether DQN's second protocol is the author's, which trains on the whole buffer and takes hours,
            in place of a batch of 1,024.
        faults: Whether to test the claims again with faulty agents, and record a fault that makes each one fail.
        workers: The number of cores to use; by default, all.
        progress: Whether to report progress on standard error.

    Raises:
        InputError: If a figure name is unknown, or `full_buffer` applies to none of the figures, before any run starts.
    """
    start_time, output_directory = time.perf_counter(), Path(out)
    names = _resolve_figure_names(figures)
    if full_buffer and not set(names) & set(DQN_FIGURE_NAMES):
        raise InputError(
            f"full_buffer applies only to figures {', '.join(DQN_FIGURE_NAMES)}, and {', '.join(names)} "
            "includes none of them; select one, or omit it"
        )
    workers = validate_parameter("workers", get_core_count() if workers is None else workers, Count)
    output_directory.mkdir(parents=True, exist_ok=True)
    sections = _build_all_groups(
        names, output_directory / "runs", Options(quick, full_buffer, faults), workers, progress
    )
    sections.sort(key=lambda section: names.index(section.name))
    html_path = write_report(output_directory, sections, quick, time.perf_counter() - start_time)
    return Reproduction([claim for section in sections for claim in section.claims], html_path, quick)


def _format_claim_row(claim: Claim) -> tuple[str, ...]:
    statement = claim.claim if claim.source == "text" else f"{claim.claim}: {claim.quantity}"
    figure = f"{claim.figure}, batch {claim.batch:,}" if claim.batch else claim.figure
    return figure, statement, claim.expected, claim.measured, claim.verdict


def _format_note(claim: Claim) -> str:
    return textwrap.fill(f"note on {claim.figure}, “{claim.claim}”: {claim.note}", _NOTE_WIDTH, subsequent_indent="  ")


def _resolve_figure_names(figures: str | Iterable[str] | None) -> list[str]:
    """Return canonical names in the dissertation's order. Spellings such as "Table 5.1" and "Fig. b.1" are valid."""
    selected_names = set()
    for requested_name in [figures] if isinstance(figures, str | int | float) else figures or FIGURE_NAMES:
        key = _normalize_name(requested_name)
        if not (matches := [name for name in FIGURE_NAMES if key in (_normalize_name(name), _get_chapter(name))]):
            raise make_unknown_name_error("figure", requested_name, FIGURE_NAMES)
        selected_names.update(matches)
    return [name for name in FIGURE_NAMES if name in selected_names]


def _normalize_name(name: object) -> str:
    return re.sub(r"^fig(ure)?\.?|[\s_-]", "", str(name).lower())


def _get_chapter(figure_name: str) -> str:
    return figure_name.rpartition("-")[2].partition(".")[0].lower()


def _build_all_groups(
    figure_names: Sequence[str], runs_directory: Path, options: Options, workers: int, progress: bool
) -> list[Section]:
    """Build groups in concurrent processes where possible, because compilation and plotting are single-threaded."""
    group_names = [group.name for group in FIGURE_GROUPS if group.select_figures(figure_names).figures]
    build_group = partial(
        _build_group,
        figure_names=figure_names,
        runs_directory=runs_directory,
        options=options,
        workers=workers,
        progress=progress,
    )
    # Compilation and plotting dominate a quick reproduction, so it uses one process per core.
    if options.quick and (process_count := min(workers, len(group_names))) > 1:
        with create_process_pool(process_count, env=_WORKER_ENVIRONMENT) as pool:
            return [*chain(*pool.map(partial(build_group, workers=workers // process_count), group_names))]
    # Both processes use every core, which would exceed a smaller value of `workers`.
    if len(group_names) > 1 and workers >= get_core_count() > 1:
        if progress:
            print(f"in the background: {', '.join(group_names[1:])}", file=sys.stderr, flush=True)
        with create_process_pool(1, env=_WORKER_ENVIRONMENT) as pool:
            background_sections = pool.map(partial(build_group, progress=False), group_names[1:])
            return [*build_group(group_names[0]), *chain(*background_sections)]
    return [*chain(*map(build_group, group_names))]


def _build_group(
    group_name: str, figure_names: Sequence[str], runs_directory: Path, options: Options, workers: int, progress: bool
) -> list[Section]:
    group = next(group for group in FIGURE_GROUPS if group.name == group_name).select_figures(figure_names)
    if progress:
        print(f"{group_name}: {', '.join(figure.name for figure in group.figures)}", file=sys.stderr, flush=True)
    sweep_progress = None if progress and not options.quick else False
    run_sweep = partial(sweep, out=runs_directory / group_name, workers=workers, progress=sweep_progress)
    return group.build_sections(run_sweep, options)
