"""Pessimistic policy selection in an empirical model."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from rewardrate.common.arrays import Array, Bools, Floats, Ints
from rewardrate.mdp.estimation import batch
from rewardrate.mdp.estimation.counts import EmpiricalMDP
from rewardrate.mdp.estimation.coverage import compute_closed_set_threshold, find_undersampled_closed_sets
from rewardrate.mdp.estimation.residuals import TargetResiduals
from rewardrate.mdp.model import MDP
from rewardrate.mdp.results import Solution
from rewardrate.mdp.solver import solve

MIN_ROW_COUNT = 5  # a pair with fewer rows is rare, unless no action of its state has more
PENALTY_SCALE = 1.0  # standard errors subtracted from each pair's reward
MIN_PROBABILITY_FACTOR = 0.1  # keeps the probability of each observed outcome positive under a perturbation
MAX_BATCH_STATE_COUNT, MAX_BATCH_OUTCOME_COUNT = 200, 50_000  # larger models are faster to solve one at a time


class PessimisticPolicy:
    """The optimal policy of an empirical model after each pair is penalized by its standard error.

    `pairs` and `unpenalized_pairs` have the index of each state's optimal pair in `model.mdp`, with and without the
    penalty. `weights` is the probability of each pair, and `is_rare` marks the pairs with too few rows.
    """

    def __init__(self, model: EmpiricalMDP) -> None:
        self.model, mdp = model, model.mdp
        max_row_counts = np.maximum.reduceat(model.row_counts, mdp.pair_start[:-1])
        self.is_rare = model.row_counts < np.minimum(max_row_counts, MIN_ROW_COUNT)[mdp.pair_state]
        self._nominal_solution = solution = solve(_make_pairs_dominated(mdp, self.is_rare))
        self._standard_errors = np.sqrt(
            TargetResiduals(model, solution.rates, solution.values).compute_mean_variances()
        )
        self.is_uncertain = solution.rate is None or self._standard_errors.any()
        self.unpenalized_pairs = _get_pairs(solution)
        self.pairs = _get_pairs(solve(self._perturb_model(np.full(mdp.n_pairs, -PENALTY_SCALE))))
        self.weights = np.bincount(self.pairs, minlength=mdp.n_pairs).astype(float)

    def solve_perturbed(self, z_scores: Floats, is_allowed: Bools) -> tuple[Floats, Sequence[Ints]]:
        """Return the optimal rate and pairs, among those in `is_allowed`, for each row of `z_scores`."""
        mdp, allowed_pairs = self.model.mdp, np.flatnonzero(is_allowed)
        variants = (self._perturb_model(row) for row in z_scores)
        if not is_allowed.all():
            variants = (variant.select_pairs(is_allowed) for variant in variants)
        if mdp.n_states <= MAX_BATCH_STATE_COUNT and len(mdp.reward) <= MAX_BATCH_OUTCOME_COUNT:
            initial_policy = np.searchsorted(allowed_pairs, self.pairs)
            rates, pairs = batch.solve_variants(list(variants), initial_policy, self._nominal_solution.start_rate)
            return rates, list(allowed_pairs[pairs])
        results = [(solution.start_rate, allowed_pairs[_get_pairs(solution)]) for solution in map(solve, variants)]
        return np.array([rate for rate, _ in results]), [pairs for _, pairs in results]

    def find_unsupported_pairs(self, policies: Iterable[Ints]) -> Bools:
        """Return the mask of pairs that keep one of `policies` in an undersampled closed set with a known exit."""
        model, counts, mdp = self.model, self.model.counts, self.model.mdp
        is_unsupported = np.zeros(mdp.n_pairs, bool)
        # Only pairs with few rows can form such a set, so the others are left out of the search.
        is_undersampled_pair = model.row_counts < compute_closed_set_threshold(counts)
        for pairs in {pairs.tobytes(): pairs for pairs in policies if is_undersampled_pair[pairs].any()}.values():
            is_taken = np.bincount(pairs, minlength=mdp.n_pairs) > 0
            policy_mask = model.select_transitions(is_taken & is_undersampled_pair)
            component, is_undersampled = find_undersampled_closed_sets(counts, policy_mask)
            component = component[model.states]
            if (is_closed := is_undersampled[component] & is_undersampled_pair[pairs]).any():
                source = mdp.pair_state[model.outcome_pair]
                has_exit = np.bincount(source, component[source] != component[mdp.next_state]) > 0
                is_unsupported[pairs[is_closed & has_exit]] = True
        return is_unsupported

    def _perturb_model(self, z_scores: Floats) -> MDP:
        """Return the model with each pair improved by `z_scores` standard errors."""
        mdp, rates = self._nominal_solution.mdp, self._nominal_solution.rates
        mdp = replace(mdp, reward=mdp.reward + _repeat_per_outcome(mdp, z_scores * self._standard_errors))
        if self._nominal_solution.rate is None:  # the rate differs by state, so the next state's rate is uncertain too
            mdp = _tilt_probabilities(mdp, rates, z_scores / np.sqrt(self.model.row_counts))
        return mdp


def _get_pairs(solution: Solution) -> Ints:
    return np.flatnonzero(solution.mdp.pair_action == solution.actions[solution.mdp.pair_state])


def _repeat_per_outcome(mdp: MDP, pair_values: Array) -> Array:
    return np.repeat(pair_values, np.diff(mdp.outcome_start))


def _tilt_probabilities(mdp: MDP, state_values: Floats, z_scores: Floats) -> MDP:
    """Return the model with each pair's mean of `state_values[S′]` shifted by `z_scores` standard deviations."""

    def compute_mean(outcome_values: Floats) -> Floats:
        return _repeat_per_outcome(mdp, np.add.reduceat(mdp.probability * outcome_values, mdp.outcome_start[:-1]))

    deviations = state_values[mdp.next_state] - compute_mean(state_values[mdp.next_state])
    std = np.sqrt(compute_mean(deviations**2))
    standardized = np.divide(deviations, std, out=np.zeros(len(deviations)), where=std > 0)
    factor = np.maximum(1 + _repeat_per_outcome(mdp, z_scores) * standardized, MIN_PROBABILITY_FACTOR)
    return replace(mdp, probability=mdp.probability * factor / compute_mean(factor))


def _make_pairs_dominated(mdp: MDP, pair_mask: Bools) -> MDP:
    """Return the model with these pairs' rewards below all others, so that only their next states can favor them."""
    durations, max_duration = mdp.expected_duration, mdp.expected_duration.max()
    pair_rates = mdp.expected_reward / np.maximum(durations, durations[durations > 0].min())
    outcome_mask = _repeat_per_outcome(mdp, pair_mask)
    reward = np.where(outcome_mask, (pair_rates.min() - (np.ptp(pair_rates) or 1)) * max_duration, mdp.reward)
    duration = None if mdp.duration is None else np.where(outcome_mask, max_duration, mdp.duration)
    return replace(mdp, reward=reward, duration=duration)
