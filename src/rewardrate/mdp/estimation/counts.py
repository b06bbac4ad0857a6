"""Sufficient statistics of a log, and the empirical model that they define."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from rewardrate.common.arrays import Bools, Floats, Ints
from rewardrate.mdp.io.log_table import Log
from rewardrate.mdp.model import MDP

TAIL_Z_SCORE = 2.5  # standard deviations from its transition's mean beyond which a row is in a tail stratum


@dataclass(frozen=True)
class Strata:
    """Each transition's rows, split into the bulk and the tails of their rewards and durations.

    A rare large reward thus remains a separate outcome. Each array has one entry per stratum, sorted by `transition`:
    the row count, the mean offsets from the transition's means, and the (co)variances within the stratum.
    """

    transition: Ints
    count: Floats
    reward_offset: Floats
    duration_offset: Floats
    reward_variance: Floats
    duration_variance: Floats
    covariance: Floats


class TransitionCounts:
    """The distinct transitions (state, action, next state) of a log, sorted. Rows are weighted by `log.count`.

    `state`, `pair`, `next_state`, `count` and the means `reward` and `duration` have one entry per transition.
    `pair_state` and `pair_action` have one per logged pair, and `row_transition` has one per row of `log`.
    """

    def __init__(self, log: Log) -> None:
        if log.count is not None:
            log = log.select_rows(log.count > 0)
        self.log, self.n_states = log, len(log.states)
        row_pair, pair_keys = pd.factorize(log.state.astype(np.int64) * len(log.actions) + log.action, sort=True)
        self.row_transition, transition_keys = pd.factorize(row_pair * self.n_states + log.next_state, sort=True)
        self.pair_state, self.pair_action = np.divmod(pair_keys, len(log.actions))
        self.pair, self.next_state = np.divmod(transition_keys, self.n_states)
        self.state = self.pair_state[self.pair]
        self.count = np.bincount(self.row_transition, log.count).astype(float)
        self.total_count = int(self.count.sum())
        self.reward = self._compute_means(log.reward)
        self.duration = None if log.duration is None else self._compute_means(log.duration)

    def count_pair_rows(self, transition_mask: Bools) -> Floats:
        """Return each pair's number of rows among the transitions in `transition_mask`."""
        return np.bincount(self.pair, self.count * transition_mask).astype(float)

    def list_first_states(self, row_count: int) -> list[int]:
        """Return the distinct states of the first `row_count` rows, in order."""
        if self.log.count is not None:
            row_count = int(np.searchsorted(np.cumsum(self.log.count), row_count)) + 1
        return list(dict.fromkeys(self.log.state[:row_count].tolist()))

    @cached_property
    def strata(self) -> Strata:
        log, transition = self.log, self.row_transition
        reward = log.reward - self.reward[transition]
        duration = None if log.duration is None or self.duration is None else log.duration - self.duration[transition]
        keys, key_count = transition, 1
        for deviations in (reward,) if duration is None else (reward, duration):
            limit = TAIL_Z_SCORE * np.sqrt(self._sum_rows(transition, deviations**2) / self.count)[transition]
            keys, key_count = 3 * keys + (deviations >= -limit) + (deviations > limit), 3 * key_count
        key_row_counts = np.bincount(keys, log.count)
        used_keys = np.flatnonzero(key_row_counts)
        count = key_row_counts[used_keys].astype(float)

        def compute_means(row_values: Floats) -> Floats:
            return np.asarray(self._sum_rows(keys, row_values)[used_keys] / count)

        reward_offset = compute_means(reward)
        reward_variance = compute_means(reward**2) - reward_offset**2
        duration_offset = duration_variance = covariance = np.zeros(len(count))
        if duration is not None:
            duration_offset = compute_means(duration)
            duration_variance = compute_means(duration**2) - duration_offset**2
            covariance = compute_means(reward * duration) - reward_offset * duration_offset
        moments = reward_offset, duration_offset, reward_variance, duration_variance, covariance
        return Strata(used_keys // key_count, count, *moments)

    def _sum_rows(self, row_group: Ints, row_values: Floats) -> Floats:
        weighted_values = row_values if self.log.count is None else row_values * self.log.count
        return np.bincount(row_group, weighted_values).astype(float)

    def _compute_means(self, row_values: Floats) -> Floats:
        """Return each transition's mean. Shifting by one of its values makes the mean of a constant exact."""
        shift = np.empty(len(self.count))
        shift[self.row_transition] = row_values
        offset_sums = self._sum_rows(self.row_transition, row_values - shift[self.row_transition])
        return np.asarray(shift + offset_sums / self.count)


class EmpiricalMDP:
    """The maximum-likelihood model of the transitions in `transition_mask`.

    `mdp` has the reward objective, and only the source states of those transitions. `states` and `pairs` map its
    indices to those of `counts`, and `row_counts` has the number of rows for each of its pairs.
    """

    def __init__(self, counts: TransitionCounts, transition_mask: Bools, start: int) -> None:
        self.counts, self.transition_mask = counts, transition_mask
        self.states, state = np.unique(counts.state[transition_mask], return_inverse=True)
        self.pairs, self.outcome_pair = np.unique(counts.pair[transition_mask], return_inverse=True)
        self.row_counts = counts.count_pair_rows(transition_mask)[self.pairs]
        mdp = MDP.from_outcomes(
            state,
            counts.pair_action[counts.pair[transition_mask]],
            (np.cumsum(np.bincount(self.states, minlength=counts.n_states)) - 1)[counts.next_state[transition_mask]],
            counts.count[transition_mask] / self.row_counts[self.outcome_pair],
            counts.reward[transition_mask],
            duration=None if counts.duration is None else counts.duration[transition_mask],
            states=[counts.log.states[index] for index in self.states.tolist()],
            actions=counts.log.actions,
            start=self.states == start,
        )
        self.mdp = replace(mdp, ignored_columns=counts.log.ignored_columns)

    def select_transitions(self, pair_mask: Bools) -> Bools:
        """Return the mask, over the transitions of `counts`, of the outcomes of these pairs of `mdp`."""
        mask = self.transition_mask.copy()
        mask[self.transition_mask] = pair_mask[self.outcome_pair]
        return mask
