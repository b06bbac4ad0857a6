"""Nearly every test here uses tabular Differential Q-learning, so that only one loop is compiled."""

import subprocess
import sys
import time

import numpy as np
import pytest

from rewardrate.experiments.execution.trial_runner import TrialRunner

TIMEOUT_SECONDS, POLL_SECONDS = 240, 0.05

AGENT_SOURCE = """
import numpy as np
import rewardrate as rr

BONUS = {bonus}

class UserAgent(rr.Agent):
    alpha: float = 0.1
    compiled = {compiled}

    def setup(self, spaces):
        self.q = np.zeros((spaces.n_states, spaces.n_actions))
        self.rate = 0.0

    def act(self, state, rng):
        return rng.integers(2)

    def learn(self, step, rng):
        self.rate += self.alpha * (step.reward + BONUS - self.rate)
"""


@pytest.fixture
def write_agent_file(tmp_path):
    """A function that writes a user-defined agent to user_agent.py and returns its `file.py:Class` reference."""

    def write_file(bonus=0, compiled=False):
        path = tmp_path / "user_agent.py"
        path.write_text(AGENT_SOURCE.format(bonus=bonus, compiled=compiled))
        return f"{path}:UserAgent"

    return write_file


@pytest.fixture
def executed_runs(monkeypatch):
    """The (alpha, run index) of every run that this process executes."""
    recorded_runs, run_batch = [], TrialRunner.run_batch

    def record_batch(runner, runs, *args):
        recorded_runs.extend((runner.trial.agent.alpha, run) for run in runs)
        return run_batch(runner, runs, *args)

    monkeypatch.setattr(TrialRunner, "run_batch", record_batch)
    return recorded_runs


@pytest.fixture
def assert_results_equal():
    def assert_equal(actual_result, expected_result):
        assert len(actual_result) == len(expected_result) > 0
        for actual, expected in zip(actual_result, expected_result, strict=True):
            assert actual.labels == expected.labels
            assert np.array_equal(actual.run_data.runs, expected.run_data.runs)
            assert np.array_equal(actual.run_data.diverged, expected.run_data.diverged)
            for field in ("metrics", "curves", "tables"):
                np.testing.assert_equal(dict(getattr(actual.run_data, field)), dict(getattr(expected.run_data, field)))

    return assert_equal


@pytest.fixture
def start_python():
    """A function that starts a Python subprocess, which is killed at the end of the test."""
    processes = []

    def start_process(*arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        processes.append(subprocess.Popen([sys.executable, *map(str, arguments)], **options))
        return processes[-1]

    yield start_process
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def wait_until():
    """A function that polls `condition` and returns its first truthy value."""

    def poll_condition(condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (value := condition()):
            assert time.monotonic() < deadline
            time.sleep(POLL_SECONDS)
        return value

    return poll_condition
