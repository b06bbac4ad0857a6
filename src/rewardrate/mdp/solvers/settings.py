"""The options that `solve` passes to every method, and the best result that a method has reported so far."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from rewardrate.common.arrays import Floats, Ints
from rewardrate.mdp.numerics.tolerance import RELATIVE_TOLERANCE


class Incumbent:
    """The policy with the highest lower bound so far, and the lowest upper bound on the optimal reward rate.

    Both bounds hold from every state. `on_update` is called with them after each report.
    """

    def __init__(self, on_update: Callable[[float, float], None] = lambda lower, upper: None) -> None:
        self.policy: Ints | None = None
        self.lower_bound, self.upper_bound = -math.inf, math.inf
        self._on_update = on_update

    def update(self, policy: Ints, lower_bound: float, upper_bound: float) -> None:
        """Record a bound on the rates of `policy` and one on the optimal rates. NaN is ignored."""
        if lower_bound > self.lower_bound:
            self.policy, self.lower_bound = policy.copy(), lower_bound
        if upper_bound < self.upper_bound:
            self.upper_bound = upper_bound
        self._on_update(self.lower_bound, self.upper_bound)


@dataclass(frozen=True)
class SolverSettings:
    """`initial_policy` holds a pair index for each state. `initial_values` are values of rewards, not of costs."""

    relative_tolerance: float = RELATIVE_TOLERANCE
    initial_policy: Ints | None = None
    initial_values: Floats | None = None
    incumbent: Incumbent = field(default_factory=Incumbent)
