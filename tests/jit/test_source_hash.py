"""The hash that keys the compile cache covers every source file."""

import shutil
from pathlib import Path

import pytest

import rewardrate
from rewardrate.jit.fingerprints import compute_directory_hash, compute_source_hash


@pytest.fixture
def package_copy(tmp_path):
    package_directory = Path(rewardrate.__file__).parent
    return shutil.copytree(package_directory, tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__"))


def test_source_hash_is_independent_of_install_location(package_copy):
    assert compute_directory_hash(package_copy) == compute_source_hash()


def test_source_hash_changes_when_any_file_changes(package_copy):
    paths = list(package_copy.rglob("*.py"))
    hashes = {compute_directory_hash(package_copy)}
    for path in paths:
        path.write_bytes(path.read_bytes() + b"\n")
        hashes.add(compute_directory_hash(package_copy))
    assert len(hashes) == len(paths) + 1 > 1


def test_source_hash_covers_new_directories_and_renames(package_copy):
    path = package_copy / "new_package" / "nested" / "module.py"
    path.parent.mkdir(parents=True)
    hashes = {compute_directory_hash(package_copy)}
    for source in ("VALUE = 1", "VALUE = 2"):
        path.write_text(source)
        hashes.add(compute_directory_hash(package_copy))
    path.rename(path.with_name("renamed.py"))
    hashes.add(compute_directory_hash(package_copy))
    assert len(hashes) == 4
