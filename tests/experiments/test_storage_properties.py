"""Seeded property tests: after any interruption or corruption, a store returns correct results or raises an error."""

import errno
import itertools
import os

import numpy as np
import pandas as pd
import pytest

import rewardrate as rr
from rewardrate.errors import RewardRateError
from rewardrate.experiments import Study, load, sweep
from rewardrate.experiments.execution import trial_runner
from rewardrate.experiments.storage import buffered_writer, run_table

AXES = {"alpha": [0.05, 0.3, 50], "epsilon": [0.1, 1], "task.shift": [0, -3.5]}  # alpha=50 diverges


def create_random_study(rng):
    grid = {name: rng.permutation(axis)[: rng.integers(1, 3)].tolist() for name, axis in AXES.items()}
    options = {"runs": rng.integers(1, 12), "seed": rng.integers(2), "bins": rng.choice([1, 7])}
    return Study("two-loop", "differential-q", grid, steps=300, **options)


def randomize_job_and_file_sizes(rng, patch):
    """Set random limits on the sizes of jobs and run files."""
    patch.setattr(trial_runner, "_BATCH_STEPS", int(rng.choice([300, 2400, 10**6])))
    patch.setattr(buffered_writer, "_MAX_BUFFER_BYTES", int(rng.choice([0, 3000, 10**6])))


def list_stored_runs(directory):
    frame = pd.read_parquet(directory / "runs", columns=["trial", "run"])
    return list(zip(frame.trial, frame.run, strict=True))


def inject_failure(function, failing_call_index, error):
    call_indices = itertools.count()

    def call_or_fail(*arguments):
        if next(call_indices) == failing_call_index:
            raise error
        return function(*arguments)

    return call_or_fail


@pytest.mark.parametrize("seed", range(6))
def test_overlapping_sweeps_execute_and_store_each_run_once(tmp_path, assert_results_equal, executed_runs, seed):
    rng = np.random.default_rng(seed)
    studies = [create_random_study(rng) for _ in range(4)]
    expected = sweep(studies, workers=1)
    executed_runs.clear()
    for study in studies:
        with pytest.MonkeyPatch.context() as patch:
            randomize_job_and_file_sizes(rng, patch)
            assert_results_equal(sweep(study, out=tmp_path, workers=rng.integers(1, 5)), expected.of(study))
    assert len(executed_runs) == len(list_stored_runs(tmp_path)) == sum(setting.runs for setting in expected)
    assert_results_equal(load(tmp_path), expected)


def test_sweep_resumes_after_failure_at_any_point(tmp_path, monkeypatch, assert_results_equal, executed_runs):
    monkeypatch.setattr(buffered_writer, "_MAX_BUFFER_BYTES", 0)
    monkeypatch.setattr(trial_runner, "_BATCH_STEPS", 0)
    study = Study("two-loop", "differential-q", {"alpha": [0.1, 50]}, steps=300, runs=6)
    expected = sweep(study)
    disk_full_error = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    # Four jobs cause six writes: the manifest, the settings table, and one run file per job.
    failures = [
        (os, "fsync", disk_full_error, 6),
        (os, "replace", KeyboardInterrupt, 6),
        (trial_runner.TrialRunner, "run_batch", MemoryError, 4),
    ]
    for owner, name, error, call_count in failures:
        for call_index in range(call_count):
            directory = tmp_path / f"{name}-{call_index}"
            with monkeypatch.context() as patch:
                patch.setattr(owner, name, inject_failure(getattr(owner, name), call_index, error))
                with pytest.raises(
                    RewardRateError if error is disk_full_error else error,
                    match="No space" * (error is disk_full_error) or None,
                ):
                    sweep(study, out=directory, workers=1)
            stored_count = len(list_stored_runs(directory)) if list(directory.glob("runs/*.parquet")) else 0
            assert stored_count >= 3 * (call_index if name == "run_batch" else call_index - 2)
            executed_runs.clear()
            assert_results_equal(sweep(study, out=directory), expected)
            assert (stored_count + len(executed_runs), len(list_stored_runs(directory))) == (12, 12)
            assert len(pd.read_parquet(directory / "settings.parquet")) == 2


def corrupt_bytes(content, rng):
    """Return `content` truncated, with one bit flipped, or with 16 bytes zeroed."""
    corrupted, offset, mode_draw = bytearray(content), rng.integers(len(content) - 1), rng.random()
    if mode_draw < 0.1:
        del corrupted[offset:]
    elif mode_draw < 0.9:
        corrupted[offset] ^= 1 << rng.integers(8)
    else:
        corrupted[offset : offset + 16] = bytes(16)
    return corrupted


@pytest.mark.parametrize(("pattern", "attempt_count"), [("manifest.json", 200), ("runs/*", 800)])
def test_load_reports_corruption_or_returns_correct_results(tmp_path, pattern, attempt_count):
    def load_snapshot():
        run_table._read_cached_column.cache_clear()
        fields = []
        for setting in load(tmp_path):
            data = setting.run_data
            fields += [setting.labels, setting.task_labels, setting.optimal_rate]
            fields += [data.runs, data.diverged, data.metrics, dict(data.curves), data.values.tolist()]
        return repr(fields)

    rr.run("two-loop", "differential-q", steps=300, runs=2, bins=3, workers=1, out=tmp_path)
    rng, path = np.random.default_rng(0), next(tmp_path.glob(pattern))
    content, expected, error_messages = path.read_bytes(), load_snapshot(), []
    for _ in range(attempt_count):
        path.write_bytes(corrupt_bytes(content, rng))
        try:
            assert load_snapshot() == expected
        except rr.InputError as error:
            error_messages.append(str(error))
    assert error_messages
    assert all(path.name in message for message in error_messages)


def test_sweep_recomputes_only_runs_of_corrupt_file(tmp_path, monkeypatch, assert_results_equal, executed_runs):
    monkeypatch.setattr(buffered_writer, "_MAX_BUFFER_BYTES", 0)
    study = Study("two-loop", "differential-q", {"alpha": [0.1, 0.2, 0.3]}, steps=300, runs=4)
    expected = sweep(study)
    sweep(study, out=tmp_path, workers=1)
    for path in (tmp_path / "settings.parquet", min(tmp_path.glob("runs/*"))):
        path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(rr.InputError, match=f"{path.name}.*remove it"):
        sweep(study, out=tmp_path)
    path.unlink()
    executed_runs.clear()
    assert_results_equal(sweep(study, out=tmp_path), expected)
    assert sorted(executed_runs) == [(0.1, run) for run in range(4)]
    assert len(pd.read_parquet(tmp_path / "settings.parquet")) == 3
