"""Evaluates one policy's Markov chain, by iteration where the chain is large and that converges."""

from typing import NamedTuple

import numpy as np

from rewardrate.common.arrays import Array, Floats, Ints, dot_product
from rewardrate.common.parallel import run_in_parallel
from rewardrate.mdp.numerics.aggregation import add_inflow
from rewardrate.mdp.numerics.markov_chain import MarkovChain
from rewardrate.mdp.numerics.precision import (
    get_decimal_digits,
    run_with_adaptive_precision,
    to_float_array,
    to_working_array,
)
from rewardrate.mdp.numerics.sparse_model import SparseModel
from rewardrate.mdp.numerics.timeout import DEFAULT_TIME_LIMIT, limit_time
from rewardrate.mdp.numerics.tolerance import RELATIVE_TOLERANCE
from rewardrate.mdp.solvers.iterative import IterativeSolver
from rewardrate.mdp.solvers.settings import SolverSettings
from rewardrate.mdp.solvers.value_iteration import is_converging

# Smaller chains go directly to `MarkovChain`, which is accurate to more digits.
MIN_ITERATED_STATES, MIN_ITERATED_OUTCOMES = 500, 50_000
EVALUATION_TOLERANCE = 1e-10
MAX_POWER_ITERATIONS = 300
DISTRIBUTION_TOLERANCE = 1e-13  # the sum of absolute differences


class ChainValues(NamedTuple):
    """The rate from each state, and the differential values, which have mean 0 in each recurrent class."""

    rates: Floats
    values: Floats


def evaluate_chain(
    outcome_start: Ints, next_state: Ints, probability: Floats, reward: Floats, duration: Floats | None = None,
    *, initial_values: Floats | None = None, tolerance: float = RELATIVE_TOLERANCE,
    time_limit: float = DEFAULT_TIME_LIMIT,
) -> ChainValues:  # fmt: skip
    """Evaluate the chain in which state s has the outcomes `outcome_start[s]:outcome_start[s + 1]`.

    `reward` and `duration` are expectations, by state. If the chain mixes quickly, the iteration starts from
    `initial_values`, and int64 `outcome_start`, int32 `next_state` and float64 `probability` are not copied.
    """
    state_count = len(reward)
    duration = np.ones(state_count) if duration is None else duration
    indices = np.arange(state_count + 1), np.asarray(outcome_start, np.int64), np.asarray(next_state, np.int32)
    chain = SparseModel(*indices, *map(to_float_array, (probability, reward, duration)))
    with limit_time(time_limit), np.errstate(all="ignore"):  # a result that overflows fails verification
        settings = SolverSettings(tolerance, initial_values=initial_values)
        if optimum := IterativeSolver(chain, settings).try_solve():
            return ChainValues(optimum.rates, optimum.values)
        arrays = run_with_adaptive_precision(
            lambda: MarkovChain(chain.to_working_precision()).compute_gain_and_bias(), time_limit
        )
    return ChainValues(*map(to_float_array, arrays))


def compute_frequencies(chain: SparseModel, start: Floats) -> Floats:
    """Return the long-run visits to each state of a float64 `chain` per unit of time, from the distribution `start`."""
    return to_float_array(
        run_with_adaptive_precision(lambda: compute_chain_frequencies(MarkovChain(chain.to_working_precision()), start))
    )


def compute_chain_values(chain: MarkovChain) -> tuple[Array, Array]:
    """Return the rates and differential values, in the working precision."""
    settings = SolverSettings(EVALUATION_TOLERANCE)
    if _should_iterate(chain) and (optimum := IterativeSolver(chain.model, settings).try_solve(chain)):
        return optimum.rates, optimum.values
    return chain.compute_gain_and_bias()


def compute_chain_frequencies(chain: MarkovChain, start: Floats) -> Array:
    """Return the long-run visits to each state per unit of time, in the working precision."""
    if _should_iterate(chain) and (visits := _try_power_iteration(chain)) is not None:
        return visits / dot_product(visits, chain.model.duration)
    return chain.compute_frequencies(to_working_array(start))


def _should_iterate(chain: MarkovChain) -> bool:
    is_large = chain.model.n_states > MIN_ITERATED_STATES and len(chain.model.next_state) > MIN_ITERATED_OUTCOMES
    return is_large and chain.class_count == 1 and get_decimal_digits() is None


def _try_power_iteration(chain: MarkovChain) -> Floats | None:
    """Return the limit of d Pⁿ, or None if the chain mixes slowly.

    One distribution can stop changing long before it crosses a rare transition, so two unrelated ones must coincide.
    """
    model = chain.model
    outcomes = model.outcome_start, np.asarray(model.next_state, np.int32), model.probability
    distributions = np.random.default_rng(0).exponential(size=(2, model.n_states)) * (chain.class_of >= 0)

    def advance_distributions(begin: int, end: int) -> None:
        for distribution in distributions[begin:end]:
            inflow = np.zeros(model.n_states)
            add_inflow(*outcomes, distribution, inflow)
            distribution[:] = inflow / inflow.sum()

    distances: list[float] = []
    while not distances or distances[-1] > DISTRIBUTION_TOLERANCE:
        run_in_parallel(advance_distributions, 2, 2 * len(model.next_state))
        distances.append(float(abs(distributions[0] - distributions[1]).sum()))
        if not is_converging(distances, DISTRIBUTION_TOLERANCE, MAX_POWER_ITERATIONS):
            return None
    return np.asarray(distributions[0])
