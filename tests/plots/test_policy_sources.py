"""`policy_map` accepts every kind of policy that the library returns."""

import numpy as np
import pandas as pd
import pytest

import rewardrate as rr
from rewardrate import plots, theory

# The states alternate. The best actions are 1 in state 0, and 0 in state 1.
MODEL = rr.MDP.from_arrays(np.array([[[0.0, 1], [1, 0]]] * 2), np.array([[0.0, 1], [1, 0]]))


def fit_log():
    rows = [(step % 2, step // 2 % 2, float(step % 2 != step // 2 % 2), 1 - step % 2) for step in range(80)]
    return rr.fit(pd.DataFrame(rows, columns=["state", "action", "reward", "next_state"]))


def run_agent():
    return rr.run(MODEL, rr.DifferentialQ(epsilon=1), steps=500, runs=2, workers=1, compiled=False)


@pytest.mark.parametrize(
    "create_policy",
    [
        fit_log,
        lambda: fit_log().policy,
        lambda: rr.evaluate(MODEL, {0: 1, 1: 0}),
        lambda: theory.solve_discounted(MODEL, gamma=0.9),
        lambda: rr.freeze(run_agent()),
        lambda: run_agent().policy(),
    ],
)
def test_deterministic_policy_is_drawn(create_policy):
    assert plots.policy_map(create_policy()).axes[0].lines[0].get_ydata().tolist() == [1, 0]


def test_stochastic_policy_is_drawn_as_percentages():
    figure = plots.policy_map(rr.evaluate(MODEL, np.array([[0.25, 0.75], [1, 0]])))
    assert figure.axes[0].images[0].get_array().tolist() == [[25, 100], [75, 0]]


def test_invalid_arguments_are_rejected():
    with pytest.raises(rr.InputError, match="result is a MDP with no table of actions"):
        plots.policy_map(MODEL)
    with pytest.raises(rr.InputError, match="omit them for a finite task"):
        plots.policy_map(rr.solve(MODEL), at=(0, 0))


@pytest.mark.parametrize("run", [-1, 2])
def test_animate_rejects_missing_run(run, tmp_path):
    with pytest.raises(rr.InputError, match=f"run={run} is not among this setting's 2 runs, from 0 to 1"):
        plots.animate(run_agent(), tmp_path / "a.gif", run=run)
