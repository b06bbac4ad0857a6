import itertools
from typing import Annotated

import numpy as np

from rewardrate.common.parameters import Bounds, NonNegative, Positive
from rewardrate.mdp.model import MDP
from rewardrate.tasks.finite import FiniteTask

ARRIVAL, FAST_COMPLETION, SLOW_COMPLETION = range(3)


class TwoQueues(FiniteTask):
    """Route each arriving job to the queue of a fast or a slow server, at minimum cost.

    The state is the number of jobs at each server, initially (0, 0) and at most `places`. The action is the queue
    that the next arrival would join. Each step is one event: an arrival, or a completion at either server if it has
    a job, in the ratio `load` × (`speed` + 1) : `speed` : 1. A step costs `holding_cost` for each job present, and
    `loss_cost` if a job is routed to a full queue and lost.
    """

    places: Annotated[int, Bounds(1, 1500)] = 10
    load: Positive = 0.8
    speed: Positive = 2.0
    holding_cost: NonNegative = 1.0
    loss_cost: NonNegative = 100.0

    objective = "cost"

    def declare(self) -> MDP:
        size = self.places + 1
        fast, slow, to_slow, event = np.indices((size, size, 2, 3), np.int32).reshape(4, -1)
        rates = np.array([self.load * (self.speed + 1), self.speed, 1])
        is_arrival = event == ARRIVAL
        is_lost = is_arrival & (np.where(to_slow, slow, fast) == self.places)
        next_fast = (fast + (is_arrival & (to_slow == 0)) - (event == FAST_COMPLETION)).clip(0, self.places)
        next_slow = (slow + (is_arrival & (to_slow == 1)) - (event == SLOW_COMPLETION)).clip(0, self.places)
        return MDP.from_outcomes(
            fast * size + slow,
            to_slow,
            next_fast * size + next_slow,
            (rates / rates.sum())[event],
            self.holding_cost * (fast + slow) + self.loss_cost * is_lost,
            states=list(itertools.product(range(size), repeat=2)),
            actions=("fast", "slow"),
            objective="cost",
        )
