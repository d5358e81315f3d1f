"""A table of tuples of arrays, which compiled code indexes without counting references."""

from typing import Any, NamedTuple

import numba
import numpy as np
from numba import extending, types
from numba.core.registry import cpu_target

from linksim.jit.struct_type import _borrow_arrays
from linksim.utils.arrays import Array


class TupleTable(NamedTuple):
    """Values that have the type of `template`, as rows of `buffer` in Numba's native layout.

    Only compiled code can call `table.store_template(index)`, which copies `template` to a row, and
    `table.load_row(index)`, which returns a row that was stored. A row points to the memory of its
    arrays and does not own it, so the caller must keep them alive for as long as it loads the row.
    """

    buffer: Array
    template: Any


def create_tuple_table(template: Any, row_count: int) -> TupleTable:
    """Return a table of `row_count` unset rows, for nested tuples of the type of `template`."""
    context = cpu_target.target_context
    byte_count = context.get_abi_sizeof(context.get_data_type(numba.typeof(template)))
    return TupleTable(np.zeros((row_count, -(-byte_count // 8)), np.int64), template)


def _get_row_pointer(context: Any, builder: Any, row_type: Any, row: Any, value_type: Any) -> Any:
    data = context.make_array(row_type)(context, builder, row).data
    return builder.bitcast(data, context.get_data_type(value_type).as_pointer())


@extending.intrinsic
def _store_value(_: Any, row: Any, value: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _get_row_pointer(context, builder, row, arguments[0], value)
        context.pack_value(builder, value, arguments[1], pointer)
        return context.get_dummy_value()

    return types.none(row, value), generate_code


@extending.intrinsic
def _load_value(_: Any, row: Any, template: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _get_row_pointer(context, builder, row, arguments[0], template)
        value = context.unpack_value(builder, template, pointer)
        return _borrow_arrays(context, builder, template, value)

    return template(row, template), generate_code


@extending.overload_method(
    types.BaseNamedTuple, "store_template", jit_options={"forceinline": True}
)
def _overload_store_template(table: Any, index: Any) -> Any:
    def store_template(table: Any, index: Any) -> None:
        _store_value(table.buffer[index], table.template)

    return store_template if table.instance_class is TupleTable else None


@extending.overload_method(types.BaseNamedTuple, "load_row", jit_options={"forceinline": True})
def _overload_load_row(table: Any, index: Any) -> Any:
    def load_row(table: Any, index: Any) -> Any:
        return _load_value(table.buffer[index], table.template)

    return load_row if table.instance_class is TupleTable else None
