import json
import subprocess
import sys
from pathlib import Path

import pytest

import rewardrate as rr
from rewardrate.common.parameter_syntax import parse_value

EXAMPLES = Path(__file__).parents[2] / "examples"
SHORT_RUN_OPTIONS = "--steps", 2000, "--runs", 4


def test_run_json_matches_python_api(cli):
    report = json.loads(
        cli(
            "run", "access-control", "differential-q", "alpha=1/64,0.1", "task.shift=1", *SHORT_RUN_OPTIONS, "--json"
        ).out
    )
    result = rr.run(rr.tasks.AccessControl(shift=1), rr.DifferentialQ(alpha=1 / 64), steps=2000, runs=4)
    assert (report["objective"], report["optimal_rate"]) == ("reward", pytest.approx(3.747642))
    assert [setting["params"]["alpha"] for setting in report["settings"]] == [1 / 64, 0.1]
    setting_report = report["settings"][0]
    assert (setting_report["runs"], setting_report["diverged"]) == (4, 0)
    assert setting_report["metrics"] == {name: estimate._asdict() for name, estimate in result.metrics.items()}


def test_run_prints_policy_with_model_file_labels(cli, tmp_path):
    path = tmp_path / "pump.csv"
    path.write_text("state,action,next_state,probability,cost\nok,wait,ok,1,3\nok,push,worn,1,0\nworn,mend,ok,1,4\n")
    lines = cli("run", path, "differential-q").out.splitlines()
    assert "cost rate" in lines[2]
    assert lines[4].split()[-4:] == ["2", "±", "0", "2"]
    assert [line.split()[:3] for line in lines[-2:]] == [["ok", "push", "100%"], ["worn", "mend", "100%"]]


def test_run_warns_about_non_communicating_model(cli):
    assert "not communicating" in cli("run", "transient", "differential-q", *SHORT_RUN_OPTIONS).out
    assert "not communicating" not in cli("run", "two-loop", "differential-q", *SHORT_RUN_OPTIONS).out


def test_run_skips_and_lists_invalid_grid_cells(cli):
    report = json.loads(
        cli("run", "two-loop", "q-learning", "debias=false,true", "eta=0.1,10", *SHORT_RUN_OPTIONS, "--json").out
    )
    assert len(report["settings"]) == 3
    assert [cell["params"] for cell in report["skipped"]] == [{"debias": True, "eta": 10}]


def test_run_applies_grid_to_every_agent(cli):
    report = json.loads(
        cli("run", "two-loop", "differential-q,q-learning", "alpha=0.1,0.2", *SHORT_RUN_OPTIONS, "--json").out
    )
    assert [(setting["agent"], setting["params"]["alpha"]) for setting in report["settings"]] == [
        (agent, alpha) for agent in ("differential-q", "q-learning") for alpha in (0.1, 0.2)
    ]


def test_run_loads_user_task_and_agent_files(cli):
    result = cli(
        "run",
        f"{EXAMPLES}/own_task.py:Shop",
        f"{EXAMPLES}/own_agent.py:MyDifferentialQ",
        "task.demand=1,3",
        *SHORT_RUN_OPTIONS,
        "--json",
    )
    low_demand_rate, high_demand_rate = (
        setting["metrics"]["reward"]["mean"] for setting in json.loads(result.out)["settings"]
    )
    assert 0 < low_demand_rate < 3 < high_demand_rate < 9
    policy = json.loads(result.out)["policy"]
    assert [row["state"] for row in policy] == list(map(str, range(11)))
    assert policy[0] == {"state": "0", "action": "1", "share": 1, "optimal_action": "1"}  # refill at stock 0


@pytest.mark.parametrize(
    ("source", "message"),
    [("x = 1\nimport numpyy", "rule.py, line 2: ModuleNotFoundError"), ("x = 1\ndef f(:", "(rule.py, line 2)")],
)
def test_run_reports_file_and_line_of_import_error(cli, tmp_path, source, message):
    (tmp_path / "rule.py").write_text(source)
    status, _, err = cli("run", "two-loop", f"{tmp_path}/rule.py:Rule")
    assert (status, err.count("\n")) == (2, 1)
    assert message in err


def test_evaluate_suggests_policy_option_for_positional_file(cli):
    assert "goes after --policy" in cli("evaluate", EXAMPLES / "machine.csv", EXAMPLES / "machine_today.csv").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("acess-control differential-q", "did you mean 'access-control'"),
        ("taxi diferential-q", "did you mean 'differential-q'"),
        ("taxi differential-q alhpa=1", "did you mean 'alpha'"),
        ("access-control differential-q servers=3", "did you mean 'task.servers'"),
        ("taxi differential-q epsilon=2", "epsilon must be a number in [0, 1], not 2"),
        ("taxi differential-q alpha=nan", "alpha must be a number above 0"),
        ("taxi differential-q alpha=fast", "alpha must be a number above 0"),
        ("taxi differential-q lr=1", "unknown parameter 'lr'; choose from alpha, "),
        ("TAXI differential-q", "did you mean 'taxi'"),
        ("taxi differential-q --alpha 1", "TASK [AGENT] [NAME=VALUE"),
        ("taxi differential-q alpha", "expected NAME=VALUE"),
        ("pendulum dqn hidden=[80,64]", "as in hidden=80:64"),
        ("taxi differential-q alpha=1 alpha=2", "given twice"),
        ("taxi differential-q task.scale=0", "scale must be a number above 0"),
        ("access-control differential-q task.release=never", "'after' or 'before'"),
        ("taxi q-learning gamma=1", "gamma = 1 needs an estimate of the reward rate"),
        ("taxi q-learning debias=true alpha=0.5 eta=2", "debias needs eta × alpha below 1"),
        ("taxi rvi-q reference=0:fly", "unknown reference action 'fly'"),
        ("taxi differential-q --steps 0", "steps must be an integer"),
        ("taxi differential-q --runs 0", "runs must be an integer"),
        ("taxi differential-q --seed -1", "seed must be an integer"),
        ("taxi nowhere:Agent", "cannot find the module 'nowhere'"),
        ("missing.csv differential-q", "missing.csv"),
    ],
)
def test_run_reports_invalid_input_in_one_line_with_status_2(cli, arguments, message):
    status, out, err = cli("run", *arguments.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1/64", 1 / 64),
        ("1e5", 1e5),
        ("-4", -4),
        ("True", True),
        ("none", None),
        ("0.6:2/5", (0.6, 0.4)),
        ("1-off", "1-off"),
        (r"C:\p.csv", r"C:\p.csv"),
    ],
)
def test_parse_value_returns_typed_value(text, expected):
    assert parse_value(text) == expected


def test_list_prints_all_names_and_parameter_defaults(cli):
    report = json.loads(cli("list", "--json").out)
    assert [entry["name"] for entry in report["agents"]] == list(rr.agents.catalogue())
    assert {"access-control", "puck-world", "random-walk-7"} <= {entry["name"] for entry in report["tasks"]}
    assert "alpha=0.025" in cli("list", "differential-q").out


def test_main_module_defers_slow_imports():
    program = (
        "import sys, rewardrate.cli.main; print(*{'numpy', 'numba', 'pandas', 'rich', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout == "\n"


def test_measure_none_disables_per_step_metrics(cli):
    arguments = "run", "two-loop", "differential-td", "--steps", 10, "--uncompiled", "--json"
    reports = [json.loads(cli(*arguments, "--measure", measure).out) for measure in ("auto", "none")]
    assert ["rmsve" in report["settings"][0]["metrics"] for report in reports] == [True, False]


def test_option_defaults_match_study():
    """The command repeats them, so that --help need not import NumPy."""
    from rewardrate.cli.commands.run import run

    defaults = {option.name: option.default for option in run.params}
    for name in ("steps", "runs", "seed", "bins", "measure"):
        assert defaults[name] == str(getattr(rr.Study, name))
