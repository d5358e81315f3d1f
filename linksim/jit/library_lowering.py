"""Run-time checks for the library functions that Numba reimplements with other results."""

import math
import operator
from typing import Any, override

import numpy as np
from numba import types
from numba.core import cgutils, ir

from linksim.jit.guards import Operand
from linksim.jit.lowering import CheckedLowering
from linksim.jit.type_checks import (
    get_called_function,
    get_method_name,
    needs_exponent_check,
    strip_type,
)

# The inclusive range of each parameter of a `Generator` method, in positional order.
_UNRESTRICTED = None
_NONNEGATIVE = (0.0, math.inf)
_POSITIVE = (math.ulp(0.0), math.inf)
_PROBABILITY = (0.0, 1.0)
_POSITIVE_PROBABILITY = (math.ulp(0.0), 1.0)
_LOCATION_AND_SCALE = {"loc": _UNRESTRICTED, "scale": _NONNEGATIVE}
_PARAMETER_RANGES: dict[str, dict[str, tuple[float, float] | None]] = {
    "beta": {"a": _POSITIVE, "b": _POSITIVE},
    "binomial": {"n": _NONNEGATIVE, "p": _PROBABILITY},
    "chisquare": {"df": _POSITIVE},
    "exponential": {"scale": _NONNEGATIVE},
    "f": {"dfnum": _POSITIVE, "dfden": _POSITIVE},
    "gamma": {"shape": _NONNEGATIVE, "scale": _NONNEGATIVE},
    "geometric": {"p": _POSITIVE_PROBABILITY},
    "laplace": _LOCATION_AND_SCALE,
    "logistic": _LOCATION_AND_SCALE,
    "lognormal": {"mean": _UNRESTRICTED, "sigma": _NONNEGATIVE},
    "negative_binomial": {"n": _POSITIVE, "p": _POSITIVE_PROBABILITY},
    "normal": _LOCATION_AND_SCALE,
    "pareto": {"a": _POSITIVE},
    "poisson": {"lam": _NONNEGATIVE},
    "power": {"a": _POSITIVE},
    "rayleigh": {"scale": _NONNEGATIVE},
    "standard_gamma": {"shape": _NONNEGATIVE},
    "standard_t": {"df": _POSITIVE},
    "wald": {"mean": _POSITIVE, "scale": _POSITIVE},
    "weibull": {"a": _NONNEGATIVE},
    "zipf": {"a": (math.nextafter(1.0, 2.0), math.inf)},
}
_STABLE_KINDS = ("stable", "mergesort")
_NAN_ORDER_MESSAGE = "NaN has no sort order; remove it first, or replace it with math.inf"


class LibraryCheckedLowering(CheckedLowering):
    """Also checks sorting, boolean masks, powers of integer arrays and random distributions."""

    @override
    def lower_inst(self, inst: Any) -> None:
        if isinstance(inst, ir.SetItem):
            self._check_masks(inst.target, inst.index)
        super().lower_inst(inst)

    @override
    def lower_expr(self, resty: Any, expr: Any) -> Any:
        if needs_exponent_check(expr, self.fndesc.typemap):
            exponent = self._load_operand(expr.args[1] if expr.op == "call" else expr.rhs)
            message = "a negative power of an integer is not an integer; convert the base to float"
            self._guards.raise_if(self._call_predicate(_has_negative, exponent), message)
        if expr.op == "getitem":
            self._check_masks(expr.value, expr.index)
        if expr.op != "call" or expr.vararg:
            return super().lower_expr(resty, expr)
        function_type = self.typeof(expr.func.name)
        function = get_called_function(function_type)
        method = get_method_name(function_type)
        owner_type = function_type.this if method else None
        if function is sorted or (method == "sort" and isinstance(owner_type, types.List)):
            return self._lower_sort(resty, expr, owner_type)
        if function is np.argsort or (method == "argsort" and isinstance(owner_type, types.Array)):
            return self._lower_argsort(resty, expr, owner_type)
        if function is np.median and expr.args:
            self._check_median(self._load_operand(expr.args[0]))
        elif method and isinstance(owner_type, types.NumPyRandomGeneratorType):
            self._check_distribution(method, expr)
        return super().lower_expr(resty, expr)

    def _lower_sort(self, result_type: Any, call: Any, list_type: Any) -> Any:
        """Lower a `call` of `sorted`, or of the method `sort` of `list_type` if that is not None.

        Numba's sort is unstable, which is observable only with a key.
        """
        names = ("key", "reverse") if list_type else ("iterable", "key", "reverse")
        arguments = self._load_arguments(call, names)
        key = arguments.get("key")
        if key and key.numba_type == types.none:
            key = None
        if key is None:
            result = super().lower_expr(result_type, call)
        elif list_type:
            result = self.context.get_dummy_value()
        else:
            result = self._call_function(_copy_to_list, result_type, arguments["iterable"])
        items = Operand(result, result_type)
        if list_type:
            items = Operand(self.loadvar(call.func.name), list_type)
        if key:
            reverse = arguments.get("reverse", Operand(cgutils.false_bit, types.boolean))
            has_nan = self._call_predicate(_sort_by_key, items, key, reverse)
            self._guards.raise_if(has_nan, _NAN_ORDER_MESSAGE)
        elif _contains_float(items.numba_type):
            self._guards.raise_if(self._call_predicate(_is_unordered, items), _NAN_ORDER_MESSAGE)
        return result

    def _lower_argsort(self, result_type: Any, call: Any, array_type: Any) -> Any:
        """Lower a `call` of `np.argsort`, or of the method of `array_type` if that is not None."""
        result = super().lower_expr(result_type, call)
        kind = dict(call.kws).get("kind")
        if kind and getattr(self.typeof(kind.name), "literal_value", None) in _STABLE_KINDS:
            return result
        if array_type:
            values = Operand(self.loadvar(call.func.name), array_type)
        else:
            values = self._load_arguments(call, ("a",))["a"]
        has_ties = self._call_predicate(_has_ties, values, Operand(result, result_type))
        message = 'the order of equal values in argsort is unspecified; pass kind="stable"'
        self._guards.raise_if(has_ties, message)
        return result

    def _check_median(self, values: Operand) -> None:
        """Check that the argument `values` of `np.median` has no NaN, which Numba would sort."""
        if isinstance(values.numba_type, types.Array) and _contains_float(values.numba_type):
            message = "the median of values that include NaN is NaN; use np.nanmedian"
            self._guards.raise_if(self._call_predicate(_has_nan, values), message)

    def _check_distribution(self, method: str, call: Any) -> None:
        """Check the arguments of a `call` of the `Generator` method `method`, as NumPy does."""
        if method == "uniform":
            arguments = self._load_arguments(call, ("low", "high"))
            low = arguments.get("low", self._create_float(0.0))
            high = arguments.get("high", self._create_float(1.0))
            message = "uniform requires finite arguments with low <= high"
            is_invalid = self._call_predicate(_is_invalid_interval, low, high)
            self._guards.raise_if(is_invalid, message, ValueError)
        ranges = _PARAMETER_RANGES.get(method, {})
        for name, argument in self._load_arguments(call, tuple(ranges)).items():
            if bounds := ranges.get(name):
                message = f"the argument {name} of {method} is out of range or NaN"
                limits = map(self._create_float, bounds)
                is_invalid = self._call_predicate(_is_out_of_range, argument, *limits)
                self._guards.raise_if(is_invalid, message, ValueError)

    def _check_masks(self, array: Any, index: Any) -> None:
        """Check that each boolean mask in the variable `index` matches the shape of `array`."""
        index_type = strip_type(self.typeof(index.name))
        is_tuple = isinstance(index_type, types.BaseTuple)
        item_types = list(index_type) if is_tuple else [index_type]
        if not (self._have_types([array], (types.Array,)) and any(map(_is_mask, item_types))):
            return
        builder = self.builder
        value = self._load_operand(index).value
        items = cgutils.unpack_tuple(builder, value, len(item_types)) if is_tuple else [value]
        shape = self._get_shape(self._load_operand(array))
        axis_counts = list(map(_count_indexed_axes, item_types))
        axis = 0
        for item, item_type, axis_count in zip(items, item_types, axis_counts, strict=True):
            if item_type == types.ellipsis:
                axis += len(shape) - sum(axis_counts)
            elif _is_mask(item_type):
                mask_shape = self._get_shape(Operand(item, item_type))
                for actual, expected in zip(mask_shape, shape[axis:], strict=False):
                    is_mismatch = builder.icmp_signed("!=", actual, expected)
                    message = "a boolean index does not match the shape of the array"
                    self._guards.raise_if(is_mismatch, message, IndexError)
            axis += axis_count

    def _get_shape(self, array: Operand) -> Any:
        structure = self.context.make_array(array.numba_type)(
            self.context, self.builder, array.value
        )
        return cgutils.unpack_tuple(self.builder, structure.shape, array.numba_type.ndim)

    def _load_arguments(self, call: Any, names: tuple[str, ...]) -> dict[str, Operand]:
        """Return the arguments that `call` passes for the leading parameters `names`."""
        variables = dict(zip(names, call.args, strict=False)) | dict(call.kws)
        return {name: self._load_operand(variables[name]) for name in names if name in variables}

    def _call_predicate(self, predicate: Any, *operands: Operand) -> Any:
        return self._call_function(predicate, types.boolean, *operands)

    def _create_float(self, value: float) -> Operand:
        return Operand(self.context.get_constant(types.float64, value), types.float64)


def _is_mask(numba_type: Any) -> bool:
    return isinstance(numba_type, types.Array) and numba_type.dtype == types.boolean


def _count_indexed_axes(index_type: Any) -> int:
    if index_type in (types.none, types.ellipsis):
        return 0
    return index_type.ndim if _is_mask(index_type) else 1


def _contains_float(numba_type: Any) -> bool:
    if isinstance(numba_type, types.BaseTuple):
        return any(map(_contains_float, numba_type))
    if isinstance(numba_type, types.List | types.Array):
        return _contains_float(numba_type.dtype)
    return isinstance(strip_type(numba_type), types.Float)


def _copy_to_list(items: Any) -> Any:
    return list(items)


def _is_unordered(items: Any) -> bool:
    """Return whether `items` has several items, of which one is or contains NaN."""
    has_nan = False
    for item in items:
        has_nan |= operator.ne(item, item)
    return has_nan and len(items) > 1


def _sort_by_key(items: Any, key: Any, reverse: Any) -> bool:
    """Sort `items` stably by `key`, descending if `reverse`. Return whether NaN was compared."""
    sign = -1 if reverse else 1
    pairs = [(key(item), sign * index) for index, item in enumerate(items)]
    pairs.sort(reverse=reverse)
    items[:] = [items[sign * pair[1]] for pair in pairs]
    has_nan = False
    for pair in pairs:
        has_nan |= operator.ne(pair, pair)
    return has_nan and len(items) > 1


def _has_ties(values: Any, order: Any) -> bool:
    """Return whether `values`, which the indices `order` sort, has equal items or several NaN."""
    has_ties = False
    for index in range(1, len(order)):
        previous = values[order[index - 1]]
        has_ties |= previous == values[order[index]] or operator.ne(previous, previous)
    return has_ties


def _has_nan(values: Any) -> Any:
    return np.isnan(values).any()


def _has_negative(values: Any) -> Any:
    return np.any(np.asarray(values < 0))


def _is_out_of_range(value: float, minimum: float, maximum: float) -> bool:
    return not minimum <= value <= maximum


def _is_invalid_interval(low: float, high: float) -> bool:
    return not 0.0 <= high - low < math.inf
