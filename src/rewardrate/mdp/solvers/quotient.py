"""Selects the end components to reach, as an optimal stopping problem on the end-component quotient.

With each end component collapsed to one node, no policy can cycle indefinitely. Stopping at a component's node yields
that component's rate, and a state's optimal rate is the maximum expected stopping reward.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rewardrate.common.arrays import Array, Bools, Ints
from rewardrate.mdp.numerics.csr import build_row_pointers, compute_group_maxima, counting_sort, select_rows
from rewardrate.mdp.numerics.graphs import compute_reachable_maxima, find_strong_components
from rewardrate.mdp.numerics.precision import compute_common_offset, create_vector, get_roundoff, to_working_scalar
from rewardrate.mdp.numerics.sparse_model import SparseModel
from rewardrate.mdp.numerics.tolerance import Tolerance
from rewardrate.mdp.solvers.policy_iteration import PolicyIteration, estimate_advantage_error

STOP_PAIR = -1  # the original index of a stopping pair, which the original model lacks
QUOTIENT_TOLERANCE_DIVISOR = 4  # the other phases of `multichain` use the rest of the tolerance
SLACK_EXPONENT = 1.6  # the relative slack is roundoff ** this: above the roundoff² error of one refinement


class QuotientSolution(NamedTuple):
    exit_pairs: Ints  # one for each state outside the end components, and one for each component that is left
    preserves_rate: Bools  # by pair
    upper_bound: Array  # on the optimal rate, by state
    iteration_count: int


def solve_quotient(
    model: SparseModel,
    component: Ints,
    is_internal: Bools,
    lower_rates: Array,
    upper_rates: Array,
    tolerance: Tolerance,
) -> QuotientSolution:
    """Solve the stopping problem, where `lower_rates` and `upper_rates` bound the optimal rate in each component."""
    is_transient, component_count = component < 0, len(upper_rates)
    node_of = np.where(is_transient, component_count + np.cumsum(is_transient) - 1, component)
    quotient, original_pair = _build_quotient(model, node_of, np.flatnonzero(~is_internal))
    is_stop = original_pair == STOP_PAIR
    offset = compute_common_offset(upper_rates)
    stopping_reward = create_vector(quotient.n_states, -np.inf)
    stopping_reward[:component_count] = upper_rates - offset
    max_reward = _compute_max_reachable_reward(quotient, stopping_reward)
    stopping_reward[-1] = max_reward[-1] = to_working_scalar(0)

    problem, pairs = _build_stopping_problem(quotient, is_stop, stopping_reward, np.zeros(quotient.n_states, bool))
    solver = PolicyIteration(problem, problem.pair_start[:-1])
    for iterate in solver.generate_iterates():
        values = iterate.values
        max_gap = tolerance(values + offset) / QUOTIENT_TOLERANCE_DIVISOR
        is_at_max = max_reward - values <= max_gap
        upper = _compute_upper_bound(quotient, is_stop, stopping_reward, values, max_reward, is_at_max)
        if (upper - values <= max_gap).all():
            break

    is_continuation = original_pair[pairs] != STOP_PAIR
    # Components whose bounds overlap count as tied.
    component_error = (upper_rates - lower_rates).max() * problem.leaving_probability
    error_bound = estimate_advantage_error(problem, abs(values + offset)) + component_error
    preserves_rate = is_internal.copy()
    preserves_rate[original_pair[pairs[is_continuation]]] = (iterate.advantage >= -error_bound)[is_continuation]
    policy = original_pair[pairs[solver.policy]]
    upper = upper[node_of] + offset
    upper = upper + abs(upper) * get_roundoff()
    return QuotientSolution(policy[policy != STOP_PAIR], preserves_rate, upper, solver.iteration_count)


def _build_quotient(model: SparseModel, node_of: Ints, pairs: Ints) -> tuple[SparseModel, Ints]:
    """Return the model of `pairs` on the nodes, and the original index of each of its pairs.

    Each node's first pair is an added stopping pair, which leads to an added terminal node with the last index.
    """
    node_count = int(node_of.max()) + 2
    external = model.select_pairs(pairs)
    pair_start, order = counting_sort(np.concatenate((np.arange(node_count), node_of[external.pair_state])), node_count)
    outcome_counts = np.concatenate((np.ones(node_count, np.int64), np.diff(external.outcome_start)))
    outcome_start, outcomes = select_rows(build_row_pointers(outcome_counts), order)
    quotient = SparseModel(
        pair_start=pair_start,
        outcome_start=outcome_start,
        next_state=np.concatenate((np.full(node_count, node_count - 1), node_of[external.next_state]))[outcomes],
        probability=np.concatenate((create_vector(node_count, 1), external.probability))[outcomes],
        reward=create_vector(len(order)),
        duration=create_vector(len(order), 1),
    )
    return quotient, np.concatenate((np.full(node_count, STOP_PAIR), pairs))[order]


def _build_stopping_problem(
    quotient: SparseModel, is_stop: Bools, stopping_reward: Array, must_stop: Bools
) -> tuple[SparseModel, Ints]:
    """Return the model where nodes with a finite `stopping_reward` may stop, and its pair indices in `quotient`."""
    node = quotient.pair_state
    pairs = np.flatnonzero(np.where(is_stop, stopping_reward[node] > -np.inf, ~must_stop[node]))
    reward = np.where(is_stop, stopping_reward[node], to_working_scalar(0))
    return replace(quotient, reward=reward).select_pairs(pairs), pairs


def _compute_upper_bound(
    quotient: SparseModel, is_stop: Bools, stopping_reward: Array, values: Array, max_reward: Array, is_at_max: Bools
) -> Array:
    """Return values u for which no pair has a positive advantage, even after rounding. No policy's value exceeds u.

    An advantage below the rounding error can accumulate over arbitrarily many steps, so small advantages prove nothing.
    Instead a slack is added to every reward, and the perturbed problem is solved until no advantage exceeds the slack.
    Nodes that are within tolerance of their `max_reward` (`is_at_max`) stop with that reward.
    """
    if is_at_max.all():
        return max_reward
    problem, _ = _build_stopping_problem(quotient, is_stop, np.where(is_at_max, max_reward, stopping_reward), is_at_max)
    advantage, rounding_error = problem.compute_advantages(problem.reward, create_vector(problem.n_states), values)
    slack = rounding_error + abs(max_reward).max() * get_roundoff() ** to_working_scalar(SLACK_EXPONENT)
    reward = advantage + rounding_error + slack
    reward[-1] = to_working_scalar(0)
    for iterate in PolicyIteration(replace(problem, reward=reward)).generate_iterates():
        if (iterate.advantage <= slack).all():
            break
    return np.asarray(np.minimum(values + iterate.values, max_reward))


def _compute_max_reachable_reward(quotient: SparseModel, stopping_reward: Array) -> Array:
    component = find_strong_components(quotient.outcome_start[quotient.pair_start], quotient.next_state)
    component_rewards = compute_group_maxima(stopping_reward, component, component.max() + 1)
    return compute_reachable_maxima(quotient.outcome_state, quotient.next_state, component, component_rewards)
