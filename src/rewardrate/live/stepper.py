"""The agent's half of the interaction step, arranged as one compiled call for each step of a user's loop."""

import math

import numpy as np

from rewardrate.common.arrays import Bools, Floats
from rewardrate.engine.agent import Learner
from rewardrate.engine.spaces import Action, Spaces, State, Step
from rewardrate.engine.states import create_state_buffer
from rewardrate.engine.steppers import AgentStepper
from rewardrate.jit.primitives import as_index

STOPPED, PAUSED, DIVERGED = -1, -2, -3  # status codes, returned instead of an action
CHOSEN_ACTION = -1  # passed instead of an action, if the one that the agent chose was executed


class LiveStepper(AgentStepper):
    """Holds the current state and the action that awaits its outcome. Its arguments must already be validated."""

    state_fields = ("steps", "action")
    always_checked = True  # its indices may come from a file, so every array access is bounds-checked

    def __init__(self, learner: Learner, spaces: Spaces) -> None:
        super().__init__(learner, spaces, check_ranges=True)
        self.states = create_state_buffer(spaces, check_ranges=False)
        self.steps = 0
        self.action: int = STOPPED

    def start_stream(self, observation: State) -> int:
        """Begin a stream of experience, and return the first action or a status code."""
        self.start(self.states.set_state(observation))
        return PAUSED if self.steps > 0 and self.wants_pause() else self.choose_action()

    def choose_action(self) -> int:
        action: int = self.act(self.states.get_state())
        self.action = action
        return action

    def get_executed_action(self, action: int) -> Action:
        return as_index(self.action if action == CHOSEN_ACTION else action)

    def compute_masked_values(self, state: State, allowed: Bools) -> Floats:
        """Return a copy of the values that `state` has under the dynamic mask `allowed`, which is not recorded."""
        self.mask.begin_query(allowed)
        values = self.values(state).astype(np.float64)
        self.mask_values(values, state)
        self.mask.end_query()
        return values

    def step(self, action: int, reward: float, observation: State, duration: float, terminal: bool, done: bool) -> int:
        """Learn from the outcome of `action`, and return the next action or a status code."""
        state, executed = self.states.get_state(), self.get_executed_action(action)
        self.learn(Step(state, executed, reward, self.states.set_state(observation), duration, terminal))
        self.steps, self.action = self.steps + 1, STOPPED
        if not math.isfinite(self.reward_rate()):
            return DIVERGED
        if done:
            return STOPPED
        return PAUSED if self.wants_pause() else self.choose_action()


class ContinuousLiveStepper(LiveStepper):
    """Its validator holds the action, so its response is 0 or a status code."""

    def choose_action(self) -> int:
        self.act(self.states.get_state())
        if math.isnan(self.validator.divergence_marker):
            return DIVERGED
        self.action = 0
        return self.action

    def get_executed_action(self, action: int) -> Action:
        return self.validator.action

    def replace_action(self, action: Floats) -> None:
        self.validator.validate_action(action, self.states.get_state(), self.learner)


def create_live_stepper(learner: Learner, spaces: Spaces) -> LiveStepper:
    return (ContinuousLiveStepper if spaces.has_continuous_actions else LiveStepper)(learner, spaces)
