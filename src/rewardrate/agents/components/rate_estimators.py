"""Estimators of the reward rate R̄, which learners subtract from every reward."""

import math
from typing import Final, Literal

from rewardrate.agents.components.change_detection import COUNT_RESET_DIVISOR, ChangeDetector
from rewardrate.agents.components.trace_decay import TraceDecay
from rewardrate.engine.spaces import State, Step
from rewardrate.jit.objects import JitObject

CenteringMethod = Literal["value", "simple", "average"]


class TDErrorObserver(JitObject):
    """Receives each TD error that reaches an estimator. This base class compiles to nothing."""

    def record_td_error(self, delta: float) -> None:
        pass


class RateEstimator(JitObject):
    """A constant R̄, and the interface of all estimators."""

    episodic: Final[bool]

    def __init__(self, value: float = 0.0, gamma: float = 1.0, episodic: bool = False) -> None:
        self.value, self.observer = value, TDErrorObserver()
        self.episodic, self.horizon = episodic, 1 / (1 - gamma) if gamma < 1 else math.inf

    def get_rate(self) -> float:
        return self.value

    def get_rate_multiplier(self, terminal: bool) -> float:
        """Return R̄'s factor: 1/(1 − γ) if `terminal` in an episodic task, else 1. It preserves the policy ordering."""
        return self.horizon if self.episodic and terminal else 1.0

    def center_reward(self, reward: float, terminal: bool) -> float:
        return reward - self.get_rate() * self.get_rate_multiplier(terminal)

    def update_rate(self, alpha: float, delta: float, step: Step, rate_weight: float) -> float:
        """Update R̄ from a step with TD error `delta`, and return the TD error that the values are to be updated with.

        `rate_weight` multiplies the update: an importance ratio, a trace, or 1.
        """
        return delta

    def on_start(self, state: State) -> None:
        """Called with the first state of each stream of experience."""

    def on_value_update(self, handle: int, step: Step) -> None:
        """Called after the update of Q(S, A). `handle` is the feature handle of S."""


class TDRateEstimator(RateEstimator):
    """R̄ ← R̄ + β·error, with β = ηα, by one of three methods:

        value:    error = δ         value-based centering; Differential methods at γ = 1
        simple:   error = R − R̄     simple centering; Average-Cost methods at γ = 1
        average:  error = R − R̄     with β = 1/n, the sample average

    `debias` adds both refinements of Appendix B. The step size becomes β/o, where o ← o + β(1 − o) from 0, so that R̄
    is independent of its initial value; and the values are updated with δ recomputed for the new R̄. The first update
    has the weight 1 whatever its importance ratio, so that R̄ absorbs exactly any shift of the rewards.

    After the first termination, updates are scaled by 1 − γ, since a terminal step multiplies R̄ by 1/(1 − γ).
    """

    state_fields = ("value", "horizon", "update_count", "bias_correction", "initial_offset", "update_scale")
    follows_reward: Final[bool]
    is_sample_average: Final[bool]
    debias: Final[bool]

    def __init__(
        self,
        eta: float,
        method: CenteringMethod = "value",
        debias: bool = False,
        gamma: float = 1.0,
        episodic: bool = False,
        initial_rate: float = 0.0,
    ) -> None:
        super().__init__(initial_rate, gamma, episodic)
        self.eta, self.debias = eta, debias and (eta > 0 or method == "average")
        self.follows_reward, self.is_sample_average = method != "value", method == "average"
        self.update_count = 0.0  # n; only for the sample average
        self.bias_correction = 0.0  # o; only with `debias`, and not for the sample average
        self.initial_offset = 0.0  # with `debias`, the first update; separate, so that a reward shift cancels exactly
        self.update_scale = 1.0

    def get_rate(self) -> float:
        return self.initial_offset + self.value if self.debias else self.value

    def center_reward(self, reward: float, terminal: bool) -> float:
        if self.debias:
            reward -= self.initial_offset * self.get_rate_multiplier(terminal)
        return reward - self.value * self.get_rate_multiplier(terminal)

    def update_rate(self, alpha: float, delta: float, step: Step, rate_weight: float) -> float:
        if self.awaits_first_update():
            rate_weight = 1.0
        if self.episodic:
            self.record_termination(step.terminal)
            rate_weight *= self.update_scale
        rate_change = self.apply_update(alpha, rate_weight * self.compute_rate_error(delta, step.reward))
        return self.debias_td_error(delta, rate_change, step.terminal)

    def awaits_first_update(self) -> bool:
        """Return whether `debias` has yet to replace R̄'s initial value."""
        return self.debias and (self.update_count if self.is_sample_average else self.bias_correction) == 0

    def record_termination(self, terminal: bool) -> None:
        if self.episodic and terminal:
            self.update_scale = 1 / self.horizon

    def compute_rate_error(self, delta: float, reward: float) -> float:
        self.observer.record_td_error(delta)
        return self.center_reward(reward, False) if self.follows_reward else delta

    def apply_update(self, alpha: float, error: float) -> float:
        """Add β·error to R̄, and return that change."""
        self.on_error(error)
        beta = self.eta * alpha
        is_first_update = self.awaits_first_update()
        if self.is_sample_average:
            self.update_count += 1
            beta = 1 / self.update_count
        elif self.debias:
            self.bias_correction += beta * (1 - self.bias_correction)
            beta /= self.bias_correction
        if is_first_update:
            self.initial_offset = beta * error
        else:
            self.value += beta * error
        return beta * error

    def debias_td_error(self, delta: float, rate_change: float, terminal: bool) -> float:
        """With `debias`, return `delta` recomputed for an R̄ that has changed by `rate_change`; otherwise `delta`."""
        return delta - rate_change * self.get_rate_multiplier(terminal) if self.debias else delta

    def on_error(self, error: float) -> None:
        """Called with each error before it is applied to R̄."""


class AdaptiveRateEstimator(TDRateEstimator):
    """A debiased estimator with β = 1/n, where the update count n is reduced whenever the errors drift from 0."""

    def __init__(self, method: CenteringMethod = "value", gamma: float = 1.0, episodic: bool = False) -> None:
        super().__init__(1.0, method, True, gamma, episodic)
        self.is_sample_average = True  # type: ignore[misc]
        self.detector = ChangeDetector()

    def on_error(self, error: float) -> None:
        # The first error is the offset of the rewards, and not a sample of their noise.
        if self.update_count > 0 and self.detector.detect_change(error, error * error, 0.0):
            self.update_count /= COUNT_RESET_DIVISOR


class BiasWeightEstimator(RateEstimator):
    """A weight b on a constant feature c that all states and actions share, stored as R̄ = (1 − γ) c b.

        u ← ρ (γλ u + 1)        b ← b + α δ c u

    Adding c b to every value changes the TD error exactly as subtracting this R̄ from the reward does.
    """

    state_fields = ("value", "trace")

    def __init__(self, feature: float, gamma: float, lam: TraceDecay, episodic: bool, initial_rate: float) -> None:
        super().__init__(initial_rate, gamma, episodic)
        self.eta, self.gamma, self.lam = (1 - gamma) * feature * feature, gamma, lam
        self.trace = 0.0

    def on_start(self, state: State) -> None:
        self.trace = 0.0

    def update_rate(self, alpha: float, delta: float, step: Step, rate_weight: float) -> float:
        self.observer.record_td_error(delta)
        self.trace = rate_weight * (self.gamma * self.lam.get_lambda(step.state) * self.trace + 1)
        self.value += self.eta * alpha * delta * self.trace
        return delta
