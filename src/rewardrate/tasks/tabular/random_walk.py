from typing import Annotated

import numpy as np

from rewardrate.common.parameters import Bounds
from rewardrate.mdp.model import MDP
from rewardrate.tasks.finite import FiniteTask

StateCount = Annotated[int, Bounds(1, 10**7)]


class RandomWalk(FiniteTask):
    """A chain of states; moving past either end gives a reward and resets to the middle state (chapter 4)."""

    states: StateCount = 19
    left_reward: float = -1.0
    right_reward: float = 1.0

    def declare(self) -> MDP:
        state, right = np.divmod(np.arange(2 * self.states), 2)
        position, middle = state + 2 * right - 1, self.states // 2
        reward = self.left_reward * (position < 0) + self.right_reward * (position == self.states)
        next_state = np.where((position < 0) | (position == self.states), middle, position)
        return MDP.from_outcomes(
            *(state, right, next_state, np.ones(len(state)), reward),
            states=range(self.states),
            actions=("left", "right"),
            start=np.eye(1, self.states, middle)[0],
        )


class RandomWalk7(RandomWalk):
    """The seven-state random walk of chapter 5, with rewards of 1 at the left end and 7 at the right end."""

    states: StateCount = 7
    left_reward: float = 1.0
    right_reward: float = 7.0
