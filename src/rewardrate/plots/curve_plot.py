"""Learning curves."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from rewardrate.common.arrays import Floats, Ints
from rewardrate.common.parameters import Count, validate_parameter
from rewardrate.common.statistics import compute_mean_and_se
from rewardrate.errors import InputError
from rewardrate.experiments.results.labels import find_varying_names
from rewardrate.experiments.results.result import Result
from rewardrate.experiments.results.selection import Configuration
from rewardrate.experiments.results.setting import Setting
from rewardrate.plots import style
from rewardrate.plots.series import (
    GroupBy,
    Series,
    check_same_tasks,
    collect_samples,
    decorate_axes,
    draw_reference_line,
    filter_by_metric,
    find_distinguishing_names,
    format_series_label,
    format_title,
    format_y_label,
    get_reference_rate,
    get_shift_offset,
    resolve_grouping_names,
    select_configuration,
    split_into_series,
)

_MAX_PANEL_COUNT, _MAX_SINGLE_ROW_PANELS = 64, 3
_PANEL_WIDTH_INCHES, _PANEL_HEIGHT_INCHES = 3.4, 2.7


def learning_curves(
    result: Result | Setting,
    metric: str = "reward",
    *,
    by: GroupBy = None,
    facet: GroupBy = None,
    window: int | None = None,
    unshift: bool = False,
    ax: Axes | None = None,
) -> Figure:
    """Plot a metric against steps, with bands of one standard error and a line at the exact optimum.

    Diverged runs are excluded from the means and counted in the legend.

    Args:
        result: The settings to plot; see `Result.where`.
        metric: Any metric with a curve, such as "reward", "rmsve", or one that the task or agent records.
        by: The parameters, `task` or `agent`, to group by, with one line per value; by default, all that vary. A line
            is the mean over its group's tasks and seeds, at the best values of the agent's other parameters.
        facet: The parameters, `task` or `agent`, with one panel per value. A line has the same style in all panels.
        window: The length of a trailing moving average, in steps, rounded to a multiple of the bin length.
        unshift: Whether to subtract each task's `shift` from its rates.
        ax: The axes to draw on; by default, those of a new figure.
    """
    result = filter_by_metric(result, metric, "curves")
    if facet_names := [facet] if isinstance(facet, str) else list(facet or ()):
        if ax is not None:
            raise InputError(f"facet={facet!r} draws several axes, so it cannot be combined with ax; omit one of them")
        return _draw_facets(result, metric, by, facet_names, window, unshift)
    is_new_figure, ax = ax is None, style.get_or_create_axes(ax)
    names = resolve_grouping_names(result, by)
    x_limit = 0 if is_new_figure else ax.get_xlim()[1]
    configurations = _draw_curves(ax, list(split_into_series(result, names, ax)), metric, window, unshift)
    check_same_tasks(configurations, result, names)
    ax.set_xlim(0, max(x_limit, *(setting.steps for setting in result)))
    return decorate_axes(ax, configurations, metric, unshift=unshift, is_new_figure=is_new_figure, error_style="bands")


def _draw_facets(
    result: Result, metric: str, by: GroupBy, facet_names: list[str], window: int | None, unshift: bool
) -> Figure:
    panels = result.groups(*facet_names)
    if len(panels) > _MAX_PANEL_COUNT:
        raise InputError(
            f"facet={facet_names} gives {len(panels):,} panels, and the maximum is {_MAX_PANEL_COUNT}; "
            "select settings with where() or among()"
        )
    column_count = len(panels) if len(panels) <= _MAX_SINGLE_ROW_PANELS else math.ceil(math.sqrt(len(panels)))
    row_count = math.ceil(len(panels) / column_count)
    figure = style.create_figure(_PANEL_WIDTH_INCHES * column_count + 1, _PANEL_HEIGHT_INCHES * row_count + 0.5)
    axes = [figure.add_subplot(row_count, column_count, index + 1) for index in range(len(panels))]
    names = [name for name in resolve_grouping_names(result, by) if name not in facet_names]
    all_series, plotted = list(split_into_series(result, names, axes[0])), list[Configuration]()
    handles: dict[str, Any] = {series.label: Line2D([], [], **series.line_options) for series in all_series}
    for ax, panel in zip(axes, panels, strict=True):
        # The figure's legend names the series, so a panel's legend has only their details.
        members = set(panel)
        panel_series = [
            series._replace(settings=Result(settings), label="")
            for series in all_series
            if (settings := [setting for setting in series.settings if setting in members])
        ]
        plotted += (configurations := _draw_curves(ax, panel_series, metric, window, unshift))
        check_same_tasks(configurations, panel, names)
        lines = [line for line in ax.lines if line.get_gid() and not str(line.get_label()).startswith("_")]
        handles |= {str(line.get_label()): line for line in ax.lines if not line.get_gid()}
        if lines:
            ax.legend(handles=lines, frameon=False, fontsize="x-small")
        labels = {name: panel[0].labels[name] for name in facet_names if name in panel[0].labels}
        ax.set_title(style.format_legend_label(labels), loc="left", fontsize="medium")
        ax.set_ylabel(format_y_label(configurations, metric, unshift))
        ax.set_xlim(0, max(setting.steps for setting in panel))
        style.draw_grid(ax)
    if handles := {label: handle for label, handle in handles.items() if label}:
        style.add_figure_legend(figure, handles)
    figure.suptitle(format_title(plotted, "bands"), x=0.01, ha="left", fontsize="medium")
    return figure


def _draw_curves(
    ax: Axes, all_series: Sequence[Series], metric: str, window: int | None, unshift: bool
) -> list[Configuration]:
    """Draw the best configuration of each series, and return these configurations."""
    configurations = [select_configuration(series.settings, metric) for series in all_series]

    def compute_curves(setting: Setting) -> Floats:
        return _compute_moving_average(setting, metric, window) - get_shift_offset(setting, metric, unshift)

    for series, configuration in zip(all_series, configurations, strict=True):
        steps = _get_common_steps(configuration, metric)
        mean, se = compute_mean_and_se(collect_samples(configuration, compute_curves))
        label, color = _format_curve_label(series, configuration), series.line_options["color"]
        marker = series.marker if len(mean) == 1 else None
        ax.plot(steps, mean, label=label, linewidth=1.6, marker=marker, **series.line_options)
        ax.fill_between(steps, mean - se, mean + se, color=color, alpha=0.2, linewidth=0)
    for reference in dict.fromkeys(get_reference_rate(plotted, metric, unshift) for plotted in configurations):
        if reference is not None:
            draw_reference_line(ax, reference)
    ax.set_xlabel("steps")
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    return configurations


def _get_common_steps(configuration: Configuration, metric: str) -> Ints:
    first, *others = configuration.settings
    for other in others:
        if not np.array_equal(first.get_curve_steps(metric), other.get_curve_steps(metric)):
            name = "evaluate_every" if metric == "policy_rate" else "bins"
            raise InputError(
                f"one line cannot average curves with steps={first.steps}, {name}={getattr(first, name)} and with "
                f"steps={other.steps}, {name}={getattr(other, name)}; add the name that differs to `by`, or select "
                "with where()"
            )
    return first.get_curve_steps(metric)


def _format_curve_label(series: Series, best: Configuration) -> str:
    """Return the series' label, followed by the parameters of its `best` settings and the count of diverged runs."""
    details, labels, averaged_names = [], best.settings[0].labels, find_varying_names(best.settings)
    names = [name for name in find_distinguishing_names(series.settings) if name not in averaged_names]
    if best_labels := {name: labels[name] for name in names if name in labels}:
        details.append(f"best: {style.format_legend_label(best_labels)}")
    if diverged_count := sum(setting.diverged for setting in best.settings):
        details.append(f"{diverged_count} of {sum(setting.runs for setting in best.settings)} diverged")
    return format_series_label(series, best, *details)


def _compute_moving_average(setting: Setting, metric: str, window: int | None) -> Floats:
    """Return each run's trailing mean over `window` steps, weighted by time if steps have durations: (runs, bins)."""
    curves, bin_ends = setting.curves(metric), setting.get_curve_steps(metric)
    if window is None:
        return curves
    window_bin_count = round(validate_parameter("window", window, Count) * len(bin_ends) / setting.steps)
    if window_bin_count <= 1:
        return curves
    weights = setting.get_bin_weights(metric)[~setting.run_data.diverged]
    return _compute_moving_sum(curves * weights, window_bin_count) / _compute_moving_sum(weights, window_bin_count)


def _compute_moving_sum(values: Floats, width: int) -> Floats:
    sums = values.cumsum(axis=1)
    sums[:, width:] = sums[:, width:] - sums[:, :-width]
    return sums
