"""Collects the panels, table and claims of one figure into a section of the report."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rewardrate import plots
from rewardrate.common.parameters import Parameterized
from rewardrate.dissertation.claims import (
    COMPARISON_STATEMENTS,
    Claim,
    ClaimSource,
    Criterion,
    ReferenceValues,
    evaluate_criterion,
    expect_near,
)
from rewardrate.dissertation.faults import Params
from rewardrate.dissertation.notation import format_parameters
from rewardrate.dissertation.scores import Scores
from rewardrate.dissertation.study_runner import StudyRunner, get_grid
from rewardrate.experiments import Result, Study
from rewardrate.plots import style

_PANEL_WIDTH_INCHES, _PANEL_HEIGHT_INCHES = 3.6, 3.1
_MIN_WIDTH_IN_PANELS, _MIN_HEIGHT_IN_PANELS = 1.5, 1.15  # enlarges figures of one column or row
_LEGEND_WIDTH_INCHES, _LEGEND_HEIGHT_INCHES = 1.2, 0.6
_REPORT_DPI = 110


@dataclass
class Section:
    """The report's data for one figure.

    Attributes:
        study_rows: For each study, its agent and task, its grid, and "runs × steps".
        skip_reasons: The reasons why invalid combinations of parameters were skipped.
        notes: The notes of the results.
        table: A header, followed by rows.
    """

    name: str
    title: str
    caption: str
    study_rows: list[tuple[str, str, str]] = field(default_factory=list)
    skip_reasons: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    table: list[Sequence[str]] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    png: bytes = b""


class SectionBuilder:
    """Builds `section`. Panels and claims are labeled with `batch`, the batch size of the current DQN results."""

    def __init__(self, section: Section, runner: StudyRunner) -> None:
        self.section, self.options, self._runner = section, runner.options, runner
        self.batch: int | None = None
        self.has_fault = runner.fault is not None  # if so, only the claims are used
        self._is_grid_reduced = False
        self._figure: Figure | None = None
        self._unused_panels: Iterator[Axes] = iter(())

    def create_panels(self, row_count: int, column_count: int, sharey: bool | Literal["row"] = "row") -> None:
        """Create a grid of panels, which later calls use in row-major order."""
        width = _PANEL_WIDTH_INCHES * max(column_count, _MIN_WIDTH_IN_PANELS)
        height = _PANEL_HEIGHT_INCHES * max(row_count, _MIN_HEIGHT_IN_PANELS)
        self._figure = Figure((width, height), layout="constrained")
        self._unused_panels = iter(self._figure.subplots(row_count, column_count, sharey=sharey, squeeze=False).flat)

    def get_next_panel(self) -> Axes:
        return next(self._unused_panels)

    def plot_curves(self, title: str, result: Result, metric: str = "reward", **options: Any) -> Axes:
        """Call `plots.learning_curves` on the next panel."""
        ax = self.get_next_panel()
        if not self.has_fault:
            plots.learning_curves(result, metric, ax=ax, **options)
        ax.set_title(self._format_title(title))
        return ax

    def plot_study(self, title: str, result: Result, metric: str = "reward", **options: Any) -> Axes:
        """Call `plots.parameter_study` on the next panel, with α on the x axis."""
        ax = self.get_next_panel()
        if not self.has_fault:
            plots.parameter_study(result, "alpha", metric, ax=ax, **options)
        ax.tick_params("x", labelsize="small")
        ax.set_title(self._format_title(title))
        return ax

    def set_table(self, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        self.section.table = [header, *rows]

    def add_claim(self, statement: str, quantity: str, scores: Scores, criterion: Criterion, **fields: Any) -> None:
        """Add a statement of the text, which holds if every cell of `scores` satisfies `criterion`.

        `fields` are further fields of `Claim`, such as `note`.
        """
        self._evaluate_claim(statement, "text", quantity, scores, criterion, fields)

    def add_comparison(
        self, source: ClaimSource, quantity: str, scores: Scores, criterion: Criterion, **fields: Any
    ) -> None:
        """Add a comparison of `scores` with reference values from `source`."""
        self._evaluate_claim(COMPARISON_STATEMENTS[source], source, quantity, scores, criterion, fields)

    def add_printed_comparison(
        self, quantity: str, scores: Scores, printed: ReferenceValues, tolerance: float, **fields: Any
    ) -> None:
        """Compare with values read from the printed figure. Unlike `add_comparison`, noise widens no tolerance."""
        difference, criterion = scores - printed.to_scores(), expect_near(0, tolerance)
        self.add_comparison("printed figure", f"{quantity}, minus the printed one", difference, criterion, **fields)

    def run_studies(self, *studies: Study) -> Result:
        """Return the settings of all `studies`, and add them to the section's table of settings."""
        results = self._runner.run_studies(studies)
        for declared_study, (study, result) in zip(studies, results.items(), strict=True):
            grid = get_grid(study)
            self._is_grid_reduced |= grid != get_grid(declared_study)
            agent, task = _format_component(result[0].agent, study.agent), _format_component(result[0].task, study.task)
            self.section.study_rows.append((f"{agent} on {task}", format_parameters(grid), _format_size(result)))
            self.section.skip_reasons += [re.split("[,:;]", reason)[0] for _, reason in result.skipped]
            self.section.notes += result.notes
        return Result([setting for result in results.values() for setting in result])

    def rerun_settings(self, result: Result, overrides: Params | None = None, *, steps: int, bins: int) -> Result:
        """Rerun the best settings of a grid with the same seeds, and `overrides` of their parameters."""
        reruns = self._runner.rerun_settings(result, overrides or {}, steps=steps, bins=bins)
        description = f"reruns of the {len(result)} best settings"
        self.section.study_rows.append((description, format_parameters(overrides or {}), _format_size(reruns)))
        return reruns

    def apply_fault(self, **params: Any) -> Params:
        """Return the parameters of an exact computation, after any fault has replaced them."""
        return self._runner.fault.apply_to(params) if self._runner.fault else params

    def finalize_section(self) -> Section:
        """Render the panels, if any, and return the section."""
        if self._figure is not None:
            _move_legends_outside(self._figure)
            for left, right in pairwise(self._figure.axes):
                if left.get_shared_y_axes().joined(left, right):
                    right.set_ylabel("")
            self.section.png = style.render_png(self._figure, dpi=_REPORT_DPI)
        return self.section

    def _format_title(self, title: str) -> str:
        return f"{title}\nbatch {self.batch:,}" if self.batch else title

    def _evaluate_claim(
        self, statement: str, source: ClaimSource, quantity: str, scores: Scores, criterion: Criterion, fields: Params
    ) -> None:
        fields = {"note": "", "batch": self.batch} | evaluate_criterion(scores, criterion) | fields
        # With few runs the tolerance is wide, so agreement with reference values is weak evidence.
        is_weak_agreement = isinstance(criterion, ReferenceValues) and fields["holds"] and fields["se"]
        if self._is_grid_reduced or (self.options.quick and is_weak_agreement):
            fields["decided"] = False
        self.section.claims.append(Claim(self.section.name, statement, source, quantity, **fields))


def _move_legends_outside(figure: Figure) -> None:
    """Use one legend to the right of the panels if it has the labels and colors of all, or else one below each."""
    legends = {ax: style.get_legend_handles(ax) for ax in figure.axes if ax.get_legend()}
    largest_legend: dict[str, Any] = max(legends.values(), key=len, default={})
    options: dict[str, Any] = {"frameon": False, "fontsize": "small"}
    if all(_get_label_colors(legend) <= _get_label_colors(largest_legend) for legend in legends.values()):
        for ax in legends:
            ax.legend_ = None
        if largest_legend:
            figure.set_figwidth(figure.get_figwidth() + _LEGEND_WIDTH_INCHES)
            figure.legend(largest_legend.values(), largest_legend, loc="outside right center", **options)
        return
    figure.set_figheight(figure.get_figheight() + _LEGEND_HEIGHT_INCHES)
    for ax, legend in legends.items():
        ax.legend(legend.values(), legend, loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=2, **options)


def _get_label_colors(legend: dict[str, Any]) -> set[tuple[str, str]]:
    return {(label, line.get_color()) for label, line in legend.items()}


def _format_component(name: str, component: object) -> str:
    """Return the `name` of a task or agent, followed by its parameters that differ from the defaults."""
    params = component.params if isinstance(component, Parameterized) else {}
    overrides = {key: value for key, value in params.items() if value != getattr(type(component), key)}
    return f"{name} ({format_parameters(overrides)})" if overrides else name


def _format_size(result: Result) -> str:
    return f"{result[0].runs} × {result[0].steps:,}"
