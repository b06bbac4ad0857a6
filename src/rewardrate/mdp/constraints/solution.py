"""`solve` with constraints, and its result."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from rewardrate.common.arrays import Floats, Ints
from rewardrate.common.parameters import validate_parameter
from rewardrate.mdp.constraints.bounds import Bound, Constraints, parse_constraints
from rewardrate.mdp.constraints.column_generation import ColumnGenerator
from rewardrate.mdp.constraints.stationary_policy import find_stationary_policy, mix_columns
from rewardrate.mdp.model import MDP
from rewardrate.mdp.numerics.csr import expand_row_indices, find_group_argmax, select_rows
from rewardrate.mdp.numerics.timeout import DEFAULT_TIME_LIMIT, SolverError, limit_time
from rewardrate.mdp.numerics.tolerance import RELATIVE_TOLERANCE
from rewardrate.mdp.policy import Policy, PolicyLike, get_action_indices
from rewardrate.mdp.results import Evaluation
from rewardrate.mdp.solver import RelativeTolerance
from rewardrate.mdp.solvers.progress import report_bounds

if TYPE_CHECKING:
    from pandas import DataFrame


class RandomizedPolicy(Policy):
    """A policy whose entry is {action: probability} in the states where it randomizes. `actions` has the likeliest."""

    def __init__(self, mdp: MDP, weights: Floats) -> None:
        super().__init__(mdp, get_action_indices(mdp, find_group_argmax(weights, mdp.pair_state, mdp.n_states)))
        self.weights = weights

    def get_choice(self, index: int) -> Any:
        mdp, begin = self.mdp, self.mdp.pair_start[index]
        pairs = begin + np.flatnonzero(self.weights[begin : mdp.pair_start[index + 1]])
        if len(pairs) == 1:
            return super().get_choice(index)
        return {mdp.actions[mdp.pair_action[pair]]: float(self.weights[pair]) for pair in pairs}

    def select_entries(self, indices: Ints) -> tuple[Ints, Ints, Floats]:
        row_start, pairs = select_rows(self.mdp.pair_start, indices)
        is_taken = self.weights[pairs] > 0
        pairs = pairs[is_taken]
        return expand_row_indices(row_start)[is_taken], self.mdp.pair_action[pairs], self.weights[pairs]


@dataclass(frozen=True, eq=False, repr=False)
class ConstrainedSolution(Evaluation):
    """The best policy, from the model's start distribution, among those whose metrics meet the constraints.

    Attributes:
        constraints: The one-sided bounds, each with its `metric` and `limit`.
        bounds: Lower and upper bounds on the optimal `start_rate`.
        shadow_prices: By metric, the change in the optimal rate per unit increase of its bound; 0 if it does not bind.
        iterations: The number of deterministic policies that were generated.
    """

    constraints: tuple[Bound, ...]
    bounds: tuple[float, float]
    shadow_prices: dict[str, float]
    iterations: int

    method = "column generation"

    @cached_property
    def policy(self) -> RandomizedPolicy:
        """A mapping from state label to action label, or to {action label: probability} where the policy randomizes."""
        return RandomizedPolicy(self.mdp, self.weights)

    @property
    def randomized_states(self) -> list[Hashable]:
        """The labels of the states in which the policy randomizes."""
        action_counts = np.add.reduceat(self.weights > 0, self.mdp.pair_start[:-1], dtype=np.int64)
        return [self.mdp.states[state] for state in np.flatnonzero(action_counts > 1).tolist()]

    def to_frame(self) -> DataFrame:
        """Return the columns of an `Evaluation` and probability, with one row for each action that a state takes."""
        from rewardrate.mdp.io.export import build_label_array

        pairs = np.flatnonzero(self.weights)
        frame = super().to_frame().iloc[self.mdp.pair_state[pairs]].reset_index(drop=True)
        frame["action"] = build_label_array(self.mdp.actions)[self.mdp.pair_action[pairs]]
        frame.insert(2, "probability", self.weights[pairs])
        return frame

    def __repr__(self) -> str:
        conditions = ", ".join(
            f"{bound} at a shadow price of {self.shadow_prices[bound.metric]:.6g}" for bound in self.constraints
        )
        return self._format_summary("Optimal", f"subject to {conditions or 'no bound'}")


def solve_constrained(
    mdp: MDP,
    constraints: Constraints,
    *,
    tolerance: float = RELATIVE_TOLERANCE,
    initial_policy: PolicyLike = None,
    time_limit: float = DEFAULT_TIME_LIMIT,
    progress: bool | None = None,
) -> ConstrainedSolution:
    """Return the optimal policy whose metrics meet `constraints`. The other arguments are those of `solve`."""
    bounds, tolerance = (
        parse_constraints(constraints, mdp),
        validate_parameter("tolerance", tolerance, RelativeTolerance),
    )
    with report_bounds(mdp, tolerance, validate_parameter("progress", progress, bool | None)) as on_update:
        generator = ColumnGenerator(mdp, bounds, tolerance, initial_policy, on_update)
        try:
            with limit_time(time_limit):
                mixture = generator.find_optimal_mixture()
                iteration_count, evaluation = len(generator.columns), find_stationary_policy(generator, mixture)
        except SolverError as error:
            if (incumbent := generator.incumbent) is not None:
                error.policy = RandomizedPolicy(mdp, mix_columns(mdp, generator.columns, incumbent.weights))
                low, high = sorted((mdp.sign * incumbent.value, mdp.sign * float(generator.upper_bound)))
                error.bounds = low, high
            raise
    shadow_prices = dict.fromkeys(constraints, 0.0)
    for bound, price in zip(bounds, mixture.prices.tolist(), strict=True):
        shadow_prices[bound.metric] += mdp.sign * bound.sign * price
    rates = evaluation.start_rate, mdp.sign * mixture.value, mdp.sign * float(generator.upper_bound)
    return ConstrainedSolution(
        **{field.name: getattr(evaluation, field.name) for field in fields(evaluation)},
        constraints=tuple(bounds),
        bounds=(min(rates), max(rates)),
        shadow_prices=shadow_prices,
        iterations=iteration_count,
    )
