"""The Numba type of a packed `JitObject`: an address, with fields at constant offsets from it."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import NativeValue, lower_setattr_generic, models, register_model, unbox

from rewardrate.errors import InputError
from rewardrate.jit.layout import WORD_BYTES, ArrayField, ObjectLayout, ScalarField

WORD_TYPE = ir.IntType(8 * WORD_BYTES)


class JitObjectType(types.Type):
    """`check_bounds` enables bounds checks in the object's methods and in all their callees.

    With a `super_class`, it is the type of `super(super_class, instance)`.
    """

    def __init__(self, layout: ObjectLayout, check_bounds: bool, super_class: type | None = None) -> None:
        self.layout, self.check_bounds, self.super_class = layout, check_bounds, super_class
        suffix = f"_super{layout.cls.__mro__.index(super_class)}" if super_class else ""
        super().__init__(f"{layout.identifier}{'_checked' * check_bounds}{suffix}")

    @property
    def instance_type(self) -> "JitObjectType":
        """The type of `self` in the object's methods."""
        return JitObjectType(self.layout, self.check_bounds) if self.super_class else self


register_model(JitObjectType)(models.OpaqueModel)


@unbox(JitObjectType)
def _unbox_address(object_type: JitObjectType, value: Any, context: Any) -> Any:
    address = context.unbox(types.uintp, value)
    return NativeValue(context.builder.inttoptr(address.value, cgutils.voidptr_t), is_error=address.is_error)


def get_word_pointer(builder: Any, address: Any, offset: int, llvm_type: Any = WORD_TYPE) -> Any:
    pointer = builder.gep(address, [WORD_TYPE(WORD_BYTES * offset)], inbounds=True)
    return builder.bitcast(pointer, llvm_type.as_pointer())


def load_invariant(builder: Any, pointer: Any) -> Any:
    """Load a word that compiled code never writes, so that LLVM need not reload it after every store."""
    value = builder.load(pointer)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def get_field_type(field: ScalarField | ArrayField) -> Any:
    dtype = from_dtype(np.dtype(field.dtype))
    return dtype if isinstance(field, ScalarField) else types.Array(dtype, field.ndim, "C", not field.writeable)


def load_field(context: Any, builder: Any, address: Any, field: ScalarField | ArrayField) -> Any:
    field_type = get_field_type(field)
    if isinstance(field, ScalarField):
        storage_type = types.int64 if field_type == types.boolean else field_type
        value = builder.load(get_word_pointer(builder, address, field.offset, context.get_value_type(storage_type)))
        return context.cast(builder, value, storage_type, field_type)
    array = context.make_array(field_type)(context, builder)
    shape = [
        load_invariant(builder, get_word_pointer(builder, address, field.offset + 1 + axis))
        for axis in range(field.ndim)
    ]
    if field.constant_width:
        shape[-1] = WORD_TYPE(field.constant_width)
    strides = [WORD_TYPE(np.dtype(field.dtype).itemsize)]
    for length in reversed(shape):
        strides.insert(0, builder.mul(strides[0], length))
    data = load_invariant(builder, get_word_pointer(builder, address, field.offset, array.data.type))
    # With a null meminfo, reference counting of the array and its views is optimized away.
    context.populate_array(array, data=data, shape=shape, strides=strides[1:], itemsize=strides[-1], meminfo=None)
    return array._getvalue()


@lower_setattr_generic(JitObjectType)
def _store_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    (owner_type, value_type), (address, value) = signature.args, arguments
    field = owner_type.layout.fields.get(name)
    if not isinstance(field, ScalarField | ArrayField):
        raise TypingError(f"it assigns '{name}', which must be initialized in `setup`")
    if isinstance(field, ScalarField):
        value = builder.zext(value, WORD_TYPE) if value_type == types.boolean else value
        builder.store(value, get_word_pointer(builder, address, field.offset, value.type))
        return
    # `self.z *= x` assigns the array to itself. Any other array would need reference counting.
    old_array = context.make_array(value_type)(context, builder, load_field(context, builder, address, field))
    new_array = context.make_array(value_type)(context, builder, value)
    is_same_array = builder.and_(
        builder.icmp_unsigned("==", old_array.data, new_array.data),
        builder.icmp_signed("==", old_array.nitems, new_array.nitems),
    )
    with cgutils.if_unlikely(builder, builder.not_(is_same_array)):
        message = f"arrays must be modified in place: write self.{name}[:] = ... instead of self.{name} = ..."
        context.call_conv.return_user_exc(builder, InputError, (message,))
