"""Chapter 4's on-policy experiments with traces, on the 19-state random walk."""

from collections.abc import Sequence

from rewardrate import tasks
from rewardrate.agents import AverageCostTD, DifferentialTD
from rewardrate.dissertation.claims import (
    NO_WORSE_ERROR_RATIO,
    ReferenceValues,
    expect_above,
    expect_below,
    expect_ratio_within,
    expect_similar_errors,
)
from rewardrate.dissertation.faults import FROZEN_RATE, NO_TRACES, Fault, create_constant_fault
from rewardrate.dissertation.figure_group import FigureGroup
from rewardrate.dissertation.scores import Scores, StepRange
from rewardrate.dissertation.section_builder import SectionBuilder
from rewardrate.dissertation.study_runner import QuickScale
from rewardrate.engine.agent import Agent
from rewardrate.experiments import Result, Study

ALPHAS = [0.01, *(tenths / 10 for tenths in range(1, 11))]
ETAS = [0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1]
LAMS = [*(tenths / 10 for tenths in range(10)), 0.95, 0.99]
CURVE_LAMS, STUDY_LAMS = [0, 0.6, 0.7, 0.95, 0.99], [0, 0.4, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99]  # the printed ones
DECAY = 0.99975
INITIAL_ERROR = 0.406  # the error of all-zero values
INITIAL_RATE_ERROR = 0.1  # the offset from which R̄ must converge
CONVERGED_STEPS, LAST_PRINTED_STEPS = (29_000, 30_000), (9900, 10_000)
PRINTED_TOLERANCE = 0.02
ALGORITHM_1, ALGORITHM_2, AVERAGE_COST = DifferentialTD(), DifferentialTD(variant="2"), AverageCostTD()

QUICK_SCALE = QuickScale(
    8,
    {
        "lam": [0.2, 0.5, *STUDY_LAMS],
        "eta": [0.0003, 0.01, 0.03, 1],
        "alpha": [0.01, 0.1, 0.2, 0.3, 0.4, 0.6, 0.8, 1],
    },
)
FAULTS = [
    NO_TRACES,
    FROZEN_RATE,
    Fault("Algorithm 2 ignores λ", lambda params: {"lam": 0.0} if params.get("variant") == "2" else {}),
    Fault("Average-Cost TD ignores λ", lambda params: {"lam": 0.0} if params["agent"] == "average-cost-td" else {}),
    create_constant_fault("α is always 0.01", alpha=0.01),
]
GROUP: FigureGroup = FigureGroup("random-walk-19", QUICK_SCALE, FAULTS)


def create_study(
    agent: Agent, etas: Sequence[float], lams: Sequence[float], *, steps: int = 10_000, behaviors: Sequence[float] = ()
) -> Study:
    """Return a study over all α. `behaviors` lists the behavior policies' probabilities of moving right."""
    behavior_grid = {"behavior": [(1 - p_right, p_right) for p_right in behaviors]} if behaviors else {}
    grid = behavior_grid | {"lam": lams, "eta": etas, "alpha": ALPHAS}
    return Study(tasks.RandomWalk(), agent.replace(decay=DECAY), grid, steps=steps, runs=100, bins=5)


def score_errors(result: Result, *axes: str, steps: StepRange | None = None) -> Scores:
    return Scores.from_result(result, *axes, metric="rmsve", steps=steps)


def plot_error_study(builder: SectionBuilder, title: str, result: Result, by: str) -> None:
    plotted = result.among({"lam": STUDY_LAMS}) if by == "lam" else result
    builder.plot_study(title, plotted, "rmsve", by=by).set(yscale="linear", ylim=(0.13 if by == "lam" else 0, 0.42))


def add_intermediate_lambda_claim(builder: SectionBuilder, mean_error: Scores) -> None:
    ratio = mean_error.select_cells(lam=LAMS[1:-1]).reduce_min("lam") / mean_error.select_cells(lam=[0, 0.99])
    builder.add_claim("A middle λ is best", "least mean error ÷ that at either end", ratio, expect_below(1))


def add_rate_claim(builder: SectionBuilder, best: Result, *axes: str) -> None:
    """Shifting the rewards is equivalent to starting R̄ at minus that shift."""
    shifted = builder.rerun_settings(best, {"task.shift": INITIAL_RATE_ERROR}, steps=30_000, bins=30)
    builder.add_claim(
        "R̄ converges to the true rate",
        "RRE in steps 29,000–30,000",
        Scores.from_result(shifted, *axes, metric="rre", steps=CONVERGED_STEPS),
        expect_below((INITIAL_RATE_ERROR / 10) ** 2),
        note=f"The text starts R̄ at the true rate, 0, where a frozen R̄ would pass. Here it starts {INITIAL_RATE_ERROR} "
        "below the true rate.",
    )


EARLY_STUDY = create_study(ALGORITHM_1, [0.03], LAMS, steps=2000)


@GROUP.register_figure("4.2", "Learning curves by λ", create_study(ALGORITHM_1, [0.03], LAMS))
def build_learning_curves(builder: SectionBuilder, grid: Result) -> None:
    """Algorithm 1 at the α with the least error for each λ. The printed five λ are plotted, and all twelve tested."""
    best = builder.rerun_settings(grid.best_by("lam"), steps=30_000, bins=300)
    if not builder.has_fault:
        builder.create_panels(1, 1)
        unbinned = builder.rerun_settings(best.among({"lam": CURVE_LAMS}), steps=10_000, bins=10_000)
        builder.plot_curves("Algorithm 1, η = 0.03", unbinned, "rmsve", by="lam")

    initial_error, mean_error, final_error = (
        score_errors(best, "lam", steps=steps) for steps in ((0, 500), (0, 10_000), CONVERGED_STEPS)
    )
    ratio = initial_error.select_cells(lam=LAMS[1:]) / initial_error.select_cells(lam=0)
    builder.add_claim(
        "Every λ above 0 starts faster than λ = 0", "error in 500 steps ÷ that of λ = 0", ratio, expect_below(1)
    )
    add_intermediate_lambda_claim(builder, mean_error)
    other_errors = final_error.select_cells(lam=LAMS[:-1])
    quantity = "error in steps 29,000–30,000"
    builder.add_claim("Errors are near 0 by 30,000 steps", quantity, other_errors, expect_below(INITIAL_ERROR / 10))
    builder.add_claim(
        "λ = 0.99 takes longer",
        f"{quantity} ÷ the largest other",
        final_error.select_cells(lam=0.99) / other_errors.reduce_max("lam"),
        expect_above(1),
    )
    add_rate_claim(builder, best, "lam")
    last_error = score_errors(best, "lam", steps=LAST_PRINTED_STEPS)
    printed = ReferenceValues(".041 .033 .036 .045 .115", lam=CURVE_LAMS)
    builder.add_printed_comparison("error at step 10,000", last_error, printed, PRINTED_TOLERANCE)
    expected = ReferenceValues(".093 .084 .081 .086", 0.0014, lam=[0, 0.4, 0.7, 0.9])
    builder.add_comparison("recomputed", "mean error at the best α", mean_error, expected)


@GROUP.register_figure(
    "4.3", "Sensitivity to α and λ", EARLY_STUDY, create_study(AVERAGE_COST, [0.03], LAMS, steps=2000)
)
def build_lambda_study(builder: SectionBuilder, differential: Result, average_cost: Result) -> None:
    """The mean error over the first 2,000 steps, at η = 0.03."""
    builder.create_panels(1, 2)
    plot_error_study(builder, "Algorithm 1", differential, "lam")
    plot_error_study(builder, "Average-Cost TD(λ)", average_cost, "lam")

    differential_errors = score_errors(differential, "lam", "alpha")
    average_cost_errors = score_errors(average_cost, "lam", "alpha")
    best = differential_errors.reduce_min("alpha")
    quantity = "error at its best α ÷ that of the best λ"
    builder.add_claim(
        "λ = 0 is slow", quantity, best.select_cells(lam=0) / best.reduce_min("lam"), expect_above(NO_WORSE_ERROR_RATIO)
    )
    builder.add_claim(
        "Large λ is slow or diverges",
        quantity,
        best.select_cells(lam=[0.95, 0.99]) / best.reduce_min("lam"),
        expect_above(NO_WORSE_ERROR_RATIO),
    )
    quantity = "error, Average-Cost ÷ Algorithm 1"
    builder.add_claim(
        "The two are alike",
        f"{quantity}, at the best α",
        average_cost_errors.reduce_min("alpha") / best,
        expect_similar_errors(),
    )
    ratio = (average_cost_errors / differential_errors).select_cells(alpha=1).drop_nan().reduce_median("lam")
    builder.add_claim(
        "Average-Cost TD is more sensitive to large α", f"{quantity}, at α = 1, median over λ", ratio, expect_above(1)
    )
    for name, errors, literals in (
        ("Algorithm 1", differential_errors, ".231 .187 .177 .174 .172 .179 .195 .308"),
        ("Average-Cost TD", average_cost_errors, ".241 .194 .182 .178 .175 .180 .193 .317"),
    ):
        printed = ReferenceValues(literals, lam=STUDY_LAMS)
        builder.add_printed_comparison(f"{name}'s least error", errors.reduce_min("alpha"), printed, PRINTED_TOLERANCE)
    builder.add_comparison(
        "recomputed", "error at the best α", best, ReferenceValues(".223 .181 .168 .174", 0.004, lam=[0, 0.4, 0.7, 0.9])
    )


@GROUP.register_figure(
    "4.4", "Sensitivity to α and η", create_study(ALGORITHM_1, ETAS, [0.7]), create_study(AVERAGE_COST, ETAS, [0.7])
)
def build_eta_study(builder: SectionBuilder, differential: Result, average_cost: Result) -> None:
    """The mean error over all steps, at λ = 0.7."""
    builder.create_panels(1, 2)
    plot_error_study(builder, "Algorithm 1", differential, "eta")
    plot_error_study(builder, "Average-Cost TD(λ)", average_cost, "eta")

    differential_errors = score_errors(differential, "eta", "alpha")
    average_cost_errors = score_errors(average_cost, "eta", "alpha")
    ratio = (average_cost_errors / differential_errors).select_cells(eta=ETAS[:5]).drop_nan().reduce_median("alpha")
    quantity = "error, Average-Cost ÷ Algorithm 1"
    note = "The text excepts the larger η. At η = 0.03, Algorithm 1 does better at large α in the printed figure too."
    builder.add_claim(
        "The two are alike across α",
        f"{quantity}, median over α, for η up to 0.03",
        ratio,
        expect_similar_errors(),
        note=note,
    )
    ratio = (average_cost_errors.reduce_min("alpha") / differential_errors.reduce_min("alpha")).select_cells(eta=1)
    builder.add_claim(
        "Average-Cost TD tolerates large η better", f"{quantity}, at η = 1 and the best α", ratio, expect_below(1)
    )
    printed = ReferenceValues(".083 .091 .140 .203", eta=ETAS[4:])
    least_error = differential_errors.reduce_min("alpha")
    builder.add_printed_comparison("Algorithm 1's least error", least_error, printed, PRINTED_TOLERANCE)


@GROUP.register_figure(
    "4.5",
    "Algorithms 1 and 2, on-policy",
    EARLY_STUDY,
    create_study(ALGORITHM_2, [0.01], LAMS, steps=2000),
    [
        Study(
            tasks.RandomWalk(),
            ALGORITHM_1.replace(decay=DECAY, lam=lam, eta=0.01 / (1 - lam)),
            {"alpha": ALPHAS},
            steps=2000,
            runs=100,
            bins=5,
        )
        for lam in STUDY_LAMS
    ],
)
def build_on_policy_study(builder: SectionBuilder, algorithm_1: Result, algorithm_2: Result, scaled: Result) -> None:
    """As Fig 4.3."""
    builder.create_panels(1, 2)
    plot_error_study(builder, "Algorithm 1, η = 0.03", algorithm_1, "lam")
    plot_error_study(builder, "Algorithm 2, η = 0.01", algorithm_2, "lam")

    errors, baseline_errors, scaled_errors = (
        score_errors(result, "lam", "alpha").reduce_min("alpha") for result in (algorithm_2, algorithm_1, scaled)
    )
    quantity = "error at the best α, Algorithm 2 ÷ Algorithm 1"
    builder.add_claim("The two are alike", quantity, errors / baseline_errors, expect_similar_errors())
    builder.add_claim(
        "Algorithm 2 acts as Algorithm 1 does with η/(1 − λ)",
        f"{quantity} with that η",
        errors / scaled_errors,
        expect_ratio_within(NO_WORSE_ERROR_RATIO),
    )
    printed = ReferenceValues(".230 .187 .176 .174 .176 .191 .229 .357", lam=STUDY_LAMS)
    builder.add_printed_comparison("Algorithm 2's least error", errors, printed, PRINTED_TOLERANCE)
