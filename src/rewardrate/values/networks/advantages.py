"""Advantage estimation over a sequence of steps."""

import math

from rewardrate.common.arrays import Floats


def estimate_advantages(td_errors: Floats, decays: Floats, advantages: Floats) -> None:
    """Write the generalized advantage estimates Aₜ = δₜ + cₜ Aₜ₊₁, with A = 0 after the last step.

    `decays` holds each cₜ: γλ, or 0 where a stream of experience ends. `advantages` may be `td_errors`.
    """
    advantage = 0.0
    for t in range(len(td_errors) - 1, -1, -1):
        advantage = td_errors[t] + decays[t] * advantage
        advantages[t] = advantage


def compute_mean(values: Floats) -> float:
    total = 0.0
    for value in values:
        total += value
    return total / len(values)


def compute_mean_square(values: Floats) -> float:
    total = 0.0
    for value in values:
        total += value * value
    return total / len(values)


def standardize_advantages(advantages: Floats) -> None:
    """Shift and scale `advantages` in place to the mean 0 and, unless all are equal, the standard deviation 1."""
    mean = compute_mean(advantages)
    for t in range(len(advantages)):
        advantages[t] -= mean
    std = math.sqrt(compute_mean_square(advantages))
    if std > 0:
        for t in range(len(advantages)):
            advantages[t] /= std
