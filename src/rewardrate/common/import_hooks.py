"""Running code after the import of a module. `wrapt` has such hooks, but is slower to import than this package."""

from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any


class ImportHook:
    """A `sys.meta_path` entry for a top-level module. `create_callback` runs before its import, the result after."""

    def __init__(self, name: str, create_callback: Callable[[], Callable[[], object]]) -> None:
        self.name, self.create_callback = name, create_callback

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name) if name == self.name else None
        if spec is None or spec.loader is None:
            return None
        callback = self.create_callback()

        def execute_and_call_back(module: ModuleType) -> None:
            del spec.loader.exec_module
            spec.loader.exec_module(module)
            callback()

        spec.loader.exec_module = execute_and_call_back
        return spec  # type: ignore[no-any-return]
