"""The long-run behavior of a Markov chain: recurrent classes, rates (gain) and differential values (bias)."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from rewardrate.common.arrays import Array, Bools, Ints
from rewardrate.mdp.numerics.csr import compute_group_sums, find_group_argmax
from rewardrate.mdp.numerics.graphs import compute_reachable_maxima, find_closed_components, find_strong_components
from rewardrate.mdp.numerics.gth_sparse import GTHSolver
from rewardrate.mdp.numerics.krylov import KrylovSolver, estimate_frequencies, find_cluster_representatives
from rewardrate.mdp.numerics.nested_dissection import EliminationPlan, plan_elimination
from rewardrate.mdp.numerics.precision import (
    InsufficientPrecisionError,
    compute_common_offset,
    create_vector,
    get_decimal_digits,
    get_roundoff,
    to_working_scalar,
)
from rewardrate.mdp.numerics.sparse_model import SparseModel
from rewardrate.mdp.numerics.timeout import SolverError, check_timeout

MIN_EXIT_PROBABILITY = 1e-200  # added to every state in float64, so that no expected hitting time overflows
MAX_LOST_PROBABILITY = 1e-20  # the total of those exits before a root is reached
VALUE_TOLERANCE_DIVISOR = 10**6  # rounding error may be (max |value| + max |reward|) / this
MIN_VALUE_TO_CORRECTION_RATIO = 1000  # a relatively larger correction only reflects the rounding of large values
MAX_VISITS_PER_RETURN = 1000  # a root is replaced if another state is visited more often between returns to it
MAX_ROOT_REPLACEMENTS = 8
MAX_DECIMAL_FACTOR_ENTRIES = 10_000_000

# Elimination is preferred to iteration while its multiplication count is at most one of these.
ELIMINATION_COST_LIMIT = 1e8
ELIMINATION_COST_LIMIT_PER_TRANSITION = 1000
PLANAR_COST_FACTOR = 100  # times states ** 1.5, the cost of a plane grid, on which iteration converges most slowly
ELIMINATION_COST_LIMIT_PER_CLUSTER = 2500  # also per transition, as iteration solves once for each cluster
MAX_PLANNED_OUTCOMES = 20_000_000  # above this, the memory for an elimination plan is spent only if iteration fails

# The cost of an evaluation, where the unit is one transition of a value-iteration sweep.
EVALUATION_COST_PER_TRANSITION = 50
MULTIPLICATIONS_PER_COST_UNIT = 16


class MarkovChain:
    """A model with one pair per state. Sums run until the first visit to a *root*, one state in each recurrent class.

    `frequency_estimate` selects the initial roots, since frequently visited roots give the most accurate results.
    """

    def __init__(self, model: SparseModel, frequency_estimate: Array | None = None) -> None:
        self.model = model
        self._component = find_strong_components(model.outcome_start, model.next_state)
        is_closed = find_closed_components(model.outcome_start, model.next_state, self._component)
        self.class_count = int(is_closed.sum())
        self.class_of: Ints = np.where(is_closed, np.cumsum(is_closed) - 1, -1)[self._component]  # −1 if transient
        self.recurrent_states = np.flatnonzero(self.class_of >= 0)
        self._frequency_estimate = frequency_estimate
        self._solver: GTHSolver | KrylovSolver | None = None
        self._plan: EliminationPlan | None = None
        self._hitting_time: Any = None

    @cached_property
    def frequency(self) -> Array:
        """The visits to each state per unit of time, within its class."""
        visits = self._compute_visits_per_return()
        for _ in range(MAX_ROOT_REPLACEMENTS):
            if visits.max() <= MAX_VISITS_PER_RETURN:
                break
            self._roots, self._solver = self._find_class_argmax(visits), None
            visits = self._compute_visits_per_return()
        return_time = self._compute_class_sums(visits * self.model.duration)
        return visits / return_time[self.class_of]

    @cached_property
    def has_excessive_fill_in(self) -> bool:
        """Whether elimination is expensive enough that iteration should be tried first."""
        if len(self.model.next_state) > MAX_PLANNED_OUTCOMES:
            return True
        cost_limit = max(
            ELIMINATION_COST_LIMIT,
            ELIMINATION_COST_LIMIT_PER_TRANSITION * len(self._transitions[0]),
            PLANAR_COST_FACTOR * self.model.n_states**1.5,
        )
        return self._find_plan(cost_limit) is None

    @property
    def estimated_cost(self) -> float:
        """The number of transitions that a sweep could process in the time of one evaluation."""
        cost = EVALUATION_COST_PER_TRANSITION * len(self._transitions[0])
        if self.has_excessive_fill_in or self._plan is None:
            return cost
        return cost + self._plan.multiplication_count / MULTIPLICATIONS_PER_COST_UNIT

    def compute_class_rates(self, reward: Array) -> Array:
        """Return the reward per unit of time in each class, with one step of iterative refinement."""
        rates = self._compute_class_sums(self.frequency * reward)
        residual = reward - rates[self.class_of] * self.model.duration
        return rates + self._compute_class_sums(self.frequency * residual)

    def compute_absorption_expectation(self, class_values: Array) -> Array:
        """Return, from each state, the expectation of `class_values` over the class that absorbs the chain."""
        if class_values.min() == class_values.max() or len(self.recurrent_states) == self.model.n_states:
            return class_values[self.class_of]
        offset = compute_common_offset(class_values)
        b = create_vector(self.model.n_states)
        b[self._roots] = class_values - offset
        expectation = offset + self._call_solver(lambda solver: solver.solve(b))
        # Clipping makes the result exact where all reachable classes have the same value.
        minima, maxima = -self._compute_reachable_maxima(-class_values), self._compute_reachable_maxima(class_values)
        return np.asarray(np.clip(expectation, minima, maxima))

    def compute_rates(self, reward: Array) -> Array:
        """Return the reward per unit of time from each state."""
        return self.compute_absorption_expectation(self.compute_class_rates(reward))

    def compute_rates_and_relative_values(self, reward: Array) -> tuple[Array, Array]:
        """Return each state's rate, and its value relative to the roots."""
        rates = self.compute_rates(reward)
        return rates, self._sum_until_root(reward - rates * self.model.duration)

    def compute_gain_and_bias(self) -> tuple[Array, Array]:
        """Return the rates and differential values of `model.reward`, refined once, with d·v = 0 in each class."""
        model = self.model
        # The rounding error of a reward offset would accumulate over long transients.
        offset = compute_common_offset(self.compute_class_rates(model.reward))
        reward = model.reward - offset * model.duration
        rates, values = self.compute_rates_and_relative_values(reward)
        self._check_precision(reward, rates, values)
        residual, _ = model.compute_advantages(reward, rates, values)
        rate_correction, value_correction = self.compute_rates_and_relative_values(residual)
        if abs(value_correction).max() * MIN_VALUE_TO_CORRECTION_RATIO <= abs(values).max():
            values = values + value_correction
            if not isinstance(self._solver, GTHSolver):  # elimination already gives rates to full precision
                rates = rates + rate_correction
        mean_values = self._compute_class_sums(self.frequency * (values * model.duration))
        return offset + rates, values - self.compute_absorption_expectation(mean_values)

    def compute_frequencies(self, start: Array) -> Array:
        """Return the long-run visits to each state per unit of time, from the initial distribution `start`."""
        frequency = self.frequency
        if isinstance(self._solver, GTHSolver):
            self._compute_max_hitting_time()
        if self.class_count == 1:
            return frequency
        absorption = self.compute_visit_counts(start)[self._roots]
        return np.asarray(frequency * (absorption / absorption.sum())[self.class_of])

    def compute_visit_counts(self, inflow: Array) -> Array:
        """Return the expected visits to each state until a root is reached. For a transient state, that is all."""
        return self._call_solver(lambda solver: solver.solve_transposed(inflow))

    def _check_precision(self, reward: Array, rates: Array, values: Array) -> None:
        """Check the rounding error accumulated until a root."""
        hitting_time = self._compute_max_hitting_time()
        magnitudes = abs(reward) + abs(rates) * self.model.duration
        tolerance = (abs(values).max() + abs(reward).max()) / VALUE_TOLERANCE_DIVISOR
        error = hitting_time * magnitudes.max() * get_roundoff()
        if not error <= tolerance:  # use a tighter bound, as the largest magnitude may occur rarely
            error = self._sum_until_root(magnitudes).max() * get_roundoff()
        if not error <= tolerance < np.inf:
            raise InsufficientPrecisionError(
                f"expected hitting time {hitting_time:.3g} gives rounding error {error:.3g}; "
                f"tolerance is {tolerance:.3g}"
            )

    def _compute_max_hitting_time(self) -> Any:
        """Return the most expected steps to a root, after checking the probability lost to MIN_EXIT_PROBABILITY."""
        if self._hitting_time is None:
            self._hitting_time = self._sum_until_root(create_vector(self.model.n_states, 1)).max()
        if get_decimal_digits() is None and not self._hitting_time * MIN_EXIT_PROBABILITY < MAX_LOST_PROBABILITY:
            raise InsufficientPrecisionError(f"expected hitting time {self._hitting_time:.3g} is too large for float64")
        return self._hitting_time

    def _compute_class_sums(self, values: Array) -> Array:
        states = self.recurrent_states
        return compute_group_sums(values[states], self.class_of[states], self.class_count)

    def _find_class_argmax(self, values: Array) -> Ints:
        states = self.recurrent_states
        return states[find_group_argmax(values[states], self.class_of[states], self.class_count)]

    def _compute_reachable_maxima(self, class_values: Array) -> Array:
        component_values = create_vector(self._component.max() + 1, -np.inf)
        component_values[self._component[self._roots]] = class_values
        return compute_reachable_maxima(*self._transitions[:2], self._component, component_values)

    def _sum_until_root(self, values: Array) -> Array:
        b = values.copy()
        b[self._roots] = to_working_scalar(0)
        return self._call_solver(lambda solver: solver.solve(b))

    def _compute_visits_per_return(self) -> Array:
        _, target, probability = self._transitions
        is_from_root = self._mask_root_transitions()
        inflow = compute_group_sums(probability[is_from_root], target[is_from_root], self.model.n_states)
        visits = self.compute_visit_counts(inflow)
        visits[self._roots] = to_working_scalar(1)
        return visits

    def _mask_root_transitions(self) -> Bools:
        is_root = np.zeros(self.model.n_states, bool)
        is_root[self._roots] = True
        return np.asarray(is_root[self._transitions[0]])

    @cached_property
    def _transitions(self) -> tuple[Ints, Ints, Array]:
        """The source, target and probability of each transition to a different state."""
        model = self.model
        is_leaving = model.outcome_state != model.next_state
        return model.outcome_state[is_leaving], model.next_state[is_leaving], model.probability[is_leaving]

    @cached_property
    def _roots(self) -> Ints:
        estimate = self._frequency_estimate
        # Elimination can start from any root, but iteration does not converge with one that is rarely visited.
        if self._prefers_iteration and len(self.recurrent_states) > self.class_count:
            estimate = estimate_frequencies(*self._transitions, self.class_of >= 0)
        return self._find_class_argmax(create_vector(self.model.n_states) if estimate is None else estimate)

    @property
    def _prefers_iteration(self) -> bool:
        return get_decimal_digits() is None and self.has_excessive_fill_in

    def _find_plan(self, cost_limit: float) -> EliminationPlan | None:
        """Return the elimination plan if it fits in memory and takes at most `cost_limit` multiplications."""
        if self._plan is None:
            source, target, _ = self._transitions
            is_internal = self._component[source] == self._component[target]
            self._plan = plan_elimination(source[is_internal], target[is_internal], self._component, float(cost_limit))
        return self._plan if self._plan is not None and self._plan.multiplication_count <= cost_limit else None

    def _call_solver(self, operation: Callable[[GTHSolver | KrylovSolver], Array]) -> Array:
        """Apply `operation` to the iterative solver if that is cheaper and converges, else to the direct solver."""
        if isinstance(self._solver, GTHSolver):
            return operation(self._solver)
        if self._prefers_iteration:
            try:
                self._solver = self._solver or self._create_solver(allow_iterative=True)
                return operation(self._solver)
            except SolverError:
                check_timeout()
                if self._find_plan(np.inf) is None:
                    raise
        self._solver = self._create_solver(allow_iterative=False)
        return operation(self._solver)

    def _create_solver(self, *, allow_iterative: bool) -> GTHSolver | KrylovSolver:
        """Return a solver for the chain stopped at its roots."""
        digit_count = get_decimal_digits()
        exit_probability = create_vector(self.model.n_states, MIN_EXIT_PROBABILITY if digit_count is None else 0)
        exit_probability[self._roots] = to_working_scalar(1)
        is_retained = ~self._mask_root_transitions()
        source, target, probability = self._transitions
        source, target, probability = source[is_retained], target[is_retained], probability[is_retained]
        if allow_iterative:
            representatives = find_cluster_representatives(source, target, probability, exit_probability)
            cost_limit = ELIMINATION_COST_LIMIT_PER_CLUSTER * len(representatives) * len(source)
            if not cost_limit or self._find_plan(cost_limit) is None:
                return KrylovSolver(source, target, probability, exit_probability, representatives)
        plan = self._find_plan(np.inf)
        if plan is None or (digit_count and plan.panel_start[-1] > MAX_DECIMAL_FACTOR_ENTRIES):
            raise SolverError(
                f"the model needs {digit_count} digits, and its factors exceed the limit of "
                f"{MAX_DECIMAL_FACTOR_ENTRIES:,} entries for decimal arithmetic"
            )
        return GTHSolver(plan, self._component, source, target, probability, exit_probability)
