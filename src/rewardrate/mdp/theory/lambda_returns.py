"""The Bellman operator of the λ-return, and the bound on the error of its projected fixed point (chapter 4)."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rewardrate.common.arrays import Floats
from rewardrate.common.parameters import validate_parameter
from rewardrate.errors import InputError
from rewardrate.mdp.evaluation import evaluate
from rewardrate.mdp.model import MDP
from rewardrate.mdp.policy import PolicyLike
from rewardrate.mdp.theory.dense_chains import build_dense_chain, check_trace_decay, to_feature_matrix, to_state_lambdas
from rewardrate.mdp.theory.discounting import DecayFactor
from rewardrate.mdp.theory.td import SPAN_TOLERANCE, td_fixed_point


class LambdaOperator(NamedTuple):
    """The map v ↦ `reward` + `transitions` v. Call it with one value for each state."""

    transitions: Floats
    reward: Floats

    def __call__(self, values: ArrayLike) -> Floats:
        array = np.asarray(values, float)
        if array.shape != self.reward.shape:
            raise InputError(f"values needs one entry for each of {len(self.reward)} states; got shape {array.shape}")
        return np.asarray(self.reward + self.transitions @ array)


class ErrorBound(NamedTuple):
    """Theorem 4.1: `error` ≤ `bound` = `best_error` / √(1 − `tau`²).

    The errors are those of the TD(λ) fixed point and of the best weights, in the norm weighted by the stationary
    distribution, and up to a constant.
    """

    error: float
    bound: float
    best_error: float
    tau: float


def lambda_operator(
    mdp: MDP, policy: PolicyLike = None, *, lam: ArrayLike, rate: float | None = None
) -> LambdaOperator:
    """Return the multi-step Bellman operator of eq. 4.3, which maps values v to the expected λ-return:

        Tλ v = Σ λᵏ Pᵏ (r − r̄) + Pλ v,    Pλ = (1 − λ) Σ λᵏ Pᵏ⁺¹

    r̄ is `rate`, by default the policy's reward rate; the fixed points are then its differential values plus any
    constant. With one λ(s) per state in `lam`, PΛ replaces λP and Pλ = Σ (PΛ)ᵏ P (I − Λ).
    """
    lambdas = to_state_lambdas(mdp, lam)
    transitions, reward, distribution = build_dense_chain(mdp, policy, policy)
    class_of = evaluate(mdp, policy).class_of
    for recurrent_class in range(class_of.max() + 1):
        check_trace_decay(lambdas[class_of == recurrent_class])
    reward -= distribution @ reward if rate is None else validate_parameter("rate", rate, float)
    one_step = np.column_stack((reward, transitions * (1 - lambdas)))
    multi_step = np.linalg.solve(np.eye(mdp.n_states) - transitions * lambdas, one_step).astype(float)
    return LambdaOperator(multi_step[:, 1:], multi_step[:, 0])


def td_error_bound(mdp: MDP, policy: PolicyLike = None, *, lam: float, features: ArrayLike) -> ErrorBound:
    """Return both sides of Theorem 4.1's bound on the limit of on-policy linear Differential TD(λ).

    The theorem leaves τ unspecified. With Π the projection onto the features minus their means, this uses

        τ = min over δ in (0, 1] of ‖Π (I + δ (Pλ − I))‖

    The fixed point is also one of every such damped operator, so the bound follows from the Pythagorean theorem.
    """
    from scipy.optimize import minimize_scalar

    validate_parameter("lam", lam, DecayFactor)
    evaluation, x = evaluate(mdp, policy), to_feature_matrix(mdp, features)
    fixed_point_values = td_fixed_point(mdp, policy, lam=lam, features=x).values
    is_visited = evaluation.stationary > 0
    distribution = evaluation.stationary[is_visited]
    sqrt_distribution = np.sqrt(distribution)

    def to_weighted(columns: Floats) -> Floats:
        """Subtract the mean, and change to coordinates in which the weighted norm is Euclidean."""
        return np.asarray(((columns[is_visited] - distribution @ columns[is_visited]).T * sqrt_distribution).T)

    vectors, singular_values, _ = np.linalg.svd(to_weighted(x), full_matrices=False)
    basis = vectors[:, singular_values > SPAN_TOLERANCE * abs(x).max()]
    true_values = to_weighted(evaluation.values)
    best_error = float(np.linalg.norm(true_values - basis @ (basis.T @ true_values)))
    transitions = lambda_operator(mdp, policy, lam=lam).transitions[np.ix_(is_visited, is_visited)]
    projected_change = (basis.T * sqrt_distribution) @ transitions / sqrt_distribution - basis.T

    def compute_norm(damping: float) -> float:
        return float(np.linalg.norm(basis.T + damping * projected_change, 2)) if basis.size else 0.0

    tau = min(float(minimize_scalar(compute_norm, bounds=(0, 1), method="bounded").fun), compute_norm(1))
    error = float(np.linalg.norm(to_weighted(fixed_point_values) - true_values))
    return ErrorBound(error, best_error / math.sqrt(1 - tau * tau) if tau < 1 else math.inf, best_error, tau)
