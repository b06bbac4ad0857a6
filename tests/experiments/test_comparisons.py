"""Ranking and comparing settings over several tasks, seeds, run lengths and versions."""

import dataclasses
from typing import Any

import numpy as np
import pytest
from scipy import stats

import rewardrate as rr
from rewardrate import plots
from rewardrate.experiments.results.task_statistics import TaskSamples, average_over_tasks, estimate_population_mean

# Rows are instances and columns are actions. Instance 0 has the largest reward, but action 1 has the best mean.
MEAN_REWARDS = np.array([[8.0, 7.0], [1.0, 4.0], [0.0, 7.0]])


class Bandit(rr.Task):
    instance: int = 0
    noise: Any = None
    n_states, n_actions, compiled = 1, 2, False

    def step(self, state, action, rng):
        return 0, MEAN_REWARDS[self.instance, action] + (self.noise(rng) if self.noise else 0.0)


class CostBandit(Bandit):
    objective = "cost"


class ConstantAgent(rr.Agent):
    choice: int = 0
    compiled = False

    def act(self, state, rng):
        return self.choice

    def learn(self, step, rng):
        pass


def draw_noise(rng):
    return rng.normal()


def create_study(task=None, choices=(0, 1), instances=(0, 1, 2), grid=None, **options):
    grid = {"choice": choices, "task.instance": instances} | (grid or {})
    return rr.Study(task or Bandit(), ConstantAgent(), grid, **{"steps": 4, "runs": 3, "compiled": False} | options)


def run_studies(*studies):
    return rr.sweep(studies, workers=1)


@pytest.fixture(scope="module")
def result():
    return run_studies(create_study())


def test_best_by_selects_best_mean_over_tasks(result):
    selected = result.best_by("agent")
    assert [(setting.params["choice"], setting.params["task.instance"]) for setting in selected] == [
        (1, 0),
        (1, 1),
        (1, 2),
    ]
    assert [setting.params["choice"] for setting in result.best_by("task.instance")] == [0, 1, 1]


def test_fresh_runs_cover_every_task(result):
    selected = result.best_by("agent", fresh_runs=2)
    assert [(setting.seed, setting.metrics["reward"].mean) for setting in selected] == [(1, 7), (1, 4), (1, 7)]


def test_selected_parameters_are_printed(result):
    one_task = result.where({"task.instance": 1})
    assert str(one_task.best_by("agent")).splitlines()[2].split()[0] == "choice"
    assert "choice=1" in repr(one_task.best())
    assert "first: ConstantAgent choice=1" in str(rr.compare(one_task, one_task.where(choice=0)))


def test_best_is_marked_only_on_one_task(result):
    one_task = result.where({"task.instance": 1})
    assert [setting["best"] for setting in one_task.to_dict()["settings"]] == [False, True]
    assert str(one_task).endswith("best")
    assert not any(setting["best"] for setting in result.to_dict()["settings"])
    assert "best" not in str(result)


@pytest.mark.parametrize(
    "call",
    [
        lambda result: result.metrics,
        rr.Result.best,
        rr.freeze,
        rr.Result.values,
        rr.Result.policy,
        rr.Result.learner,
        plots.policy_map,
        lambda result: plots.animate(result, "unused.gif"),
    ],
)
def test_single_setting_of_several_tasks_is_rejected(result, call):
    with pytest.raises(rr.InputError, match=r"3 tasks, which differ in task\.instance"):
        call(result)


def test_run_command_names_the_setting_of_its_policy(cli, tmp_path):
    (path := tmp_path / "model.csv").write_text("state,action,next_state,probability,reward\ns,a,s,1,1\ns,b,s,1,2\n")
    arguments = "run", path, "differential-q", "epsilon=0.1,1", "--steps", "500", "--workers", "1", "--uncompiled"
    output = cli(*arguments, "task.shift=0,4").out
    assert "Learned policy of the best setting on task 'model.csv' task.shift=0: differential-q epsilon=" in output


def test_compare_pairs_within_tasks(result):
    """The differences are 1, −3 and −7, whose mean is −3 and whose standard deviation is 4."""
    comparison = rr.compare(result.where(choice=0), result.where(choice=1))
    expected = stats.ttest_rel(*MEAN_REWARDS.T)
    assert comparison == pytest.approx((-3, 4 / 3**0.5, *expected.confidence_interval(), expected.pvalue, 9))
    assert rr.compare(result.where(choice=0), result.where(choice=1), over="runs")[:2] == pytest.approx((-3, 0))
    assert rr.compare(result.where(choice=0), result) == comparison


def test_compare_rejects_unmatched_tasks(result):
    first, second = result.where(choice=0), result.where(choice=1)
    with pytest.raises(rr.InputError, match=r"`second` has no runs on task 'Bandit' task\.instance=2"):
        rr.compare(first, second.among({"task.instance": [0, 1]}))
    with pytest.raises(rr.InputError, match="has no runs on task"):
        rr.compare(first.where({"task.instance": 0}), second.where({"task.instance": 1}))
    assert rr.compare(first[0], second[1]).difference == 8 - 4
    assert rr.compare(first.where({"task.instance": 0}), first.where({"task.instance": 1})).difference == 8 - 1


def test_compare_allows_different_steps_on_each_side(result):
    assert rr.compare(run_studies(create_study(choices=[0], steps=8)), result).difference == pytest.approx(-3)


def test_ranking_rejects_missing_tasks():
    incomplete = run_studies(create_study(choices=[0], instances=[0]), create_study(choices=[1]))
    for call in incomplete.best_by, lambda: plots.parameter_study(incomplete, "choice", by="agent"):
        with pytest.raises(rr.InputError, match=r"choice=0 has no runs on task 'Bandit' task\.instance=1"):
            call()
    assert [setting.params["choice"] for setting in incomplete.best_by("task.instance")] == [0, 1, 1]


def test_ranking_rejects_different_steps():
    with pytest.raises(rr.InputError, match="no runs on task 'Bandit' steps=8"):
        run_studies(create_study(None, [0], [0]), create_study(None, [1], [0], steps=8)).best_by()


def test_ranking_rejects_several_versions(result):
    edited = rr.Result([result[0], dataclasses.replace(result[0], version=2)])
    with pytest.raises(rr.InputError, match=r"where\(version=2\)"):
        edited.best()
    assert "best" not in str(edited)


def test_costs_are_negated_in_ranking_and_never_averaged_with_rewards():
    """Action 0 scores 8 − 1, and action 1 scores 7 − 4. Adding the costs would select action 1."""
    mixed = run_studies(create_study(instances=[0]), create_study(CostBandit(), instances=[1]))
    assert [setting.params["choice"] for setting in mixed.best_by()] == [0, 0]
    for call in lambda: rr.compare(mixed, mixed), lambda: plots.learning_curves(mixed, by="choice"):
        with pytest.raises(rr.InputError, match="different objectives"):
            call()


def test_tasks_with_equal_labels_are_distinct():
    grid = {"task.noise": [lambda rng: 0.0, lambda rng: 10.0]}
    result = run_studies(create_study(instances=[1], grid=grid))
    assert [setting.metrics["reward"].mean for setting in result.best_by()] == [4, 14]


def test_seeds_are_pooled():
    result = run_studies(*(create_study(Bandit(noise=draw_noise), instances=[1], seed=seed) for seed in range(3)))
    samples = np.concatenate([setting.samples() for setting in result.where(choice=1)])
    assert [setting.seed for setting in result.best_by("agent")] == [0, 1, 2]
    assert rr.compare(result.where(choice=1), result.where(choice=0)).pairs == 9
    line = plots.parameter_study(result, "choice", by="agent").axes[0].lines[0]
    assert line.get_ydata()[1] == pytest.approx(samples.mean())


def test_plots_average_over_tasks(result):
    study_line = plots.parameter_study(result, "choice", by="agent").axes[0].lines[0]
    assert study_line.get_ydata() == pytest.approx([3, 6])
    curve = plots.learning_curves(result, by="agent").axes[0].lines[0]
    assert curve.get_ydata() == pytest.approx([6] * 4)
    assert curve.get_label() == "ConstantAgent (mean of 3 tasks; best: choice = 1)"


def test_compare_on_random_models():
    """Model 0 pays the same for every action, and more than any other, so selecting it would give a difference of 0."""
    rng, models = np.random.default_rng(0), []
    for index in range(20):
        rewards = rng.random((5, 3)) if index else np.full((5, 3), 2.0)
        models.append(rr.MDP.from_arrays(rng.dirichlet(np.ones(5), (3, 5)), rewards))
    first, second = (
        run_studies(
            *(rr.Study(model, ConstantAgent(choice=choice), steps=500, runs=4, compiled=False) for model in models)
        )
        for choice in (0, 1)
    )
    exact = [rr.evaluate(model, np.zeros(5, int)).rate - rr.evaluate(model, np.ones(5, int)).rate for model in models]
    over_runs, over_tasks = rr.compare(first, second, over="runs"), rr.compare(first, second)
    assert abs(np.mean(exact)) > 5 * over_runs.se
    assert over_tasks.difference == pytest.approx(np.mean(exact), abs=4 * over_runs.se)
    assert over_tasks.se == pytest.approx(stats.sem(exact), rel=0.1)


def test_average_weights_tasks_equally_with_unequal_runs():
    tasks = [TaskSamples([(0, 0), (0, 1)], np.array([1.0, 3])), TaskSamples([(0, 1), (0, 2), (0, 3)], np.full(3, 10.0))]
    assert average_over_tasks(tasks).mean() == pytest.approx((2 + 10) / 2)


@pytest.mark.parametrize(("task_sd", "run_sd", "noise_sd"), [(1, 0, 1), (0, 1, 0), (1, 1, 1)])
def test_interval_over_tasks_has_nominal_coverage(task_sd, run_sd, noise_sd):
    """With `run_sd`, runs are correlated across tasks, as they are across values of `task.shift`."""
    rng, trial_count, covered_count = np.random.default_rng(0), 1000, 0
    run_ids = [(0, run) for run in range(10)]
    for _ in range(trial_count):
        samples = rng.normal(0, task_sd, (8, 1)) + rng.normal(0, run_sd, 10) + rng.normal(0, noise_sd, (8, 10))
        (mean, se), degrees_of_freedom = estimate_population_mean([TaskSamples(run_ids, row) for row in samples])
        covered_count += abs(mean) < se * stats.t.ppf(0.975, degrees_of_freedom)
    assert covered_count / trial_count == pytest.approx(0.95, abs=3 * (0.95 * 0.05 / trial_count) ** 0.5)
