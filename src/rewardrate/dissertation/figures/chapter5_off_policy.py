"""Section 5.3: value-based centering, on- and off-policy, on the 7-state random walk."""

from rewardrate import tasks
from rewardrate.dissertation.claims import (
    NO_WORSE_ERROR_RATIO,
    SIMILAR_ERROR_RATIO,
    Criterion,
    ReferenceValues,
    evaluate_criterion,
    expect_above,
    expect_below,
    expect_between,
    expect_near,
    expect_similar_errors,
)
from rewardrate.dissertation.faults import NO_CENTERING, ON_POLICY, Fault, create_constant_fault
from rewardrate.dissertation.figure_group import FigureGroup, merge_results
from rewardrate.dissertation.figures.chapter5_prediction import (
    ALPHA_BY_GAMMA,
    BEHAVIORS,
    ETAS,
    FINAL_STEPS,
    convert_params,
    create_study,
    score_errors,
    score_rate_estimates,
)
from rewardrate.dissertation.scores import Scores, StepRange
from rewardrate.dissertation.section_builder import SectionBuilder
from rewardrate.dissertation.study_runner import QuickScale
from rewardrate.experiments import Result
from rewardrate.mdp import evaluate, theory

# Fig 5.3 prints no η, but its on-policy curves of simple centering are those that Fig 5.2 labels with these.
ETA_BY_GAMMA = {0.9: 1 / 40, 0.99: 1 / 160}
PRINTED_STEPS_BY_GAMMA = {0.9: 30_000, 0.99: 50_000}
TRUE_RATE = 0.25
FAULTS = [
    ON_POLICY,
    NO_CENTERING,
    create_constant_fault("value-based centering is simple centering", centering="simple"),
    Fault(
        "value-based centering is disabled",
        lambda params: {"eta": 0.0} if params.get("centering") == "value" else {},
    ),
    Fault("α is divided by 16", lambda params: {"alpha": params["alpha"] / 16}),
]
GROUP: FigureGroup = FigureGroup("random-walk-7-off-policy", QuickScale(10), FAULTS, convert_params)


def select_printed_eta(scores: Scores) -> Scores:
    """Keep the cells with `ETA_BY_GAMMA`."""
    cells = {
        cell: values
        for cell, values in scores.cells.items()
        if scores.project_cell(cell, ["gamma", "eta"]) in ETA_BY_GAMMA.items()
    }
    return Scores(scores.axes, cells, scores.run_count)


def add_claim(builder: SectionBuilder, statement: str, quantity: str, scores: Scores, criterion: Criterion) -> None:
    """Test a claim at the printed curves' η, and note its verdicts at all four η."""
    verdicts = []
    for gamma in ETA_BY_GAMMA:
        holding_etas = [
            f"1/{1 / eta:g}"
            for eta in ETAS
            if evaluate_criterion(scores.select_cells(gamma=gamma, eta=eta), criterion)["holds"]
        ]
        eta_text = "every η" if len(holding_etas) == len(ETAS) else f"η = {', '.join(holding_etas)}"
        verdicts.append(f"{eta_text if holding_etas else 'no η'} at γ = {gamma}")
    note = f"It holds for {', and for '.join(verdicts)}."
    builder.add_claim(statement, quantity, select_printed_eta(scores), criterion, note=note)


@GROUP.register_figure(
    "5.3",
    "Value-based centering, on- and off-policy",
    *(
        [create_study(gamma, behavior=BEHAVIORS, centering=[centering], eta=etas) for gamma in ALPHA_BY_GAMMA]
        for centering, etas in [("value", [0.0]), ("oracle", [0.0]), ("simple", ETAS), ("value", ETAS)]
    ),
)
def build_off_policy_curves(
    builder: SectionBuilder, plain: Result, oracle: Result, simple: Result, value_based: Result
) -> None:
    """The figure prints no η. Its on-policy curves of simple centering are those that Fig 5.2 labels η = 1/40 at
    γ = 0.9 and η = 1/160 at γ = 0.99, so those are plotted and judged. Each note has the verdicts for all four η.
    """
    builder.create_panels(2, 3)
    for gamma, eta in ETA_BY_GAMMA.items():
        centered = {"simple": simple.where(eta=eta), "value-based": value_based.where(eta=eta)}
        methods = merge_results({"plain": plain, "oracle": oracle} | centered)
        for p_right in 0.5, 0.3, 0.7:
            plotted = methods.where(gamma=gamma, behavior=p_right)
            ax = builder.plot_curves(f"γ = {gamma}, P(right) = {p_right}", plotted, "rmsve", by="agent")
            ax.set_xlim(0, PRINTED_STEPS_BY_GAMMA[gamma])

    _add_error_claims(builder, plain, simple, value_based)
    _add_overshoot_claims(builder, simple.where(behavior=0.7), value_based.where(behavior=0.7))
    rate, quantity = score_rate_estimates(value_based, "behavior", "eta"), "R̄ in the last tenth"
    add_claim(
        builder, "Value-based R̄ is just over 0.2", quantity, rate.select_cells(behavior=0.7), expect_between(0.2, 0.225)
    )
    distance = rate - Scores.from_exact(TRUE_RATE)
    builder.add_claim(
        "With coverage, value-based centering can estimate r(π) fairly accurately",
        f"{quantity} − r(π), at the largest η",
        distance.select_cells(eta=ETAS[-1], behavior=[0.3, 0.7]),
        expect_near(0, TRUE_RATE / 10),
        note="The accuracy depends on η: see section 5.3.",
    )
    expected = ReferenceValues(
        "0.0283 0.0873 0.1826 0.2510  0.1326 0.2065 0.2400 0.2502", 0.0, gamma=list(ALPHA_BY_GAMMA), eta=ETAS
    )
    builder.add_comparison(
        "recomputed", f"on-policy {quantity}, against its limit", rate.select_cells(behavior=0.5), expected
    )


def _add_error_claims(builder: SectionBuilder, plain: Result, simple: Result, value_based: Result) -> None:
    def compute_ratio_to_simple(p_right: float, steps: StepRange | None = None) -> Scores:
        errors, simple_errors = (
            score_errors(result, "behavior", "eta", steps=steps) for result in (value_based, simple)
        )
        return (errors / simple_errors).select_cells(behavior=p_right)

    quantity = "value-based ÷ simple"
    statement, ratio = "On-policy, value-based is as good as simple", compute_ratio_to_simple(0.5)
    add_claim(builder, statement, f"mean error, {quantity}", ratio, expect_below(SIMILAR_ERROR_RATIO))
    statement, ratio = "At P(right) = 0.3 value-based is faster", compute_ratio_to_simple(0.3, (0, 10_000))
    add_claim(builder, statement, f"error in the first 10,000 steps, {quantity}", ratio, expect_below(1))
    statement, ratio = "It ends with the same error", compute_ratio_to_simple(0.3, FINAL_STEPS)
    add_claim(builder, statement, f"error in the last tenth, {quantity}", ratio, expect_similar_errors())
    errors, plain_errors = score_errors(value_based, "behavior", "eta"), score_errors(plain, "behavior")
    ratio, quantity = errors / plain_errors, "mean error, value-based ÷ plain"
    add_claim(
        builder,
        "On-policy, value-based does not hurt",
        quantity,
        ratio.select_cells(behavior=0.5),
        expect_below(NO_WORSE_ERROR_RATIO),
    )
    statement = "Off-policy, value-based outperforms plain TD"
    add_claim(builder, statement, quantity, ratio.select_cells(behavior=[0.3, 0.7]), expect_below(1))
    early_errors = score_errors(plain, "behavior", steps=(0, 10_000))
    builder.add_claim(
        "The error falls more slowly at P(right) = 0.3 than at 0.7",
        "plain TD's error in the first 10,000 steps, 0.3 ÷ 0.7",
        early_errors.select_cells(behavior=0.3) / early_errors.select_cells(behavior=0.7),
        expect_above(1),
    )


def _add_overshoot_claims(builder: SectionBuilder, simple: Result, value_based: Result) -> None:
    """Add the claims about P(right) = 0.7, where simple centering's R̄ overshoots the true rate."""
    curve, value_based_curve = (
        Scores.from_curves(result, "gamma", "eta", metric="rmsve") for result in (simple, value_based)
    )
    rebound = curve - curve.compute_running_min("step")
    initial_error = curve.select_cells(step=int(simple[0].bin_ends[0]))
    rise, quantity = rebound.reduce_max("step"), "largest rise above an earlier minimum"
    statement = "At P(right) = 0.7 simple centering's error falls, then rises"
    add_claim(builder, statement, f"{quantity} ÷ the initial error", rise / initial_error, expect_above(0.1))
    final_rebound = rebound.select_cells(step=lambda step: step > FINAL_STEPS[0]).reduce_mean("step")
    add_claim(
        builder,
        "Then it falls again",
        "fraction of that rise left in the last tenth",
        final_rebound / rise,
        expect_below(0.5),
    )
    rate_error = Scores.from_curves(simple, "gamma", "eta", metric="rre")
    add_claim(
        builder,
        "The error is low when R̄ passes the true rate",
        "error where RRE is least ÷ the initial error",
        curve.select_at_min(rate_error, "step") / initial_error,
        expect_below(0.25),
    )
    rate = score_rate_estimates(simple, "eta")
    add_claim(builder, "Its R̄ goes to around 0.5", "R̄ in the last tenth", rate, expect_near(0.5, 0.05))
    value_based_rise = (value_based_curve - value_based_curve.compute_running_min("step")).reduce_max("step")
    statement = "Value-based centering's curve is smoother"
    add_claim(builder, statement, f"{quantity}, value-based ÷ simple", value_based_rise / rise, expect_below(1))
    peak = curve.select_cells(step=lambda step: step > 1500).reduce_max("step")
    ratio = select_printed_eta(peak) / ReferenceValues("1.65 20.7", gamma=list(ETA_BY_GAMMA)).to_scores()
    builder.add_comparison(
        "printed figure", "simple centering's peak error ÷ the printed one", ratio, expect_near(1, 0.1)
    )


@GROUP.register_figure("section-5.3", "The limit of value-based centering's R̄, by the number of states")
def build_rate_limits(builder: SectionBuilder) -> None:
    """The exact limit of R̄ ÷ r(π) on longer versions of the random walk. With N states and discounted values v, it is
    η (1 − γ) Σv / (1 − γ + ηN) for any behavior with coverage, as in eq. 5.16. For large ηN that is (1 − γ) times the
    unweighted mean of v, whereas r(π) weights v by the stationary distribution.
    """
    state_counts, ratios = [7, 15, 31, 63, 127], {}
    for state_count in state_counts:
        model = tasks.RandomWalk7(states=state_count).model
        for gamma, eta in ETA_BY_GAMMA.items():
            value_sum = theory.discounted_values(model, gamma=gamma).values.sum()
            limit = eta * (1 - gamma) * value_sum / (1 - gamma + eta * state_count)
            ratios[gamma, state_count] = limit / evaluate(model, None).start_rate
    rows = [
        [f"γ = {gamma}, η = 1/{1 / eta:g}", *(f"{ratios[gamma, count]:.3f}" for count in state_counts)]
        for gamma, eta in ETA_BY_GAMMA.items()
    ]
    builder.set_table(["R̄ ÷ r(π)", *(f"{count} states" for count in state_counts)], rows)

    error = Scores.from_exact({cell: abs(ratio - 1) for cell, ratio in ratios.items()}, "gamma", "states")
    builder.add_claim(
        "R̄ approaches r(π) as the number of states grows",
        "relative error with 127 states minus that with 7",
        error.select_cells(states=state_counts[-1]) - error.select_cells(states=state_counts[0]),
        expect_below(0),
        note="Eq. 5.17 shows this only for a uniform stationary distribution, which the walk does not have. The "
        "error is relative, because both rates tend to 0 as the walk grows.",
    )
