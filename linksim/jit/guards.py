"""Run-time checks that stop machine code wherever its arithmetic would differ from Python's.

Each `check_` method emits LLVM instructions that test the operands of one operation. Numba emits
the operation itself, so a result that passes is the same as without the checks.
"""

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from llvmlite import ir as llvm
from numba import types
from numba.core import cgutils

from linksim.errors import CompiledLimitError

_INT64 = llvm.IntType(64)
_DOUBLE = llvm.DoubleType()
_INT64_BITS = 64
# Just below 2**63, to allow for the rounding error of a floating-point estimate.
_MAX_ESTIMATE = 9.2e18
_MAX_EXACT_FLOAT_INTEGER = 2.0**53
_OVERFLOW_MESSAGE = "the result does not fit in a 64-bit integer; use floats"
_OVERFLOW_INTRINSICS = {
    operator.add: "sadd_with_overflow",
    operator.sub: "ssub_with_overflow",
    operator.mul: "smul_with_overflow",
}


class Operand(NamedTuple):
    """An LLVM value and its Numba type."""

    value: Any
    numba_type: Any


class Guards:
    """Emits checks with the LLVM `builder` of one function and its Numba target `context`."""

    def __init__(self, context: Any, builder: Any) -> None:
        self._context = context
        self._builder = builder

    def raise_if(
        self, condition: Any, message: str, error_type: type[Exception] = CompiledLimitError
    ) -> None:
        """Raise `error_type(message)` at run time if `condition` holds."""
        with cgutils.if_unlikely(self._builder, condition):
            self._context.call_conv.return_user_exc(self._builder, error_type, (message,))

    def check_integer_operation(self, operation: Any, operands: Sequence[Operand]) -> None:
        """Check that `operation` on the integer `operands` has a 64-bit integer result."""
        builder = self._builder
        values = [self._cast_to_int64(operand) for operand in operands]
        left = values[0]
        right = values[-1]
        if operation is operator.add and all(item.numba_type == types.boolean for item in operands):
            message = "True + True is 2 in Python but True in NumPy; convert an operand with int()"
            self.raise_if(self._compare_integer("!=", builder.and_(left, right), 0), message)
        elif operation in _OVERFLOW_INTRINSICS:
            result = getattr(builder, _OVERFLOW_INTRINSICS[operation])(left, right)
            self.raise_if(builder.extract_value(result, 1), _OVERFLOW_MESSAGE)
        elif operation in (operator.neg, operator.abs):
            is_minimum = self._compare_integer("==", left, types.int64.minval)
            self.raise_if(is_minimum, _OVERFLOW_MESSAGE)
        elif operation in (operator.floordiv, divmod):
            is_minimum = self._compare_integer("==", left, types.int64.minval)
            is_negation = self._compare_integer("==", right, -1)
            self.raise_if(builder.and_(is_minimum, is_negation), _OVERFLOW_MESSAGE)
        elif operation is operator.pow:
            message = "a negative power of an integer is not an integer; write the base as a float"
            self.raise_if(self._compare_integer("<", right, 0), message)
            estimate = self._call_intrinsic("pow", *map(self._cast_to_double, operands))
            self.check_integer_estimate(estimate)
        elif operation in (operator.lshift, operator.rshift):
            is_invalid = builder.icmp_unsigned(">=", right, _INT64(_INT64_BITS))
            self.raise_if(is_invalid, f"a shift count must be from 0 to {_INT64_BITS - 1}")
            if operation is operator.lshift:
                restored = builder.ashr(builder.shl(left, right), right)
                self.raise_if(builder.icmp_signed("!=", restored, left), _OVERFLOW_MESSAGE)

    def check_integer_estimate(self, estimate: Any) -> None:
        """Check that the double `estimate` of an integer result is within 64 bits."""
        self.raise_if(self._exceeds_magnitude(estimate, _MAX_ESTIMATE), _OVERFLOW_MESSAGE)

    def check_range(self, operand: Operand, integer_type: Any, advice: str) -> None:
        """Check that `operand`, truncated, fits in `integer_type`. `advice` ends the message."""
        builder = self._builder
        message = f"a value does not fit in {integer_type}; {advice}"
        if isinstance(operand.numba_type, types.Float):
            value = self._call_intrinsic("trunc", self._cast_to_double(operand))
            too_low = builder.fcmp_unordered("<", value, _DOUBLE(float(integer_type.minval)))
            too_high = builder.fcmp_unordered(">=", value, _DOUBLE(float(integer_type.maxval + 1)))
        else:
            value = self._cast_to_int64(operand)
            maximum = min(integer_type.maxval, types.int64.maxval)
            too_low = self._compare_integer("<", value, integer_type.minval)
            too_high = self._compare_integer(">", value, maximum)
        self.raise_if(builder.or_(too_low, too_high), message)

    def check_rounding(self, operand: Operand) -> None:
        """Check that `round`, `floor`, `ceil` or `trunc` of `operand` is an exact int64."""
        if isinstance(operand.numba_type, types.Float):
            self.check_range(operand, types.int64, "it is NaN, infinite or too large")
        else:
            is_inexact = self._exceeds_magnitude(
                self._cast_to_double(operand), _MAX_EXACT_FLOAT_INTEGER
            )
            self.raise_if(is_inexact, "an integer of 2**53 or more cannot be rounded exactly")

    def check_decimal_rounding(self, number: Operand, digits: Operand) -> None:
        """Check `round(number, digits)`, which Numba and NumPy compute from a scaled `number`."""
        builder = self._builder
        value = self._cast_to_double(number)
        scale = self._call_intrinsic("pow", _DOUBLE(10.0), self._cast_to_double(digits))
        scaled = builder.fmul(value, scale)
        fraction = builder.fsub(scaled, self._call_intrinsic("floor", scaled))
        residual = builder.fma(value, scale, builder.fneg(scaled))
        is_tie = builder.fcmp_ordered("==", fraction, _DOUBLE(0.5))
        is_inexact = builder.fcmp_ordered("!=", residual, _DOUBLE(0.0))
        message = "Python and NumPy can round this near-tie differently; use np.round"
        self.raise_if(builder.and_(is_tie, is_inexact), message)

    def check_positive(self, operand: Operand, name: str) -> None:
        """Check an `operand` of the function `name` that Python requires to be positive."""
        is_invalid = self._builder.fcmp_ordered("<=", self._cast_to_double(operand), _DOUBLE(0.0))
        self.raise_if(is_invalid, f"{name} expected a positive input", ValueError)

    def check_real_power(self, base: Operand, exponent: Operand) -> None:
        """Check that `base ** exponent` is real; Python would return a complex number."""
        if isinstance(exponent.numba_type, types.Float):
            builder = self._builder
            power = self._cast_to_double(exponent)
            is_fractional = builder.fcmp_ordered("!=", power, self._call_intrinsic("floor", power))
            is_negative = builder.fcmp_ordered("<", self._cast_to_double(base), _DOUBLE(0.0))
            message = "a fractional power of a negative number is complex"
            self.raise_if(builder.and_(is_negative, is_fractional), message)

    def check_float_result(self, name: str, operands: Sequence[Operand], result: Operand) -> None:
        """Raise as CPython does if function `name` makes a non-finite `result` of `operands`."""
        builder = self._builder
        value = self._cast_to_double(result)
        with cgutils.if_unlikely(builder, self._exceeds_magnitude(value, float("inf"))):
            inputs = [self._cast_to_double(operand) for operand in operands]
            nan_flags = [builder.fcmp_unordered("uno", item, item) for item in inputs]
            nonfinite_flags = [self._exceeds_magnitude(item, float("inf")) for item in inputs]
            has_nan = functools.reduce(builder.or_, nan_flags)
            has_nonfinite = functools.reduce(builder.or_, nonfinite_flags)
            is_nan = builder.fcmp_unordered("uno", value, value)
            message = f"an input is outside the domain of {name}"
            self.raise_if(builder.and_(is_nan, builder.not_(has_nan)), message, ValueError)
            message = f"the result of {name} is out of range"
            self.raise_if(builder.not_(has_nonfinite), message, OverflowError)

    def _cast_to_int64(self, operand: Operand) -> Any:
        value = self._context.cast(self._builder, operand.value, operand.numba_type, types.int64)
        if operand.numba_type == types.uint64:
            message = "an unsigned integer is negative, or is 2**63 or more"
            self.raise_if(self._compare_integer("<", value, 0), message)
        return value

    def _cast_to_double(self, operand: Operand) -> Any:
        return self._context.cast(self._builder, operand.value, operand.numba_type, types.float64)

    def _compare_integer(self, comparison: str, value: Any, constant: int) -> Any:
        return self._builder.icmp_signed(comparison, value, _INT64(constant))

    def _exceeds_magnitude(self, value: Any, limit: float) -> Any:
        """Return whether `abs(value) >= limit`, or `value` is NaN."""
        magnitude = self._call_intrinsic("fabs", value)
        return self._builder.fcmp_unordered(">=", magnitude, _DOUBLE(limit))

    def _call_intrinsic(self, name: str, *values: Any) -> Any:
        signature = llvm.FunctionType(_DOUBLE, [_DOUBLE] * len(values))
        function = self._builder.module.declare_intrinsic(f"llvm.{name}", [_DOUBLE], signature)
        return self._builder.call(function, values)
