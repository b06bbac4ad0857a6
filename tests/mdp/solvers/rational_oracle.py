"""An oracle in rational arithmetic that has no code or method in common with the solver.

For a discount rate β → 0, the values are rate / β + differential value + O(β), for any chain structure.
"""

import itertools
from fractions import Fraction

import numpy as np

BETA = Fraction(1, 10**100)


def compute_discounted_values(mdp, weights, beta):
    """Solve (β τ + I − P) v = r by Gauss-Jordan elimination. Each pair's probabilities are normalized."""
    n = mdp.n_states
    rows = [[Fraction(0)] * (n + 1) for _ in range(n)]
    for pair in np.flatnonzero(weights):
        state, weight = mdp.pair_state[pair], Fraction(float(weights[pair]))
        outcomes = range(mdp.outcome_start[pair], mdp.outcome_start[pair + 1])
        total = sum(Fraction(mdp.probability[k]) for k in outcomes)
        for k in outcomes:
            probability = weight * Fraction(mdp.probability[k]) / total
            duration = 1 if mdp.duration is None else Fraction(mdp.duration[k])
            rows[state][state] += probability + probability * beta * duration
            rows[state][mdp.next_state[k]] -= probability
            rows[state][n] += probability * Fraction(mdp.reward[k])
    for i in range(n):
        rows[i] = [entry / rows[i][i] for entry in rows[i]]
        for j in range(n):
            if j != i and rows[j][i]:
                rows[j] = [
                    entry - rows[j][i] * pivot_entry for entry, pivot_entry in zip(rows[j], rows[i], strict=True)
                ]
    return np.array([row[n] for row in rows])


def compute_rates(mdp, weights):
    return mdp.sign * (BETA * compute_discounted_values(mdp, weights, BETA)).astype(float)


def compute_differential_values(mdp, weights):
    values = 2 * compute_discounted_values(mdp, weights, 2 * BETA) - compute_discounted_values(mdp, weights, BETA)
    return mdp.sign * values.astype(float)


def generate_deterministic_policies(mdp):
    for pairs in itertools.product(*map(range, mdp.pair_start[:-1], mdp.pair_start[1:])):
        yield np.isin(np.arange(mdp.n_pairs), pairs).astype(float)


def compute_optimal_rates(mdp):
    return compute_rational_optimal_rates(mdp).astype(float)


def compute_rational_optimal_rates(mdp):
    """Return fractions within O(β) of the optimal rates."""
    values = [compute_discounted_values(mdp, weights, BETA) for weights in generate_deterministic_policies(mdp)]
    return int(mdp.sign) * BETA * np.max(values, axis=0)


def assert_bounds_contain_exact_rates(solution):
    rates, tolerance = compute_rational_optimal_rates(solution.mdp), Fraction(1, 10**40)  # above the O(β) term
    start_rate = sum(Fraction(weight) * rate for weight, rate in zip(solution.mdp.start, rates, strict=True))
    bounds = [*solution.state_bounds.tolist(), solution.bounds]
    for rate, (lower, upper) in zip([*rates, start_rate if solution.rate is None else rates[0]], bounds, strict=True):
        assert Fraction(lower) - tolerance <= rate <= Fraction(upper) + tolerance
