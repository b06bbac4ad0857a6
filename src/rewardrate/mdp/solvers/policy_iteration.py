"""Policy iteration with error bounds. An action changes only if its improvement exceeds the rounding error."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rewardrate.common.arrays import Array, Ints
from rewardrate.jit.lazy_kernels import lazy_kernel
from rewardrate.mdp.numerics.csr import (
    build_row_pointers,
    compute_group_maxima,
    compute_group_sums,
    counting_sort,
    find_group_argmax,
    select_rows,
)
from rewardrate.mdp.numerics.graphs import compute_distances
from rewardrate.mdp.numerics.markov_chain import MarkovChain
from rewardrate.mdp.numerics.precision import InsufficientPrecisionError, create_vector, get_roundoff, to_working_scalar
from rewardrate.mdp.numerics.sparse_model import SparseModel
from rewardrate.mdp.numerics.structure import route_policy_to_goal
from rewardrate.mdp.numerics.timeout import check_timeout
from rewardrate.mdp.numerics.tolerance import compute_immediate_rates

MAX_REFINEMENT_COUNT = 8
EARLY_STOPPING_ITERATIONS = 8  # approximate stopping rules apply after this many iterations
ROUTING_DISTANCE_THRESHOLD = 100  # steps; see `_create_initial_policy`
STAGNATION_THRESHOLD = 10_000  # an improvement below this many roundoffs of the largest value ends the first refinement
VALUE_ERROR_FACTOR = 64  # the assumed error of a computed value, in roundoffs

Transitions = tuple[Ints, Ints, Ints, Array]  # pair_start, outcome_start, next_state, probability


class ExcessiveFillInError(Exception):
    """A policy is expensive to evaluate by elimination, and `allow_fill_in` is False."""


class PolicyIterate(NamedTuple):
    """The rates g and values v of one iteration.

    For each pair, r − g τ + Σ p (v(s') − v(s)) lies in [advantage − error_bound, advantage].
    """

    rates: Array
    values: Array
    advantage: Array
    error_bound: Array


class PolicyIteration:
    """Improves `policy`, which holds a pair index for each state.

    `component` partitions the states into closed, communicating sets; the policy has one recurrent class in each.
    Without `component`, the initial policy must already have optimal rates, and only its values are improved.
    """

    def __init__(
        self,
        model: SparseModel,
        policy: Ints | None = None,
        component: Ints | None = None,
        *,
        allow_fill_in: bool = True,
    ) -> None:
        self.model, self._component, self._allow_fill_in = model, component, allow_fill_in
        self.iteration_count = 0
        if policy is None:
            policy = _create_initial_policy(model, component)
        self._set_policy(policy, np.ones(model.n_states, bool), None)

    def generate_iterates(
        self,
        *,
        yield_intermediate: bool = False,
        tie_factor: float = 0,
        max_refinement_count: int = MAX_REFINEMENT_COUNT,
        on_evaluation: Callable[[PolicyIterate], None] = lambda iterate: None,
    ) -> Iterator[PolicyIterate]:
        """Iterate to convergence and yield, then refine by repeating that with the advantages as rewards.

        Shaping the rewards by the values preserves the ordering of policies and removes the large terms, so each
        refinement resolves differences that the previous one lost to rounding.

        After EARLY_STOPPING_ITERATIONS, the remaining improvements are often negligible. `yield_intermediate` then
        yields after every evaluation, and improvements up to `tie_factor` times their error bound count as ties.
        """
        model = self.model
        zeros = create_vector(model.n_states)
        iterate = PolicyIterate(zeros, zeros, model.reward, create_vector(model.n_pairs))
        for refinement in range(max_refinement_count):
            base, visited_hashes = iterate, set[int]()
            while True:
                iterate, improvement = self._evaluate_policy(base)
                on_evaluation(iterate)
                policy_hash = hash(self.policy.tobytes())
                has_converged = policy_hash in visited_hashes or not (improvement > 0).any()  # rounding can cycle
                may_stop_early = self.iteration_count > EARLY_STOPPING_ITERATIONS
                if may_stop_early and refinement == 0:
                    # Improvements near the rounding error propagate slowly; the shaped rewards resolve them at once.
                    threshold = STAGNATION_THRESHOLD * get_roundoff() * abs(iterate.values).max()
                    has_converged |= bool(improvement.max() < threshold)
                elif may_stop_early:
                    has_converged |= bool((improvement <= tie_factor * base.error_bound).all())
                if has_converged or (yield_intermediate and may_stop_early):
                    yield iterate
                if has_converged:
                    break
                visited_hashes.add(policy_hash)
                new_policy = self._improve_policy(improvement)
                self._set_policy(new_policy, new_policy != self.policy, self.chain.frequency)
        raise InsufficientPrecisionError(f"policy iteration did not converge in {max_refinement_count} refinements")

    def _evaluate_policy(self, base: PolicyIterate) -> tuple[PolicyIterate, Array]:
        """Return the iterate for the rewards `base.advantage`, and a lower bound on each pair's improvement."""
        check_timeout()
        model = self.model
        rates, values = self.chain.compute_rates_and_relative_values(base.advantage[self.policy])
        advantage, rounding_error = model.compute_advantages(base.advantage, rates, values)
        error_bound = base.error_bound + rounding_error + estimate_advantage_error(model, values)
        error_bound += 2 * get_roundoff() * abs(rates)[model.pair_state] * model.duration
        improvement = advantage - error_bound - (abs(advantage) + error_bound)[self.policy][model.pair_state]
        improvement[self.policy] = to_working_scalar(0)
        iterate = PolicyIterate(
            base.rates + rates, base.values + values, advantage + rounding_error, base.error_bound + 2 * rounding_error
        )
        return iterate, improvement

    def _improve_policy(self, improvement: Array) -> Ints:
        """Return the policy after Gauss-Seidel sweeps that cost about one evaluation, or until no action changes.

        One-step lookahead would need an evaluation for each state of a long chain.
        """
        model = self.model
        is_improvable = np.bincount(model.pair_state[improvement > 0], minlength=model.n_states) > 0
        # States are renumbered by distance to an improvable state, so that a sweep reads memory sequentially.
        order = counting_sort(compute_distances(*model.predecessors, is_improvable) + 1, model.n_states + 1)[1]
        jumps, holding_steps = self._jump_chain
        transitions, pairs = _permute_states(*jumps, order)
        improvement, value_increase = (improvement * holding_steps)[pairs], create_vector(model.n_states)
        policy = transitions[0][:-1] + (self.policy - model.pair_start[:-1])[order]
        min_ratio = 1 + VALUE_ERROR_FACTOR * get_roundoff()
        for _ in range(1 + int(self.chain.estimated_cost / len(model.next_state) / 2)):
            check_timeout()
            previous_policy = policy.copy()
            for is_backward in (False, True):
                _sweep_improvements(*transitions, improvement, is_backward, min_ratio, value_increase, policy)
            if (policy == previous_policy).all():
                break
        new_policy = np.empty_like(self.policy)
        new_policy[order] = pairs[policy]
        return new_policy

    @cached_property
    def _jump_chain(self) -> tuple[Transitions, Array]:
        """The transitions conditional on leaving a state, and the mean steps to leave. Absorbing pairs are retained."""
        model = self.model
        can_leave = model.leaving_probability > 0
        holding_steps = 1 / np.where(can_leave, model.leaving_probability, to_working_scalar(1))
        is_retained = (model.outcome_state != model.next_state) | ~can_leave[model.outcome_pair]
        outcome_pair = model.outcome_pair[is_retained]
        transitions = (
            model.pair_start,
            build_row_pointers(np.bincount(outcome_pair)),
            model.next_state[is_retained],
            model.probability[is_retained] * holding_steps[outcome_pair],
        )
        return transitions, holding_steps

    def _set_policy(self, policy: Ints, is_changed: Array, frequency_estimate: Array | None) -> None:
        self.iteration_count += 1
        chain = MarkovChain(self.model.select_pairs(policy), frequency_estimate)
        self._check_fill_in(chain)
        if self._component is not None and chain.class_count > self._component.max() + 1:
            policy = route_policy_to_goal(self.model, policy, _mask_best_classes(chain, self._component, is_changed))
            chain = MarkovChain(self.model.select_pairs(policy), chain.frequency)
            self._check_fill_in(chain)
        self.policy, self.chain = policy, chain

    def _check_fill_in(self, chain: MarkovChain) -> None:
        if not self._allow_fill_in and chain.has_excessive_fill_in:
            raise ExcessiveFillInError


def estimate_advantage_error(model: SparseModel, values: Array) -> Array:
    """Return the error in each pair's advantage that rounding errors in `values` can cause."""
    magnitude, source, target = abs(values), model.outcome_state, model.next_state
    terms = model.probability * (source != target) * (magnitude[source] + magnitude[target])
    pair_magnitude = compute_group_sums(terms, model.outcome_pair, model.n_pairs)
    return np.asarray(VALUE_ERROR_FACTOR * get_roundoff() * pair_magnitude)


def _create_initial_policy(model: SparseModel, component: Ints | None) -> Ints:
    """Return the greedy policy for r / τ, routed to each component's maximum if some state is far from that.

    On long chains, the value of a distant high-reward state would otherwise need many policy evaluations to propagate.
    """
    immediate_rates = compute_immediate_rates(model.reward, model.duration)
    policy = find_group_argmax(immediate_rates, model.pair_state, model.n_states)
    if component is None or model.n_states <= ROUTING_DISTANCE_THRESHOLD:
        return policy
    greedy_rates = immediate_rates[policy]
    is_goal = greedy_rates == compute_group_maxima(greedy_rates, component, component.max() + 1)[component]
    if compute_distances(*model.predecessors, is_goal).max() > ROUTING_DISTANCE_THRESHOLD:
        return route_policy_to_goal(model, policy, is_goal)
    return policy


def _mask_best_classes(chain: MarkovChain, component: Ints, is_changed: Array) -> Array:
    """Return the mask of the states in each component's best recurrent class.

    A class with a changed action has a higher rate than the previous class, even if rounding hides the difference.
    """
    states, class_of = chain.recurrent_states, chain.class_of[chain.recurrent_states]
    is_new = np.bincount(class_of[is_changed[states]], minlength=chain.class_count) > 0
    score = np.where(is_new, chain.compute_class_rates(chain.model.reward), to_working_scalar(-np.inf))
    best_class = class_of[find_group_argmax(score[class_of], component[states], component.max() + 1)]
    return np.asarray(chain.class_of == best_class[component])


def _permute_states(
    pair_start: Ints, outcome_start: Ints, next_state: Ints, probability: Array, order: Ints
) -> tuple[Transitions, Ints]:
    """Return the transitions with state `order[i]` renumbered as i, and the original index of each pair."""
    pair_start, pairs = select_rows(pair_start, order)
    outcome_start, outcomes = select_rows(outcome_start, pairs)
    position = np.empty(len(order), np.uint32)  # unsigned indices skip Numba's check for negative indices
    position[order] = np.arange(len(order))
    indices = pair_start.astype(np.uint32), outcome_start.astype(np.uint32), position[next_state[outcomes]]
    return (*indices, probability[outcomes]), pairs


@lazy_kernel
def _sweep_improvements(
    pair_start: Ints, outcome_start: Ints, next_state: Ints, probability: Array,
    improvement: Array, is_backward: bool, min_ratio: float, value_increase: Array, policy: Ints,
) -> None:  # fmt: skip
    """Propagate `value_increase` to predecessors, in place. It never decreases, so `policy` never gets worse."""
    for index in range(len(value_increase)):
        state = len(value_increase) - 1 - index if is_backward else index
        best_increase, best_pair = value_increase[state], policy[state]
        for pair in range(pair_start[state], pair_start[state + 1]):
            increase = improvement[pair]
            for outcome in range(outcome_start[pair], outcome_start[pair + 1]):
                increase += probability[outcome] * value_increase[next_state[outcome]]
            if increase > best_increase * min_ratio:
                best_increase, best_pair = increase, pair
        value_increase[state], policy[state] = best_increase, best_pair
