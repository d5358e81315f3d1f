"""Arithmetic and conditions over columns. The text is parsed, and never executed as code."""

import ast
import functools
import operator
import re
from collections.abc import Callable, Collection
from typing import Any

import attrs
import numpy as np
import pandas as pd

from linksim.errors import InputError, format_names
from linksim.io.columns.labels import casefold_name
from linksim.io.columns.numbers import detect_decimal_mark, is_numeric_column, read_numbers
from linksim.io.columns.text import TEXT_DTYPE, encode_categories
from linksim.io.table import Table
from linksim.utils.arrays import Flags, Floats

_MAX_LENGTH = 500
_TOKEN = re.compile(
    r"""(?P<string>'[^']*'|"[^"]*")"""
    r"|`(?P<quoted_name>[^`]*)`"
    r"|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
    r"|(?P<name>[^\W\d]\w*)(?P<call>\s*\()?"
    r"|(?P<equals>(?<![=!<>])=(?!=))"
)
_KEYWORDS = ("and", "or", "not", "in")
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS = {
    "abs": np.abs,
    "ceil": np.ceil,
    "floor": np.floor,
    "min": np.minimum,
    "max": np.maximum,
}
_ALLOWED_NODES = (
    *_ARITHMETIC,
    *_COMPARISONS,
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Load),
    *(ast.And, ast.Or, ast.Not, ast.In, ast.NotIn, ast.List, ast.Tuple),
)
_UNIT_CHANGING_NODES = (ast.Mult, ast.Div, ast.FloorDiv, ast.Pow, ast.Compare)
_SYNTAX_MESSAGE = (
    "may hold only columns, numbers, text in quotes, arithmetic, comparisons, and, or, not, in,"
    f" {format_names(_FUNCTIONS)}; put a header with spaces or symbols in `backticks`"
)


def format_operand_key(key: str, column: str) -> str:
    """Return the key under which a table stores `column`, an operand of the expression `key`."""
    return f"{key} `{column}`"


@attrs.frozen
class Expression:
    """A parsed expression over the columns of a table."""

    tree: ast.expr
    identifiers: dict[str, str]
    """The name in `tree`, such as `c0`, for each header, which need not be a Python identifier."""

    @classmethod
    def parse(cls, text: str) -> Expression:
        """Return the expression in `text`, or raise an InputError if its syntax is unsupported."""
        if len(text) > _MAX_LENGTH:
            raise InputError(f"exceeds the limit of {_MAX_LENGTH} characters")
        identifiers: dict[str, str] = {}
        single_line = " ".join(text.splitlines())
        source = _TOKEN.sub(lambda token: _translate_token(token, identifiers), single_line)
        try:
            tree = ast.parse(source.strip(), mode="eval").body
        except SyntaxError, ValueError:
            raise InputError(_SYNTAX_MESSAGE) from None
        if not all(_is_allowed(node, identifiers.values()) for node in ast.walk(tree)):
            raise InputError(_SYNTAX_MESSAGE)
        if not identifiers:
            raise InputError("names no column")
        return cls(tree, identifiers)

    @property
    def columns(self) -> list[str]:
        """The headers of the operands."""
        return list(self.identifiers)

    @property
    def preserves_unit(self) -> bool:
        """Whether the value has the unit of the operands, as in `a + b` but not in `a / 60`."""
        return not any(isinstance(node, _UNIT_CHANGING_NODES) for node in ast.walk(self.tree))

    def split_conditions(self) -> list[Expression]:
        """Return the operands of `a and b`, so that `b` can skip the rows that `a` excludes."""
        if isinstance(self.tree, ast.BoolOp) and isinstance(self.tree.op, ast.And):
            return [attrs.evolve(self, tree=operand) for operand in self.tree.values]
        return [self]

    def evaluate_condition(self, table: Table, key: str, decimal: str | None) -> Flags:
        """Return a mask of the rows of `table` that satisfy this expression.

        `key` is the expression's key, and `decimal` is the decimal mark, if known.
        """
        return _Evaluator(self, table, key, decimal).evaluate_condition(self.tree)

    def evaluate_numbers(self, table: Table, key: str, decimal: str | None) -> Floats:
        """Return the value for each row of `table`: NaN from a blank, and infinity if undefined.

        `key` is the expression's key, and `decimal` is the decimal mark, if known.
        """
        evaluator = _Evaluator(self, table, key, decimal)
        values = evaluator.evaluate_numbers(self.tree)
        return np.where(np.isnan(values) & ~evaluator.has_blank, np.inf, values)


def _translate_token(token: re.Match[str], identifiers: dict[str, str]) -> str:
    """Return `token` as Python source. A new column name is added to `identifiers`."""
    if token["string"]:
        return repr(token["string"][1:-1])
    if token["number"]:
        return f"{float(token['number'])!r} "
    if token["equals"]:
        return "=="
    word = (token["name"] or "").lower()
    if word in _KEYWORDS or (word in _FUNCTIONS and token["call"]):
        return token[0].lower()
    if word in ("true", "false"):
        return repr(word)
    header = token["name"] or token["quoted_name"]
    return identifiers.setdefault(header, f"c{len(identifiers)}") + (token["call"] or "")


def _is_allowed(node: ast.AST, identifiers: Collection[str]) -> bool:
    match node:
        case ast.Call(ast.Name(name), arguments):
            return name in _FUNCTIONS and len(arguments) == _FUNCTIONS[name].nin
        case ast.Name(name):
            return name in identifiers or name in _FUNCTIONS
        case ast.Constant(value):
            return isinstance(value, float | str)
    return isinstance(node, _ALLOWED_NODES)


def _is_string(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


class _Evaluator:
    """Evaluates the nodes of an expression for all rows of a table at once."""

    def __init__(self, expression: Expression, table: Table, key: str, decimal: str | None) -> None:
        self._table = table
        self._decimal = decimal
        self._column_keys = {
            identifier: format_operand_key(key, header)
            for header, identifier in expression.identifiers.items()
        }
        self._numeric_columns: dict[str, Floats] = {}
        self._row_count = len(table.row_numbers)
        self.has_blank = np.zeros(self._row_count, bool)

    @np.errstate(all="ignore")
    def evaluate_numbers(self, node: ast.expr) -> Any:
        """Return the value of `node` for each row. A condition counts as 0 or 1."""
        match node:
            case ast.Constant(float() as value):
                return np.full(self._row_count, value)
            case ast.Name(name):
                return self._read_column(self._column_keys[name])
            case ast.BinOp(left, op, right):
                function = _ARITHMETIC[type(op)]
                return function(self.evaluate_numbers(left), self.evaluate_numbers(right))
            case ast.UnaryOp(ast.USub() | ast.UAdd() as op, operand):
                return _ARITHMETIC[type(op)](self.evaluate_numbers(operand))
            case ast.Call(ast.Name(name), arguments):
                return _FUNCTIONS[name](*map(self.evaluate_numbers, arguments))
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp():
                return self.evaluate_condition(node).astype(float)
        raise InputError(f"needs a number, but has {ast.unparse(node):.40}")

    def evaluate_condition(self, node: ast.expr) -> Flags:
        """Return a mask of the rows for which `node` is true."""
        match node:
            case ast.BoolOp(op, operands):
                combine = np.logical_and if isinstance(op, ast.And) else np.logical_or
                return functools.reduce(combine, map(self.evaluate_condition, operands))
            case ast.UnaryOp(ast.Not(), operand):
                return ~self.evaluate_condition(operand)
            case ast.Compare(left, ops, comparators):
                masks = map(
                    self._compare_operands, [left, *comparators], ops, comparators, strict=False
                )
                return functools.reduce(np.logical_and, masks)
        raise InputError("needs a comparison, such as status == 'done' or gpus > 0")

    def _read_column(self, key: str) -> Floats:
        if key not in self._numeric_columns:
            decimal = self._decimal or detect_decimal_mark(self._table, [key])
            self._numeric_columns[key] = read_numbers(self._table, key, decimal)
            self.has_blank |= np.isnan(self._numeric_columns[key])
        return self._numeric_columns[key]

    def _compare_operands(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Flags:
        if isinstance(op, ast.In):
            return self._test_membership(left, right)
        if isinstance(op, ast.NotIn):
            return ~self._test_membership(left, right)
        compare = _COMPARISONS[type(op)]
        has_string = _is_string(left) or _is_string(right)
        if isinstance(op, ast.Eq | ast.NotEq):
            if has_string or (self._is_text_column(left) and self._is_text_column(right)):
                mask = compare(self._evaluate_text(left), self._evaluate_text(right))
                return np.broadcast_to(mask, self._row_count)
        elif has_string:
            raise InputError("can compare text only by == or !=; for dates use from and until")
        return np.asarray(compare(self.evaluate_numbers(left), self.evaluate_numbers(right)))

    def _test_membership(self, node: ast.expr, container: ast.expr) -> Flags:
        items = container.elts if isinstance(container, ast.List | ast.Tuple) else [container]
        is_member = np.zeros(self._row_count, bool)
        for item in items:
            is_member |= self._compare_operands(node, ast.Eq(), item)
        return is_member

    def _is_text_column(self, node: ast.expr) -> bool:
        if not isinstance(node, ast.Name):
            return False
        return not is_numeric_column(self._table, self._column_keys[node.id])

    def _evaluate_text(self, node: ast.expr) -> Any:
        """Return the column or string `node` in case-folded form, with '' for a blank."""
        if isinstance(node, ast.Name):
            cells = self._table.cells[self._column_keys[node.id]]
            texts, codes = encode_categories(cells.astype(TEXT_DTYPE))
            return pd.array([*map(casefold_name, texts)], TEXT_DTYPE).take(codes)
        if not _is_string(node):
            raise InputError("compares text with a number")
        return casefold_name(ast.literal_eval(node).strip())
