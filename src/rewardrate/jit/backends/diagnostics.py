"""One-line errors for user code that cannot be compiled, replacing Numba's long messages."""

import dis
import inspect
import re
from types import FunctionType, ModuleType
from typing import Any

from numba import types
from numba.core import ir
from numba.core.errors import TypingError

from rewardrate.common.hashing import is_global_generator
from rewardrate.errors import InputError, make_unknown_name_error
from rewardrate.jit.backends.object_type import JitObjectType
from rewardrate.jit.layout import ObjectLayout, ScalarField

_BOILERPLATE_PATTERN = re.compile(
    r"\x1b\[[\d;]*m|Failed in \w+ mode pipeline \(.*?\)|- Resolution failure for [\w-]+ arguments:"
)
_MAX_CAUSE_LENGTH = 240  # characters of Numba's message


def make_compilation_error(function: FunctionType, error: Exception) -> InputError:
    text = _BOILERPLATE_PATTERN.sub("", str(error)).strip()
    cause = " ".join(re.split(r"\n\s*\n\s*(?!>>>|\s)|\nDuring|\nFile ", text)[0].split())[:_MAX_CAUSE_LENGTH]
    line_number = getattr(getattr(error, "loc", None), "line", None) or function.__code__.co_firstlineno
    return InputError(
        f"{function.__qualname__} cannot be compiled ({function.__code__.co_filename}, line {line_number}): "
        f"{cause.rstrip('.')}. "
        "To run it as plain Python, set `compiled = False` on its class"
    )


def make_recursion_error(function: FunctionType) -> InputError:
    return InputError(f"{function.__qualname__} is recursive, which compiled code does not support; use a loop")


def make_missing_attribute_error(layout: ObjectLayout, name: str) -> Exception:
    known_names = [*layout.fields, *(method for method in dir(layout.cls) if not method.startswith("_"))]
    error: Exception = TypingError(
        f"attributes must be created in `setup`: {make_unknown_name_error('attribute', name, known_names)}"
    )
    return error


def make_missing_inherited_error(cls: type, name: str) -> Exception:
    error: Exception = TypingError(f"super() has no attribute '{name}', since no class after {cls.__name__} defines it")
    return error


def make_unsupported_attribute_error(name: str, type_name: str) -> Exception:
    error: Exception = TypingError(
        f"attribute '{name}' has type {type_name}; compiled code supports only numbers, strings, None, arrays, "
        "tuples of numbers or of strings, functions and rewardrate's own objects, such as Linear"
    )
    return error


def check_call_arguments(function: FunctionType, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    signature = inspect.signature(function)
    try:
        signature.bind(*arguments, **keywords)
    except TypeError as error:
        names = ", ".join(signature.parameters)
        raise InputError(
            f"{function.__qualname__} takes ({names}) but is called with {len(arguments)} arguments: {error}"
        ) from None


def check_no_global_rng(function: FunctionType) -> None:
    """Numba's `random` and `np.random` have per-thread state, which does not depend on the run's seed."""
    variables = inspect.getclosurevars(function)
    scope, value = {**function.__globals__, **variables.nonlocals}, None
    for instruction in dis.get_instructions(function):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            value = scope.get(instruction.argval)
        elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(value, ModuleType):
            value = getattr(value, instruction.argval, None)
        else:
            value = None
        is_module = isinstance(value, ModuleType) and value.__name__ in ("random", "numpy.random")
        if is_module or is_global_generator(getattr(value, "__self__", None)):
            raise InputError(
                f"{function.__qualname__} draws from a global generator, which ignores the seed; use `rng`"
            )


def check_lossless_assignments(function: FunctionType, result: Any) -> None:
    """Numba would silently truncate a float that is assigned to an attribute initialized as an integer."""
    annotation = result.type_annotation
    for block in annotation.blocks.values():
        for statement in block.find_insts(ir.SetAttr):
            owner_type = annotation.typemap[statement.target.name]
            if not isinstance(owner_type, JitObjectType):
                continue
            value_type = types.unliteral(annotation.typemap[statement.value.name])
            field: Any = owner_type.layout.fields[statement.attr]
            lossless_types = {"bool": types.Boolean, "float64": object}.get(field.dtype, (types.Integer, types.Boolean))
            if isinstance(field, ScalarField) and not isinstance(value_type, lossless_types):
                raise InputError(
                    f"{function.__qualname__} assigns {value_type} to '{statement.attr}', which was initialized as "
                    f"{field.dtype}; initialize it with a float, such as 0.0"
                )
