"""Centered values. Differential methods converge to the true values plus an offset, which a second learner estimates.

The true values have a long-run mean of 0, so the offset is the reward rate of a task whose rewards are the learned
values. docs/planning.md has the equations.
"""

from typing import Final

import numpy as np

from rewardrate.agents.base import LearnerWrapper, TDLearner
from rewardrate.common.arrays import Floats
from rewardrate.engine.agent import Learner
from rewardrate.engine.spaces import State, Step
from rewardrate.jit.primitives import as_index, select
from rewardrate.jit.random import Stream
from rewardrate.jit.simd import FLOAT64_LANES, load, store
from rewardrate.values.stores import Table


class GreedyActionTable(Table):
    """A table F whose `at` returns only the entry of `q`'s greedy action, so that max F(s, ·) is F(s, argmax Q)."""

    def __init__(self, q: Table) -> None:
        super().__init__(*q.weights.shape)
        self.q = q

    def at(self, handle: int) -> Floats:
        values, greedy_action = self.q.at(handle), 0
        for action in range(1, len(values)):
            greedy_action = select(values[action] > values[as_index(greedy_action)], action, greedy_action)
        return self.weights[as_index(handle), as_index(greedy_action) : as_index(greedy_action) + 1]


class ValueCenteringWrapper(LearnerWrapper):
    """Subtracts from `learner`'s values the rate of `offset_learner`, whose reward is V(S) or Q(S, A)."""

    learner: TDLearner
    per_action: Final[bool]

    def __init__(self, learner: TDLearner, offset_learner: Learner, n_columns: int) -> None:
        super().__init__(learner)
        self.offset_learner, self.per_action = offset_learner, n_columns > 1
        self.centered_values = np.zeros((1, n_columns))

    def start(self, state: State, rng: Stream) -> None:
        self.learner.start(state, rng)
        self.offset_learner.start(state, rng)

    def learn(self, step: Step, rng: Stream) -> None:
        self.learner.learn(step, rng)
        reward = self.learner.q.value(step.state, step.action if self.per_action else 0) * step.duration
        offset_step = Step(step.state, step.action, reward, step.next_state, step.duration, step.terminal)
        self.offset_learner.learn(offset_step, rng)

    def values(self, state: State) -> Floats:
        values, centered_values = self.learner.values(state), self.centered_values[0]
        for action in range(len(centered_values)):
            centered_values[action] = values[action] - self.offset_learner.reward_rate()
        return centered_values  # type: ignore[no-any-return]

    def state_values(self, scratch: Floats) -> Floats:
        values, offset = self.learner.state_values(scratch), self.offset_learner.reward_rate()
        for block in range(len(scratch) // FLOAT64_LANES):
            store(scratch, block * FLOAT64_LANES, load(values, block * FLOAT64_LANES) - offset)
        return scratch
