"""Schedules of the step size α."""

from rewardrate.common.memory import allocate_zeros
from rewardrate.jit.objects import JitObject
from rewardrate.jit.primitives import as_index, select

_MIN_DECAYED_VALUE = 1e-150  # well above the subnormal range, which is slow on some processors


def apply_decay(value: float, decay: float) -> float:
    return select(value * decay > _MIN_DECAYED_VALUE, value * decay, _MIN_DECAYED_VALUE)


class StepSize(JitObject):
    """A constant α, and the interface of all schedules."""

    def __init__(self, alpha: float) -> None:
        self.alpha = alpha

    def next_step_size(self, handle: int, action: int) -> float:
        """Return α for one update of the entry (`handle`, `action`), and advance the schedule."""
        return self.alpha


class ExponentialStepSize(StepSize):
    """α is multiplied by `decay` after every update."""

    state_fields = ("alpha",)

    def __init__(self, alpha: float, decay: float) -> None:
        self.alpha, self.decay = alpha, decay

    def next_step_size(self, handle: int, action: int) -> float:
        alpha, self.alpha = self.alpha, apply_decay(self.alpha, self.decay)
        return alpha


class PerVisitStepSize(StepSize):
    """α/nᵖ at the n-th update of a table entry, with p = `power`. The convergence theorems require ½ < p ≤ 1."""

    state_fields = ("visits",)

    def __init__(self, alpha: float, power: float, n_states: int, n_actions: int) -> None:
        self.alpha, self.power = alpha, power
        self.visits = allocate_zeros((n_states, n_actions), "the visit counts")

    def next_step_size(self, handle: int, action: int) -> float:
        self.visits[as_index(handle), action] += 1
        return float(self.alpha / self.visits[as_index(handle), action] ** self.power)
