"""Expected updates, fixed points and error variances of TD learning (chapters 3 and 4)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import null_space, orth

from rewardrate.common.arrays import Array, Floats
from rewardrate.common.parameters import NonNegative, Probability, validate_parameter
from rewardrate.errors import InputError
from rewardrate.mdp.evaluation import evaluate
from rewardrate.mdp.model import MDP
from rewardrate.mdp.numerics.csr import expand_row_indices
from rewardrate.mdp.policy import PolicyLike
from rewardrate.mdp.theory.dense_chains import (
    build_dense_chain,
    check_trace_decay,
    compute_policy_weights,
    evaluate_unichain,
    to_feature_matrix,
    to_state_lambdas,
)
from rewardrate.mdp.theory.discounting import DecayFactor, check_unit_durations, discounted_values

STABILITY_TOLERANCE = 1e-9  # an eigenvalue's real part up to this counts as 0
SPAN_TOLERANCE = 1e-9  # the projection error up to which the features span the constant vector


class ExpectedUpdate(NamedTuple):
    """In the steady state, the expected change per step of an algorithm's parameters u is α (A u + b)."""

    A: Floats
    b: Floats

    @property
    def eigenvalues(self) -> Array:
        """The eigenvalues of A, sorted by real part."""
        return np.sort(np.linalg.eigvals(self.A))

    @property
    def stable(self) -> bool:
        """The result of `is_stable(A)`."""
        return is_stable(self.A)


class FixedPoint(NamedTuple):
    """The policy's reward rate, the limit w of the TD(λ) weights, and the values X w."""

    reward_rate: float
    weights: Floats
    values: Floats


class ErrorVariances(NamedTuple):
    """The variances of R − r(π) and of the TD error R − r(π) + v(S') − v(S)."""

    conventional: float
    td: float


def is_stable(matrix: ArrayLike) -> bool:
    """Return whether no eigenvalue has a real part above 1e-9.

    An eigenvalue of 0 is allowed, because tabular values can always be shifted by a constant.
    """
    return bool(np.linalg.eigvals(np.asarray(matrix, float)).real.max() <= STABILITY_TOLERANCE)


def algorithm_1_update(
    mdp: MDP, policy: PolicyLike = None, *, eta: float, lam: float, features: ArrayLike | None = None
) -> ExpectedUpdate:
    """Return the expected update of u = (R̄, w) in on-policy linear Differential TD(λ): eqs. 4.13 and 4.14.

    `features` is (states, features), and one-hot by default.
    """
    transitions, reward, distribution = build_dense_chain(mdp, policy, policy)
    return _compute_algorithm_1_update(transitions, reward, distribution, to_feature_matrix(mdp, features), eta, lam)


def algorithm_1_off_update(
    mdp: MDP, target: PolicyLike, behavior: PolicyLike, *, eta: float, lam: float
) -> ExpectedUpdate:
    """Return the expected update of u = (R̄, v) in tabular Algorithm 1 with importance sampling: eq. 4.21.

    It can be unstable.
    """
    return _compute_algorithm_1_update(*build_dense_chain(mdp, target, behavior), np.eye(mdp.n_states), eta, lam)


def algorithm_1_off_matrix(transitions: ArrayLike, distribution: ArrayLike, *, eta: float, lam: float) -> Floats:
    """Return the matrix of eq. 4.21 for any target chain P and behavior distribution d, as searched in section 4.4."""
    p, d = np.asarray(transitions, float), np.asarray(distribution, float)
    if d.ndim != 1 or p.shape != 2 * d.shape:
        raise InputError(f"transitions and distribution must have shapes (S, S) and (S,), not {p.shape} and {d.shape}")
    rows = np.vstack((p, d))
    for index in np.flatnonzero(~((rows >= 0).all(axis=1) & np.isclose(rows.sum(axis=1), 1)))[:1]:
        name, row = f"transitions[{index}]" if index < len(p) else "distribution", rows[index]
        raise InputError(f"{name} must be nonnegative and sum to 1; its minimum is {row.min():g} and sum {row.sum():g}")
    return _compute_algorithm_1_update(p, np.zeros(len(d)), d, np.eye(len(d)), eta, lam).A


def algorithm_2_update(mdp: MDP, target: PolicyLike, behavior: PolicyLike, *, eta: float, lam: float) -> ExpectedUpdate:
    """Return the expected update of u = v in tabular off-policy Differential TD(λ), with R̄ = η Σv: Lemma 4.7, g = 1.

    A = D (Pλ − I − η 11ᵀ / (1 − λ)),    b = D Σ λᵏ Pᵏ r
    """
    validate_parameter("eta", eta, NonNegative)
    validate_parameter("lam", lam, DecayFactor)
    transitions, reward, distribution = build_dense_chain(mdp, target, behavior)
    identity = np.eye(mdp.n_states)
    traces = _compute_expected_traces(transitions, distribution, identity, lam)
    return ExpectedUpdate(traces @ (transitions - identity - eta), traces @ reward)


def td_fixed_point(
    mdp: MDP, policy: PolicyLike = None, *, lam: ArrayLike, features: ArrayLike | None = None, gamma: float = 1.0
) -> FixedPoint:
    """Return the limit of on-policy linear TD(λ): differential at γ = 1, uncentered at γ < 1. The weights solve

        Xᵀ D Σ (γλP)ᵏ (r − R̄ + γ P X w − X w) = 0,    with R̄ = r(π) at γ = 1 and 0 at γ < 1.

    At γ = 1, if the features span the constant vector, the values satisfy d·Xw = 0. Among the weights that give the
    same values, the result has the minimum norm. `lam` is a number, or one λ(s) for each state.
    """
    validate_parameter("gamma", gamma, Probability)
    lambdas = to_state_lambdas(mdp, lam, gamma)
    if features is None:  # the tabular fixed point is the true value function, so no matrix is needed
        evaluation = evaluate_unichain(mdp, policy)
        values = evaluation.values if gamma == 1 else discounted_values(mdp, policy, gamma=gamma).values
        values = np.where(evaluation.stationary > 0, values, 0.0)
        return FixedPoint(evaluation.start_rate, values, values.copy())
    transitions, reward, distribution = build_dense_chain(mdp, policy, policy)
    x, rate = to_feature_matrix(mdp, features), float(distribution @ reward)
    # A basis of the feature span. At γ = 1 it excludes the constant vector, to which the TD error is invariant.
    is_visited = distribution > 0
    basis = orth(x[is_visited])
    if gamma == 1 and np.allclose(basis @ basis.sum(axis=0), 1, rtol=0, atol=SPAN_TOLERANCE):
        basis = basis @ null_space((distribution[is_visited] @ basis)[None])
    transitions, reward = transitions[np.ix_(is_visited, is_visited)], reward[is_visited] - rate * (gamma == 1)
    check_trace_decay(gamma * lambdas[is_visited])
    traces = _compute_expected_traces(transitions, distribution[is_visited], basis, gamma * lambdas[is_visited, None])
    values = basis @ np.linalg.solve(traces @ (basis - gamma * transitions @ basis), traces @ reward)
    weights = np.linalg.lstsq(x[is_visited], values)[0].astype(float)
    return FixedPoint(rate, weights, x @ weights)


def error_variances(mdp: MDP, policy: PolicyLike = None, *, given_state: bool = True) -> ErrorVariances:
    """Return the steady-state variances of the two errors of section 3.2, at the true rate and values.

    With `given_state`, each is conditional on the state and averaged over states, as in the text. Either can be larger.
    """
    check_unit_durations(mdp)
    evaluation = evaluate(mdp, policy)
    pair = expand_row_indices(mdp.outcome_start)
    state, probability = mdp.pair_state[pair], evaluation.weights[pair] * mdp.probability

    def compute_variance(error: Floats) -> float:
        mean = np.bincount(state, probability * error)[state] if given_state else 0.0
        return float((evaluation.stationary[state] * probability) @ (error - mean) ** 2)

    conventional_error = mdp.sign * mdp.reward - evaluation.rates[state]
    td_error = conventional_error + evaluation.values[mdp.next_state] - evaluation.values[state]
    return ErrorVariances(compute_variance(conventional_error), compute_variance(td_error))


def lambda_bound(mdp: MDP, target: PolicyLike, behavior: PolicyLike) -> float:
    """Return 1 / max ρ, where ρ = π(a | s) / b(a | s). Theorem 4.3 holds for every λ strictly below it (Table 4.1)."""
    target_weights, behavior_weights = compute_policy_weights(mdp, target, behavior)
    in_support = target_weights > 0
    return float((behavior_weights[in_support] / target_weights[in_support]).min())


def _compute_algorithm_1_update(
    transitions: Floats, reward: Floats, distribution: Floats, x: Floats, eta: float, lam: float
) -> ExpectedUpdate:
    """Both R̄ and w are updated by the TD error, whose mean in each state is r − R̄ + (P − I) X w."""
    validate_parameter("eta", eta, NonNegative)
    validate_parameter("lam", lam, DecayFactor)
    error_weights = np.vstack((eta * distribution, _compute_expected_traces(transitions, distribution, x, lam)))
    error_jacobian = np.column_stack((-np.ones(len(x)), transitions @ x - x))
    return ExpectedUpdate(error_weights @ error_jacobian, error_weights @ reward)


def _compute_expected_traces(transitions: Floats, distribution: Floats, x: Floats, decay: Floats | float) -> Floats:
    """Return Xᵀ D Σ λᵏ Pᵏ, (features, states): column s is d(s) times the mean trace on the steps from s."""
    return np.linalg.solve(np.eye(len(x)) - decay * transitions.T, distribution[:, None] * x).T.astype(float)
