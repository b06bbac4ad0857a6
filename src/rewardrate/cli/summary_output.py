"""A result's metrics, shadow prices and truncation, and its comparison with another, as text and as JSON."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from rewardrate.common.formatting import format_table

if TYPE_CHECKING:
    from rewardrate.mdp.summary import Summary


def build_summary_fields(summary: Summary) -> dict[str, object]:
    fields: dict[str, object] = {
        "metrics": dict(summary.metrics),
        "time_at_bounds": {name: {"low": low, "high": high} for name, (low, high) in summary.time_at_bounds.items()},
        "cut_probability": summary.cut_probability,
    }
    return fields | ({"shadow_prices": dict(summary.shadow_prices)} if summary.shadow_prices else {})


def build_baseline_fields(summary: Summary, baseline: Summary | None) -> dict[str, object]:
    if baseline is None:
        return {}
    fields = {"rate": baseline.rate, **({"interval": baseline.interval} if baseline.interval else {})}
    violations = list(map(str, baseline.list_violations(summary.constraints)))
    return {
        "baseline": fields | {"metrics": dict(baseline.metrics), "violated_constraints": violations},
        "improvement": summary.compute_improvement(baseline),
    }


def print_comparison(summary: Summary, baseline: Summary, name: str, baseline_name: str) -> None:
    """Print the saving of the policy `name` over `baseline`, and the constraints that the latter violates."""
    improvement, is_cost = summary.compute_improvement(baseline), summary.objective == "cost"
    amount = f"{abs(improvement):.6g}" + (f" ({abs(improvement / baseline.rate) * 100:.3g}%)" if baseline.rate else "")
    violations = baseline.list_violations(summary.constraints)
    if violations:
        print(f"The {baseline_name} violates {' and '.join(map(str, violations))}.")
    if improvement > 0:
        print(f"The {name} {'saves' if is_cost else 'gains'} {amount}.")
    elif improvement < 0:
        print(f"The {name} {'costs' if is_cost else 'earns'} {amount} {'more' if is_cost else 'less'}.")
    elif summary.bounds and not violations:
        qualifier = " from the start" if summary.depends_on_start or baseline.depends_on_start else ""
        print(f"The {baseline_name} is optimal{qualifier}.")


def print_details(summary: Summary, columns: Mapping[str, Summary]) -> None:
    """Print the metrics of the policies in `columns`, by heading, and how the model of `summary` is truncated."""
    if summary.metrics:
        print(f"\n{_format_metrics(list(summary.metrics), columns)}")
    if summary.time_at_bounds:
        rows = [(name, f"{low:.3g}", f"{high:.3g}") for name, (low, high) in summary.time_at_bounds.items()]
        print(f"\n{format_table(('variable', 'fraction of time at lowest', 'at highest'), rows)}")
    if summary.time_at_bounds or summary.cut_probability:
        print(f"\nProbability cut from the tails of a step's draws: at most {summary.cut_probability:.2g}")


def _format_metrics(names: Sequence[str], columns: Mapping[str, Summary]) -> str:
    header = ["metric", *columns]
    rows = [[name, *(f"{summary.metrics[name]:.6g}" for summary in columns.values())] for name in names]
    for summary in (summary for summary in columns.values() if summary.shadow_prices):
        header += "constraint", "shadow price"
        for name, row in zip(names, rows, strict=True):
            limits = [f"{'<=' if b.sign > 0 else '>='} {b.limit:.10g}" for b in summary.constraints if b.metric == name]
            row += ", ".join(limits), f"{summary.shadow_prices[name] + 0.0:.6g}" if limits else ""
    return format_table(header, rows)
