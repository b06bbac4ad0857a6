"""Differential True Online TD(λ)."""

from rewardrate.agents.components.rate_estimators import RateEstimator
from rewardrate.agents.components.step_sizes import StepSize
from rewardrate.agents.components.trace_decay import TraceDecay, create_trace_decay
from rewardrate.agents.factories import create_differential_estimator, create_initial_values, create_step_size
from rewardrate.agents.prediction.base import BehaviorPolicy, PredictionLearner, check_on_policy, create_behavior_policy
from rewardrate.agents.prediction.td import DifferentialPredictionParameters
from rewardrate.engine.agent import Learner
from rewardrate.engine.spaces import Spaces, State, Step
from rewardrate.jit.random import Stream
from rewardrate.values.dutch_traces import DutchTraces


class TrueOnlineTD(DifferentialPredictionParameters):
    """Differential True Online TD(λ), whose weights are those of the online λ-return algorithm at a constant α.

        δ = R − R̄ + V(S′) − V(S)
        z ← λ z + (1 − α λ z·x) x           for x = x(S)
        w ← w + α (δ + Δ) z − α Δ x
        R̄ ← R̄ + η α δ

    Δ is V(S) minus its value in the previous step's δ. It is on-policy only.
    """

    def build(self, spaces: Spaces) -> Learner:
        behavior = create_behavior_policy(self, spaces, self.lam)
        check_on_policy("true-online-td", behavior)
        v = DutchTraces(create_initial_values(self, spaces, per_action=False))
        step_size = create_step_size(self, spaces, self.visit_power, per_action=False)
        estimator, lam = create_differential_estimator(self, spaces), create_trace_decay(self.lam, spaces)
        return TrueOnlineTDLearner(v, estimator, step_size, behavior, lam)


class TrueOnlineTDLearner(PredictionLearner):
    """The update of `TrueOnlineTD`. `old_value` needs no reset at a start, where z = x and so Δ cancels."""

    state_fields = ("old_value",)
    q: DutchTraces

    def __init__(
        self, v: DutchTraces, estimator: RateEstimator, step_size: StepSize, behavior: BehaviorPolicy, lam: TraceDecay
    ) -> None:
        super().__init__(v, estimator, step_size, behavior, 1.0)
        self.lam, self.old_value = lam, 0.0

    def start(self, state: State, rng: Stream) -> None:
        self.q.clear()
        self.reset_state(state)

    def learn(self, step: Step, rng: Stream) -> None:
        value = self.q.value(self.feature_handle, 0)
        handle, next_handle = self.advance_state(step.next_state)
        next_value, alpha = self.q.value(next_handle, 0), self.step_size.next_step_size(handle, 0)
        delta = self.estimator.update_rate(alpha, self.compute_td_error(step, value, next_value), step, 1.0)
        self.q.update(handle, 0, self.lam.get_lambda(step.state), alpha, delta, value - self.old_value)
        self.old_value = next_value
