"""An IR pass that turns `super()` into a view of the object whose members resolve after a class in its MRO."""

import functools
import sys
from typing import Any

from numba.core import byteflow, interpreter, ir
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.errors import TypingError
from numba.core.ir_utils import build_definitions, get_definition, guard
from numba.extending import intrinsic

from rewardrate.jit.backends.object_type import JitObjectType


@register_pass(mutates_CFG=False, analysis_only=False)
class SuperPass(FunctionPass):
    _name = "rewardrate_super"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        function_ir = state.func_ir
        for block in function_ir.blocks.values():
            for call in block.find_exprs("call"):
                callee = guard(get_definition, function_ir, call.func)
                if isinstance(callee, ir.Global) and callee.value is super:
                    cls, instance = _find_super_arguments(function_ir, block, call)
                    callee.value, call.args = _create_intrinsic(cls), [instance]
                    state.typingctx.refresh()  # registers the new intrinsic
        function_ir._definitions = build_definitions(function_ir.blocks)
        return True


def _find_super_arguments(function_ir: Any, block: Any, call: Any) -> tuple[type, Any]:
    """Return the class and the instance's variable. `link_function` has replaced each class by a namespace."""
    function, namespace, instance = function_ir.func_id.func, None, None
    if len(call.args) == 2:
        namespace, instance = getattr(guard(get_definition, function_ir, call.args[0]), "value", None), call.args[1]
    elif not call.args and "__class__" in (free_names := function.__code__.co_freevars):
        namespace = function.__closure__[free_names.index("__class__")].cell_contents
        instance = block.scope.get_exact(function_ir.arg_names[0])
    if not isinstance(cls := getattr(namespace, "__wrapped__", None), type):
        raise TypingError("super takes no arguments in a method, or else the name of a class and self", call.loc)
    return cls, instance


@functools.cache
def _create_intrinsic(cls: type) -> Any:
    def create_super_view(typing_context: Any, instance: Any) -> Any:
        if not isinstance(instance, JitObjectType) or not issubclass(instance.layout.cls, cls):
            return None
        view_type = JitObjectType(instance.layout, instance.check_bounds, super_class=cls)
        return view_type(instance), lambda context, builder, signature, arguments: arguments[0]

    return intrinsic(create_super_view)


def _trace_load_super_attr(runner: Any, state: Any, instruction: Any) -> None:
    instance, cls, function = state.pop(), state.pop(), state.pop()
    view, result = state.make_temp(), state.make_temp()
    state.append(instruction, function=function, arguments=(cls, instance), view=view, result=result)
    pushed = [result, state.make_null()] if instruction.arg & 1 else [result]  # the low bit marks a method call
    for variable in pushed if sys.version_info >= (3, 13) else reversed(pushed):
        state.push(variable)


def _interpret_load_super_attr(
    reader: Any, instruction: Any, function: str, arguments: tuple[str, str], view: str, result: str
) -> None:
    reader.store(ir.Expr.call(reader.get(function), [*map(reader.get, arguments)], (), reader.loc), view)
    reader.store(ir.Expr.getattr(reader.get(view), reader.code_names[instruction.arg >> 2], reader.loc), result)


# From Python 3.12, `super().name` is one instruction, which Numba does not translate.
byteflow.TraceRunner.op_LOAD_SUPER_ATTR = _trace_load_super_attr
interpreter.Interpreter.op_LOAD_SUPER_ATTR = _interpret_load_super_attr
