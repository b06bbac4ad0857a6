import numpy as np
import pytest
from scipy import stats

from rewardrate.common.statistics import (
    MeanEstimate,
    compare_paired,
    compute_batch_means_interval,
    compute_bootstrap_interval,
    compute_mean_and_se,
    compute_time_average_interval,
)
from rewardrate.errors import InputError


@pytest.mark.parametrize("sample_count", [3, 10, 40])
def test_bootstrap_interval_has_nominal_coverage(sample_count):
    rng = np.random.default_rng(sample_count)
    intervals = [compute_bootstrap_interval(rng.normal(5, 2, sample_count), 0.9) for _ in range(400)]
    coverage = np.mean([interval.low < 5 < interval.high for interval in intervals])
    assert abs(coverage - 0.9) < 3 * np.sqrt(0.9 * 0.1 / 400)


def test_bootstrap_interval_is_asymmetric_for_skewed_samples():
    interval = compute_bootstrap_interval(np.array([0.0] * 38 + [20, 20]))
    assert (interval.mean, interval.low) == (1, 0)
    assert interval.high > 2


def test_batch_means_interval_matches_worked_example():
    # After the warm-up the batch rewards are 2 + 4 in time 2 and 12 + 6 in time 4: a rate of 24/6 = 4.
    # Their residuals are (6 − 8)/3 and (18 − 16)/3, whose standard error is 2/3.
    interval = compute_batch_means_interval(np.array([99.0, 2, 4, 4, 6]), np.array([1.0, 1, 1, 3, 1]), 2, 0.2, 0.95)
    assert interval[:2] == pytest.approx((4, 2 / 3))
    assert interval.high == pytest.approx(4 + stats.t.ppf(0.975, 1) * 2 / 3)


def test_batch_means_interval_rejects_more_batches_than_bins():
    with pytest.raises(InputError, match="batches=20 exceeds the 4 bins"):
        compute_batch_means_interval(np.ones(5), np.ones(5), 20, 0.2, 0.95)


@pytest.mark.parametrize("scale", [1e-300, 1e-200, 1e200, 1e307])
@pytest.mark.parametrize(
    "compute_statistics",
    [
        MeanEstimate.from_samples,
        compute_bootstrap_interval,
        lambda samples: compare_paired(samples, 0.95)[:4],
        lambda samples: compute_batch_means_interval(samples, np.full(100, 1000.0), 20, 0.2, 0.95),
    ],
    ids=["mean", "bootstrap", "paired", "batch_means"],
)
def test_statistics_are_proportional_to_scale(compute_statistics, scale):
    samples = np.random.default_rng(0).normal(1, 1, 100)
    assert np.divide(compute_statistics(samples * scale), scale) == pytest.approx(tuple(compute_statistics(samples)))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_p_value_is_independent_of_scale(scale):
    differences = np.array([1.0, 2, -1, 4])
    assert compare_paired(differences * scale, 0.95).p_value == pytest.approx(stats.ttest_1samp(differences, 0).pvalue)


def test_mean_and_se_scale_each_column_without_rounding():
    samples = np.random.default_rng(0).normal(3, 7, (25, 3))
    scales = np.array([1, 2.0**700, 2.0**-700])
    mean, se = compute_mean_and_se(samples * scales)
    assert np.array_equal(mean / scales, samples.mean(axis=0))
    assert np.array_equal(se / scales, samples.std(axis=0, ddof=1) / 5)


def simulate_waiting_times(shape):
    """Return waiting times of an initially empty M/D/1 queue at load 0.95, by Lindley's recursion."""
    walk = np.cumsum(1 - np.random.default_rng(0).exponential(1 / 0.95, shape), axis=-1)
    return walk - np.minimum(np.minimum.accumulate(walk, axis=-1), 0)


MEAN_WAITING_TIME = 0.95 / (2 * (1 - 0.95))  # the Pollaczek-Khinchine formula


@pytest.mark.parametrize("sign", [1, -1])
def test_batch_means_interval_covers_on_loaded_queue(sign):
    rates = sign * simulate_waiting_times((400, 10_000)).reshape(400, 100, -1).mean(axis=2)
    _, _, low, high = np.transpose([compute_batch_means_interval(run, np.ones(100), 20, 0.2, 0.95) for run in rates])
    assert np.mean((low < sign * MEAN_WAITING_TIME) & (sign * MEAN_WAITING_TIME < high)) >= 0.9
    assert np.median(high - low) < 2 * MEAN_WAITING_TIME


def test_time_average_interval_covers_despite_shared_transient():
    runs = simulate_waiting_times((100, 32, 320)).reshape(100, 32, 80, 4).sum(axis=3)
    intervals = [compute_time_average_interval(run, np.full((32, 80), 4.0), 20, 0.95) for run in runs]
    assert np.mean([interval.low < MEAN_WAITING_TIME < interval.high for interval in intervals]) >= 0.9


def test_constant_rate_has_zero_width_interval_with_unequal_bins():
    interval = compute_batch_means_interval(np.full(100, 0.1), np.linspace(1, 2, 100), 20, 0.2, 0.95)
    assert (interval.low, interval.high) == pytest.approx((0.1, 0.1), rel=1e-12)
