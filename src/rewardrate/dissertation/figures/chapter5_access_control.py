"""Chapter 5's experiments with Q-learning on Access-Control, with and without centering."""

from rewardrate import tasks
from rewardrate.agents import QLearning
from rewardrate.dissertation.claims import ReferenceValues, expect_above, expect_near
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

ACCESS_CONTROL = ControlExperiment(
    task=tasks.AccessControl(),
    agent=QLearning(),
    alphas=[2.0**exponent for exponent in range(-7, 1)],
    eta=1 / 64,
    etas=[1 / 256, 1 / 16, 1],
    window=4000,
    shift=4,
    shift_gamma=0.9,
    runs=50,
    steps=50_000,
    random_rate=1.698,
    good_rate=2.647,
    measure="best-value",
)
PRINTED_TOLERANCE = 0.025
GROUP: FigureGroup = FigureGroup("access-control", QuickScale(6), ACCESS_CONTROL.create_faults())


@GROUP.register_figure("5.4", "Access-Control: learning curves by γ", ACCESS_CONTROL.create_gamma_study())
def build_gamma_curves(builder: SectionBuilder, result: Result) -> None:
    """Each line has the α with the highest mean reward."""
    builder.create_panels(1, 2)
    ACCESS_CONTROL.plot_curve_panels(builder, result, "gamma")

    uncentered, centered = ACCESS_CONTROL.score_best(result, "gamma")
    best_intermediate = uncentered.select_cells(gamma=GAMMAS[1:4]).reduce_max("gamma")
    builder.add_claim(
        "Without centering it improves, then worsens, as γ grows",
        "mean reward at the best middle γ, minus that at 0.5, 0.999 or 1",
        best_intermediate - uncentered.select_cells(gamma=[0.5, 0.999, 1]),
        expect_above(ACCESS_CONTROL.margin),
    )
    ACCESS_CONTROL.add_large_gamma_claim(builder, centered)
    builder.add_claim(
        "Centering is at least as good at each γ",
        "mean reward, centered − uncentered",
        centered - uncentered,
        expect_above(-ACCESS_CONTROL.margin / 2),
    )
    final_uncentered, final_centered = ACCESS_CONTROL.score_best(result, "gamma", ACCESS_CONTROL.final_steps)
    for name, scores, literals in (
        ("uncentered", final_uncentered, "2.30 2.475 2.51 2.47 2.255 2.20"),
        ("centered", final_centered, "2.305 2.50 2.56 2.605 2.605 2.605"),
    ):
        printed = ReferenceValues(literals, gamma=GAMMAS)
        builder.add_printed_comparison(f"{name} reward in the last tenth", scores, printed, PRINTED_TOLERANCE)
    expected = ReferenceValues("2.290 2.444 2.486 2.424 2.216", 0.005, gamma=GAMMAS[:5])
    builder.add_comparison("recomputed", "mean reward, uncentered", uncentered, expected)


@GROUP.register_figure("table-5.1", "The magnitude of the learned values", ACCESS_CONTROL.create_gamma_study())
def build_value_table(builder: SectionBuilder, result: Result) -> None:
    """The mean of the largest action value over the last tenth of Fig 5.4's runs. Without centering, reward hardly
    depends on α at γ = 0.999, so noise would determine the best α; there it is ½, the best in the printed Fig 5.5.
    """
    gammas = GAMMAS[:5]
    candidates = [
        setting
        for setting in result.among({"gamma": gammas})
        if (setting.params["gamma"], setting.params["eta"]) != (0.999, 0) or setting.params["alpha"] == 0.5
    ]
    best = Result(candidates).best_by("gamma", "eta")
    values = Scores.from_result(best, "gamma", "eta", metric="best_value", steps=ACCESS_CONTROL.final_steps)
    uncentered, centered = values.select_cells(eta=0), values.select_cells(eta=ACCESS_CONTROL.eta)
    printed_uncentered = ReferenceValues("4.78 12.95 26.57 267.91 1434.47", gamma=gammas)
    printed_centered = ReferenceValues("0.17 0.17 0.12 0.42 0.51", gamma=gammas)
    columns = uncentered, printed_uncentered.to_scores(), centered, printed_centered.to_scores()
    rows = [[f"{gamma}", *(f"{column.cells[gamma,][0]:.2f}" for column in columns)] for gamma in gammas]
    builder.set_table(["γ", "Q-learning", "printed", "with centering", "printed"], rows)

    builder.add_claim("Without centering, the values are the table's", "value", uncentered, printed_uncentered)
    builder.add_claim("With centering, the values are the table's", "value", centered, printed_centered)
    builder.add_claim(
        "With centering they stay small", "value, against the table's largest", centered, expect_near(0, 0.51)
    )
    expected = ReferenceValues("4.85 12.99 26.66 268.4 1438", gamma=gammas)
    builder.add_comparison("recomputed", "value, uncentered", uncentered, expected)


@GROUP.register_figure(
    "5.5", "Access-Control: sensitivity by γ", ACCESS_CONTROL.create_gamma_study(*ACCESS_CONTROL.etas)
)
def build_gamma_studies(builder: SectionBuilder, result: Result) -> None:
    """The mean reward over all steps."""
    builder.create_panels(1, 4)
    ACCESS_CONTROL.plot_study_panels(builder, result, "gamma")

    uncentered, centered = score_by_centering(result, "gamma")
    builder.add_claim(
        "Without centering, large γ is poor for most α",
        "mean reward at γ = 0.9 minus that at 0.999 or 1, median over α",
        (uncentered.select_cells(gamma=0.9) - uncentered.select_cells(gamma=[0.999, 1])).reduce_median("alpha"),
        expect_above(ACCESS_CONTROL.margin),
    )
    ACCESS_CONTROL.add_gamma_study_claims(builder, result)
    best, quantity = centered.reduce_max("alpha"), "mean reward at the best α, minus that at"
    builder.add_claim(
        "With centering, γ = 1 improves on γ = 0.5",
        f"{quantity} γ = 0.5",
        best.select_cells(gamma=1) - best.select_cells(gamma=0.5),
        expect_above(ACCESS_CONTROL.margin),
    )
    builder.add_claim(
        "No γ is worse than the one before",
        f"{quantity} the previous γ",
        best.compute_differences("gamma"),
        expect_above(-ACCESS_CONTROL.margin / 2),
    )
    printed = ReferenceValues("2.325 2.49 2.545 2.585 2.585 2.585", gamma=GAMMAS)
    builder.add_printed_comparison("best score at η = 1/16", best.select_cells(eta=1 / 16), printed, PRINTED_TOLERANCE)


@GROUP.register_figure("5.6", "Access-Control: learning curves by reward shift", ACCESS_CONTROL.create_shift_studies())
def build_shift_curves(builder: SectionBuilder, result: Result) -> None:
    """At γ = 0.9 and the best α for each line."""
    builder.create_panels(1, 2)
    ACCESS_CONTROL.plot_curve_panels(builder, result, SHIFT_PARAMETER)

    ACCESS_CONTROL.add_shift_curve_claims(builder, result)
    best = result.where(eta=ACCESS_CONTROL.eta).best_by(SHIFT_PARAMETER)
    rate_estimate, reward = (
        Scores.from_result(best, SHIFT_PARAMETER, metric=metric, steps=(5000, 10_000))
        for metric in ("rate_estimate", "reward")
    )
    builder.add_claim(
        "R̄ quickly learns each variant's average reward",
        "R̄ − reward, in steps 5,000–10,000",
        rate_estimate - reward,
        expect_near(0, ACCESS_CONTROL.margin),
    )


@GROUP.register_figure(
    "5.7", "Access-Control: sensitivity by reward shift", ACCESS_CONTROL.create_shift_studies(*ACCESS_CONTROL.etas)
)
def build_shift_studies(builder: SectionBuilder, result: Result) -> None:
    """At γ = 0.9. With Appendix B's refinements a shift cancels exactly, so the centered lines coincide."""
    builder.create_panels(1, 4)
    ACCESS_CONTROL.plot_study_panels(builder, result, SHIFT_PARAMETER)

    ACCESS_CONTROL.add_shift_study_claims(builder, result)
    best = score_by_centering(result, SHIFT_PARAMETER)[0].reduce_max("alpha")
    printed = ReferenceValues("2.485 2.55 2.485 2.44 2.43", shift=ACCESS_CONTROL.shifts)
    builder.add_printed_comparison("best uncentered score", best, printed, PRINTED_TOLERANCE)
