"""Optimal rates for any chain structure, in three phases of policy iteration.

1. Find the optimal rate within each end component.
2. Select the end components to reach (see `quotient`).
3. Among the actions that preserve the optimal rate, select those with the highest values.

A communicating model is one end component, and needs only the first phase.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rewardrate.common.arrays import Array, Bools, Floats, Ints
from rewardrate.mdp.numerics.csr import build_row_pointers, compute_group_maxima
from rewardrate.mdp.numerics.markov_chain import MarkovChain
from rewardrate.mdp.numerics.precision import (
    InsufficientPrecisionError,
    compute_common_offset,
    get_decimal_digits,
    get_roundoff,
    to_float_array,
    to_working_scalar,
)
from rewardrate.mdp.numerics.sparse_model import SparseModel
from rewardrate.mdp.numerics.structure import find_end_components, route_policy_to_goal
from rewardrate.mdp.numerics.tolerance import Tolerance, compute_immediate_rates
from rewardrate.mdp.solvers.policy_iteration import VALUE_ERROR_FACTOR, PolicyIterate, PolicyIteration
from rewardrate.mdp.solvers.quotient import solve_quotient
from rewardrate.mdp.solvers.settings import SolverSettings
from rewardrate.mdp.solvers.zero_durations import compute_positive_durations

# Each phase uses the tolerance divided by a constant, so that the three errors sum to at most the tolerance.
COMPONENT_TOLERANCE_DIVISOR = 2
BIAS_TOLERANCE_DIVISOR = 4

BoundsCallback = Callable[[Ints, Array, Array], None]  # a policy, a bound on its rates, and one on the optimal rates


class Optimum(NamedTuple):
    """By state: the optimal pair, its rate and value, and bounds on the optimal rate. Costs are negated rewards."""

    policy: Ints
    rates: Floats
    values: Floats
    lower_bound: Floats
    upper_bound: Floats
    method: str
    iteration_count: int


class _BoundedPolicy(NamedTuple):
    policy: Ints
    chain: MarkovChain
    lower_bound: Array
    upper_bound: Array
    iteration_count: int


def solve_by_policy_iteration(model: SparseModel, settings: SolverSettings, *, allow_fill_in: bool = True) -> Optimum:
    """Solve in the working precision, or raise `InsufficientPrecisionError` or `ExcessiveFillInError`."""
    immediate_rates = compute_immediate_rates(model.reward, model.duration)
    offset = compute_common_offset(immediate_rates)
    tolerance = Tolerance(to_float_array(immediate_rates), float(offset), settings.relative_tolerance)
    model = replace(model, reward=model.reward - offset * model.duration)
    offset_error = abs(offset) * get_roundoff() * int((model.duration != 1).any())  # from offset * duration

    def report_bounds(policy: Ints, lower: Array, upper: Array) -> None:
        settings.incumbent.update(
            policy, float(offset + (lower - offset_error)), float(offset + (upper + offset_error))
        )

    component, is_internal = find_end_components(model)
    if is_internal.all():
        solver = PolicyIteration(model, settings.initial_policy, component, allow_fill_in=allow_fill_in)
        bounds = _solve_end_components(solver, component, tolerance, report_bounds, stop_early=True)
        result = _BoundedPolicy(solver.policy, solver.chain, *bounds, solver.iteration_count)
    else:
        result = _solve_multichain(
            model, component, is_internal, tolerance, settings.initial_policy, report_bounds, allow_fill_in
        )
    rates, values = result.chain.compute_gain_and_bias()
    lower, upper = np.minimum(result.lower_bound, rates), np.maximum(result.upper_bound, rates)
    absolute_rates = _compute_absolute_rates(result.chain)
    if not (upper - lower <= tolerance(rates, absolute_rates)).all():
        raise InsufficientPrecisionError(
            f"the bounds on the optimal rate differ by up to {(upper - lower).max():.3g}, which exceeds the tolerance"
        )
    if result.chain.class_count > 1:  # a transient state's lower bound is a rounded mean of the classes' bounds
        is_transient = result.chain.class_of < 0
        roundoff_count = VALUE_ERROR_FACTOR + int(is_transient.sum())
        lower = np.where(is_transient, lower - roundoff_count * get_roundoff() * absolute_rates, lower)
    digit_count = get_decimal_digits()
    method = "policy iteration" + (f" with {digit_count} digits" if digit_count else "")
    lower = np.nextafter(to_float_array(offset + (lower - offset_error)), -np.inf)
    upper = np.nextafter(to_float_array(offset + (upper + offset_error)), np.inf)
    rates, values = to_float_array(offset + rates), to_float_array(values)
    return Optimum(result.policy, rates, values, lower, upper, method, result.iteration_count)


def _solve_multichain(
    model: SparseModel, component: Ints, is_internal: Bools, tolerance: Tolerance,
    initial_policy: Ints | None, report_bounds: BoundsCallback, allow_fill_in: bool,
) -> _BoundedPolicy:  # fmt: skip
    states, pairs = np.flatnonzero(component >= 0), np.flatnonzero(is_internal)
    internal_model = _select_states(model.select_pairs(pairs), states)
    policy, internal_policy = model.pair_start[:-1].copy(), None
    if initial_policy is not None:
        policy = initial_policy.copy()
        is_usable = is_internal[policy[states]]
        internal_policy = np.where(is_usable, np.searchsorted(pairs, policy[states]), internal_model.pair_start[:-1])

    def report_component_bounds(component_policy: Ints, lower: Array, upper: Array) -> None:
        policy[states] = pairs[component_policy]  # the other states are transient under any policy
        report_bounds(policy, lower, upper)

    component_solver = PolicyIteration(internal_model, internal_policy, component[states], allow_fill_in=allow_fill_in)
    lower, upper = _solve_end_components(
        component_solver, component[states], tolerance, report_component_bounds, stop_early=False
    )
    first_state = np.unique(component[states], return_index=True)[1]
    quotient = solve_quotient(model, component, is_internal, lower[first_state], upper[first_state], tolerance)

    # In a component that the policy leaves, route every state to the state of the exit pair.
    exit_states = model.pair_state[quotient.exit_pairs]
    is_goal = ~np.isin(component, component[exit_states])
    is_goal[exit_states] = True
    policy[states] = pairs[route_policy_to_goal(internal_model, component_solver.policy, is_goal[states])]
    policy[exit_states] = quotient.exit_pairs

    candidate_pairs = np.union1d(np.flatnonzero(quotient.preserves_rate), policy)
    bias_solver = PolicyIteration(model.select_pairs(candidate_pairs), np.searchsorted(candidate_pairs, policy))
    lower = _optimize_bias(bias_solver, tolerance)
    iteration_count = component_solver.iteration_count + quotient.iteration_count + bias_solver.iteration_count
    policy = candidate_pairs[bias_solver.policy]
    return _BoundedPolicy(policy, bias_solver.chain, lower, quotient.upper_bound, iteration_count)


def _solve_end_components(
    solver: PolicyIteration, component: Ints, tolerance: Tolerance, report_bounds: BoundsCallback, *, stop_early: bool
) -> tuple[Array, Array]:
    """Return converged lower and upper bounds by state. For any values, no rate exceeds g + max(advantage / τ)."""
    model, component_count = solver.model, component.max() + 1
    pair_component, duration = component[model.pair_state], compute_positive_durations(model)

    def compute_max_rates(reward: Array) -> Array:
        return compute_group_maxima(reward / duration, pair_component, component_count)[component]

    def report_iterate(iterate: PolicyIterate) -> None:
        rates, pairs = iterate.rates[model.pair_state], solver.policy[solver.chain.recurrent_states]
        upper = _add_rounding_up(rates, iterate.advantage / duration)
        lower = -_add_rounding_up(-rates[pairs], (iterate.error_bound - iterate.advantage)[pairs] / duration[pairs])
        report_bounds(solver.policy, lower.min(), upper.max())

    # Modified durations are too inexact to divide anything but the small advantages.
    max_immediate_rates = compute_max_rates(model.reward) if duration is model.duration else to_working_scalar(np.inf)
    for iterate in solver.generate_iterates(yield_intermediate=stop_early, on_evaluation=report_iterate):
        upper = np.minimum(iterate.rates + compute_max_rates(iterate.advantage), max_immediate_rates)
        lower, upper = _compute_gain_lower_bound(solver, iterate, duration), upper + abs(upper) * get_roundoff()
        max_gap = tolerance(upper, _compute_absolute_rates(solver.chain))
        if (COMPONENT_TOLERANCE_DIVISOR * abs(upper - lower) <= max_gap).all():
            break
    return lower, upper


def _optimize_bias(solver: PolicyIteration, tolerance: Tolerance) -> Array:
    """Iterate until the values satisfy the optimality equation, and return a lower bound on the policy's rates."""
    model, duration = solver.model, compute_positive_durations(solver.model)
    for iterate in solver.generate_iterates(yield_intermediate=True):
        rate_tolerance = tolerance(iterate.rates, _compute_absolute_rates(solver.chain))
        max_residual = rate_tolerance[model.pair_state] * duration / BIAS_TOLERANCE_DIVISOR
        is_greedy = (iterate.advantage <= max_residual + 2 * iterate.error_bound).all()
        if is_greedy and (iterate.advantage >= -max_residual)[solver.policy].all():
            break
    return _compute_gain_lower_bound(solver, iterate, duration)


def _compute_gain_lower_bound(solver: PolicyIteration, iterate: PolicyIterate, duration: Array) -> Array:
    """Return a lower bound on the policy's rates. A class's true rate is g plus the mean advantage of its pairs."""
    chain = solver.chain
    states = chain.recurrent_states
    pairs = solver.policy[states]
    state_rates = iterate.rates[states] + iterate.advantage[pairs] / duration[pairs]
    min_rates = -compute_group_maxima(-state_rates, chain.class_of[states], chain.class_count)
    lower = min_rates - chain.compute_class_rates(iterate.error_bound[solver.policy])
    return chain.compute_absorption_expectation(lower - 2 * abs(lower) * get_roundoff())


def _add_rounding_up(a: Array, b: Array) -> Array:
    """Return an upper bound on a + b, where each may have been rounded twice."""
    return np.asarray(a + b + (abs(a) + abs(b)) * (4 * get_roundoff()))


def _compute_absolute_rates(chain: MarkovChain) -> Array:
    return chain.compute_rates(abs(chain.model.reward))


def _select_states(model: SparseModel, states: Ints) -> SparseModel:
    """Return the model renumbered to `states`, which must contain the state and next states of every pair."""
    position = np.zeros(model.n_states, np.int64)
    position[states] = np.arange(len(states))
    pair_start = build_row_pointers(np.diff(model.pair_start)[states])
    return replace(model, pair_start=pair_start, next_state=position[model.next_state])
