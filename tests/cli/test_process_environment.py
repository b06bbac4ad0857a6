"""The command and user scripts as subprocesses without a terminal: closed streams, unwritable paths, spawning."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import rewardrate

PACKAGE_DIRECTORY = Path(rewardrate.__file__).parent
COMMAND = sys.executable, "-m", "rewardrate"
SPAWN_SCRIPT = """
import multiprocessing, os
import rewardrate as rr
from rewardrate.experiments.execution import scheduler

multiprocessing.set_start_method("spawn", force=True)
scheduler._MIN_STEPS_FOR_PROCESSES = 0

class ProcessIdRewardTask(rr.Task):
    compiled, n_states, n_actions = False, 1, 1
    def step(self, state, action, rng):
        return 0, float(os.getpid())

class ConstantAgent(rr.Agent):
    compiled = False
    def act(self, state, rng):
        return 0
    def learn(self, step, rng):
        pass

def main():
    print("started")
    process_ids = rr.run(ProcessIdRewardTask(), ConstantAgent(), steps=4, runs=2, workers=2)[0].samples()
    print(len(process_ids), os.getpid() in process_ids)
"""


def run_process(*arguments, **options):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.run(arguments, text=True, timeout=300, start_new_session=True, **streams | options)


def test_run_needs_no_home_directory_and_leaves_package_unmodified(tmp_path):
    def get_modification_times():
        return {path: path.stat().st_mtime_ns for path in PACKAGE_DIRECTORY.rglob("*.*") if path.suffix != ".pyc"}

    (tmp_path / "file").touch()  # even root cannot create a directory under a file
    unwritable_paths = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "REWARDRATE_CACHE"), str(tmp_path / "file" / "home"))
    original_times = get_modification_times()
    process = run_process(
        *COMMAND, "run", "two-loop", "differential-q", "--steps=100", "--json", env=os.environ | unwritable_paths
    )
    assert (process.returncode, process.stderr) == (0, "")
    assert json.loads(process.stdout)["optimal_rate"] == pytest.approx(0.4)
    assert get_modification_times() == original_times


def test_command_exits_silently_on_broken_pipe():
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with open(write_descriptor) as pipe:
        process = run_process(*COMMAND, "list", "taxi", stdout=pipe)
    assert (process.returncode, process.stderr) == (1, "")


@pytest.mark.skipif(os.name != "posix", reason="needs a shell that can close a stream")
@pytest.mark.parametrize(("arguments", "status"), [("list taxi >&-", 0), ("no-such-command 2>&-", 2)])
def test_command_discards_output_to_closed_stream(arguments, status):
    process = run_process("sh", "-c", f'"$@" {arguments}', "sh", *COMMAND)
    assert (process.returncode, process.stdout, process.stderr) == (status, "", "")


def test_plot_error_names_unwritable_path(cli, tmp_path):
    (tmp_path / "file").touch()
    results_directory = Path(__file__).parents[1] / "experiments" / "format_1"
    status, _, err = cli("plot", results_directory, "--out", tmp_path / "file" / "plots")
    assert status == 1
    assert f"error: {tmp_path / 'file' / 'plots'}: " in err


@pytest.mark.parametrize("entry_point", ["main()", "if __name__ == '__main__': main()"], ids=["unguarded", "guarded"])
def test_spawned_workers_do_not_rerun_script(tmp_path, entry_point):
    (tmp_path / "script.py").write_text(SPAWN_SCRIPT + entry_point)
    process = run_process(sys.executable, tmp_path / "script.py")
    assert (process.stdout, process.stderr) == ("started\n2 False\n", "")
