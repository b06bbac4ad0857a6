"""Finds the transition table in a stack of Gymnasium wrappers, and checks that it describes the wrapped environment.

Classes are identified by package and name, since importing them would load Gymnasium and PyTorch.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from rewardrate.errors import InputError

# The classes whose `step` and `reset` leave rewards, actions and transitions unchanged, by package.
TRANSPARENT_WRAPPERS = {
    "gymnasium": {
        *("Wrapper", "PassiveEnvChecker", "OrderEnforcing", "TimeLimit", "RecordEpisodeStatistics"),
        *("HumanRendering", "RecordVideo", "RenderCollection"),
        *("ObservationWrapper", "DelayObservation", "FrameStackObservation", "TimeAwareObservation"),
    },
    "stable_baselines3": {"Monitor"},
}


class TableSource(NamedTuple):
    table: Any
    start: Any = None  # the environment's start distribution, if it has one
    reset_cost: float | None = None  # of a `Continuing` wrapper


def find_transition_table(env: Any, has_start: bool) -> TableSource:
    """Return the outermost table `P` of `env`, which may be the table itself.

    With `has_start`, the caller supplies the start distribution, so wrappers may override `reset`.
    """
    if isinstance(env, Mapping | list | tuple):
        return TableSource(env)
    layers = [env]
    while getattr(layers[-1], "unwrapped", layers[-1]) is not layers[-1]:
        layers.append(layers[-1].env)
    tables = [getattr(layer, "P", None) for layer in layers]
    table = next((table for table in tables if table is not None), None)
    if not isinstance(table, Mapping | list | tuple):
        raise InputError(f"env must have a transition table, but {type(layers[-1]).__name__} has no table P")
    # A wrapper that only exposes the table of an inner layer is checked like any other.
    depth = max(index for index, candidate in enumerate(tables) if candidate is table)
    _check_table_owner(layers[depth])

    reset_cost = None
    for wrapper in layers[:depth]:  # only the innermost `Continuing` receives terminations
        if _find_method_owner(wrapper, "step") == ("rewardrate", "Continuing"):
            reset_cost = wrapper.reset_cost
        elif not _is_transparent(wrapper, "step"):
            raise _make_override_error(wrapper)
        if not (has_start or _is_transparent(wrapper, "reset")):
            raise InputError(
                f"{type(wrapper).__name__} overrides reset, which can change the start distribution; pass `start`"
            )
    starts = (layer.initial_state_distrib for layer in layers[depth:] if hasattr(layer, "initial_state_distrib"))
    return TableSource(table, next(starts, None), reset_cost)


def _check_table_owner(env: Any) -> None:
    if getattr(env, "fickle_passenger", False):
        raise InputError("env has fickle_passenger=True, which its table P does not model; set it to False")
    is_toy_text = any(base.__module__.startswith("gymnasium.envs.toy_text") for base in type(env).__mro__)
    if is_toy_text and _find_method_owner(env, "step")[0] != "gymnasium":
        raise _make_override_error(env)


def _find_method_owner(env: Any, method_name: str) -> tuple[str, str]:
    """Return the package and name of the class that defines a method of `env`."""
    owner = next(base for base in type(env).__mro__ if method_name in vars(base))
    return owner.__module__.partition(".")[0], owner.__name__


def _is_transparent(wrapper: Any, method_name: str) -> bool:
    package, class_name = _find_method_owner(wrapper, method_name)
    return class_name in TRANSPARENT_WRAPPERS.get(package, ())


def _make_override_error(env: Any) -> InputError:
    return InputError(
        f"{type(env).__name__} overrides step, so its rewards, actions or transitions can differ from the table P; "
        "pass a table with those changes, or `env.unwrapped.P` if there are none, "
        "with start=env.unwrapped.initial_state_distrib"
    )
