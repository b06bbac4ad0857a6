"""The figures and tables that are computed from models, without runs."""

import numpy as np

from rewardrate import tasks
from rewardrate.dissertation.claims import ReferenceValues, expect_above, expect_below
from rewardrate.dissertation.faults import ON_POLICY, create_constant_fault
from rewardrate.dissertation.figure_group import FigureGroup
from rewardrate.dissertation.scores import Scores
from rewardrate.dissertation.section_builder import SectionBuilder
from rewardrate.dissertation.study_runner import QuickScale
from rewardrate.mdp import evaluate, theory
from rewardrate.tasks.finite import Outcomes, tabulate_mdp

FAULTS = [
    ON_POLICY,
    create_constant_fault("the policy takes the orange action", action=1),
    create_constant_fault("γ is always 0.5", gamma=0.5),
    create_constant_fault("γ is always 0.95", gamma=0.95),
    create_constant_fault("the task is the three-state cycle", task=tasks.Cycle()),
]
GROUP: FigureGroup = FigureGroup("exact", QuickScale(0), FAULTS)


def _list_multichain_outcomes(state: int, is_orange: int) -> Outcomes:
    """States 0 to 2 are the left loop of Fig 2.1, and 3 and 4 the right one. In state 4, both actions are blue."""
    if state < 3:
        return [(0.5, state, 1), (0.5, (state + 1) % 3, 1)] if is_orange else [(1, (state - 1) % 3, 1)]
    return [(0.5, 3, -1), (0.5, 0, -1)] if is_orange and state == 3 else [(1, 7 - state, -1)]


@GROUP.register_figure("2.1", "The reward rate can depend on the start state")
def build_start_state_rates(builder: SectionBuilder) -> None:
    """A loop of three states with reward 1, and one of two with reward −1. The blue action stays in each loop. The
    orange one is stochastic, here with probabilities ½, and can lead from the right loop to the left.
    """
    model = tabulate_mdp(range(5), ["blue", "orange"], _list_multichain_outcomes)
    rates = [evaluate(model, np.eye(2)[action]).rates for action in (builder.apply_fault(action=0)["action"], 1)]
    rows = [[name, *(f"{rate:g}" for rate in row)] for name, row in zip(["blue", "orange"], rates, strict=True)]
    builder.set_table(["policy", "left 1", "left 2", "left 3", "right 1", "right 2"], rows)

    scores = Scores.from_exact({(state,): rate for state, rate in enumerate(rates[0])}, "state")
    expected = ReferenceValues("1.000000 " * 3 + "-1.000000 " * 2, state=range(5))
    builder.add_claim("The blue policy's rate is 1 from the left loop and −1 from the right", "rate", scores, expected)


@GROUP.register_figure("3.4", "The TD error can vary more than the conventional error")
def build_error_variances(builder: SectionBuilder) -> None:
    """From A the chain moves to B with reward −1 or to C with reward +1, and returns with the same reward. Variances
    are conditional on the state.
    """
    conventional, td = theory.error_variances(builder.apply_fault(task=tasks.Fork())["task"].model)
    builder.set_table(
        ["error", "variance"], [["R − r(π)", f"{conventional:g}"], ["R − r(π) + v(S′) − v(S)", f"{td:g}"]]
    )
    scores = Scores.from_exact({("conventional",): conventional, ("TD",): td}, "error")
    expected = ReferenceValues("0.500000 2.000000", error=["conventional", "TD"])
    builder.add_claim("The variances are ½ and 2", "variance", scores, expected)
    builder.add_claim(
        "The TD error varies more, against eq. 3.16",
        "TD − conventional",
        Scores.from_exact(td - conventional),
        expect_above(0),
    )


@GROUP.register_figure("table-4.1", "The largest λ that Theorem 4.3 covers")
def build_lambda_bounds(builder: SectionBuilder) -> None:
    """On the 19-state walk with a uniform target policy, λ must be strictly below 1/ρ for every ratio ρ."""
    model, behaviors = tasks.RandomWalk().model, [0.5, 0.45, 0.4, 0.35, 0.3]
    bounds = {
        (p_right,): theory.lambda_bound(model, [0.5, 0.5], **builder.apply_fault(behavior=[1 - p_right, p_right]))
        for p_right in behaviors
    }
    rows = [[f"{p_right}", f"{1 / bound:.4g}", f"{bound:g}"] for (p_right,), bound in bounds.items()]
    builder.set_table(["P(right)", "largest ρ", "bound on λ"], rows)
    expected = ReferenceValues("1.000000 0.900000 0.800000 0.700000 0.600000", behavior=behaviors)
    builder.add_claim("The bound falls from 1 to 0.6", "bound on λ", Scores.from_exact(bounds, "behavior"), expected)


@GROUP.register_figure("5.1", "Discounted and centered values")
def build_centered_values(builder: SectionBuilder) -> None:
    """A three-state cycle with reward 3 on leaving A, so r(π) = 1. At γ = 1 the centered values are differential."""
    model, gammas = tasks.Cycle().model, [0.8, 0.9, 0.99]
    rows = {
        ("discounted", gamma): theory.discounted_values(model, **builder.apply_fault(gamma=gamma)).values
        for gamma in gammas
    }
    rows |= {
        ("centered", gamma): theory.centered_values(model, **builder.apply_fault(gamma=gamma)).values
        for gamma in [*gammas, 1]
    }
    cells = [[kind, f"{gamma}", *(f"{value:z.2f}" for value in values)] for (kind, gamma), values in rows.items()]
    builder.set_table(["values", "γ", *"ABC"], cells)

    by_state = {
        (*key, state): value for key, values in rows.items() for state, value in zip("ABC", values, strict=True)
    }
    scores = Scores.from_exact(by_state, "kind", "gamma", "state")
    note = "The printed rows for γ = 0.99 are truncated, not rounded."
    expected = ReferenceValues(
        "6.15 3.93 4.92 11.07 8.97 9.96 101.01 98.99 99.99", tolerance=0.005, gamma=gammas, state="ABC"
    )
    builder.add_claim(
        "Discounted values grow rapidly with γ", "value", scores.select_cells(kind="discounted"), expected, note=note
    )
    literals = "1.15 -1.07 -0.08 1.07 -1.03 -0.04 1.01 -1.01 -0.01 1.00 -1.00 0.00"
    expected = ReferenceValues(literals, tolerance=0.005, gamma=[*gammas, 1], state="ABC")
    builder.add_claim(
        "Centered values stay near the differential ones", "value", scores.select_cells(kind="centered"), expected
    )


@GROUP.register_figure("lecture", "The best policy changes with γ")
def build_critical_discount(builder: SectionBuilder) -> None:
    """On Two Loop, left gives reward 1 immediately and right gives 2 four steps later. Right has twice the rate."""
    model, gammas = tasks.TwoLoop().model, np.arange(96) / 100
    left, right = np.array(
        [theory.solve_discounted(model, **builder.apply_fault(gamma=gamma)).action_values[0] for gamma in gammas]
    ).T
    critical_gamma = theory.critical_discount(builder.apply_fault(task=tasks.TwoLoop())["task"].model)
    builder.create_panels(1, 1)
    ax = builder.get_next_panel()
    ax.plot(gammas, left - right, color="#0072b2")
    ax.axhline(0, color="gray", linewidth=0.8)
    ax.axvline(critical_gamma, color="gray", linestyle="--", label=f"right is best from γ = {critical_gamma:.4f}")
    ax.set(xlabel="γ", ylabel="q*(left) − q*(right)")
    ax.legend(loc="lower left", frameon=False)

    advantage = Scores.from_exact(
        {(gamma,): difference for gamma, difference in zip(gammas, left - right, strict=True)}, "gamma"
    )
    builder.add_claim("Left is best at γ = 0", "q*(left) − q*(right)", advantage.select_cells(gamma=0), expect_above(0))
    builder.add_claim(
        "Right is best at γ = 0.9", "q*(left) − q*(right)", advantage.select_cells(gamma=0.9), expect_below(0)
    )
    builder.add_comparison(
        "recomputed",
        "the γ at which the best action changes",
        Scores.from_exact(critical_gamma),
        ReferenceValues("0.840896"),
    )
