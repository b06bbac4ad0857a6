"""Imports a user's class or function from a reference, `module:Name` or `path/to/file.py:Name`."""

import contextlib
import importlib.machinery
import importlib.util
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from rewardrate.common.code_references import classify_package, get_package_name
from rewardrate.errors import InputError, make_unknown_name_error

Base = TypeVar("Base")

SOURCE_PATH_ATTRIBUTE = "__source_path__"  # of a task or agent, or of its class: the absolute path of its file

_search_directories: set[str] = set()  # added to `sys.path` by `import_class`
_helper_sources: dict[str, tuple[Path, bytes]] = {}  # the modules imported from those directories, by name


def is_class_reference(text: str) -> bool:
    """Return whether `text` is a reference for `import_class`. Raise InputError for a .py path with no class name."""
    if text.endswith(".py"):
        raise InputError(f"'{text}' has no class name; add one, as in {text}:Class")
    return bool(re.fullmatch(r".+:\w+", text)) and not os.path.exists(text)


def import_class(reference: str, base: type[Base]) -> type[Base]:
    """Return the subclass of `base` at `reference`. The module and its edited helpers are executed again."""
    location, _, name = reference.rpartition(":")
    module = _import_module(location, reference)
    cls = getattr(module, name, None)
    if isinstance(cls, type) and issubclass(cls, base):
        if cls.__module__ == module.__name__ and location.endswith(".py"):
            setattr(cls, SOURCE_PATH_ATTRIBUTE, os.path.abspath(location))
        return cls
    subclass_names = [key for key, value in vars(module).items() if isinstance(value, type) and issubclass(value, base)]
    raise make_unknown_name_error(f"{base.__name__} subclass in {location}", name, subclass_names)


def import_function(reference: str) -> Callable[..., Any]:
    """Return the function, or other callable object, at `reference`."""
    location, _, name = reference.rpartition(":")
    members = vars(_import_module(location, reference))
    functions: dict[str, Callable[..., Any]] = {
        key: value for key, value in members.items() if callable(value) and not isinstance(value, type)
    }
    if name not in functions:
        raise make_unknown_name_error(f"function in {location}", name, functions)
    return functions[name]


def _import_module(location: str, reference: str) -> ModuleType:
    is_file = location.endswith(".py")
    directory = str(Path(location).resolve().parent) if is_file else os.getcwd()
    _add_search_directory(directory)
    _unload_stale_helpers()
    try:
        spec = (
            importlib.util.spec_from_file_location(_derive_module_name(location), location)
            if is_file
            else importlib.util.find_spec(location)
        )
    except (ImportError, ValueError):
        spec = None
    if spec is None or spec.origin is None or not os.path.isfile(spec.origin):
        raise InputError(f"cannot find the module '{location}' for '{reference}'")
    if spec.name.partition(".")[0] == "rewardrate":
        module = importlib.import_module(spec.name)
    else:
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        loaded_names = set(sys.modules)
        try:
            _execute_file(spec.origin, vars(module))
        finally:
            _record_helpers(sys.modules.keys() - loaded_names, directory)
    return module


def _add_search_directory(directory: str) -> None:
    """Search `directory` after the interpreter's own, but before those of earlier references."""
    if directory not in sys.path or directory in _search_directories:
        earlier_directories = [entry for entry in sys.path if entry in _search_directories - {directory}]
        _search_directories.add(directory)
        sys.path[:] = [
            *(entry for entry in sys.path if entry not in _search_directories),
            directory,
            *earlier_directories,
        ]
    importlib.invalidate_caches()


def _record_helpers(module_names: Iterable[str], directory: str) -> None:
    for name in module_names:
        path = Path(getattr(sys.modules[name], "__file__", None) or "")
        if (
            path.suffix == ".py"
            and path.is_relative_to(directory)
            and classify_package(get_package_name(name)) == "user"
        ):
            _helper_sources[name] = path, path.read_bytes()


def _unload_stale_helpers() -> None:
    """Unload all helpers if any was edited or is now shadowed by another directory's, since they import each other."""
    is_stale = False
    for name, (path, source) in _helper_sources.items():
        if not path.is_file() or path.read_bytes() != source:
            is_stale = True
            with contextlib.suppress(OSError):  # the bytecode cache misses an edit of equal size within one second
                os.remove(importlib.util.cache_from_source(str(path)))
        elif (spec := importlib.machinery.PathFinder.find_spec(get_package_name(name))) and spec.origin:
            is_stale |= not path.is_relative_to(Path(spec.origin).parent)
    if is_stale:
        packages = set(map(get_package_name, _helper_sources))
        for name in [name for name in sys.modules if get_package_name(name) in packages]:
            del sys.modules[name]
        _helper_sources.clear()


def _execute_file(path: str, namespace: dict[str, object]) -> None:
    try:
        exec(compile(Path(path).read_bytes(), path, "exec", dont_inherit=True), namespace)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        line_suffix = "".join([f", line {frame.lineno}" for frame in frames if frame.filename == path][-1:])
        raise InputError(f"cannot load {path}{line_suffix}: {type(error).__name__}: {error}") from error


def _derive_module_name(path: str) -> str:
    """Return a module name with a suffix, so that a file such as queue.py does not shadow an importable module."""
    return f"{Path(path).stem}_py"
