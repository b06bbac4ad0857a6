"""Reward rates that are the exact maximum or minimum of the learned values."""

import math

import numpy as np

from rewardrate.agents.components.rate_estimators import RateEstimator
from rewardrate.common.arrays import Bools
from rewardrate.engine.spaces import Step
from rewardrate.jit.primitives import as_index
from rewardrate.values.stores import ValueFunction
from rewardrate.values.traces import Traces

_NO_STATE = -1


class ExtremumEstimator(RateEstimator):
    """R̄ = `scale` × the maximum of `q` if `sign` is 1, or the minimum if it is −1, recomputed after every update.

    `is_included` is (states, actions), and selects the entries.
    """

    state_fields = ("value", "is_included", "extreme_state", "extreme_action")

    def __init__(self, q: ValueFunction | Traces, is_included: Bools, sign: float, scale: float = 1.0) -> None:
        super().__init__()
        self.q, self.is_included, self.sign, self.scale = q, np.array(is_included), sign, scale
        self.extreme_state, self.extreme_action = _NO_STATE, 0

    def on_start(self, state: int) -> None:
        if self.extreme_state == _NO_STATE:
            self.find_extremum()

    def on_value_update(self, handle: int, step: Step) -> None:
        self.find_extremum()

    def find_extremum(self) -> None:
        largest = -math.inf
        for state in range(len(self.is_included)):
            for action in range(self.is_included.shape[1]):
                if self.is_included[state, action] and self.sign * self.q.value(state, action) > largest:
                    largest = self.sign * self.q.value(state, action)
                    self.set_extremum(state, action)

    def set_extremum(self, state: int, action: int) -> None:
        self.extreme_state, self.extreme_action = state, action
        self.value = self.scale * self.q.value(state, action)


class IncrementalExtremumEstimator(ExtremumEstimator):
    """For a table in which each update changes one entry. It searches only when the extreme entry has receded.

    An entry is included once it is updated, since a dynamic mask may never allow the others.
    """

    def on_value_update(self, handle: int, step: Step) -> None:
        state, action = as_index(handle), as_index(step.action)
        self.is_included[state, action] = True
        if self.extreme_state == _NO_STATE or self.sign * (self.scale * self.q.value(state, action) - self.value) >= 0:
            self.set_extremum(state, action)
        elif state == self.extreme_state and action == self.extreme_action:
            self.find_extremum()
