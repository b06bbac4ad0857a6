"""Estimators of expected step durations, for semi-Markov tasks and for options."""

from typing import Final

from rewardrate.common.memory import allocate_zeros
from rewardrate.engine.spaces import Spaces, Step
from rewardrate.jit.objects import JitObject


class MeanDurationEstimator(JitObject):
    """Estimates the time unit u: the mean duration if `timed`, otherwise 1. A step's L is its own duration τ."""

    state_fields = ("time_unit", "step_count")
    timed: Final[bool]

    def __init__(self, timed: bool) -> None:
        self.timed = timed
        self.time_unit, self.step_count = 1.0, 0.0

    def update_time_unit(self, duration: float) -> float:
        """Add `duration` to the mean, and return u."""
        if self.timed:
            self.step_count += 1
            unit = self.time_unit
            self.time_unit = duration if self.step_count == 1 else unit + (duration - unit) / self.step_count
        return self.time_unit

    def estimate_duration(self, handle: int, step: Step) -> tuple[float, float]:
        """Return L and the divisor of δ. The divisor must not depend on this step's outcome, or it would bias R̄."""
        return step.duration, self.time_unit


class PairDurationEstimator(MeanDurationEstimator):
    """Also estimates L(S, A), with step size max(β, 1/n) at a pair's n-th visit, so that L starts at the first τ."""

    state_fields = ("expected_durations", "visits")

    def __init__(self, timed: bool, beta: float, n_states: int, n_actions: int) -> None:
        super().__init__(timed)
        self.beta = beta
        self.expected_durations = allocate_zeros((n_states, n_actions), "the expected durations")
        self.visits = allocate_zeros((n_states, n_actions), "the expected durations")

    def estimate_duration(self, handle: int, step: Step) -> tuple[float, float]:
        pair = handle, step.action
        self.visits[pair] += 1
        expected = self.expected_durations[pair] if self.visits[pair] > 1 else step.duration
        self.expected_durations[pair] = expected + max(self.beta, 1 / self.visits[pair]) * (step.duration - expected)
        return expected, max(expected, self.time_unit)


def create_duration_estimator(spaces: Spaces, beta: float) -> MeanDurationEstimator:
    if spaces.n_states is None:
        return MeanDurationEstimator(spaces.timed)
    return PairDurationEstimator(spaces.timed, beta, spaces.n_states, spaces.n_actions)
