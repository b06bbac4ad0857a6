"""Parameter studies."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from numpy.typing import ArrayLike

from rewardrate.common.statistics import MeanEstimate
from rewardrate.errors import make_unknown_name_error
from rewardrate.experiments.results.formatting import describe_scored_steps
from rewardrate.experiments.results.metric_kinds import ERROR_METRICS, FINAL_METRICS
from rewardrate.experiments.results.result import Result
from rewardrate.experiments.results.selection import Configuration
from rewardrate.plots import style
from rewardrate.plots.series import (
    GroupBy,
    ReferenceRate,
    check_same_tasks,
    collect_samples,
    decorate_axes,
    draw_reference_line,
    filter_by_metric,
    format_series_label,
    get_reference_rate,
    get_shift_offset,
    resolve_grouping_names,
    select_configuration,
    split_into_series,
)

_MIN_TICK_SPACING = 1 / 7.5  # as a fraction of a logarithmic axis, so that tick labels do not overlap
_LOG_SCALE_ERROR_RATIO = 100  # errors that span a larger ratio get a logarithmic y axis
# The rows of divergence markers and the y margin reserved for them, as fractions of the axes' height.
_MARKER_ROW_OFFSET, _MARKER_ROW_SPACING = 0.03, 0.035
_BASE_Y_MARGIN, _Y_MARGIN_PER_ROW = 0.08, 0.04


def parameter_study(
    result: Result,
    x: str = "alpha",
    metric: str = "reward",
    *,
    by: GroupBy = None,
    unshift: bool = False,
    ax: Axes | None = None,
) -> Figure:
    """Plot a metric against one parameter, with bars of one standard error and a line at the exact optimum.

    A setting with a diverged run is marked by a cross: at the top for errors and costs, and otherwise at the bottom.

    Args:
        result: The settings to plot; see `Result.where`.
        x: The parameter. Its axis is logarithmic if that spaces its values more evenly.
        metric: Any of the settings' metrics.
        by: The parameters, `task` or `agent`, to group by, with one line per value; by default, all others that vary.
            A point is the mean over its tasks and seeds, at the best values of the agent's other parameters.
        unshift: Whether to subtract each task's `shift` from its rates.
        ax: The axes to draw on; by default, those of a new figure.
    """
    result = filter_by_metric(result, metric, "metrics")
    if not (settings := [setting for setting in result if x in setting.labels]):
        known_names = dict.fromkeys(name for setting in result for name in setting.labels)
        raise make_unknown_name_error("parameter", x, known_names)
    result = Result(settings)
    is_new_figure, ax = ax is None, style.get_or_create_axes(ax)
    positions = _configure_x_axis(ax, [setting.labels[x] for setting in result])
    is_lower_better = metric in ERROR_METRICS or result[0].objective == "cost"
    names = resolve_grouping_names(result, by, excluded_name=x)
    configurations, means, marker_row_count = list[Configuration](), list[float](), 0
    for series in split_into_series(result, names, ax):
        groups = {positions[repr(group[0].labels[x])]: group for group in series.settings.groups(x)}
        points = {position: select_configuration(groups[position], metric) for position in sorted(groups)}
        configurations += points.values()
        mean, se = np.transpose([_estimate_mean(point, metric, unshift) for point in points.values()])
        means += mean[~np.isnan(mean)].tolist()
        label, options = format_series_label(series, configurations[-1]), series.line_options
        ax.plot(list(points), mean, label=label, marker=series.marker, markersize=4.5, linewidth=1.5, **options)
        ax.vlines(list(points), mean - se, mean + se, color=options["color"], linewidth=1.2)
        if diverged_positions := [position for position, point in points.items() if point.diverged_fraction]:
            _draw_divergence_markers(ax, diverged_positions, options["color"], marker_row_count, at_top=is_lower_better)
            marker_row_count += 1
    check_same_tasks(configurations, result, [*names, x])
    _draw_reference_rates(ax, configurations, x, positions, metric, unshift)
    if marker_row_count:
        ax.plot([], [], "x", color=style.GRAY, label="diverged")
        ax.margins(y=_BASE_Y_MARGIN + _Y_MARGIN_PER_ROW * marker_row_count)
    if metric in ERROR_METRICS and means and 0 < _LOG_SCALE_ERROR_RATIO * min(means) < max(means):
        ax.set_yscale("log")
    ax.set_xlabel(style.format_parameter_name(x))
    figure = decorate_axes(ax, configurations, metric, unshift=unshift, is_new_figure=is_new_figure, error_style="bars")
    if metric not in FINAL_METRICS:
        ax.set_ylabel(ax.get_ylabel() + describe_scored_steps(settings))
    return figure


def _estimate_mean(configuration: Configuration, metric: str, unshift: bool) -> MeanEstimate:
    if configuration.diverged_fraction:
        return MeanEstimate(math.nan, math.nan)
    return MeanEstimate.from_samples(
        collect_samples(
            configuration, lambda setting: setting.samples(metric) - get_shift_offset(setting, metric, unshift)
        )
    )


def _configure_x_axis(ax: Axes, values: Sequence[Any]) -> dict[str, float]:
    """Set the scale and ticks, and return each value's x coordinate, keyed by `repr` as values may be unhashable."""
    unique_values = list({repr(value): value for value in values}.values())
    if not all(isinstance(value, int | float) and not isinstance(value, bool) for value in unique_values):
        ax.set_xticks(range(len(unique_values)), [style.format_parameter_value(value) for value in unique_values])
        return {repr(value): index for index, value in enumerate(unique_values)}
    ticks = sorted(set(unique_values))
    if len(ticks) > 2 and ticks[0] > 0 and _compute_gap_variation(np.log(ticks)) < _compute_gap_variation(ticks):
        ax.set_xscale("log")
        ax.xaxis.set_minor_locator(NullLocator())
        ticks = _select_log_ticks(ticks)
        ax.set_xticks(ticks, [_format_tick(tick) for tick in ticks])
    return {repr(value): value for value in unique_values}


def _compute_gap_variation(positions: ArrayLike) -> float:
    """Return the coefficient of variation of the gaps between sorted `positions`."""
    gaps = np.diff(positions)
    return float(gaps.std() / gaps.mean())


def _select_log_ticks(ticks: Sequence[float]) -> list[float]:
    selected_ticks, min_ratio = [ticks[0]], (ticks[-1] / ticks[0]) ** _MIN_TICK_SPACING
    for tick in ticks[1:]:
        if tick >= selected_ticks[-1] * min_ratio:
            selected_ticks.append(tick)
    return selected_ticks


def _format_tick(value: float) -> str:
    return f"1/{1 / value:g}" if value < 1 and math.log2(value).is_integer() else f"{value:.3g}"


def _draw_divergence_markers(ax: Axes, positions: Sequence[float], color: str, row_index: int, at_top: bool) -> None:
    offset = _MARKER_ROW_OFFSET + _MARKER_ROW_SPACING * row_index
    heights = [1 - offset if at_top else offset] * len(positions)
    ax.plot(positions, heights, "x", color=color, markeredgewidth=1.6, transform=ax.get_xaxis_transform())


def _draw_reference_rates(
    ax: Axes, configurations: Sequence[Configuration], x: str, positions: dict[str, float], metric: str, unshift: bool
) -> None:
    """Draw a horizontal line for an exact rate that applies at several values of `x`, and a dash for any other."""
    positions_by_reference: dict[ReferenceRate, set[float]] = {}
    for configuration in configurations:
        if reference := get_reference_rate(configuration, metric, unshift):
            positions_by_reference.setdefault(reference, set()).add(
                positions[repr(configuration.settings[0].labels[x])]
            )
    for reference, x_values in positions_by_reference.items():
        if len(x_values) > 1 or len(positions) == 1:
            draw_reference_line(ax, reference)
        else:
            label, rate = reference
            ax.plot(list(x_values), [rate], "_", color=style.GRAY, markersize=16, markeredgewidth=1.5, label=label)
