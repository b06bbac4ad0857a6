"""The grids, the four kinds of figure and the claims that are common to chapter 5's control experiments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from rewardrate.agents import DQN
from rewardrate.dissertation.claims import MARGINS_PER_REWARD_RANGE, expect_above, expect_below
from rewardrate.dissertation.faults import NO_CENTERING, RANDOM_ACTIONS, Fault, create_constant_fault
from rewardrate.dissertation.notation import format_number
from rewardrate.dissertation.scores import Scores, StepRange
from rewardrate.dissertation.section_builder import SectionBuilder
from rewardrate.engine.agent import Agent
from rewardrate.engine.task import Task
from rewardrate.experiments import Result, Study
from rewardrate.experiments.config.trial import Measure

GAMMAS = [0.5, 0.8, 0.9, 0.99, 0.999, 1]
SHIFT_PARAMETER = "task.shift"
# With Appendix B's refinements, R̄'s first update absorbs a shift, so every figure by shift tests the same identity.
SHIFT_IDENTITY = "centering cancels a reward shift"


@dataclass(kw_only=True)
class ControlExperiment:
    """A row of Table B.1.

    Attributes:
        eta, etas: The printed η of the learning curves, and those of the parameter studies.
        window: The length of the printed curves' moving average, in steps.
        shift, shift_gamma: The shift studies use -2 to 2 times `shift`, at γ = `shift_gamma`.
        centered_shift_runs: Replaces `runs` for the centered lines by shift, which repeat each other, to save time.
        random_rate, good_rate: The reward rates of a random policy and a good one.
    """

    task: Task
    agent: Agent
    alphas: Sequence[float]
    eta: float
    etas: Sequence[float] = ()
    window: int
    shift: int
    shift_gamma: float
    runs: int
    centered_shift_runs: int | None = None
    steps: int
    random_rate: float
    good_rate: float
    measure: Measure = "auto"

    @property
    def margin(self) -> float:
        return (self.good_rate - self.random_rate) / MARGINS_PER_REWARD_RANGE

    @property
    def final_steps(self) -> tuple[int, int]:
        return self.steps * 9 // 10, self.steps

    @property
    def shifts(self) -> list[int]:
        return [self.shift * multiple for multiple in range(-2, 3)]

    def create_faults(self) -> list[Fault]:
        """Return faults that mostly replace a setting by another of the grid, whose runs exist."""
        smallest_alpha, smallest_eta = self.alphas[0], min(self.etas or [self.eta])
        return [
            NO_CENTERING,
            Fault("centering is always on", lambda params: {"eta": params["eta"] or self.eta}),
            create_constant_fault("γ is ignored", gamma=self.shift_gamma),
            Fault(
                "the smallest η is treated as 0", lambda params: {"eta": 0.0} if params["eta"] == smallest_eta else {}
            ),
            Fault(
                "centering turns γ above 0.9 into 0.5",
                lambda params: {"gamma": 0.5} if params["eta"] and params["gamma"] > 0.9 else {},
            ),
            Fault("centering gets the smallest α", lambda params: {"alpha": smallest_alpha} if params["eta"] else {}),
            Fault(
                "only the largest α has its own value",
                lambda params: {"alpha": smallest_alpha} if params["alpha"] < self.alphas[-1] else {},
            ),
            RANDOM_ACTIONS,
        ]

    def create_study(self, etas: Sequence[float], gammas: Sequence[float], shifts: Sequence[int]) -> Study:
        grid: dict[str, Any] = {"gamma": gammas, SHIFT_PARAMETER: shifts, "eta": etas, "alpha": self.alphas}
        agent = self.agent.replace(debias=True)
        return Study(self.task, agent, grid, steps=self.steps, runs=self.runs, measure=self.measure)

    def create_gamma_study(self, *etas: float) -> Study:
        return self.create_study([0, *(etas or [self.eta])], GAMMAS, [0])

    def create_shift_studies(self, *etas: float) -> list[Study]:
        gammas = [self.shift_gamma]
        centered = replace(self, runs=min(self.runs, self.centered_shift_runs or self.runs))
        return [
            self.create_study([0], gammas, self.shifts),
            centered.create_study(etas or [self.eta], gammas, self.shifts),
        ]

    def plot_curve_panels(self, builder: SectionBuilder, result: Result, by: str, title_suffix: str = "") -> None:
        """Plot two panels, without and with centering, with each line at its best α."""
        for eta_result in result.best_by("eta", by).groups("eta"):
            title = self._format_title(eta_result) + title_suffix
            builder.plot_curves(title, eta_result, by=by, window=self.window, unshift=True)

    def plot_study_panels(self, builder: SectionBuilder, result: Result, by: str) -> None:
        """Plot a panel without centering, then one for each η."""
        for eta_result in sorted(result.groups("eta"), key=lambda group: group[0].params["eta"]):
            builder.plot_study(self._format_title(eta_result), eta_result, by=by, unshift=True)

    def score_best(self, result: Result, by: str, steps: StepRange | None = None) -> tuple[Scores, Scores]:
        """Return the mean reward over `steps` of the learning curves without and with centering."""
        if steps:
            scores = Scores.from_result(result.best_by("eta", by), by, "eta", steps=steps)
        else:
            scores = Scores.from_result(result, by, "eta", "alpha").reduce_max("alpha")
        return scores.select_cells(eta=0), scores.select_cells(eta=self.eta)

    def add_shift_curve_claims(self, builder: SectionBuilder, result: Result) -> None:
        uncentered, centered = (scores.reduce_range("shift") for scores in self.score_best(result, SHIFT_PARAMETER))
        quantity = "range over shifts, at the best α"
        builder.add_claim(
            "Without centering, learning differs by shift", quantity, uncentered, expect_above(self.margin)
        )
        statement = "With centering it is about the same"
        builder.add_claim(statement, quantity, centered, expect_below(self.margin), counted_as=SHIFT_IDENTITY)

    def add_shift_study_claims(self, builder: SectionBuilder, result: Result, prefix: str = "") -> None:
        uncentered, centered = score_by_centering(result, SHIFT_PARAMETER)
        builder.add_claim(
            f"{prefix}Without centering, shifts matter for most α",
            "range over shifts, median over α",
            uncentered.reduce_range("shift").reduce_median("alpha"),
            expect_above(self.margin),
        )
        builder.add_claim(
            f"{prefix}With centering they do not, at any α or η",
            "range over shifts",
            centered.reduce_range("shift"),
            expect_below(self.margin),
            counted_as=SHIFT_IDENTITY,
        )
        if self.etas:
            self._add_eta_sensitivity_claim(builder, centered)

    def add_large_gamma_claim(self, builder: SectionBuilder, centered: Scores) -> None:
        change = centered.select_cells(gamma=GAMMAS[3:]) - centered.select_cells(gamma=0.9)
        quantity = "mean reward at the best α, minus that at γ = 0.9"
        builder.add_claim(
            "With centering it does not worsen as γ nears 1", quantity, change, expect_above(-self.margin / 2)
        )

    def add_gamma_study_claims(self, builder: SectionBuilder, result: Result) -> None:
        """Add the claims that are common to all parameter studies by γ."""
        uncentered, centered = score_by_centering(result, "gamma")
        improvement = (centered - uncentered).reduce_median("alpha")
        quantity = "centered − uncentered, median over α"
        builder.add_claim("At each γ, centering is better for most α", quantity, improvement, expect_above(0))
        self._add_eta_sensitivity_claim(builder, centered)

    def _add_eta_sensitivity_claim(self, builder: SectionBuilder, centered: Scores) -> None:
        score_range = centered.reduce_max("alpha").reduce_range("eta")
        builder.add_claim("η matters little", "range over η, at the best α", score_range, expect_below(self.margin))

    def _format_title(self, eta_result: Result) -> str:
        eta = eta_result[0].params["eta"]
        name = "DQN" if isinstance(self.agent, DQN) else "Q-learning"
        return f"Centered {name}, η = {format_number(eta)}" if eta else name


def score_by_centering(result: Result, *by: str) -> tuple[Scores, Scores]:
    """Return the mean rewards by α without centering, and by η and α with it."""
    scores = Scores.from_result(result, *by, "eta", "alpha")
    return scores.select_cells(eta=0), scores.select_cells(eta=lambda eta: eta > 0)
