"""Numbers as the page shows them."""

import math

_MIN_FIXED_POINT, _MAX_FIXED_POINT = 1e-4, 1e15
_MIN_PERCENTAGE = 0.01


def format_amount(number: float, digits: int = 4) -> str:
    """Return at least `digits` significant digits, with thousands separators and without trailing zeros."""
    if not _MIN_FIXED_POINT <= abs(number) < _MAX_FIXED_POINT:
        return f"{number + 0.0:.{digits}g}"
    text = f"{number:,.{max(digits - 1 - math.floor(math.log10(abs(number))), 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def format_percentage(fraction: float) -> str:
    return f"<{_MIN_PERCENTAGE}%" if 0 < fraction * 100 < _MIN_PERCENTAGE else f"{format_amount(fraction * 100, 3)}%"
