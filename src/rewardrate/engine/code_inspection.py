"""Which attributes a class's own methods use, read from their bytecode.

A user's class may use one of the interface's names for its own purpose. Its own code then reads that attribute.
"""

import dis
import inspect
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import NamedTuple

from rewardrate.jit.fingerprints import is_user_defined

_MUTATING_METHODS = {"fill", "sort", "append", "appendleft", "extend", "insert", "add", "update", "setdefault"}
_MUTATING_METHODS |= {"pop", "popleft", "remove", "discard", "clear", "heappush", "heappop", "copyto"}


class AttributeUse(NamedTuple):
    read: set[str]
    assigned: set[str]  # as in self.x = ... or self.x[i] = ...
    may_mutate: bool  # whether some container is modified under another name, as in x[i] = ... or x.append(...)


def list_user_members(cls: type) -> set[str]:
    """Return the names that `cls` and its bases define, except for this package's classes."""
    return {name for base in cls.__mro__ if is_user_defined(base) for name in vars(base)}


def find_attribute_use(cls: type, method_names: Iterable[str]) -> AttributeUse:
    """Return the attribute names, of any object, that these methods use, including the user's code that they call."""
    read: set[str] = set()
    assigned: set[str] = set()
    may_mutate, visited = False, set()
    pending = [function for name in method_names for function in list_definitions(cls, name)]
    while pending:
        function = inspect.unwrap(pending.pop())
        if function in visited or not isinstance(function, FunctionType) or not is_user_defined(function):
            continue
        visited.add(function)
        attribute_at: dict[object, str] = {}  # by source position; self.x[i] starts where self.x does
        for instruction in _iterate_instructions(function.__code__):
            operation, name = instruction.opname, instruction.argval
            position = instruction.positions and (instruction.positions.lineno, instruction.positions.col_offset)
            if operation == "STORE_ATTR":
                assigned.add(name)
            elif operation in ("STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR"):
                assigned |= {attribute_at[position]} if position in attribute_at else set()
                may_mutate |= position not in attribute_at
            elif operation in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"):
                read.add(name)
                attribute_at[position] = name
                pending += list_definitions(cls, name)
            elif operation == "LOAD_GLOBAL" and isinstance(value := function.__globals__.get(name), FunctionType):
                pending.append(value)
    return AttributeUse(read, assigned, may_mutate or bool(read & _MUTATING_METHODS))


def is_used_internally(cls: type, name: str, ignored_methods: Iterable[str] = ()) -> bool:
    """Return whether any of the user's other methods of `cls` reads the attribute `name`."""
    return name in find_attribute_use(cls, list_user_members(cls) - {name, *ignored_methods}).read


def list_definitions(cls: type, name: str) -> list[FunctionType]:
    """Return the function of each method or property of this name in the method resolution order."""
    members = [vars(base).get(name) for base in cls.__mro__]
    members = [
        member.fget if isinstance(member, property) else getattr(member, "__func__", member) for member in members
    ]
    return [member for member in members if isinstance(member, FunctionType)]


def _iterate_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_instructions(constant)
