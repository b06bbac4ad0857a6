"""Agents that estimate no reward rate report none."""

import math

import numpy as np
import pytest

import rewardrate as rr
from rewardrate import plots

OPTIONS = {"steps": 200, "runs": 2, "workers": 1, "compiled": False}


@pytest.fixture(scope="module")
def result():
    return rr.run(rr.tasks.RandomWalk7(), rr.TD(gamma=0.9), grid={"eta": [0, 0.1]}, **OPTIONS)


def test_uncentered_td_reports_no_rate_estimate(result):
    assert "0 ± 0 " not in str(result)
    assert "estimated rate" not in str(result.where(eta=0))
    assert "estimated rate" in str(result)
    for metric in "rate_estimate", "rre":
        assert [metric in setting["metrics"] for setting in result.to_dict()["settings"]] == [False, True]
        assert result.summary()[metric].isna().tolist() == [True, False]
        assert result.to_frame()[metric].isna().tolist() == [True, True, False, False]
        assert result.curves(metric)["mean"].isna().tolist() == [True] * 100 + [False] * 100


@pytest.mark.parametrize("agent", ["q-learning", "sarsa"])
def test_uncentered_control_reports_no_rate_estimate(agent):
    assert list(rr.run("two-loop", agent, **OPTIONS)[0].metric_names) == ["reward", "policy_rate"]


def test_missing_estimate_is_not_plotted_ranked_or_compared(result):
    lines = plots.parameter_study(result, "eta", "rate_estimate").axes[0].lines
    assert list(lines[0].get_xdata()) == [0.1]
    for call in (
        lambda: plots.learning_curves(result[0], "rate_estimate"),
        lambda: result.best("rre"),
        lambda: result[0].interval("rate_estimate"),
        lambda: rr.compare(result[0], result[1], "rate_estimate"),
    ):
        with pytest.raises(rr.InputError, match="agent 'td' makes none"):
            call()


def test_uncentered_values_exist_only_for_own_gamma(result):
    assert result[0].samples("rate_estimate").tolist() == [0, 0]
    assert np.array_equal(result[0].values(gamma=0.9), result[0].values())
    with pytest.raises(rr.InputError, match=r"gamma=0\.99 require an estimate"):
        result[0].values(gamma=0.99)


def test_estimate_of_zero_rate_is_reported():
    model = rr.MDP.from_arrays(np.ones((1, 1, 1)), np.zeros((1, 1)))
    assert rr.run(model, "differential-q", **OPTIONS).metrics["rate_estimate"] == (0, 0)


def test_missing_rate_estimate_is_nan_in_metrics(result):
    assert math.isnan(result[0].metrics["rate_estimate"].mean)
