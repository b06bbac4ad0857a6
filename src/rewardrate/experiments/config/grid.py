"""Expanding a parameter grid into combinations."""

import itertools
import math
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from rewardrate.common.memory import check_memory_capacity
from rewardrate.engine.agent import Agent
from rewardrate.engine.task import Task
from rewardrate.errors import InputError, make_unknown_name_error
from rewardrate.experiments.config.distributions import Distribution
from rewardrate.experiments.config.trial import TASK_PREFIX

MAX_COMBINATIONS = 10**6
_BYTES_PER_COMBINATION = 25_000  # the runner and results of a small agent

Grid = Mapping[str, Any]


class SkippedCombination(NamedTuple):
    """A combination of parameters that is excluded from a result."""

    params: dict[str, Any]
    reason: str


def expand_grid(grid: Grid | Sequence[Grid] | None, task: Task, agent: Agent) -> Iterator[dict[str, Any]]:
    """Validate the names and size of `grid`, then return an iterator over the Cartesian product of its values.

    Any sequence lists alternatives, so the single value `hidden=(64, 64)` must be wrapped in a list. A list of grids
    gives the combinations of each in turn.
    """
    grids = [{}] if grid is None else grid if isinstance(grid, list | tuple) and grid else [grid]
    if not all(isinstance(element, Mapping) for element in grids):
        raise InputError(
            "grid must map parameter names to values, as in {'alpha': [0.1, 0.2]}, or be a list of such mappings; "
            f"got {reprlib.repr(grid)}"
        )
    valid_names = [*agent.parameters, *(TASK_PREFIX + name for name in task.parameters)]
    all_axes = [_parse_axes(element, valid_names) for element in grids]
    check_combination_count(sum(math.prod(map(len, axes.values())) for axes in all_axes))
    return (dict(zip(axes, values, strict=True)) for axes in all_axes for values in itertools.product(*axes.values()))


def check_combination_count(combination_count: int) -> None:
    if combination_count > MAX_COMBINATIONS:
        raise InputError(f"grid has {combination_count:,} combinations; the limit is {MAX_COMBINATIONS:,}")
    check_memory_capacity(combination_count * _BYTES_PER_COMBINATION, f"a grid of {combination_count:,} combinations")


def _parse_axes(grid: Any, valid_names: list[str]) -> dict[str, list[Any]]:
    axes = {str(name): list_alternatives(values) for name, values in grid.items()}
    for name, values in axes.items():
        if name not in valid_names:
            suggestions = [TASK_PREFIX + name] if TASK_PREFIX + name in valid_names else valid_names
            raise make_unknown_name_error("parameter", name, suggestions)
        if not values:
            raise InputError(f"grid['{name}'] is empty; list at least one value")
        if any(isinstance(value, Distribution) for value in values):
            raise InputError(
                f"grid['{name}'] contains a distribution, and a grid lists values; draw them with "
                f"grid=random_search({{'{name}': DISTRIBUTION}}, samples=20)"
            )
    return axes


def split_params(params: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the task's parameters, without their prefix, and the agent's."""
    task_params = {
        name.removeprefix(TASK_PREFIX): value for name, value in params.items() if name.startswith(TASK_PREFIX)
    }
    return task_params, {name: value for name, value in params.items() if not name.startswith(TASK_PREFIX)}


def list_alternatives(values: Any) -> list[Any]:
    is_collection = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
    return list(values) if is_collection else [values]
