"""LLVM implementations of `jit.simd`. Each intrinsic takes Numba types, and returns a signature and a codegen."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from rewardrate.jit.simd import LANE_COUNTS

_LANE_INDEX_TYPE = ir.IntType(32)
# An eighth of the register file: AVX-512 has 32 registers of 512 bits, and AVX2 has 16 of 256 bits.
_AVX512_WIDE_VECTOR_BITS, _DEFAULT_WIDE_VECTOR_BITS = 4 * 512, 2 * 256


class VectorType(types.Type):
    def __init__(self, dtype: Any, lane_count: int = 0) -> None:
        self.element_type, self.lane_count = dtype, lane_count or LANE_COUNTS[dtype.name]
        super().__init__(f"vector_{self.lane_count}_{dtype}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        element_type = manager.lookup(vector_type.element_type).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element_type, vector_type.lane_count))


def _get_pointer(context: Any, builder: Any, vector_type: VectorType, array_type: Any, array: Any, start: Any) -> Any:
    array = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        start_limit = builder.sub(array.nitems, start.type(vector_type.lane_count - 1))
        cgutils.do_boundscheck(context, builder, start, start_limit)
    return builder.bitcast(builder.gep(array.data, [start]), context.get_value_type(vector_type).as_pointer())


def _shuffle_lanes(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_LANE_INDEX_TYPE, len(lanes)), lanes))


def _broadcast_value(context: Any, builder: Any, value: Any, value_type: Any, vector_type: VectorType) -> Any:
    if isinstance(value_type, VectorType):
        return value
    scalar = context.cast(builder, value, value_type, vector_type.element_type)
    vector = builder.insert_element(context.get_value_type(vector_type)(ir.Undefined), scalar, _LANE_INDEX_TYPE(0))
    return _shuffle_lanes(builder, vector, [0] * vector_type.lane_count)


def _define_elementwise(operation: Callable[..., Any], *argument_types: Any) -> Any:
    """Return the signature and codegen of an elementwise `operation`, whose scalar arguments are broadcast."""
    vector_type = next(numba_type for numba_type in argument_types if isinstance(numba_type, VectorType))

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return operation(builder, *(_broadcast_value(context, builder, *pair, vector_type) for pair in pairs))

    return vector_type(*argument_types), generate_code


def _wrap_llvm_intrinsic(name: str) -> Callable[..., Any]:
    def call_intrinsic(builder: Any, *vectors: Any) -> Any:
        llvm_type = vectors[0].type
        full_name = f"llvm.{name}.v{llvm_type.count}{llvm_type.element.intrinsic_name}"
        function_type = ir.FunctionType(llvm_type, [llvm_type] * len(vectors))
        return builder.call(cgutils.get_or_insert_function(builder.module, function_type, full_name), vectors)

    return call_intrinsic


def _generate_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pointer = _get_pointer(context, builder, signature.return_type, signature.args[-2], *arguments[-2:])
    return builder.load(pointer, align=1)


@intrinsic
def load(typing_context: Any, array: Any, start: Any) -> Any:
    return VectorType(array.dtype)(array, types.int64), _generate_load


@intrinsic
def load_like(typing_context: Any, vector: Any, array: Any, start: Any) -> Any:
    return VectorType(array.dtype, vector.lane_count)(vector, array, types.int64), _generate_load


@intrinsic
def store(typing_context: Any, array: Any, start: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _get_pointer(context, builder, vector, array, *arguments[:2]), align=1)

    return types.none(array, types.int64, VectorType(array.dtype, vector.lane_count)), generate_code


@intrinsic
def store_columns(typing_context: Any, array: Any, start: Any, stride: Any, vectors: Any) -> Any:
    row_type = VectorType(array.dtype, len(vectors))

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        columns = cgutils.unpack_tuple(builder, arguments[3])
        for lane in range(vectors.dtype.lane_count):
            row = context.get_value_type(row_type)(ir.Undefined)
            for i, column in enumerate(columns):
                element = builder.extract_element(column, _LANE_INDEX_TYPE(lane))
                row = builder.insert_element(row, element, _LANE_INDEX_TYPE(i))
            row_start = builder.add(arguments[1], builder.mul(arguments[2], arguments[2].type(lane)))
            builder.store(row, _get_pointer(context, builder, row_type, array, arguments[0], row_start), align=1)

    return types.none(array, types.int64, types.int64, vectors), generate_code


@intrinsic
def get_lane_count(typing_context: Any, vector: Any) -> Any:
    return types.int64(vector), lambda context, *_: context.get_constant(types.int64, vector.lane_count)


@intrinsic
def create_wide_zeros(typing_context: Any, prototype: Any) -> Any:
    *_, cpu_features = cpu_target.target_context.codegen().magic_tuple()
    bit_count = _AVX512_WIDE_VECTOR_BITS if "+avx512f" in cpu_features.split(",") else _DEFAULT_WIDE_VECTOR_BITS
    vector_type = VectorType(prototype.dtype, bit_count // prototype.dtype.bitwidth)
    return vector_type(prototype), lambda context, *_: context.get_value_type(vector_type)(None)


@intrinsic
def splat(typing_context: Any, prototype: Any, scalar: Any) -> Any:
    vector_type = VectorType(prototype.dtype)

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _broadcast_value(context, builder, arguments[1], scalar, vector_type)

    return vector_type(prototype, scalar), generate_code


@intrinsic
def multiply_add(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    return _define_elementwise(_wrap_llvm_intrinsic("fmuladd"), a, b, c)


@intrinsic
def maximum(typing_context: Any, a: Any, b: Any) -> Any:
    return _define_elementwise(lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y), a, b)


@intrinsic
def minimum(typing_context: Any, a: Any, b: Any) -> Any:
    return _define_elementwise(lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y), a, b)


@intrinsic
def where_positive(typing_context: Any, selector: Any, vector: Any) -> Any:
    def mask_lanes(builder: Any, x: Any, y: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", x, x.type(None)), y, y.type(None))

    return _define_elementwise(mask_lanes, selector, vector)


@intrinsic
def square_root(typing_context: Any, vector: Any) -> Any:
    return _define_elementwise(_wrap_llvm_intrinsic("sqrt"), vector)


@intrinsic
def reduce_sum(typing_context: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        while (half := sums.type.count // 2) > 0:
            halves = [_shuffle_lanes(builder, sums, list(range(start, start + half))) for start in (0, half)]
            sums = builder.fadd(*halves)
        return builder.extract_element(sums, _LANE_INDEX_TYPE(0))

    return vector.element_type(vector), generate_code


def _register_operator(operation: Any, float_instruction: str, integer_instruction: str) -> None:
    @type_callable(operation)
    def create_typer(context: Any) -> Any:
        return lambda a, b: next((numba_type for numba_type in (a, b) if isinstance(numba_type, VectorType)), None)

    @lower_builtin(operation, VectorType, VectorType)
    @lower_builtin(operation, VectorType, types.Number)
    @lower_builtin(operation, types.Number, VectorType)
    def lower_operator(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_float = isinstance(signature.return_type.element_type, types.Float)
        build_instruction = getattr(ir.IRBuilder, float_instruction if is_float else integer_instruction)
        _, generate_code = _define_elementwise(build_instruction, *signature.args)
        return generate_code(context, builder, signature, arguments)


_register_operator(operator.add, "fadd", "add")
_register_operator(operator.iadd, "fadd", "add")
_register_operator(operator.sub, "fsub", "sub")
_register_operator(operator.mul, "fmul", "mul")
_register_operator(operator.truediv, "fdiv", "")
_register_operator(operator.rshift, "", "lshr")
