"""Fingerprints of tasks and agents, from which the keys of stored trials are derived."""

import contextlib
import hashlib
import itertools
import os
import re
import sys
import uuid
from functools import cache
from typing import NamedTuple

from rewardrate.common.code_references import classify_package, find_package_path, get_package_name
from rewardrate.common.hashing import HASH_LENGTH, Dependencies, hash_value
from rewardrate.common.parameters import Parameterized, is_choice
from rewardrate.common.registry import SOURCE_PATH_ATTRIBUTE
from rewardrate.jit.fingerprints import compute_directory_hash, compute_fingerprint

_ENVIRONMENT_ACCESSORS = frozenset({"environ", "getenv"})
_IMPORT_FUNCTIONS = frozenset({"import_module", "__import__"})
_DATA_FILE_SUFFIX = re.compile(r"\.(?!pyc?$)[A-Za-z]\w*$")  # avoids a system call for every other string


class _ValueHash(NamedTuple):
    """The digest of a value and of everything that its code looks up by name."""

    digest: str
    has_user_code: bool
    unhashable_types: frozenset[str]
    generators: tuple[object, ...]
    data_files: frozenset[str]


class Fingerprints(NamedTuple):
    """The hashes of a task or agent.

    Attributes:
        code_hash: Covers its class, and all code and values that the class references.
        file_hashes: The content hash of each file that a parameter names, by path.
        combined_hash: Covers the other two and all instance attributes.
        has_user_code: Whether it includes any code but this package's, and so may draw random numbers or read files.
        unhashable_types: The types of the objects that could not be hashed. With any, no two sweeps have equal hashes.
        generators: The random generators that are globals of its code. Each run seeds them.
        data_files: The existing files that strings in its code name. No hash covers them, as they may be outputs.
    """

    code_hash: str
    file_hashes: dict[str, str]
    combined_hash: str
    has_user_code: bool
    unhashable_types: frozenset[str]
    generators: tuple[object, ...]
    data_files: frozenset[str]


class Fingerprinter:
    """Hashes each class and file once. Create a new instance whenever any of them may have changed."""

    def __init__(self) -> None:
        self._class_hashes: dict[type, _ValueHash] = {}
        self._hash_file = cache(_hash_file)
        self._salt = uuid.uuid4().hex
        self._unhashable: list[object] = []  # hashed by address, which must therefore not be reused

    def compute_fingerprints(self, instance: Parameterized) -> Fingerprints:
        if (cls := type(instance)) not in self._class_hashes:
            self._class_hashes[cls] = self._hash_with_dependencies(cls)
        code = self._class_hashes[cls]
        candidate_paths = (
            os.fspath(value)
            for name, value in instance.params.items()
            if isinstance(value, str | os.PathLike) and not is_choice(value, instance.parameters[name])
        )
        file_hashes = {path: file_hash for path in candidate_paths if (file_hash := self._hash_file(path))}
        attributes = sorted(item for item in vars(instance).items() if item[0] != SOURCE_PATH_ATTRIBUTE)
        state = self._hash_with_dependencies((code.digest, *itertools.chain(*file_hashes.items(), *attributes)), cls)
        has_user_code = code.has_user_code or state.has_user_code
        unhashable_types = code.unhashable_types | state.unhashable_types
        generators = tuple(dict.fromkeys(code.generators + state.generators))
        data_files = code.data_files.difference(file_hashes)
        return Fingerprints(
            code.digest, file_hashes, state.digest, has_user_code, unhashable_types, generators, data_files
        )

    def _hash_with_dependencies(self, value: object, *excluded: object) -> _ValueHash:
        """Hash `value`, the source of the modules that it uses, and the environment variables that its code names."""
        digest, dependencies = hash_value(value, excluded=excluded)
        if targets := _resolve_strings(dependencies):
            digest, dependencies = hash_value((value, targets), excluded=excluded)
        installed_packages = sorted(name for name in dependencies.packages if classify_package(name) == "installed")
        paths = [getattr(module, "__file__", None) for _, module in sorted(dependencies.user_modules.items())]
        extra_hashes = [*map(_hash_installed_package, installed_packages), *map(self._hash_file, filter(None, paths))]
        if dependencies.unhashable:
            extra_hashes.append(self._salt)
            self._unhashable += dependencies.unhashable
        return _ValueHash(
            compute_fingerprint((digest, *extra_hashes)) if extra_hashes else digest,
            dependencies.has_user_code or bool(installed_packages) or "gymnasium" in dependencies.packages,
            frozenset(type(unhashable).__name__ for unhashable in dependencies.unhashable),
            tuple(dependencies.generators),
            _find_data_files(dependencies),
        )


def _find_data_files(dependencies: Dependencies) -> frozenset[str]:
    """Return the strings in user code that have a file suffix and are the path of an existing file."""
    strings = dependencies.strings if dependencies.has_user_code else set()
    return frozenset(filter(os.path.isfile, filter(_DATA_FILE_SUFFIX.search, strings)))


def _resolve_strings(dependencies: Dependencies) -> list[object]:
    """Return what user code can look up by a string: environment variables, modules and Gymnasium environments."""
    if not dependencies.has_user_code:
        return []
    strings, targets = sorted(dependencies.strings), list[object]()
    if not _ENVIRONMENT_ACCESSORS.isdisjoint(dependencies.names):
        targets += [(name, os.environ[name]) for name in strings if name.isidentifier() and name in os.environ]
    if gymnasium := sys.modules.get("gymnasium"):
        for spec in filter(None, (gymnasium.registry.get(name.rpartition(":")[2]) for name in strings)):
            targets.append(spec)
            with contextlib.suppress(Exception):  # the entry point is no string, or `make` will report the error
                targets.append(gymnasium.envs.registration.load_env_creator(spec.entry_point))
    if not _IMPORT_FUNCTIONS.isdisjoint(dependencies.names):
        packages = sorted(filter(str.isidentifier, set(map(get_package_name, strings))))
        targets += filter(None, (_hash_package(name) for name in packages if classify_package(name) == "user"))
    return targets


def _hash_package(package: str) -> str | None:
    if (path := find_package_path(package)) is None:
        return None
    return compute_directory_hash(path) if path.is_dir() else _hash_file(str(path))


_hash_installed_package = cache(_hash_package)


def _hash_file(path: str) -> str | None:
    if not os.path.isfile(path := os.path.expanduser(path)):
        return None
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:HASH_LENGTH]
