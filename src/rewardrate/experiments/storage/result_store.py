"""An append-only output directory.

Every file is written atomically, under a lock, and a trial enters the manifest before any of its runs is written.
The directory is therefore valid whenever a writer is interrupted.
"""

from __future__ import annotations

import os
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock

from rewardrate.common.arrays import Bools, Ints
from rewardrate.common.atomic_write import TEMPORARY_FILE_PATTERN, open_atomic
from rewardrate.errors import InputError, RewardRateError
from rewardrate.experiments.config.trial import TrialRecord
from rewardrate.experiments.run_data import RunData, concatenate_runs
from rewardrate.experiments.storage.manifest import Manifest, TaskRecord, get_version_key
from rewardrate.experiments.storage.run_table import read_runs, write_runs
from rewardrate.experiments.storage.settings_table import is_readable_table, write_settings_table

MANIFEST_FILE, SETTINGS_FILE, RUNS_DIRECTORY, LOCK_FILE = "manifest.json", "settings.parquet", "runs", ".lock"
_RANDOM_SUFFIX_LENGTH = 12  # hexadecimal digits, so that run files from different directories can be merged


class ResultStore:
    """Reads and appends the runs in an output directory, by trial key."""

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self.directory = Path(directory).expanduser().absolute()
        if self.directory.is_file():
            raise InputError(f"out='{directory}' is a file; expected a directory")
        conflicting_names = [name for name in (SETTINGS_FILE, RUNS_DIRECTORY) if (self.directory / name).exists()]
        if conflicting_names and not (self.directory / MANIFEST_FILE).exists():
            raise InputError(
                f"out='{directory}' contains '{conflicting_names[0]}' but no {MANIFEST_FILE}; choose another directory"
            )
        self.manifest = Manifest(self.directory / MANIFEST_FILE)
        self._runs_directory = self.directory / RUNS_DIRECTORY
        self._chunks: dict[str, list[RunData]] = defaultdict(list)
        self._loaded_files: set[str] = set()
        self._has_concurrent_writer = False
        self._read_new_files()

    def has_runs(self, key: str) -> bool:
        return key in self._chunks

    def get_run_data(self, key: str) -> RunData:
        """Return a trial's stored runs, without the duplicates that copied files can introduce."""
        run_data = concatenate_runs(self._chunks[key])
        _, unique_rows = np.unique(run_data.runs, return_index=True)
        is_unique_and_sorted = np.array_equal(unique_rows, np.arange(len(run_data.runs)))
        return run_data if is_unique_and_sorted else run_data.select_rows(unique_rows)

    def find_run_data(self, key: str) -> RunData | None:
        return self.get_run_data(key) if self.has_runs(key) else None

    def find_missing_runs(self, key: str, run_count: int) -> Ints:
        """Return the run indices below `run_count` that are not stored."""
        return np.flatnonzero(self._is_missing(key, np.arange(run_count)))

    def count_unfinished_runs(self) -> int:
        """Return the number of requested runs that are missing from the last version run of each task and agent."""
        last_versions = self.manifest.get_last_versions()
        return sum(
            len(self.find_missing_runs(key, record["runs"]))
            for key, record in self.manifest.trials.items()
            if record["version"] == last_versions[record["task"], record["agent"]]
        )

    def has_other_versions(self, keys: Iterable[str]) -> bool:
        """Return whether the task and agent of any of these trials have stored runs of a different version."""
        used_versions = {get_version_key(self.manifest.trials[key]) for key in keys}
        other_versions = {get_version_key(self.manifest.trials[key]) for key in self._chunks} - used_versions
        used_pairs = {(task, agent) for task, agent, _ in used_versions}
        return any((task, agent) in used_pairs for task, agent, _ in other_versions)

    def register_trials(self, trials: Mapping[str, TrialRecord], tasks: Mapping[str, TaskRecord]) -> None:
        """Add records to the manifest and the settings table. If nothing is new, the directory may be read-only."""
        stored_trials, table_path = self.manifest.trials, self.directory / SETTINGS_FILE
        is_up_to_date = all(
            key in stored_trials and record["runs"] <= stored_trials[key]["runs"] for key, record in trials.items()
        )
        if (
            is_up_to_date
            and is_readable_table(table_path)
            and (self.manifest.is_last_run(trials) or not os.access(self.directory, os.W_OK))
        ):
            return
        with self._lock_for_writing(self.directory):
            self.manifest.reload_file()
            self.manifest.add_records(trials, tasks)
            table_path.unlink(missing_ok=True)  # it is derived from the manifest, and must never be stale
            with open_atomic(self.manifest.path) as file:
                self.manifest.write_json(file)
            with open_atomic(table_path) as file:
                write_settings_table(file, self.manifest.trials)

    def append_runs(self, chunks: Sequence[tuple[str, RunData]]) -> None:
        """Write (trial key, runs) pairs to one new file, omitting the runs that another process has stored."""
        with self._lock_for_writing(self._runs_directory):
            previous_file_count = len(self._loaded_files)
            self._read_new_files()
            self._has_concurrent_writer |= len(self._loaded_files) > previous_file_count
            chunks = sorted(chunks, key=lambda chunk: (chunk[0], chunk[1].runs[0]))
            if self._has_concurrent_writer:
                chunks = [
                    (key, run_data.select_rows(rows))
                    for key, run_data in chunks
                    if len(rows := np.flatnonzero(self._is_missing(key, run_data.runs)))
                ]
            if chunks:
                file_name = f"{len(self._loaded_files):06}-{uuid.uuid4().hex[:_RANDOM_SUFFIX_LENGTH]}.parquet"
                with open_atomic(self._runs_directory / file_name) as file:
                    write_runs(file, chunks)
                self._read_new_files()

    def _is_missing(self, key: str, runs: Ints) -> Bools:
        if not self.has_runs(key):
            return np.ones(len(runs), bool)
        return ~np.isin(runs, np.concatenate([chunk.runs for chunk in self._chunks[key]]))

    def _read_new_files(self) -> None:
        file_names = {path.name for path in self._runs_directory.glob("[!._]*.parquet")}
        for file_name in sorted(file_names - self._loaded_files):
            for key, run_data in read_runs(self._runs_directory / file_name, self._get_record):
                self._chunks[key].append(run_data)
            self._loaded_files.add(file_name)

    def _get_record(self, key: str) -> TrialRecord:
        if key not in self.manifest.trials:
            self.manifest.reload_file()
        if key not in self.manifest.trials:
            raise InputError(f"{self._runs_directory} contains runs of trial {key}, which is not in {MANIFEST_FILE}")
        return self.manifest.trials[key]

    @contextmanager
    def _lock_for_writing(self, target_directory: Path) -> Iterator[None]:
        """Hold the store's lock, after creating `target_directory` and removing the partial files of killed writers."""
        try:
            target_directory.mkdir(parents=True, exist_ok=True)
            with FileLock(self.directory / LOCK_FILE):
                # Only lock holders write runs. In the root, `open_atomic` removes the leftovers of its own target.
                for temporary_path in self._runs_directory.glob(TEMPORARY_FILE_PATTERN):
                    temporary_path.unlink(missing_ok=True)
                yield
        except OSError as error:
            raise RewardRateError(
                f"cannot write to {self.directory}: {error.strerror or error}. "
                "The stored runs are intact, and the same command resumes from them"
            ) from error
