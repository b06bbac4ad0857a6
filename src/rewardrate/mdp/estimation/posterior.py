"""The posterior distribution of a policy's rate, by the Bayesian bootstrap. The equations are in docs/logs.md."""

import math

import numpy as np
from scipy import special

from rewardrate.common.arrays import Floats, dot_product
from rewardrate.mdp.estimation import unseen
from rewardrate.mdp.estimation.counts import EmpiricalMDP
from rewardrate.mdp.estimation.residuals import TargetResiduals
from rewardrate.mdp.estimation.sampling import ModelSampler
from rewardrate.mdp.estimation.selection_bias import SelectionBias
from rewardrate.mdp.numerics.graphs import build_adjacency, compute_distances
from rewardrate.mdp.numerics.markov_chain import MarkovChain
from rewardrate.mdp.numerics.sparse_model import SparseModel
from rewardrate.mdp.results import Evaluation

MIN_SAMPLE_COUNT, MAX_SAMPLE_COUNT = 200, 1000
SAMPLING_BUDGET = 2e6  # samples × `MarkovChain.estimated_cost`, about 0.02 s; sets the count between those bounds
MAX_EXACT_STRATUM_COUNT, MAX_EXACT_COST = 10_000, 2e5  # of one sample; costlier chains are linearized
LINEARIZED_STRATUM_COUNT = 200  # the most influential strata are sampled, and the sum of the rest is normal
MIN_TAIL_SAMPLE_COUNT = 4  # quantiles with fewer samples beyond them are extrapolated along an exponential tail
ROUNDING_TOLERANCE = 1e-10  # residuals below this fraction of the rewards' range are rounding errors
TILT_SCALE = 1.5  # multiplies each pair's selection bias, which the perturbations underestimate


class RatePosterior:
    """The uncertainty of the rate in `evaluation`, which has the reward objective, given the rows of `model`.

    Results are deviations from the empirical rate minus `bias.mean`. With `by_state`, the policy is the log's own, so
    its action frequencies are uncertain too.
    """

    def __init__(self, model: EmpiricalMDP, evaluation: Evaluation, bias: SelectionBias, *, by_state: bool) -> None:
        mdp = model.mdp
        self._model, self._evaluation, self._bias = model, evaluation, bias
        self._residuals = residuals = TargetResiduals(model, evaluation.rates, evaluation.values, by_state=by_state)
        self._unseen_transitions = unseen.find_unseen_transitions(model, evaluation.weights)
        self._chain = MarkovChain(SparseModel.from_mdp(mdp).apply_policy(evaluation.weights))

        is_taken = evaluation.weights[residuals.pair] > 0
        source = np.append(residuals.state[is_taken], self._unseen_transitions.source)
        target = np.append(residuals.next_state[is_taken], self._unseen_transitions.target)
        is_reachable = compute_distances(*build_adjacency(source, target, mdp.n_states), mdp.start > 0) >= 0
        weights = np.where(is_reachable[residuals.group_state], 1.0 if by_state else evaluation.weights, 0)
        self._is_used = weights > 0
        self._mean_variances = residuals.compute_mean_variances(self._is_used)
        # The rate's derivatives with respect to each group's mean TD target, and to its mean rate of the next state.
        self._frequencies = weights * self._compute_state_frequencies()[residuals.group_state]
        self._visit_counts = weights * self._count_transient_visits()[residuals.group_state]

        self._sample_count = self._count_exact_samples(int(np.count_nonzero(is_taken)))
        self._sampler = ModelSampler(evaluation, residuals, weights)
        # The tilt undoes the selection bias of each pair. Its first-order effect is already in `bias.mean`.
        z_scores = 0.0 if bias.z_scores is None else TILT_SCALE * bias.z_scores[model.states][residuals.state]
        self._tilt = residuals.compute_tilt(-z_scores)
        tilted_counts = residuals.count * self._tilt
        shifts = residuals.sum_groups(tilted_counts * residuals.residual) / residuals.sum_groups(tilted_counts)
        self._first_order_tilt_effect = dot_product(self._frequencies, shifts)

    def compute_nonlinear_bias(self) -> float:
        """Return the selection bias beyond first order, which compounds along a slowly mixing chain."""
        if not self._sample_count or self._bias.mean == 0:
            return 0
        return max(self._first_order_tilt_effect - self._sampler.compute_tilted_deviation(self._tilt), 0)

    def compute_margins(self, confidence: float) -> tuple[float, float]:
        """Return the lower and upper margins of the interval."""
        if self._residuals.row_counts[self._is_used].max() == 1:
            return math.inf, math.inf
        rng = np.random.default_rng(0)
        deviations = self._sample_exact(rng) if self._sample_count else self._sample_linearized(rng)
        tail = (1 - confidence) / 2
        deviations *= self._compute_student_factor(tail)
        deviations += math.sqrt(self._bias.variance) * special.ndtri(_sample_stratified(rng, len(deviations)))
        unseen_counts = special.gammaincinv(unseen.PRIOR_COUNT, _sample_stratified(rng, len(deviations)))
        effects = [self._compute_unseen_effect(direction) for direction in (-1, 1)]
        row_influence = (self._frequencies / (self._residuals.row_counts + 1)).max()
        default_effect = row_influence * unseen.compute_reward_scale(self._residuals)
        if max(effects) <= ROUNDING_TOLERANCE * default_effect:
            effects = [default_effect] * 2
        sampled_tail = max(tail, MIN_TAIL_SAMPLE_COUNT / len(deviations))

        def compute_margin(direction: int, effect: float) -> float:
            samples = direction * deviations, direction * deviations + unseen_counts * effect
            seen_margin, margin = np.quantile(samples, 1 - sampled_tail, axis=1, method="weibull").clip(min=0)
            # The effect of unseen rows is linear, so it can overshoot every rate that the rewards allow.
            limit = unseen.compute_rate_limit(self._residuals, direction) - direction * self._evaluation.start_rate
            return float(max(seen_margin, min(margin, limit))) * math.log(tail) / math.log(sampled_tail)

        return compute_margin(-1, effects[0]), compute_margin(1, effects[1])

    def _compute_student_factor(self, tail: float) -> float:
        """Return the ratio of Student's quantile to the normal one, with Satterthwaite's degrees of freedom."""
        variances = self._frequencies**2 * self._mean_variances
        if not variances.any():
            return 1
        degrees_of_freedom = 1 / ((variances / variances.sum()) ** 2 / self._residuals.row_counts).sum()
        return float(special.stdtrit(degrees_of_freedom, tail) / special.ndtri(tail))

    def _compute_unseen_effect(self, direction: int) -> float:
        """Return the largest change of the rate in `direction` that one more row of any group could cause."""
        residuals = self._residuals
        sizes = unseen.compute_unseen_residuals(residuals, self._is_used, direction)[residuals.group_state]
        rate_changes = unseen.compute_unseen_rate_changes(self._model, self._evaluation, direction)
        rate_changes = rate_changes[residuals.group_state]
        effects = self._frequencies * sizes + self._visit_counts * rate_changes
        return float((effects / (residuals.row_counts + 1)).max())

    def _count_exact_samples(self, stratum_count: int) -> int:
        """Return the number of models to sample and solve, or 0 if they are too large."""
        if stratum_count > MAX_EXACT_STRATUM_COUNT or self._chain.has_excessive_fill_in:
            return 0
        cost = self._chain.estimated_cost + 1
        return int(np.clip(SAMPLING_BUDGET / cost, MIN_SAMPLE_COUNT, MAX_SAMPLE_COUNT)) if cost <= MAX_EXACT_COST else 0

    def _sample_exact(self, rng: np.random.Generator) -> Floats:
        deviations = self._sampler.sample_deviations(
            rng, self._sample_count, self._tilt, self._mean_variances, self._unseen_transitions
        )
        return deviations - self._first_order_tilt_effect

    def _sample_linearized(self, rng: np.random.Generator) -> Floats:
        residuals, group = self._residuals, self._residuals.group
        rate_residual = residuals.subtract_group_means(self._evaluation.rates[residuals.next_state])
        target_influence = (self._frequencies / residuals.row_counts)[group] * residuals.residual
        absorption_influence = (self._visit_counts / residuals.row_counts)[group] * rate_residual
        variance = dot_product(self._frequencies**2, self._mean_variances)
        variance += dot_product(residuals.count, absorption_influence**2)

        influence = target_influence + absorption_influence
        sampled_count = min(LINEARIZED_STRATUM_COUNT, len(influence))
        sampled = np.argpartition(-abs(influence), sampled_count - 1)[:sampled_count]
        counts, influence = residuals.count[sampled], influence[sampled]
        deviations = ((rng.standard_gamma(counts, (MAX_SAMPLE_COUNT, sampled_count)) - counts) * influence).sum(axis=1)
        remaining_std = math.sqrt(max(variance - dot_product(counts, influence**2), 0))
        return np.asarray(deviations + remaining_std * special.ndtri(_sample_stratified(rng, MAX_SAMPLE_COUNT)))

    def _compute_state_frequencies(self) -> Floats:
        """Return the long-run number of visits to each state per unit of time."""
        evaluation, sojourn_times = self._evaluation, self._chain.model.duration
        if sojourn_times.all():
            return np.asarray(evaluation.stationary / sojourn_times)
        class_probabilities = np.bincount(evaluation.class_of + 1, evaluation.stationary)
        return np.asarray(self._chain.frequency * class_probabilities[evaluation.class_of + 1])

    def _count_transient_visits(self) -> Floats:
        """Return the expected number of visits to each state before absorption, or 0 if all rates are equal."""
        evaluation = self._evaluation
        if evaluation.rate is not None:
            return np.zeros(len(evaluation.rates))
        return np.asarray(self._chain.compute_visit_counts(evaluation.mdp.start) * (evaluation.class_of < 0))


def _sample_stratified(rng: np.random.Generator, count: int) -> Floats:
    """Return evenly spaced uniform samples, which keep the fixed seed from widening or narrowing every interval."""
    return (rng.permutation(count) + 0.5) / count
