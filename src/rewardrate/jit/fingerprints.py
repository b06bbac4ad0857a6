"""Hashes of code and data, which invalidate cached results when a definition changes."""

import hashlib
import sys
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType

from rewardrate.common.code_references import THIRD_PARTY_LIBRARIES, get_package_name
from rewardrate.common.hashing import HASH_LENGTH, hash_value
from rewardrate.common.parameters import Parameterized
from rewardrate.jit.objects import JitObject, iterate_objects

_LIBRARY_PACKAGES = sys.stdlib_module_names | THIRD_PARTY_LIBRARIES
_PLAIN_PYTHON_METHODS = {"__init__", "setup", "check_parameters"}


@cache
def compute_source_hash() -> str:
    """Return a digest of every source file of this package."""
    return compute_directory_hash(Path(__file__).parents[1])


def compute_directory_hash(directory: Path) -> str:
    """Return a digest of the relative paths and the contents of all .py files under `directory`."""
    digest, prefix_length = hashlib.sha256(), len(directory.as_posix())
    for path in sorted(directory.rglob("*.py"), key=Path.as_posix):
        digest.update(path.as_posix()[prefix_length:].encode() + b"\0" + path.read_bytes() + b"\0")
    return digest.hexdigest()[:HASH_LENGTH]


def _get_package_name(definition: object) -> str:
    is_module = isinstance(definition, ModuleType)
    return get_package_name(getattr(definition, "__name__" if is_module else "__module__", None))


def is_library(definition: object) -> bool:
    """Return whether a function, class or module belongs to the standard library or to a known third-party library.

    A subclass of `JitObject` or `Parameterized` never does, although its module is `builtins` if `exec` defined it.
    """
    is_extension_class = isinstance(definition, type) and issubclass(definition, JitObject | Parameterized)
    return _get_package_name(definition) in _LIBRARY_PACKAGES and not is_extension_class


def is_user_defined(definition: object) -> bool:
    return not is_library(definition) and _get_package_name(definition) != "rewardrate"


def compute_fingerprint(value: object) -> str:
    """Return a digest of `value`, of the user code that it reaches and of the values that this code reads.

    It is the same in every process, unless it covers an object that cannot be pickled and so is hashed by identity.
    Definitions in libraries and in this package contribute only their names; `compute_source_hash` covers the latter.
    """
    return hash_value(value)[0]


def compute_compilation_key(definition: object) -> str:
    """Return the fingerprint of a function or class, without the globals that compiled code cannot read."""
    return hash_value(definition, purpose="machine code")[0]


def find_compiled_names(root: JitObject) -> set[str]:
    """Return the global and attribute names in the user code that compiled methods of an object tree can reach."""
    owners = [owner for _, owner in iterate_objects(root)]
    classes = {base for owner in owners for base in type(owner).__mro__ if is_user_defined(base)}
    members = [
        (name, getattr(member, "py_func", member))
        for owner in [*classes, *owners]
        for name, member in vars(owner).items()
        if isinstance(member, FunctionType | property | staticmethod) or hasattr(member, "py_func")
    ]

    def find_names(excluded_names: set[str]) -> set[str]:
        functions = [member for name, member in members if name not in excluded_names]
        functions = [getattr(member, "fget", getattr(member, "__func__", member)) for member in functions]
        return {name for function in functions for name in hash_value(function, purpose="machine code")[1].names}

    names = find_names(_PLAIN_PYTHON_METHODS)
    return find_names(set()) if names & _PLAIN_PYTHON_METHODS else names
