"""Options (temporally extended actions), and the exact model of a policy over them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from rewardrate.common.arrays import Bools, Floats
from rewardrate.common.memory import allocate_zeros
from rewardrate.errors import InputError, make_unknown_name_error
from rewardrate.mdp.builtin_labels import to_builtin_label
from rewardrate.mdp.model import MDP
from rewardrate.mdp.numerics.csr import expand_row_indices, select_rows
from rewardrate.mdp.numerics.graphs import build_adjacency, compute_distances
from rewardrate.mdp.policy import compute_pair_probabilities, is_policy_function
from rewardrate.mdp.validation import quote_label


@dataclass(frozen=True, eq=False)
class Option:
    """A policy with a termination condition, in the task's state and action labels.

    Attributes:
        name: The option's label in results.
        policy: A mapping or function from a state to an action, or to {action: probability}. The option cannot start,
            and always terminates, in a state that is not in the mapping or for which the function returns None.
        stop: Where else it terminates on arrival: a collection of states, one probability for all states, or a mapping
            or function from a state to a probability.
    """

    name: str
    policy: Mapping[Any, Any] | Callable[[Any], Any]
    stop: Collection[Any] | float | Mapping[Any, float] | Callable[[Any], float] = ()

    def __repr__(self) -> str:
        return f"Option({self.name!r})"


@dataclass(frozen=True, eq=False, repr=False)
class OptionSet:
    """Options on a model, as arrays.

    π is `action_probabilities[state, option, action]` and β is `termination_probabilities[state, option]`.
    """

    mdp: MDP
    names: list[Hashable]
    action_probabilities: Floats
    termination_probabilities: Floats

    @classmethod
    def of(cls, mdp: MDP, options: Sequence[Option], primitives: bool = True) -> OptionSet:
        """Tabulate `options`, preceded by one option per action if `primitives`.

        Raises InputError unless at least one option can start in each state.
        """
        primitive_count = mdp.n_actions if primitives else 0
        names = [*mdp.actions[:primitive_count], *(option.name for option in options)]
        for name in (name for name, count in Counter(names).items() if count > 1):
            raise InputError(f"more than one option or action is called {quote_label(name)}; names must be unique")
        action_probabilities = allocate_zeros((mdp.n_states, len(names), mdp.n_actions), "the options' policies")
        termination_probabilities = np.ones((mdp.n_states, len(names)))
        if primitives:
            action_probabilities[mdp.pair_state, mdp.pair_action, mdp.pair_action] = 1
        for index, option in enumerate(options, primitive_count):
            try:
                action_probabilities[:, index] = _tabulate_policy(mdp, option)
                termination_probabilities[:, index] = _tabulate_termination(mdp, option.stop)
            except InputError as error:
                raise InputError(f"option {quote_label(option.name)}: {error}") from None
        available = np.asarray(action_probabilities.any(axis=2))
        for state in np.flatnonzero(~available.any(axis=1))[:1]:
            raise InputError(
                f"no option can start in state {quote_label(mdp.states[state])}; add one, or set primitives=true"
            )
        return cls(mdp, names, action_probabilities, np.where(available, termination_probabilities, 1.0))

    @property
    def available(self) -> Bools:
        """Whether each option can start in each state: (states, options)."""
        return np.asarray(self.action_probabilities.any(axis=2))

    def with_interruptions(self, mask: Bools) -> OptionSet:
        """Return a copy with β = 1 wherever `mask`, of shape (states, options), is True."""
        return replace(self, termination_probabilities=np.where(mask, 1.0, self.termination_probabilities))

    def model(self) -> MDP:
        """Return the one-step MDP whose actions are the options. `solve` gives its optimal policy over options.

        The task's states come first, and an option is chosen in each. In each further state, labeled
        (state, option), that option is executing and is the only action.
        """
        mdp, can_continue = self.mdp, self.termination_probabilities < 1
        executing_labels = [(mdp.states[s], self.names[o]) for s, o in np.argwhere(can_continue).tolist()]
        executing_index = np.zeros(can_continue.shape, np.int64)
        executing_index[can_continue] = mdp.n_states + np.arange(len(executing_labels))

        pair, option = np.nonzero(self.action_probabilities[mdp.pair_state, :, mdp.pair_action])
        outcome_start, outcome = select_rows(mdp.outcome_start, pair)
        row = expand_row_indices(outcome_start)
        pair, option = pair[row], option[row]
        state, next_state = mdp.pair_state[pair], mdp.next_state[outcome]
        probability = self.action_probabilities[state, option, mdp.pair_action[pair]] * mdp.probability[outcome]
        beta = self.termination_probabilities[next_state, option]
        # Each outcome has up to four copies: the option starts or continues, and then terminates or continues.
        entries = [
            np.array([source, option, target, outcome, probability * weight])[:, exists & (weight > 0)]
            for source, exists in ((state, True), (executing_index[state, option], can_continue[state, option]))
            for target, weight in ((next_state, beta), (executing_index[next_state, option], 1 - beta))
        ]
        source, option, target, outcome, probability = np.hstack(entries)
        outcome = outcome.astype(np.int64)
        return MDP.from_outcomes(
            *(source, option, target, probability, mdp.sign * mdp.reward[outcome]),
            states=[*mdp.states, *executing_labels],
            actions=self.names,
            duration=None if mdp.duration is None else mdp.duration[outcome],
            start=np.pad(mdp.start, (0, len(executing_labels))),
            objective=mdp.objective,
        )

    def compute_rate(self, option_probabilities: Floats) -> float:
        """Return the exact rate, from the start distribution, of a (states, options) policy over options."""
        from rewardrate.mdp.evaluation import compute_start_rates

        model = self._model
        policy = np.vstack([option_probabilities, model.allowed[self.mdp.n_states :]])
        return float(compute_start_rates(model, [policy])[0])

    @cached_property
    def _model(self) -> MDP:
        return self.model()

    def check_termination(self) -> None:
        """Raise InputError if an option can fail to terminate, since the agent would then never choose again."""
        model = self._model
        source = model.pair_state[expand_row_indices(model.outcome_start)]
        is_decision_state = np.arange(model.n_states) < self.mdp.n_states
        distances = compute_distances(*build_adjacency(model.next_state, source, model.n_states), is_decision_state)
        never_terminates = distances[~is_decision_state] < 0
        for state, option in np.argwhere(self.termination_probabilities < 1)[never_terminates].tolist():
            name, label = self.names[option], self.mdp.states[state]
            raise InputError(
                f"option {quote_label(name)} never stops once it reaches state {quote_label(label)}; set its `stop`"
            )


def _evaluate_per_state(mdp: MDP, source: Mapping[Any, Any] | Callable[[Any], Any]) -> list[Any]:
    """Return the value of a mapping or function in each state, or None. Keys are compared as text, as in files."""
    if is_policy_function(source):
        return [source(state) for state in mdp.states]
    if not isinstance(source, Mapping):
        raise InputError(f"policy must be a mapping or a function from states; got a {type(source).__name__}")
    values = {str(to_builtin_label(state)): value for state, value in source.items()}
    labels = [str(state) for state in mdp.states]
    for label in sorted(values.keys() - labels)[:1]:
        raise make_unknown_name_error("state", label, labels)
    return [values.get(label) for label in labels]


def _tabulate_policy(mdp: MDP, option: Option) -> Floats:
    """Return π with shape (states, actions). A row is 0 where the option's policy is undefined."""
    choices = _evaluate_per_state(mdp, option.policy)
    is_defined = np.array([choice is not None for choice in choices])
    if not is_defined.any():
        raise InputError("policy must define an action in at least one state")
    # `compute_pair_probabilities` requires an action in every state.
    placeholders = (mdp.actions[action] for action in mdp.pair_action[mdp.pair_start[:-1]])
    policy = {
        state: placeholder if choice is None else choice
        for state, choice, placeholder in zip(mdp.states, choices, placeholders, strict=True)
    }
    return np.where(is_defined[:, None], mdp.by_state_and_action(compute_pair_probabilities(mdp, policy), 0), 0.0)


def _tabulate_termination(mdp: MDP, stop: Any) -> Floats:
    """Return β with shape (states,)."""
    if isinstance(stop, Real):
        probabilities = [stop] * mdp.n_states
    elif callable(stop) or isinstance(stop, Mapping):
        probabilities = _evaluate_per_state(mdp, stop)
    else:
        probabilities = _evaluate_per_state(mdp, dict.fromkeys([stop] if isinstance(stop, str) else stop, 1))
    for state, probability in zip(mdp.states, probabilities, strict=True):
        if not (probability is None or (isinstance(probability, Real | np.bool_) and 0 <= float(probability) <= 1)):
            raise InputError(
                f"the stop probability in state {quote_label(state)} is {probability!r}, which is not from 0 to 1"
            )
    return np.array([probability or 0 for probability in probabilities], float)
