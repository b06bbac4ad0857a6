"""The discount of each transition and the multiplier of R̄ in its centered reward."""

import numpy as np

from rewardrate.common.arrays import Array, Floats
from rewardrate.errors import InputError


def compute_offset_weights(terminated: Array, gamma: float, discounts: Array | None = None) -> Floats:
    """Return the multiplier of R̄ in each transition's centered reward: w = (1 − (1 − terminated) γᵏ) / (1 − γ).

    `discounts` holds γᵏ for transitions of length k; by default k = 1. Every value decreases by the same R̄ / (1 − γ),
    which preserves the ordering of policies. At γ = 1 all weights are 1, and a termination raises InputError.
    """
    if gamma == 1:
        if terminated.any():
            raise make_termination_error()
        return np.ones(terminated.shape)
    bootstrap_weights = (1 - terminated.astype(np.float64)) * (gamma if discounts is None else discounts)
    return np.asarray((1 - bootstrap_weights) / (1 - gamma))


def discount_by_duration(
    rewards: Array, terminated: Array, durations: Floats, gamma: float
) -> tuple[Floats, Floats, Floats]:
    """Return the discounted rewards, the weights w and the discounts γᵀ of steps with durations T.

    A reward accrues uniformly during its step, so it is multiplied by (1 − γᵀ) / ((1 − γ) T). If it were paid at the
    start, then at equal reward rates a long step would have a higher value than several short ones.
    """
    from scipy.special import exprel

    discounts = gamma**durations
    weights = compute_offset_weights(terminated, gamma, discounts)
    if gamma == 1:
        return rewards.astype(np.float64), durations, discounts
    log_gamma = np.log(max(gamma, np.finfo(float).tiny))
    return rewards * exprel(log_gamma * durations) / exprel(log_gamma), weights, discounts


def make_termination_error() -> InputError:
    return InputError(
        "an episode terminated, and at gamma=1 centering would change the optimal policy; use gamma < 1, or make "
        "the task continuing with rewardrate.gym.Continuing(env, reset_cost=...), or pass centering=None"
    )
