"""Emphatic Differential TD(λ), which reweights states from the behavior's distribution toward the target's."""

import math
from typing import Annotated, ClassVar

import numpy as np

from rewardrate.agents.components.rate_estimators import RateEstimator
from rewardrate.agents.components.step_sizes import StepSize
from rewardrate.agents.components.trace_decay import TraceDecay
from rewardrate.agents.factories import create_differential_estimator
from rewardrate.agents.prediction.base import BehaviorPolicy, PredictionLearner, create_behavior_policy
from rewardrate.agents.prediction.td import DifferentialPredictionParameters
from rewardrate.common.memory import allocate_zeros
from rewardrate.common.parameters import Bounds
from rewardrate.engine.agent import Learner
from rewardrate.engine.spaces import Spaces, State, Step
from rewardrate.jit.objects import JitObject
from rewardrate.jit.primitives import as_index
from rewardrate.jit.random import Stream
from rewardrate.values.traces import Traces

MEAN_FOLLOW_ON_BETA = 0.99  # the default β on a finite task
SAMPLED_FOLLOW_ON_BETA = 0.9  # the default on real-valued states, where the variance of F grows with β
PRIOR_VISIT_COUNT = 1000  # limits the first steps of a mean follow-on trace, whose targets include a ratio


class EmphaticTD(DifferentialPredictionParameters):
    """Emphatic Differential TD(λ): off-policy prediction with linear features.

        δ = R − R̄ + V(S′) − V(S)
        z ← ρ (λ z + F(S) x(S))             w ← w + α δ z
        u ← ρ (λ u + F(S))                  R̄ ← R̄ + η α δ u
        F(S′) ← F(S′) + κ (β ρ F(S) + 1 − β − F(S′))

    The follow-on trace F starts at 1. As β = `beta` approaches 1, it weights the states by the target's stationary
    distribution, under which the update is stable. On a finite task each state has its own F, which is read
    divided by its mean over all visits; κ is 1/√(1000 + n) at its n-th update, and the default β is 0.99. Real-valued
    states share one F, with κ = 1 and a default β of 0.9.
    """

    beta: Annotated[float, Bounds(0, 1, "[)")] | None = None

    def build(self, spaces: Spaces) -> Learner:
        behavior = create_behavior_policy(self, spaces, self.lam)
        v, step_size, lam = self._create_components(spaces)
        if spaces.n_states is None:
            follow_on = FollowOnTrace(SAMPLED_FOLLOW_ON_BETA if self.beta is None else self.beta)
        else:
            follow_on = MeanFollowOnTrace(MEAN_FOLLOW_ON_BETA if self.beta is None else self.beta, spaces.n_states)
        return EmphaticTDLearner(v, create_differential_estimator(self, spaces), step_size, behavior, lam, follow_on)


class FollowOnTrace(JitObject):
    """F ← β ρ F + 1 − β along the stream of experience. Its variance is finite if β² E[ρ² | S] < 1 in every state."""

    state_fields: ClassVar[tuple[str, ...]] = ("value",)

    def __init__(self, beta: float) -> None:
        self.beta, self.value = beta, 1.0

    def reset(self) -> None:
        self.value = 1.0

    def advance(self, step: Step, rho: float) -> float:
        """Return F(S), and update F(S′)."""
        emphasis = self.value
        self.value = self.compute_target(emphasis, rho)
        return emphasis

    def compute_target(self, emphasis: float, rho: float) -> float:
        return 1 + self.beta * (rho * emphasis - 1)  # in this form, exactly 1 on-policy


class MeanFollowOnTrace(FollowOnTrace):
    """The mean of F in each state, learned by TD. It has no product of ratios, so its variance is bounded at any β.

    F is read relative to its mean over all visits, whose limit is 1. Otherwise its scale would be a random walk.
    """

    state_fields = ("means", "visits", "total_visits", "total_emphasis")

    def __init__(self, beta: float, n_states: int) -> None:
        super().__init__(beta)
        self.visits = allocate_zeros((n_states,), "the follow-on traces")
        self.means = np.ones(n_states)
        self.total_visits = self.total_emphasis = 1.0  # 1 + Σ visits, and 1 + Σ visits·means

    def advance(self, step: Step, rho: float) -> float:
        emphasis = float(self.means[as_index(step.state)]) * (self.total_visits / self.total_emphasis)
        next_state = as_index(step.next_state)
        mean, visits = self.means[next_state], self.visits[next_state] + 1
        change = (self.compute_target(emphasis, rho) - mean) / math.sqrt(PRIOR_VISIT_COUNT + visits)
        self.means[next_state], self.visits[next_state] = mean + change, visits
        self.total_visits += 1
        self.total_emphasis += mean + visits * change
        return emphasis


class EmphaticTDLearner(PredictionLearner):
    """The update of `EmphaticTD`. On-policy, F = 1 and it is Algorithm 2."""

    state_fields = ("rate_trace",)

    def __init__(
        self,
        v: Traces,
        estimator: RateEstimator,
        step_size: StepSize,
        behavior: BehaviorPolicy,
        lam: TraceDecay,
        follow_on: FollowOnTrace,
    ) -> None:
        super().__init__(v, estimator, step_size, behavior, 1.0)
        self.lam, self.follow_on, self.rate_trace = lam, follow_on, 0.0

    def start(self, state: State, rng: Stream) -> None:
        self.q.clear()
        self.reset_state(state)
        self.follow_on.reset()
        self.rate_trace = 0.0

    def learn(self, step: Step, rng: Stream) -> None:
        value = self.q.value(self.feature_handle, 0)
        handle, next_handle = self.advance_state(step.next_state)
        delta = self.compute_td_error(step, value, self.q.value(next_handle, 0))
        alpha, rho = self.step_size.next_step_size(handle, 0), self.behavior.get_ratio(step)
        lam, emphasis = self.lam.get_lambda(step.state), self.follow_on.advance(step, rho)
        self.rate_trace = rho * (lam * self.rate_trace + emphasis)
        delta = self.estimator.update_rate(alpha, delta, step, self.rate_trace)
        self.q.accumulate(handle, 0, rho * lam, rho * emphasis)
        self.q.apply_update(alpha * delta)
