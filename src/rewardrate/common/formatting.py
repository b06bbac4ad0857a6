"""Plain-text tables and number formats, for reprs and the command line."""

from collections.abc import Iterable, Sequence


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return left-aligned columns under an underlined header. Cells are escaped and never truncated."""
    lines = [[escape_control_characters(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def escape_control_characters(label: object) -> str:
    """Return `label` as text with control characters escaped, so that it cannot inject terminal escape sequences."""
    text = str(label)
    return text if text.isprintable() else repr(text)[1:-1]


_MAX_FIXED_POINT = 1e16  # above this, fixed-point notation would print digits that a float does not hold


def format_number(number: float) -> str:
    """Return 6 significant digits, or 4 decimals if that is more, so that a large offset preserves differences."""
    return f"{number:.4f}".rstrip("0").rstrip(".") if 100 <= abs(number) < _MAX_FIXED_POINT else f"{number:.6g}"
