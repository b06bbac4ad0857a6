import json
import os
from pathlib import Path

import pytest

# Two pumps alternate between a low and a high reading, out of phase. A cycle costs 0 + 6 in 2 steps.
LOG = "pump;week;vibration;action;cost;notes\n" + "".join(
    f"{pump};{week};{'7,5;réparer;6' if (week + pump) % 2 else '1,5;run;0'};\n" for week in range(99) for pump in (0, 1)
)
LOG_OPTIONS = "--encoding cp1252 --group-by pump --time week --column state=vibration"
MODEL = "state,action,next_state,probability,cost,hours\nup,run,Up,1,0,3\nUp,réparer,up,1,8,1\n"
MODEL_OPTIONS = "--encoding cp1252 --distinct-labels"
TASK = """
import rewardrate as rr

class Pump(rr.tasks.TwoLoop):
    pass
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.csv").write_text(LOG, "cp1252")
    Path("model.csv").write_text(MODEL, "cp1252")
    Path("policy.csv").write_text("condition,action,author\nup,run,me\nUp,réparer,me\n", "cp1252")


@pytest.mark.parametrize("command", ["fit log.csv", "evaluate log.csv", "solve log:log.csv"])
def test_log_options(cli, command):
    report = json.loads(cli(*f"{command} {LOG_OPTIONS} --bins vibration=2.5,5 --json".split()).out)
    assert report["rate"] == pytest.approx(3)
    assert [record["state"] for record in report["states"]] == ["[-inf, 2.5)", "[5, inf)"]


def test_ignored_columns_are_printed(cli):
    arguments = f"solve model.csv {MODEL_OPTIONS} --ignore-column hours".split()
    assert cli(*arguments).out.endswith("\nIgnored columns: hours\n")
    assert json.loads(cli(*arguments, "--json").out)["ignored_columns"] == ["hours"]


def test_policy_has_its_own_options(cli):
    arguments = f"evaluate model.csv {MODEL_OPTIONS} --column duration=hours --policy policy.csv --json".split()
    assert "--policy-column state=HEADING" in cli(*arguments).err
    report = json.loads(cli(*arguments, "--policy-column", "state=condition").out)
    assert (report["rate"], report["ignored_policy_columns"]) == (pytest.approx(2), ["author"])


def test_run_takes_the_options(cli):
    protocol = "differential-q --steps 100 --runs 1 --workers 1 --uncompiled"
    result = cli(*f"run model.csv {protocol} {MODEL_OPTIONS} --ignore-column hours --json".split())
    assert json.loads(result.out)["ignored_columns"] == ["hours"]
    Path("readings.csv").write_text("state,action,cost\n" + "".join(f"{n * 0.618 % 1},go,1\n" for n in range(200)))
    assert "--state-bins state=10" in cli(*f"run log:readings.csv {protocol}".split()).err
    assert cli(*f"run log:readings.csv {protocol} --state-bins state=2".split()).status == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("solve two-loop --encoding cp1252", "encoding applies to a model file or log:FILE"),
        ("run two-loop --group-by pump", "group_by applies to a model file or log:FILE"),
        ("solve model.csv --time hours", "time does not apply to a model"),
        ("evaluate model.csv --bins 2", "bins does not apply to a model"),
        ("evaluate model.csv --policy-encoding cp1252", "require --policy"),
        ("fit log.csv --column vibration", "expected ROLE=HEADING"),
        ("fit log.csv --bins many", "expected a number of bins"),
        ("fit log.csv --column state=vibe", "unknown column 'vibe'"),
    ],
)
def test_invalid_option_exits_with_status_2(cli, arguments, message):
    result = cli(*arguments.split())
    assert (result.status, message in result.err) == (2, True), result.err


@pytest.mark.skipif(os.name != "posix", reason="requires symbolic links and HOME")
@pytest.mark.parametrize(
    "arguments",
    [
        f"solve log:log.csv {LOG_OPTIONS} --out log.csv",
        f"solve log:~/log.csv {LOG_OPTIONS} --out log-link.csv",
        f"fit log-link.csv {LOG_OPTIONS} --out ~/log.csv",
        "solve pump.py:Pump --out task-link.csv",
    ],
)
def test_out_does_not_replace_input(cli, tmp_path, monkeypatch, arguments):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("pump.py").write_text(TASK)
    Path("log-link.csv").symlink_to("log.csv")
    Path("task-link.csv").symlink_to("pump.py")
    result = cli(*arguments.split())
    assert (result.status, "would overwrite the input" in result.err) == (2, True), result.err
    assert (Path("log.csv").read_text("cp1252"), Path("pump.py").read_text()) == (LOG, TASK)
