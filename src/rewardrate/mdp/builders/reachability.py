"""Building a model by breadth-first search over a transition function."""

from array import array
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from rewardrate.errors import InputError
from rewardrate.mdp.builders.metrics import validate_metric_names
from rewardrate.mdp.model import MDP, Objective
from rewardrate.mdp.validation import format_pair, get_forbidden_payoff, quote_label

# These limits stop the search of an infinite model before it exhausts memory.
DEFAULT_MAX_STATES = 1_000_000
MAX_MEAN_OUTCOMES_PER_STATE = 20


def explore(
    outcomes: Callable[[Any, Any], Iterable[Sequence[Any]] | None],
    start: Hashable,
    actions: Iterable[Hashable] | Callable[[Any], Iterable[Hashable]],
    *,
    objective: Objective = "reward",
    continuous: bool = False,
    max_states: int = DEFAULT_MAX_STATES,
    metrics: Mapping[str, Callable[[Any, Any, Any], float]] | None = None,
) -> MDP:
    """Build the model of all states that are reachable from `start`.

    `outcomes(state, action)` returns or yields tuples `(probability, next_state, reward)`, with a duration as the
    fourth item if steps differ in length. It returns None or no tuples for an action that the state does not allow;
    a reward of −inf or a cost of inf has the same effect.
    `actions` lists the actions, or is a function from a state to its allowed actions. States and actions can be any
    hashable values. With `objective="cost"` the third item is a cost.

    With `continuous=True` the tuples are `(rate, next_state, reward)`, with an optional reward per unit of time as
    the fourth item; see `MDP.from_rates`. `metrics` maps names to functions of (state, action, next_state), which
    return the amount in that outcome.

    Raises InputError as soon as there are more than `max_states` states, or more than 20 × `max_states` outcomes
    (at least 20 million outcomes are always accepted).
    """
    for name, function in validate_metric_names(metrics).items():
        if not callable(function):
            raise InputError(f"metrics[{name!r}] must be a function of (state, action, next_state); got {function!r}")
    fixed_actions = [] if callable(actions) else list(actions)
    get_actions = actions if callable(actions) else lambda _: fixed_actions
    builder = _ModelBuilder(start, max_states, get_forbidden_payoff(objective))
    for state_index, state in enumerate(builder.states):  # `states` is the search queue, and grows during the loop
        for action in get_actions(state):
            builder.add_pair(state_index, action, outcomes(state, action) or ())
    return builder.build_model(objective, continuous, metrics or {})


class _ModelBuilder:
    """Accumulates states and outcomes. The outcomes are in typed arrays, at 4 or 8 bytes per item."""

    def __init__(self, start: Hashable, max_states: int, forbidden_payoff: float) -> None:
        if not isinstance(start, Hashable):
            raise InputError(f"start must be hashable, such as a tuple; got a {type(start).__name__}")
        self.states, self.state_indices = [start], {start: 0}
        self.action_indices: dict[Hashable, int] = {}
        self.max_states, self.forbidden_payoff = max_states, forbidden_payoff
        self.max_outcomes = MAX_MEAN_OUTCOMES_PER_STATE * max(max_states, DEFAULT_MAX_STATES)
        self.pairs = array("i")  # state, action and outcome count of each pair, flattened
        self.next_state, self.weight, self.payoff = array("i"), array("d"), array("d")
        self.optional_items = array("d")  # durations or, in continuous time, payoff rates

    def add_pair(self, state: int, action: Hashable, outcomes: Iterable[Sequence[Any]]) -> None:
        states, outcome_count = self.states, 0
        state_count, forbidden_payoff = len(states), self.forbidden_payoff
        for outcome in outcomes:
            try:
                weight, label, payoff = outcome if len(outcome) == 3 else self._store_optional_item(*outcome)
                # An outcome of weight 0 must not add a state.
                next_state = self.state_indices.setdefault(label, len(states)) if weight else state
                self.weight.append(weight)
                self.payoff.append(payoff)
            except TypeError:
                raise InputError(
                    f"{format_pair(states[state], action)}: an outcome is (probability, next_state, reward), with "
                    f"a hashable state and an optional duration; got {outcome!r}"
                ) from None
            self.next_state.append(next_state)
            outcome_count += 1
            if next_state == len(states):
                states.append(label)
            if payoff == forbidden_payoff and weight:
                self._discard_pair(state_count, outcome_count)
                return
            if next_state >= self.max_states or len(self.weight) > self.max_outcomes:
                raise self._make_size_error()
        if outcome_count:
            action_index = self.action_indices.setdefault(action, len(self.action_indices))
            self.pairs.fromlist([state, action_index, outcome_count])

    def _discard_pair(self, state_count: int, outcome_count: int) -> None:
        """Remove the last `outcome_count` outcomes, and the states that they added after the first `state_count`."""
        while len(self.states) > state_count:
            del self.state_indices[self.states.pop()]
        for column in (self.next_state, self.weight, self.payoff, self.optional_items):
            del column[-outcome_count:]

    def _store_optional_item(self, weight: float, label: Hashable, payoff: float, item: float) -> Sequence[Any]:
        """Store an outcome's fourth item and return the other three."""
        if isinstance(item, bool):  # Gymnasium's `terminated` flag, which is not a duration
            raise TypeError
        self.optional_items.append(item)
        return weight, label, payoff

    def _make_size_error(self) -> InputError:
        exceeds_max_states = len(self.states) > self.max_states
        limit = f"{self.max_states:,} states" if exceeds_max_states else f"{self.max_outcomes:,} outcomes"
        return InputError(
            f"more than {limit} are reachable (the last state added is {quote_label(self.states[-1])}); "
            "bound each state variable, such as a queue length, or increase max_states"
        )

    def build_model(self, objective: Objective, continuous: bool, metrics: Mapping[str, Callable[..., float]]) -> MDP:
        if 0 < len(self.optional_items) < len(self.weight):
            raise InputError(
                f"{len(self.optional_items):,} of {len(self.weight):,} outcomes have a fourth item; "
                "provide it for all or for none"
            )
        state, action, outcome_counts = np.reshape(self.pairs, (-1, 3)).T
        state, action = np.repeat(state, outcome_counts), np.repeat(action, outcome_counts)
        columns: tuple[Any, ...] = (state, action, self.next_state, self.weight, self.payoff)
        keywords: dict[str, Any] = {"states": self.states, "actions": list(self.action_indices), "objective": objective}
        if metrics:
            labels = self.states, keywords["actions"], self.states
            arguments = [[names[index] for index in column] for names, column in zip(labels, columns, strict=False)]
            keywords["metrics"] = {name: list(map(function, *arguments)) for name, function in metrics.items()}
        if continuous:
            return MDP.from_rates(*columns, payoff_rate=self.optional_items or 0.0, **keywords)
        return MDP.from_outcomes(*columns, duration=self.optional_items or None, **keywords)
