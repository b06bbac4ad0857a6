"""Container limits, a missing home directory, a disabled compiler, and a clean exit."""

import io
import math
import os
import threading

import pyarrow as pa
import pytest

import rewardrate as rr
from rewardrate.common import cgroups
from rewardrate.common.memory import check_memory_capacity
from rewardrate.common.parallel import get_core_count
from rewardrate.experiments.storage import parquet_file, settings_table

MEGABYTE = 10**6
V1_FILES = {
    "self": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/",
    "memory/memory.limit_in_bytes": 500 * MEGABYTE,
    "memory/memory.usage_in_bytes": 300 * MEGABYTE,
    "memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {100 * MEGABYTE}",
    "cpu/cpu.cfs_quota_us": 50_000,
    "cpu/cpu.cfs_period_us": 100_000,
}
V2_FILES = {
    "self": "0::/job/step",
    "job/step/memory.max": "max",
    "job/step/cpu.max": "max 100000",
    "job/memory.max": 500 * MEGABYTE,
    "job/memory.current": 300 * MEGABYTE,
    "job/memory.stat": f"anon 5\ninactive_file {100 * MEGABYTE}",
    "job/cpu.max": "50000 100000",
}


@pytest.fixture
def mount_cgroups(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "MOUNT_DIRECTORY", tmp_path)
    monkeypatch.setattr(cgroups, "PROCESS_CGROUPS_PATH", tmp_path / "self")

    def write_files(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return write_files


@pytest.mark.parametrize("files", [V1_FILES, V2_FILES], ids=["v1", "v2"])
def test_container_limits_apply(mount_cgroups, files):
    """500 MB, less 300 MB in use of which 100 MB is page cache, leaves 300 MB."""
    mount_cgroups(files)
    assert get_core_count() == 1
    assert check_memory_capacity(100 * MEGABYTE, "a run", requested_count=8) == 3
    with pytest.raises(rr.InputError, match=r"0\.3 GB is free"):
        check_memory_capacity(400 * MEGABYTE, "a table")


@pytest.mark.parametrize("files", [{}, {"self": "1:cpu:/", "cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 1}])
def test_missing_limits_are_infinite(mount_cgroups, files):
    mount_cgroups(files)
    assert cgroups.read_cpu_quota() == cgroups.read_free_memory() == math.inf


@pytest.mark.skipif(os.name != "posix", reason="requires the pwd module")
def test_kernel_compiles_without_home_directory(tmp_path, start_python):
    program = """
import pwd
pwd.getpwuid = {}.__getitem__
from rewardrate.jit.proxy import CompiledProxy
from rewardrate.jit.random import Stream
print(CompiledProxy(Stream(1)).random() == Stream(1).random())
"""
    process = start_python("-c", program, cwd=tmp_path, env={"PYTHONPATH": os.environ.get("PYTHONPATH", "")})
    assert process.communicate() == ("True\n", "")
    assert list(tmp_path.iterdir()) == []


def test_disabled_jit_runs_as_plain_python(start_python):
    program = """
import sys
import rewardrate as rr
print(rr.run("access-control", "differential-q", steps=300, runs=2).metrics["reward"].mean)
live = rr.LiveAgent("differential-q", n_states=1, n_actions=2)
print(live.start(0) in (0, 1), rr.solve(rr.tasks.TwoQueues(places=5).model).rate > -1e9, "numba" in sys.modules)
"""
    process = start_python("-c", program, env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
    expected = rr.run("access-control", "differential-q", steps=300, runs=2).metrics["reward"].mean
    assert process.communicate() == (f"{expected}\nTrue True False\n", "")


def test_arrow_threads_hold_no_python_objects(tmp_path, monkeypatch):
    """Such a thread aborts the process if it releases the object while the interpreter exits."""
    reading_threads, json_sources, read_json = set(), [], settings_table.read_json

    class RecordingFile(io.BytesIO):
        def read(self, *args):
            reading_threads.add(threading.current_thread())
            return super().read(*args)

    def record_source(source, **options):
        json_sources.append(source)
        return read_json(source, **options)

    monkeypatch.setattr(parquet_file, "open", lambda path, _: RecordingFile(path.read_bytes()), raising=False)
    monkeypatch.setattr(settings_table, "read_json", record_source)
    for _ in range(2):
        rr.run("two-loop", "differential-q", steps=5, runs=1, compiled=False, out=tmp_path).curves()
    assert reading_threads == {threading.current_thread()}
    assert [type(source) for source in json_sources] == [pa.BufferReader]
