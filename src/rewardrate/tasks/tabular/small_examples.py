"""The small examples of the dissertation's figures."""

from collections.abc import Hashable, Sequence

from rewardrate.mdp.model import MDP
from rewardrate.tasks.finite import FiniteTask, Outcomes, tabulate_mdp


def _build_mdp(states: Sequence[Hashable], actions: Sequence[Hashable], *outcomes: Sequence[Outcomes]) -> MDP:
    """Return the model in which `outcomes[state][action]` lists (probability, next state, reward)."""
    return tabulate_mdp(states, actions, lambda state, action: outcomes[state][action])


class TwoIslands(FiniteTask):
    """Two recurrent classes with rates +1 and −1, so the rate depends on the start state (replaces Fig 2.1)."""

    def declare(self) -> MDP:
        return _build_mdp(range(4), ["blue"], [[(1, 1, 1)]], [[(1, 0, 1)]], [[(1, 3, -1)]], [[(1, 2, -1)]])


class Triangle(FiniteTask):
    """Three states: always choosing "on" has period 3, and a policy that can "wait" is aperiodic (replaces Fig 2.2)."""

    def declare(self) -> MDP:
        return tabulate_mdp(
            "ABC", ["on", "wait"], lambda state, wait: [(1, state, 0) if wait else (1, (state + 1) % 3, state == 0)]
        )


class Fork(FiniteTask):
    """A chain on which the TD error has a higher variance than the reward (Fig 3.4)."""

    def declare(self) -> MDP:
        return _build_mdp("ABC", ["go"], [[(0.5, 1, -1), (0.5, 2, 1)]], [[(1, 0, -1)]], [[(1, 0, 1)]])


class Cycle(FiniteTask):
    """A cycle of three states with a reward of 3 on one transition (Fig 5.1)."""

    def declare(self) -> MDP:
        return _build_mdp("ABC", ["go"], [[(1, 1, 3)]], [[(1, 2, 0)]], [[(1, 0, 0)]])


class Transient(FiniteTask):
    """A task whose start state is transient, and therefore an invalid reference for RVI Q-learning."""

    def declare(self) -> MDP:
        return _build_mdp(range(2), ["linger", "leave"], [[(0.9, 0, 1), (0.1, 1, 0)], [(1, 1, -10)]], [[(1, 1, 2)]] * 2)


class TwoState(FiniteTask):
    """Action j leads to state j with reward j: the smallest task on which Algorithm 1-off diverges."""

    def declare(self) -> MDP:
        return tabulate_mdp(range(2), range(2), lambda _, action: [(1, action, action)])
