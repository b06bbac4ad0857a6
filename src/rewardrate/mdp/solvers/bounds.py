"""Extends the solvers' bounds, which hold for rounded expected rewards and durations, to a model's exact outcomes."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rewardrate.common.arrays import Floats, Ints
from rewardrate.mdp.model import MDP
from rewardrate.mdp.numerics.csr import find_group_argmax
from rewardrate.mdp.numerics.precision import FLOAT_ROUNDOFF, MAX_FLOAT, run_with_adaptive_precision, to_float_array
from rewardrate.mdp.numerics.sparse_model import SparseModel, compute_pair_means
from rewardrate.mdp.numerics.timeout import SolverError, limit_time
from rewardrate.mdp.numerics.tolerance import Tolerance, compute_immediate_rates
from rewardrate.mdp.solvers.multichain import Optimum
from rewardrate.mdp.solvers.settings import SolverSettings
from rewardrate.mdp.solvers.zero_durations import compute_positive_durations

WIDENING_TOLERANCE_DIVISOR = 4  # a worst-case error above the tolerance divided by this is tightened by solving again
INCUMBENT_TIMEOUT_SECONDS = 1.0  # for the positive durations, after the solver itself has timed out

# Relative margins, in roundoffs.
OFFSET_MARGIN = 4  # for subtracting the rewards' common offset, adding it back and widening
START_MEAN_MARGIN = 64  # also for the pairwise sum that averages unequal bounds over the start distribution


@np.errstate(all="ignore")  # a bound that overflows is infinite, and still valid
def compute_exact_bounds(
    mdp: MDP, optimum: Optimum, relative_tolerance: float, find_optimum: Callable[[MDP], Optimum]
) -> tuple[Floats, Floats]:
    """Return lower and upper bounds, by state, on the exact optimal reward rate and that of `optimum.policy`."""
    reward, error = _compute_expected_rewards_and_errors(mdp)
    rate_error = error / _compute_durations(mdp)
    tolerance = Tolerance(compute_immediate_rates(reward, mdp.expected_duration)[optimum.policy], 0, relative_tolerance)
    max_widening = tolerance(optimum.rates).min() / WIDENING_TOLERANCE_DIVISOR
    # The largest error may be that of a pair that is rarely or never taken; solving a perturbed model discounts it.
    if (widening := rate_error[optimum.policy].max()) <= max_widening:
        lower = optimum.lower_bound - widening
    else:
        is_policy_pair = np.isin(np.arange(mdp.n_pairs), optimum.policy)
        lower = find_optimum(_perturb_rewards(mdp, reward, -error).select_pairs(is_policy_pair)).lower_bound
    if (widening := rate_error.max()) <= max_widening:
        upper = optimum.upper_bound + widening
    else:
        upper = find_optimum(_perturb_rewards(mdp, reward, error)).upper_bound
    margin = FLOAT_ROUNDOFF * (START_MEAN_MARGIN if np.ptp(optimum.rates) else OFFSET_MARGIN)
    lower, upper = np.minimum(lower, optimum.rates), np.maximum(upper, optimum.rates)
    return lower - margin * abs(lower), upper + margin * abs(upper)


@np.errstate(all="ignore")
def compute_incumbent_bounds(mdp: MDP, settings: SolverSettings) -> tuple[Ints, float, float]:
    """Return the best policy so far, and bounds on its exact reward rate and the optimal one, from every state."""
    reward, error = _compute_expected_rewards_and_errors(mdp)
    incumbent, policy = settings.incumbent, settings.initial_policy
    immediate_rates = compute_immediate_rates(reward, mdp.expected_duration)
    if policy is None:
        policy = find_group_argmax(immediate_rates, mdp.pair_state, mdp.n_states)
    if not mdp.has_zero_durations:  # a rate is then a mean of immediate rates
        incumbent.update(policy, float(immediate_rates[policy].min()), float(immediate_rates.max()))
    policy = policy if incumbent.policy is None else incumbent.policy
    try:
        with limit_time(INCUMBENT_TIMEOUT_SECONDS):
            rate_error = error / _compute_durations(mdp)
    except SolverError:
        return policy, -math.inf, math.inf
    lower, upper = incumbent.lower_bound - rate_error[policy].max(), incumbent.upper_bound + rate_error.max()
    margin = FLOAT_ROUNDOFF * OFFSET_MARGIN
    return policy, float(lower - margin * abs(lower)), float(upper + margin * abs(upper))


def _compute_durations(mdp: MDP) -> Floats:
    """Return a positive duration for each pair, with which no policy takes more time than in `mdp`."""
    if not mdp.has_zero_durations:
        return mdp.expected_duration
    # The time limit is that of the enclosing `solve`.
    return to_float_array(
        run_with_adaptive_precision(lambda: compute_positive_durations(SparseModel.from_mdp(mdp)), math.inf)
    )


def _compute_expected_rewards_and_errors(mdp: MDP) -> tuple[Floats, Floats]:
    """Return each pair's expected reward, and a change in it that outweighs the rounding of reward and duration."""
    reward, error = compute_pair_means(mdp, mdp.reward)
    if mdp.duration is None:
        return reward, error
    duration, duration_error = compute_pair_means(mdp, mdp.duration)
    duration_error += abs(mdp.expected_duration - duration)
    relative_error = np.max(duration_error / duration, where=duration > 0, initial=0)
    if mdp.has_zero_durations:  # rewards can then cancel after the offset is subtracted
        relative_error += OFFSET_MARGIN * FLOAT_ROUNDOFF
    return reward, error + relative_error * abs(reward)


def _perturb_rewards(mdp: MDP, reward: Floats, change: Floats) -> MDP:
    """Return the model in which every outcome of a pair has its `reward + change`, rounded away from `reward`."""
    perturbed = np.where(change == 0, reward, np.nextafter(reward + change, change * np.inf))
    return replace(mdp, reward=np.repeat(perturbed.clip(-MAX_FLOAT, MAX_FLOAT), np.diff(mdp.outcome_start)))
