"""The optimism of a rate that is estimated from the same log as the policy was selected from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rewardrate.common.arrays import Floats, Ints
from rewardrate.mdp.estimation.pessimism import PENALTY_SCALE, PessimisticPolicy

PERTURBATION_SCALE = 0.75  # step of the second differences, in standard errors
MIN_PERTURBATION_COUNT, MAX_PERTURBATION_COUNT = 8, 24
PERTURBATION_OUTCOME_BUDGET = 500_000  # outcomes × perturbations; sets the count between those bounds
MAX_EXCLUSION_ROUNDS = 3  # of excluding the pairs that keep a perturbed solution in an undersampled closed set
# Ranges of agreement with the selected policy over which the bias goes from not applying to applying in full:
POSSIBLE_BIAS_KAPPAS = 0.2, 0.7  # in the pessimistic bound; Cohen's kappa, which is 0 for a random policy
LIKELY_BIAS_AGREEMENTS = 0.6, 0.9  # in the estimate
CERTAIN_BIAS_AGREEMENTS = 0.9, 1.0  # in the optimistic bound
MIN_SWITCH_FREQUENCY = 1e-3  # the weight of a state in which no perturbation changes the action


@dataclass(frozen=True)
class SelectionBias:
    """An estimate of the bias, with its variance.

    `z_scores` has, for each state of the log, the bias of the selected pair's mean in standard errors.
    `minimum` and `maximum` differ from `mean` if it is unclear how much the policy depends on the log.
    """

    mean: float = 0
    minimum: float = 0
    maximum: float = 0
    variance: float = 0
    z_scores: Floats | None = None


def estimate_selection_bias(policy: PessimisticPolicy) -> SelectionBias:
    """Return the amount by which the empirical rate of `policy` overestimates its true rate."""
    return _perturb_selection(policy, PENALTY_SCALE)[0]


def detect_selection_bias(policy: PessimisticPolicy, weights: Floats, state_weights: Floats) -> SelectionBias:
    """Return the bias of the policy with pair probabilities `weights`, by how closely it follows the log's noise.

    It is compared with the recommended policy and with the unpenalized optimum. A good policy that was chosen without
    the log agrees with them too, but seldom in all the states where a perturbation changes the action.
    """
    action_counts = np.diff(policy.model.mdp.pair_start)
    state_weights = state_weights * (action_counts > 1)
    if not state_weights.any():
        return SelectionBias()

    def measure_agreement(pairs: Ints, state_weights: Floats) -> tuple[float, float]:
        agreement, baseline = np.average((weights[pairs], 1 / action_counts), axis=1, weights=state_weights)
        return agreement, (agreement - baseline) / (1 - baseline)

    candidates = (policy.pairs, PENALTY_SCALE), (policy.unpenalized_pairs, 0)
    pairs, penalty = max(candidates, key=lambda candidate: measure_agreement(candidate[0], state_weights))
    if measure_agreement(pairs, state_weights)[1] <= POSSIBLE_BIAS_KAPPAS[0]:
        return SelectionBias()
    bias, perturbed_pairs = _perturb_selection(policy, penalty)
    switch_frequencies = np.mean(np.not_equal(perturbed_pairs, pairs), axis=0) + MIN_SWITCH_FREQUENCY
    agreement, kappa = measure_agreement(pairs, state_weights * switch_frequencies)
    share = float(np.interp(agreement, LIKELY_BIAS_AGREEMENTS, (0, 1)))
    return SelectionBias(
        mean=share * bias.mean,
        minimum=float(np.interp(agreement, CERTAIN_BIAS_AGREEMENTS, (0, bias.mean))),
        maximum=float(np.interp(kappa, POSSIBLE_BIAS_KAPPAS, (0, bias.mean))),
        variance=share**2 * bias.variance,
        z_scores=None if bias.z_scores is None else share * bias.z_scores,
    )


def _perturb_selection(policy: PessimisticPolicy, penalty: float) -> tuple[SelectionBias, Sequence[Ints]]:
    """Return the bias of selection with `penalty` standard errors, and the perturbed models' optimal pairs.

    This is the second-difference estimator of Stein's lemma in docs/logs.md, "The recommendation".
    """
    mdp = policy.model.mdp
    if mdp.n_pairs == mdp.n_states or not policy.is_uncertain:
        return SelectionBias(), [policy.pairs]
    count = int(np.clip(PERTURBATION_OUTCOME_BUDGET // len(mdp.reward), MIN_PERTURBATION_COUNT, MAX_PERTURBATION_COUNT))
    steps = PERTURBATION_SCALE * np.random.default_rng(0).normal(size=(count, mdp.n_pairs))
    z_scores = np.concatenate((np.zeros((1, mdp.n_pairs)), steps, -steps)) - penalty
    is_allowed = np.ones(mdp.n_pairs, bool)
    for _ in range(MAX_EXCLUSION_ROUNDS):
        rates, pairs = policy.solve_perturbed(z_scores, is_allowed)
        is_unsupported = policy.find_unsupported_pairs(pairs) & (policy.weights == 0)
        if not is_unsupported.any():
            break
        is_allowed &= ~is_unsupported
    if np.equal(pairs, pairs[0]).all():  # the second differences would be only rounding error
        return SelectionBias(), pairs
    curvatures = (rates[1:].reshape(2, count).sum(axis=0) - 2 * rates[0]) / PERTURBATION_SCALE**2
    # The variance over directions approximates the variance over logs; 1 / count adds the Monte Carlo error.
    variance = float(curvatures.var(ddof=1)) * (1 + 1 / count)
    selected_steps = np.take_along_axis(z_scores + penalty, np.array(pairs), axis=1)[1:]
    state_z_scores = np.zeros(policy.model.counts.n_states)
    state_z_scores[policy.model.states] = selected_steps.mean(axis=0) / PERTURBATION_SCALE**2
    mean = max(float(curvatures.mean()), 0)
    return SelectionBias(mean, mean, mean, variance, state_z_scores), pairs
