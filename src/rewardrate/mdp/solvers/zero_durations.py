"""Positive durations that give every policy the same rates as a model's own, some of which are 0."""

import numpy as np

from rewardrate.common.arrays import Array
from rewardrate.mdp.numerics.precision import create_vector, to_working_scalar
from rewardrate.mdp.numerics.sparse_model import SparseModel
from rewardrate.mdp.solvers.policy_iteration import PolicyIteration


def compute_positive_durations(model: SparseModel) -> Array:
    """Return a lower bound on τ' = τ + c (N(s) − Σ p N(s')), which is positive for every pair.

    N is the maximum expected number of steps until one takes time, and c = min positive τ / (2 max N). The added term
    has mean 0 in any recurrent class, so a bound on advantage / τ' is a bound on the error of a rate.
    """
    is_timed = model.duration > 0
    if is_timed.all():
        return model.duration
    for iterate in PolicyIteration(_build_step_counting_model(model)).generate_iterates():
        step_counts = iterate.values[:-1]
        potential = -step_counts * (model.duration[is_timed].min() / (2 * step_counts.max()))
        duration, rounding_error = model.compute_advantages(model.duration, create_vector(model.n_states), potential)
        if (duration > 2 * rounding_error).all():
            break
    return np.asarray(duration - rounding_error)


def _build_step_counting_model(model: SparseModel) -> SparseModel:
    """Return the model in which a pair of duration 0 has reward 1, and any other leads to a new terminal state."""
    is_timed, terminal_state = model.duration > 0, model.n_states
    return SparseModel(
        pair_start=np.append(model.pair_start, model.n_pairs + 1),
        outcome_start=np.append(model.outcome_start, len(model.next_state) + 1),
        next_state=np.append(np.where(is_timed[model.outcome_pair], terminal_state, model.next_state), terminal_state),
        probability=np.append(model.probability, create_vector(1, 1)),
        reward=np.where(np.append(is_timed, True), to_working_scalar(0), to_working_scalar(1)),
        duration=create_vector(model.n_pairs + 1, 1),
    )
