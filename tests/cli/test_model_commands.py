import json
import os

import pandas as pd
import pytest

from rewardrate import InputError, read_mdp, read_policy, solve
from rewardrate.mdp import write_policy

# With "fix", a cycle has 2 steps up on average and 1 step down: (0 + 0 + 6) / 3 = 2. With "limp", every step costs 5.
HEADER = "state,action,next_state,probability,cost\n"
MODEL = HEADER + "up,run,up,0.5,0\nup,run,down,0.5,0\ndown,fix,up,1,6\ndown,limp,down,1,5\n"
LOG = "state,action,next_state,cost\n" + "up,run,up,0\nup,run,down,0\ndown,limp,down,5\ndown,fix,up,6\n" * 200


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.csv").write_text(MODEL)
    (tmp_path / "log.csv").write_text(LOG)
    (tmp_path / "limp.csv").write_text("State;Action\nup;run\ndown;limp\n")
    return tmp_path


def test_solve_reports_costs_as_costs(cli):
    report = json.loads(cli("solve", "model.csv", "--json").out)
    assert (report["objective"], report["rate"]) == ("cost", pytest.approx(2))
    assert report["states"] == [
        pytest.approx({"state": "up", "action": "run", "rate": 2, "value": -4 / 3}),
        pytest.approx({"state": "down", "action": "fix", "rate": 2, "value": 8 / 3}),
    ]
    assert cli("solve", "model.csv").out.startswith("Optimal cost per step: 2\n")


def test_evaluate_compares_policy_with_optimum(cli):
    assert "The optimal policy saves 3 (60%)." in cli("evaluate", "model.csv", "--policy", "limp.csv").out
    report = json.loads(cli("evaluate", "model.csv", "--policy", "limp.csv", "--json").out)
    assert (report["rate"], report["optimal_rate"]) == pytest.approx((5, 2))
    assert (report["recurrent_classes"], report["period"]) == ([["down"]], 1)
    down = report["states"][1]
    assert (down["stationary"], down["optimal_action"]) == (1, "fix")
    assert down["action_values"] == pytest.approx({"fix": -9, "limp": 0})


def test_evaluate_reads_stochastic_policy(cli, working_directory):
    (working_directory / "mixed.csv").write_text("state,action,probability\nup,run,100%\ndown,fix,1/2\ndown,limp,1/2\n")
    for source in ("model.csv", "log.csv"):
        assert json.loads(cli("evaluate", source, "--policy", "mixed.csv", "--json").out)["rate"] == pytest.approx(2.75)


def test_fit_writes_policy_that_evaluate_reads(cli):
    report = json.loads(cli("fit", "log.csv", "--out", "policy.csv", "--json").out)
    assert report["interval"][0] < 2 < report["interval"][1] < 2.5
    assert "The policy is optimal." in cli("evaluate", "model.csv", "--policy", "policy.csv").out
    assert "95% interval: 1.8" in cli("evaluate", "log.csv", "--policy", "policy.csv").out


def test_solve_truncates_long_table(cli, working_directory):
    (working_directory / "ring.csv").write_text(
        "state,action,next_state,probability,reward\n"
        + "".join(f"{state},go,{(state + 1) % 100},1,1\n" for state in range(100))
    )
    assert "... and 40 more states" in cli("solve", "ring.csv").out


@pytest.mark.parametrize(("command", "source"), [("solve", "model.csv"), ("fit", "log.csv")])
def test_out_option_rejects_input_file(cli, working_directory, command, source):
    os.link(source, "alias.csv")
    for output_path in (working_directory / source, "alias.csv"):
        result = cli(command, source, "--out", output_path)
        assert (result.status, "would overwrite the input" in result.err) == (2, True)
    assert (working_directory / source).read_text() in (MODEL, LOG)


def test_write_policy_preserves_existing_file_on_failure(working_directory, monkeypatch):
    def write_until_disk_full(frame, file, **_):
        file.write(b"state,act")
        raise OSError("no space left")

    original_contents = {path: path.read_text() for path in working_directory.iterdir()}
    monkeypatch.setattr(pd.DataFrame, "to_csv", write_until_disk_full)
    with pytest.raises(OSError, match="no space"):
        write_policy(solve(read_mdp("model.csv")), "limp.csv")
    assert {path: path.read_text() for path in working_directory.iterdir()} == original_contents


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("solve absent.csv", "absent.csv: there is no such file"),
        ("solve log.csv", "if this is a log, `fit` takes it"),
        ("solve model.csv --out policy.xls", "ends in .csv"),
        ("solve model.csv --out absent/policy.csv", "directory does not exist"),
        ("evaluate model.csv --policy model.csv", "makes this a model or a log"),
        ("fit model.csv", "makes this a model"),
    ],
)
def test_model_commands_report_invalid_input_in_one_line_with_status_2(cli, arguments, message):
    result = cli(*arguments.split())
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


def test_read_policy_rejects_duplicate_state():
    with pytest.raises(InputError, match="row 1: state 'up' is listed twice"):
        read_policy(pd.DataFrame({"state": "up", "action": ["run", "fix"]}))


@pytest.mark.parametrize(("column_name", "status"), [("probabilty", 2), ("P", 2), ("action_probability", 0)])
def test_evaluate_rejects_misspelled_probability_column(cli, tmp_path, column_name, status):
    path = tmp_path / "table.csv"
    path.write_text(f"state,action,next_state,{column_name},reward\n" + "a,go,a,0.9,1\na,go,a,0.1,3\n" * 20)
    result = cli("evaluate", path)
    assert result.status == status
    assert ("probabilit" in result.err) == bool(status)
