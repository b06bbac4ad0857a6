"""The reward rate lost by discounting, and the discount factor above which that loss is 0.

The search variable is x = log(1 − γ), in which advantages are smooth enough for piecewise Chebyshev interpolation.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.polynomial import chebyshev

from rewardrate.common.arrays import Floats, Ints, dot_product
from rewardrate.mdp.evaluation import evaluate
from rewardrate.mdp.model import MDP
from rewardrate.mdp.numerics.markov_chain import MarkovChain
from rewardrate.mdp.numerics.sparse_model import SparseModel
from rewardrate.mdp.numerics.timeout import DEFAULT_TIME_LIMIT, check_timeout, limit_time
from rewardrate.mdp.numerics.tolerance import Tolerance
from rewardrate.mdp.policy import get_action_indices
from rewardrate.mdp.solver import solve
from rewardrate.mdp.solvers.policy_iteration import VALUE_ERROR_FACTOR
from rewardrate.mdp.theory.discounting import (
    add_termination,
    check_unit_durations,
    solve_discounted,
    solve_terminating_model,
)

INTERVAL_EDGES = np.log(4) * np.arange(-25, 1)  # values of x, for 1 − γ from about 1e-15 to 1
CHEBYSHEV_NODES = chebyshev.chebpts1(18)
TIE_STEP = 1e-3  # in x
INTERPOLATION_TOLERANCE = 1e-9  # relative to a pair's largest advantage on the interval
MIN_INTERVAL_WIDTH = 1e-9  # in x
BISECTION_GAMMA_TOLERANCE = 2e-16  # about two float64 steps below 1
BISECTION_X_TOLERANCE = 1e-13


def rate_lost(mdp: MDP, *, gamma: float, time_limit: float = DEFAULT_TIME_LIMIT) -> float:
    """Return the optimal rate minus the discounted-optimal policy's rate, from the model's start distribution.

    Tied actions have equal probability. For a cost model, the result is the additional cost per step.
    Raises SolverError after `time_limit` seconds.
    """
    with limit_time(time_limit):
        optimal_mask = solve_discounted(mdp, gamma=gamma, time_limit=time_limit).optimal
        rates = evaluate(mdp, optimal_mask / optimal_mask.sum(axis=1, keepdims=True), time_limit=time_limit).rates
        return dot_product(mdp.start, _compute_rate_loss(mdp, solve(mdp, time_limit=time_limit).rates, rates))


def critical_discount(mdp: MDP, *, time_limit: float = DEFAULT_TIME_LIMIT) -> float:
    """Return the smallest γ above which discounted-optimal policies also have the optimal rate, from every state.

    The loss is not monotonic in γ, so bisection alone is insufficient. The search tracks the optimal policy downward
    from γ = 1 − 1e-15, through each γ at which it changes, until its rate is suboptimal. The result is 0 if that never
    occurs, and 1 if it occurs at the initial γ. Raises SolverError after `time_limit` seconds.
    """
    check_unit_durations(mdp)
    with limit_time(time_limit), np.errstate(over="ignore", invalid="ignore"):
        return _search_critical_discount(mdp, time_limit)


def _search_critical_discount(mdp: MDP, time_limit: float) -> float:
    model, optimal_rates = SparseModel.from_mdp(mdp), solve(mdp, time_limit=time_limit).rates

    def find_gain_optimal_policy(x: float, initial_policy: Ints | None) -> Ints | None:
        """Return the discounted-optimal policy at `x`, or None if its rate is suboptimal."""
        pairs = solve_terminating_model(mdp, np.exp(x), time_limit, initial_policy)[0]
        if initial_policy is not None and np.array_equal(pairs, initial_policy):
            return pairs
        rates = evaluate(mdp, get_action_indices(mdp, pairs), time_limit=time_limit).rates
        return None if _compute_rate_loss(mdp, optimal_rates, rates).any() else pairs

    optimal_x = INTERVAL_EDGES[0]
    if (policy := find_gain_optimal_policy(optimal_x, None)) is None:
        return 1.0
    for edge in INTERVAL_EDGES[1:]:
        while (switch_x := _find_policy_switch(model, policy, optimal_x, edge)) is not None:
            if (next_policy := find_gain_optimal_policy(switch_x, policy)) is None:
                return _bisect_discount(partial(find_gain_optimal_policy, initial_policy=policy), optimal_x, switch_x)
            optimal_x, policy = switch_x, next_policy
        optimal_x = edge
    return 0.0


def _compute_rate_loss(mdp: MDP, optimal_rates: Floats, rates: Floats) -> Floats:
    loss = mdp.sign * (optimal_rates - rates)
    return np.where(loss > Tolerance(mdp.expected_reward)(optimal_rates), loss, 0.0)


def _find_policy_switch(model: SparseModel, policy: Ints, low: float, high: float) -> float | None:
    """Return the first x in (low, high] at which some pair's advantage over `policy` exceeds its error."""
    if high - low < MIN_INTERVAL_WIDTH:
        return None
    nodes, degree = _map_to_interval(CHEBYSHEV_NODES, low, high), len(CHEBYSHEV_NODES) - 1
    advantage, error_bound = np.stack([_compute_advantages(model, policy, np.exp(x)) for x in nodes], axis=1)
    coefficients = chebyshev.chebfit(CHEBYSHEV_NODES, advantage, degree)
    interpolation_error = INTERPOLATION_TOLERANCE * np.abs(advantage).max(axis=0)
    coefficients[0] -= VALUE_ERROR_FACTOR * error_bound.max(axis=0) + interpolation_error
    candidates = coefficients[:, coefficients[0] + np.abs(coefficients[1:]).sum(axis=0) > 0]
    points = [point for candidate in candidates.T if (point := _find_first_positive_point(candidate)) is not None]
    if not points:
        return None
    switch_x = float(_map_to_interval(np.min(points), low, high))
    # `policy` is optimal at `low`, so an advantage there is a rounding error on a tie.
    return switch_x if switch_x - low >= MIN_INTERVAL_WIDTH else min(low + TIE_STEP, high)


def _find_first_positive_point(coefficients: Floats) -> float | None:
    """Return where a Chebyshev series first becomes positive on [−1, 1], or None."""
    check_timeout()
    roots = chebyshev.chebroots(coefficients)
    roots = roots[np.isreal(roots) & (abs(roots) < 1)].real
    starts, ends = np.append(-1, roots), np.append(roots, 1)
    is_positive = chebyshev.chebval((starts + ends) / 2, coefficients) > 0
    return float(starts[is_positive.argmax()]) if is_positive.any() else None


def _compute_advantages(model: SparseModel, policy: Ints, termination_probability: float) -> Floats:
    """Return an array of two rows: each pair's discounted advantage over `policy`, and its rounding error bound."""
    discounted, pairs = add_termination(model, termination_probability), np.append(policy, model.n_pairs)
    chain = MarkovChain(discounted.select_pairs(pairs))
    advantage, error_bound = discounted.reward, np.zeros(discounted.n_pairs)
    for _ in range(2):  # the second pass recovers the digits lost to values of magnitude 1 / (1 − γ)
        rates, values = chain.compute_rates_and_relative_values(advantage[pairs])
        advantage, rounding_error = discounted.compute_advantages(advantage, rates, values)
        error_bound += rounding_error
    return np.array([advantage - advantage[pairs][discounted.pair_state], error_bound])


def _map_to_interval(points: Floats, low: float, high: float) -> Floats:
    """Map `points` from [−1, 1] to [low, high]."""
    return np.minimum(low + (points + 1) / 2 * (high - low), high)


def _bisect_discount(find_policy: Callable[[float], Ints | None], low: float, high: float) -> float:
    """Return the γ at which `find_policy(x)` changes from a policy, as at `low`, to None, as at `high`."""
    while np.exp(high) - np.exp(low) > BISECTION_GAMMA_TOLERANCE and high - low > BISECTION_X_TOLERANCE:
        middle = (low + high) / 2
        low, high = (low, middle) if find_policy(middle) is None else (middle, high)
    return float(-np.expm1(low))
