"""The parameters of the option agents, and the execution of options."""

import os
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, Final, Self

import numpy as np

from rewardrate.agents.components.policies import EpsilonGreedy, Policy, create_placeholder_model
from rewardrate.agents.components.rate_estimators import TDRateEstimator
from rewardrate.agents.components.step_sizes import StepSize
from rewardrate.agents.control.q_learning import QLearner
from rewardrate.agents.factories import create_step_size, get_initial_rate
from rewardrate.agents.parameter_groups import Decay, InitialRateParameters, StepSizeParameters
from rewardrate.common.arrays import Floats
from rewardrate.common.memory import make_readonly_view
from rewardrate.common.parameters import Positive, Probability
from rewardrate.engine.agent import Learner
from rewardrate.engine.spaces import OptionSpaces, Spaces, State
from rewardrate.errors import InputError
from rewardrate.jit.primitives import as_index
from rewardrate.jit.random import Stream
from rewardrate.mdp.options import Option, OptionSet
from rewardrate.values.factory import set_initial_values
from rewardrate.values.stores import Table, max_action_value


class OptionParameters(StepSizeParameters, InitialRateParameters):
    """Values are a table whose actions are options, and R̄ has the step size `eta` × α.

    Options are chosen ε-greedily with ε = `epsilon`, which is multiplied by `epsilon_decay` after every choice. Values
    start at 0, or at `initial_values`: a number, or a (states, options) array.
    """

    handles_off_policy: ClassVar[bool] = False

    options: Any = None
    primitives: bool = True
    interrupt: bool = False
    alpha: Positive = 0.125
    eta: Positive = 0.003  # with sparse rewards, a faster R̄ decays to 0 before the values propagate
    decay: Decay = 1.0
    epsilon: Probability = 0.1
    epsilon_decay: Decay = 1.0
    initial_values: Any = None

    def resolve_references(self, spaces: Spaces) -> Self:
        if isinstance(self.options, str | os.PathLike):
            return self.replace(options=_load_options(self.options, spaces))
        return self


def create_option_set(agent: OptionParameters, spaces: Spaces) -> OptionSet:
    """Return the options that `agent` chooses among. If the model is known, check that each terminates."""
    if spaces.n_states is None:
        raise InputError("options require a task whose states are integers; this task's states are real-valued")
    if spaces.has_dynamic_mask:
        raise InputError(
            "options need every state's allowed actions in advance, and this task reports its action_mask (or "
            "is_allowed) only with each observation; use differential-q or auto"
        )
    mdp = spaces.model or create_placeholder_model(spaces)
    options = OptionSet.of(mdp, _load_options(agent.options, spaces), agent.primitives)
    if spaces.model:
        options.check_termination()
    return options


def _load_options(options: Any, spaces: Spaces) -> Sequence[Option]:
    if options is None:
        if not isinstance(spaces, OptionSpaces):
            raise InputError("options=None, and this task has no default options; pass a file or a list of Option")
        return spaces.options
    if isinstance(options, str | os.PathLike) or hasattr(options, "columns"):
        from rewardrate.mdp.io.option_table import read_options

        return read_options(options)
    option_list = options if isinstance(options, Sequence) else [options]
    if not all(isinstance(option, Option) for option in option_list):
        raise InputError(f"options must be a file, a DataFrame or a list of Option, not {options!r}")
    return option_list


def create_q_components(
    agent: OptionParameters, spaces: Spaces, options: OptionSet
) -> tuple[Table, TDRateEstimator, StepSize, Policy]:
    """Return the first arguments of a `QLearner` whose actions are `options`."""
    q = Table(options.mdp.n_states, len(options.names), options.available)
    set_initial_values(q, agent.initial_values, spaces.sign)
    estimator = TDRateEstimator(agent.eta, initial_rate=get_initial_rate(agent, spaces))
    policy = EpsilonGreedy(agent.epsilon, agent.epsilon_decay)
    return q, estimator, create_step_size(agent, spaces), policy


class OptionLearner(Learner):
    """Executes an option until it terminates; then `learner`, whose actions are the options, chooses the next.

    It does not define `values`, because its action in a state depends on the current option.
    """

    state_fields = ("option", "start_state", "option_reward", "option_duration")
    interrupt: Final[bool]

    def __init__(self, learner: QLearner, options: OptionSet, interrupt: bool, has_model: bool) -> None:
        self.learner, self.interrupt = learner, interrupt
        self.options, self.has_model = options, has_model
        probabilities = options.action_probabilities
        self.action_probabilities = make_readonly_view(probabilities)  # (states, options, actions)
        self.termination_probabilities = make_readonly_view(options.termination_probabilities)  # (states, options)
        is_deterministic = probabilities.max(axis=2) == 1
        self.deterministic_action = make_readonly_view(np.where(is_deterministic, probabilities.argmax(axis=2), -1))
        self.option = self.start_state = 0
        self.option_reward = self.option_duration = 0.0

    def start(self, state: State, rng: Stream) -> None:
        self.learner.start(state, rng)
        self.option, self.start_state = self.learner.act(state, rng), state
        self.option_reward = self.option_duration = 0.0

    def act(self, state: State, rng: Stream) -> int:
        option = as_index(self.option)
        action = self.deterministic_action[state, option]
        return as_index(action) if action >= 0 else as_index(rng.choice(self.action_probabilities[state, option]))

    def sample_termination(self, state: int, rng: Stream) -> bool:
        """Return whether the current option terminates or is interrupted in `state`."""
        if self.interrupt and self.learner.q.value(state, self.option) < max_action_value(self.learner.q.at(state)):
            return True
        return bool(rng.random() < self.termination_probabilities[state, as_index(self.option)])

    def reward_rate(self) -> float:
        return self.learner.reward_rate()

    def option_values(self) -> Floats:
        """Return Q as (states, options), as costs on a cost task. An unavailable option has −∞, or +∞ as a cost."""
        return self.options.mdp.sign * self._get_q_table() + 0.0

    def policy(self) -> dict[Hashable, Hashable]:
        """Return the name of a greedy option for each state."""
        names = (self.options.names[option] for option in self._get_q_table().argmax(axis=1))
        return dict(zip(self.options.mdp.states, names, strict=True))

    def policy_rate(self) -> float:
        """Return the exact rate of choosing uniformly among greedy options, with interruption if `interrupt`."""
        if not self.has_model:
            raise InputError("policy_rate needs a task whose model is known")
        q = self._get_q_table()
        is_greedy = q == q.max(axis=1, keepdims=True)
        options = self.options.with_interruptions(~is_greedy) if self.interrupt else self.options
        return options.compute_rate(is_greedy / is_greedy.sum(axis=1, keepdims=True))

    def _get_q_table(self) -> Floats:
        return self.learner.q.weights[: len(self.termination_probabilities)]
