"""Chapter 5's experiments on Catch, with tile-coded Q-learning and with DQN."""

from collections.abc import Sequence
from dataclasses import replace

from rewardrate import tasks
from rewardrate.agents import DQN, QLearning
from rewardrate.dissertation.claims import ReferenceValues, expect_above, expect_below, expect_near
from rewardrate.dissertation.faults import Fault
from rewardrate.dissertation.figure_group import FigureGroup
from rewardrate.dissertation.figures.chapter5_protocol import (
    GAMMAS,
    SHIFT_IDENTITY,
    SHIFT_PARAMETER,
    ControlExperiment,
    score_by_centering,
)
from rewardrate.dissertation.figures.dqn_batches import DQN_ALPHAS, BatchProtocols
from rewardrate.dissertation.scores import Scores
from rewardrate.dissertation.section_builder import SectionBuilder
from rewardrate.dissertation.study_runner import QuickScale
from rewardrate.experiments import Result, Study

TILES = ControlExperiment(
    task=tasks.Catch(),
    agent=QLearning(),
    alphas=[2.0**exponent for exponent in range(-7, 1)],
    eta=1 / 4,
    window=1000,
    shift=2,
    shift_gamma=0.8,
    runs=50,
    steps=20_000,
    random_rate=-0.06,
    good_rate=0.0735,
)
NETWORK = replace(
    TILES,
    task=tasks.Catch(observation="bits"),
    agent=DQN(hidden=(128,)),
    alphas=DQN_ALPHAS,
    eta=2,
    runs=15,
    centered_shift_runs=4,
    steps=80_000,
)
LARGE_BATCH_RUN_COUNT = 3
PRINTED_TOLERANCE = 0.005
QUICK_SCALE = QuickScale(3, {"alpha": [1 / 512, 1 / 128, 1 / 32, 1 / 8, 1 / 2], SHIFT_PARAMETER: [-2, 0, 4]})


def _combine_faults(tile_fault: Fault, network_fault: Fault) -> Fault:
    return Fault(
        tile_fault.description,
        lambda params: (network_fault if params["agent"] == "dqn" else tile_fault).get_overrides(params),
    )


FAULTS = list(map(_combine_faults, TILES.create_faults(), NETWORK.create_faults()))
GROUP: FigureGroup = FigureGroup("catch", QUICK_SCALE, FAULTS)


def create_reduced_shift_studies(experiment: ControlExperiment) -> Sequence[Study]:
    """Return every other α, and with centering, whose lines coincide, only the largest shift and 0."""
    reduced = replace(experiment, alphas=experiment.alphas[::2], runs=LARGE_BATCH_RUN_COUNT)
    gammas, shifts = [reduced.shift_gamma], reduced.shifts
    return [reduced.create_study([0], gammas, shifts), reduced.create_study([reduced.eta], gammas, [0, shifts[-1]])]


NETWORK_PROTOCOLS = BatchProtocols(
    stated=ControlExperiment.create_shift_studies,
    large=create_reduced_shift_studies,
    whole_buffer=lambda experiment: replace(experiment, centered_shift_runs=None).create_shift_studies(),
)


@GROUP.register_figure(
    "5.12", "Catch with tiles: learning curves by γ", TILES.create_study([0, TILES.eta], GAMMAS, [0, -2])
)
def build_gamma_curves(builder: SectionBuilder, result: Result) -> None:
    """Each line has its best α, with any shift subtracted. The reward rate is −0.06 for a random policy and 0.07 for a
    good one.
    """
    builder.create_panels(1, 4)
    for shift in 0, -2:
        TILES.plot_curve_panels(builder, result.where({SHIFT_PARAMETER: shift}), "gamma", f", shift {shift}")

    axes, margin = (SHIFT_PARAMETER, "eta", "gamma"), TILES.margin
    final_reward = Scores.from_result(result.best_by(*axes), *axes, steps=TILES.final_steps)
    builder.add_claim(
        "Unshifted, both do well at every γ",
        "reward in the last tenth",
        final_reward.select_cells(shift=0),
        expect_above(TILES.good_rate - margin),
    )
    uncentered, centered = (
        scores.select_cells(shift=0) - scores.select_cells(shift=-2)
        for scores in (scores.reduce_max("alpha") for scores in score_by_centering(result, SHIFT_PARAMETER, "gamma"))
    )
    quantity = "mean reward lost to the shift"
    statement = "At −2, Q-learning is much slower for γ above 0.9"
    builder.add_claim(statement, quantity, uncentered.select_cells(gamma=GAMMAS[3:]), expect_above(2 * margin))
    statement = "With centering it is unaffected"
    builder.add_claim(statement, quantity, centered, expect_near(0, margin / 2), counted_as=SHIFT_IDENTITY)
    printed = ReferenceValues("0.069 0.069 0.069 0.045 -0.044 -0.047", gamma=GAMMAS)
    quantity = "uncentered reward in the last tenth at shift −2"
    builder.add_printed_comparison(quantity, final_reward.select_cells(shift=-2, eta=0), printed, PRINTED_TOLERANCE)
    scores = Scores.from_result(result.where(gamma=0.99, alpha=1 / 8, eta=0), SHIFT_PARAMETER)
    expected = ReferenceValues("0.0642 -0.0403", 0.0005, shift=[0, -2])
    builder.add_comparison("recomputed", "uncentered mean reward at γ = 0.99, α = 1/8", scores, expected)


@GROUP.register_figure("5.13", "Catch: sensitivity by reward shift", TILES.create_shift_studies())
def build_shift_studies(builder: SectionBuilder, tiles: Result) -> None:
    """At γ = 0.8. Q-learning uses tiles, and its α is shown before it is divided by the tiling count. The centered
    lines coincide; the printed ones of DQN do not, since the author's program skips Appendix B's second refinement.
    """
    builder.create_panels(1 + len(NETWORK_PROTOCOLS.select_factories(builder)), 2, sharey=True)
    _add_sensitivity_row(builder, TILES, tiles, "Tiles. ")
    best = score_by_centering(tiles, SHIFT_PARAMETER)[0].reduce_max("alpha")
    printed = ReferenceValues("0.054 0.061 0.066 0.016 0.006", shift=TILES.shifts)
    builder.add_printed_comparison("Q-learning's best score", best, printed, PRINTED_TOLERANCE)
    for result in NETWORK_PROTOCOLS.run_batches(builder, NETWORK):
        _add_sensitivity_row(builder, NETWORK, result, "Network. ")
        _add_uncentered_dqn_claims(builder, score_by_centering(result, SHIFT_PARAMETER)[0])


def _add_sensitivity_row(builder: SectionBuilder, experiment: ControlExperiment, result: Result, prefix: str) -> None:
    experiment.plot_study_panels(builder, result, SHIFT_PARAMETER)
    experiment.add_shift_study_claims(builder, result, prefix)
    _, centered = score_by_centering(result, SHIFT_PARAMETER)
    builder.add_claim(
        f"{prefix}With centering, α hardly matters over a broad range",
        "mean reward at the best α, minus the median",
        centered.reduce_max("alpha") - centered.reduce_median("alpha"),
        expect_below(experiment.margin),
    )


def _add_uncentered_dqn_claims(builder: SectionBuilder, scores: Scores) -> None:
    best_shifted = scores.select_cells(shift=lambda shift: shift != 0).reduce_max("shift")
    builder.add_claim(
        "DQN is best unshifted for most α",
        "advantage over the best other shift, median over α",
        (scores.select_cells(shift=0) - best_shifted).reduce_median("alpha"),
        expect_above(0),
    )
    best, margin = scores.reduce_max("alpha"), NETWORK.margin
    statement = "At the best α its scores are about the same"
    builder.add_claim(statement, "range over shifts", best.reduce_range("shift"), expect_below(margin))
    printed = ReferenceValues("0.050 0.053 0.058 0.054 0.051", shift=NETWORK.shifts)
    builder.add_printed_comparison("DQN's best score", best, printed, margin)
    printed = ReferenceValues("-0.015 0.001 0.047 0.012 -0.005", shift=NETWORK.shifts)
    builder.add_printed_comparison("DQN's score at α = 1/512", scores.select_cells(alpha=1 / 512), printed, margin)
