"""Inter-option Differential Q-learning."""

from typing import ClassVar

from rewardrate.agents.components.duration_estimators import PairDurationEstimator
from rewardrate.agents.control.q_learning import DifferentialQ, SemiMarkovQLearner
from rewardrate.agents.options.base import OptionLearner, OptionParameters, create_option_set, create_q_components
from rewardrate.common.parameters import Probability
from rewardrate.engine.agent import Learner
from rewardrate.engine.spaces import Spaces, Step
from rewardrate.jit.primitives import as_index
from rewardrate.jit.random import Stream


class InterOptionQ(OptionParameters):
    """Inter-option Differential Q-learning: one update each time an option O terminates, with reward R and duration τ.

        δ = R − L(S, O) R̄ + max Q(S′, ·) − Q(S, O)
        Q(S, O) ← Q(S, O) + α δ / L(S, O)
        R̄ ← R̄ + η α δ / L(S, O)
        L(S, O) ← L(S, O) + max(β, 1/n) (τ − L(S, O))      at the pair's n-th update

    β is `beta`. `options` is a list of `Option` or a file, and by default the task's options; `primitives` adds each
    action as an option. With `interrupt`, an option terminates in any state where another has a higher value.
    """

    handles_durations: ClassVar[bool] = True

    beta: Probability = DifferentialQ.beta

    def build(self, spaces: Spaces) -> Learner:
        options = create_option_set(self, spaces)
        duration_estimator = PairDurationEstimator(spaces.timed, self.beta, options.mdp.n_states, len(options.names))
        learner = SemiMarkovQLearner(*create_q_components(self, spaces, options), duration_estimator)
        return InterOptionLearner(learner, options, self.interrupt, spaces.model is not None)


class InterOptionLearner(OptionLearner):
    """Passes each terminated option to `learner` as a single step."""

    def learn(self, step: Step, rng: Stream) -> None:
        self.option_reward += step.reward
        self.option_duration += step.duration
        if self.sample_termination(step.next_state, rng):
            state, option = as_index(self.start_state), as_index(self.option)
            option_step = Step(state, option, self.option_reward, step.next_state, self.option_duration, False)
            self.learner.learn(option_step, rng)
            self.start(step.next_state, rng)
