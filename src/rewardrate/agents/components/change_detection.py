"""A drift test on prediction errors, which detects that a task has changed."""

import numpy as np

from rewardrate.jit.objects import JitObject

WINDOW_LENGTHS = 128, 1024, 8192, 65536  # updates; short windows detect large changes early, long ones small changes
THRESHOLD = 6.0  # standard deviations
COUNT_RESET_DIVISOR = 4  # a detected change divides update counts by this


class ChangeDetector(JitObject):
    """Tests whether errors that should have mean zero have a recent nonzero mean.

    For each window length, with weight wᵏ = (1 − 1/length)ᵏ on the k-th latest error e, a change is detected if

        |Σ wᵏ e| − Σ wᵏ tolerance > THRESHOLD · √Σ w²ᵏ (variance + e²)/2

    With heavy-tailed errors, e² prevents a false alarm at an outlier, and `variance` one in a period without outliers.
    """

    state_fields = ("error_sums", "variance_sums", "tolerance_sums")

    def __init__(self) -> None:
        self.error_sums, self.variance_sums, self.tolerance_sums = (np.zeros(len(WINDOW_LENGTHS)) for _ in range(3))

    def detect_change(self, error: float, variance: float, tolerance: float) -> bool:
        """Add `error`, and return whether the mean error exceeds `tolerance`. A detection resets all sums."""
        is_detected = False
        for i in range(len(WINDOW_LENGTHS)):
            decay = 1 - 1 / WINDOW_LENGTHS[i]
            self.error_sums[i] = decay * self.error_sums[i] + error
            self.tolerance_sums[i] = decay * self.tolerance_sums[i] + tolerance
            self.variance_sums[i] = decay * decay * self.variance_sums[i] + (variance + error * error) / 2
            excess = max(abs(self.error_sums[i]) - self.tolerance_sums[i], 0.0)
            is_detected |= excess * excess > THRESHOLD * THRESHOLD * self.variance_sums[i]
        if is_detected:
            for i in range(len(WINDOW_LENGTHS)):
                self.error_sums[i] = self.variance_sums[i] = self.tolerance_sums[i] = 0.0
        return is_detected
