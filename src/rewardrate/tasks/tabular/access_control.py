import math
from typing import Annotated, Literal

import numpy as np

from rewardrate.common.parameters import Bounds, Probability
from rewardrate.mdp.model import MDP
from rewardrate.tasks.finite import FiniteTask, Outcomes, tabulate_mdp

PRIORITIES = 1, 2, 4, 8


class AccessControl(FiniteTask):
    """Accept or reject customers of four priorities at a pool of servers.

    Accepting occupies a free server, and its reward is the priority. Each busy server is released with
    `release_probability` per step. With `release="after"` (chapter 5) servers are released after the decision, and
    state 4b + j has b busy servers and a customer of priority 2ʲ. With "before" (chapter 3) they are released first,
    and b counts free servers.
    """

    release: Literal["after", "before"] = "after"
    servers: Annotated[int, Bounds(1, 300)] = 10
    release_probability: Probability = 0.06

    def declare(self) -> MDP:
        decoded = [self.decode_state(state) for state in range((self.servers + 1) * len(PRIORITIES))]
        start = np.array([busy_count == 0 for busy_count, _ in decoded]) / len(PRIORITIES)
        states = [f"{self.servers - busy_count} free, priority {priority}" for busy_count, priority in decoded]
        return tabulate_mdp(states, ("reject", "accept"), self._list_outcomes, start)

    def decode_state(self, state: int) -> tuple[int, int]:
        """Return the number of busy servers and the customer's priority.

        :meta private:
        """
        server_count, priority_index = divmod(state, len(PRIORITIES))
        return self._convert_server_count(server_count), PRIORITIES[priority_index]

    def _convert_server_count(self, count: int) -> int:
        """Convert between the number of busy servers and b of the state index. It is its own inverse."""
        return count if self.release == "after" else self.servers - count

    def _list_outcomes(self, state: int, accept: int) -> Outcomes:
        busy_count, priority = self.decode_state(state)
        served = accept and busy_count < self.servers
        if self.release == "after":
            busy_count += served
        for next_busy_count, probability in enumerate(self._compute_busy_distribution(busy_count)):
            if self.release == "before":
                served = accept and next_busy_count < self.servers
                next_busy_count += served
            for next_priority_index in range(len(PRIORITIES)):
                next_state = len(PRIORITIES) * self._convert_server_count(next_busy_count) + next_priority_index
                yield probability / len(PRIORITIES), next_state, served * priority

    def _compute_busy_distribution(self, busy_count: int) -> list[float]:
        """Return the binomial probability that k servers remain busy, for k = 0 to `busy_count`."""
        p = self.release_probability
        return [math.comb(busy_count, k) * (1 - p) ** k * p ** (busy_count - k) for k in range(busy_count + 1)]
