"""Running standardization of rewards."""

import math
from typing import Final

from rewardrate.errors import InputError
from rewardrate.jit.objects import JitObject

RELATIVE_TOLERANCE = 1e-14  # a difference below this fraction of a reward is rounding error


class RunningRewardNormalizer(JitObject):
    """Maps a reward R of duration τ to (R − `mean`·τ)/`std`, by the rate and deviation of the recorded rewards.

    The result is invariant to a shift or scaling of the rewards, and the moments are saved with the agent. `std` is 1
    until the rewards vary. Without `subtract_mean`, `mean` stays 0 and `std` is the root mean square. After `window`
    rewards, the moments become exponential moving averages with the step size 1/`window`.
    """

    state_fields = ("count", "mean_reward", "mean_duration", "mean", "variance", "std")
    subtracts_mean: Final[bool]

    def __init__(self, subtract_mean: bool = True, window: float = math.inf) -> None:
        if not window > 1:
            raise InputError(f"window must be greater than 1, not {window!r}")
        self.subtracts_mean, self.window = subtract_mean, float(window)
        self.count = self.mean_reward = self.mean_duration = self.mean = self.variance = 0.0
        self.std = 1.0

    def record_reward(self, reward: float, duration: float = 1.0) -> None:
        """Add a reward to the moments, by Welford's algorithm."""
        self.count = min(self.count + 1, self.window)
        self.mean_reward += (reward - self.mean_reward) / self.count
        self.mean_duration += (duration - self.mean_duration) / self.count
        old_residual = self.center_reward(reward, duration)
        if self.subtracts_mean and self.mean_duration > 0:
            self.mean = self.mean_reward / self.mean_duration
        self.variance += (old_residual * self.center_reward(reward, duration) - self.variance) / self.count
        if self.variance > 0:
            self.std = math.sqrt(self.variance)

    def center_reward(self, reward: float, duration: float = 1.0) -> float:
        """Return R − `mean`·τ."""
        residual = reward - self.mean * duration
        return 0.0 if abs(residual) < RELATIVE_TOLERANCE * abs(reward) else residual

    def normalize_reward(self, reward: float, duration: float = 1.0) -> float:
        """Return (R − `mean`·τ)/`std`."""
        return self.center_reward(reward, duration) / self.std

    def denormalize_rate(self, rate: float) -> float:
        """Return a rate of normalized rewards in the task's units."""
        return self.mean + self.std * rate
