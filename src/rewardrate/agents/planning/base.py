"""The wrapper that updates a learner with simulated transitions."""

from typing import Annotated

from rewardrate.agents.base import LearnerWrapper
from rewardrate.common.parameters import Bounds
from rewardrate.engine.agent import Learner
from rewardrate.engine.spaces import Step
from rewardrate.jit.random import Stream

_MAX_UPDATES_PER_STEP = 100_000  # bounds the time of one step
UpdateCount = Annotated[int, Bounds(1, _MAX_UPDATES_PER_STEP)]


class PlanningWrapper(LearnerWrapper):
    """After each real step, `learner` learns from `updates_per_step` simulated ones."""

    def __init__(self, learner: Learner, updates_per_step: int) -> None:
        super().__init__(learner)
        self.updates_per_step = updates_per_step

    def learn(self, step: Step, rng: Stream) -> None:
        self.on_real_step(step, rng)
        for _ in range(self.updates_per_step):
            simulated_step = self.sample_transition(rng)
            self.learner.start(simulated_step.state, rng)
            self.learner.learn(simulated_step, rng)
        self.learner.start(step.next_state, rng)

    def on_real_step(self, step: Step, rng: Stream) -> None:
        """Called before planning. With a known model, the real step is not used."""

    def sample_transition(self, rng: Stream) -> Step:
        raise NotImplementedError
