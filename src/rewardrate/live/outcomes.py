"""Validation of the outcome of a step that a user's own loop passes in."""

from rewardrate.engine.input_validation import validate_float
from rewardrate.engine.spaces import Spaces, has_zero_durations
from rewardrate.errors import InputError


class OutcomeValidator:
    def __init__(self, spaces: Spaces) -> None:
        self.spaces = spaces
        self._minimizes_cost, self._allows_zero_duration = spaces.objective == "cost", has_zero_durations(spaces)

    def validate_outcome(
        self, reward: float | None, cost: float | None, duration: float | None, terminated: bool
    ) -> tuple[float, float]:
        """Return the reward to be maximized, and the duration."""
        if self._minimizes_cost and reward is not None:
            raise InputError(
                f"got reward={reward!r}, but this agent minimizes costs: pass cost=..., the negative of a reward"
            )
        if not self._minimizes_cost and cost is not None:
            raise InputError(
                f"got cost={cost!r}, but this agent maximizes rewards: pass reward, or create it with objective='cost'"
            )
        if terminated and not self.spaces.episodic:
            raise InputError(
                "got terminated=True, but this agent was created for a continuing task: create a discounted one with "
                "episodic=True, or pass the restart as an ordinary step, as rewardrate.gym.Continuing does"
            )
        reward = -validate_float("cost", cost) if self._minimizes_cost else validate_float("reward", reward)
        if not self.spaces.timed:
            if duration is not None and duration != 1:
                raise InputError(f"got duration={duration!r}, but this agent was created without timed=True")
            return reward, 1.0
        if (duration := validate_float("duration", duration)) < 0 or (duration == 0 and not self._allows_zero_duration):
            raise InputError(f"duration must be above 0, not {duration!r}")
        return reward, duration
