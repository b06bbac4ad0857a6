"""Checks the finite tasks against their known exact values."""

import numpy as np
import pytest

import rewardrate as rr
from rewardrate import tasks


@pytest.mark.parametrize(
    ("task", "optimal_rate", "uniform_rate"),
    [
        (tasks.TwoLoop(), 0.4, 0.3),
        (tasks.RandomWalk(), 0.1, 0),
        (tasks.RandomWalk7(), 1.75, 0.25),
        (tasks.AccessControl(release="before"), 2.743218, 1.698242),
        (tasks.AccessControl(), 2.747642, 1.698242),
        (tasks.Taxi(), 80 / 47, -3.279487),
        (tasks.RiverSwim(version=2021), 0.897222, 0.052620),
        (tasks.RiverSwim(), 0.066881, 0.000289),
        (tasks.Transient(), 2, 2),
        (tasks.TwoState(), 1, 0.5),
        (tasks.Triangle(), 1 / 3, 1 / 6),
        (tasks.TwoLoop(scale=10, shift=-1), 3, 2),
    ],
    ids=repr,
)
def test_task_rates_match_exact_values(task, optimal_rate, uniform_rate):
    assert rr.solve(task.model).rate == pytest.approx(optimal_rate, abs=1e-6)
    assert rr.evaluate(task.model).rate == pytest.approx(uniform_rate, abs=1e-6)


@pytest.mark.parametrize(
    ("task", "policy", "values"),
    [
        (tasks.TwoLoop(), [0.9, 0.1], [0.28, -0.60, -0.38, -0.16, 0.06, 1.40, 1.62, 1.84, 2.06]),
        (tasks.RandomWalk(), None, (np.arange(19) - 9) / 10),
        (tasks.RandomWalk7(), None, [-0.625, -1.125, -1.125, -0.625, 0.375, 1.875, 3.875]),
        (tasks.RiverSwim(), [0.0, 1.0], [-1.125928, -0.902992, -0.605744, -0.283726, 0.046549, 0.379577]),
        (tasks.Fork(), None, [0, -1, 1]),
        (tasks.Cycle(), None, [1, -1, 0]),
        (tasks.Transient(), None, [-11.909091, 0]),
    ],
)
def test_task_state_values_match_exact_values(task, policy, values):
    assert rr.evaluate(task.model, policy).values == pytest.approx(values, abs=1e-6)


def test_two_islands_rate_depends_on_start_state():
    assert list(rr.solve(tasks.TwoIslands().model).rates) == [1, 1, -1, -1]


@pytest.mark.parametrize(
    ("release", "expected_by_free_count"),
    [("before", [0.2064, 0.2085, 0.2257, 0.2060, 0.1051]), ("after", [0.1178, 0.2018, 0.2401, 0.2383, 0.1322])],
)
def test_access_control_state_order_follows_release(release, expected_by_free_count):
    model = tasks.AccessControl(release=release).model
    solution = rr.solve(model)
    distribution = rr.evaluate(model, solution).stationary.reshape(11, 4).sum(axis=1)
    assert (distribution if release == "before" else distribution[::-1])[:5] == pytest.approx(
        expected_by_free_count, abs=5e-5
    )
    assert [solution.policy[f"{free_count} free, priority 2"] for free_count in (3, 4)] == ["reject", "accept"]
