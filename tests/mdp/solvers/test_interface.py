import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from rewardrate import MDP, InputError, evaluate, explore, solve, theory
from rewardrate.mdp import solver
from rewardrate.mdp.evaluation import compute_start_rates
from rewardrate.mdp.numerics.structure import is_communicating
from rewardrate.mdp.policy import compute_pair_probabilities

from .models import build_access_control, build_model, build_random_walk, build_two_loop


@pytest.fixture
def machine_mdp():
    """A new machine is worn after 4 days. Then repair costs 6 and takes 1 day, and running costs 2 per day."""
    return MDP.from_outcomes(
        [0, 1, 1], [0, 0, 1], [1, 1, 0], [1, 1, 1], [0, 2, 6],
        duration=[4, 1, 1], states=["new", "worn"], actions=["run", "repair"], objective="cost",
    )  # fmt: skip


def test_solve_and_evaluate_report_costs_per_unit_of_time(machine_mdp):
    solution = solve(machine_mdp)
    assert solution.rate == solution.start_rate == pytest.approx(6 / 5)
    assert solution.bounds[0] <= 6 / 5 <= solution.bounds[1] <= solution.bounds[0] + 1e-12
    assert solution.policy == {"new": "run", "worn": "repair"}
    # v(new) = 0 − 4 × 1.2 + v(worn), and 0.8 v(new) + 0.2 v(worn) = 0.
    assert solution.values == pytest.approx([-0.96, 3.84])
    evaluation = evaluate(machine_mdp, solution)
    assert evaluation.stationary == pytest.approx([0.8, 0.2])
    assert evaluation.action_values == pytest.approx(np.array([[-0.96, np.nan], [2 - 1.2 + 3.84, 3.84]]), nan_ok=True)
    assert (evaluation.recurrent_classes, evaluation.period) == ([["new", "worn"]], 2)


def test_results_use_model_labels(machine_mdp):
    solution = solve(machine_mdp)
    assert repr(solution).splitlines()[0] == "Optimal cost per unit of time: 1.2 (by policy iteration)"
    assert repr(solution).splitlines()[-1].split() == ["worn", "repair", "1.2", "3.84"]
    assert repr(solution.policy) == "{'new': 'run', 'worn': 'repair'}"
    assert list(solution.to_frame()) == ["state", "action", "rate", "value"]
    assert evaluate(machine_mdp).to_frame()["action"].tolist() == ["run", "run: 0.5, repair: 0.5"]
    assert "32 more" in repr(solve(build_access_control()))


@pytest.mark.parametrize(
    "policy",
    [
        {"new": "run", "worn": {"run": 0.25, "repair": 0.75}},
        lambda state: {"run": 0.25, "repair": 0.75} if state == "worn" else "run",
        [[1, 0], [0.25, 0.75]],
        [0.25, 0.75],
        pd.DataFrame(
            {"state": ["worn", "new", "worn"], "action": ["repair", "run", "run"], "probability": [0.75, 1, 0.25]}
        ),
    ],
)
def test_stochastic_policy_formats_give_equal_probabilities(machine_mdp, policy):
    assert compute_pair_probabilities(machine_mdp, policy).tolist() == [1, 0.25, 0.75]


def test_deterministic_policy_formats_give_equal_probabilities(machine_mdp):
    solution = solve(machine_mdp)
    series = pd.Series({"worn": "repair", "new": "run"})
    for policy in (solution, solution.policy, solution.actions, solution.to_frame(), series, [0, 1]):
        assert compute_pair_probabilities(machine_mdp, policy).tolist() == [1, 0, 1]


def test_evaluate_matches_string_labels_to_integer_labels():
    assert evaluate(build_two_loop(), {str(state): "1" for state in range(9)}).rate == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"new": "run"}, "no action for state 'worn'"),
        ({"new": "repair", "worn": "run"}, "action 'repair' in state 'new', which does not allow it"),
        ({"new": "run", "worn": "repiar"}, "state 'worn': unknown action 'repiar'; did you mean 'repair'"),
        ({"new": "run", "warn": "run"}, "unknown state 'warn'"),
        ({"new": "run", "worn": {"run": 0.5, "repair": 0.4}}, "state 'worn' sum to 0.9"),
        ({"new": "run", "worn": {"run": "often"}}, "only numbers"),
        ([[1, 0], [1.5, -0.5]], "action 'repair' in state 'worn' probability -0.5"),
        ([[1, 0], [np.nan, 1]], "probability nan"),
        ([0, 2], "action index 2 in state 'worn'"),
        ([0.0, 1.0], "every action that state 'new' allows"),
        ([0.5, 0.6], "sum to 1"),
        ([0, 1, 0], r"cannot have shape \(3,\)"),
        (pd.DataFrame({"state": ["new"]}), "no column 'action'"),
    ],
)
def test_evaluate_rejects_invalid_policy(machine_mdp, policy, message):
    with pytest.raises(InputError, match=message):
        evaluate(machine_mdp, policy)


def build_labeled_model(actions):
    """Two states alternate, and each action's reward is its label."""
    return explore(lambda state, action: [(1, 1 - state, float(action))], 0, actions)


@pytest.mark.parametrize("actions", [[1, 2, 3], [2, 1, 0], ["1", "2", "3"], [1.0, 2.0, 3.0]])
@pytest.mark.parametrize("container", [list, tuple, np.array])
def test_evaluate_rejects_integers_that_are_both_labels_and_indices(actions, container):
    with pytest.raises(InputError, match="ambiguous: 2 is an action label, and also the index"):
        evaluate(build_labeled_model(actions), container([2, 1]))


@pytest.mark.parametrize(
    ("actions", "policy", "rate"),
    [([1, 2, 3], [0, 1], 1.5), ([1, 2, 3], [3, 1], 2), ([10, -20], [-20, 10], -5), ([2, 1, 0], [1, 1], 1)],
)
def test_evaluate_accepts_integers_with_one_reading(actions, policy, rate):
    assert evaluate(build_labeled_model(actions), policy).rate == pytest.approx(rate)


def test_actions_of_result_are_always_indices():
    mdp = build_labeled_model([2, 1, 0])
    actions = solve(mdp).actions
    discounted_actions = theory.solve_discounted(mdp, gamma=0.5).actions
    for policy in (actions, actions.copy(), pickle.loads(pickle.dumps(actions)), discounted_actions):
        assert evaluate(mdp, policy).rate == 2
    assert repr(actions) == "array([0, 0], dtype=int32)"
    assert (type(actions.max()), type(actions + 1)) == (np.int32, np.ndarray)


def test_policy_errors_escape_control_characters():
    with pytest.raises(InputError, match=r"no action for state 'a\\x1b'"):
        evaluate(MDP.from_arrays([[[1]]], [0], states=["a\x1b"]), {})


def test_solve_rejects_file_path():
    with pytest.raises(InputError, match="read_mdp"):
        solver.solve("machine.csv")


def test_compute_start_rates_rejects_masked_action(machine_mdp):
    with pytest.raises(InputError, match="does not allow it"):
        compute_start_rates(machine_mdp, [[[0.5, 0.5], [1, 0]]])


def test_two_loop_results_match_closed_form():
    evaluation = evaluate(build_two_loop(), [0.9, 0.1])
    assert (evaluation.rate, evaluation.period) == (pytest.approx(0.22), 5)
    assert evaluation.values == pytest.approx([0.28, -0.60, -0.38, -0.16, 0.06, 1.40, 1.62, 1.84, 2.06])
    assert evaluation.stationary == pytest.approx([0.2] + [0.18] * 4 + [0.02] * 4)
    assert solve(build_two_loop()).values == pytest.approx([-0.8, -2.4, -2.0, -1.6, -1.2, -0.4, 0, 0.4, 0.8])


def test_dissertation_tasks_match_reference_values():
    assert solve(build_access_control()).rate == pytest.approx(2.747642, abs=5e-7)
    assert evaluate(build_access_control()).rate == pytest.approx(1.698242, abs=5e-7)
    assert evaluate(build_random_walk(19, -1, 1)).values == pytest.approx((np.arange(19) - 9) / 10)


def test_multichain_results_differ_by_class():
    rows = [(0, 0, 1, 0.25, 0), (0, 0, 3, 0.75, 0), (1, 0, 2, 1, 1), (2, 0, 1, 1, 1)]
    mdp = build_model(rows + [(state, 0, 3 + (state + 1) % 3, 1, -1) for state in (3, 4, 5)])
    evaluation, solution = evaluate(mdp), solve(mdp)
    assert evaluation.rate is solution.rate is None
    assert evaluation.start_rate == pytest.approx(-0.5)
    assert solution.bounds == pytest.approx((-0.5, -0.5))
    assert evaluation.stationary == pytest.approx([0, 0.125, 0.125, 0.25, 0.25, 0.25])
    assert (evaluation.recurrent_classes, evaluation.periods.tolist(), evaluation.period) == (
        [[1, 2], [3, 4, 5]],
        [2, 3],
        6,
    )
    assert not is_communicating(mdp)
    assert is_communicating(build_two_loop())


def test_solve_small_model_does_not_import_pandas_or_scipy():
    script = (
        "import sys, rewardrate as rr; mdp = rr.MDP.from_outcomes([0], [0], [0], [1], [1], states=[0], actions=[0]);"
        "print(rr.solve(mdp).rate, {'pandas', 'scipy.sparse', 'scipy.stats'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "1.0 set()"


@pytest.mark.parametrize("has_durations", [False, True])
def test_compute_start_rates_matches_evaluate_on_large_model(has_durations):
    rng = np.random.default_rng(0)
    state, action, _ = np.indices((1500, 2, 5)).reshape(3, -1)
    outcomes = state, action, rng.integers(1500, size=len(state)), np.full(len(state), 0.2), rng.random(len(state))
    duration = rng.uniform(1, 1.5, len(state)) if has_durations else None
    mdp = MDP.from_outcomes(*outcomes, states=range(1500), actions="ab", duration=duration, objective="cost")
    policy = np.array([[1, 0], [0, 1], [0.5, 0.5]])[rng.integers(3, size=1500)]
    assert compute_start_rates(mdp, policy[None])[0] == pytest.approx(evaluate(mdp, policy).rate, rel=1e-9)
