"""The Numba compiler pipeline for users' functions."""

import dis
import enum
from collections.abc import Callable
from types import CodeType
from typing import Any, override

import numba
import numpy as np
from numba import extending, types
from numba.core import compiler, errors, ir, ir_utils, typed_passes, untyped_passes
from numba.core.compiler_machinery import FunctionPass, register_pass

from linksim.jit.guards import Guards, Operand
from linksim.jit.library_lowering import LibraryCheckedLowering
from linksim.jit.lowering import InterruptibleLowering
from linksim.jit.type_checks import (
    check_typed_function,
    check_untyped_function,
    find_narrow_result_types,
    is_sequence_field,
    iterate_statements,
    needs_exponent_check,
    strip_type,
)


class Semantics(enum.Enum):
    """How a function is compiled. It is stored as the function's attribute `semantics`."""

    BUILT_IN = enum.auto()
    """Part of linksim, whose tests compare the engines: no checks are added."""
    NUMBA = enum.auto()
    """A user's `numba.njit` function, which has Numba's arithmetic on every engine."""
    PYTHON = enum.auto()
    """Any other function: it returns Python's result or raises."""


class CheckingCompiler(compiler.Compiler):
    """Adds the passes that a function's `Semantics` require to Numba's pipeline."""

    @override
    def define_pipelines(self) -> list[Any]:
        [manager] = super().define_pipelines()
        semantics = self.state.func_id.func.semantics
        if semantics is Semantics.BUILT_IN:
            return [manager]
        replacements: dict[type, type] = {typed_passes.NativeLowering: _InterruptibleLoweringPass}
        if semantics is Semantics.PYTHON:
            replacements[typed_passes.NativeLowering] = _CheckedLoweringPass
            replacements[typed_passes.NopythonRewrites] = _FuseArrayExpressions
            manager.add_pass_after(_CheckUnboundLocals, untyped_passes.IRProcessing)
            manager.add_pass_after(_PrepareUntypedFunction, untyped_passes.InlineClosureLikes)
            manager.add_pass_after(_CheckUnboundCells, untyped_passes.InlineClosureLikes)
            manager.add_pass_after(_CheckNestedFunctions, untyped_passes.MakeFunctionToJitFunction)
            manager.add_pass_after(_CheckTypes, typed_passes.NopythonTypeInference)
        manager.passes = [
            (replacements.get(pass_class, pass_class), description)
            for pass_class, description in manager.passes
        ]
        manager.finalize()
        return [manager]


class _Pass(FunctionPass):
    def __init__(self) -> None:  # abstract in Numba's base class
        super().__init__()


@register_pass(mutates_CFG=False, analysis_only=False)
class _CheckUnboundLocals(_Pass):
    """Tracks whether each possibly unbound variable is assigned. Numba would read it as zero."""

    _name = "linksim_check_unbound_locals"

    def find_names(self, code: CodeType) -> list[str]:
        """Return the names of the variables of `code` to track."""
        return sorted({name for name, _ in _find_reads(code, "LOAD_FAST_CHECK")})

    def run_pass(self, state: Any) -> bool:
        names = self.find_names(state.func_id.code)
        if not names:
            return False
        # A comprehension saves the outer variable of the same name, bound or not.
        saves = _find_reads(state.func_id.code, "LOAD_FAST_AND_CLEAR")
        blocks = state.func_ir.blocks
        entry = blocks[min(blocks)]
        flags = {name: entry.scope.redefine(f"$is_bound_{name}", entry.loc) for name in names}
        for block in blocks.values():
            body = []
            for statement in block.body:
                location = statement.loc
                for name in _get_read_names(statement):
                    if name in flags and (name, location.line) not in saves:
                        function = _assign_global(_check_bound, block.scope, location)
                        call = ir.Expr.call(function.target, [flags[name]], (), location)
                        result = block.scope.make_temp(location)
                        body += [function, ir.Assign(call, result, location)]
                body.append(statement)
                if isinstance(statement, ir.Assign) and statement.target.unversioned_name in flags:
                    flag = flags[statement.target.unversioned_name]
                    body.append(ir.Assign(ir.Const(True, location), flag, location))
            block.body = body
        for flag in flags.values():
            entry.prepend(ir.Assign(ir.Const(False, entry.loc), flag, entry.loc))
        state.func_ir._definitions = ir_utils.build_definitions(blocks)
        return True


@register_pass(mutates_CFG=False, analysis_only=False)
class _CheckUnboundCells(_CheckUnboundLocals):
    """Tracks the variables that nested functions capture, after those functions are inlined."""

    _name = "linksim_check_unbound_cells"

    @override
    def find_names(self, code: CodeType) -> list[str]:
        _reject_unbound_nested_locals(code)
        return sorted(code.co_cellvars)


@register_pass(mutates_CFG=False, analysis_only=False)
class _PrepareUntypedFunction(_Pass):
    """Rejects unsupported constructs, and replaces conversions that Numba skips."""

    _name = "linksim_prepare_untyped_function"

    def run_pass(self, state: Any) -> bool:
        function_ir = state.func_ir
        check_untyped_function(function_ir)
        function_ir._definitions = ir_utils.build_definitions(function_ir.blocks)
        for block in function_ir.blocks.values():
            for call in list(block.find_exprs("call")):
                if len(call.args) == 1 and not call.kws:
                    function = _resolve_global(function_ir, call.func)
                    if function is int or function is np.asarray:
                        replacement = _convert_to_int if function is int else _convert_to_array
                        assignment = _assign_global(replacement, block.scope, call.loc)
                        block.prepend(assignment)
                        call.func = assignment.target
        function_ir._definitions = ir_utils.build_definitions(function_ir.blocks)
        return True


@register_pass(mutates_CFG=False, analysis_only=False)
class _CheckNestedFunctions(_Pass):
    """Applies this pipeline to the nested functions that are not inlined, such as a sort key."""

    _name = "linksim_check_nested_functions"

    def run_pass(self, state: Any) -> bool:
        for statement in iterate_statements(state.func_ir):
            source = statement.value if isinstance(statement, ir.Assign) else None
            if not (isinstance(source, ir.Global) and extending.is_jitted(source.value)):
                continue
            function = source.value.py_func
            if not hasattr(function, "semantics"):
                function.semantics = Semantics.PYTHON
                source.value = numba.njit(
                    function, boundscheck=True, pipeline_class=CheckingCompiler
                )
        return True


@register_pass(mutates_CFG=False, analysis_only=True)
class _CheckTypes(_Pass):
    _name = "linksim_check_types"

    def run_pass(self, state: Any) -> bool:
        check_typed_function(state.func_ir, state.typemap)
        # The callers of this function are checked later, and read this attribute.
        result_types = vars(state.func_id.func).setdefault("narrow_result_types", set())
        result_types |= find_narrow_result_types(state.func_ir, state.typemap)
        return False


@register_pass(mutates_CFG=True, analysis_only=False)
class _FuseArrayExpressions(typed_passes.NopythonRewrites):
    """Skips a function with an exponent to check, which a fused expression would hide."""

    _name = "linksim_fuse_array_expressions"

    @override
    def run_pass(self, state: Any) -> bool:
        blocks = state.func_ir.blocks.values()
        expressions = (expression for block in blocks for expression in block.find_exprs())
        if any(needs_exponent_check(expression, state.typemap) for expression in expressions):
            return False
        return bool(super().run_pass(state))


@register_pass(mutates_CFG=True, analysis_only=False)
class _InterruptibleLoweringPass(typed_passes.NativeLowering):
    _name = "linksim_interruptible_lowering"
    lowering_class = InterruptibleLowering


@register_pass(mutates_CFG=True, analysis_only=False)
class _CheckedLoweringPass(typed_passes.NativeLowering):
    _name = "linksim_checked_lowering"
    lowering_class = LibraryCheckedLowering


def _find_reads(code: CodeType, opname: str) -> set[tuple[str, int | None]]:
    """Return the variable name and line of each instruction `opname` in `code`."""
    instructions = dis.get_instructions(code)
    return {(item.argval, item.line_number) for item in instructions if item.opname == opname}


def _reject_unbound_nested_locals(code: CodeType) -> None:
    """Raise if a function nested in `code` can read one of its own variables while unbound."""
    for nested_code in code.co_consts:
        if isinstance(nested_code, CodeType):
            if reads := _find_reads(nested_code, "LOAD_FAST_CHECK"):
                name, line = min(reads)
                message = f"{name} can be unbound; assign it at the start of {nested_code.co_name}"
                raise errors.TypingError(message, loc=ir.Loc(code.co_filename, line))
            _reject_unbound_nested_locals(nested_code)


def _get_read_names(statement: Any) -> list[str]:
    """Return the source names of the variables that the IR `statement` reads."""
    if not isinstance(statement, ir.Assign):
        variables = statement.list_vars()
    elif isinstance(statement.value, ir.Expr):
        variables = statement.value.list_vars()
    else:
        variables = [statement.value] if isinstance(statement.value, ir.Var) else []
    return [variable.unversioned_name for variable in variables]


def _resolve_global(function_ir: Any, variable: Any) -> Any:
    """Return the value of `variable` if it is a global or an attribute of one, or else None."""
    definition = ir_utils.guard(ir_utils.get_definition, function_ir, variable)
    if isinstance(definition, ir.Expr) and definition.op == "getattr":
        return getattr(_resolve_global(function_ir, definition.value), definition.attr, None)
    return definition.value if isinstance(definition, ir.Global | ir.FreeVar) else None


def _assign_global(value: Any, scope: Any, location: Any) -> Any:
    """Return an IR statement at `location` that assigns `value` to a new variable of `scope`."""
    variable = scope.make_temp(location)
    return ir.Assign(ir.Global(value.__name__, value, location), variable, location)


@extending.intrinsic
def _check_bound(_: Any, flag_type: Any) -> tuple[Any, Callable[..., Any]]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        message = "a local variable is read before it is assigned"
        Guards(context, builder).raise_if(builder.not_(arguments[0]), message, UnboundLocalError)
        return context.get_dummy_value()

    return types.none(types.boolean), generate


@extending.intrinsic
def _convert_to_int(_: Any, value_type: Any) -> tuple[Any, Callable[..., Any]] | None:
    """`int(value)`. Numba's own keeps a narrow integer type, and accepts NaN."""
    value_type = strip_type(value_type)
    if not isinstance(
        value_type, types.Boolean | types.Integer | types.Float | types.IntEnumMember
    ):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operand = Operand(arguments[0], value_type)
        Guards(context, builder).check_range(
            operand, types.int64, "it is NaN, infinite or too large"
        )
        return context.cast(builder, *operand, types.int64)

    return types.int64(value_type), generate


def _convert_to_array(items: Any) -> Any:
    """`np.asarray(items)`. Numba's own would return a list field itself, and not a copy."""
    return np.asarray(items)


@extending.overload(_convert_to_array)
def _select_array_conversion(items: Any) -> Callable[..., Any]:
    def copy_sequence(items: Any) -> Any:
        return _remove_sequence_marker(items.copy())

    return copy_sequence if is_sequence_field(items) else _convert_to_array


@extending.intrinsic
def _remove_sequence_marker(_: Any, sequence_type: Any) -> tuple[Any, Callable[..., Any]]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        context.nrt.incref(builder, sequence_type, arguments[0])
        return arguments[0]

    return types.Array(sequence_type.dtype, sequence_type.ndim, "C")(sequence_type), generate
