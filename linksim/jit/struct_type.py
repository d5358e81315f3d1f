"""The Numba type that represents a controller inside a compiled loop.

Its value is a pointer to the controller's fields, which are on the stack during one call.
Unlike a `structref` it is not reference-counted, so after inlining its fields live in registers.
"""

from collections.abc import Mapping
from typing import Any

from numba import extending, types
from numba.core import cgutils, errors, imputils
from numba.core.typing.templates import AttributeTemplate


class ControllerStructType(types.Type):
    """The type of one controller class's fields and methods.

    Parameters
    ----------
    name
        The unique name of the type.
    fields
        The Numba type of each field.
    methods
        The jitted methods, plain or wrapped in `property` or `staticmethod`.
    borrows_arrays
        True if no array field is replaced, so that the caller's references keep all arrays alive.
    """

    def __init__(
        self, name: str, fields: Mapping[str, Any], methods: Mapping[str, Any], borrows_arrays: bool
    ) -> None:
        self.fields = dict(fields)
        self.record = types.Tuple(tuple(fields.values()))
        self.methods = dict(methods)
        self.borrows_arrays = borrows_arrays
        super().__init__(name)


class _BoundMethodType(types.Dispatcher):
    """A jitted function bound to a controller struct. Its run-time value is that struct."""

    def __init__(self, dispatcher: Any, struct: ControllerStructType) -> None:
        self.struct = struct
        super().__init__(dispatcher)

    @property
    def key(self) -> Any:
        return super().key, self.struct

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        arguments = (self.struct, *map(types.unliteral, args))
        return super().get_call_type(context, arguments, kws).as_method()


extending.register_model(ControllerStructType)(extending.models.OpaqueModel)
extending.register_model(_BoundMethodType)(extending.models.OpaqueModel)


@extending.infer_getattr
class _AttributeResolver(AttributeTemplate):
    key = ControllerStructType

    def generic_resolve(self, struct: ControllerStructType, name: str) -> Any:
        if name in struct.fields:
            return struct.fields[name]
        method = struct.methods.get(name)
        if isinstance(method, property):
            return _resolve_getter(self.context, struct, method)[1].return_type
        if isinstance(method, staticmethod):
            return types.Dispatcher(method.__func__)
        if method is not None:
            return _BoundMethodType(method, struct)
        raise errors.TypingError(
            f"self.{name} is not set, or is not a 64-bit number, a string, an array, a list of"
            " numbers or a random generator; compiled methods can use only those"
        )


def _resolve_getter(
    typing_context: Any, struct: ControllerStructType, method: property
) -> tuple[Any, Any]:
    function = types.Dispatcher(method.fget)
    return function, function.get_call_type(typing_context, (struct,), {})


def _get_record_pointer(
    context: Any, builder: Any, struct: ControllerStructType, pointer: Any
) -> Any:
    return builder.bitcast(pointer, context.get_value_type(struct.record).as_pointer())


def _get_field_pointer(
    context: Any, builder: Any, struct: ControllerStructType, pointer: Any, name: str
) -> Any:
    record = _get_record_pointer(context, builder, struct, pointer)
    return cgutils.gep_inbounds(builder, record, 0, list(struct.fields).index(name))


def _borrow_arrays(context: Any, builder: Any, value_type: Any, value: Any) -> Any:
    """Return `value` with borrowed arrays, so that the loop counts no references."""
    if isinstance(value_type, types.Array):
        array = context.make_array(value_type)(context, builder, value)
        array.meminfo = cgutils.get_null_value(array.meminfo.type)
        return array._getvalue()
    if isinstance(value_type, types.BaseTuple):
        items = zip(value_type, cgutils.unpack_tuple(builder, value, len(value_type)), strict=True)
        return context.make_tuple(
            builder, value_type, [_borrow_arrays(context, builder, *item) for item in items]
        )
    context.nrt.incref(builder, value_type, value)
    return value


@extending.lower_getattr_generic(ControllerStructType)
def _lower_getattr(
    context: Any, builder: Any, struct: ControllerStructType, pointer: Any, name: str
) -> Any:
    if name in struct.fields:
        value = builder.load(_get_field_pointer(context, builder, struct, pointer, name))
        acquire = _borrow_arrays if struct.borrows_arrays else imputils.impl_ret_borrowed
        return acquire(context, builder, struct.fields[name], value)
    if not isinstance(method := struct.methods[name], property):
        return pointer
    call = context.get_function(*_resolve_getter(context.typing_context, struct, method))
    context.add_linking_libs(getattr(call, "libs", ()))
    return call(builder, [pointer])


@extending.lower_setattr_generic(ControllerStructType)
def _lower_setattr(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    struct, value_type = signature.args
    pointer, value = arguments
    field_pointer = _get_field_pointer(context, builder, struct, pointer, name)
    context.nrt.incref(builder, value_type, value)
    context.nrt.decref(builder, value_type, builder.load(field_pointer))
    builder.store(value, field_pointer)


def create_packer(struct: ControllerStructType) -> Any:
    """Return an intrinsic that packs field values into a `struct`, and borrows arguments."""

    def pack_struct(_: Any, values: Any, arguments: Any) -> Any:
        result = types.Tuple((struct, arguments))

        def generate_code(context: Any, builder: Any, signature: Any, arguments_ir: Any) -> Any:
            items = zip(
                cgutils.unpack_tuple(builder, arguments_ir[0]), values, struct.record, strict=True
            )
            # The type of a list field differs from its array's only by a flag, and has no cast.
            fields = [
                item
                if isinstance(source, types.Array)
                else context.cast(builder, item, source, target)
                for item, source, target in items
            ]
            record = context.make_tuple(builder, struct.record, fields)
            context.nrt.incref(builder, struct.record, record)
            pointer = builder.bitcast(cgutils.alloca_once_value(builder, record), cgutils.voidptr_t)
            acquire = _borrow_arrays if struct.borrows_arrays else imputils.impl_ret_borrowed
            passed = acquire(context, builder, arguments, arguments_ir[1])
            return context.make_tuple(builder, result, (pointer, passed))

        return result(values, arguments), generate_code

    return extending.intrinsic(pack_struct)


@extending.intrinsic
def unpack_struct(_: Any, struct: ControllerStructType) -> Any:
    """Return the current field values of a `struct`, which must not be used afterwards."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments_ir: Any) -> Any:
        return builder.load(_get_record_pointer(context, builder, struct, arguments_ir[0]))

    return struct.record(struct), generate_code
