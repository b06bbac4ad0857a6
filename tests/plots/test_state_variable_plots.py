"""Policies over state variables, and the optimum against a parameter."""

from types import SimpleNamespace

import numpy as np
import pytest

import rewardrate as rr
from rewardrate import InputError, plots

RANGES = {"stock": range(-1, 3), "$age": range(3), "season": range(2)}


class Threshold(rr.Task):
    """Cycles through its states. The reward is 1 for action 1 if stock + age + season exceeds `level`, else for 0."""

    level: int = 1
    compiled, n_actions, state_variables, metric_names = False, 2, RANGES, ("effort",)

    def step(self, state, action, rng):
        self.record_metric("effort", action)
        index = np.ravel_multi_index(state + np.array([1, 0, 0]), (4, 3, 2)) + 1
        return np.unravel_index(index % 24, (4, 3, 2)) - np.array([1, 0, 0]), float(action == (sum(state) > self.level))


def compute_expected_grid(x, y, offset, level=1):
    return (np.add.outer(RANGES[y], RANGES[x]) + offset > level).tolist()


def get_grids(figure):
    return [ax.images[0].get_array().tolist() for ax in figure.axes if ax.images]


@pytest.fixture(scope="module")
def solution():
    return rr.solve(Threshold())


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("results")
    rr.run(Threshold(), rr.QLearning(gamma=0, epsilon=1), steps=600, runs=1, compiled=False, out=directory)
    return directory


def test_any_two_variables_with_the_rest_fixed(solution):
    figure = plots.policy_map(solution, x="season", y="stock", at={"$age": 2})
    assert get_grids(figure) == [compute_expected_grid("season", "stock", 2)]
    ax = figure.axes[0]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("season\nat \\$age = 2", "stock")
    assert [label.get_text() for label in ax.get_yticklabels()] == ["-1", "0", "1", "2"]
    assert get_grids(plots.policy_map(solution, at=(0, 0, 1))) == [compute_expected_grid("stock", "$age", 1)]


def test_default_slice_is_the_most_visited(solution):
    stationary = (solution.mdp.states.get_column("season") == 1) / 12
    figure = plots.policy_map(SimpleNamespace(policy=solution.policy, stationary=stationary))
    assert get_grids(figure) == [compute_expected_grid("stock", "$age", 1)]


def test_facets_have_one_panel_per_value(solution):
    expected = [compute_expected_grid("stock", "season", age) for age in range(3)]
    assert get_grids(plots.policy_map(solution, facet="$age")) == expected
    assert get_grids(plots.policy_map(solution, facet={"$age": [2, 0]})) == [expected[2], expected[0]]


def test_one_variable_is_drawn_as_markers(solution):
    (markers,) = plots.policy_map(solution, at={"$age": 1, "season": 0}).axes[0].lines
    assert markers.get_xydata().tolist() == [[-1, 0], [0, 0], [1, 1], [2, 1]]


def test_randomized_state_is_marked():
    evaluation = rr.evaluate(Threshold(), lambda state: {0: 0.4, 1: 0.6} if tuple(state) == (2, 1, 0) else 0)
    ax = plots.policy_map(evaluation, at={"season": 0}).axes[0]
    assert (ax.lines[0].get_xydata().tolist(), ax.images[0].get_array()[1, 3]) == ([[3, 1]], 1)
    ax = plots.policy_map(evaluation, at={"season": 0, "$age": 1}).axes[0]
    assert [text.get_text() for text in ax.texts] == ["40%", "60%"]


def test_learned_frozen_loaded_and_callable_policies(solution, output_directory, tmp_path):
    def choose_action(state):
        return int(state.sum() > 1)

    choose_action.state_variables = RANGES
    learned = rr.run(Threshold(), rr.QLearning(gamma=0, epsilon=1), steps=600, runs=1, compiled=False)
    rr.write_policy(rr.freeze(learned), path := tmp_path / "policy.csv")
    assert path.read_text().startswith("stock,$age,season,action,")
    expected = [compute_expected_grid("season", "stock", 0)]
    for policy in learned, rr.load(output_directory), rr.freeze(learned), rr.mdp.load_policy(path), choose_action:
        assert get_grids(plots.policy_map(policy, x="season", y="stock")) == expected


def test_plot_command_selects_variables(output_directory, cli, tmp_path):
    arguments = "plot", output_directory, "--kind", "policy", "--out", tmp_path / "map.svg"
    assert cli(*arguments, "--x", "season", "--facet", "stock=0,2").status == 0
    assert "stock = 2" in (tmp_path / "map.svg").read_text()
    assert "unknown state variable 'seson'" in cli(*arguments, "--at", "seson=1").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": "stok"}, "unknown state variable 'stok'; did you mean 'stock'"),
        ({"x": "stock", "at": {"stock": 1}}, "in more than one of x, y, at and facet"),
        ({"at": {"season": 2}}, "must be an integer from 0 to 1"),
        ({"facet": list(RANGES)}, "no state variable for an axis"),
        ({"inputs": (0, 2)}, "pass x and y"),
    ],
)
def test_invalid_selection_is_rejected(solution, arguments, message):
    with pytest.raises(InputError, match=message):
        plots.policy_map(solution, **arguments)


def test_sensitivity_shows_rates_metrics_and_policies():
    solutions = {level: rr.solve(Threshold(level=level)) for level in (4, -2)}
    baselines = {level: rr.evaluate(Threshold(level=level), lambda state: 0) for level in solutions}
    figure = plots.plot_sensitivity(solutions, "level", baselines=baselines, at={"season": 1})
    # Only (2, 2, 1) exceeds 4, and every state exceeds -2.
    assert figure.axes[0].lines[1].get_xydata() == pytest.approx(np.array([[-2, 0], [4, 23 / 24]]))
    assert figure.axes[1].lines[0].get_ydata() == pytest.approx([1, 1 / 24])
    assert get_grids(figure) == [compute_expected_grid("stock", "$age", 1, level) for level in (-2, 4)]
    figure = plots.plot_sensitivity(solutions, "level", at={"season": 1, "$age": 2})
    assert get_grids(figure) == [[[1, 1, 1, 1], [0, 0, 0, 1]]]
    with pytest.raises(InputError, match=r"results\[1\] must have a rate"):
        plots.plot_sensitivity({1: 0.5, 2: 0.7}, "level")
