"""The files that this process has read as input, which its output must not replace."""

import os
from collections.abc import Hashable

from rewardrate.common.formatting import escape_control_characters
from rewardrate.errors import InputError

_input_keys: set[Hashable] = set()


def record_input_file(path: str | os.PathLike[str]) -> None:
    """Protect the file at `path`, if there is one, from `open_atomic`."""
    _input_keys.update(_list_file_keys(path))


def check_not_input_file(path: str | os.PathLike[str]) -> None:
    if _input_keys.intersection(_list_file_keys(path)):
        raise InputError(f"writing to {escape_control_characters(path)} would overwrite the input; choose another path")


def _list_file_keys(path: str | os.PathLike[str]) -> list[Hashable]:
    """Return the real path, which lasts while a log grows, and a key for hard links that a reused inode lacks."""
    if not os.path.isfile(path := os.path.expanduser(path)):
        return []
    status = os.stat(path)
    return [os.path.realpath(path), (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)]
