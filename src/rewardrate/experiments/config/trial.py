"""A trial (a task, an agent and a run configuration), and its description in results."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import numpy as np

from rewardrate.common.arrays import Floats, Ints
from rewardrate.common.memory import make_readonly_view
from rewardrate.common.parameters import Bounds, Parameterized
from rewardrate.engine.agent import Agent
from rewardrate.engine.task import Task
from rewardrate.errors import InputError

TASK_PREFIX = "task."
MAX_STEPS, MAX_BINS, MAX_RUNS = 10**13, 10**6, 10**7
DEFAULT_EVALUATION_STEPS = 10_000
_BIN_CACHE_SIZE = 64  # distinct (steps, bins) pairs

Measure = Literal["auto", "errors", "best-value", "none"]
RunCount = Annotated[int, Bounds(1, MAX_RUNS)]


class RunConfig(Parameterized):
    """The options that all runs of a trial share, with their defaults. See `run` for each parameter."""

    steps: Annotated[int, Bounds(1, MAX_STEPS)] = 100_000
    seed: Annotated[int, Bounds(0)] = 0
    bins: Annotated[int, Bounds(1, MAX_BINS)] = 100
    measure: Measure = "auto"
    evaluate_every: Annotated[int, Bounds(1, MAX_STEPS)] | None = None
    evaluation_steps: Annotated[int, Bounds(1, MAX_STEPS)] | None = None
    compiled: bool = True

    def check_parameters(self) -> None:
        if self.evaluate_every is None and self.evaluation_steps is not None:
            raise InputError(f"evaluation_steps={self.evaluation_steps} has no effect without evaluate_every; set both")
        if self.evaluate_every is not None and not self.steps / MAX_BINS <= self.evaluate_every <= self.steps:
            raise InputError(
                f"evaluate_every must be at most steps={self.steps:,} and give at most {MAX_BINS:,} checkpoints, "
                f"not {self.evaluate_every:,}"
            )


@dataclass(frozen=True, eq=False)
class Trial:
    """Everything that determines the result of a run, except the run's index."""

    task: Task
    agent: Agent
    config: RunConfig

    @property
    def params(self) -> dict[str, Any]:
        """The agent's parameters, then the task's as `task.NAME`."""
        return self.agent.params | {TASK_PREFIX + name: value for name, value in self.task.params.items()}


class TrialSummary(TypedDict):
    """The fields of a `TrialRecord` that are also attributes of a `Setting`."""

    task: str
    agent: str
    params: dict[str, Any]
    steps: int
    seed: int
    bins: int
    measure: str
    evaluate_every: int | None
    evaluation_steps: int | None  # None unless checkpoints are simulated
    objective: str
    optimal_rate: float | None
    target_rate: float | None
    random_rate: float | None


class TrialRecord(TrialSummary):
    """A trial as stored in manifest.json. docs/results-format.md defines each key."""

    runs: int
    curves: list[str]
    values_shape: Sequence[int] | None
    stage: str  # the key of the task instance
    package: str
    source: str
    code: str
    files: dict[str, str]
    version: int
    revision: NotRequired[int]
    paths: NotRequired[dict[str, str]]


@functools.lru_cache(_BIN_CACHE_SIZE)
def compute_bin_ends(steps: int, bins: int) -> Ints:
    """Return ⌊k × steps / B⌋ for k = 1, ..., B, where B = min(bins, steps), without overflow."""
    bin_count = min(bins, steps)
    multiples = np.arange(1, bin_count + 1)
    return make_readonly_view(multiples * (steps // bin_count) + multiples * (steps % bin_count) // bin_count)


@functools.lru_cache(_BIN_CACHE_SIZE)
def compute_bin_lengths(steps: int, bins: int) -> Floats:
    """Return the number of steps in each bin."""
    return make_readonly_view(np.diff(compute_bin_ends(steps, bins), prepend=0.0))


def compute_checkpoint_steps(steps: int, evaluate_every: int) -> Ints:
    """Return the steps after which the greedy policy is evaluated: each multiple of `evaluate_every`, and the last."""
    return np.append(np.arange(evaluate_every, steps, evaluate_every), steps)
