"""The updates of TD(λ) and of n-step TD."""

from typing import Final

import numpy as np

from rewardrate.agents.components.rate_estimators import RateEstimator
from rewardrate.agents.components.step_sizes import StepSize
from rewardrate.agents.components.trace_decay import TraceDecay
from rewardrate.agents.prediction.base import BehaviorPolicy, PredictionLearner
from rewardrate.common.arrays import Floats
from rewardrate.common.memory import make_readonly_view
from rewardrate.engine.spaces import State, Step
from rewardrate.jit.random import Stream
from rewardrate.values.traces import Traces


class TDLambdaLearner(PredictionLearner):
    """The update of `TD` and `DifferentialTD`, in which u weights the update of R̄.

    With `has_rate_trace`, u ← ρ (γλ u + g(S)), which keeps R̄ = η gᵀV (eq. 4.27; Algorithm 2 if g = 1). Otherwise
    u = ρ (Algorithm 1 and variant 1-off).
    """

    state_fields = ("rate_trace",)
    has_rate_trace: Final[bool]
    has_state_weights: Final[bool]

    def __init__(
        self,
        v: Traces,
        estimator: RateEstimator,
        step_size: StepSize,
        behavior: BehaviorPolicy,
        gamma: float,
        lam: TraceDecay,
        has_rate_trace: bool,
        g: tuple[float, ...] | None = None,
    ) -> None:
        super().__init__(v, estimator, step_size, behavior, gamma)
        self.lam = lam
        self.has_rate_trace, self.has_state_weights = has_rate_trace, g is not None
        self.g: Floats = make_readonly_view(np.array(g or (), float))
        self.rate_trace = 0.0

    def start(self, state: State, rng: Stream) -> None:
        self.q.clear()
        self.reset_state(state)
        self.rate_trace = 0.0

    def learn(self, step: Step, rng: Stream) -> None:
        value = self.q.value(self.feature_handle, 0)
        handle, next_handle = self.advance_state(step.next_state)
        delta = self.compute_td_error(step, value, self.q.value(next_handle, 0))
        alpha, rho = self.step_size.next_step_size(handle, 0), self.behavior.get_ratio(step)
        decay, rate_weight = self.gamma * self.lam.get_lambda(step.state), rho
        if self.has_rate_trace:
            state_weight = self.g[handle] if self.has_state_weights else 1.0
            rate_weight = self.rate_trace = rho * (decay * self.rate_trace + state_weight)
        delta = self.estimator.update_rate(alpha, delta, step, rate_weight)
        self.q.accumulate(handle, 0, rho * decay, rho)
        self.q.apply_update(alpha * delta)
        self.estimator.on_value_update(handle, step)


class NStepTDLearner(PredictionLearner):
    """n-step Differential TD (section 4.1), for the state S visited n steps ago on a finite task:

    δ = (R₁ − R̄) + … + (Rₙ − R̄) + V(Sₙ) − V(S)
    V(S) ← V(S) + α ρ₁⋯ρₙ δ             R̄ ← R̄ + η α ρ₁⋯ρₙ δ
    """

    state_fields = ("states", "rewards", "ratios", "step_count")

    def __init__(
        self, v: Traces, estimator: RateEstimator, step_size: StepSize, behavior: BehaviorPolicy, n: int
    ) -> None:
        super().__init__(v, estimator, step_size, behavior, 1.0)
        self.states, self.rewards, self.ratios = np.zeros(n, np.int64), np.zeros(n), np.zeros(n)  # ring buffers
        self.step_count = 0

    def start(self, state: State, rng: Stream) -> None:
        self.estimator.on_start(state)
        self.step_count = 0

    def learn(self, step: Step, rng: Stream) -> None:
        n, index = len(self.states), self.step_count % len(self.states)
        self.states[index], self.rewards[index] = step.state, step.reward
        self.ratios[index] = self.behavior.get_ratio(step)
        self.step_count += 1
        if self.step_count < n:
            return
        oldest_state, rho = self.states[self.step_count % n], 1.0
        delta = self.q.value(step.next_state, 0) - self.q.value(oldest_state, 0)
        for i in range(n):
            delta, rho = delta + self.estimator.center_reward(self.rewards[i], False), rho * self.ratios[i]
        alpha = self.step_size.next_step_size(oldest_state, 0)
        self.estimator.update_rate(alpha, delta, step, rho)
        self.q.accumulate(oldest_state, 0, 0.0, rho)
        self.q.apply_update(alpha * delta)
        self.estimator.on_value_update(oldest_state, step)
