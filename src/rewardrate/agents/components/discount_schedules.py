"""Schedules of the discount factor γ: constant, or increasing with the step count."""

import math

from rewardrate.agents.components.change_detection import COUNT_RESET_DIVISOR, ChangeDetector
from rewardrate.agents.components.rate_estimators import RateEstimator
from rewardrate.jit.objects import JitObject

MIN_HORIZON = 2  # steps
HORIZON_GROWTH_SCALE = 5  # steps per fourth root of the step count
DRIFT_TOLERANCE = 0.1  # fraction of the RMS TD error; values lag their targets, so TD errors are always slightly biased


class AdaptiveHorizon(JitObject):
    """A horizon 1/(1 − γ) that grows with `step_count`, which is reduced whenever the TD errors drift from 0."""

    state_fields = ("step_count", "update_count", "mean_squared_error")

    def __init__(self, steps_per_update: int = 1) -> None:
        self.steps_per_update, self.detector = steps_per_update, ChangeDetector()
        self.step_count = self.update_count = self.mean_squared_error = 0.0

    def record_error(self, error: float, tolerance: float) -> None:
        """Count one update with the TD error `error`, whose known bias is at most `tolerance`."""
        self.step_count += self.steps_per_update
        self.update_count += 1
        self.mean_squared_error += (error * error - self.mean_squared_error) / self.update_count
        total_tolerance = tolerance + DRIFT_TOLERANCE * math.sqrt(self.mean_squared_error)
        if self.detector.detect_change(error, error * error, total_tolerance):
            self.step_count /= COUNT_RESET_DIVISOR

    def get_length(self) -> float:
        """Return 1/(1 − γ)."""
        return MIN_HORIZON + HORIZON_GROWTH_SCALE * math.sqrt(math.sqrt(self.step_count))


class DiscountSchedule(JitObject):
    """A constant γ, and the interface of all schedules. The learner stores the current γ and passes it as `gamma`."""

    def apply_discount(self, gamma: float, estimator: RateEstimator) -> float:
        """Return the scheduled γ, and keep `estimator.horizon` equal to 1/(1 − γ)."""
        return gamma

    def update_discount(self, gamma: float, delta: float, estimator: RateEstimator) -> float:
        """Record an update with the TD error `delta`, and return `apply_discount`'s γ for the next one."""
        return gamma


class RisingDiscountSchedule(DiscountSchedule):
    """γ = 1 − 1/horizon, up to `max_gamma`."""

    def __init__(self, max_gamma: float, steps_per_update: int) -> None:
        self.max_gamma, self.horizon = max_gamma, AdaptiveHorizon(steps_per_update)

    def apply_discount(self, gamma: float, estimator: RateEstimator) -> float:
        scheduled_gamma = min(self.max_gamma, 1 - 1 / self.horizon.get_length())
        estimator.horizon = 1 / (1 - scheduled_gamma)
        return scheduled_gamma

    def update_discount(self, gamma: float, delta: float, estimator: RateEstimator) -> float:
        self.horizon.record_error(delta, 0.0)
        return self.apply_discount(gamma, estimator)
