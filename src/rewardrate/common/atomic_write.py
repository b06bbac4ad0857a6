"""Replacing a file atomically."""

import hashlib
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from rewardrate.common.input_files import check_not_input_file

TEMPORARY_FILE_PATTERN = ".rewardrate-*.tmp"  # a killed process can leave such a file beside the target


@contextmanager
def open_atomic(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` if the block completes, and is removed otherwise.

    A symbolic link's target is replaced, and keeps its permissions. Temporary files that killed writers of the same
    target left are removed. Raises InputError if this process has read `path` as input.
    """
    check_not_input_file(path)
    target = Path(os.path.realpath(os.path.expanduser(path)))
    target_hash = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]  # the name itself could be too long
    pattern = TEMPORARY_FILE_PATTERN.replace("*", f"{target_hash}-*")
    for leftover_path in target.parent.glob(pattern):
        _remove_if_abandoned(leftover_path)
    with _create_temporary_file(target.parent, pattern) as temporary_path:
        with open(temporary_path, "wb") as file:
            _copy_permissions(target, temporary_path)  # before any private content is written
            yield file
            file.flush()
            os.fsync(file.fileno())  # or a power failure could leave an empty file under the final name
        temporary_path.replace(target)


@contextmanager
def _create_temporary_file(directory: Path, pattern: str) -> Iterator[Path]:
    """Yield a new file that `_remove_if_abandoned` leaves alone until the block ends or the process dies."""
    while True:
        path = directory / pattern.replace("*", secrets.token_hex(8))
        try:
            with open(path, "xb") as lock_file:
                if sys.platform == "win32":  # which neither removes nor renames an open file
                    lock_file.close()
                else:
                    with suppress(OSError):  # without locks in the file system, no file is removed either
                        _lock_file(lock_file, wait=True)
                if path.exists():  # another writer can remove it before it is locked
                    yield path
                    return
        finally:
            path.unlink(missing_ok=True)


def _remove_if_abandoned(path: Path) -> None:
    with suppress(OSError):  # a live writer has it, or it is another user's
        if sys.platform == "win32":
            path.unlink()
        else:
            with open(path, "rb") as file:
                _lock_file(file, wait=False)
                path.unlink()


def _lock_file(file: BinaryIO, *, wait: bool) -> None:
    import fcntl

    fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_SH | fcntl.LOCK_NB)


def _copy_permissions(source: Path, destination: Path) -> None:
    if sys.platform != "win32":
        with suppress(OSError):  # only the superuser can change the owner, and only a member can set the group
            status = source.stat()
            os.chown(destination, -1, status.st_gid)
            os.chown(destination, status.st_uid, -1)
    with suppress(FileNotFoundError):
        shutil.copymode(source, destination)
