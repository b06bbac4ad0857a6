"""Chapter 5's experiments with tile-coded Q-learning on PuckWorld, with and without centering."""

from rewardrate import tasks
from rewardrate.agents import QLearning
from rewardrate.dissertation.claims import ReferenceValues, expect_above
from rewardrate.dissertation.figure_group import FigureGroup
from rewardrate.dissertation.figures.chapter5_protocol import (
    GAMMAS,
    SHIFT_PARAMETER,
    ControlExperiment,
    score_by_centering,
)
from rewardrate.dissertation.scores import Scores
from rewardrate.dissertation.section_builder import SectionBuilder
from rewardrate.dissertation.study_runner import QuickScale
from rewardrate.experiments import Result

PUCK_WORLD = ControlExperiment(
    task=tasks.PuckWorld(),
    agent=QLearning(),
    alphas=[0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 1, 1.1],
    eta=1 / 4,
    etas=[1 / 16, 1 / 4, 1],
    window=21_000,
    shift=4,
    shift_gamma=0.99,
    runs=20,
    centered_shift_runs=4,
    steps=300_000,
    random_rate=-2.37,
    good_rate=-1.51,
)
CURVE_TOLERANCE, STUDY_TOLERANCE = 0.15, 0.075  # for the printed learning curves and parameter studies
QUICK_SCALE = QuickScale(3, {"alpha": [0.3, 0.7], "eta": [0, 1 / 16, 1 / 4], SHIFT_PARAMETER: [-8, 0, 8]})
GROUP: FigureGroup = FigureGroup("puck-world", QUICK_SCALE, PUCK_WORLD.create_faults())


@GROUP.register_figure("5.8", "PuckWorld: learning curves by γ", PUCK_WORLD.create_gamma_study())
def build_gamma_curves(builder: SectionBuilder, result: Result) -> None:
    """Each line has the α with the highest mean reward."""
    builder.create_panels(1, 2)
    PUCK_WORLD.plot_curve_panels(builder, result, "gamma")

    uncentered, centered = PUCK_WORLD.score_best(result, "gamma")
    quantity = "centered − uncentered"
    builder.add_claim(
        "Centering is faster at each γ", f"mean reward, {quantity}", centered - uncentered, expect_above(0)
    )
    first_uncentered, first_centered = PUCK_WORLD.score_best(result, "gamma", (0, PUCK_WORLD.window))
    quantity = f"reward in the first window, {quantity}"
    builder.add_claim("Its curves start higher", quantity, first_centered - first_uncentered, expect_above(0))
    PUCK_WORLD.add_large_gamma_claim(builder, centered)
    builder.add_claim(
        "Without centering it degrades as γ grows",
        "mean reward at the best γ, minus that at 0.999 or 1",
        uncentered.reduce_max("gamma") - uncentered.select_cells(gamma=[0.999, 1]),
        expect_above(PUCK_WORLD.margin),
    )
    note = (
        "The printed Figs 5.8 and B.1 disagree: uncentered at γ = 0.99, the curve averages about −2.5 and the best "
        "score is −1.73. Ours match Fig B.1, and resemble Fig 5.8 if its ticks −2 and −3 are read as −1.5 and −2."
    )
    final_uncentered, final_centered = PUCK_WORLD.score_best(result, "gamma", PUCK_WORLD.final_steps)
    for name, scores, literals in (
        ("uncentered", final_uncentered, "-2.92 -2.35 -2.08 -2.07 -2.10 -2.47"),
        ("centered", final_centered, "-2.15 -1.58 -1.31 -1.02 -0.98 -0.97"),
    ):
        printed = ReferenceValues(literals, gamma=GAMMAS)
        builder.add_printed_comparison(f"{name} reward in the last tenth", scores, printed, CURVE_TOLERANCE, note=note)


@GROUP.register_figure("5.9", "PuckWorld: learning curves by reward shift", PUCK_WORLD.create_shift_studies())
def build_shift_curves(builder: SectionBuilder, result: Result) -> None:
    """At γ = 0.99 and the best α for each line."""
    builder.create_panels(1, 2)
    PUCK_WORLD.plot_curve_panels(builder, result, SHIFT_PARAMETER)

    PUCK_WORLD.add_shift_curve_claims(builder, result)
    uncentered, centered = PUCK_WORLD.score_best(result, SHIFT_PARAMETER)
    quantity = "mean reward, centered − uncentered"
    builder.add_claim("Centering is faster at each shift", quantity, centered - uncentered, expect_above(0))


@GROUP.register_figure("B.1", "PuckWorld: sensitivity by γ", PUCK_WORLD.create_gamma_study(*PUCK_WORLD.etas))
def build_gamma_studies(builder: SectionBuilder, result: Result) -> None:
    """The mean reward over all steps."""
    builder.create_panels(1, len(result.groups("eta")))
    PUCK_WORLD.plot_study_panels(builder, result, "gamma")

    uncentered, centered = score_by_centering(result, "gamma")
    builder.add_claim(
        "Q-learning is relatively poor for most α",
        "the best centered score minus the uncentered one, median over α",
        (centered.reduce_max("eta", "alpha") - uncentered).reduce_median("alpha"),
        expect_above(2 * PUCK_WORLD.margin),
    )
    PUCK_WORLD.add_gamma_study_claims(builder, result)
    best = Scores.from_result(result, "gamma", "eta", "alpha").reduce_max("alpha")
    printed = ReferenceValues(
        "-2.04 -1.93 -1.62 -1.53  -1.73 -1.22 -1.16 -1.23", gamma=[0.5, 0.99], eta=[0, *PUCK_WORLD.etas]
    )
    builder.add_printed_comparison("best score", best, printed, STUDY_TOLERANCE)
    scores = Scores.from_result(result.where(gamma=0.99, alpha=0.3), "eta")
    expected = ReferenceValues("-1.97 -1.51", [0.01, 0.02], eta=[0, 1 / 16])
    builder.add_comparison("recomputed", "mean reward at γ = 0.99, α = 0.3", scores, expected)


@GROUP.register_figure(
    "B.2", "PuckWorld: sensitivity by reward shift", PUCK_WORLD.create_shift_studies(*PUCK_WORLD.etas)
)
def build_shift_studies(builder: SectionBuilder, result: Result) -> None:
    """At γ = 0.99. With Appendix B's refinements a shift cancels up to rounding."""
    builder.create_panels(1, len(result.groups("eta")))
    PUCK_WORLD.plot_study_panels(builder, result, SHIFT_PARAMETER)

    PUCK_WORLD.add_shift_study_claims(builder, result)
    best = score_by_centering(result, SHIFT_PARAMETER)[0].reduce_max("alpha")
    printed = ReferenceValues("-1.80 -1.76 -1.73 -1.84 -2.22", shift=PUCK_WORLD.shifts)
    builder.add_printed_comparison("best uncentered score", best, printed, STUDY_TOLERANCE)
