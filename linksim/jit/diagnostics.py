"""Translates Numba's errors into messages that name a line of the controller's source."""

import linecache
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba import types
from numba.core import errors, ir

from linksim.errors import CompiledLimitError, PluginError
from linksim.jit.pipeline import CheckingCompiler
from linksim.jit.struct_type import ControllerStructType
from linksim.jit.type_checks import get_width, strip_type

_HINTS = {
    "global name 'super'|LOAD_SUPER": "super() does not compile; write Parent.method(self, ...).",
    "attribute '(append|extend|pop|clear)' of type list": (
        "A list field keeps its length in compiled code; size it in prepare, and fill it by index."
    ),
    r"cannot store|Cannot cast.*Tuple": "A tuple field cannot be replaced; use a list or an array.",
}
_MAX_SUMMARY_LENGTH = 400
_NUMERIC_HOOKS = ("decide", "select_slot", "rank", "allocate", "reaward", "pay")


class CompileErrorCollector:
    """Provides a `pipeline` that checks the functions of `cls`, and keeps the innermost error."""

    def __init__(self, cls: type) -> None:
        self._cls = cls
        self._first_error: str | None = None
        collector = self

        class Pipeline(CheckingCompiler):
            def compile_extra(self, function: Any) -> Any:
                try:
                    result = super().compile_extra(function)
                    _check_lossless_assignments(result)
                    _check_return_type(cls, function, result)
                except Exception as error:
                    collector._first_error = collector._first_error or _format_error(
                        function, error
                    )
                    raise
                return result

        self.pipeline = Pipeline

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Raise a compile error in the block as a `PluginError` that names the source line."""
        try:
            yield
        except Exception as error:
            message = self._first_error or _summarize_error(error)
            raise PluginError(
                f"{self._cls.__name__} does not compile. {message}\n"
                "Fix that, or remove @linksim.compiled to run it as plain Python."
            ) from None


def _check_lossless_assignments(result: Any) -> None:
    """Raise if an assignment in `result` would silently truncate, as in `self.count += 0.5`."""
    typemap = result.type_annotation.typemap
    for block in result.type_annotation.blocks.values():
        for statement in block.find_insts(ir.SetAttr):
            target_type = typemap[statement.target.name]
            if isinstance(target_type, ControllerStructType):
                field = target_type.fields[statement.attr]
                value = typemap[statement.value.name]
                if get_width(value) > get_width(field) >= 0:
                    raise errors.TypingError(
                        f"self.{statement.attr} is of type {field}, so it cannot hold this {value};"
                        " annotate the field with the wider type, such as float",
                        loc=statement.loc,
                    )
        for statement in block.find_insts((ir.SetItem, ir.StaticSetItem)):
            item = getattr(typemap[statement.target.name], "dtype", None)
            value = typemap[statement.value.name]
            if get_width(value) > get_width(item) >= 0:
                raise errors.TypingError(
                    f"the items are of type {item}, so they cannot hold this {value};"
                    " fill the list or array with floats, such as 0.0, or convert the value",
                    loc=statement.loc,
                )


def _check_return_type(cls: type, function: Any, result: Any) -> None:
    """Raise if `function` is a hook of `cls` whose `result` contradicts its base's annotation."""
    hooks = [
        vars(base)[function.__name__] for base in cls.__mro__ if function.__name__ in vars(base)
    ]
    is_hook = len(hooks) > 1 and getattr(hooks[0], "__code__", None) is function.__code__
    return_type = result.signature.return_type
    declared_type = getattr(hooks[-1], "__annotations__", {}).get("return") if is_hook else None
    if declared_type is bool and not isinstance(return_type, types.Boolean):
        raise errors.TypingError(
            f"{function.__name__} must return a boolean, True or False, on every path;"
            f" it returns {types.unliteral(return_type)}"
        )
    if declared_type not in (None, bool) and function.__name__ in _NUMERIC_HOOKS:
        _reject_boolean_returns(function.__name__, result.type_annotation)


def _reject_boolean_returns(hook: str, typed_function: Any) -> None:
    """Raise if any path of `typed_function` returns booleans, which Numba would cast to numbers."""
    blocks = typed_function.blocks.values()
    assignments = [statement for block in blocks for statement in block.find_insts(ir.Assign)]
    pending = [
        statement.value.name for block in blocks for statement in block.find_insts(ir.Return)
    ]
    visited = set(pending)
    while pending:
        name = pending.pop()
        for statement in (statement for statement in assignments if statement.target.name == name):
            is_cast = isinstance(statement.value, ir.Expr) and statement.value.op == "cast"
            source = statement.value.value if is_cast else statement.value
            if not isinstance(source, ir.Var) or source.name in visited:
                continue
            source_type = strip_type(typed_function.typemap[source.name])
            if isinstance(getattr(source_type, "dtype", source_type), types.Boolean):
                message = f"{hook} must return numbers, but it can return a boolean"
                raise errors.TypingError(message, loc=statement.loc)
            visited.add(source.name)
            pending.append(source.name)


def _format_error(function: Any, error: Exception) -> str:
    """Return the source line of `function` that `error` refers to, and a summary of `error`."""
    file = function.__code__.co_filename
    line = function.__code__.co_firstlineno
    # A range, so that it includes the lines of nested functions.
    lines = range(line, max(number or line for _, _, number in function.__code__.co_lines()) + 1)
    name = re.escape(file.replace("\\", "/").rpartition("/")[2])
    for match in re.finditer(rf'{name}(?:", line | \()(\d+)', str(error)):
        if int(match[1]) in lines:
            line = int(match[1])
            break
    linecache.checkcache(file)
    source = linecache.getline(file, line).strip()
    location = f'File "{file}", line {line}, in {function.__name__}'
    return f"{location}:\n    {source}\n{_summarize_error(error)}"


def _summarize_error(error: Exception) -> str:
    """Return a hint for Numba's `error`, or its first paragraph without compiler internals."""
    text = re.sub(r"\x1b\[[0-9;]*m|Failed in nopython mode pipeline.*\n", "", str(error))
    text = re.split(r'\n\s*(?:There are \d|File "|During:)', text)[0]
    text = re.sub(r"Function\(<[\w -]*function (\w+).*?>\)", r"\1", text)
    text = text.replace("readonly unaligned array", "tuple or shared list")
    text = text.replace("unaligned array", "list")  # see `create_sequence_type`
    hint = next((hint for pattern, hint in _HINTS.items() if re.search(pattern, text)), None)
    return hint or " ".join(text.split())[:_MAX_SUMMARY_LENGTH]


class CompiledRunError(PluginError):
    """An `error` raised by the machine code of `controller`, which has no traceback."""

    def __init__(self, controller: object, error: Exception) -> None:
        cls = type(controller)
        self.is_limit = isinstance(error, CompiledLimitError)
        """True if Python would not raise this error."""
        if self.is_limit:
            super().__init__(
                f"compiled code of {cls.__name__} cannot compute Python's result: {error}.\n"
                "Change that line, or remove @linksim.compiled to run it as plain Python."
            )
            return
        codes = [getattr(member, "__code__", None) for member in vars(cls).values()]
        files = [
            code.co_filename for code in codes if code and not code.co_filename.startswith("<")
        ]
        super().__init__(
            f"compiled code of {cls.__name__} ({files[0] if files else cls.__module__})"
            f' failed: {type(error).__name__}: {error}. Set run.engine = "python" for a traceback.'
        )
