"""Chapter 3's tabular control experiment: Differential Q-learning against RVI Q-learning."""

from rewardrate import tasks
from rewardrate.agents import RVIQ, DifferentialQ
from rewardrate.dissertation.claims import (
    MARGINS_PER_REWARD_RANGE,
    ReferenceValues,
    expect_above,
    expect_below,
    expect_between,
    expect_near,
)
from rewardrate.dissertation.faults import FROZEN_RATE, RANDOM_ACTIONS, Fault, Params, create_constant_fault
from rewardrate.dissertation.figure_group import FigureGroup
from rewardrate.dissertation.scores import Scores
from rewardrate.dissertation.section_builder import SectionBuilder
from rewardrate.dissertation.study_runner import QuickScale
from rewardrate.experiments import Result, Study

ACCESS_CONTROL, STATE_COUNT = tasks.AccessControl(release="before"), 44
RANDOM_RATE, GOOD_RATE = 1.698, 2.642
MARGIN = (GOOD_RATE - RANDOM_RATE) / MARGINS_PER_REWARD_RANGE
ALPHAS, ETAS = [0.0015625, 0.00625, 0.025, 0.1, 0.4], [0.125, 0.25, 0.5, 1, 2]
STATE_ACTION_PAIRS = [(state, action) for action in range(2) for state in range(STATE_COUNT)]
SAVED_REFERENCES = [55, 54, 43, 87, "mean", "max"]  # those with saved results of the author's
HIGHLIGHTED_REFERENCES = [55, 54, 63, 16, 21, 43, 87, "mean", "max"]
PRINTED_TOLERANCE = 0.025
FAULTS = [
    create_constant_fault("every reference is pair 55", reference=STATE_ACTION_PAIRS[55]),
    create_constant_fault("every reference is pair 43", reference=STATE_ACTION_PAIRS[43]),
    Fault(
        "the smallest η always gets the smallest α",
        lambda params: {"alpha": ALPHAS[0]} if params.get("eta") == ETAS[0] else {},
    ),
    Fault(
        "η above 0.5 reverses α about 0.00625",
        lambda params: {"alpha": ALPHAS[1] ** 2 / params["alpha"]} if params.get("eta", 0) > 0.5 else {},
    ),
    FROZEN_RATE,
    RANDOM_ACTIONS,
    Fault("the task has 12 servers", lambda _: {"task.servers": 12}),
]


def _convert_reference_to_index(params: Params) -> Params:
    reference = params.get("reference")
    return {"reference": STATE_ACTION_PAIRS.index(reference)} if reference in STATE_ACTION_PAIRS else {}


def add_rvi_comparison(builder: SectionBuilder, rvi: Result, expected: ReferenceValues) -> None:
    rewards = {
        (setting.params["reference"], setting.params["alpha"]): setting.run_data.metrics["reward"] for setting in rvi
    }
    note = "Diverged runs are included: they still receive reward, and the author's means include all runs."
    builder.add_comparison(
        "author's results",
        "RVI Q's mean reward",
        Scores.from_samples(rewards, "reference", "alpha"),
        expected,
        note=note,
    )


def add_eta_claims(builder: SectionBuilder, scores: Scores, margin: float) -> None:
    """Add the claims that the text makes about Differential Q-learning's `scores` by η and α on every task."""
    best = scores.reduce_max("alpha")
    builder.add_claim(
        "Differential Q's best α does not depend on η",
        "largest loss from using one α for all η",
        (best - scores).reduce_max("eta").reduce_min("alpha"),
        expect_below(margin / 2),
    )
    statement = "Its best score is about the same for every η"
    builder.add_claim(statement, "range over η", best.reduce_range("eta"), expect_below(margin))


GROUP: FigureGroup = FigureGroup("access-control-3", QuickScale(4), FAULTS, _convert_reference_to_index)
TYPICAL = Study(ACCESS_CONTROL, DifferentialQ(), {"alpha": [0.025], "eta": [0.125]}, steps=80_000, runs=30, bins=160)
DIFFERENTIAL = Study(ACCESS_CONTROL, DifferentialQ(), {"eta": ETAS, "alpha": ALPHAS}, steps=80_000, runs=30, bins=1)
RVI = Study(
    ACCESS_CONTROL,
    RVIQ(),
    {"reference": [*STATE_ACTION_PAIRS, "mean", "max"], "alpha": ALPHAS},
    steps=80_000,
    runs=30,
    bins=1,
)


@GROUP.register_figure("3.5", "A learning curve on Access-Control", TYPICAL)
def build_typical_curve(builder: SectionBuilder, typical: Result) -> None:
    """The reward over the last 2,000 steps, while exploring with ε = 0.1."""
    builder.create_panels(1, 1)
    builder.plot_curves("Differential Q-learning", typical, window=2000)

    initial_reward = Scores.from_result(typical, steps=(0, 2000))
    final_reward = Scores.from_result(typical, steps=(72_000, 80_000))
    builder.add_claim(
        "It starts around 2.2", "reward in the first 2,000 steps", initial_reward, expect_near(2.2, MARGIN)
    )
    builder.add_claim("It levels off around 2.6", "reward in the last tenth", final_reward, expect_near(2.6, MARGIN))
    builder.add_claim(
        "The optimum is close to 2.7",
        "optimal rate",
        Scores.from_exact(typical.optimal_rate or 0),
        ReferenceValues("2.7"),
    )
    builder.add_comparison("recomputed", "mean reward", Scores.from_result(typical), ReferenceValues("2.572", 0.002))


@GROUP.register_figure("3.6", "Differential and RVI Q-learning on Access-Control", DIFFERENTIAL, RVI)
def build_reference_study(builder: SectionBuilder, differential: Result, rvi: Result) -> None:
    """Each gray line has one of the 88 pairs as its reference. Pairs 55 and 54 accept priorities 8 and 4 with two
    servers free; 43 and 87 reject and accept priority 8 with all ten free.
    """
    builder.create_panels(1, 2)
    builder.plot_study("Differential Q-learning", differential, by="eta")
    highlighted = [setting for reference in HIGHLIGHTED_REFERENCES for setting in rvi.where(reference=reference)]
    ax = builder.plot_study("RVI Q-learning", Result(highlighted), by="reference")
    for series in rvi.groups("reference"):
        ax.plot(ALPHAS, [setting.metrics["reward"].mean for setting in series], color="0.85", linewidth=0.6, zorder=0)

    differential_scores = Scores.from_result(differential, "eta", "alpha")
    rvi_scores = Scores.from_result(rvi, "reference", "alpha")
    differential_best, rvi_best = differential_scores.reduce_max("eta", "alpha"), rvi_scores.reduce_max("alpha")
    pair_scores = rvi_best.select_cells(reference=list(range(len(STATE_ACTION_PAIRS))))
    add_eta_claims(builder, differential_scores, MARGIN)
    score_range = pair_scores.reduce_range("reference")
    builder.add_claim(
        "RVI Q depends strongly on the reference", "range over pairs", score_range, expect_above(2 * MARGIN)
    )
    difference = differential_best - rvi_best
    quantity = "Differential Q − RVI Q, each at its best"
    builder.add_claim(
        "Often-visited pairs do well", quantity, difference.select_cells(reference=[54, 55]), expect_below(MARGIN)
    )
    builder.add_claim(
        "Rarely visited pairs do badly", quantity, difference.select_cells(reference=[43, 87]), expect_above(2 * MARGIN)
    )
    worst = pair_scores.reduce_min("reference")
    builder.add_claim(
        "The mean does moderately well",
        quantity,
        difference.select_cells(reference="mean"),
        expect_between(MARGIN, 2 * MARGIN),
        note="Moderately is read as between the criteria for well and for badly. At its best α the mean does well.",
    )
    printed = ReferenceValues("2.48 2.34 2.555", reference=[16, 21, 63])
    builder.add_printed_comparison("RVI Q's best score", rvi_best, printed, PRINTED_TOLERANCE)
    literals = """2.341 2.540 2.593 2.575 2.411  2.281 2.505 2.571 2.566 2.289  2.199 2.196 2.168 2.168 2.150
                  2.193 2.193 2.182 2.168 2.108  2.194 2.289 2.494 2.547 2.463  2.377 2.471 2.530 2.532 2.284"""
    add_rvi_comparison(builder, rvi, ReferenceValues(literals, reference=SAVED_REFERENCES, alpha=ALPHAS))
    builder.add_comparison("author's results", "the worst pair's best score", worst, ReferenceValues("2.178"))
    builder.add_comparison(
        "author's results", "the best pair's best score", pair_scores.reduce_max("reference"), ReferenceValues("2.593")
    )
