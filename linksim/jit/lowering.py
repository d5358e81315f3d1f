"""Generates machine code for users' functions, with signal polling and run-time checks."""

import math
import operator
from collections.abc import Sequence
from typing import Any, override

from llvmlite import ir as llvm
from numba import types
from numba.core import callconv, cgutils, cpu, ir, lowering, typing, utils

from linksim.jit.guards import Guards, Operand
from linksim.jit.type_checks import (
    find_narrow_types,
    get_called_function,
    is_narrow,
    is_sequence_field,
    strip_type,
)

_ITERATIONS_PER_POLL = 4096
_INT32 = llvm.IntType(32)
_INTEGERS = (types.Boolean, types.Integer)
_REALS = (*_INTEGERS, types.Float)
_CONTAINERS = (types.Array, types.List, types.UniTuple, types.RangeType, types.Set)
_OPERATOR_ALIASES = {
    abs: operator.abs,
    pow: operator.pow,
    **{
        operation: utils.BINOPS_TO_OPERATORS[symbol.removesuffix("=")]
        for symbol, operation in utils.INPLACE_BINOPS_TO_OPERATORS.items()
    },
}
_OPERATORS = {*utils.OPERATORS_TO_BUILTINS, *_OPERATOR_ALIASES, operator.abs, divmod}
_ROUNDING_FUNCTIONS = (round, math.floor, math.ceil, math.trunc)
_LOGARITHMS = (math.log, math.log2, math.log10)
_NARROW_ADVICE = "NumPy computes in that type, so convert the operands with int()"
_STORE_ADVICE = "use a wider type"


class _LocatingCallConvention(callconv.CPUCallConv):
    """Appends the source line that is being lowered to the message of each exception."""

    def return_user_exc(
        self, builder: Any, exc: Any, exc_args: Any = None, *arguments: Any, **options: Any
    ) -> None:
        current = self.context.lowering
        # Other builders belong to Numba's subroutines, which other functions share.
        if builder is current.builder and exc_args and isinstance(exc_args[0], str):
            location = f'File "{current.loc.filename}", line {current.loc.line}'
            exc_args = (f"{exc_args[0]} ({location})", *exc_args[1:])
        super().return_user_exc(builder, exc, exc_args, *arguments, **options)


class _LocatingContext(cpu.CPUContext):
    @property
    def call_conv(self) -> Any:
        return _LocatingCallConvention(self)


class InterruptibleLowering(lowering.Lower):
    """Runs Python's signal handlers from every loop, and adds the source line to exceptions."""

    @override
    def init(self) -> None:
        super().init()
        # Each lowering has its own copy of the context, whose `call_conv` cannot be assigned.
        self.context.__class__ = _LocatingContext
        self.context.lowering = self
        self.context.error_model = type(self.context.error_model)(self.context.call_conv)
        self._loop_headers = self._find_loop_headers()

    @override
    def return_exception(self, exc_class: Any, exc_args: Any = None, loc: Any = None) -> None:
        """Lower a `raise` statement, whose message stays as its author wrote it."""
        callconv.CPUCallConv(self.context).return_user_exc(self.builder, exc_class, exc_args, loc)

    def _find_loop_headers(self) -> set[int]:
        """Return the identities of the blocks that a backward jump targets: each cycle has one."""
        return {
            id(self.blocks[target])
            for label, block in self.blocks.items()
            for target in block.terminator.get_targets()
            if target <= label
        }

    @override
    def pre_block(self, block: Any) -> None:
        super().pre_block(block)
        if id(block) in self._loop_headers:
            self._poll_signals()

    @override
    def lower_call(self, resty: Any, expr: Any) -> Any:
        if isinstance(self.typeof(expr.func.name), types.RecursiveCall):
            self._call_interpreter("PyErr_CheckSignals")
            self._check_stack_depth()
        return super().lower_call(resty, expr)

    def _check_stack_depth(self) -> None:
        """Raise `RecursionError` if the C stack is almost full.

        Since Python 3.14 this function compares addresses only, so there is no count to undo.
        """
        location = f' (File "{self.loc.filename}", line {self.loc.line})'
        text = self.context.insert_const_string(self.builder.module, location)
        self._call_interpreter("Py_EnterRecursiveCall", text)

    def _call_interpreter(self, name: str, *arguments: Any) -> None:
        """Call the C API function `name` with the GIL held, and propagate its exception."""
        builder = self.builder
        python_api = self.context.get_python_api(builder)
        signature = llvm.FunctionType(_INT32, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(builder.module, signature, name)
        gil_state = python_api.gil_ensure()
        status = builder.call(function, arguments)
        python_api.gil_release(gil_state)
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, status)):
            self.call_conv.return_exc(builder)

    def _poll_signals(self) -> None:
        builder = self.builder
        counter = cgutils.alloca_once(builder, _INT32)  # zeroed on entry to the function
        count = builder.add(builder.load(counter), _INT32(1))
        builder.store(count, counter)
        remainder = builder.urem(count, _INT32(_ITERATIONS_PER_POLL))
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, remainder)):
            self._call_interpreter("PyErr_CheckSignals")


class CheckedLowering(InterruptibleLowering):
    """Also makes each operation return Python's result or raise."""

    @override
    def init(self) -> None:
        super().init()
        self._narrow_types = find_narrow_types(self.func_ir, self.fndesc.typemap)

    @property
    def _guards(self) -> Guards:
        return Guards(self.context, self.builder)

    @override
    def lower_inst(self, inst: Any) -> None:
        if isinstance(inst, ir.SetItem | ir.StaticSetItem):
            self._check_store(inst.value, getattr(self.typeof(inst.target.name), "dtype", None))
        elif isinstance(inst, ir.SetAttr):
            self._check_store(inst.value, self.fndesc.calltypes[inst].args[1])
        super().lower_inst(inst)

    @override
    def lower_expr(self, resty: Any, expr: Any) -> Any:
        if expr.op in ("binop", "inplace_binop"):
            return self._lower_operator(resty, expr, expr.fn, [expr.lhs, expr.rhs])
        if expr.op == "unary":
            return self._lower_operator(resty, expr, expr.fn, [expr.value])
        if expr.op == "call":
            return self._lower_function_call(resty, expr)
        result = super().lower_expr(resty, expr)
        if expr.op in ("getitem", "static_getitem") and self._is_list_slice(resty, expr):
            return self._copy_array(Operand(result, resty))
        return result

    def _check_store(self, variable: Any, target_type: Any) -> None:
        target_type = strip_type(target_type)
        is_conversion = strip_type(self.typeof(variable.name)) != target_type
        is_number = self._have_types([variable], _REALS)
        if is_conversion and is_number and isinstance(target_type, types.Integer):
            self._guards.check_range(self._load_operand(variable), target_type, _STORE_ADVICE)

    def _lower_operator(self, result_type: Any, expr: Any, operation: Any, variables: Any) -> Any:
        operation = _OPERATOR_ALIASES.get(operation, operation)
        signature = self.fndesc.calltypes[expr]
        if signature.return_type == types.boolean or not self._have_types(variables, _REALS):
            return super().lower_expr(result_type, expr)
        guards = self._guards
        operands = [self._load_operand(variable) for variable in variables]
        is_integer = operation is not operator.truediv and self._have_types(variables, _INTEGERS)
        if is_integer:
            guards.check_integer_operation(operation, operands)
        result = super().lower_expr(result_type, expr)
        if not isinstance(strip_type(result_type), _REALS):
            return result
        output = self._unwrap_operand(Operand(result, result_type))
        if is_integer:
            narrow_types = set().union(*(self._narrow_types[item.name] for item in variables))
            for narrow_type in sorted(narrow_types):
                self._check_narrow_operation(narrow_type, operation, [*operands, output])
        elif operation is operator.pow:
            guards.check_real_power(*operands)
            guards.check_float_result("**", operands, output)
        return result

    def _check_narrow_operation(self, narrow_type: Any, operation: Any, values: Any) -> None:
        """Check that `values`, the operands and result of `operation`, fit in `narrow_type`."""
        # Numba keeps the narrow type in these operations, so the result has already wrapped.
        if operation is operator.neg or (operation is operator.abs and narrow_type.signed):
            values = [*values, self._negate_operand(values[0])]
        for value in values:
            self._guards.check_range(value, narrow_type, _NARROW_ADVICE)

    def _lower_function_call(self, result_type: Any, expr: Any) -> Any:
        function_type = self.typeof(expr.func.name)
        function = get_called_function(function_type)
        variables = [*expr.args, *dict(expr.kws).values()]
        if function in _OPERATORS and variables:
            return self._lower_operator(result_type, expr, function, variables)
        if function in (min, max) and not expr.kws and isinstance(result_type, types.Float):
            return self._lower_extremum(result_type, function, variables)
        if function is bool and variables and is_sequence_field(self.typeof(variables[0].name)):
            is_nonempty = self._call_function(
                _has_items, types.boolean, self._load_operand(variables[0])
            )
            return self.context.cast(self.builder, is_nonempty, types.boolean, result_type)
        if function is sum and isinstance(self.fndesc.calltypes[expr].return_type, types.Integer):
            self._check_integer_sum(variables)
        if not variables or not self._have_types(variables, _REALS):
            return super().lower_expr(result_type, expr)
        if isinstance(function_type, types.NumberClass):
            self._check_store(variables[0], function_type.instance_type)
        if function is round or getattr(function, "__module__", None) == "math":
            return self._lower_math_call(result_type, expr, function, variables)
        return super().lower_expr(result_type, expr)

    def _lower_math_call(self, result_type: Any, expr: Any, function: Any, variables: Any) -> Any:
        guards = self._guards
        name = f"math.{function.__name__}"
        operands = [self._load_operand(variable) for variable in variables]
        if function is round and len(operands) > 1:
            guards.check_decimal_rounding(*operands)
        elif function in _ROUNDING_FUNCTIONS:
            guards.check_rounding(operands[0])
        elif function in _LOGARITHMS:
            for operand in operands:
                guards.check_positive(operand, name)
        result = super().lower_expr(result_type, expr)
        if isinstance(result_type, types.Float):
            guards.check_float_result(name, operands, Operand(result, result_type))
        return result

    def _lower_extremum(self, result_type: Any, function: Any, variables: Any) -> Any:
        """Lower `min` or `max` of floats as Python does: a NaN is returned only if it is first."""
        builder = self.builder
        operands = [self._load_operand(variable) for variable in variables]
        value, first_type = operands[0]
        if isinstance(first_type, types.BaseTuple):
            items = cgutils.unpack_tuple(builder, value, len(first_type))
            operands = list(map(Operand, items, first_type, strict=True))
        elif len(operands) == 1:
            implementation = _find_maximum if function is max else _find_minimum
            return self._call_function(implementation, result_type, operands[0])
        best, *others = (self.context.cast(builder, *item, result_type) for item in operands)
        comparison = ">" if function is max else "<"
        for other in others:
            best = builder.select(builder.fcmp_ordered(comparison, other, best), other, best)
        return best

    def _check_integer_sum(self, variables: Any) -> None:
        if not self._have_types(variables[:1], _CONTAINERS):
            return
        items, *others = map(self._load_operand, variables)
        start = others[0] if others else Operand(llvm.DoubleType()(0.0), types.float64)
        estimate = self._call_function(_estimate_sum, types.float64, items, start)
        self._guards.check_integer_estimate(estimate)
        if is_narrow(item_type := items.numba_type.dtype):
            advice = "the built-in sum computes in that type, so use np.sum"
            self._guards.check_range(Operand(estimate, types.float64), item_type, advice)

    def _is_list_slice(self, result_type: Any, expr: Any) -> bool:
        source_type = self.typeof(expr.value.name)
        if not (is_sequence_field(source_type) and is_sequence_field(result_type)):
            return False
        return bool(source_type.ndim == result_type.ndim == 1)

    def _copy_array(self, view: Operand) -> Any:
        """Return a copy of the array `view` with the same Numba type, and release `view`."""
        copy_type = view.numba_type.copy(layout="C", readonly=False)
        result = self._call_function(_copy_items, copy_type, view)
        self.decref(view.numba_type, view.value)
        return result

    def _call_function(self, function: Any, result_type: Any, *operands: Operand) -> Any:
        signature = typing.signature(result_type, *(item.numba_type for item in operands))
        values = [item.value for item in operands]
        return self.context.compile_internal(self.builder, function, signature, values)

    def _negate_operand(self, operand: Operand) -> Operand:
        value = self.context.cast(self.builder, *operand, types.int64)
        return Operand(self.builder.neg(value), types.int64)

    def _have_types(self, variables: Sequence[Any], classes: tuple[type, ...]) -> bool:
        return all(isinstance(strip_type(self.typeof(item.name)), classes) for item in variables)

    def _load_operand(self, variable: Any) -> Operand:
        operand = Operand(self.loadvar(variable.name), self.typeof(variable.name))
        return self._unwrap_operand(operand)

    def _unwrap_operand(self, operand: Operand) -> Operand:
        """Return `operand` with a type that is neither literal nor optional. None raises."""
        plain_type = strip_type(operand.numba_type)
        return Operand(self.context.cast(self.builder, *operand, plain_type), plain_type)


def _has_items(items: Any) -> bool:
    return len(items) > 0


def _copy_items(items: Any) -> Any:
    return items.copy()


def _estimate_sum(items: Any, start: float) -> float:
    total = float(start)
    for item in items:
        total += item
    return total


def _find_maximum(items: Any) -> float:
    best = math.nan
    is_empty = True
    for item in items:
        if is_empty or item > best:
            best = item
        is_empty = False
    if is_empty:
        raise ValueError("max() iterable argument is empty")
    return best


def _find_minimum(items: Any) -> float:
    best = math.nan
    is_empty = True
    for item in items:
        if is_empty or item < best:
            best = item
        is_empty = False
    if is_empty:
        raise ValueError("min() iterable argument is empty")
    return best
