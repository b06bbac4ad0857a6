"""The results of `solve` and `evaluate`."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from rewardrate.common.arrays import Floats, Ints, dot_product
from rewardrate.common.formatting import escape_control_characters, format_table
from rewardrate.errors import InputError
from rewardrate.mdp.model import MDP
from rewardrate.mdp.numerics.csr import counting_sort
from rewardrate.mdp.numerics.sparse_model import SparseModel
from rewardrate.mdp.numerics.tolerance import Tolerance, compute_immediate_rates
from rewardrate.mdp.policy import Policy, compute_pair_probabilities
from rewardrate.mdp.solvers.chain_evaluation import compute_frequencies
from rewardrate.mdp.state_variables import StateLabels

if TYPE_CHECKING:
    from pandas import DataFrame

MAX_REPR_STATES = 12
MAX_REPR_STATIONARY_STATES = 250_000  # above this, printing a result does not compute its stationary distribution


def check_model(mdp: object) -> None:
    if not isinstance(mdp, MDP):
        remedy = "pass its `.model`" if hasattr(type(mdp), "model") else "use read_mdp to read a file or table"
        raise InputError(f"mdp must be an MDP, not a {type(mdp).__name__}; {remedy}")


def format_ignored_columns(headings: Sequence[str], title: str = "Ignored columns") -> str:
    return f"{title}: {', '.join(map(escape_control_characters, headings))}"


@dataclass(frozen=True, eq=False, repr=False)
class PolicyResult(ABC):
    """The rates and differential values of a policy, by state. A cost model's results are costs."""

    mdp: MDP
    rates: Floats
    values: Floats

    @cached_property
    def rate(self) -> float | None:
        """The long-run reward or cost per step, or per unit of time. None if it differs by state."""
        tolerance = Tolerance(compute_immediate_rates(self.mdp.expected_reward, self.mdp.expected_duration))
        return float(self.rates[0]) if np.ptp(self.rates) <= tolerance(self.rates).min() else None

    @property
    def start_rate(self) -> float:
        """The expected rate under the model's start distribution."""
        return dot_product(self.mdp.start, self.rates) if self.rate is None else self.rate

    @property
    def ignored_columns(self) -> tuple[str, ...]:
        """The headings of the model's or log's table that were not read."""
        return self.mdp.ignored_columns

    @cached_property
    def metrics(self) -> dict[str, float]:
        """The long-run rate of each of the model's named metrics, from its start distribution."""
        return {name: dot_product(self.pair_frequencies, amounts) for name, amounts in self.mdp.metrics.items()}

    @cached_property
    def time_at_bounds(self) -> dict[str, tuple[float, float]]:
        """By state variable, the long-run fractions of time at its lowest and at its highest value.

        If the highest value only truncates a queue, more than a negligible fraction means that the range is too short.
        """
        mdp, fractions = self.mdp, {}
        if isinstance(mdp.states, StateLabels):
            stationary = np.add.reduceat(self.pair_frequencies * mdp.expected_duration, mdp.pair_start[:-1])
            for name, values in mdp.states.variables.items():
                column = mdp.states.get_column(name)
                low, high = (dot_product(stationary, column == bound) for bound in (values[0], values[-1]))
                fractions[name] = low, high
        return fractions

    @property
    def cut_probability(self) -> float:
        """The most probability that enumeration moved from the tails of one state-action pair's draws."""
        return self.mdp.cut_probability

    @property
    @abstractmethod
    def pair_frequencies(self) -> Floats:
        """How often each state-action pair is taken per step, or per unit of time, from the start distribution."""

    @abstractmethod
    def get_action_labels(self, state_count: int) -> list[Hashable]:
        """Return the action label, or a string of action probabilities, for each of the first `state_count` states."""

    def _build_frame(self, **extra_columns: Floats) -> DataFrame:
        from rewardrate.mdp.io.export import build_policy_frame

        columns = {"rate": self.rates, "value": self.values, **extra_columns}
        return build_policy_frame(self.mdp.states, self.get_action_labels(self.mdp.n_states), columns)

    def _format_summary(self, title: str, detail: str) -> str:
        mdp = self.mdp
        unit = "step" if mdp.duration is None else "unit of time"
        rate = f"{self.start_rate:.12g}" + (" from the start; it differs by state" if self.rate is None else "")
        rows = [
            (mdp.states[state], action, f"{self.rates[state]:.12g}", f"{self.values[state]:.6g}")
            for state, action in enumerate(self.get_action_labels(MAX_REPR_STATES))
        ]
        omitted_count = mdp.n_states - MAX_REPR_STATES
        footer = f"\n... and {omitted_count:,} more: see to_frame()" if omitted_count > 0 else ""
        heading = f"{title} {mdp.objective} per {unit}: {rate} ({detail})"
        if self.ignored_columns:
            footer += f"\n{format_ignored_columns(self.ignored_columns)}"
        footer += "".join(f"\n{line}" for line in self._format_truncation())
        return f"{heading}\n{format_table(('state', 'action', 'rate', 'value'), rows)}{footer}"

    def _format_truncation(self) -> Iterator[str]:
        if self.mdp.state_variables is not None and self.mdp.n_states > MAX_REPR_STATIONARY_STATES:
            yield "Share of time at each variable's bounds: see time_at_bounds"
        elif (variables := self.mdp.state_variables) is not None:
            yield "Share of time at each variable's bounds:"
            for name, (low, high) in self.time_at_bounds.items():
                shares = f"{low:.3g} at {variables[name][0]}, {high:.3g} at {variables[name][-1]}"
                yield f"  {escape_control_characters(name)}: {shares}"
        if self.cut_probability:
            yield f"Probability cut from the tails of draws: at most {self.cut_probability:.2g} per step"


@dataclass(frozen=True, eq=False, repr=False)
class Solution(PolicyResult):
    """An optimal policy with its rates and differential values. A cost model's results are costs.

    Attributes:
        actions: For each state, the index of the optimal action in `mdp.actions`.
        state_bounds: (states, 2). Lower and upper bounds on both the optimal rate and the policy's rate.
        method: The name of the algorithm used.
        iterations: The number of policies evaluated.
    """

    actions: Ints
    state_bounds: Floats
    method: str
    iterations: int

    @cached_property
    def policy(self) -> Policy:
        """A mapping from state label to action label."""
        return Policy(self.mdp, self.actions)

    @cached_property
    def pair_frequencies(self) -> Floats:
        frequencies = compute_pair_probabilities(self.mdp, self.actions)
        pairs = np.flatnonzero(frequencies)
        chain = SparseModel.from_mdp(self.mdp, np.int32).select_pairs(pairs)
        frequencies[pairs] = compute_frequencies(chain, self.mdp.start)
        return frequencies

    @cached_property
    def stationary(self) -> Floats:
        """The long-run fraction of time in each state, from the model's start distribution."""
        return np.add.reduceat(self.pair_frequencies * self.mdp.expected_duration, self.mdp.pair_start[:-1])

    @property
    def bounds(self) -> tuple[float, float]:
        """Lower and upper bounds on `rate`, or on `start_rate` if the rate differs by state."""
        lower, upper = self.state_bounds.T
        if self.rate is None:
            return dot_product(self.mdp.start, lower), dot_product(self.mdp.start, upper)
        return float(lower.min()), float(upper.max())

    def to_frame(self) -> DataFrame:
        """Return one row per state, with the columns state, action, rate and value."""
        return self._build_frame()

    def get_action_labels(self, state_count: int) -> list[Hashable]:
        return [self.mdp.actions[action] for action in self.actions[:state_count].tolist()]

    def __repr__(self) -> str:
        return self._format_summary("Optimal", f"by {self.method}")


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(PolicyResult):
    """The long-run results of a policy. A cost model's results are costs.

    Attributes:
        weights: The probability with which the policy selects each state-action pair of the model.
        pair_values: The differential action value of each pair.
        stationary: The long-run fraction of time in each state, from the model's start distribution.
        class_of: The index of each state's recurrent class, or −1 for a transient state.
        periods: The period of each recurrent class, in steps.
    """

    weights: Floats
    pair_values: Floats
    stationary: Floats
    class_of: Ints
    periods: Ints

    @cached_property
    def pair_frequencies(self) -> Floats:
        mdp = self.mdp
        durations = np.add.reduceat(self.weights * mdp.expected_duration, mdp.pair_start[:-1])
        if durations.all():
            frequencies = self.stationary / durations
        else:
            frequencies = compute_frequencies(SparseModel.from_mdp(mdp, np.int32).apply_policy(self.weights), mdp.start)
        return frequencies[mdp.pair_state] * self.weights

    @cached_property
    def action_values(self) -> Floats:
        """q(s, a) = r(s, a) − rate(s) τ(s, a) + Σ p(s' | s, a) v(s'): (states, actions), NaN where not allowed."""
        return self.mdp.by_state_and_action(self.pair_values)

    @cached_property
    def recurrent_classes(self) -> list[list[Hashable]]:
        """The state labels of each closed communicating class of the policy's Markov chain."""
        class_start, order = counting_sort(self.class_of + 1, len(self.periods) + 1)
        classes = np.split(order, class_start[1:-1])[1:]  # the first group holds the transient states
        return [[self.mdp.states[state] for state in states.tolist()] for states in classes]

    @property
    def period(self) -> int:
        """The least common multiple of the classes' periods; 1 if the chain is aperiodic."""
        return math.lcm(*self.periods.tolist())

    def to_frame(self) -> DataFrame:
        """Return one row per state, with the columns state, action (or probabilities), rate, value and stationary."""
        return self._build_frame(stationary=self.stationary)

    def get_action_labels(self, state_count: int) -> list[Hashable]:
        mdp = self.mdp
        pairs = np.flatnonzero(self.weights[: mdp.pair_start[min(state_count, mdp.n_states)]])
        distributions: dict[int, dict[Hashable, float]] = {}
        columns = mdp.pair_state[pairs].tolist(), mdp.pair_action[pairs].tolist(), self.weights[pairs].tolist()
        for state, action, weight in zip(*columns, strict=True):
            distributions.setdefault(state, {})[mdp.actions[action]] = weight
        return [_format_distribution(distribution) for distribution in distributions.values()]

    def __repr__(self) -> str:
        classes = f"{len(self.periods):,} recurrent class{'es' * (len(self.periods) > 1)}"
        return self._format_summary("Long-run", f"{classes}, period {self.period}")


def _format_distribution(probabilities: dict[Hashable, float]) -> Hashable:
    if len(probabilities) == 1:
        return next(iter(probabilities))
    return ", ".join(f"{action}: {probability:.4g}" for action, probability in probabilities.items())
