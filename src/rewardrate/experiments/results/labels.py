"""Keys and descriptions that identify the task and the agent of a setting."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, NamedTuple

from rewardrate.common.formatting import escape_control_characters
from rewardrate.common.parameter_syntax import format_assignments, to_json_value
from rewardrate.experiments.config.grid import split_params
from rewardrate.experiments.results.setting import Setting
from rewardrate.jit.fingerprints import compute_fingerprint

_RATE_DIGITS = 9  # significant digits; optimal rates that differ only by rounding error are equal


class TaskKey(NamedTuple):
    """What two settings must share for their scores to be comparable.

    `optimal_rate` distinguishes models that have the same name, such as a file before and after an edit.
    """

    name: str
    params: frozenset[tuple[str, Hashable]]
    objective: str
    optimal_rate: str | None
    steps: int


@dataclass(frozen=True)
class _ObjectKey:
    """A parameter value that its label does not identify, such as a distribution or a function."""

    value: object

    def __hash__(self) -> int:
        return hash(type(self.value).__name__)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ObjectKey) and (
            self.value is other.value or compute_fingerprint(self.value) == compute_fingerprint(other.value)
        )


def get_task_key(setting: Setting) -> TaskKey:
    optimal_rate = None if setting.optimal_rate is None else f"{setting.optimal_rate:z.{_RATE_DIGITS}g}"
    task_params, _ = split_params(setting.params)
    return TaskKey(setting.task, _make_params_key(task_params), setting.objective, optimal_rate, setting.steps)


def get_agent_key(setting: Setting) -> Hashable:
    _, agent_params = split_params(setting.params)
    return setting.agent, _make_params_key(agent_params)


def is_task_label(name: str) -> bool:
    return name in ("task", "steps") or name.startswith("task.")


def find_varying_names(settings: Iterable[Setting]) -> list[str]:
    """Return the names in `Setting.labels` whose values differ between settings."""
    distinct_values: dict[str, set[Hashable]] = {}
    for setting in settings:
        for name, value in setting.labels.items():
            distinct_values.setdefault(name, set()).add(make_hashable(value))
    return [name for name, values in distinct_values.items() if len(values) > 1]


def describe_agent(setting: Setting, context: Sequence[Setting]) -> str:
    """Return the agent's name, and its parameters that vary among that agent's settings in `context`."""
    names = find_varying_names(other for other in context if other.agent == setting.agent)
    params = {name: value for name, value in setting.params.items() if name in names and not is_task_label(name)}
    return f"{escape_control_characters(setting.agent)} {format_assignments(params)}".strip()


def describe_task(setting: Setting, context: Sequence[Setting]) -> str:
    """Return the task's name, and its parameters and `steps` if they vary in `context`."""
    names = [name for name in find_varying_names(context) if is_task_label(name) and name != "task"]
    labels = {name: setting.labels[name] for name in names if name in setting.labels}
    return f"task '{escape_control_characters(setting.task)}' {format_assignments(labels)}".strip()


def label_tasks(settings: Sequence[Setting]) -> dict[TaskKey, str]:
    """Return a distinct label for each task: its name, and what differs between tasks with that name."""
    examples = {get_task_key(setting): setting for setting in settings}
    labels: dict[TaskKey, str] = {}
    for name in dict.fromkeys(task.name for task in examples):
        variants = {task: setting for task, setting in examples.items() if task.name == name}
        label_names = list(filter(is_task_label, find_varying_names(variants.values())))
        for task, setting in variants.items():
            params = {key: setting.labels[key] for key in label_names if key in setting.labels}
            label = f"{escape_control_characters(name)} {format_assignments(params)}".strip()
            labels[task] = f"{label} #{len(labels) + 1}" if label in labels.values() else label
    return labels


def make_hashable(label: Any) -> Any:
    return tuple(map(make_hashable, label)) if isinstance(label, list) else label


def _make_params_key(params: dict[str, Any]) -> frozenset[tuple[str, Hashable]]:
    return frozenset((name, _make_value_key(value)) for name, value in params.items())


def _make_value_key(value: Any) -> Hashable:
    label = to_json_value(value)
    if isinstance(label, list):
        return tuple(map(_make_value_key, value))
    return _ObjectKey(value) if isinstance(label, str) and not isinstance(value, str | PurePath) else label
