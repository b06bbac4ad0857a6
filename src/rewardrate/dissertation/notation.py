"""Formats parameters in the dissertation's notation."""

import math
from collections.abc import Mapping
from typing import Any

from rewardrate.plots.style import format_parameter_name

_MAX_LISTED_VALUE_COUNT = 12  # longer lists are abbreviated


def format_number(value: Any) -> str:
    """Format powers of two below 0.5 as fractions (1/64), and tuples with colons (0.9:0.1)."""
    if not isinstance(value, float):
        return ":".join(map(format_number, value)) if isinstance(value, tuple) else str(value)
    return f"1/{1 / value:g}" if 0 < value < 0.5 and math.log2(value).is_integer() else f"{value:g}"


def format_parameters(params: Mapping[str, Any]) -> str:
    """Return text such as "γ = 0.9, α ∈ {0.1, 0.2}". A list of several values is formatted as a set."""
    return ", ".join(f"{format_parameter_name(name)} {_format_values(value)}" for name, value in params.items())


def _format_values(value: Any) -> str:
    if not isinstance(value, list):
        return f"= {format_number(value)}"
    if len(value) == 1:
        return _format_values(value[0])
    items = [*map(format_number, value)]
    if len(items) > _MAX_LISTED_VALUE_COUNT:
        items = [*items[:3], "…", f"{items[-1]} ({len(items)} values)"]
    return "∈ {" + ", ".join(items) + "}"
