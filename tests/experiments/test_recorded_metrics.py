"""Metrics that tasks and agents record, through runs, storage and the command."""

import json

import numpy as np
import pandas as pd
import pytest

import rewardrate as rr


class Alternating(rr.Task):
    """Visits states 0 and 1 in turn, and records 3 in state 1."""

    name: str = "visits"
    objective = "cost"
    n_states, n_actions = 2, 1

    def setup(self):
        self.metric_names = ("unused", self.name)

    def step(self, state, action, rng):
        self.record_metric(self.name, 3 * state)
        return 1 - state, 1.0


class Timed(Alternating):
    def setup(self):
        super().setup()
        self.duration = 1.0

    def step(self, state, action, rng):
        self.duration = 1.0 + 3 * state
        return super().step(state, action, rng)


class Interpreted(Alternating):
    compiled = False


class Counting(rr.Agent):
    """Records `gain` times the number of earlier steps."""

    gain: float = 1.0
    metric_names = ("count",)
    handles_durations = True

    def setup(self, spaces):
        self.step_count = 0

    def act(self, state, rng):
        return 0

    def learn(self, step, rng):
        self.record_metric("count", self.gain * self.step_count)
        self.step_count += 1


@pytest.mark.parametrize(
    ("task", "compiled", "mean_duration"),
    [(Alternating(), False, 1), (Interpreted(), True, 1), (Timed(), False, 2.5), (Timed(), True, 2.5)],
)
def test_metrics_are_means_per_step_or_per_unit_of_time(task, compiled, mean_duration):
    setting = rr.run(task, Counting(), steps=8, bins=2, runs=5, compiled=compiled, workers=1)[0]
    assert setting.curves("count") == pytest.approx(np.tile([1.5, 5.5], (5, 1)) / mean_duration)
    assert setting.curves("visits") == pytest.approx(np.full((5, 2), 1.5 / mean_duration))
    means = [setting.metrics[name].mean for name in ("unused", "visits", "count")]
    assert means == pytest.approx([0, 1.5 / mean_duration, 3.5 / mean_duration])


def test_metrics_are_stored_resumed_and_selected_by(tmp_path):
    options = {"grid": {"gain": [2, 1], "task.name": ["visits", "a.b c"]}, "steps": 8, "bins": 2, "compiled": False}
    rr.run("two-loop", "differential-q", steps=8, runs=1, compiled=False, out=tmp_path)
    rr.run(Alternating(), Counting(), runs=1, out=tmp_path, **options)
    expected = rr.run(Alternating(), Counting(), runs=3, **options)
    resumed = rr.run(Alternating(), Counting(), runs=3, out=tmp_path, **options)
    for result in (resumed, rr.load(tmp_path).where(agent="Counting")):
        for setting, expected_setting in zip(result, expected, strict=True):
            assert setting.run_data.metrics.keys() == expected_setting.run_data.metrics.keys()
            for name in (setting.params["task.name"], "count"):
                assert setting.metrics[name] == expected_setting.metrics[name]
                assert np.array_equal(setting.curves(name), expected_setting.curves(name))
    assert resumed.where(**{"task.name": "visits"}).best("count").params["gain"] == 1  # the task has costs
    table = pd.concat(map(pd.read_parquet, (tmp_path / "runs").iterdir()))
    assert table["count"].dropna().value_counts().to_dict() == {3.5: 6, 7.0: 6}


def test_command_reports_metrics(cli):
    task, agent = f"{__file__}:Alternating", f"{__file__}:Counting"
    report = json.loads(cli("run", task, agent, "--steps", 8, "--runs", 1, "--uncompiled", "--json").out)
    metrics = report["settings"][0]["metrics"]
    assert (metrics["visits"]["mean"], metrics["count"]["mean"]) == (1.5, 3.5)


@pytest.mark.parametrize(
    ("name", "message"),
    [("reward", "built-in metric"), ("x_curve", "built-in metric or column"), ("count", "the task also records")],
)
def test_ambiguous_name_is_rejected(name, message):
    with pytest.raises(rr.InputError, match=message):
        rr.run(Alternating(name=name), Counting(), compiled=False)


def test_names_that_nothing_can_record_are_rejected():
    attributes = {"metric_names": ("count",)}
    with pytest.raises(rr.InputError, match="metric_names would be ignored"):
        rr.run("two-loop", type("Custom", (rr.DifferentialQ,), attributes)())
    with pytest.raises(rr.InputError, match="metric_names would be ignored"):
        rr.run(type("Custom", (rr.tasks.TwoLoop,), attributes)())
