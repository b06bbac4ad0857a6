from typing import Literal

import numpy as np

from rewardrate.common.arrays import Bools
from rewardrate.mdp.model import MDP
from rewardrate.tasks.finite import FiniteTask, Outcomes, tabulate_mdp

STATE_COUNT = 9


class TwoLoop(FiniteTask):
    """Choose between a loop with an immediate reward of 1 and one with a reward of 2 four steps later.

    From state 0, left leads through states 1 to 4 and right through 5 to 8. In those, both actions are equivalent.
    `begin` is "anywhere" (a uniformly random state, as in chapter 3) or "choice" (state 0).
    """

    begin: Literal["anywhere", "choice"] = "anywhere"

    def declare(self) -> MDP:
        start = np.full(STATE_COUNT, 1 / STATE_COUNT) if self.begin == "anywhere" else None
        return tabulate_mdp(range(STATE_COUNT), ("left", "right"), _list_outcomes, start)

    def idle_states(self) -> Bools:
        return np.arange(STATE_COUNT) > 0


def _list_outcomes(state: int, right: int) -> Outcomes:
    if state == 0:
        return [(1, 5, 0)] if right else [(1, 1, 1)]
    return [(1, 0 if state in (4, 8) else state + 1, 2 if state == 8 else 0)]
