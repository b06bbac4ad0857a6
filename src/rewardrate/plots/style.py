"""Figure creation, colors and label formatting for all plots."""

from __future__ import annotations

import io
from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rewardrate.common.formatting import escape_control_characters
from rewardrate.common.parameter_syntax import format_value

# Okabe and Ito's palette, whose colors are distinguishable with any kind of color blindness.
COLORS = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000"
LINE_STYLES = "-", (0, (5, 1.5)), (0, (1, 1.2)), (0, (5, 1.5, 1, 1.5))
MARKERS = "osD^vP*"
GRAY = "#555555"
LEGEND_OPTIONS: dict[str, Any] = {"frameon": False, "fontsize": "small", "handlelength": 2.8}
LEGEND_INCHES_PER_CHARACTER = 0.065
_FIGURE_SIZE_INCHES = 7.2, 4.4
_DISPLAY_DPI = 130
_PARAMETER_SYMBOLS = {"alpha": "α", "eta": "η", "gamma": "γ", "lam": "λ", "epsilon": "ε"}
_METRIC_LABELS = {
    "reward": "{objective} rate",
    "rate_estimate": "estimated {objective} rate",
    "policy_rate": "{objective} rate of the learned policy",
    "rmsve": "RMS value error",
    "rre": "squared error of the estimated rate",
    "best_value": "best action value",
}


class NotebookFigure(Figure):
    """A figure that Jupyter displays without pyplot."""

    def _repr_png_(self) -> bytes:
        return render_png(self)


def render_png(figure: Figure, **savefig_options: Any) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="png", **savefig_options)
    return buffer.getvalue()


def get_or_create_axes(ax: Axes | None) -> Axes:
    return ax or create_figure(*_FIGURE_SIZE_INCHES).add_subplot()


def create_figure(width_inches: float, height_inches: float) -> Figure:
    return NotebookFigure((width_inches, height_inches), dpi=_DISPLAY_DPI, layout="constrained")


def get_line_options(index: int) -> dict[str, Any]:
    """Return the color and line style of the series with this index, as keyword arguments of `Axes.plot`."""
    style_index, color_index = divmod(index, len(COLORS))
    return {"color": COLORS[color_index], "linestyle": LINE_STYLES[style_index % len(LINE_STYLES)]}


def draw_grid(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#e6e6e6", linewidth=0.6)
    ax.set_axisbelow(True)


def add_figure_legend(figure: Figure, handles: Mapping[str, Any]) -> None:
    """Add a legend to the right of the axes, and widen the figure for it."""
    figure.legend(handles.values(), handles, loc="outside right center", **LEGEND_OPTIONS)
    figure.set_figwidth(figure.get_figwidth() + LEGEND_INCHES_PER_CHARACTER * max(map(len, handles)))


def get_root_figure(ax: Axes) -> Figure:
    figure = ax.get_figure(root=True)
    assert figure is not None
    return figure


def get_legend_handles(ax: Axes) -> dict[str, Any]:
    """Return one artist for each distinct legend label."""
    handles, labels = ax.get_legend_handles_labels()
    return dict(zip(labels, handles, strict=True))


def escape_label(label: object) -> str:
    """Escape control characters and `$`, so that Matplotlib does not parse a user's label as mathtext."""
    return escape_control_characters(label).replace("$", r"\$")


def format_parameter_name(name: str) -> str:
    """Return the parameter's Greek letter if it has one, or else its name without the `task.` prefix."""
    return escape_label(_PARAMETER_SYMBOLS.get(name, name.removeprefix("task.")))


def format_parameter_value(value: Any) -> str:
    return f"{value:.5g}" if isinstance(value, float) else escape_label(format_value(value))


def format_legend_label(labels: Mapping[str, Any]) -> str:
    """Return text such as `q-learning, γ = 0.9`."""
    return ", ".join(
        ("" if name in ("task", "agent") else f"{format_parameter_name(name)} = ") + format_parameter_value(value)
        for name, value in labels.items()
    )


def format_metric_label(metric: str, objective: str) -> str:
    return _METRIC_LABELS[metric].format(objective=objective) if metric in _METRIC_LABELS else escape_label(metric)
