"""Named metrics from a model's columns and from the arguments of its constructors."""

from collections import namedtuple
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import rewardrate as rr
from rewardrate import MDP, InputError, read_mdp

# Two of three steps are up, and half of those end in a failure: 1/3 failures and a cost of 6/3 per step.
MODEL = pd.DataFrame(
    [("up", "run", "up", 0.5, 0), ("up", "run", "down", 0.5, 0), ("down", "fix", "up", 1, 6)],
    columns=["state", "action", "next_state", "probability", "cost"],
)
FAILURES = [0, 1, 0]


def compute_metrics(source, **options):
    return rr.solve(read_mdp(source, **options)).metrics


def test_numeric_column_is_a_metric():
    solution = rr.solve(read_mdp(MODEL.assign(failures=FAILURES, author="me")))
    assert (solution.rate, solution.metrics) == (pytest.approx(2), pytest.approx({"failures": 1 / 3}))
    assert solution.ignored_columns == ("author",)


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("failures", [0, None, 1]),
        ("failures", ["0", "many", "1"]),
        ("failures", [0, np.inf, 1]),
        ("cost center", [7, 7, 8]),
        ("Unnamed: 0", [0, 1, 2]),
        ("count", [4, 4, 9]),
    ],
)
def test_other_column_stays_ignored(heading, cells):
    mdp = read_mdp(MODEL.assign(**{heading: cells}))
    assert (mdp.metrics, mdp.ignored_columns, rr.solve(mdp).rate) == ({}, (heading,), pytest.approx(2))


def test_metric_shares_the_decimal_mark_and_cannot_change_it(write_csv):
    rows = [["state", "action", "next_state", "probability", "cost", "energy", "waste"]]
    rows += [["a", "go", "a", "0,5", "1.200", "1.500", "0.25"]] * 2
    solution = rr.solve(read_mdp(write_csv(rows, ";")))
    assert (solution.rate, solution.metrics, solution.ignored_columns) == (1200, {"energy": 1500}, ("waste",))


def test_doubtful_heading_becomes_a_metric_by_option_or_prefix():
    table = MODEL.assign(**{"repair time": [0, 0, 9]})
    with pytest.raises(InputError, match=r"might mean duration.*--column 'metric=repair time'"):
        read_mdp(table)
    expected = pytest.approx({"repair time": 3})
    assert compute_metrics(table, columns={"metric": "repair time"}) == expected
    assert compute_metrics(table.rename(columns={"repair time": "Metric: repair time"})) == expected
    with pytest.raises(InputError, match="row 1: failures is empty"):
        read_mdp(MODEL.assign(failures=[0, None, 1]), columns={"metric": "failures"})


def test_metric_per_time_accrues_in_both_kinds_of_table():
    # Up for 4 hours at 10 kW, then down for 1 hour at 5 kW: 45 / 5 kW, and one failure in 5 hours.
    table = MODEL[1:].assign(failures=[1, 0], power=[10, 5])
    for timed in table.assign(probability=1, duration=[4, 1]), table.drop(columns="probability").assign(rate=[0.25, 1]):
        assert compute_metrics(timed, columns={"metric_rate": "power"}) == pytest.approx({"failures": 0.2, "power": 9})
        assert compute_metrics(timed.rename(columns={"power": "kWh per hour"}))["kWh per hour"] == pytest.approx(9)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_metrics_of_any_name_round_trip(tmp_path, suffix):
    names = ["failures", "cost", "waiting_time", "stock", "next_failures", "id", "kWh per hour", "=1+1", "metric:x"]
    mdp = read_mdp(MODEL.assign(duration=[1, 2, 3]))
    state_type = namedtuple("State", "stock age")
    metrics = {name: np.array([index, 0.5]) for index, name in enumerate(names)}
    mdp = replace(mdp, states=[state_type(0, 1), state_type(1, 1)], metrics=metrics)
    rr.mdp.write_mdp(mdp, path := tmp_path / f"model.{suffix}")
    for source in mdp.to_frame(), path:
        assert compute_metrics(source) == pytest.approx(rr.solve(mdp).metrics)


def test_constructors_take_metrics():
    transitions = np.array([[[0.5, 0.5], [1, 0]], [[0, 1], [0, 1]]])
    by_outcome = np.zeros((2, 2, 2))
    by_outcome[0, 0, 1] = 1
    metrics = {"failures": by_outcome, "down": [0, 1]}
    mdp = MDP.from_arrays(transitions, [[0, -np.inf], [-6, -5]], layout="ass", metrics=metrics)
    assert rr.solve(mdp).metrics == pytest.approx({"failures": 1 / 3, "down": 1 / 3})

    def list_outcomes(state, _action):
        return [(0.5, "up", 0), (0.5, "down", 0)] if state == "up" else [(1, "up", 6)]

    mdp = rr.explore(list_outcomes, "up", ["go"], metrics={"failures": lambda _, __, next_state: next_state == "down"})
    assert rr.solve(mdp).metrics == pytest.approx({"failures": 1 / 3})


def test_absorbing_state_accrues_its_metric_rate_and_no_transitions():
    mdp = MDP.from_rates([0], [0], [0], [0], states="a", actions="b", metrics={"events": 1}, metric_rates={"queue": 3})
    assert rr.solve(mdp).metrics == {"events": 0, "queue": 3}


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ([1], "metrics must be a mapping"),
        ({3: [1]}, "nonempty strings"),
        ({"x": [1, 2]}, r"metrics\['x'\] must have one number for each of the 1 outcomes"),
        ({"x": [np.nan]}, "state 'a', action 'b': the metric 'x' is nan"),
    ],
)
def test_invalid_metrics_are_rejected(metrics, message):
    with pytest.raises(InputError, match=message):
        MDP.from_outcomes([0], [0], [0], [1], [0], states="a", actions="b", metrics=metrics)
