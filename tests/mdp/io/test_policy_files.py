"""Policies on state variables, `load_policy`, and workbooks."""

from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest

import rewardrate as rr
from rewardrate import MDP, InputError
from rewardrate.mdp import StateVariables, load_policy, write_mdp, write_policy
from rewardrate.mdp.state_variables import StateLabels

SUFFIXES = ["csv", "tsv", "xlsx", "parquet"]
SPECIAL_LABELS = ["=1+1", "'=2", "@SUM(A1)", "#N/A", "a\x1bb", "_x0041_", "-x", "007"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create_ring(states, actions=range(2)):
    """Return a cycle through `states`, in which only the action `state % len(actions)` has a reward and uses fuel."""
    state, action = np.indices((len(states), len(actions))).reshape(2, -1)
    reward = action == state % len(actions)
    arrays = state, action, (state + 1) % len(states), np.ones(len(state)), reward
    return MDP.from_outcomes(*arrays, states=states, actions=actions, metrics={"fuel": reward})


def create_grid(**ranges):
    variables = StateVariables(ranges or {"stock": range(-1, 2), "age": range(-1, 2)})
    return create_ring(StateLabels(variables, np.arange(variables.key_count)), range(3))


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("constraints", [None, {"fuel": 0.5}])
def test_policy_on_variables_round_trips(suffix, constraints):
    solution = rr.solve(mdp := create_grid(), constraints=constraints)
    write_policy(solution, f"policy.{suffix}")
    policy = load_policy(f"policy.{suffix}")
    assert (list(policy), list(policy.mdp.state_variables)) == (list(mdp.states), ["stock", "age"])
    for state, choice in solution.policy.items():
        assert policy(state) == policy(np.array(state)) == pytest.approx(choice)
    assert rr.evaluate(mdp, policy).rate == pytest.approx(0.5 if constraints else 1)


def test_file_has_one_column_per_variable():
    write_policy(rr.solve(mdp := create_grid()), "policy.csv")
    frame = pd.read_csv("policy.csv")
    assert (list(frame), frame.iloc[1, :4].tolist()) == (["stock", "age", "action", "rate", "value"], [-1, 0, 1, 1])
    assert rr.evaluate(mdp, frame).rate == 1
    assert rr.evaluate(rr.read_mdp(mdp.to_frame()), load_policy("policy.csv")).rate == 1


@pytest.mark.parametrize("name", ["a", "s", "p", "state", "action", "value", "time", "index", "=A1", "next_x"])
def test_variable_of_any_name_round_trips(name):
    write_policy(rr.solve(mdp := create_grid(**{name: range(2), "b": range(3)})), "policy.csv")
    assert rr.evaluate(mdp, load_policy("policy.csv")).rate == 1
    assert "=" not in open("policy.csv").read()  # noqa: SIM115


@pytest.mark.parametrize("read", [load_policy, rr.read_policy])
def test_variables_are_matched_by_name(read):
    write_policy(rr.solve(mdp := create_grid()), "policy.csv")
    frame = pd.read_csv("policy.csv")[["action", "age", "stock"]]
    assert rr.evaluate(mdp, read(frame.rename(columns=str.upper))).rate == 1
    with pytest.raises(InputError, match="variables are 'age', 'level', but the task's are 'stock', 'age'"):
        rr.evaluate(mdp, read(frame.rename(columns={"stock": "level"})))


def test_one_variable_is_also_an_integer_state():
    policy = load_policy(pd.DataFrame({"stock": [0, 1, 2], "action": [0.0, 1.0, 2.0], "note": "x"}))
    assert (policy(2), policy((2,)), policy({"stock": 2}), policy.ignored_columns) == (2, 2, 2, ("note",))
    assert type(policy(2)) is int
    assert rr.evaluate(create_ring(range(3), range(3)), policy).rate == 1
    assert rr.evaluate(create_grid(stock=range(3)), policy).rate == 1
    with pytest.raises(InputError, match="no row for the state 7; its variables are 'stock'"):
        policy(7)


@pytest.mark.parametrize(
    ("cell", "message"),
    [("2.5", "row 2: stock '2.5' is not an integer"), ("x", "row 2: stock 'x' is not a"), ("1", "is listed twice")],
)
def test_invalid_variable_cell_is_rejected(cell, message):
    with pytest.raises(InputError, match=message):
        load_policy(pd.DataFrame({"stock": ["0", "1", cell], "age": 0, "action": 0}))


def test_workbook_has_text_cells_and_a_summary():
    solution = rr.solve(create_ring(SPECIAL_LABELS, ["=A1", "+B"]), constraints={"fuel": 0.3})
    write_policy(solution, "policy.xlsx")
    workbook = openpyxl.load_workbook("policy.xlsx")
    assert {cell.data_type for row in workbook["Policy"]["A:B"] for cell in row} == {"s"}
    assert workbook["Policy"]["A2"].value == "=1+1"
    summary = dict(workbook["Summary"].values)
    assert (summary["Reward per step"], summary["Shadow price of fuel"]) == pytest.approx((0.3, 1))
    assert rr.evaluate(solution.mdp, load_policy("policy.xlsx")).rate == pytest.approx(0.3)


def test_too_many_rows_for_a_workbook_are_rejected(monkeypatch):
    monkeypatch.setattr("rewardrate.mdp.io.workbook_writer.MAX_ROW_COUNT", 8)
    with pytest.raises(InputError, match="9 rows exceed a worksheet's 8"):
        write_policy(rr.solve(create_grid()), "policy.xlsx")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_written_model_keeps_its_labels_and_start(suffix):
    mdp = create_ring(SPECIAL_LABELS, ["=A1", "b"])
    write_mdp(replace(mdp, start=np.eye(8)[2]), f"model.{suffix}")
    loaded = rr.read_mdp(f"model.{suffix}")
    assert (loaded.states[0], dict(rr.solve(loaded).policy)) == ("@SUM(A1)", dict(rr.solve(mdp).policy))
    if suffix == "csv":
        assert not any(cell[0] in "=@-" for cell in pd.read_csv("model.csv", dtype=str)["next_state"])


def test_function_cannot_be_written():
    with pytest.raises(InputError, match="does not list its states"):
        write_policy(lambda state: 0, "policy.csv")
