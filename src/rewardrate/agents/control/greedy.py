"""Learners that act greedily on fixed values, for frozen policies."""

import numpy as np

from rewardrate.agents.components.policies import epsilon_greedy
from rewardrate.common.arrays import Bools, Floats
from rewardrate.common.memory import make_readonly_view
from rewardrate.engine.agent import Learner
from rewardrate.engine.masks import ActionMask, write_masked_values
from rewardrate.engine.spaces import Action, Spaces, State, Step
from rewardrate.jit.primitives import as_index
from rewardrate.jit.random import Stream


class Greedy(Learner):
    """Takes an action with the largest of `values`, breaking ties at random, and never learns."""

    def act(self, state: State, rng: Stream) -> Action:
        return epsilon_greedy(self.values(state), 0.0, rng)

    def learn(self, step: Step, rng: Stream) -> None:
        pass


class GreedyInTable(Greedy):
    """Greedy with respect to a (states, actions) table."""

    def __init__(self, table: Floats, rate: float) -> None:
        self.table, self.rate = make_readonly_view(table), rate

    def values(self, state: State) -> Floats:
        return self.table[as_index(state)]  # type: ignore[no-any-return]


class GreedyInLearner(Greedy):
    """Greedy with respect to another learner's values."""

    def __init__(self, learner: Learner, rate: float) -> None:
        self.learner, self.rate = learner, rate
        self.compiled = learner.compiled

    def values(self, state: State) -> Floats:
        return self.learner.values(state)


class DeterministicPolicy(GreedyInLearner):
    """Takes the continuous action that another learner's `values` returns."""

    def act(self, state: State, rng: Stream) -> Action:
        return self.values(state)


class MaskedGreedy(GreedyInLearner):
    """Greedy among the actions that the task allows. Its mask replaces `learner_mask`, which `learner` reads."""

    def __init__(self, learner: Learner, rate: float, learner_mask: ActionMask, spaces: Spaces) -> None:
        super().__init__(learner, rate)
        self.learner_mask, self.mask = learner_mask, spaces.action_mask
        self.masked_values = np.zeros((1, spaces.n_actions))

    def values(self, state: State) -> Floats:
        return self.compute_masked_values(state, self.mask.get_allowed(state))

    def compute_masked_values(self, state: State, allowed: Bools) -> Floats:
        self.learner_mask.begin_query(allowed)
        values = self.learner.values(state)
        self.learner_mask.end_query()
        return write_masked_values(values, allowed, self.masked_values[0])
