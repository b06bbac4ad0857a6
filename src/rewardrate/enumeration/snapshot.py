"""A record of the mutable data that a task's steps can reach, including globals, closures and class attributes."""

import contextlib
import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType, NoneType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from rewardrate.common.code_references import classify_package, find_references, get_package_name
from rewardrate.engine.task import Task
from rewardrate.jit.fingerprints import is_user_defined

MAX_RECORD_COUNT = 100_000

# These only compute. Code from any other library may act on files, devices or other processes.
_COMPUTING_PACKAGES = {"rewardrate", "numpy", "scipy", "numba", "builtins", "math", "cmath", "statistics"}
_COMPUTING_PACKAGES |= {"bisect", "heapq", "collections", "itertools", "functools", "operator", "copy", "random"}
_COMPUTING_PACKAGES |= {"dataclasses", "enum", "fractions", "decimal", "types", "typing", "abc"}
_IO_FUNCTIONS = {"print", "open", "input", "exec", "eval", "globals", "__import__"}
_IO_METHODS = {"save", "savez", "savetxt", "tofile"}
_ATOMIC_TYPES = {NoneType, bool, int, float, complex, str, bytes, range}
_MISSING = object()


class _Record(NamedTuple):
    name: str  # of the innermost attribute or variable that holds the data
    has_changed: Callable[[], bool]
    restore: Callable[[], object]


class Snapshot:
    """The data under every name that the user's code in `start`, `step` and `is_allowed` mentions.

    Attributes:
        code_objects: That code, including the user's functions and methods that it can call.
        is_complete: False if the code reaches something that `restore` cannot undo, such as a file or an iterator.
    """

    def __init__(self, task: Task) -> None:
        self.code_objects, self.is_complete = list[CodeType](), True
        self._names, self._records = {"start", "step", "is_allowed"}, list[_Record]()
        self._visited: dict[int, object] = {}
        self._owners: list[tuple[Any, set[str]]] = []  # each with the names of its recorded attributes
        self._pending: list[tuple[str, Any]] = [("", task)]
        self._task_packages = {_get_package(base) for base in type(task).__mro__}
        while self._pending:
            if len(self._records) > MAX_RECORD_COUNT:
                self.is_complete = False
                break
            while self._pending:
                self._visit(*self._pending.pop())
            for owner, recorded_names in self._owners:
                special_names = {name for name in ("__call__", "__getitem__", "__setitem__") if hasattr(owner, name)}
                all_names = set(vars(owner)) if "getattr" in self._names and not isinstance(owner, type) else set()
                for name in (self._names | special_names | all_names) - recorded_names:
                    recorded_names.add(name)
                    self._record_attribute(owner, name)

    def find_changed_names(self) -> set[str]:
        return {record.name for record in self._records if record.has_changed()}

    def restore(self) -> None:
        for record in self._records:
            if record.has_changed():
                record.restore()

    def _is_user_code(self, definition: Any) -> bool:
        """An installed package is not searched, unless it defines the task."""
        package = _get_package(definition)
        return is_user_defined(definition) and (package in self._task_packages or classify_package(package) == "user")

    def _visit(self, name: str, value: Any) -> None:
        if type(value) in _ATOMIC_TYPES or id(value) in self._visited:
            return
        self._visited[id(value)] = value
        if isinstance(value, list | deque | dict | set | bytearray):
            self._record_container(name, value)
        elif isinstance(value, np.ndarray):
            self._record_array(name, value)
        elif isinstance(value, tuple | frozenset):
            self._pending += [(name, entry) for entry in value]
        elif isinstance(value, FunctionType) and self._is_user_code(value):
            self._visit_function(value)
        elif isinstance(value, MethodType | BuiltinMethodType | property | functools.partial):
            parts = [getattr(value, part, None) for part in ("__self__", "__func__", "fget", "fset", "func", "args")]
            self._pending += [(name, part) for part in [*parts, getattr(value, "keywords", None)]]
            self.is_complete &= not (isinstance(value, BuiltinMethodType) and value.__name__ in _IO_FUNCTIONS)
        elif isinstance(value, type | ModuleType | FunctionType):
            self._visit_definition(value)
        elif isinstance(value, Iterator):
            self.is_complete = False
            self._records.append(_Record(name, lambda: "next" in self._names, lambda: None))
        elif isinstance(value, Task | SimpleNamespace) or self._is_user_code(type(value)):
            self._add_owner(value)
            self._pending.append((name, type(value)))
        else:  # a library's object, which may wrap the user's function, as `functools.cache` and `numba.njit` do
            self._pending += [(name, type(value)), (name, getattr(value, "__wrapped__", None))]

    def _visit_definition(self, definition: Any) -> None:
        if self._is_user_code(definition):
            self._add_owner(definition)
            self._pending += [("", base) for base in getattr(definition, "__bases__", ())]
        else:
            self.is_complete &= _get_package(definition).lstrip("_") in _COMPUTING_PACKAGES
            self._pending.append(("", getattr(definition, "__wrapped__", None)))

    def _visit_function(self, function: FunctionType) -> None:
        code, scope, references = function.__code__, function.__globals__, find_references(function.__code__)
        self.code_objects.append(code)
        self._names.update(references.names)
        self._add_owner(function)
        self._pending += [("", function.__defaults__), ("", function.__kwdefaults__)]
        self.is_complete &= (
            _IO_FUNCTIONS.isdisjoint(references.global_names)
            and _IO_METHODS.isdisjoint(references.names)
            and all(get_package_name(statement.module) in _COMPUTING_PACKAGES for statement in references.imports)
        )
        for name in references.names:
            if name in references.global_names:
                self._pending.append((name, scope.get(name)))
            self._record_binding(name, scope, scope.__setitem__, scope.__delitem__)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # an unassigned variable
                self._record_cell(name, cell, cell.cell_contents)

    def _add_owner(self, owner: Any) -> None:
        if hasattr(owner, "__dict__"):
            self._owners.append((owner, set()))
        else:
            self.is_complete = False

    def _record_attribute(self, owner: Any, name: str) -> None:
        namespace: Any = vars(owner)
        self._pending.append((name, namespace.get(name)))
        if isinstance(owner, type):
            self._record_binding(name, namespace, functools.partial(setattr, owner), functools.partial(delattr, owner))
        else:
            self._record_binding(name, namespace, namespace.__setitem__, namespace.__delitem__)

    def _record_binding(
        self, name: str, namespace: Any, assign: Callable[[str, Any], None], delete: Callable[[str], None]
    ) -> None:
        value = namespace.get(name, _MISSING)
        restore = functools.partial(delete, name) if value is _MISSING else functools.partial(assign, name, value)
        self._records.append(_Record(name, lambda: not _is_equal(namespace.get(name, _MISSING), value), restore))

    def _record_cell(self, name: str, cell: Any, value: Any) -> None:
        restore = functools.partial(setattr, cell, "cell_contents", value)
        self._records.append(_Record(name, lambda: not _is_equal(cell.cell_contents, value), restore))
        self._pending.append((name, value))

    def _record_array(self, name: str, array: Any) -> None:
        if array.dtype.hasobject:
            self._pending += [(name, entry) for entry in array.flat]
        if array.flags.writeable:
            saved = array.copy()
            restore = functools.partial(np.copyto, array, saved)
            self._records.append(_Record(name, lambda: array.tobytes() != saved.tobytes(), restore))

    def _record_container(self, name: str, container: Any) -> None:
        entries = _list_entries(container)

        def restore() -> None:
            container.clear()
            if isinstance(container, dict):
                for key, value in zip(entries[::2], entries[1::2], strict=True):
                    container[key] = value
            else:
                (container.update if isinstance(container, set) else container.extend)(entries)

        self._records.append(_Record(name, lambda: not _is_equal(_list_entries(container), entries), restore))
        self._pending += [(name, entry) for entry in entries if type(entry) not in _ATOMIC_TYPES]


def _get_package(definition: Any) -> str:
    return get_package_name(definition.__name__ if isinstance(definition, ModuleType) else definition.__module__)


def _list_entries(container: Any) -> list[Any]:
    return list(itertools.chain.from_iterable(container.items()) if isinstance(container, dict) else container)


def _is_equal(first: Any, second: Any) -> bool:
    """Compare numbers and sequences by value, and other objects by identity."""
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_is_equal, first, second))
    if isinstance(first, np.ndarray | np.generic | float):
        return np.asarray(first).tobytes() == np.asarray(second).tobytes()
    return type(first) in _ATOMIC_TYPES and bool(first == second)
