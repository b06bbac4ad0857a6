"""Target policies π of learners that bootstrap from the expected action value Σ π(a | S′) Q(S′, a)."""

from typing import Final

import numpy as np

from rewardrate.agents.components.policies import renormalize_probabilities
from rewardrate.common.arrays import Floats
from rewardrate.common.memory import make_readonly_view
from rewardrate.engine.agent import Learner
from rewardrate.engine.masks import ActionMask
from rewardrate.engine.spaces import State
from rewardrate.jit.objects import JitObject
from rewardrate.jit.primitives import as_index, select
from rewardrate.values.stores import max_action_value


def compute_expected_value(probabilities: Floats, values: Floats) -> float:
    """Return Σ π(a) Q(a), without the masked actions, whose probability is 0 and whose value is −∞."""
    expected_value = 0.0
    for action in range(len(values)):
        expected_value += probabilities[action] * select(probabilities[action] > 0, values[action], 0.0)
    return expected_value


def write_greedy_probabilities(values: Floats, probabilities: Floats) -> None:
    """Write the distribution that is uniform over the actions with the largest of `values`."""
    max_value, tie_count = max_action_value(values), 0
    for action in range(len(values)):
        tie_count += values[action] == max_value
    tie_probability = 1 / max(tie_count, 1)  # the values of a diverged run have no maximum
    for action in range(len(values)):
        probabilities[action] = select(values[action] == max_value, tie_probability, 0.0)


class TargetPolicy(JitObject):
    """`probabilities` holds π(· | s) for the state that was last passed to `observe_state`."""

    state_fields = ("probabilities",)
    probabilities: Final[Floats]

    def __init__(self, n_actions: int) -> None:
        self.probabilities = np.zeros(n_actions)

    def observe_state(self, state: State, values: Floats) -> None:
        """Compute `probabilities` for `state`, whose action values are `values`."""
        raise NotImplementedError


class GreedyTarget(TargetPolicy):
    """Greedy with respect to the learner's own values."""

    def observe_state(self, state: State, values: Floats) -> None:
        write_greedy_probabilities(values, self.probabilities)


class OtherLearnerTarget(TargetPolicy):
    """Greedy with respect to the values of `learner`."""

    def __init__(self, learner: Learner, n_actions: int) -> None:
        super().__init__(n_actions)
        self.learner = learner

    def observe_state(self, state: State, values: Floats) -> None:
        write_greedy_probabilities(self.learner.values(state), self.probabilities)


class FixedTarget(TargetPolicy):
    """`table` is (states, actions), with one row for real-valued states. It is renormalized over `mask`."""

    has_state_rows: Final[bool]

    def __init__(self, table: Floats, mask: ActionMask) -> None:
        super().__init__(table.shape[1])
        self.table, self.has_state_rows, self.mask = make_readonly_view(table), len(table) > 1, mask

    def observe_state(self, state: State, values: Floats) -> None:
        row = 0
        if self.has_state_rows:
            row = as_index(state)
        renormalize_probabilities(self.table[row], self.mask.get_allowed(state), self.probabilities)
