"""Reward centering whose R̄ converges to the target policy's reward rate, off-policy and at any γ.

Discounted values absorb any error of R̄, as an offset of 1/(1 − γ) times that error, so their TD error cannot
identify the rate. Differential values cannot absorb it, so a second learner with γ = 1 estimates R̄.
"""

from rewardrate.agents.base import LearnerWrapper, TDLearner
from rewardrate.engine.spaces import State, Step
from rewardrate.jit.random import Stream


class ExactCenteringWrapper(LearnerWrapper):
    """`learner` has a constant estimator, which is set to the rate of `rate_learner` before each of its updates."""

    learner: TDLearner

    def __init__(self, learner: TDLearner, rate_learner: TDLearner) -> None:
        super().__init__(learner)
        self.rate_learner = rate_learner

    def start(self, state: State, rng: Stream) -> None:
        self.learner.start(state, rng)
        self.rate_learner.start(state, rng)

    def learn(self, step: Step, rng: Stream) -> None:
        self.rate_learner.learn(step, rng)
        self.learner.estimator.value = self.rate_learner.reward_rate()
        self.learner.learn(step, rng)

    def reward_rate(self) -> float:
        return self.rate_learner.reward_rate()
