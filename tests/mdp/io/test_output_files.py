"""Replacing files, and not replacing input."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from rewardrate import InputError, read_mdp, read_policy, solve
from rewardrate.common.atomic_write import TEMPORARY_FILE_PATTERN, open_atomic
from rewardrate.mdp import write_policy

MODEL_ROWS = [["state", "action", "next_state", "probability", "cost"], ["a", "go", "a", 1, 2]]


def write_atomically(name, content):
    with open_atomic(Path(name)) as file:
        file.write(content)


def list_temporary_files():
    return list(Path().glob(TEMPORARY_FILE_PATTERN))


def test_write_policy_does_not_replace_the_model(write_csv):
    solution = solve(read_mdp(write_csv(MODEL_ROWS)))
    with open("table.csv", "a") as file:
        file.write("\n")
    with pytest.raises(InputError, match="would overwrite the input"):
        write_policy(solution, Path("table.csv").absolute())
    assert read_mdp("table.csv").states == ["a"]


def test_write_policy_replaces_a_policy_that_was_read(write_csv):
    read_policy(write_csv([["state", "action"], ["a", "old"]], path="policy.csv"))
    write_policy(solve(read_mdp(write_csv(MODEL_ROWS))), "policy.csv")
    assert read_policy("policy.csv")["action"].tolist() == ["go"]


@pytest.mark.skipif(os.name != "posix", reason="requires POSIX modes and symbolic links")
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_replaced_file_keeps_its_mode_and_links(mode):
    target, link = Path("target"), Path("link")
    target.touch()
    target.chmod(mode)
    link.symlink_to(target)
    write_atomically(link, b"new")
    assert (link.is_symlink(), target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (True, b"new", mode)


def test_next_write_removes_what_a_killed_writer_left():
    imports = "import os, pathlib; from rewardrate.common.atomic_write import open_atomic"
    subprocess.run([sys.executable, "-c", f"{imports}\nwith open_atomic(pathlib.Path('a')): os._exit(0)"], check=True)
    write_atomically("b", b"")
    assert len(list_temporary_files()) == 1
    write_atomically("a", b"")
    assert list_temporary_files() == []


def test_concurrent_writer_is_unharmed():
    with open_atomic(Path("a")) as file:
        file.write(b"slow")
        write_atomically("a", b"fast")
    assert (Path("a").read_bytes(), list_temporary_files()) == (b"slow", [])
