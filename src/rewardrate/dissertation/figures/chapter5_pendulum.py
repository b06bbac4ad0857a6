"""Chapter 5's DQN experiments on Pendulum."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from rewardrate import tasks
from rewardrate.agents import DQN
from rewardrate.dissertation.claims import ReferenceValues, expect_above, expect_below
from rewardrate.dissertation.figure_group import FigureGroup
from rewardrate.dissertation.figures.chapter5_protocol import (
    GAMMAS,
    SHIFT_PARAMETER,
    ControlExperiment,
    score_by_centering,
)
from rewardrate.dissertation.figures.dqn_batches import DQN_ALPHAS, BatchProtocols, StudyFactory
from rewardrate.dissertation.scores import Scores
from rewardrate.dissertation.section_builder import SectionBuilder
from rewardrate.dissertation.study_runner import QuickScale
from rewardrate.experiments import Study

PENDULUM = ControlExperiment(
    task=tasks.Pendulum(),
    agent=DQN(),
    alphas=DQN_ALPHAS,
    eta=8,
    etas=[4, 8, 16],
    window=2000,
    shift=6,
    shift_gamma=0.8,
    runs=15,
    centered_shift_runs=4,
    steps=100_000,
    random_rate=-8.52,
    good_rate=-1,
)
REDUCED_RUN_COUNT = 5  # with the large batch, and for the η that only Fig B.3 shows
Line = tuple[float, float, int]  # η, γ and shift
# The best α of each line in the printed Figs B.3 and B.4.
PRINTED_GAMMA_ALPHAS: dict[Line, float] = {
    (eta, gamma, 0): 1 / inverse_alpha
    for eta, inverse_alphas in {0: [8, 16, 32, 8, 8, 8], 8: [64, 16, 16, 64, 64, 64]}.items()
    for gamma, inverse_alpha in zip(GAMMAS, inverse_alphas, strict=True)
}
PRINTED_SHIFT_ALPHAS: dict[Line, float] = {
    (eta, 0.8, shift): 1 / inverse_alpha
    for eta, inverse_alphas in {0: [8, 16, 16, 16, 32], 8: [16] * 5}.items()
    for shift, inverse_alpha in zip(PENDULUM.shifts, inverse_alphas, strict=True)
}
QUICK_SCALE = QuickScale(3, {"alpha": [1 / 128, 1 / 64]})
GROUP: FigureGroup = FigureGroup("pendulum", QUICK_SCALE, PENDULUM.create_faults())


def create_line_study(experiment: ControlExperiment, line: Line, alpha: float) -> Study:
    eta, gamma, shift = line
    agent = experiment.agent.replace(debias=True, eta=eta, gamma=gamma, alpha=alpha)
    return Study(experiment.task.replace(shift=shift), agent, steps=experiment.steps, runs=experiment.runs)


def create_curve_protocols(create_grids: StudyFactory, printed_alphas: Mapping[Line, float]) -> BatchProtocols:
    """The stated batch selects each line's α from the grids. The larger ones use the printed best α."""

    def create_lines(experiment: ControlExperiment) -> Sequence[Study]:
        return [create_line_study(experiment, line, alpha) for line, alpha in printed_alphas.items()]

    return BatchProtocols(
        stated=create_grids,
        large=lambda experiment: create_lines(replace(experiment, runs=REDUCED_RUN_COUNT)),
        whole_buffer=create_lines,
    )


def create_reduced_gamma_studies(experiment: ControlExperiment) -> Sequence[Study]:
    other_etas = [eta for eta in experiment.etas if eta != experiment.eta]
    reduced = replace(experiment, runs=REDUCED_RUN_COUNT)
    return [experiment.create_gamma_study(), reduced.create_study(other_etas, GAMMAS, [0])]


@GROUP.register_figure("5.10", "Pendulum: learning curves by γ")
def build_gamma_curves(builder: SectionBuilder) -> None:
    """With the stated batch of 64, each line has the α with the highest mean reward; with a larger one, it has the best
    α of the printed Fig B.3. The reward rate is −8.5 for a random policy, and the printed curves that learn reach −1.
    With a larger batch some runs never leave the bottom, which the printed curves do not show.
    """
    protocols = create_curve_protocols(lambda experiment: [experiment.create_gamma_study()], PRINTED_GAMMA_ALPHAS)
    builder.create_panels(len(protocols.select_factories(builder)), 2, sharey=True)
    for result in protocols.run_batches(builder, PENDULUM):
        PENDULUM.plot_curve_panels(builder, result, "gamma")

        final_reward = Scores.from_result(result.best_by("eta", "gamma"), "eta", "gamma", steps=PENDULUM.final_steps)
        uncentered, centered = final_reward.select_cells(eta=0), final_reward.select_cells(eta=PENDULUM.eta)
        quantity, margin = "reward in the last tenth", PENDULUM.margin
        for statement, scores, criterion in (
            (
                "γ = 0.5 is too small",
                final_reward.select_cells(gamma=0.5),
                expect_below(PENDULUM.good_rate - 2 * margin),
            ),
            (
                "DQN learns a good policy at γ = 0.8 and 0.9",
                uncentered.select_cells(gamma=[0.8, 0.9]),
                expect_above(PENDULUM.good_rate - margin),
            ),
            (
                "It learns nothing from γ = 0.99 up",
                uncentered.select_cells(gamma=GAMMAS[3:]),
                expect_below(PENDULUM.random_rate + margin),
            ),
            (
                "Centered DQN learns a good policy there",
                centered.select_cells(gamma=GAMMAS[3:]),
                expect_above(PENDULUM.good_rate - margin),
            ),
        ):
            builder.add_claim(statement, quantity, scores, criterion)
        mean_uncentered, mean_centered = PENDULUM.score_best(result, "gamma")
        PENDULUM.add_large_gamma_claim(builder, mean_centered)
        for name, scores, literals in (
            ("uncentered", mean_uncentered, "-6.15 -2.05 -2.2 -8.6 -8.6 -8.75"),
            ("centered", mean_centered, "-6.1 -1.7 -1.5 -1.9 -1.8 -1.8"),
        ):
            builder.add_printed_comparison(
                f"{name} mean reward", scores, ReferenceValues(literals, gamma=GAMMAS), margin
            )


@GROUP.register_figure("5.11", "Pendulum: learning curves by reward shift")
def build_shift_curves(builder: SectionBuilder) -> None:
    """At γ = 0.8. With the stated batch of 64, each line has its best α; with a larger one, it has the best α of the
    printed Fig B.4. The centered lines differ only through rounding errors, which training amplifies.
    """
    protocols = create_curve_protocols(ControlExperiment.create_shift_studies, PRINTED_SHIFT_ALPHAS)
    builder.create_panels(len(protocols.select_factories(builder)), 2, sharey=True)
    for result in protocols.run_batches(builder, PENDULUM):
        PENDULUM.plot_curve_panels(builder, result, SHIFT_PARAMETER)

        PENDULUM.add_shift_curve_claims(builder, result)
        uncentered, centered = PENDULUM.score_best(result, SHIFT_PARAMETER)
        for name, scores, literals in (
            ("uncentered", uncentered, "-4.2 -3.1 -2.05 -1.75 -1.9"),
            ("centered", centered, "-1.8 -1.75 -1.7 -1.7 -1.7"),
        ):
            printed = ReferenceValues(literals, shift=PENDULUM.shifts)
            builder.add_printed_comparison(f"{name} mean reward", scores, printed, PENDULUM.margin)


@GROUP.register_figure("B.3", "Pendulum: sensitivity by γ")
def build_gamma_studies(builder: SectionBuilder) -> None:
    """The mean reward over all steps. The printed figure appears to come from training on the whole buffer."""
    protocols = BatchProtocols(
        stated=create_reduced_gamma_studies,
        large=None,
        whole_buffer=lambda experiment: [experiment.create_gamma_study(*PENDULUM.etas)],
    )
    builder.create_panels(len(protocols.select_factories(builder)), 4, sharey=True)
    for result in protocols.run_batches(builder, PENDULUM):
        PENDULUM.plot_study_panels(builder, result, "gamma")

        uncentered, _ = score_by_centering(result, "gamma")
        builder.add_claim(
            "DQN is not good for γ above 0.9",
            "mean reward at the best α",
            uncentered.select_cells(gamma=GAMMAS[3:]).reduce_max("alpha"),
            expect_below(PENDULUM.random_rate + PENDULUM.margin),
        )
        PENDULUM.add_gamma_study_claims(builder, result)


@GROUP.register_figure("B.4", "Pendulum: sensitivity by reward shift")
def build_shift_studies(builder: SectionBuilder) -> None:
    """At γ = 0.8."""
    protocols = BatchProtocols(
        stated=lambda experiment: experiment.create_shift_studies(*PENDULUM.etas),
        large=None,
        whole_buffer=lambda experiment: replace(experiment, centered_shift_runs=None).create_shift_studies(
            *PENDULUM.etas
        ),
    )
    builder.create_panels(len(protocols.select_factories(builder)), 4, sharey=True)
    for result in protocols.run_batches(builder, PENDULUM):
        PENDULUM.plot_study_panels(builder, result, SHIFT_PARAMETER)
        PENDULUM.add_shift_study_claims(builder, result)
