"""A policy's Markov chain, features and trace decays as dense arrays, for the theory of TD learning."""

import numpy as np
from numpy.typing import ArrayLike

from rewardrate.common.arrays import Floats
from rewardrate.common.parameters import Probability, validate_parameter
from rewardrate.errors import InputError
from rewardrate.mdp.evaluation import evaluate
from rewardrate.mdp.model import MDP
from rewardrate.mdp.numerics.csr import expand_row_indices
from rewardrate.mdp.policy import PolicyLike, compute_pair_probabilities
from rewardrate.mdp.results import Evaluation
from rewardrate.mdp.theory.discounting import DecayFactor, check_unit_durations

MAX_MATRIX_SIZE = 5000  # states or features, since the matrices are dense


def build_dense_chain(mdp: MDP, target: PolicyLike, behavior: PolicyLike) -> tuple[Floats, Floats, Floats]:
    """Return the transition matrix and expected rewards of `target`, and the stationary distribution of `behavior`."""
    if mdp.n_states > MAX_MATRIX_SIZE:
        raise InputError(f"mdp has {mdp.n_states:,} states; the dense TD matrices are limited to {MAX_MATRIX_SIZE:,}")
    weights, _ = compute_policy_weights(mdp, target, behavior)
    distribution = evaluate_unichain(mdp, behavior).stationary
    pair = expand_row_indices(mdp.outcome_start)
    transitions = np.zeros((mdp.n_states, mdp.n_states))
    np.add.at(transitions, (mdp.pair_state[pair], mdp.next_state), weights[pair] * mdp.probability)
    return transitions, np.add.reduceat(weights * mdp.sign * mdp.expected_reward, mdp.pair_start[:-1]), distribution


def evaluate_unichain(mdp: MDP, policy: PolicyLike) -> Evaluation:
    check_unit_durations(mdp)
    evaluation = evaluate(mdp, policy)
    class_count = len(np.unique(evaluation.class_of[evaluation.stationary > 0]))
    if class_count > 1:
        raise InputError(
            f"the policy reaches {class_count} recurrent classes from mdp.start; a unique steady state requires 1"
        )
    return evaluation


def compute_policy_weights(mdp: MDP, target: PolicyLike, behavior: PolicyLike) -> tuple[Floats, Floats]:
    """Return the pair probabilities of both policies, after checking that `behavior` covers `target`."""
    target_weights = compute_pair_probabilities(mdp, target)
    behavior_weights = compute_pair_probabilities(mdp, behavior)
    for pair in np.flatnonzero((target_weights > 0) & (behavior_weights == 0))[:1]:
        action, state = mdp.actions[mdp.pair_action[pair]], mdp.states[mdp.pair_state[pair]]
        raise InputError(f"target selects action '{action}' in state '{state}', where behavior has probability 0")
    return target_weights, behavior_weights


def to_feature_matrix(mdp: MDP, features: ArrayLike | None) -> Floats:
    x = np.eye(mdp.n_states) if features is None else np.asarray(features, float)
    if x.ndim != 2 or len(x) != mdp.n_states or not x.size or not np.isfinite(x).all():
        raise InputError(f"features must be finite, with a row for each of {mdp.n_states} states; got shape {x.shape}")
    if x.shape[1] > MAX_MATRIX_SIZE:
        raise InputError(
            f"features has {x.shape[1]:,} columns; the dense TD matrices are limited to {MAX_MATRIX_SIZE:,}"
        )
    return x


def to_state_lambdas(mdp: MDP, lam: ArrayLike, gamma: float = 1.0) -> Floats:
    """Return λ(s) for each state, from a number or from one number per state."""
    if not isinstance(lam, list | tuple) and np.ndim(lam) == 0:
        return np.full(mdp.n_states, validate_parameter("lam", lam, Probability if gamma < 1 else DecayFactor))
    lambdas = np.array(validate_parameter("lam", lam, tuple[Probability, ...]))
    if len(lambdas) != mdp.n_states:
        raise InputError(f"lam needs one entry for each of {mdp.n_states} states, not {len(lambdas)}")
    return lambdas


def check_trace_decay(decays: Floats) -> None:
    """`decays` holds γλ(s) for the states of a recurrent class."""
    if decays.min() == 1:
        raise InputError("lam must be below 1 in at least one state of each recurrent class; it is 1 in all of them")
