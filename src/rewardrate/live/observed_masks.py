"""The action mask of an observation that a user's own loop passes in."""

import dataclasses
from typing import Any

import numpy as np

from rewardrate.common.arrays import Bools
from rewardrate.engine.input_validation import validate_mask
from rewardrate.engine.masks import ActionMask, DiscreteDynamicMask
from rewardrate.engine.spaces import Spaces, State
from rewardrate.errors import InputError


def resolve_mask(action_mask: Any, state: State, spaces: Spaces, name: str = "action_mask") -> Bools:
    """Return the actions that `state` allows, (actions,), given the argument `action_mask`, which may be None."""
    static_allowed = spaces.create_static_mask().get_allowed(state)
    if action_mask is not None:
        allowed = validate_mask(name, action_mask, spaces.n_actions)
    elif spaces.is_allowed is not None:
        allowed = np.array([spaces.is_allowed(state, action) for action in range(spaces.n_actions)], bool)
    elif spaces.has_dynamic_mask:
        raise InputError(
            f"{name} is required, since the allowed actions cannot be computed from the observation alone; "
            f"pass {name}= with a 0 or 1 for each action"
        )
    else:
        allowed = static_allowed
    if not spaces.has_dynamic_mask and (allowed != static_allowed).any():
        raise InputError(
            f"{name}={allowed.astype(int).tolist()} differs from the mask that this agent was created with, "
            f"{static_allowed.astype(int).tolist()}; create it with masked=True to pass a mask with each observation"
        )
    if not (allowed := allowed & static_allowed).any():
        raise InputError(f"no action is allowed for the observation {state}; {name} must allow at least one")
    return allowed


def resolve_dynamic_mask(
    action_mask: Any, state: State, spaces: Spaces, terminated: bool = False, name: str = "action_mask"
) -> Bools | None:
    """Return the mask to record for `state`. If the mask is not dynamic, check any `action_mask` and return None."""
    if spaces.has_dynamic_mask:
        return np.ones(spaces.n_actions, bool) if terminated else resolve_mask(action_mask, state, spaces, name)
    if action_mask is not None and not terminated:
        resolve_mask(action_mask, state, spaces, name)
    return None


def attach_is_allowed(spaces: Spaces, task_spaces: Spaces) -> Spaces:
    """Return a loaded agent's `spaces` with the `is_allowed` of its task, which is code and so was not saved."""
    shapes = {(each.n_inputs, each.n_actions, each.has_dynamic_mask) for each in (spaces, task_spaces)}
    if task_spaces.is_allowed is None or len(shapes) > 1:
        raise InputError(
            "mask_task must have the agent's real-valued states and actions, and an is_allowed that reads no hidden "
            "state; otherwise omit it, and pass action_mask where it is required"
        )
    return dataclasses.replace(spaces, is_allowed=task_spaces.is_allowed)


def get_recorded_mask(mask: ActionMask, state: State) -> Bools | None:
    """Return the mask that was observed in an integer `state`, provided that the masks have depended only on states."""
    is_known = isinstance(mask, DiscreteDynamicMask) and mask.is_observed[state] and not mask.has_varied
    return mask.get_allowed(state) if is_known else None
