from typing import Annotated, Literal, NamedTuple

import numpy as np

from rewardrate.common.parameters import Bounds
from rewardrate.mdp.model import MDP
from rewardrate.tasks.finite import FiniteTask, Outcomes, tabulate_mdp


class RiverDynamics(NamedTuple):
    """The probabilities of moving (−1, 0, +1) under the action right, and the reward of left in state 0."""

    first_state: tuple[float, float, float]
    interior_state: tuple[float, float, float]
    last_state: tuple[float, float, float]
    left_reward: float


DYNAMICS_BY_VERSION = {
    2021: RiverDynamics((0, 0.1, 0.9), (0.05, 0.05, 0.9), (0.05, 0.95, 0), 0.005),
    2024: RiverDynamics((0, 0.7, 0.3), (0.1, 0.6, 0.3), (0.7, 0.3, 0), 0.0005),
}


class RiverSwim(FiniteTask):
    """An exploration test: a chain with a small reward at the left end and a reward of 1 at the right end.

    Moving left always succeeds, and moving right can fail. `version=2024` starts in state 0. `version=2021` starts in
    a uniformly random state, and moving right succeeds more often.
    """

    version: Literal[2024, 2021] = 2024
    states: Annotated[int, Bounds(2, 10**6)] = 6

    def declare(self) -> MDP:
        start = np.full(self.states, 1 / self.states) if self.version == 2021 else None
        return tabulate_mdp(range(self.states), ("left", "right"), self._list_outcomes, start)

    def _list_outcomes(self, state: int, right: int) -> Outcomes:
        dynamics, last_state = DYNAMICS_BY_VERSION[self.version], self.states - 1
        if not right:
            return [(1, max(state - 1, 0), dynamics.left_reward * (state == 0))]
        probabilities = {0: dynamics.first_state, last_state: dynamics.last_state}.get(state, dynamics.interior_state)
        return [
            (probability, next_state, float(state == next_state == last_state))
            for next_state, probability in enumerate(probabilities, start=state - 1)
            if probability
        ]
