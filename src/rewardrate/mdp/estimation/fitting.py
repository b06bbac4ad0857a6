"""Recommending a policy from a log, with a bias-corrected estimate of its rate."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from rewardrate.common.arrays import Bools, Ints
from rewardrate.errors import InputError
from rewardrate.mdp.estimation import coverage, coverage_messages
from rewardrate.mdp.estimation.counts import EmpiricalMDP, TransitionCounts
from rewardrate.mdp.estimation.intervals import Estimate, check_confidence, estimate_rate
from rewardrate.mdp.estimation.pessimism import PessimisticPolicy
from rewardrate.mdp.estimation.selection_bias import estimate_selection_bias
from rewardrate.mdp.evaluation import evaluate_weights
from rewardrate.mdp.io.log_table import Log, read_log
from rewardrate.mdp.io.tabular.table import Source
from rewardrate.mdp.policy import Policy


@dataclass(frozen=True, eq=False, repr=False)
class Recommendation(Estimate):
    """The policy recommended by `fit`, with an `Estimate` of its rate that is corrected for selection bias."""

    @cached_property
    def actions(self) -> Ints:
        """For each state, the index in `mdp.actions` of the action to take."""
        return self.mdp.pair_action[self.weights > 0]

    @cached_property
    def policy(self) -> Policy:
        """A mapping from each state's label to the label of its action."""
        return Policy(self.mdp, self.actions)


def fit(log: Source | Log, *, confidence: float = 0.95) -> Recommendation:
    """Recommend a policy from a log (a path, a DataFrame or a `Log`), with its rate and a confidence interval.

    The policy is optimal in the log's empirical model after each pair's reward is reduced by one standard error.
    It takes only logged actions, and a pair with fewer than 5 rows only if its next states justify it. Selecting the
    best of many noisy candidates overestimates the rate, so this selection bias is estimated and subtracted.
    The interval comes from sampling whole models, with a prior on outcomes that the log may have missed.
    `gaps` reports where the log has too little data. The result is deterministic.
    """
    check_confidence(confidence)
    counts = TransitionCounts(read_log(log))
    candidate_mask = coverage.remove_truncated_tails(counts)
    gaps = coverage_messages.describe_truncated_tails(counts, candidate_mask)
    row_counts = counts.count_pair_rows(candidate_mask)
    policy, candidate_mask = select_policy(counts, candidate_mask)
    gaps += coverage_messages.describe_undersampled_pairs(policy, row_counts, candidate_mask)
    gaps += coverage_messages.describe_untried_actions(counts)
    evaluation = evaluate_weights(policy.model.mdp, policy.weights)
    estimate = estimate_rate(policy.model, evaluation, confidence, gaps, estimate_selection_bias(policy))
    return Recommendation(*(getattr(estimate, field.name) for field in fields(estimate)))


def select_policy(counts: TransitionCounts, candidate_mask: Bools) -> tuple[PessimisticPolicy, Bools]:
    """Return the recommended policy, and `candidate_mask` without the pairs that form undersampled closed sets."""
    candidate_mask = coverage.remove_undersampled_zero_time_cycles(counts, candidate_mask)
    candidate_mask = coverage.remove_undersampled_sinks(counts, candidate_mask)
    while True:
        policy = PessimisticPolicy(_build_model(counts, coverage.remove_dead_ends(counts, candidate_mask)))
        # The unpenalized solution counts too, because its values determine the standard errors.
        is_unsupported = policy.find_unsupported_pairs((policy.pairs, policy.unpenalized_pairs))
        if not is_unsupported.any():
            return policy, candidate_mask
        candidate_mask = candidate_mask & ~policy.model.select_transitions(is_unsupported)


def _build_model(counts: TransitionCounts, transition_mask: Bools) -> EmpiricalMDP:
    """Return the model of these transitions. Its start state is that of the first row included."""
    if not transition_mask.any():
        dead_ends = np.setdiff1d(np.arange(counts.n_states), counts.state)
        states = coverage_messages.format_states(counts, dead_ends)
        cause = f"it has no action in {states}" if len(dead_ends) else f"it has too few rows ({counts.total_count:,})"
        raise InputError(
            f"the log supports no policy that can continue indefinitely: {cause}. If a run restarts there, "
            "log the new run's first state as next_state; if states never repeat, aggregate them"
        )
    first_row = transition_mask[counts.row_transition].argmax()
    return EmpiricalMDP(counts, transition_mask, int(counts.log.state[first_row]))
