"""Plots of scores across tasks."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from rewardrate.errors import InputError
from rewardrate.experiments.results.aggregate import STATISTIC_HEADINGS, Aggregate
from rewardrate.experiments.results.result import Result
from rewardrate.plots import style
from rewardrate.plots.series import MAX_SERIES_COUNT

_PANEL_WIDTH_INCHES, _ROW_HEIGHT_INCHES, _MARGIN_INCHES = 2.2, 0.35, 1.3
_MAX_TICK_INTERVALS = 3


def aggregate_intervals(aggregate: Aggregate | Result) -> Figure:
    """Plot each agent's aggregate scores with their confidence intervals, in a panel per statistic.

    A `Result` is aggregated with the defaults of `Result.aggregate`.
    """
    aggregate = _resolve_aggregate(aggregate)
    row_names = list(aggregate)
    statistic_names = list(aggregate[row_names[0]])
    width = _PANEL_WIDTH_INCHES * len(statistic_names) + style.LEGEND_INCHES_PER_CHARACTER * max(map(len, row_names))
    figure = style.create_figure(width, _MARGIN_INCHES + _ROW_HEIGHT_INCHES * len(row_names))
    axes = figure.subplots(1, len(statistic_names), sharey=True)
    for ax, statistic_name in zip(axes, statistic_names, strict=True):
        for index, row_name in enumerate(row_names):
            value, low, high = aggregate[row_name][statistic_name]
            color = style.get_line_options(index)["color"]
            ax.hlines(index, low, high, color=color, alpha=0.5, linewidth=9)
            ax.plot(value, index, "|", color=color, markersize=14, markeredgewidth=2)
        ax.set_title(STATISTIC_HEADINGS[statistic_name], fontsize="medium")
        ax.xaxis.set_major_locator(MaxNLocator(_MAX_TICK_INTERVALS))
        style.draw_grid(ax)
    axes[0].set_yticks(range(len(row_names)), map(style.escape_label, row_names))
    axes[0].set_ylim(len(row_names) - 0.5, -0.5)
    figure.supxlabel(f"{style.escape_label(aggregate.description)}; {_describe_intervals(aggregate)}", size="medium")
    return figure


def performance_profiles(
    aggregate: Aggregate | Result, thresholds: ArrayLike | None = None, *, ax: Axes | None = None
) -> Figure:
    """Plot the fraction of each agent's runs whose score exceeds a threshold, with pointwise confidence bands.

    Args:
        aggregate: The scores. A `Result` is aggregated with the defaults of `Result.aggregate`.
        thresholds: The scores on the x axis; by default, evenly spaced over those of the runs.
        ax: The axes to draw on; by default, those of a new figure.
    """
    aggregate = _resolve_aggregate(aggregate)
    is_new_figure, ax = ax is None, style.get_or_create_axes(ax)
    thresholds, handles = np.sort(aggregate.resolve_thresholds(thresholds)), {}
    for index, row in enumerate(aggregate.rows):
        fractions, low, high = row.pooled_scores.estimate_profile(thresholds, aggregate.level)
        label, options = style.escape_label(row.name), style.get_line_options(index)
        handles[label] = ax.plot(thresholds, fractions, label=label, linewidth=1.6, **options)[0]
        ax.fill_between(thresholds, low, high, color=options["color"], alpha=0.2, linewidth=0)
    ax.set(xlabel=f"τ: {style.escape_label(aggregate.description)}", ylabel="fraction of runs with a score above τ")
    ax.margins(x=0)
    style.draw_grid(ax)
    if is_new_figure:
        ax.set_title(_describe_intervals(aggregate), loc="left", fontsize="medium")
        style.add_figure_legend(style.get_root_figure(ax), handles)
    else:
        ax.legend(handles.values(), handles, **style.LEGEND_OPTIONS)
    return style.get_root_figure(ax)


def _resolve_aggregate(source: Aggregate | Result) -> Aggregate:
    aggregate = source.aggregate() if isinstance(source, Result) else source
    if not isinstance(aggregate, Aggregate):
        raise InputError(f"aggregate must be a Result or the value of its aggregate(), not {type(source).__name__}")
    if len(aggregate.rows) > MAX_SERIES_COUNT:
        raise InputError(
            f"the aggregate has {len(aggregate.rows):,} rows, and a plot holds {MAX_SERIES_COUNT}; "
            "pass fewer names in `by`"
        )
    return aggregate


def _describe_intervals(aggregate: Aggregate) -> str:
    task_count = len(aggregate.tasks)
    return f"{task_count:,} task{'s' * (task_count > 1)}, {100 * aggregate.level:g}% bootstrap intervals"
