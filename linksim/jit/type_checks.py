"""Compile-time checks that reject operations whose Numba meaning differs from Python's."""

import operator
import random
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import types
from numba.core import errors, ir
from numba.core.unsafe import eh

_NUMBERS_BY_WIDTH = (types.Boolean, types.Integer, types.Float, types.Complex)
_ARITHMETIC_EXPRESSIONS = ("binop", "inplace_binop", "unary")
_TYPE_PRESERVING_FUNCTIONS = (abs, min, max, pow, sum)
_GUARDED_FUNCTIONS = (*_TYPE_PRESERVING_FUNCTIONS, divmod, int, round)
_RANDOM_FUNCTIONS = (np.random.seed, np.random.ranf, np.random.sample)
_SEQUENCE_FUNCTIONS = (len, bool, min, max, sum, any, all, enumerate, zip, iter, list, sorted)
# The pipeline replaces `np.asarray` with a function of its own.
_ARRAY_PACKAGES = ("numpy", "linksim")
_IDENTITY_OPERATORS = (operator.is_, operator.is_not)
_POWER_FUNCTIONS = (operator.pow, operator.ipow, pow, np.power)
_TUPLE_READS = ("getitem", "static_getitem", "exhaust_iter", "getiter", "iternext", "pair_first")
_TUPLE_CARRIERS = (types.BaseTuple, types.UniTupleIter, types.Pair)
# Without min and max: their result depends on the order if an item is NaN.
_ORDER_INDEPENDENT_FUNCTIONS = (len, bool, set, sorted, sum, any, all)
_STORING_METHODS = ("append", "insert", "add", "setdefault")
_SET_ADVICE = "the order of a set differs in compiled code; use sorted(items), or a list"
_SEQUENCE_ADVICE = (
    "compiled code can index, slice, iterate over and search a list or tuple field, and assign to"
    " the items of a list; for anything else, convert it with list() or np.asarray()"
)


def create_sequence_type(array_type: Any) -> Any:
    """Return the Numba type of a list or tuple field that is passed as `array_type`.

    The marker is the `aligned` flag, which Numba propagates through views, variables and calls.
    """
    readonly = not array_type.mutable
    return types.Array(array_type.dtype, array_type.ndim, "C", readonly=readonly, aligned=False)


def is_sequence_field(numba_type: Any) -> bool:
    """Return whether a value of `numba_type` is a list or a tuple when the code runs as Python."""
    numba_type = strip_type(numba_type)
    return isinstance(numba_type, types.Array) and not numba_type.aligned


def strip_type(numba_type: Any) -> Any:
    """Return `numba_type` without its `Optional` or literal wrapper."""
    if isinstance(numba_type, types.Optional):
        numba_type = numba_type.type
    return types.unliteral(numba_type)


def is_narrow(numba_type: Any) -> bool:
    """Return whether `numba_type` is an integer type other than int64."""
    return isinstance(numba_type, types.Integer) and strip_type(numba_type) != types.int64


def get_width(numba_type: Any) -> int:
    """Return the rank of `numba_type` in bool < int < float < complex, or -1 for other types."""
    for rank, number_class in enumerate(_NUMBERS_BY_WIDTH):
        if isinstance(strip_type(numba_type), number_class):
            return rank
    return -1


def get_called_function(function_type: Any) -> Any:
    """Return the library function that has the Numba type `function_type`, or None."""
    return function_type.typing_key if isinstance(function_type, types.Function) else None


def get_method_name(function_type: Any) -> str | None:
    """Return the name of the library method that has the Numba type `function_type`, or None."""
    if not isinstance(function_type, types.BoundFunction):
        return None
    key = function_type.typing_key
    return str(key[-1] if isinstance(key, tuple) else key).rpartition(".")[2]


def needs_exponent_check(expression: Any, typemap: Any) -> bool:
    """Return whether `expression` is a NumPy integer power whose exponent can be negative.

    `typemap` has Numba's types. NumPy raises for such an exponent, whereas Numba returns 0.
    """
    if expression.op == "call":
        function = get_called_function(typemap[expression.func.name])
        operands = expression.args[:2]
    elif expression.op in ("binop", "inplace_binop"):
        function = expression.fn
        operands = [expression.lhs, expression.rhs]
    else:
        return False
    if function not in _POWER_FUNCTIONS or len(operands) != 2:
        return False
    operand_types = [strip_type(typemap[item.name]) for item in operands]
    is_numpy = function is np.power or any(isinstance(item, types.Array) for item in operand_types)
    is_integer = all(isinstance(_get_item_type(item), types.Integer) for item in operand_types)
    return is_numpy and is_integer and getattr(typemap[operands[1].name], "literal_value", -1) < 0


def _get_item_type(numba_type: Any) -> Any:
    """Return the dtype of `numba_type` if it is an array type, or else `numba_type` itself."""
    return numba_type.dtype if isinstance(numba_type, types.Array) else numba_type


def iterate_statements(function_ir: Any) -> Iterator[Any]:
    """Yield every statement of `function_ir`."""
    for block in function_ir.blocks.values():
        yield from block.body


def find_narrow_types(function_ir: Any, typemap: Any) -> dict[str, set[Any]]:
    """Return the narrow integer types that NumPy could give each variable in `function_ir`.

    `typemap` has Numba's types. Numba widens `np.uint8(200) + 100` to int64, whereas NumPy keeps
    uint8 and wraps around.
    """
    narrow_types: dict[str, set[Any]] = defaultdict(set)
    sources: list[tuple[str, str]] = []
    for statement in iterate_statements(function_ir):
        if not isinstance(statement, ir.Assign):
            continue
        name = statement.target.name
        numba_type = strip_type(typemap[name])
        if isinstance(numba_type, (types.Integer, *_TUPLE_CARRIERS)):
            variables = _get_type_sources(statement.value, typemap)
            sources += [(name, item.name) for item in variables]
            callee = _get_user_function(statement.value, typemap)
            narrow_types[name].update(getattr(callee, "narrow_result_types", ()))
        if is_narrow(numba_type):
            narrow_types[name].add(numba_type)
    while pending := [pair for pair in sources if narrow_types[pair[1]] - narrow_types[pair[0]]]:
        for name, source in pending:
            narrow_types[name] |= narrow_types[source]
    return narrow_types


def find_narrow_result_types(function_ir: Any, typemap: Any) -> set[Any]:
    """Return the narrow integer types that `function_ir`, typed by `typemap`, returns in Python."""
    narrow_types = find_narrow_types(function_ir, typemap)
    returns = [item for item in iterate_statements(function_ir) if isinstance(item, ir.Return)]
    return set().union(*(narrow_types[statement.value.name] for statement in returns))


def _get_user_function(value: Any, typemap: Any) -> Any:
    """Return the jitted function or property getter that the IR expression `value` calls."""
    dispatcher = None
    if isinstance(value, ir.Expr) and value.op == "call":
        function_type = typemap[value.func.name]
        function_type = getattr(function_type, "dispatcher_type", function_type)  # recursion
        dispatcher = getattr(function_type, "dispatcher", None)
    elif isinstance(value, ir.Expr) and value.op == "getattr":
        methods = getattr(typemap[value.value.name], "methods", {})
        dispatcher = getattr(methods.get(value.attr), "fget", None)
    return getattr(dispatcher, "py_func", None)


def _get_type_sources(value: Any, typemap: Any) -> list[Any]:
    """Return the variables whose NumPy type the IR expression `value` inherits."""
    if isinstance(value, ir.Var):
        return [value]
    if not isinstance(value, ir.Expr):
        return []
    if value.op == "call":
        function = get_called_function(typemap[value.func.name])
        if function is divmod or isinstance(function, np.ufunc):
            return list(value.args)
        return list(value.args) if function in _TYPE_PRESERVING_FUNCTIONS else []
    if value.op in _TUPLE_READS:
        source_type = typemap[value.value.name]
        return [value.value] if isinstance(source_type, _TUPLE_CARRIERS) else []
    if value.op == "build_tuple":
        # An item that has a narrow Numba type keeps it in the tuple.
        return [item for item in value.items if not is_narrow(typemap[item.name])]
    if value.op in ("phi", "cast"):
        return list(value.list_vars())
    return list(value.list_vars()) if value.op in _ARITHMETIC_EXPRESSIONS else []


def check_untyped_function(function_ir: Any) -> None:
    """Raise a `TypingError` for a construct of `function_ir` that cannot match Python."""
    for statement in iterate_statements(function_ir):
        source = statement.value if isinstance(statement, ir.Assign) else None
        if not isinstance(source, ir.Const | ir.Global | ir.FreeVar):
            continue
        if source.value is eh.exception_check:
            message = "try would also catch the errors of compiled arithmetic; test with if instead"
            raise errors.TypingError(message, loc=statement.loc)
        if source.value is isinstance:
            message = "isinstance is not supported, because compiled code converts values' types"
            raise errors.TypingError(message, loc=statement.loc)
        if type(source.value) is int and not is_int64(source.value):
            message = f"{source.value} does not fit in a 64-bit integer; write it as a float"
            raise errors.TypingError(message, loc=statement.loc)


def is_int64(value: int) -> bool:
    """Return whether the Python integer `value` fits in 64 signed bits."""
    return bool(types.int64.minval <= value <= types.int64.maxval)


def check_typed_function(function_ir: Any, typemap: Any) -> None:
    """Raise a `TypingError` if `function_ir`, typed by `typemap`, cannot behave as in Python."""
    narrow_types = find_narrow_types(function_ir, typemap)
    for statement in iterate_statements(function_ir):
        message = None
        if isinstance(statement, ir.SetItem | ir.StaticSetItem):
            message = _diagnose_item_store(statement, typemap)
        elif isinstance(statement, ir.SetAttr):
            target_type = getattr(typemap[statement.target.name], "fields", {}).get(statement.attr)
            if is_sequence_field(target_type) or is_sequence_field(typemap[statement.value.name]):
                message = (
                    f"self.{statement.attr} = ... would replace or share a list; set its items"
                )
        elif isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Expr):
            expression = statement.value
            result_type = typemap[statement.target.name]
            message = _diagnose_sequence_use(expression, result_type, typemap)
            message = message or _diagnose_arithmetic(expression, result_type, typemap)
            message = message or _diagnose_set_use(expression, typemap)
        message = message or _diagnose_widening(statement, narrow_types, typemap)
        if message:
            raise errors.TypingError(message, loc=statement.loc)


def _diagnose_set_use(expression: Any, typemap: Any) -> str | None:
    """Return advice if `expression`, typed by `typemap`, depends on the order of a set."""
    variables = expression.list_vars()
    if not any(isinstance(strip_type(typemap[item.name]), types.Set) for item in variables):
        return None
    is_valid = expression.op not in ("getiter", "exhaust_iter")
    if expression.op == "getattr":
        is_valid = expression.attr != "pop"
    elif expression.op == "call" and _get_user_function(expression, typemap) is None:
        function_type = typemap[expression.func.name]
        is_valid = get_called_function(function_type) in _ORDER_INDEPENDENT_FUNCTIONS
        is_valid &= "key" not in dict(expression.kws)
        is_valid |= isinstance(getattr(function_type, "this", None), types.Set)
    return None if is_valid else _SET_ADVICE


def _diagnose_widening(statement: Any, narrow_types: Any, typemap: Any) -> str | None:
    """Return advice if `statement` passes or stores a narrow integer as another type.

    `narrow_types` has NumPy's types of the variables, and `typemap` has Numba's.
    """
    for variable, target_type in _find_transfers(statement, typemap):
        if lost_types := narrow_types[variable.name] - {strip_type(target_type)}:
            return (
                f"this value can be a NumPy {min(lost_types)}, whose arithmetic wraps around in"
                " Python but would not here; convert the array item with int()"
            )
    return None


def _find_transfers(statement: Any, typemap: Any) -> list[tuple[Any, Any]]:
    """Return each variable that `statement` passes or stores, and its new type in `typemap`."""
    if isinstance(statement, ir.SetAttr):
        field_type = getattr(typemap[statement.target.name], "fields", {}).get(statement.attr)
        return [(statement.value, field_type)] if isinstance(field_type, types.Type) else []
    if isinstance(statement, ir.SetItem | ir.StaticSetItem):
        return _pair_with_item_type([statement.value], typemap[statement.target.name])
    if not (isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Expr)):
        return []
    expression = statement.value
    if expression.op in ("build_list", "build_set"):
        return _pair_with_item_type(expression.items, typemap[statement.target.name])
    if expression.op != "call":
        return []
    function_type = typemap[expression.func.name]
    if get_method_name(function_type) in _STORING_METHODS:
        return _pair_with_item_type(expression.args[-1:], function_type.this)
    if hasattr(_get_user_function(expression, typemap), "narrow_result_types") or isinstance(
        function_type, types.RecursiveCall
    ):
        return [(item, typemap[item.name]) for item in expression.list_vars()]
    return []


def _pair_with_item_type(variables: Any, container_type: Any) -> list[tuple[Any, Any]]:
    """Pair `variables` with the item type of `container_type`, unless Python converts them too."""
    container_type = strip_type(container_type)
    if isinstance(container_type, types.DictType):
        return [(variable, container_type.value_type) for variable in variables]
    if isinstance(container_type, types.List | types.Set) or is_sequence_field(container_type):
        return [(variable, container_type.dtype) for variable in variables]
    return []


def _diagnose_item_store(statement: Any, typemap: Any) -> str | None:
    target_type = typemap[statement.target.name]
    value_type = typemap[statement.value.name]
    if is_sequence_field(target_type):
        if strip_type(target_type).ndim > 1 or not _has_index_type(statement, typemap, int):
            return _SEQUENCE_ADVICE
    elif not isinstance(target_type, types.List | types.DictType):
        return None
    item_type = getattr(target_type, "value_type", None) or strip_type(target_type).dtype
    if get_width(value_type) > get_width(item_type) >= 0:
        return (
            f"the items are of type {item_type}, so they cannot hold this {value_type};"
            " fill the list or array with floats, such as 0.0, or convert the value"
        )
    return None


def _has_index_type(access: Any, typemap: Any, index_class: type) -> bool:
    """Return whether the item `access` has an index of `index_class`, which is int or slice."""
    if not isinstance(access.index, ir.Var):
        return isinstance(access.index, index_class)
    numba_class = types.SliceType if index_class is slice else types.Integer
    return isinstance(strip_type(typemap[access.index.name]), numba_class)


def _diagnose_sequence_use(expression: Any, result_type: Any, typemap: Any) -> str | None:
    if expression.op == "phi":
        return None
    sequences = [item for item in expression.list_vars() if is_sequence_field(typemap[item.name])]
    if not sequences:
        return None
    is_flat = strip_type(typemap[sequences[0].name]).ndim == 1
    is_valid = True
    if expression.op in ("getitem", "static_getitem") and expression.value in sequences:
        is_slice = _has_index_type(expression, typemap, slice)
        is_valid = _has_index_type(expression, typemap, int) or (is_slice and is_flat)
    elif expression.op == "getattr":
        is_valid = expression.attr == "copy" and is_flat
    elif expression.op in _ARITHMETIC_EXPRESSIONS:
        # With a NumPy array as the other operand, Python converts the list to an array too.
        operand_types = [typemap[item.name] for item in expression.list_vars()]
        has_array = any(isinstance(item, types.Array) and item.aligned for item in operand_types)
        is_search = expression.fn is operator.contains and is_flat and len(sequences) == 1
        is_valid = is_search or expression.fn in _IDENTITY_OPERATORS
        is_valid |= has_array and not (
            expression.op == "inplace_binop" and expression.lhs in sequences
        )
    elif expression.op == "call":
        function = get_called_function(typemap[expression.func.name])
        is_numpy = isinstance(function, np.ufunc) or _get_package(function) in _ARRAY_PACKAGES
        # A NumPy function that returns a view would alias the list, which Python copies.
        is_valid = function is None or function in _SEQUENCE_FUNCTIONS
        is_valid |= is_numpy and not is_sequence_field(result_type)
    return None if is_valid else _SEQUENCE_ADVICE


def _diagnose_arithmetic(expression: Any, result_type: Any, typemap: Any) -> str | None:
    if expression.op == "call":
        return _diagnose_call(expression, result_type, typemap)
    if expression.op not in _ARITHMETIC_EXPRESSIONS:
        return None
    operand_types = [strip_type(typemap[item.name]) for item in expression.list_vars()]
    if expression.fn is operator.invert and operand_types == [types.boolean]:
        return "~True is -2 in Python but False in NumPy; use not"
    if isinstance(result_type, types.Array) and isinstance(result_type.dtype, types.Integer):
        dtypes = [item.dtype for item in operand_types if isinstance(item, types.Array)]
        if dtypes and all(map(is_narrow, dtypes)) and result_type.dtype not in dtypes:
            return f"NumPy computes this in {dtypes[0]}; convert the array with astype(np.int64)"
    return None


def _diagnose_call(call: Any, result_type: Any, typemap: Any) -> str | None:
    function = get_called_function(typemap[call.func.name])
    if function in (np.partition, np.argpartition):
        return 'the order of a partition is unspecified; use np.sort or argsort(kind="stable")'
    item_type = _get_item_type(strip_type(result_type))
    if isinstance(function, np.ufunc) and isinstance(item_type, types.Integer):
        # A scalar int64 can be a Python integer, which does not widen NumPy's result.
        operand_types = [strip_type(typemap[item.name]) for item in call.args]
        dtypes = [_get_item_type(item) for item in operand_types if item != types.int64]
        if dtypes and all(map(is_narrow, dtypes)) and item_type not in dtypes:
            return f"NumPy computes this in {dtypes[0]}; convert with int() or astype(np.int64)"
    is_guarded = function in _GUARDED_FUNCTIONS or _get_package(function) == "math"
    if call.vararg and is_guarded:
        return f"pass the arguments of {function.__name__} one by one, without *"
    owner = getattr(function, "__self__", None)
    if isinstance(owner, random.Random | np.random.RandomState) or function in _RANDOM_FUNCTIONS:
        return "compiled code has another global random generator; use the rng of start(rng)"
    return None


def _get_package(function: Any) -> str:
    return str(getattr(function, "__module__", "")).partition(".")[0]
