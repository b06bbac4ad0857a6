"""Metrics that are measured before every step. They read the agent and never change it."""

import math
from typing import Final

import numpy as np

from rewardrate.common.arrays import Floats, round_up
from rewardrate.common.memory import make_readonly_view
from rewardrate.engine.spaces import State
from rewardrate.engine.steppers import AgentStepper
from rewardrate.jit.objects import JitObject
from rewardrate.jit.simd import FLOAT64_LANES, load, multiply_add, reduce_sum, splat, store

MAX_EXACT_STATES = 256  # with more states, the value error is not measured at every step
_MAX_CANCELLATION = 2.0**10  # a squared mean this many times the variance costs the variance three digits


class StepMetric(JitObject):
    """The base class, which measures nothing. A subclass names its quantities and adds each step's to `totals`."""

    totals: Final[Floats]

    def __init__(self, *names: str) -> None:
        self.names = list(names)
        self.totals = np.zeros(len(names))

    def update(self, agent: AgentStepper, state: State) -> None:
        pass

    def flush(self) -> None:
        """Add any deferred terms to `totals`, at the end of a bin."""


class BestValue(StepMetric):
    """The largest action value of the visited state, as in Table 5.1."""

    def __init__(self, sign: float) -> None:
        super().__init__("best_value")
        self.sign = sign

    def update(self, agent: AgentStepper, state: State) -> None:
        self.totals[0] += self.sign * agent.values(state).max()


class PredictionErrors(StepMetric):
    """The errors of a predictor's values V and rate R̄ against the target policy's v, r and distribution d:

        RMSVE(TVR) = √Σ d(s) (V(s) − d·V − v(s))²           for γ = 1, where d·v = 0
        RMSVE      = √Σ d(s) (V(s) + R̄/(1 − γ) − v(s))²     for γ < 1
        RRE        = (R̄ − r)²

    Both value errors follow from the mean and variance of V − v. Beyond `MAX_EXACT_STATES`, a measurement is reused for
    n_states / `MAX_EXACT_STATES` steps, so that its cost per step is the same at any size.
    """

    differential: Final[bool]
    is_subsampled: Final[bool]
    scratch: Final[Floats]

    def __init__(self, values: Floats, distribution: Floats, rate: float, gamma: float) -> None:
        super().__init__("rmsve", "rre")
        size = round_up(len(values), FLOAT64_LANES)
        self.true_values, self.sqrt_distribution = (
            make_readonly_view(np.pad(array, (0, size - len(array)))) for array in (values, np.sqrt(distribution))
        )
        self.offset, self.baseline = 0.0, -self.sqrt_distribution * self.true_values  # baseline = −√d (v + offset)
        self.scratch = np.zeros(size)
        self.true_rate = rate
        self.differential = gamma == 1
        self.horizon = 0.0 if self.differential else 1 / (1 - gamma)
        self.interval = math.ceil(len(values) / MAX_EXACT_STATES)
        self.is_subsampled = self.interval > 1
        self.steps_until_measurement, self.cached_squared_error, self.pending_squared_error = 0, 0.0, 0.0

    def update(self, agent: AgentStepper, state: State) -> None:
        rate = agent.reward_rate()
        self.totals[1] += (rate - self.true_rate) * (rate - self.true_rate)
        # The square root is taken one step late, so that nothing waits for the long chain of sums before it.
        self.totals[0] += math.sqrt(self.pending_squared_error)
        if self.is_subsampled and self.steps_until_measurement > 0:
            self.steps_until_measurement -= 1
            self.pending_squared_error = self.cached_squared_error
            return
        self.pending_squared_error = self.compute_squared_error(agent.state_values(self.scratch), rate)
        if self.is_subsampled:
            self.steps_until_measurement, self.cached_squared_error = self.interval - 1, self.pending_squared_error

    def flush(self) -> None:
        self.totals[0] += math.sqrt(self.pending_squared_error)
        self.pending_squared_error = 0.0

    def compute_squared_error(self, values: Floats, rate: float) -> float:
        mean, variance = self.compute_moments(values)
        if mean * mean > _MAX_CANCELLATION * variance:
            self.shift_offset(mean)
            mean, variance = self.compute_moments(values)
            variance = abs(variance)
        bias = self.offset + rate * self.horizon + mean
        return variance if self.differential else variance + bias * bias

    def compute_moments(self, values: Floats) -> tuple[float, float]:
        """Return the mean and variance of V − v − offset under d."""
        first_moment = second_moment = splat(self.true_values, -0.0)  # adding to −0, unlike 0, compiles to nothing
        for block in range(len(self.scratch) // FLOAT64_LANES):
            start = block * FLOAT64_LANES
            weight = load(self.sqrt_distribution, start)
            error = multiply_add(load(values, start), weight, load(self.baseline, start))
            first_moment = multiply_add(weight, error, first_moment)
            second_moment = multiply_add(error, error, second_moment)
        mean = reduce_sum(first_moment)
        return mean, reduce_sum(second_moment) - mean * mean

    def shift_offset(self, change: float) -> None:
        self.offset += change
        for start in range(0, len(self.scratch), FLOAT64_LANES):
            weight, true_values = load(self.sqrt_distribution, start), load(self.true_values, start)
            store(self.baseline, start, weight * (-self.offset - true_values))
