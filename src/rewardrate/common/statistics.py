"""Means, standard errors, confidence intervals and the paired t-test.

It uses scipy.special, imported on demand, since scipy.stats takes several times as long to import.
"""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple

import numpy as np

from rewardrate.common.arrays import Floats, Ints, dot_product
from rewardrate.common.formatting import format_number
from rewardrate.common.parameters import Bounds, validate_parameter
from rewardrate.errors import InputError

Level = Annotated[float, Bounds(0, 1, "()")]
_RESAMPLE_COUNT = 4_999
_MAX_DRAWS_PER_CHUNK = 2**20  # limits the memory of the bootstrap
_NEGLIGIBLE_RELATIVE_SE = 1e-12  # a smaller standard error is rounding error, and is printed as 0
_MIN_FIXED_POINT_SE, _MAX_FIXED_POINT_SE = 1e-7, 1e9  # outside this range, estimates are printed in `g` format

# The corrections of a time average's interval. They were tuned on an M/M/1 queue at load 0.95.
_MAX_NEGLIGIBLE_CORRELATION_TIME = 2  # in bins; the estimate for independent bins rarely exceeds it
_MAX_NEGLIGIBLE_SKEWNESS = 0.1  # of the mean
_MAX_NEGLIGIBLE_TREND = 1.5  # the first half's mean minus the overall mean, in standard errors
_MIN_EFFECTIVE_SAMPLE_SIZE = 6  # per trajectory; a random walk, which has no long-run mean, yields about 5
_TRANSIENT_BIAS_FACTOR = 3
_SKEWNESS_FACTOR = 3


class MeanEstimate(NamedTuple):
    """A mean over runs and its standard error. The mean is NaN with no runs, and `se` with fewer than two."""

    mean: float
    se: float

    @classmethod
    def from_samples(cls, samples: Floats) -> MeanEstimate:
        mean, se = compute_mean_and_se(samples)
        return cls(float(mean), float(se))

    def __str__(self) -> str:
        if math.isnan(self.mean):
            return "-"
        if not self.se > _NEGLIGIBLE_RELATIVE_SE * abs(self.mean):
            return format_number(self.mean) + (" ± 0" if self.se >= 0 else "")
        if not _MIN_FIXED_POINT_SE < self.se < _MAX_FIXED_POINT_SE:
            return f"{self.mean:.4g} ± {self.se:.2g}"
        decimals = max(0, 1 - math.floor(math.log10(self.se)))
        return f"{self.mean:.{decimals}f} ± {self.se:.{decimals}f}"


class Interval(NamedTuple):
    """A mean with its standard error and a confidence interval."""

    mean: float
    se: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{MeanEstimate(self.mean, self.se)} [{format_number(self.low)}, {format_number(self.high)}]"


class Comparison(NamedTuple):
    """The mean difference between two settings over pairs of runs, and the p-value of a two-sided paired t-test."""

    difference: float
    se: float
    low: float
    high: float
    p_value: float
    pairs: int

    def __str__(self) -> str:
        return f"first − second = {Interval(*self[:4])}, p = {self.p_value:.2g} over {self.pairs} pairs"


def compute_mean_and_se(samples: Floats) -> tuple[Floats, Floats]:
    """Return the mean along the first axis and its standard error, or NaN where there are too few samples."""
    n, nans = len(samples), np.full(samples.shape[1:], math.nan)
    if not n:
        return nans, nans
    scaled, exponents = _normalize_scale(samples)
    se = scaled.std(axis=0, ddof=1) / math.sqrt(n) if n > 1 else nans
    return np.ldexp(scaled.mean(axis=0), exponents), np.ldexp(se, exponents)


def compute_bootstrap_interval(samples: Floats, level: float = 0.95) -> Interval:
    """Return the expanded percentile bootstrap interval for the mean. The resampling seed is fixed.

    The plain percentile interval is too narrow for small n, so the tail probability is the one at which a normal
    distribution gives the t interval: Φ(−t √(n/(n − 1))).
    """
    n, estimate = len(samples), MeanEstimate.from_samples(samples)
    if n < 2:
        raise InputError(f"an interval needs at least 2 runs that did not diverge, not {n}; for one, use batch_means")
    rng, (scaled, exponent) = np.random.default_rng(0), _normalize_scale(samples)
    means = np.concatenate([rng.choice(scaled, (size, n)).mean(axis=1) for size in list_resample_chunk_sizes(n)])
    tail = _compute_expanded_tail(level, n)
    if tail < 1 / _RESAMPLE_COUNT:  # the quantile is beyond the most extreme resample
        return _compute_t_interval(estimate, level, n)
    return Interval(*estimate, *np.ldexp(np.quantile(means, [tail, 1 - tail]), exponent).tolist())


def compute_bootstrap_limits(estimates: Floats, replicates: Floats, n: int, level: float) -> tuple[Floats, Floats]:
    """Return the confidence limits of any statistics of n runs, from their `replicates`: (resamples, statistics).

    Each limit is the wider of the expanded percentile interval's, which follows skewness, and that of the t interval
    on the bootstrap's standard error, which can extend beyond the sample's range as it must for small n.
    """
    tail = _compute_expanded_tail(level, n)
    low, high = np.quantile(replicates, [tail, 1 - tail], axis=0)
    se = compute_mean_and_se(replicates)[1] * math.sqrt(len(replicates) * n / (n - 1))
    margins = _compute_t_critical_value(level, n) * se
    return np.minimum(low, estimates - margins), np.maximum(high, estimates + margins)


def list_resample_chunk_sizes(sample_count: int) -> list[int]:
    """Divide the bootstrap's resamples of `sample_count` values into chunks that fit in memory."""
    chunk_size = max(1, _MAX_DRAWS_PER_CHUNK // sample_count)
    return [min(chunk_size, _RESAMPLE_COUNT - start) for start in range(0, _RESAMPLE_COUNT, chunk_size)]


def compare_paired(differences: Floats, level: float) -> Comparison:
    """Return the t interval for the mean of the paired `differences`, and the p-value for a mean of 0."""
    from scipy.special import stdtr

    if (n := len(differences)) < 2:
        raise InputError(f"a comparison needs at least 2 pairs of runs that did not diverge, not {n}")
    mean, se = estimate = MeanEstimate.from_samples(differences)
    p_value = 2 * float(stdtr(n - 1, -abs(mean) / se)) if se else float(mean == 0)
    return Comparison(*_compute_t_interval(estimate, level, n), p_value, n)


def compute_batch_means_interval(rates: Floats, times: Floats, batches: int, warm_up: float, level: float) -> Interval:
    """Return an interval for Σ rate × time / Σ time, from equal batches of the bins after the fraction `warm_up`."""
    batches = validate_parameter("batches", batches, Annotated[int, Bounds(2)])
    warm_up = validate_parameter("warm_up", warm_up, Annotated[float, Bounds(0, 1, "[)")])
    usable_bin_count = len(rates) - math.ceil(warm_up * len(rates))
    if usable_bin_count < batches:
        raise InputError(
            f"batches={batches} exceeds the {usable_bin_count} bins left after warm_up={warm_up}; "
            "increase bins or reduce batches"
        )
    bin_count = usable_bin_count - usable_bin_count % batches
    scaled_rates, exponent = _normalize_scale(rates[-bin_count:])
    rewards, times = (scaled_rates * times[-bin_count:])[None], times[None, -bin_count:]
    return Interval(*np.ldexp(compute_time_average_interval(rewards, times, batches, level), exponent).tolist())


def compute_time_average_interval(rewards: Floats, times: Floats, batches: int, level: float) -> Interval:
    """Return an interval for the long-run value of Σ reward / Σ time.

    It is the t interval on batch means, widened if the bins are autocorrelated or skewed. It is unbounded if the
    trajectories are too short, relative to their autocorrelation time, to bound the rate.

    Args:
        rewards: The total reward in consecutive bins of independent trajectories: (trajectories, bins).
        times: The duration of each bin, in the same shape.
        batches: The number of batches per trajectory, which must divide the number of bins.
        level: The confidence level.
    """
    scaled_rewards, exponent = _normalize_scale(rewards.ravel())
    rewards = scaled_rewards.reshape(times.shape)
    reward, time = (totals.reshape(len(times) * batches, -1).sum(axis=1) for totals in (rewards, times))
    rate = float(reward.sum() / time.sum())
    # By the delta method, the ratio estimate has the standard error of the mean of these residuals.
    se = MeanEstimate.from_samples((reward - rate * time) / time.mean()).se
    if se > _NEGLIGIBLE_RELATIVE_SE * abs(rate):
        se, low_margin, high_margin = _compute_margins((rewards - rate * times) / times.mean(), se, batches, level)
    else:
        low_margin = high_margin = _compute_t_critical_value(level, len(time)) * se
    return Interval(*np.ldexp([rate, se, rate - low_margin, rate + high_margin], exponent).tolist())


def _compute_margins(residuals: Floats, se: float, batches: int, level: float) -> tuple[float, float, float]:
    """Return the corrected standard error, and the distances from the mean to the interval's lower and upper limits.

    `residuals`, (trajectories, bins), has mean 0, and `se` is the standard error of its batch means.
    """
    trajectory_count, bin_count = residuals.shape
    correlation_time, deviation = _estimate_correlation_time(residuals), float(residuals.std())
    effective_size = residuals.size / correlation_time
    sample_count, bias = float(trajectory_count * batches), 0.0
    skewness = float(np.mean((residuals / deviation) ** 3)) / math.sqrt(effective_size)
    if correlation_time > max(_MAX_NEGLIGIBLE_CORRELATION_TIME, bin_count / batches / 2):
        if bin_count / correlation_time < _MIN_EFFECTIVE_SAMPLE_SIZE:
            return math.inf, math.inf, math.inf
        # Subtracting the sample mean biases the autocovariances by about 2 effective samples.
        se = max(se, deviation / math.sqrt(effective_size - 2))
        sample_count = min(sample_count, 1 + effective_size / 2)
        # All trajectories share an initial transient, so if one is visible, their number does not reduce its bias.
        has_trend = abs(residuals[:, : bin_count // 2].mean()) > _MAX_NEGLIGIBLE_TREND * se
        bias = _TRANSIENT_BIAS_FACTOR * deviation / (bin_count / correlation_time if has_trend else effective_size)
    elif abs(skewness) < _MAX_NEGLIGIBLE_SKEWNESS:
        skewness = 0
    margin = _compute_t_critical_value(level, sample_count) * se + bias
    # A run that undersamples the long tail underestimates both the mean's magnitude and its standard error.
    extension = _SKEWNESS_FACTOR * skewness * margin
    return se, margin + max(-extension, 0), margin + max(extension, 0)


def _estimate_correlation_time(residuals: Floats) -> float:
    """Return the integrated autocorrelation time in bins, at least 1, by Geyer's initial positive sequence."""
    bin_count = residuals.shape[1]
    power = (np.abs(np.fft.rfft(residuals, 2 * bin_count)) ** 2).sum(axis=0)
    autocovariances = np.fft.irfft(power)[: bin_count - bin_count % 2]
    pair_sums = autocovariances.reshape(-1, 2).sum(axis=1)
    positive_sum = dot_product(pair_sums, np.logical_and.accumulate(pair_sums > 0))
    return max(2 * positive_sum / float(autocovariances[0]) - 1, 1)


def _normalize_scale(samples: Floats) -> tuple[Floats, Ints]:
    """Return samples / 2ᵉ and e, where e brings the largest magnitude along the first axis to [0.5, 1).

    Sums and squares then neither overflow nor underflow. Scaling by a power of 2 causes no rounding.
    """
    exponents = np.frexp(np.abs(samples).max(axis=0))[1]
    return np.ldexp(samples, -exponents), exponents


def _compute_t_critical_value(level: float, sample_count: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(sample_count - 1, (1 + validate_parameter("level", level, Level)) / 2))


def _compute_expanded_tail(level: float, n: int) -> float:
    from scipy.special import ndtr

    return float(ndtr(-_compute_t_critical_value(level, n) * math.sqrt(n / (n - 1))))


def _compute_t_interval(estimate: MeanEstimate, level: float, sample_count: int) -> Interval:
    margin = _compute_t_critical_value(level, sample_count) * estimate.se
    return Interval(*estimate, estimate.mean - margin, estimate.mean + margin)
