"""Section 4.6: Algorithm 2, off-policy, on the 19-state random walk."""

from rewardrate.dissertation.claims import ReferenceValues, expect_above, expect_below
from rewardrate.dissertation.faults import NO_TRACES, ON_POLICY, Fault, Params, create_constant_fault
from rewardrate.dissertation.figure_group import FigureGroup
from rewardrate.dissertation.figures.chapter4_traces import (
    ALGORITHM_2,
    CONVERGED_STEPS,
    ETAS,
    INITIAL_ERROR,
    LAMS,
    LAST_PRINTED_STEPS,
    PRINTED_TOLERANCE,
    QUICK_SCALE,
    add_intermediate_lambda_claim,
    add_rate_claim,
    create_study,
    plot_error_study,
    score_errors,
)
from rewardrate.dissertation.scores import Scores
from rewardrate.dissertation.section_builder import SectionBuilder
from rewardrate.experiments import Result

PRINTED_LAMS = {0.5: [0, 0.5, 0.7, 0.9, 0.99], 0.45: [0, 0.4, 0.7, 0.9, 0.95], 0.4: [0, 0.2, 0.5, 0.7, 0.9]}
BEHAVIORS = [0.5, 0.45, 0.4, 0.35, 0.3]  # P(right)


def _convert_params(params: Params) -> Params:
    return {"behavior": params["behavior"][1]}


FAULTS = [
    ON_POLICY,
    NO_TRACES,
    Fault("λ above 0.9 gets α = 1", lambda params: {"alpha": 1.0} if params["lam"] > 0.9 else {}),
    create_constant_fault("α is always 0.01", alpha=0.01),
]
GROUP: FigureGroup = FigureGroup("random-walk-19-off-policy", QUICK_SCALE, FAULTS, _convert_params)


@GROUP.register_figure(
    "4.6", "Algorithm 2 off-policy, by λ", create_study(ALGORITHM_2, ETAS, LAMS, behaviors=list(PRINTED_LAMS))
)
def build_off_policy_curves(builder: SectionBuilder, grid: Result) -> None:
    """At the best α and η for each λ. The printed five λ are plotted, and all twelve are tested."""
    best = builder.rerun_settings(grid.best_by("behavior", "lam"), steps=30_000, bins=300)
    builder.create_panels(1, 3)
    for p_right, lams in PRINTED_LAMS.items():
        plotted = Result([setting for setting in best.where(behavior=p_right) if setting.params["lam"] in lams])
        builder.plot_curves(f"P(right) = {p_right}", plotted, "rmsve", by="lam").set(xlim=(0, 10_000), ylim=(0, 0.45))

    mean_error, converged_error, last_error = (
        score_errors(best, "behavior", "lam", steps=steps)
        for steps in ((0, 10_000), CONVERGED_STEPS, LAST_PRINTED_STEPS)
    )
    builder.add_claim(
        "For several λ the error is near 0 by 30,000 steps",
        "error in steps 29,000–30,000, median over λ",
        converged_error.reduce_median("lam"),
        expect_below(INITIAL_ERROR / 10),
    )
    add_rate_claim(builder, best.among({"lam": [0, 0.7, 0.9]}), "behavior", "lam")
    add_intermediate_lambda_claim(builder, mean_error)
    best_lam = mean_error.find_argmin("lam")
    builder.add_claim(
        "The best λ shifts toward 0 when further off-policy",
        "λ with the least mean error, at P(right) = 0.4 minus at 0.5",
        best_lam.select_cells(behavior=0.4) - best_lam.select_cells(behavior=0.5),
        expect_below(0),
    )
    builder.add_claim(
        "The advantage of λ = 0.9 over λ = 0 shrinks",
        "change in their difference in mean error from the previous behavior",
        (mean_error.select_cells(lam=0) - mean_error.select_cells(lam=0.9)).compute_differences("behavior"),
        expect_below(0),
    )
    max_stable_lam = score_errors(best, "behavior", "lam", steps=(8000, 10_000)).find_last_below(INITIAL_ERROR, "lam")
    quantity = "largest λ that does not diverge"
    builder.add_claim(
        "The largest λ that does not diverge falls from 0.99 to 0.95 to 0.9",
        quantity,
        max_stable_lam,
        ReferenceValues("0.99 0.95 0.90", 0.0, behavior=list(PRINTED_LAMS)),
        note="The text does not define divergence. Here a λ diverges if its best setting's error in steps 8,000–10,000 "
        "exceeds the initial error.",
    )
    bounds = Scores.from_exact({(0.45,): 0.9, (0.4,): 0.8}, "behavior")
    builder.add_claim(
        "It is above the bounds of Table 4.1", f"{quantity} − the bound", max_stable_lam - bounds, expect_above(0)
    )
    curve = Scores.from_curves(best.where(lam=0.9), "behavior", metric="rmsve")
    delay = curve.find_first_below(0.1, "step", default=30_000).compute_differences("behavior")
    builder.add_claim(
        "λ = 0.9 reaches an error of 0.1 later when further off-policy",
        "additional steps, capped at step 30,000",
        delay,
        expect_above(0),
    )
    printed = ReferenceValues(".037 .035  .042 .052  .068 .102", behavior=list(PRINTED_LAMS), lam=[0, 0.9])
    builder.add_printed_comparison("error at step 10,000", last_error, printed, PRINTED_TOLERANCE)


@GROUP.register_figure("4.7", "Algorithm 2 by behavior", create_study(ALGORITHM_2, ETAS, [0.6], behaviors=BEHAVIORS))
def build_behavior_curves(builder: SectionBuilder, grid: Result) -> None:
    """At λ = 0.6 and the best α and η for each probability of moving right."""
    best = builder.rerun_settings(grid.best_by("behavior"), steps=10_000, bins=100)
    builder.create_panels(1, 1)
    builder.plot_curves("Algorithm 2, λ = 0.6", best, "rmsve", by="behavior")

    increase = score_errors(best, "behavior").compute_differences("behavior")
    builder.add_claim(
        "Further off-policy is slower", "increase in mean error from the previous behavior", increase, expect_above(0)
    )
    last_error = score_errors(best, "behavior", steps=LAST_PRINTED_STEPS)
    printed = ReferenceValues(".033 .037 .074 .115 .142", behavior=BEHAVIORS)
    builder.add_printed_comparison("error at step 10,000", last_error, printed, PRINTED_TOLERANCE)


@GROUP.register_figure(
    "4.8", "Algorithm 2's sensitivity to α and η", create_study(ALGORITHM_2, ETAS, [0.6], behaviors=[0.5, 0.4, 0.3])
)
def build_off_policy_study(builder: SectionBuilder, grid: Result) -> None:
    """The mean error over all steps, at λ = 0.6."""
    builder.create_panels(1, 3)
    for behavior_result in grid.groups("behavior"):
        plot_error_study(builder, f"P(right) = {behavior_result[0].params['behavior']}", behavior_result, "eta")

    scores = score_errors(grid, "behavior", "eta", "alpha")
    increase = scores.reduce_min("alpha").compute_differences("behavior")
    builder.add_claim(
        "At each η, further off-policy is slower", "increase in error at the best α", increase, expect_above(0)
    )
    best_eta = scores.reduce_median("alpha").find_argmin("eta")
    ratio = best_eta.select_cells(behavior=0.5) / best_eta.select_cells(behavior=[0.4, 0.3])
    quantity = "η with the least median error over α"
    builder.add_claim("The good η is larger on-policy", f"{quantity}, on-policy ÷ off-policy", ratio, expect_above(1))
    least_error = scores.reduce_min("alpha").select_cells(eta=0.0003)
    printed = ReferenceValues(".087 .100 .153", behavior=[0.5, 0.4, 0.3])
    builder.add_printed_comparison("error at η = 0.0003 and the best α", least_error, printed, PRINTED_TOLERANCE)
