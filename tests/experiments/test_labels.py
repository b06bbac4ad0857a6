"""Different tasks, agents and grid values have different labels, in memory and in an output directory."""

import threading
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from scipy import stats

import rewardrate as rr
from rewardrate.experiments import Study, load, sweep

OPTIONS = {"steps": 5, "runs": 2, "compiled": False}


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_model(path, reward):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(f"state,action,next_state,probability,reward\ns,a,s,1,{reward}\n")
    return path


def get_optimal_rates(result):
    return {group[0].task: group.optimal_rate for group in result.groups("task")}


def test_files_with_one_base_name_in_one_sweep():
    paths = write_model("north/machine.csv", 1), write_model("south/machine.csv", 5)
    studies = [Study(path, agent, **OPTIONS) for path in paths for agent in ("q-learning", "differential-q")]
    expected = {"north/machine.csv": 1, "south/machine.csv": 5}
    assert get_optimal_rates(sweep(studies)) == get_optimal_rates(sweep(studies, out="out")) == expected
    assert get_optimal_rates(load("out")) == expected
    Path("sweep.toml").write_text(f"task = {list(paths)}\nagent = 'differential-q'\nsteps = 5")
    assert get_optimal_rates(sweep("sweep.toml")) == expected


def test_files_with_one_base_name_in_separate_commands(cli):
    for path, reward in (("north/machine.csv", 1), ("south/machine.csv", 5), ("south/machine.csv", 6)):
        cli("run", write_model(path, reward), "differential-q", "--steps", 5, "--uncompiled", "--out", "out")
    assert get_optimal_rates(load("out").select_latest_versions()) == {"machine.csv": 1, "south/machine.csv": 6}


def test_unnamed_models_are_numbered_and_keep_stored_names():
    studies = [Study(rr.read_mdp(write_model("m.csv", reward)), "differential-q", **OPTIONS) for reward in (1, 2, 3)]
    assert get_optimal_rates(sweep(studies[:2], out="out")) == {"model": 1, "model #2": 2}
    assert get_optimal_rates(sweep(studies[::-1], out="out")) == {"model": 1, "model #2": 2, "model #3": 3}


def test_task_with_different_parameters_keeps_one_name():
    studies = [Study(rr.tasks.TwoLoop(shift=shift), "differential-q", **OPTIONS) for shift in (0, 1)]
    assert [setting.task for setting in sweep(studies)] == ["two-loop", "two-loop"]


def test_plot_selects_version_run_last():
    for reward in (3, 70, 3, 70, 8, 3):
        rr.run(write_model("model.csv", reward), "differential-q", out="out", **OPTIONS)
        assert load("out").select_latest_versions().optimal_rate == reward
    assert sorted(setting.version for setting in load("out")) == [1, 2, 3]


class CallbackTask(rr.Task):
    source: Any = None
    n_states, n_actions = 1, 1

    def step(self, state, action, rng):
        return 0, float(self.source() if callable(self.source) else self.source.var())


@pytest.mark.parametrize(
    "sources",
    [
        [stats.norm(), stats.laplace()],
        [stats.norm().var, stats.laplace().var],
        [lambda value=value: value for value in (1, 2)],
        [lambda lock=threading.Lock(), value=value: value for value in (1, 2)],  # noqa: B008
        [np.tile([-1.0, 1.0], 50), np.tile([-2.0, 0.0, 0.0, 2.0], 25)],
    ],
    ids=["distributions", "methods", "lambdas", "unhashable", "arrays"],
)
def test_grid_of_objects_has_distinct_labels(sources):
    in_memory = rr.run(CallbackTask(), "differential-q", grid={"task.source": sources}, out="out", **OPTIONS)
    for result in (in_memory, load("out").select_latest_versions()):
        assert [result.where({"task.source": source}).metrics["reward"].mean for source in sources] == [1, 2]
        assert len(result.groups("task.source")) == 2


def test_list_of_grids_runs_combinations_of_each():
    result = rr.run(
        "two-loop", "differential-q", grid=[{"alpha": 0.1, "eta": [1, 2]}, {"alpha": 0.2, "eta": 3}], **OPTIONS
    )
    assert [(setting.params["alpha"], setting.params["eta"]) for setting in result] == [(0.1, 1), (0.1, 2), (0.2, 3)]


@pytest.mark.parametrize("grid", [[0.1, 0.2], [], "alpha", 0, [("alpha", [0.1])], np.ones(2)])
def test_invalid_grid_raises(grid):
    with pytest.raises(rr.InputError, match="grid must map parameter names to values"):
        rr.run("two-loop", "differential-q", grid=grid, **OPTIONS)
