"""Intra-option Differential Q-learning."""

from rewardrate.agents.control.q_learning import QLearner
from rewardrate.agents.options.base import OptionLearner, OptionParameters, create_option_set, create_q_components
from rewardrate.common.memory import make_readonly_view
from rewardrate.engine.agent import Learner
from rewardrate.engine.spaces import Spaces, Step
from rewardrate.jit.primitives import as_index
from rewardrate.jit.random import Stream
from rewardrate.mdp.options import OptionSet
from rewardrate.values.stores import max_action_value


class IntraOptionQ(OptionParameters):
    """Intra-option Differential Q-learning: each step updates every option o that could have taken its action.

        ρ(o) = π(A | S, o) / π(A | S, O)          where O is the current option
        δ(o) = R − R̄ + (1 − β(S′, o)) Q(S′, o) + β(S′, o) max Q(S′, ·) − Q(S, o)
        Q(S, o) ← Q(S, o) + α ρ(o) δ(o)
        R̄ ← R̄ + η α Σ ρ(o) δ(o)

    β(s, o) is the probability that o terminates in s. An option is skipped if in S it can take an action that O cannot,
    since ρ cannot correct for that action. `options`, `primitives` and `interrupt` are as for inter-option-q.
    """

    def build(self, spaces: Spaces) -> Learner:
        options = create_option_set(self, spaces)
        learner = QLearner(*create_q_components(self, spaces, options))
        return IntraOptionLearner(learner, options, self.interrupt, spaces.model is not None)


class IntraOptionLearner(OptionLearner):
    """The update of `IntraOptionQ`. `coverage[s, O, o]` is whether O can take every action that o can take in s."""

    def __init__(self, learner: QLearner, options: OptionSet, interrupt: bool, has_model: bool) -> None:
        super().__init__(learner, options, interrupt, has_model)
        support = options.action_probabilities > 0
        self.coverage = make_readonly_view(~(~support @ support.transpose(0, 2, 1)))

    def learn(self, step: Step, rng: Stream) -> None:
        q, state, next_state, current_option = self.learner.q, step.state, step.next_state, as_index(self.option)
        alpha = self.learner.step_size.next_step_size(state, current_option)
        max_next_value = max_action_value(q.at(next_state))
        behavior_probability, total_error = self.action_probabilities[state, current_option, step.action], 0.0
        for option in range(self.termination_probabilities.shape[1]):
            probability = self.action_probabilities[state, option, step.action]
            beta = self.termination_probabilities[next_state, option]
            if probability > 0 and self.coverage[state, current_option, option]:
                # At β = 1 the option may be unavailable in S′, and 0 × −∞ would be NaN.
                next_value = (
                    max_next_value if beta == 1 else (1 - beta) * q.value(next_state, option) + beta * max_next_value
                )
                delta = self.learner.compute_td_error(step, q.value(state, option), next_value)
                weighted_error = probability / behavior_probability * delta
                q.add(state, option, alpha * weighted_error)
                total_error += weighted_error
        self.learner.estimator.update_rate(alpha, total_error, step, 1.0)
        if self.sample_termination(next_state, rng):
            self.start(next_state, rng)
