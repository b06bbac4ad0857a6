"""The prior on outcomes that a policy's pairs may have although their rows do not show them."""

from typing import NamedTuple

import numpy as np

from rewardrate.common.arrays import Bools, Floats, Ints
from rewardrate.mdp.estimation.counts import EmpiricalMDP
from rewardrate.mdp.estimation.coverage import compute_closed_set_threshold
from rewardrate.mdp.estimation.residuals import TargetResiduals
from rewardrate.mdp.numerics.graphs import build_adjacency, find_strong_components
from rewardrate.mdp.results import Evaluation

PRIOR_COUNT = 0.5  # rows of an unseen outcome, as in Jeffreys' prior
OUTLIER_Z_SCORE = 4  # standard deviations from its pair's mean beyond which an outcome may occur in any pair
RARE_LINK_ROW_COUNT, RARE_LINK_PROBABILITY = 10, 0.05  # a link between components is rare if it is below both
MAX_UNSEEN_TRANSITION_COUNT = 4  # more transitions than this share the prior mass of this many


class UnseenTransitions(NamedTuple):
    """Transitions between states of an empirical model, each with a prior of `prior_count` rows."""

    source: Ints
    target: Ints
    prior_count: float


def find_unseen_transitions(model: EmpiricalMDP, weights: Floats) -> UnseenTransitions:
    """Return the transitions that the policy lacks, in either direction, along rare links between its components.

    If a regime switched once, the log does not show that it cannot switch back, or switch under another action.
    """
    counts, mdp = model.counts, model.mdp
    is_taken = weights[model.outcome_pair] > 0
    source, target = mdp.pair_state[model.outcome_pair], mdp.next_state
    component = find_strong_components(*build_adjacency(source[is_taken], target[is_taken], mdp.n_states))
    outcomes = np.flatnonzero(component[source] != component[target])
    link_keys = component[source[outcomes]] * counts.n_states + component[target[outcomes]]
    _, first_index, link = np.unique(link_keys, return_index=True, return_inverse=True)
    is_rare = np.bincount(link, counts.count[model.transition_mask][outcomes]) < RARE_LINK_ROW_COUNT
    is_rare[link[mdp.probability[outcomes] >= RARE_LINK_PROBABILITY]] = False
    backward = outcomes[first_index[is_rare]]
    forward = outcomes[first_index[is_rare & (np.bincount(link, is_taken[outcomes]) == 0)]]
    return UnseenTransitions(
        np.concatenate((source[forward], target[backward])),
        np.concatenate((target[forward], source[backward])),
        PRIOR_COUNT * min(1, MAX_UNSEEN_TRANSITION_COUNT / max(len(forward) + len(backward), 1)),
    )


def compute_unseen_residuals(residuals: TargetResiduals, is_used: Bools, direction: int) -> Floats:
    """Return, for each state, the size of the largest plausible residual whose sign is `direction`.

    It is the largest among the groups in `is_used`, the transitions of any action in that state, and the outliers of
    the whole log. Ordinary noise in an action that the policy does not take is thus left out.
    """
    residual, group = direction * residuals.residual, residuals.group
    is_outlier = residual > OUTLIER_Z_SCORE * np.sqrt(residuals.square_sums / residuals.row_counts)[group]
    extreme = (residual + np.sqrt(residuals.variance))[is_used[group] | is_outlier].max(initial=0)
    outcome_totals, outcome_counts = (np.bincount(residuals.outcome, residuals.count * term) for term in (residual, 1))
    first_strata = np.flatnonzero(np.diff(residuals.state, prepend=-1))
    return np.maximum.reduceat((outcome_totals / outcome_counts)[residuals.outcome], first_strata).clip(min=extreme)


def compute_unseen_rate_changes(model: EmpiricalMDP, evaluation: Evaluation, direction: int) -> Floats:
    """Return, for each state, the largest change of rate in `direction` along a transition of any action.

    A recurrent class with few rows may only appear to be closed, so transitions into one are left out.
    """
    mdp, rates, class_of = model.mdp, evaluation.rates, evaluation.class_of
    class_row_counts = np.bincount(class_of[mdp.pair_state] + 1, model.row_counts * (evaluation.weights > 0))
    is_supported = (class_of < 0) | (class_row_counts[class_of + 1] >= compute_closed_set_threshold(model.counts))
    changes = direction * (rates[mdp.next_state] - rates[mdp.pair_state[model.outcome_pair]])
    first_outcomes = mdp.outcome_start[mdp.pair_start[:-1]]
    return np.maximum.reduceat((changes * is_supported[mdp.next_state]).clip(min=0), first_outcomes)


def compute_reward_scale(residuals: TargetResiduals) -> float:
    """Return the size of an unseen residual where no row shows any: the range of the rewards, or else their size."""
    return float(np.ptp(residuals.reward) or abs(residuals.reward[0]) or 1)


def compute_rate_limit(residuals: TargetResiduals, direction: int) -> float:
    """Return the largest value of `direction` × rate that the logged rewards allow, or infinity if they set none."""
    rewards = direction * residuals.reward + OUTLIER_Z_SCORE * np.sqrt(residuals.variance)
    if not (residuals.duration > 0).all() or np.ptp(residuals.reward / residuals.duration) == 0:
        return np.inf
    return float((rewards / residuals.duration).max())
