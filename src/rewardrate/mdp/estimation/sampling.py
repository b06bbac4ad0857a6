"""The exact rates of a policy in models that reweight the rows of a log."""

import numpy as np

from rewardrate.common.arrays import Bools, Floats, Ints
from rewardrate.mdp.estimation import batch
from rewardrate.mdp.estimation.residuals import TargetResiduals
from rewardrate.mdp.estimation.unseen import UnseenTransitions
from rewardrate.mdp.results import Evaluation


class ModelSampler:
    """Samples the chain of the policy in `evaluation`, and returns rates as deviations from `evaluation.start_rate`.

    `weights` is the policy's probability of each group of `residuals`, and 0 in the states that it cannot reach.
    """

    def __init__(self, evaluation: Evaluation, residuals: TargetResiduals, weights: Floats) -> None:
        self._evaluation, self._residuals, self._weights = evaluation, residuals, weights
        self._is_reachable: Bools = np.bincount(residuals.group_state, weights) > 0

    def sample_deviations(
        self,
        rng: np.random.Generator,
        sample_count: int,
        tilt: Floats,
        mean_variances: Floats,
        unseen_transitions: UnseenTransitions,
    ) -> Floats:
        """Draw each group's strata from a Dirichlet distribution, and multiply their probabilities by `tilt`."""
        residuals, weights = self._residuals, self._weights
        is_used = weights[residuals.group] > 0
        counts = rng.standard_gamma(residuals.count[is_used], (sample_count, np.count_nonzero(is_used)))

        # Normal noise adds the variance within strata, and corrects the Dirichlet variance, which is low for few rows.
        row_counts = residuals.row_counts
        square_sums = residuals.sum_groups(residuals.count * residuals.residual**2)
        noise_variances = weights**2 * np.maximum(mean_variances - square_sums / (row_counts * (row_counts + 1)), 0)
        noise_std = np.sqrt(np.bincount(residuals.group_state, noise_variances))[self._is_reachable]
        noise = noise_std * rng.normal(size=(sample_count, len(noise_std)))

        source, target, prior_count = unseen_transitions
        source, target = source[self._is_reachable[source]], target[self._is_reachable[source]]
        state_row_counts = np.bincount(residuals.group_state, row_counts * (weights > 0))
        probability = rng.standard_gamma(prior_count, (sample_count, len(source))) / state_row_counts[source]
        return self._compute_deviations(counts * tilt[is_used], noise, (source, target, probability))

    def compute_tilted_deviation(self, tilt: Floats) -> float:
        """Return the deviation of the empirical model with each stratum's probability multiplied by `tilt`."""
        counts = (self._residuals.count * tilt)[self._weights[self._residuals.group] > 0]
        no_states = np.zeros(0, int)
        return float(self._compute_deviations(counts[None], np.zeros(1), (no_states, no_states, np.zeros(0)))[0])

    def _compute_deviations(self, counts: Floats, noise: Floats, added: tuple[Ints, Ints, Floats]) -> Floats:
        """Each model has a row of `counts` by used stratum, of reward `noise` by state, and of `added` transitions."""
        residuals, evaluation = self._residuals, self._evaluation
        strata = np.flatnonzero(self._weights[residuals.group] > 0)
        groups, group_start, group = np.unique(residuals.group[strata], return_index=True, return_inverse=True)
        probability = counts * (self._weights[groups] / np.add.reduceat(counts, group_start, axis=1))[:, group]

        # index[k, s] is state s of model k, in a chain that has the reachable states of every model.
        offsets = np.count_nonzero(self._is_reachable) * np.arange(len(counts))
        index = np.cumsum(self._is_reachable) - 1 + offsets[:, None]
        source, target = index[:, residuals.state[strata]].ravel(), index[:, residuals.next_state[strata]]
        centered_reward = residuals.reward - evaluation.start_rate * residuals.duration
        reward = np.bincount(source, (probability * centered_reward[strata]).ravel()) + noise.ravel()
        duration = np.bincount(source, (probability * residuals.duration[strata]).ravel())

        added_source, added_target, added_probability = added
        discount_rate = batch.DISCOUNT_RATE / duration.mean()
        values = batch.compute_values(
            np.append(source, index[:, added_source]),
            np.append(target, index[:, added_target]),
            np.append(probability, added_probability),
            reward,
            discount_rate * duration,
        )
        return np.asarray(discount_rate * values[index[:, evaluation.mdp.start.argmax()]])
