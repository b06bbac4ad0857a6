"""Keeps the values of an off-policy algorithm optimistic on tasks whose goal is to terminate.

With a reward of −1 per step, uncentered values start above the true ones and decrease where the agent has been, which
directs it to unvisited states. Centering removes that gradient, so a distant terminal state is found late or never.
An offset R̄ is equivalent to initial values of R̄ / (1 − γ), so a negative one is less optimistic than no centering.
"""

import math
from typing import Any

from rewardrate.sb3.centering import RewardCenteringMixin
from rewardrate.sb3.environments import Step

MAX_STEP_PENALTY = 1.0  # the reward scale that Stable-Baselines3's defaults assume
MAX_PENALTY_TO_RANGE_RATIO = 10  # a larger penalty would dominate the differences between small rewards
MAX_TRUNCATION_COUNT = 100  # after this many episodes without a termination, a task is treated as continuing


class OptimismMixin(RewardCenteringMixin):
    """Subtracts a step penalty until the first termination, and clips R̄ after it.

    The penalty depends only on differences between rewards, so a continuing task remains invariant to shifts.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._has_terminated = False
        self._is_penalty_allowed = False
        self._is_clipping_allowed = False
        self._step_penalty = 0.0
        self._min_rate, self._max_rate = math.inf, -math.inf  # over non-terminal steps
        self._truncation_count = 0
        super().__init__(*args, **kwargs)

    def _record_step(self, step: Step) -> None:
        super()._record_step(step)
        transitions = zip(step.rewards, step.durations, step.terminated, strict=True)
        rates = [reward / (duration or 1) for reward, duration, terminated in transitions if not terminated]
        self._min_rate, self._max_rate = min([self._min_rate, *rates]), max([self._max_rate, *rates])
        self._truncation_count += sum(step.truncated)

    def _update_step_penalty(self, has_termination: bool) -> None:
        """Update the step penalty before a batch is centered."""
        assert self.reward_offset is not None
        self._has_terminated = self._has_terminated or has_termination
        previous_penalty, self._step_penalty = self._step_penalty, self._compute_step_penalty()
        # The values were learned with the sum. After a termination the sum would bias the terminal value instead.
        if not self._step_penalty and not self._has_terminated:
            self.reward_offset += previous_penalty
        self._clip_offset()

    def _update_offset(self, mean_error: float, mean_weight: float) -> None:
        super()._update_offset(mean_error, mean_weight)
        self._clip_offset()

    def _clip_offset(self) -> None:
        """After a termination, clip R̄ to the interval that contains the optimal long-run reward rate.

        A terminal state's rate is 0, and no other rate exceeds the largest non-terminal reward. If that reward is not
        positive, R̄ is 0 and the targets equal the uncentered ones.
        """
        assert self.reward_offset is not None
        if self._has_terminated and self._is_clipping_allowed:
            self.reward_offset = max(0.0, min(self.reward_offset, self._max_rate * (self._time_unit or 1)))

    def _compute_step_penalty(self) -> float:
        """Return a positive penalty while the task may have a terminal state that has not been reached."""
        if self._has_terminated or self.gamma == 1 or not self._is_penalty_allowed:
            return 0.0
        if self._min_rate == self._max_rate:  # only a termination or an unseen reward can distinguish policies
            return MAX_STEP_PENALTY
        if 0 < self._truncation_count <= MAX_TRUNCATION_COUNT:
            rate_range = (self._max_rate - self._min_rate) * (self._time_unit or 1)
            return min(MAX_STEP_PENALTY, MAX_PENALTY_TO_RANGE_RATIO * rate_range)
        return 0.0
