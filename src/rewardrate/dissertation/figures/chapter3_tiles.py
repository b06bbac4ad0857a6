"""Chapter 3's control experiments with tile coding, on PuckWorld and Catcher."""

from dataclasses import dataclass
from functools import partial

from rewardrate import tasks
from rewardrate.agents import RVIQ, DifferentialQ
from rewardrate.dissertation.claims import (
    MARGINS_PER_REWARD_RANGE,
    IntervalCriterion,
    ReferenceValues,
    expect_above,
    expect_below,
    expect_between,
    expect_near,
)
from rewardrate.dissertation.faults import RANDOM_ACTIONS, REWARD_OFFSET, Fault, Params
from rewardrate.dissertation.figure_group import FigureGroup
from rewardrate.dissertation.figures.chapter3_control import add_eta_claims, add_rvi_comparison
from rewardrate.dissertation.scores import Scores
from rewardrate.dissertation.section_builder import SectionBuilder
from rewardrate.dissertation.study_runner import QuickScale
from rewardrate.engine.task import Task
from rewardrate.experiments import Result, Study


def _randomize_and_offset(params: Params) -> Params:
    return REWARD_OFFSET.apply_to(RANDOM_ACTIONS.apply_to(params))


@dataclass
class TileCodingExperiment:
    """An experiment with tile coding. The rates are the text's, and the literals are the author's saved rewards."""

    name: str
    title: str
    task: Task
    tiling_count: int
    random_rate: float
    learned_rate: float
    final_rate_criterion: IntervalCriterion
    is_first_reference_worse: bool
    is_robust_to_alpha: bool
    differential_literals: str
    rvi_literals: str
    recomputed: ReferenceValues

    alphas, etas = (0.00125, 0.0025, 0.005, 0.01, 0.02, 0.04), (0.1, 0.5, 1)

    def create_group(self) -> FigureGroup:
        # The library divides α by the number of tilings K, and chapter 3 does not.
        tiling_count = self.tiling_count
        alphas, etas = [tiling_count * alpha for alpha in self.alphas], [eta / tiling_count for eta in self.etas]
        studies = (
            Study(self.task, agent, grid, steps=400_000, runs=10, bins=200)
            for agent, grid in (
                (DifferentialQ(), {"eta": etas, "alpha": alphas}),
                (RVIQ(), {"reference": ["first", "max"], "alpha": alphas}),
                (DifferentialQ(epsilon=1), None),
            )
        )
        faults = [
            Fault(
                "the two references are swapped",
                lambda params: {"reference": "max" if params.get("reference") == "first" else "first"},
            ),
            Fault(
                "the smallest η always gets the smallest α",
                lambda params: {"alpha": alphas[0]} if params.get("eta") == etas[0] else {},
            ),
            Fault(
                "the smallest η reverses the order of α",
                lambda params: (
                    {"alpha": alphas[::-1][alphas.index(params["alpha"])]} if params.get("eta") == etas[0] else {}
                ),
            ),
            Fault(
                "only the largest α has its own value",
                lambda params: {"alpha": alphas[0]} if params["alpha"] in alphas[:-1] else {},
            ),
            RANDOM_ACTIONS,
            Fault("actions are random and rewards 1 too high", _randomize_and_offset),
        ]
        quick_scale = QuickScale(3, {"alpha": alphas[::2]})
        group = FigureGroup(f"{self.title.lower()}-3", quick_scale, faults, self.convert_step_sizes)
        group.register_figure(self.name, f"Tile coding on {self.title}", *studies)(self.build_figure)
        return group

    def convert_step_sizes(self, params: Params) -> Params:
        eta = {"eta": params["eta"] * self.tiling_count} if "eta" in params else {}
        return {"alpha": params["alpha"] / self.tiling_count} | eta

    def build_figure(self, builder: SectionBuilder, differential: Result, rvi: Result, random_policy: Result) -> None:
        """The plots and claims use the text's α, which is not divided by the number of tilings K. The settings
        list the library's parameters, Kα and η/K.
        """
        typical = differential.where(alpha=0.02, eta=1)
        builder.create_panels(1, 3)
        builder.plot_curves("Differential Q, α = 0.02, η = 1", typical, window=10_000)
        builder.plot_study("Differential Q-learning", differential, by="eta")
        builder.plot_study("RVI Q-learning", rvi, by="reference")

        margin = (self.learned_rate - self.random_rate) / MARGINS_PER_REWARD_RANGE
        final_reward = Scores.from_result(typical, steps=(360_000, 400_000))
        differential_scores = Scores.from_result(differential, "eta", "alpha")
        rvi_scores = Scores.from_result(rvi, "reference", "alpha")
        builder.add_claim(
            "A random policy has the text's reward rate",
            "reward",
            Scores.from_result(random_policy),
            expect_near(self.random_rate, margin),
        )
        builder.add_claim(
            "The learned policy has the text's reward rate",
            "reward in the last tenth",
            final_reward,
            self.final_rate_criterion,
        )
        add_eta_claims(builder, differential_scores, margin)
        if self.is_robust_to_alpha:
            builder.add_claim(
                "It varies little over a broad range of α",
                "mean reward at the best α, minus the median",
                differential_scores.reduce_max("alpha") - differential_scores.reduce_median("alpha"),
                expect_below(margin),
            )
        difference = differential_scores.reduce_max("eta", "alpha") - rvi_scores.reduce_max("alpha")
        quantity = "Differential Q − RVI Q, each at its best"
        outcome, criterion = (
            ("slightly worse", expect_between(0, 2 * margin))
            if self.is_first_reference_worse
            else ("well", expect_below(margin))
        )
        builder.add_claim(
            f"The first state as reference does {outcome}",
            quantity,
            difference.select_cells(reference="first"),
            criterion,
        )
        builder.add_claim(
            "The tracked maximum does badly",
            quantity,
            difference.select_cells(reference="max"),
            expect_above(2 * margin),
        )
        create_reference = partial(ReferenceValues, random_rate=random_policy[0].metrics["reward"].mean, margin=margin)
        expected = create_reference(self.differential_literals, eta=self.etas, alpha=self.alphas)
        builder.add_comparison("author's results", "Differential Q's mean reward", differential_scores, expected)
        expected = create_reference(self.rvi_literals, reference=["first", "max"], alpha=self.alphas)
        add_rvi_comparison(builder, rvi, expected)
        builder.add_comparison(
            "recomputed", "mean reward at α = 0.02, η = 1", Scores.from_result(typical), self.recomputed
        )


PUCK_WORLD = TileCodingExperiment(
    "3.7",
    "PuckWorld",
    tasks.SmallPuckWorld(),
    tiling_count=16,
    random_rate=-0.4,
    learned_rate=-0.19,
    final_rate_criterion=expect_near(-0.19, 0.021),
    is_first_reference_worse=True,
    is_robust_to_alpha=False,
    differential_literals="""-.354 -.308 -.273 -.256 -.235 -.246  -.331 -.314 -.283 -.252 -.224 -.231
                             -.338 -.304 -.279 -.236 -.217 -.220""",
    rvi_literals="-.355 -.325 -.291 -.247 -.242 -.311  -.378 -.360 -.349 -.355 -.345 -.364",
    recomputed=ReferenceValues("-0.218", 0.002),
)
CATCHER = TileCodingExperiment(
    "3.8",
    "Catcher",
    tasks.Catcher(),
    tiling_count=8,
    random_rate=-0.3,
    learned_rate=0.9,
    final_rate_criterion=expect_between(0.825, 0.925),  # 0.85 in the text and 0.9 in its caption, to the nearest 0.05
    is_first_reference_worse=False,
    is_robust_to_alpha=True,
    differential_literals=""".354 .609 .752 .822 .848 .802  .354 .569 .751 .843 .840 .807
                             .386 .581 .737 .818 .842 .809""",
    rvi_literals=".386 .601 .752 .825 .849 .807  .178 .274 .215 -.054 -.164 -.182",
    recomputed=ReferenceValues("0.844", 0.007),
)
GROUPS: list[FigureGroup] = [PUCK_WORLD.create_group(), CATCHER.create_group()]
