"""The user's specification of an experiment."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass

from rewardrate.agents.registry import AgentLike
from rewardrate.experiments.config.grid import Grid
from rewardrate.experiments.config.trial import Measure, RunConfig
from rewardrate.jit.kernels import IS_JIT_DISABLED
from rewardrate.tasks import registry as tasks


@dataclass(frozen=True, eq=False)
class Study:
    """One task, one agent and their parameter grid, for `sweep`. See `run` for each parameter."""

    task: tasks.TaskLike
    agent: AgentLike
    grid: Grid | None = None
    _: KW_ONLY
    steps: int = RunConfig.steps
    runs: int = 10
    seed: int = RunConfig.seed
    bins: int = RunConfig.bins
    measure: Measure = RunConfig.measure
    evaluate_every: int | None = None
    evaluation_steps: int | None = None
    compiled: bool = RunConfig.compiled

    def create_run_config(self) -> RunConfig:
        config = RunConfig(**{name: getattr(self, name) for name in RunConfig.parameters})
        return config.replace(compiled=False) if IS_JIT_DISABLED else config
