"""Resolves an agent from its name. The built-in agents are the classes that `__init__.pyi` exports."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from rewardrate import agents
from rewardrate.common.registry import import_class, is_class_reference
from rewardrate.engine.agent import Agent
from rewardrate.errors import InputError, make_unknown_name_error

AgentLike = Agent | str

# A word starts after a lowercase letter, at a capital followed by one, or at a final Q: RVIQ -> rvi-q.
_WORD_BOUNDARY = r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]|Q$)"


def _to_kebab_case(class_name: str) -> str:
    return re.sub(_WORD_BOUNDARY, "-", class_name).lower()


@cache
def _read_class_names() -> dict[str, str]:
    """Return each built-in agent's class name by its agent name, in the stub's order and without importing it."""
    stub = Path(__file__).with_name("__init__.pyi").read_text(encoding="utf-8")
    return {_to_kebab_case(class_name): class_name for class_name in re.findall(r" as ([A-Z]\w*)", stub)}


def catalogue() -> dict[str, type[Agent]]:
    """Return the built-in agent classes by name."""
    return {name: getattr(agents, class_name) for name, class_name in _read_class_names().items()}


def get_agent_name(agent: Agent) -> str:
    """Return the name that tables and plots show: a built-in agent's name, or else the class name."""
    cls = type(agent)
    is_built_in = cls.__module__.startswith("rewardrate.") and cls.__name__ in _read_class_names().values()
    return _to_kebab_case(cls.__name__) if is_built_in else cls.__name__


def load(agent: AgentLike, /, **params: Any) -> Agent:
    """Return the agent for a built-in name or `module:Class`, with the parameters `params` set."""
    instance = _resolve_agent(agent)
    return instance.replace(**params) if params else instance


def _resolve_agent(agent: object) -> Agent:
    if isinstance(agent, Agent):
        return agent
    if isinstance(agent, type) and issubclass(agent, Agent):
        return agent()
    if not isinstance(agent, str):
        raise InputError(f"agent must be an Agent or a name, not {type(agent).__name__}")
    class_names = _read_class_names()
    if agent in class_names:
        return _resolve_agent(getattr(agents, class_names[agent]))
    if is_class_reference(agent):
        return import_class(agent, Agent)()
    raise make_unknown_name_error("agent", agent, class_names)
