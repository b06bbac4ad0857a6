"""Chapter 3's prediction experiments, on Two Loop."""

from typing import Any

from rewardrate import tasks
from rewardrate.agents import AverageCostTD, DifferentialTD
from rewardrate.dissertation.claims import NO_WORSE_ERROR_RATIO, ReferenceValues, expect_above, expect_below
from rewardrate.dissertation.faults import FROZEN_RATE, ON_POLICY, Fault, create_constant_fault
from rewardrate.dissertation.figure_group import FigureGroup, merge_results
from rewardrate.dissertation.scores import Scores
from rewardrate.dissertation.section_builder import SectionBuilder
from rewardrate.dissertation.study_runner import QuickScale
from rewardrate.experiments import Result, Study

FAULTS = [
    FROZEN_RATE,
    ON_POLICY,
    Fault(
        "Average-Cost TD ignores α and η",
        lambda params: {"alpha": 0.1, "eta": 0.5} if params["agent"] == "average-cost-td" else {},
    ),
    create_constant_fault("α is always 0.025", alpha=0.025),
]
GROUP: FigureGroup = FigureGroup("two-loop", QuickScale(10), FAULTS)
GRID: dict[str, Any] = {"eta": [0.125, 0.25, 0.5, 1, 2], "alpha": [0.025, 0.05, 0.1, 0.2, 0.4]}
DIFFERENTIAL, AVERAGE_COST, OFF_POLICY = (
    Study(tasks.TwoLoop(), agent.replace(decay=0.9995), GRID, steps=10_000, runs=30)
    for agent in (DifferentialTD(), AverageCostTD(), DifferentialTD(behavior=(0.9, 0.1)))
)
NEAR_ZERO_THRESHOLDS = {"rmsve": 0.095, "rre": 0.0009}  # a tenth of the error of all-zero estimates; RRE is squared
LOW_SENSITIVITY_RATIO = 0.5  # the threshold for "much less" sensitive


def score_errors(result: Result, metric: str = "rmsve") -> Scores:
    return Scores.from_result(result, "eta", "alpha", metric=metric)


@GROUP.register_figure("3.1", "Learning curves on Two Loop", DIFFERENTIAL, AVERAGE_COST, OFF_POLICY)
def build_learning_curves(
    builder: SectionBuilder, differential: Result, average_cost: Result, off_policy: Result
) -> None:
    """The author's (α, η): (0.2, 0.25) for Differential TD, (0.1, 0.125) for Average-Cost, (0.2, 0.5) off-policy."""
    selected = merge_results(
        {
            "Differential TD": differential.where(alpha=0.2, eta=0.25),
            "Average-Cost TD": average_cost.where(alpha=0.1, eta=0.125),
            "off-policy": off_policy.where(alpha=0.2, eta=0.5),
        }
    )
    builder.create_panels(1, 2, sharey=False)
    for metric, threshold in NEAR_ZERO_THRESHOLDS.items():
        builder.plot_curves("", selected, metric, by="agent")
        final_error, early_error = (
            Scores.from_result(selected, "agent", metric=metric, steps=steps)
            for steps in ((9000, 10_000), (3000, 4000))
        )
        name = metric.upper()
        on_policy_error = early_error.select_cells(agent=["Differential TD", "Average-Cost TD"])
        builder.add_claim(
            f"{name} approaches 0 for all three",
            f"{name} in the last 1,000 steps",
            final_error,
            expect_below(threshold),
        )
        quantity = f"{name} in steps 3,000–4,000"
        builder.add_claim(
            "On-policy it does so in a few thousand steps", quantity, on_policy_error, expect_below(threshold)
        )


@GROUP.register_figure("3.2", "Sensitivity to α and η, on-policy", DIFFERENTIAL, AVERAGE_COST)
def build_on_policy_study(builder: SectionBuilder, differential: Result, average_cost: Result) -> None:
    """Errors are averaged over all steps."""
    builder.create_panels(2, 2)
    for metric in NEAR_ZERO_THRESHOLDS:
        builder.plot_study("Differential TD", differential, metric, by="eta")
        builder.plot_study("Average-Cost TD", average_cost, metric, by="eta")

    ratio = score_errors(differential) / score_errors(average_cost)
    quantity = "RMSVE, Differential ÷ Average-Cost"
    note = "In the author's own results too, Average-Cost TD is better at α ≤ 0.05."
    builder.add_claim("Differential TD is never worse", quantity, ratio, expect_below(NO_WORSE_ERROR_RATIO), note=note)
    for metric in NEAR_ZERO_THRESHOLDS:
        differential_errors, average_cost_errors = (
            score_errors(differential, metric),
            score_errors(average_cost, metric),
        )
        for symbol, axis, other_axis in ("α", "alpha", "eta"), ("η", "eta", "alpha"):
            baseline_range = average_cost_errors.reduce_range(axis).reduce_mean(other_axis)
            range_ratio = differential_errors.reduce_range(axis).reduce_mean(other_axis) / baseline_range
            quantity = f"mean range over {symbol}, Differential ÷ Average-Cost"
            builder.add_claim(
                f"Its {metric.upper()} is less sensitive to {symbol}", quantity, range_ratio, expect_below(1)
            )
    literals = """.252 .077 .043 .039 .051  .253 .078 .042 .035 .041  .253 .080 .042 .035 .039
                  .252 .085 .050 .048 .059  .252 .096 .069 .075 .094"""
    builder.add_comparison(
        "author's results", "RMSVE of Differential TD", score_errors(differential), ReferenceValues(literals, **GRID)
    )
    literals = """.251 .075 .047 .050 .081  .250 .073 .049 .055 .095  .247 .072 .054 .067 .120
                  .242 .073 .065 .090 .160  .231 .079 .087 .127 .207"""
    builder.add_comparison(
        "author's results", "RMSVE of Average-Cost TD", score_errors(average_cost), ReferenceValues(literals, **GRID)
    )


@GROUP.register_figure("3.3", "Sensitivity to α and η, off-policy", OFF_POLICY, DIFFERENTIAL)
def build_off_policy_study(builder: SectionBuilder, off_policy: Result, on_policy: Result) -> None:
    """The behavior goes left with probability 0.9, and the target with 0.5."""
    builder.create_panels(1, 2, sharey=False)
    for metric in NEAR_ZERO_THRESHOLDS:
        builder.plot_study("Off-policy Differential TD", off_policy, metric, by="eta")

    off_policy_errors, on_policy_errors = score_errors(off_policy), score_errors(on_policy)
    range_ratio = off_policy_errors.reduce_range("eta", "alpha") / on_policy_errors.reduce_range("eta", "alpha")
    builder.add_claim(
        "It is more sensitive than on-policy", "range of RMSVE, off-policy ÷ on-policy", range_ratio, expect_above(1)
    )
    for metric in NEAR_ZERO_THRESHOLDS:
        errors = score_errors(off_policy, metric)
        alpha_range = errors.reduce_range("alpha").reduce_median("eta")
        builder.add_claim(
            f"α matters for {metric.upper()}, and η much less",
            "median range, over η ÷ over α",
            errors.reduce_range("eta").reduce_median("alpha") / alpha_range,
            expect_below(LOW_SENSITIVITY_RATIO),
        )
    literals = """.715 .500 .227 .101 .147  .681 .468 .202 .089 .100  .660 .445 .188 .085 .081
                  .645 .425 .183 .113 .120  .629 .402 .193 .156 .696"""
    builder.add_comparison(
        "author's results", "RMSVE", off_policy_errors, ReferenceValues(literals, [*[None] * 24, 0.19], **GRID)
    )
