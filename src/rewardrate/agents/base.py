"""Base classes of learners, and the TD target."""

from typing import ClassVar

from rewardrate.agents.components.discount_schedules import DiscountSchedule
from rewardrate.agents.components.rate_estimators import RateEstimator
from rewardrate.agents.components.step_sizes import StepSize
from rewardrate.common.arrays import Array, Floats
from rewardrate.engine.agent import Learner
from rewardrate.engine.spaces import Action, State, Step
from rewardrate.jit.primitives import as_index
from rewardrate.jit.random import Stream
from rewardrate.values.stores import QUERY_SLOT, ValueFunction
from rewardrate.values.traces import Traces


def compute_td_target(
    estimator: RateEstimator, reward: float, gamma: float, next_value: float, terminal: bool
) -> float:
    """Return R − R̄ + γ·next_value, without the last term if `terminal`."""
    bootstrap_value = 0.0 if terminal else gamma * next_value
    return estimator.center_reward(reward, terminal) + bootstrap_value


class TDLearner(Learner):
    """A learner with tabular or linear values `q`. It keeps the current state's handle, to encode each state once."""

    state_fields: ClassVar[tuple[str, ...]] = ("feature_handle",)

    def __init__(
        self,
        q: ValueFunction | Traces,
        estimator: RateEstimator,
        step_size: StepSize,
        gamma: float,
        schedule: DiscountSchedule | None = None,
    ) -> None:
        self.q, self.estimator, self.step_size = q, estimator, step_size
        self.schedule = schedule or DiscountSchedule()
        self.gamma = self.schedule.apply_discount(gamma, estimator)
        self.feature_handle = 0

    def start(self, state: State, rng: Stream) -> None:
        self.reset_state(state)

    def reset_state(self, state: State) -> None:
        self.feature_handle = self.q.encode(state, 0)
        self.estimator.on_start(state)

    def advance_state(self, next_state: State) -> tuple[int, int]:
        """Make `next_state` current, and return the handles of the previous state and of `next_state`."""
        handle = as_index(self.feature_handle)
        self.feature_handle = next_handle = self.q.encode(next_state, 1 - handle)
        return handle, next_handle

    def compute_td_error(self, step: Step, value: float, next_value: float) -> float:
        return compute_td_target(self.estimator, step.reward, self.gamma, next_value, step.terminal) - value

    def values(self, state: State) -> Floats:
        return self.q.at(self.q.encode(state, QUERY_SLOT))

    def reward_rate(self) -> float:
        return self.estimator.get_rate()

    def export_arrays(self) -> dict[str, Array]:
        return self.q.export_arrays()


class LearnerWrapper(Learner):
    """Delegates everything to `learner` except `learn`, in which a subclass decides what `learner` learns from."""

    def __init__(self, learner: Learner) -> None:
        self.learner = learner

    def initialize(self, rng: Stream) -> None:
        self.learner.initialize(rng)

    def start(self, state: State, rng: Stream) -> None:
        self.learner.start(state, rng)

    def act(self, state: State, rng: Stream) -> Action:
        return self.learner.act(state, rng)

    def values(self, state: State) -> Floats:
        return self.learner.values(state)

    def state_values(self, scratch: Floats) -> Floats:
        return self.learner.state_values(scratch)

    def reward_rate(self) -> float:
        return self.learner.reward_rate()

    def export_arrays(self) -> dict[str, Array]:
        return self.learner.export_arrays()
