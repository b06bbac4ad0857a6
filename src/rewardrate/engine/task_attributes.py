"""Converts the attributes and the `is_allowed` method of a user's task to `Spaces`, and rejects any that is unused."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from rewardrate.common.arrays import Bools, Floats
from rewardrate.common.memory import allocate_zeros
from rewardrate.common.parameters import Count, validate_parameter
from rewardrate.engine.code_inspection import find_attribute_use, is_used_internally, list_user_members
from rewardrate.engine.input_validation import validate_action_bounds
from rewardrate.engine.spaces import Spaces
from rewardrate.errors import InputError
from rewardrate.jit.kernels import compile_for
from rewardrate.jit.proxy import CompiledProxy

if TYPE_CHECKING:
    from rewardrate.engine.task import Task
    from rewardrate.mdp.state_variables import StateVariables

_MAX_INTERPRETED_PAIRS = 500_000  # up to here, calling `is_allowed` in Python is quicker than compiling it
_MASK_PARAMETER_NAMES = "state", "s", "observation", "obs", "action", "a"
_DYNAMICS = "start", "step"
_IMMUTABLE_TYPES = numbers.Number, np.generic, str, tuple, range, frozenset, type(None)
_CONTAINER_TYPES = np.ndarray, list, dict, set
_USE_IS_ALLOWED = "define the method is_allowed(self, state, action) instead"
_GYMNASIUM_MASKS = dict.fromkeys(("action_mask", "action_masks"), f"that name is Gymnasium's; {_USE_IS_ALLOWED}")
_REAL_VALUED_ATTRIBUTES = dict.fromkeys(
    ("low", "high"), "it applies to real-valued states, and this task's are integers; remove it, or remove n_states"
) | {"features": "it applies to real-valued states; on integer states, pass a matrix as the agent's features"}
FINITE_TASK_ATTRIBUTES = _REAL_VALUED_ATTRIBUTES | _GYMNASIUM_MASKS


def build_spaces(task: Task) -> Spaces:
    """Validate the attributes that a task's class and `setup` define, and return them as `Spaces`."""
    name = type(task).__name__
    n_states, low, high = (getattr(task, attribute, None) for attribute in ("n_states", "low", "high"))
    n_actions, common = _read_actions(task)
    if (variables := _read_state_variables(task)) is not None:
        n_states, low, high = None, variables.low, np.maximum(variables.high, variables.low + 1)
        common["state_variables"] = variables
    if n_states is None and (low is None or high is None):
        raise InputError(f"{name} must set state_variables, n_states, or both low and high")
    if task.objective not in ("reward", "cost"):
        raise InputError(f"{name}.objective must be 'reward' or 'cost', not {task.objective!r}")
    common |= {"objective": task.objective, "timed": "duration" in vars(task), "episodic": "terminated" in vars(task)}
    has_is_allowed = defines_is_allowed(task)
    state_mask = task.is_allowed if has_is_allowed and not _may_read_hidden_state(task) else None
    if n_states is None:
        reason = f"it is a table for integer states, and this task's are arrays; {_USE_IS_ALLOWED}"
        check_no_ignored_attributes(task, {"allowed": reason} | _GYMNASIUM_MASKS)
        low, high = np.broadcast_arrays(np.array(low, float, ndmin=1), np.array(high, float, ndmin=1))
        state_mask = state_mask and partial(
            _call_on_task_state, state_mask, low.shape, np.int64 if variables else float
        )
        if low.ndim > 1:
            common["state_shape"], low, high = low.shape, low.flatten(), high.flatten()
        common |= {"has_dynamic_mask": has_is_allowed, "is_allowed": state_mask}
        return Spaces(n_actions, None, len(low), low, high, features=getattr(task, "features", None), **common)
    check_no_ignored_attributes(task, FINITE_TASK_ATTRIBUTES)
    n_states = validate_parameter(f"{name}.n_states", n_states, Count)
    allowed, source = _read_allowed(task, (n_states, n_actions)), "allowed"
    if has_is_allowed and (allowed is not None or state_mask is None):
        common |= {"has_dynamic_mask": True, "is_allowed": state_mask}
    elif has_is_allowed:
        allowed, source = _tabulate_is_allowed(task, (n_states, n_actions)), "is_allowed"
    for state in () if allowed is None else np.flatnonzero(~allowed.any(axis=1))[:1]:
        raise InputError(f"{name}.{source} must allow an action in every state, and allows none in state {state}")
    return Spaces(n_actions, n_states, allowed=allowed, **common)


def _read_actions(task: Task) -> tuple[int, dict[str, Any]]:
    """Return `n_actions`, and the fields of `Spaces` that describe continuous actions."""
    name = type(task).__name__
    n_actions, low, high = (getattr(task, attribute, None) for attribute in ("n_actions", "action_low", "action_high"))
    if n_actions is not None:
        reason = "it applies to continuous actions, and this task sets n_actions; remove one of them"
        check_no_ignored_attributes(task, dict.fromkeys(("action_low", "action_high"), reason))
        return validate_parameter(f"{name}.n_actions", n_actions, Count), {}
    if low is None and high is None:
        raise InputError(f"{name} must set n_actions, or action_low and action_high for continuous actions")
    if defines_is_allowed(task) or getattr(task, "allowed", None) is not None:
        raise InputError(f"{name} has continuous actions, which cannot be masked; restrict the action inside step")
    low, high = validate_action_bounds(name, low, high)
    return 0, {"action_low": low, "action_high": high}


def _read_state_variables(task: Task) -> StateVariables | None:
    if (ranges := getattr(task, "state_variables", None)) is None:
        return None
    reason = "state_variables already describes the states; remove one of them"
    check_no_ignored_attributes(task, dict.fromkeys(("n_states", "low", "high"), reason))
    from rewardrate.mdp.state_variables import StateVariables

    return StateVariables(ranges, f"{type(task).__name__}.state_variables")


def _call_on_task_state(is_allowed: Callable[..., bool], shape: Any, dtype: type, state: Floats, action: int) -> bool:
    return is_allowed(np.array(state, dtype).reshape(shape), action)


def check_no_ignored_attributes(task: Task, reasons: Mapping[str, str]) -> None:
    """Raise InputError if the user set an attribute named in `reasons` that the task's own code does not read."""
    cls = type(task)
    for name in sorted(reasons.keys() & {*list_user_members(cls), *vars(task)}):
        value = getattr(task, name)
        # `setup` also reads an array in order to fill it, which does not show that the array is used.
        ignored_methods = ["setup"] if isinstance(value, np.ndarray) and name not in task.parameters else []
        if value is not None and not is_used_internally(cls, name, ignored_methods):
            raise InputError(f"{cls.__name__}.{name} would be ignored: {reasons[name]}")


def defines_is_allowed(task: Task) -> bool:
    """Return whether `task` overrides `is_allowed`, as opposed to using that name for something of its own."""
    cls = type(task)
    if sum("is_allowed" in vars(owner) for owner in (task, *cls.__mro__)) == 1:  # only `Simulator`'s
        return False
    try:
        arguments = inspect.signature(task.is_allowed).bind(0, 0).arguments
    except TypeError:
        check_no_ignored_attributes(
            task, {"is_allowed": "it must be a method with the arguments (self, state, action)"}
        )
        return False
    # A helper that the task calls, such as is_allowed(row, column), differs from a mask only in its parameter names.
    mask_names = {*_MASK_PARAMETER_NAMES, *inspect.signature(task.step).parameters}
    return bool(mask_names & arguments.keys()) or not is_used_internally(cls, "is_allowed")


def _read_allowed(task: Task, shape: tuple[int, int]) -> Bools | None:
    if (allowed := getattr(task, "allowed", None)) is None:
        return None
    name = type(task).__name__
    if callable(allowed):
        raise InputError(f"{name}.allowed must be an array of shape {shape}, not a method; {_USE_IS_ALLOWED}")
    if (table := np.asarray(allowed, bool)).shape != shape:
        raise InputError(f"{name}.allowed must have shape {shape}, not {table.shape}")
    return table


def fill_mask_table(task: Task, table: Bools) -> None:
    for state in range(len(table)):
        task.write_action_mask(state, table[state])


def _tabulate_is_allowed(task: Task, shape: tuple[int, int]) -> Bools:
    table = allocate_zeros(shape, "the action mask", bool)
    if task.compiled and table.size > _MAX_INTERPRETED_PAIRS:
        proxy = CompiledProxy(task)
        compile_for(fill_mask_table, proxy, table)(proxy, table)
    else:
        fill_mask_table(task, table)
    return table


def _may_read_hidden_state(task: Task) -> bool:
    """Return whether `is_allowed` reads an attribute that `start` or `step` assigns or could modify in place."""
    if "is_allowed" in vars(task):  # a function stored in an attribute, which may be a closure over the task
        return True
    read, dynamics = find_attribute_use(type(task), ["is_allowed"]).read, find_attribute_use(type(task), _DYNAMICS)
    shared_values = [vars(task)[name] for name in read & dynamics.read & vars(task).keys()]
    return bool(read & dynamics.assigned) or any(
        dynamics.may_mutate or not isinstance(value, _CONTAINER_TYPES)
        for value in shared_values
        if not isinstance(value, _IMMUTABLE_TYPES)
    )
