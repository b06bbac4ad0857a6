import numpy as np
import pytest
from scipy import stats

import rewardrate as rr
from rewardrate.experiments import compare


@pytest.fixture(scope="module")
def result():
    grid = {"epsilon": [0.1, 0.5], "alpha": [0.02, 0.3, 50]}
    return rr.run("two-loop", "differential-q", grid=grid, steps=3000, runs=12)


def test_compare_matches_paired_t_test(result):
    first, second = result[0], result[1]
    expected, actual = stats.ttest_rel(first.samples(), second.samples()), compare(first, second)
    assert actual.p_value == pytest.approx(expected.pvalue)
    assert (actual.low, actual.high) == pytest.approx(tuple(expected.confidence_interval()))
    assert compare(first, second.first(5)).difference == pytest.approx((first.samples() - second.samples())[:5].mean())
    assert compare(result, result.where(alpha=0.3, epsilon=0.1)) == compare(result.best(), second)
    assert compare(first, first)[:5] == (0, 0, 0, 0, 1)
    with pytest.raises(rr.InputError, match="at least 2 pairs"):
        compare(first, result[2])


def test_best_by_skips_diverged_settings(result):
    best_settings = result.best_by("epsilon")
    assert [setting.params["epsilon"] for setting in best_settings] == [0.1, 0.5]
    for best, group in zip(best_settings, (result[:2], result[3:5]), strict=True):
        assert best.samples().mean() == max(setting.samples().mean() for setting in group)
    assert [cell.params for cell in result.best_by("alpha").skipped] == [{"alpha": 50}]
    with pytest.raises(rr.InputError, match="did you mean 'epsilon'"):
        result.best_by("epsilom")


def test_best_by_reruns_best_settings_with_new_seed(result):
    best = result.best_by("epsilon", fresh_runs=5)[1]
    agent = rr.DifferentialQ(alpha=best.params["alpha"], epsilon=0.5)
    assert best.seed == 1
    assert np.array_equal(best.samples(), rr.run("two-loop", agent, steps=3000, runs=5, seed=1)[0].samples())


def test_batch_means_has_nominal_coverage_for_random_policy():
    task, runs = rr.tasks.TwoLoop(), 400
    setting = rr.run(task, rr.DifferentialQ(epsilon=1), steps=10_007, runs=runs)[0]
    exact_rate = rr.evaluate(task.model, np.full((9, 2), 0.5)).rate
    intervals = [setting.batch_means(run, level=0.9) for run in range(runs)]
    coverage = np.mean([interval.low < exact_rate < interval.high for interval in intervals])
    assert abs(coverage - 0.9) < 3 * np.sqrt(0.9 * 0.1 / runs)
