"""Section 4.4: Algorithm 1 with importance sampling, "Algorithm 1-off", can be unstable."""

import numpy as np

from rewardrate import tasks
from rewardrate.agents import DifferentialTD
from rewardrate.common.arrays import Floats
from rewardrate.dissertation.claims import ReferenceValues, expect_above
from rewardrate.dissertation.faults import NO_TRACES
from rewardrate.dissertation.figure_group import FigureGroup
from rewardrate.dissertation.scores import Scores
from rewardrate.dissertation.section_builder import SectionBuilder
from rewardrate.dissertation.study_runner import QuickScale
from rewardrate.experiments import Result, Study
from rewardrate.mdp import theory

GROUP: FigureGroup = FigureGroup("two-state", QuickScale(3), [NO_TRACES])
DRAW_COUNT, QUICK_DRAW_COUNT, STATE_COUNT, ACTION_COUNT = 5000, 200, 5, 2  # of the random problems
LAMS, ETAS = [0, 0.3, 0.5, 0.7, 0.9], [0.01, 0.1, 1]
BOUND_FRACTION = 0.999  # λ × the largest ρ, in the search within the bound
EXAMPLE_AGENT = DifferentialTD(variant="1-off", behavior=(0.9, 0.1), alpha=0.001, eta=1, lam=0.5)
# Shifting the rewards is equivalent to starting R̄ at minus that shift. With -0.5 it starts at the true rate.
EXAMPLE = Study(tasks.TwoState(), EXAMPLE_AGENT, {"task.shift": [-10, -0.5, 0, 10]}, steps=400_000, runs=20, bins=1)


@GROUP.register_figure("section-4.4", "Algorithm 1 with importance sampling can be unstable", EXAMPLE)
def build_eigenvalue_search(builder: SectionBuilder, example: Result) -> None:
    """The fraction of random problems on which the matrix of eq. 4.21 has an eigenvalue with real part above 1e-9. The
    text gives no sizes; here there are 5 states, and the distribution and the chain's rows are uniform on the simplex.
    The last column draws models with 2 actions and both policies in that way, and puts λ just below 1 ÷ the largest ρ.
    """
    draw_count, rng = QUICK_DRAW_COUNT if builder.options.quick else DRAW_COUNT, np.random.default_rng(0)
    problems = rng.dirichlet(np.ones(STATE_COUNT), (draw_count, 1 + STATE_COUNT))
    unstable = {
        (eta, lam): np.array(
            [_is_unstable(rows[1:], rows[0], **builder.apply_fault(eta=eta, lam=lam)) for rows in problems]
        )
        for eta in ETAS
        for lam in LAMS
    }
    bounded_problems = [_draw_bounded_problem(rng) for _ in range(draw_count)]
    unstable_in_bound = {
        (eta,): np.array([_is_unstable(chain, distribution, eta, lam) for chain, distribution, lam in bounded_problems])
        for eta in ETAS
    }
    rows = [
        [f"η = {eta}", *(f"{unstable[eta, lam].mean():.1%}" for lam in LAMS), f"{unstable_in_bound[eta,].mean():.1%}"]
        for eta in ETAS
    ]
    builder.set_table([f"{draw_count:,} draws", *(f"λ = {lam}" for lam in LAMS), "λρ < 1"], rows)

    unstable_fraction = Scores.from_samples(unstable, "eta", "lam")
    quantity = "unstable fraction at the worst λ"
    builder.add_claim("Many draws are unstable", quantity, unstable_fraction.reduce_max("lam"), expect_above(0.1))
    is_found = any(flags.any() for flags in unstable_in_bound.values())
    builder.add_claim(
        "It can be unstable even if λ × the largest ρ is below 1",
        "unstable fraction at the worst η",
        Scores.from_samples(unstable_in_bound, "eta").reduce_max("eta"),
        expect_above(0),
        decided=is_found,
        note="A search that finds no such problem does not prove that there is none.",
    )
    diverged = {(setting.params["task.shift"],): setting.diverged / setting.runs for setting in example}
    builder.add_claim(
        "On some problems it diverges from any initialization",
        "fraction of runs that diverge on a two-state task",
        Scores.from_exact(diverged, "shift"),
        ReferenceValues("1.00"),
        note="Four initial R̄ are tested, one of them the true rate.",
    )
    _add_prototype_comparisons(builder, unstable_fraction)


def _add_prototype_comparisons(builder: SectionBuilder, unstable_fraction: Scores) -> None:
    expected = ReferenceValues("0.00 0.57 0.97", lam=[0, 0.5, 0.9])
    quantity = "unstable fraction at η = 0.1"
    builder.add_comparison("recomputed", quantity, unstable_fraction.select_cells(eta=0.1), expected)
    example, params = (tasks.TwoState().model, [0.5, 0.5], [0.9, 0.1]), builder.apply_fault(eta=1, lam=0.5)
    updates = {"1-off": theory.algorithm_1_off_update, "2": theory.algorithm_2_update}
    eigenvalues = {(name,): update(*example, **params).eigenvalues[-1].real for name, update in updates.items()}
    expected = ReferenceValues("0.08815 -0.15341", algorithm=list(updates))
    quantity = "largest eigenvalue on the two-state task"
    builder.add_comparison("recomputed", quantity, Scores.from_exact(eigenvalues, "algorithm"), expected)


def _is_unstable(target_chain: Floats, distribution: Floats, eta: float, lam: float) -> float:
    """Return 1 if the expected update is unstable, and otherwise 0."""
    return float(not theory.is_stable(theory.algorithm_1_off_matrix(target_chain, distribution, eta=eta, lam=lam)))


def _draw_bounded_problem(rng: np.random.Generator) -> tuple[Floats, Floats, float]:
    """Return a random target's chain, a random behavior's stationary distribution, and a λ just within their bound."""
    transitions = rng.dirichlet(np.ones(STATE_COUNT), (STATE_COUNT, ACTION_COUNT))
    target, behavior = policies = rng.dirichlet(np.ones(ACTION_COUNT), (2, STATE_COUNT))
    target_chain, behavior_chain = np.einsum("psa,sat->pst", policies, transitions)
    # d (I − P + 11ᵀ) = 1ᵀ, since d P = d and d 1 = 1.
    distribution = np.linalg.solve((np.eye(STATE_COUNT) - behavior_chain + 1).T, np.ones(STATE_COUNT))
    return target_chain, distribution, BOUND_FRACTION * float((behavior / target).min())
