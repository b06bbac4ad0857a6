"""Replaying the start of stored runs before they are reused, to detect changes that no fingerprint covers."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from rewardrate.common.arrays import Floats
from rewardrate.experiments.config.trial import TrialRecord, compute_bin_ends
from rewardrate.experiments.execution.reruns import COMPARED_METRICS
from rewardrate.experiments.execution.trial_runner import TrialRunner
from rewardrate.experiments.run_data import RunData

MIN_REPLAY_STEPS = 1000
_CODE_SUFFIXES = ".py", ".pyc"
_SYSTEM_DIRECTORIES = "/proc/", "/sys/", "/dev/"

_thread_state = threading.local()


def select_revisions(
    runners: Iterable[TrialRunner], records: Collection[TrialRecord], get_stored_runs: Callable[[str], RunData | None]
) -> None:
    """Direct each trial of user code to stored runs that it reproduces, or else to a new key."""
    groups: dict[tuple[str, str], list[TrialRunner]] = defaultdict(list)
    for runner in runners:
        if runner.has_user_code:
            groups[runner.names["task"], runner.names["agent"]].append(runner)
    for names, group in groups.items():
        ordered_records = sorted(records, key=lambda record: (record["task"], record["agent"]) == names)
        revisions = dict.fromkeys(record.get("revision", 0) for record in reversed(ordered_records))
        _select_revision(group, list(revisions), get_stored_runs)


def _select_revision(
    runners: Sequence[TrialRunner], revisions: Sequence[int], get_stored_runs: Callable[[str], RunData | None]
) -> None:
    """Set the `revision` of the trials of one task and agent to one whose stored runs they all reproduce.

    `revisions` are those in the store, the last used first. A single mismatch rules out a revision for all trials,
    because the change that caused it may affect the others after their start.
    """
    # A file that the code names may first be opened after MIN_REPLAY_STEPS, where no replay would record it.
    data_files = {
        path for runner in runners for role in ("task", "agent") for path in runner.get_fingerprints(role).data_files
    }
    replay = functools.cache(functools.partial(_replay_run, data_files=data_files))
    unused_revisions = []
    for revision in revisions:
        _set_revision(runners, revision)
        stored = {runner: run_data for runner in runners if (run_data := get_stored_runs(runner.key))}
        if not stored:
            unused_revisions.append(revision)
        elif all(_is_prefix(replay(runner, int(run_data.runs[0])), run_data) for runner, run_data in stored.items()):
            return
    has_mismatch = len(unused_revisions) < len(revisions)
    _set_revision(runners, max(revisions) + 1 if has_mismatch else next(iter(revisions), 0))


def _set_revision(runners: Sequence[TrialRunner], revision: int) -> None:
    for runner in runners:
        runner.revision = revision


def _replay_run(runner: TrialRunner, run_index: int, data_files: set[str]) -> dict[str, Floats]:
    """Return the first bins of a run's curves. Add the files that it reads to `data_files`.

    An edit to a file may affect only late steps, so once there is any, the whole run is replayed.
    """
    runner = TrialRunner(runner.trial, runner.task_instance, runner.agent_fingerprints)  # runs `setup` again
    bin_ends = compute_bin_ends(runner.trial.config.steps, runner.trial.config.bins)
    bin_count = min(int(np.searchsorted(bin_ends, MIN_REPLAY_STEPS)) + 1, len(bin_ends))
    with _record_data_files(data_files):
        batch, scorer = runner.create_batch([run_index])
        runner.advance_batch(batch, 1, int(bin_ends[bin_count - 1]))
    if data_files:
        bin_count = len(bin_ends)
        runner.advance_batch(batch, 1, int(bin_ends[-1]))
    curves = scorer.compute_curves(batch)
    return {name: curves[name][0, :bin_count] for name in COMPARED_METRICS}


def _is_prefix(curves: dict[str, Floats], stored: RunData) -> bool:
    return all(
        np.array_equal(curve, stored.curves[name][0, : len(curve)], equal_nan=True) for name, curve in curves.items()
    )


@contextlib.contextmanager
def _record_data_files(paths: set[str]) -> Iterator[None]:
    """Add to `paths` the files that the calling thread opens for reading, except code and the files of libraries."""
    _install_audit_hook()
    _thread_state.paths = paths
    try:
        yield
    finally:
        del _thread_state.paths


@functools.cache  # a hook cannot be removed
def _install_audit_hook() -> None:
    def record_open_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and hasattr(_thread_state, "paths") and isinstance(arguments[0], str | bytes | os.PathLike):
            path, flags = os.fsdecode(arguments[0]), arguments[2]
            is_library_file = path.startswith(_SYSTEM_DIRECTORIES) or "-packages" in path or "compiled-" in path
            if not (flags & os.O_WRONLY or is_library_file or path.endswith(_CODE_SUFFIXES)) and os.path.isfile(path):
                _thread_state.paths.add(path)

    sys.addaudithook(record_open_event)
