"""Random search and lists of configurations, in Python and in sweep files."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

import rewardrate as rr
from rewardrate.experiments import Choice, LogUniform, Uniform, random_search, read_studies


def draw_values(distribution, count=2000):
    """A second parameter keeps repeated values from being merged."""
    return [grid["x"][0] for grid in random_search({"x": distribution, "y": Uniform(0, 9)}, count)]


def read_grids(tmp_path, text):
    (path := tmp_path / "sweep.toml").write_text(f'task = "two-loop"\nagent = "differential-q"\n{text}')
    return [study.grid for study in read_studies(path)]


@pytest.mark.parametrize(("low", "high"), [(1e-6, 10), (0.9999, 0.99999)])
def test_draws_follow_their_distribution(low, high):
    for distribution, expected in (Uniform, stats.uniform(low, high - low)), (LogUniform, stats.loguniform(low, high)):
        values = draw_values(distribution(low, high))
        assert low <= min(values) < max(values) <= high
        assert stats.kstest(values, expected.cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("distribution", "expected"),
    [
        (Uniform(1, 3, integer=True), [1 / 3] * 3),
        (LogUniform(1, 3, integer=True), np.diff(np.log([1, 2, 3, 4])) / np.log(4)),
        (Choice([1, 2, 3]), [1 / 3] * 3),
    ],
)
def test_discrete_draws_include_both_limits(distribution, expected):
    counts = Counter(draw_values(distribution))
    assert [counts[value] / counts.total() for value in (1, 2, 3)] == pytest.approx(expected, abs=0.04)


def test_draws_depend_only_on_seed_index_and_parameter():
    alpha = {"alpha": LogUniform(0.001, 1)}
    extended = random_search({"eta": LogUniform(0.001, 1)} | alpha, 8)
    assert [{"alpha": grid["alpha"]} for grid in extended[:3]] == random_search(alpha, 3)
    assert all(grid["alpha"] != grid["eta"] for grid in extended)
    assert random_search(alpha, 3, seed=1) != random_search(alpha, 3)
    assert len(random_search({"alpha": Choice([0.1, 0.2])}, 50)) == 2


def test_larger_search_computes_only_new_samples(tmp_path, executed_runs):
    for samples in 2, 3:
        grid = random_search({"alpha": LogUniform(0.001, 1)}, samples)
        rr.run("two-loop", "differential-q", grid=grid, steps=5, runs=1, out=tmp_path, compiled=False)
    assert executed_runs == [(element["alpha"][0], 0) for element in grid]


def test_sweep_file_draws_as_python_does(tmp_path):
    text = """
        samples = 4
        search_seed = 3
        grid.task.shift = [0, 4]
        [[study]]
        grid.alpha = {log_uniform = ["1/64", 1]}
        grid.eta = {choice = [0.5, 1]}
        [[study]]
        configurations = [{alpha = 0.1, eta = 1}, {alpha = "1/2", task.scale = 2}]
    """
    search, listed = read_grids(tmp_path, text)
    space = {"task.shift": [0, 4], "alpha": LogUniform(1 / 64, 1), "eta": Choice([0.5, 1])}
    assert search == random_search(space, 4, seed=3)
    assert listed == [
        {"alpha": [0.1], "eta": [1], "task.shift": [0, 4]},
        {"alpha": [0.5], "task.scale": [2], "task.shift": [0, 4]},
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("samples = 3", "samples has no effect"),
        ("[[study]]\nsearch_seed = 3", "search_seed has no effect"),
        ("grid.alpha = {uniform = [0, 1]}", "requires the number of configurations"),
        ("samples = 3\ngrid.alpha = {uniform = [0]}", r"grid.alpha must be \{choice"),
        ("samples = 3\ngrid.alpha = {log_uniform = [0, 1]}", "low of LogUniform must be a number above 0"),
        ("samples = 3\ngrid.alpha = {uniform = [1, 0]}", "requires low < high"),
        ("samples = 1e9\ngrid.alpha = {uniform = [0, 1]}", "samples must be"),
        ("configurations = []", "configurations is empty"),
        ("grid.alpha = 1\nconfigurations = [{alpha = 0.1}]", "in both grid and configurations"),
    ],
)
def test_invalid_sweep_file_is_rejected(tmp_path, text, message):
    with pytest.raises(rr.InputError, match=message):
        read_grids(tmp_path, text)


def test_distribution_requires_a_search_and_a_search_a_distribution():
    with pytest.raises(rr.InputError, match="random_search"):
        rr.run("two-loop", "differential-q", grid={"alpha": Uniform(0, 1)})
    with pytest.raises(rr.InputError, match="at least one parameter"):
        random_search({"alpha": [0.1, 0.2]}, 5)
