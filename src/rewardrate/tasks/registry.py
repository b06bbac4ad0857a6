"""Resolves a name, a file, a model or an environment factory to a task."""

import os
import re
from collections.abc import Callable
from typing import Any

from rewardrate import tasks
from rewardrate.common.registry import SOURCE_PATH_ATTRIBUTE, import_class, is_class_reference
from rewardrate.engine.task import Task
from rewardrate.errors import InputError, make_unknown_name_error
from rewardrate.mdp.model import MDP
from rewardrate.tasks.finite import ModelTask

TaskLike = Task | MDP | str | os.PathLike[str] | Callable[..., Any]
GYM_PREFIX, LOG_PREFIX = "gym:", "log:"
_UNREGISTERED_CLASSES = {"FiniteTask", "ModelTask", "Replay", "TaskFamily"}  # abstract, or have required arguments


def _to_kebab_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z\d])", "-", name).lower()


def get_class_names() -> dict[str, str]:
    """Return the class name of each built-in task by its task name, without importing the classes."""
    return {
        _to_kebab_case(name): name for name in dir(tasks) if name[0].isupper() and name not in _UNREGISTERED_CLASSES
    }


def catalogue() -> dict[str, type[Task]]:
    """Return the built-in task classes by name."""
    return {name: getattr(tasks, class_name) for name, class_name in get_class_names().items()}


def get_task_name(task: Task) -> str:
    """Return the name of `task` in results, tables and plots."""
    if isinstance(task, ModelTask) or type(task).__module__.startswith("rewardrate."):
        return getattr(task, "name", None) or _to_kebab_case(type(task).__name__)
    return type(task).__name__


def load(task: TaskLike, /, **params: Any) -> Task:
    """Return the task for a built-in name, a model or its file, `log:FILE`, `module:Class`, `gym:ID` or an env factory.

    `params` overrides its parameters.
    """
    resolved_task = _resolve_task(task)
    return resolved_task.replace(**params) if params else resolved_task


def _resolve_task(task: object) -> Task:
    if isinstance(task, Task):
        return task
    if isinstance(task, type) and issubclass(task, Task):
        return task()
    if isinstance(task, MDP):
        return ModelTask(task)
    if callable(task) or (isinstance(task, str) and task.startswith(GYM_PREFIX)):
        from rewardrate.tasks.gym_adapter.task import GymTask

        return GymTask(task if callable(task) else task.removeprefix(GYM_PREFIX))
    if not isinstance(task, str | os.PathLike):
        raise InputError(
            "task must be a Task, an MDP, a model file, a name or a function that returns a Gymnasium environment, "
            f"not {type(task).__name__}"
        )
    reference = os.fspath(task)
    if reference in get_class_names():
        return _resolve_task(getattr(tasks, get_class_names()[reference]))
    if is_table_reference(reference):
        return read_task(reference)
    if is_class_reference(reference):
        return import_class(reference, Task)()
    raise make_unknown_name_error("task", reference, get_class_names())


def is_table_reference(reference: str) -> bool:
    """Return whether `reference` is the path of a model file, or `log:FILE`."""
    if reference.startswith(LOG_PREFIX):
        return True
    if reference in get_class_names() or reference.startswith(GYM_PREFIX) or is_class_reference(reference):
        return False
    return bool(os.path.isfile(reference) or os.path.splitext(reference)[1] or os.path.dirname(reference))


def read_task(reference: str, **read_options: Any) -> ModelTask:
    """Return the task for a model file or `log:FILE`, read with the options of `read_mdp` or `read_log`."""
    from rewardrate.mdp.io.log_table import read_log
    from rewardrate.mdp.io.model_table import read_mdp

    if not is_table_reference(reference):
        raise InputError(
            f"{', '.join(read_options)} applies to a model file or log:FILE, not to the task {reference!r}"
        )
    path = reference.removeprefix(LOG_PREFIX)
    if reference.startswith(LOG_PREFIX):
        task: ModelTask = tasks.Replay(read_log(path, **read_options), os.path.basename(path))
    else:
        task = ModelTask(read_mdp(path, **read_options), os.path.basename(path))
    setattr(task, SOURCE_PATH_ATTRIBUTE, os.path.abspath(os.path.expanduser(path)))
    return task
