"""The variation of a log's rows around the empirical model."""

from functools import cached_property

import numpy as np

from rewardrate.common.arrays import Bools, Floats, Ints
from rewardrate.mdp.estimation.counts import EmpiricalMDP


class TargetResiduals:
    """Deviations of the TD target R − rate(S) τ + v(S′) from its mean in each group of rows.

    A group is a pair of `model.mdp`, or a state if `by_state`. `group_state` and `row_counts` have one entry per group.
    The other arrays have one per stratum: `outcome` indexes the outcomes of `model.mdp`, `residual` is the stratum's
    mean deviation, and `variance` is the target's variance within it.
    """

    def __init__(self, model: EmpiricalMDP, rates: Floats, values: Floats, *, by_state: bool = False) -> None:
        mdp, strata = model.mdp, model.counts.strata
        mask = model.transition_mask[strata.transition]
        self.outcome: Ints = (np.cumsum(model.transition_mask) - 1)[strata.transition[mask]]
        self.pair = model.outcome_pair[self.outcome]
        self.state, self.next_state = mdp.pair_state[self.pair], mdp.next_state[self.outcome]
        self.group = self.state if by_state else self.pair
        self.group_state = np.arange(mdp.n_states) if by_state else mdp.pair_state
        self.count = strata.count[mask]
        self.row_counts = self.sum_groups(self.count)

        rate = rates[self.state]
        self.reward = mdp.reward[self.outcome] + strata.reward_offset[mask]
        self.duration = strata.duration_offset[mask] + (1 if mdp.duration is None else mdp.duration[self.outcome])
        self.residual = self.subtract_group_means(self.reward - rate * self.duration + values[self.next_state])
        variance = strata.reward_variance[mask] - 2 * rate * strata.covariance[mask]
        self.variance = np.maximum(variance + rate**2 * strata.duration_variance[mask], 0)

    def sum_groups(self, stratum_values: Floats) -> Floats:
        return np.bincount(self.group, stratum_values).astype(float)

    def subtract_group_means(self, stratum_values: Floats) -> Floats:
        """Shifting by one of each group's values makes the result exactly 0 where those values are equal."""
        shift = np.empty(len(self.row_counts))
        shift[self.group] = stratum_values
        shifted = stratum_values - shift[self.group]
        return np.asarray(shifted - (self.sum_groups(self.count * shifted) / self.row_counts)[self.group])

    @cached_property
    def square_sums(self) -> Floats:
        """Each group's sum of squared deviations."""
        return self.sum_groups(self.count * (self.residual**2 + self.variance))

    def compute_tilt(self, z_scores: Floats | float) -> Floats:
        """Return factors on the strata's probabilities that shift each group's mean by `z_scores` standard errors."""
        norms = np.sqrt(self.square_sums)[self.group]
        standardized = np.divide(self.residual, norms, out=np.zeros(len(norms)), where=norms > 0)
        return np.asarray(np.exp(z_scores * standardized))

    def compute_mean_variances(self, is_pooled: Bools | bool = True) -> Floats:
        """Return the variance of each group's mean.

        A prior of one row, with the variance of the groups in `is_pooled`, keeps it positive if few rows are equal.
        """
        degrees_of_freedom = self.row_counts - 1
        pooled_variance = np.sum(self.square_sums * is_pooled) / max(np.sum(degrees_of_freedom * is_pooled), 1)
        return np.asarray((self.square_sums + pooled_variance) / np.maximum(degrees_of_freedom, 1) / self.row_counts)
