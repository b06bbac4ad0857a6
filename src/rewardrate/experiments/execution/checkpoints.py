"""Evaluating the greedy policy at checkpoints: exactly where there is a model, and otherwise by simulation."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rewardrate.agents.control.greedy import DeterministicPolicy, GreedyInLearner, MaskedGreedy
from rewardrate.common.arrays import Floats
from rewardrate.engine.agent import Agent, Learner, build_learner, get_learner_mask
from rewardrate.engine.batches import Batch, copy_if_possible
from rewardrate.engine.loop import REWARD_COLUMN, TIME_COLUMN, Run, compute_bin_rates
from rewardrate.engine.metrics import StepMetric
from rewardrate.engine.seeding import Phase
from rewardrate.engine.spaces import Spaces
from rewardrate.engine.steppers import AgentStepper, TaskStepper
from rewardrate.experiments.config.trial import compute_bin_ends, compute_checkpoint_steps
from rewardrate.experiments.execution.run_builder import Prototype, RunBuilder
from rewardrate.experiments.execution.scoring import Scorer
from rewardrate.experiments.execution.task_instance import TaskInstance
from rewardrate.experiments.run_data import RunData
from rewardrate.jit.random import derive_stream_states


class _GreedyAgent(Agent):
    """Follows the greedy or deterministic policy of `learner`, without exploring or learning."""

    handles_durations: ClassVar[bool] = True
    handles_endings: ClassVar[bool] = True
    handles_continuous_actions: ClassVar[bool] = True

    def __init__(self, learner: Learner) -> None:
        super().__init__()
        self.learner = learner

    def build(self, spaces: Spaces) -> Learner:
        if spaces.allowed is not None or spaces.has_dynamic_mask:
            return MaskedGreedy(self.learner, 0.0, get_learner_mask(self.learner, spaces), spaces)
        return (DeterministicPolicy if spaces.has_continuous_actions else GreedyInLearner)(self.learner, 0.0)


@dataclass(frozen=True)
class CheckpointEvaluator:
    """Evaluates copies of the learners. `evaluation_steps` is None for exact rates; see `TrialRunner.advance_batch`."""

    builder: RunBuilder
    prototype: Prototype
    evaluation_steps: int | None
    advance_batch: Callable[[Batch, int, int, Callable[[int], None]], None]

    def run_with_checkpoints(
        self, runs: Sequence[int], batch: Batch, scorer: Scorer, on_progress: Callable[[int], None]
    ) -> RunData:
        """Finish `batch` and return its data with "policy_rate", which is NaN where a run's values are not finite."""
        config = self.builder.trial.config
        checkpoints = compute_checkpoint_steps(config.steps, config.evaluate_every or config.steps)
        rates = np.full((len(runs), len(checkpoints)), np.nan)
        for index, step in enumerate(checkpoints.tolist()):
            self.advance_batch(batch, len(runs), step, on_progress)
            if self.evaluation_steps:
                rates[:, index] = self._simulate_policies(runs, batch, scorer, lambda _: on_progress(0))
            elif step < config.steps:
                rates[:, index] = scorer.compute_current_policy_rates(runs, batch)
        run_data = scorer.score_batch(runs, batch)
        rates[:, -1] = run_data.metrics.setdefault("policy_rate", rates[:, -1].copy())
        return dataclasses.replace(run_data, curves={**run_data.curves, "policy_rate": rates})

    def _simulate_policies(
        self, runs: Sequence[int], batch: Batch, scorer: Scorer, on_progress: Callable[[int], None]
    ) -> Floats:
        """All evaluations of a run use the same random numbers, which are independent of those of its learning."""
        seed = int(derive_stream_states(self.builder.trial.config.seed, [0], Phase.SCORING)[0])
        rates, spaces = np.full(len(runs), np.nan), scorer.spaces
        for row in np.flatnonzero(scorer.read_policy_values(runs, batch)[1]).tolist():
            run = self._create_greedy_run(scorer.task_instance, batch.get_learner(row), runs[row])
            evaluation = self.builder.create_batch(self.prototype, run, seed, [runs[row]], lane_count=1)
            self.advance_batch(evaluation, 1, int(run.bin_ends[0]), on_progress)
            sums = evaluation.get_column("sums")
            durations = sums[..., TIME_COLUMN] if spaces.timed else run.bin_ends[None]
            rates[row] = spaces.sign * compute_bin_rates(sums[..., REWARD_COLUMN], durations).item() + 0.0
        return rates

    def _create_greedy_run(self, instance: TaskInstance, learner: Learner, run_index: int) -> Run:
        """Whatever is compiled is copied when it is packed. Anything else is built again or copied here."""
        assert self.evaluation_steps is not None
        trial, spaces, prototype = self.builder.trial, instance.spaces, self.prototype
        is_compiled = prototype.compile_agent and instance.simulator.compiled
        simulator = instance.simulator if is_compiled else instance.build_task(trial.config.seed, run_index)[0]
        agent = _GreedyAgent(learner if prototype.compile_agent else copy_if_possible(learner))
        greedy_learner = build_learner(agent, simulator.get_spaces_for_agent(agent, spaces))
        task_stepper = TaskStepper(trial.task, simulator, spaces, prototype.check_ranges)
        agent_stepper = AgentStepper(greedy_learner, spaces, prototype.check_ranges)
        return Run(task_stepper, agent_stepper, StepMetric(), spaces, compute_bin_ends(self.evaluation_steps, 1))
