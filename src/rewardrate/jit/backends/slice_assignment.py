"""Lowers `target[start:stop] = source` for one-dimensional arrays.

Numba's own version takes seconds to compile, for its error message, and allocates a copy where the arrays overlap.
"""

from typing import Any

from numba import types
from numba.core.registry import cpu_target


def _assign_slice(target: Any, index: Any, source: Any) -> None:
    view = target[index]
    if len(source) != len(view) and len(source) != 1:
        raise ValueError("cannot assign an array to a slice of another length")
    is_forward = view.ctypes.data <= source.ctypes.data  # so an entry of `source` is read before it is overwritten
    for step in range(len(view)):
        i = step if is_forward else len(view) - 1 - step
        view[i] = source[min(i, len(source) - 1)]


def try_lower_slice_assignment(lowering: Any, variables: tuple[Any, Any, Any]) -> bool:
    """Emit the assignment of (target, index, source) and return True, if they have the types that this supports."""
    from rewardrate.jit.backends.inlining import InlinedFunctionType

    target, index, source = argument_types = tuple(lowering.typeof(variable.name) for variable in variables)
    is_slice = isinstance(index, types.SliceType) and not index.has_step
    if not (is_slice and _is_contiguous_row(target) and _is_contiguous_row(source)):
        return False
    function = InlinedFunctionType(_assign_slice, check_bounds=False)  # type: ignore[arg-type]
    signature = function.get_call_type(cpu_target.typing_context, argument_types, {})
    arguments = [lowering.loadvar(variable.name) for variable in variables]
    lowering.context.get_function(function, signature)(lowering.builder, arguments)
    return True


def _is_contiguous_row(numba_type: Any) -> bool:
    is_row = isinstance(numba_type, types.Array) and (numba_type.ndim, numba_type.layout) == (1, "C")
    return is_row and isinstance(numba_type.dtype, types.Integer | types.Float | types.Boolean)
