"""`solve`, `evaluate` and `build-mdp` on simulators, and the reports of the commands."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

import rewardrate as rr

# A job arrives in half of the steps. Serving costs `price`, and a job that finds the buffer full costs 1.
# Never serving costs 1/2 per step. Serving each job costs price/2, and any mixture interpolates the two.
SOURCE = """
import rewardrate as rr

class Buffer(rr.Task):
    price: float = 3.0
    compiled, objective, n_actions, metric_names = False, "cost", 2, ("lost",)
    state_variables = {"jobs": range(2)}

    def step(self, state, serve, rng):
        jobs = max(state[0] - serve, 0) + rng.bernoulli(0.5)
        self.record_metric("lost", jobs > 1)
        return (min(jobs, 1),), self.price * serve + (jobs > 1)

def serve_all(state):
    return state.sum()
"""
TASK, RULE = "task.py:Buffer", "task.py:serve_all"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("task.py").write_text(SOURCE)


@pytest.fixture
def run_json(cli):
    def run_command(*arguments):
        result = cli(*arguments, "--json")
        assert result.status == 0, result.err
        return json.loads(result.out)

    return run_command


def test_solve_reports_metrics_bounds_and_saving(cli, run_json):
    report = run_json("solve", TASK, "--baseline", RULE, "--tolerance", "1e-6", "--initial-policy", RULE)
    assert (report["rate"], report["metrics"]["lost"], report["improvement"]) == pytest.approx((0.5, 0.5, 1))
    assert (report["time_at_bounds"], report["cut_probability"]) == ({"jobs": {"low": 0, "high": 1}}, 0)
    text = cli("solve", TASK, "--baseline", RULE, "--report", "report.html", "--plot", "policy.pdf").out
    assert "The optimal policy saves 1 (66.7%)." in text
    assert re.search(r"lost +0.5 +0\n.*jobs +0 +1\n.*at most 0\n", text, re.DOTALL)
    assert "saves <b>1 per step (66.7%)" in Path("report.html").read_text()
    assert Path("policy.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    "constraints",
    ["lost=0.1", "lost<=1/10", "lost ≤ 0.1", "lost=0:0.1", "lost=:.1", "0<=lost<=0.1", "lost>=0;lost<1e-1"],
)
def test_constraint_forms(run_json, constraints):
    report = run_json("solve", TASK, *(f"--constraint={text}" for text in constraints.split(";")))
    assert (report["rate"], report["shadow_prices"]["lost"]) == pytest.approx((1.3, -2))


def test_randomized_policy_is_printed_and_reads_back(cli, run_json):
    text = cli("solve", TASK, "task.price=0.5", "--constraint", "lost=0.25:", "--out", "policy.xlsx").out
    assert re.search(r"lost +0.25 +>= 0.25 +0.5\n.*\(jobs=1\) +0: 0.6667, 1: 0.3333", text, re.DOTALL)
    report = run_json("evaluate", TASK, "--policy", "policy.xlsx", "--constraint", "lost=0.1")
    assert (report["rate"], report["optimal_rate"], report["improvement"]) == pytest.approx((1, 1.3, -0.3))
    assert report["violated_constraints"] == ["lost <= 0.1"]


def test_evaluate_takes_a_function(cli, run_json):
    report = run_json("evaluate", TASK, "--policy", RULE, "--report", "report.html")
    assert (report["rate"], report["optimal_metrics"]["lost"]) == pytest.approx((1.5, 0.5))
    assert [(state["action"], state["optimal_action"]) for state in report["states"]] == [("0", "0"), ("1", "0")]
    assert "saves <b>1 per step" in Path("report.html").read_text()
    assert "Optimal" not in cli("evaluate", TASK, "--policy", RULE, "--no-optimum").out


def test_evaluate_succeeds_if_only_the_optimum_has_too_many_states(cli):
    Path("rule.py").write_text("def never_order(state): return 0")
    Path("stock.py").write_text(
        SOURCE.replace("max(state[0] - serve, 0) + rng.bernoulli(0.5)", "state[0] + serve"), encoding="utf-8"
    )
    result = cli("evaluate", "stock.py:Buffer", "--policy", "rule.py:never_order", "--max-states", 1)
    assert result.out.startswith("The policy's cost per step: 0\n")
    assert "no comparison with the optimum: too many states" in result.err


def test_solve_against_a_parameter(cli, run_json):
    report = run_json("solve", TASK, "task.price=0.5,3", "--baseline", RULE, "--report", "report.html")
    rows = [(row["value"], row["rate"], row["improvement"]) for row in report["solutions"]]
    assert rows == [pytest.approx((0.5, 0.25, 0)), pytest.approx((3, 0.5, 1))]
    assert "from <b>0.25</b> to <b>0.5</b>" in Path("report.html").read_text()
    assert re.search(r"0.5 +0.25 +0\n3 +0.5 +0.5\n", cli("solve", TASK, "task.price=0.5,3").out)


def test_built_model_has_the_same_constrained_optimum(run_json):
    assert run_json("build-mdp", TASK, "--out", "model.csv")["metrics"] == ["lost"]
    assert run_json("solve", "model.csv", "--constraint", "lost=0.1")["rate"] == pytest.approx(1.3)


@pytest.mark.parametrize("output_arguments", [(), ("--out", "best.csv")])
def test_timeout_saves_the_best_policy(cli, run_json, monkeypatch, tmp_path, output_arguments):
    def time_out(*_):
        raise rr.SolverError("no verified result; increase time_limit")

    with monkeypatch.context() as patch:
        patch.setattr("rewardrate.mdp.solver._compute_solution", time_out)
        patch.setattr("tempfile.tempdir", str(tmp_path))
        result = cli("solve", TASK, "--initial-policy", RULE, "--json", *output_arguments)
    report = json.loads(result.out)
    assert (result.status, f"so far is in {report['policy_file']};" in result.err) == (1, True)
    low, high = report["bounds"]
    assert low <= 0.5 <= run_json("evaluate", TASK, "--policy", report["policy_file"])["rate"] <= high


def test_fit_compares_with_the_logged_or_given_policy(cli, run_json):
    for name in "machine_log.csv", "machine_today.csv":
        shutil.copy(Path(__file__).parents[2] / "examples" / name, name)
    saving = rr.evaluate_log("machine_log.csv").rate - rr.fit("machine_log.csv").rate
    assert cli("fit", "machine_log.csv", "--report", "report.html").status == 0
    assert re.search(rf"saves an estimated <b>{saving:.4g} .* logged policy", Path("report.html").read_text())
    report = run_json("fit", "machine_log.csv", "--baseline", "machine_today.csv")
    assert report["baseline"]["rate"] == pytest.approx(rr.evaluate_log("machine_log.csv", "machine_today.csv").rate)
    assert cli("evaluate", "machine_log.csv", "--policy", "machine_today.csv", "--report", "report.html").status == 0
    assert "The evaluated policy costs an estimated" in Path("report.html").read_text()
    assert "do not apply" in cli("evaluate", "machine_log.csv", "--tolerance", "0.1").err
    result = cli("fit", "machine_log.csv", "--baseline", "machine_today.csv", "--out", "machine_today.csv")
    assert "would overwrite the input" in result.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--constraint lost", "the shell took < or > for a redirection"),
        ("--constraint lost=few", "not 'lost=few'"),
        ("--constraint lost==1", "not 'lost==1'"),
        ("--constraint lost=1 --constraint lost<2", "two lower or two upper limits"),
        ("--constraint lost=0.6:", "best attainable value is 0.5"),
        ("--constraint lots=1", "unknown metric 'lots'"),
        ("--tolerance 0", "tolerance"),
        ("--baseline task.py:serve_al", "did you mean 'serve_all'"),
        ("--baseline task.py", "has no function name"),
        (f"--baseline {RULE} --policy-sheet a", "--policy-* options require"),
        ("--x jobs", "add --plot or --report"),
        ("--report report.txt", "ends in .html or .htm"),
        ("task.price=1,2 --out policy.csv", "apply to one policy"),
        ("task.price=1,2 task.scale=1,2", "vary one at a time"),
    ],
)
def test_invalid_option_is_rejected(cli, arguments, message):
    result = cli("solve", TASK, *arguments.split())
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err
