"""Validation of the actions that a learner returns. Compiled code indexes with whatever passes."""

import math
from typing import Any, Final

import numpy as np

from rewardrate.common.arrays import Floats
from rewardrate.common.memory import make_readonly_view
from rewardrate.engine.agent import Learner
from rewardrate.engine.masks import ActionMask
from rewardrate.engine.spaces import Spaces, State, get_action_bounds
from rewardrate.errors import OutOfRangeError
from rewardrate.jit.fingerprints import is_user_defined
from rewardrate.jit.objects import JitObject
from rewardrate.jit.primitives import as_index, check_type, speculate_value


class ActionValidator(JitObject):
    """Checks an action's type, and with `check_ranges` its range."""

    check_ranges: Final[bool]
    predicts_repeated_action: Final[bool]

    def __init__(self, spaces: Spaces, check_ranges: bool) -> None:
        self.check_ranges = check_ranges
        self.predicts_repeated_action = spaces.n_states is None  # real-valued states change little in one step
        self.n_actions, self.last_action = spaces.n_actions, 0

    def validate_action(self, chosen: Any, state: State, learner: Learner) -> int:
        action = int(check_type(chosen, "an integer", "the action from the agent's act"))
        if self.check_ranges and not 0 <= action < self.n_actions:
            raise OutOfRangeError("the agent's act returned action {}, outside 0 to {}", action, self.n_actions - 1)
        if self.predicts_repeated_action:
            action = self.last_action = speculate_value(self.last_action, action)
        return self.apply_mask(as_index(action), state, learner)

    def apply_mask(self, action: int, state: State, learner: Learner) -> int:
        return action


class MaskedActionValidator(ActionValidator):
    """Also checks the action mask, whatever `check_ranges` is."""

    def __init__(self, spaces: Spaces, mask: ActionMask, check_ranges: bool) -> None:
        super().__init__(spaces, check_ranges)
        self.mask = mask

    def apply_mask(self, action: int, state: State, learner: Learner) -> int:
        if self.mask.is_allowed(state, action):
            return action
        # Non-finite action values defeat the −∞ mask. Return an allowed action; scoring marks the run as diverged.
        values = learner.values(state)
        for candidate in range(min(len(values), self.n_actions)):
            if self.mask.is_allowed(state, candidate) and not math.isfinite(values[candidate]):
                return candidate
        self.reject_action(action, state)
        return action

    def reject_action(self, action: int, state: State) -> None:
        raise OutOfRangeError(
            "the agent's act returned action {}, which state {} does not allow; see spaces.action_mask", action, state
        )


class ContinuousMaskedActionValidator(MaskedActionValidator):
    """Omits the state from the error, since a compiled exception cannot hold a view of the run's memory."""

    def reject_action(self, action: int, state: State) -> None:
        raise OutOfRangeError(
            "the agent's act returned action {}, which the current state does not allow; see spaces.action_mask", action
        )


class BoundedActionValidator(JitObject):
    """Copies a continuous action into `action`, clipped to its bounds.

    A NaN is an error in a user's agent whose R̄ is finite. Otherwise it shows divergence: the run goes on with the
    middle of the bounds, and the NaN that is stored in `divergence_marker` is found when the run is scored.
    """

    state_fields = ("action",)
    action_size: Final[int]
    is_user_agent: Final[bool]

    def __init__(self, spaces: Spaces, learner: Learner) -> None:
        self.low, self.high = map(make_readonly_view, get_action_bounds(spaces))
        self.action_size, self.is_user_agent = spaces.action_size, is_user_defined(type(learner))
        self.action, self.divergence_marker = np.zeros(spaces.action_size), 0.0

    def validate_action(self, chosen: Any, state: State, learner: Learner) -> Floats:
        entries = check_type(chosen, "a float, or an array or tuple", "the continuous action from the agent's act")
        if len(entries) != self.action_size:
            raise OutOfRangeError(
                "the agent's act returned an action of {} numbers, not {}", len(entries), self.action_size
            )
        for i in range(self.action_size):
            entry = float(entries[i])
            if math.isnan(entry):
                if self.is_user_agent and math.isfinite(learner.reward_rate()):
                    raise OutOfRangeError("the agent's act returned an action whose entry {} is NaN", i)
                self.divergence_marker, entry = entry, (self.low[i] + self.high[i]) / 2
            self.action[i] = min(max(entry, self.low[i]), self.high[i])
        return self.action


def create_action_validator(spaces: Spaces, learner: Learner, mask: ActionMask, check_ranges: bool) -> Any:
    if spaces.has_continuous_actions:
        return BoundedActionValidator(spaces, learner)
    if spaces.allowed is None and not spaces.has_dynamic_mask:
        return ActionValidator(spaces, check_ranges)
    return (MaskedActionValidator if spaces.n_states else ContinuousMaskedActionValidator)(spaces, mask, check_ranges)
