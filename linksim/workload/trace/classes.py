"""Reads a trace's column of class names."""

import difflib
import math
import string
from collections.abc import Collection

import numpy as np

from linksim.api.metrics import TOTAL
from linksim.errors import InputError
from linksim.io.columns.labels import casefold_name, read_raw_labels
from linksim.io.table import Table
from linksim.utils.arrays import Integers
from linksim.workload.trace.config import MAX_CLASSES

_DEFAULT_CLASS = "requests"
_MIN_TYPO_SIMILARITY = 0.8


def read_classes(table: Table, declared_names: Collection[str]) -> tuple[tuple[str, ...], Integers]:
    """Return the class names, and the class index of each row of `table`.

    The scenario's `declared_names` come first, and then the log's other classes in sorted order.
    """
    if "class" not in table.cells:
        if len(declared_names) > 1:
            raise InputError("is missing; name the column that holds each row's class", key="class")
        names = tuple(declared_names) or (_DEFAULT_CLASS,)
        return names, np.zeros(len(table.row_numbers), np.uint16)
    spellings, codes = read_raw_labels(table, "class", "a class")
    if len(spellings) + len(declared_names) > MAX_CLASSES:
        raise InputError(
            f"column {table.headers['class']!r} has {len(spellings):,} different values;"
            f" the limit is {MAX_CLASSES:,} classes",
            key="class",
        )
    logged_names = _merge_spellings(spellings, codes, declared_names)
    if TOTAL in logged_names:
        row_index = int((codes == logged_names.index(TOTAL)).argmax())
        table.raise_row_error("class", row_index, "is the name reserved for the total")
    undeclared_names = sorted(set(logged_names) - set(declared_names), key=_get_sort_key)
    _check_typos(set(declared_names) - set(logged_names), undeclared_names, table.file)
    names = (*declared_names, *undeclared_names)
    indices = {name: index for index, name in enumerate(names)}
    return names, np.array([indices[name] for name in logged_names], np.uint16)[codes]


def _merge_spellings(
    spellings: list[str], codes: Integers, declared_names: Collection[str]
) -> list[str]:
    """Return the class name for each of `spellings`, which the rows use as in `codes`.

    Spellings that differ only in letter case are one class, unless both are in `declared_names`.
    That class has the declared spelling, or else the most frequent one.
    """
    canonical_names = {casefold_name(name): name for name in declared_names}
    for code in np.argsort(-np.bincount(codes), kind="stable"):
        canonical_names.setdefault(casefold_name(spellings[code]), spellings[code])
    return [
        spelling if spelling in declared_names else canonical_names[casefold_name(spelling)]
        for spelling in spellings
    ]


def _check_typos(unused_names: set[str], undeclared_names: list[str], file: str) -> None:
    """Raise `InputError` if one of `unused_names` resembles one of `undeclared_names` in `file`.

    The size and reward of a misspelt class would silently apply to no row.
    """
    for name in sorted(unused_names):
        for match in difflib.get_close_matches(name, undeclared_names, cutoff=_MIN_TYPO_SIMILARITY):
            if match.rstrip(string.digits) != name.rstrip(string.digits):
                raise InputError(
                    f"{file} has no class {name!r}; did you mean {match!r}? If not, declare both",
                    key="class",
                )


def _get_sort_key(name: str) -> tuple[float, str]:
    """Return a key that sorts a numeric `name` by value, before all other names."""
    return int(name) if name.isdecimal() else math.inf, name
