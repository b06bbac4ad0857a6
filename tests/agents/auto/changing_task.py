"""A nonstationary task, for the tests and the benchmark."""

import rewardrate as rr
from rewardrate.engine.task import Simulator

CHANGE_STEP = 100_000


class SwitchingSimulator(Simulator):
    def __init__(self, before, after):
        self.before, self.after, self.step_count = before, after, 0

    def start(self, rng):
        return self.before.start(rng)

    def step(self, state, action, rng):
        self.step_count += 1
        if self.step_count <= CHANGE_STEP:
            return self.before.step(state, action, rng)
        return self.after.step(state, action, rng)


class ChangingAccessControl(rr.tasks.AccessControl):
    """The release probability is 0.06 for CHANGE_STEP steps, and then `release_probability`."""

    def build(self):
        after, spaces = super().build()
        return SwitchingSimulator(rr.tasks.AccessControl().build()[0], after), spaces
