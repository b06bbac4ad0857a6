"""The stationary policy that has the frequencies of a mixture of policies."""

from collections.abc import Iterator, Sequence

import numpy as np

from rewardrate.common.arrays import Bools, Floats
from rewardrate.errors import InputError
from rewardrate.mdp.constraints.column_generation import REWARD_ROW, Column, ColumnGenerator, Mixture
from rewardrate.mdp.evaluation import evaluate_weights
from rewardrate.mdp.model import MDP
from rewardrate.mdp.numerics.csr import expand_row_indices
from rewardrate.mdp.numerics.structure import is_communicating
from rewardrate.mdp.numerics.timeout import SolverError
from rewardrate.mdp.policy import compute_pair_probabilities
from rewardrate.mdp.results import Evaluation

_ACCEPTED_SLACKS = 100  # a policy's rates may miss the mixture's by this many times the solver's tolerance
_CONNECTING_SLACKS = 10  # the weight of the uniform policy that connects recurrent classes, in tolerances


def find_stationary_policy(generator: ColumnGenerator, mixture: Mixture) -> Evaluation:
    """Return the evaluation of a policy that is verified to meet the bounds and to attain the mixture's reward rate."""
    for probabilities in _generate_candidates(generator, mixture):
        evaluation = _evaluate_policy(generator.mdp, probabilities)
        rates = generator.create_column(probabilities, evaluation).rates
        shortfalls = [*(rates[:REWARD_ROW] - generator.limits), mixture.value - rates[REWARD_ROW]]
        if all(shortfall <= _ACCEPTED_SLACKS * generator.get_slack(row) for row, shortfall in enumerate(shortfalls)):
            return evaluation
    raise InputError(
        f"the constrained optimum, {generator.mdp.sign * mixture.value:.10g}, mixes policies that settle in separate "
        "sets of states, and no stationary policy was found that attains it; add transitions between those sets"
    )


def _generate_candidates(generator: ColumnGenerator, mixture: Mixture) -> Iterator[Floats]:
    """Yield the probabilities of pairs under policies that may attain the mixture, the simplest first."""
    mdp, used = generator.mdp, np.flatnonzero(mixture.weights)
    if len(used) == 2 and mixture.prices.any():
        yield _randomize_one_state(generator, [generator.columns[index] for index in used], mixture.prices.argmax())
    yield mix_columns(mdp, generator.columns, mixture.weights)
    if not is_communicating(mdp):
        yield _mix_transient_visits(mdp, [generator.columns[index] for index in used], mixture.weights[used])
    # The mixed policies have separate recurrent classes. A little of the uniform policy moves between them.
    uniform = compute_pair_probabilities(mdp, None)
    min_weights = np.append(np.zeros(len(generator.columns)), _CONNECTING_SLACKS * generator.tolerance)
    generator.columns.append(generator.create_column(uniform, _evaluate_policy(mdp, uniform)))
    try:
        weights = generator.solve_master(len(generator.bounds), 1.0, min_weights).weights
    except SolverError:
        return
    yield mix_columns(mdp, generator.columns, weights)


def mix_columns(mdp: MDP, columns: Sequence[Column], weights: Floats) -> Floats:
    """Return π(a | s) = x(s, a) / Σ x(s, ·) for the mixed frequencies x; where x = 0, the main column's action."""
    used = np.flatnonzero(weights).tolist()
    frequencies = np.sum([weights[index] * columns[index].frequencies for index in used], axis=0)
    totals = np.add.reduceat(frequencies, mdp.pair_start[:-1])[mdp.pair_state]
    probabilities: Floats = columns[int(weights.argmax())].probabilities.copy()
    np.divide(frequencies, totals, out=probabilities, where=totals > 0)
    return probabilities


def _mix_transient_visits(mdp: MDP, columns: Sequence[Column], weights: Floats) -> Floats:
    """Like `mix_columns`, but where x = 0, mix the expected visits, which decide the class that is entered."""
    is_transient = np.add.reduceat(sum(column.frequencies for column in columns), mdp.pair_start[:-1]) == 0
    return mix_columns(
        mdp,
        [
            column._replace(frequencies=column.frequencies + _count_visits(mdp, column.probabilities, is_transient))
            for column in columns
        ],
        weights,
    )


def _count_visits(mdp: MDP, probabilities: Floats, is_transient: Bools) -> Floats:
    """Return the expected visits to each pair, from the start until the first state that is not `is_transient`."""
    from scipy import sparse
    from scipy.sparse.csgraph import dijkstra
    from scipy.sparse.linalg import spsolve

    pair = expand_row_indices(mdp.outcome_start)
    state, flow = mdp.pair_state[pair], probabilities[pair] * mdp.probability
    is_kept, shape = is_transient[state] & (flow > 0), (mdp.n_states, mdp.n_states)
    chain = sparse.csr_matrix((flow[is_kept], (state[is_kept], mdp.next_state[is_kept])), shape)
    distances = dijkstra(chain, indices=np.flatnonzero(mdp.start), unweighted=True, min_only=True)
    states, visits = np.flatnonzero(is_transient & np.isfinite(distances)), np.zeros(mdp.n_states)
    if len(states):
        visits[states] = spsolve((sparse.identity(len(states)) - chain[states][:, states].T).tocsc(), mdp.start[states])
    pair_visits: Floats = visits[mdp.pair_state] * probabilities
    return pair_visits


def _randomize_one_state(generator: ColumnGenerator, columns: Sequence[Column], row: np.intp) -> Floats:
    """Bisect the states in which two policies differ, until they differ in one and still enclose the bound of `row`."""
    mdp, limit = generator.mdp, generator.limits[row]
    below, above = sorted(columns, key=lambda column: column.rates[row])
    while len(states := np.unique(mdp.pair_state[below.probabilities != above.probabilities])) > 1:
        is_switched = mdp.pair_state < states[len(states) // 2]
        probabilities = np.where(is_switched, above.probabilities, below.probabilities)
        column = generator.create_column(probabilities, _evaluate_policy(mdp, probabilities))
        below, above = (column, above) if column.rates[row] <= limit else (below, column)
    weight = np.interp(limit, [below.rates[row], above.rates[row]], [0.0, 1.0])
    return mix_columns(mdp, [below, above], np.array([1 - weight, weight]))


def _evaluate_policy(mdp: MDP, probabilities: Floats) -> Evaluation:
    return evaluate_weights(mdp, probabilities, time_limit=np.inf)  # the caller's timeout applies
