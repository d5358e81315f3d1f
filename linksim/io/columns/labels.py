"""Reads a column of labels, and finds columns by their default names."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from linksim.errors import InputError
from linksim.io.table import SPREADSHEET_ERROR, Table, format_cell, is_text
from linksim.utils.arrays import Integers


def casefold_name(name: str) -> str:
    """Return `name` in a form that ignores letter case and Unicode normalization."""
    return unicodedata.normalize("NFD", name).casefold()


def read_raw_labels(table: Table, key: str, description: str) -> tuple[list[str], Integers]:
    """Return the distinct labels in column `key` of `table`, and each row's index into them.

    Labels are in order of appearance. `description`, such as "a class", is for error messages.
    """
    codes, distinct_cells = pd.factorize(table.cells[key])
    table.reject_rows(key, codes < 0, f"is not {description}")
    if is_text(table.cells[key]):
        is_error = np.asarray(distinct_cells.str.contains(SPREADSHEET_ERROR), bool)
        if is_error.any():
            table.reject_rows(key, is_error[codes], f"is a spreadsheet error, not {description}")
    return list(map(format_cell, np.asarray(distinct_cells, object).tolist())), codes


def read_labels(table: Table, key: str, description: str) -> tuple[list[str], Integers]:
    """Return `read_raw_labels(table, key, description)`, merging labels that differ in case.

    A merged label keeps its first spelling.
    """
    spellings, codes = read_raw_labels(table, key, description)
    merged_codes, folded_labels = pd.factorize(np.array([*map(casefold_name, spellings)], object))
    if len(folded_labels) == len(spellings):
        return spellings, codes
    _, first_indices = np.unique(merged_codes, return_index=True)
    return [spellings[index] for index in first_indices], merged_codes[codes]


def check_distinct_labels(labels: Iterable[str]) -> None:
    """Raise an InputError if two `labels` are equal after case folding."""
    first_spellings: dict[str, str] = {}
    for label in labels:
        key = casefold_name(label)
        if key in first_spellings:
            raise InputError(
                f"{first_spellings[key]!r} and {label!r} are one name,"
                " because letter case is ignored; rename one"
            )
        first_spellings[key] = label


def check_similar_labels(table: Table, key: str, labels: Sequence[str], codes: Integers) -> None:
    """Raise an InputError if two `labels` differ only in punctuation or spacing.

    `labels` and `codes` are the result of `read_labels` for column `key` of `table`.
    """
    texts = pc.utf8_lower(pc.utf8_normalize(pa.array(labels, pa.large_string()), "NFKC"))
    texts = pc.replace_substring_regex(texts, r"[\pP\pZ\pC]+", " ")
    # Between digits a separator is significant: lot 1.11 is not lot 11.1.
    texts = pc.replace_substring_regex(texts, r"(\D) ", r"\1")
    texts = pc.replace_substring_regex(texts, r"^ | (\D|$)", r"\1")
    groups = pc.dictionary_encode(texts).indices.to_numpy()
    # Groups are numbered in order of appearance, so the first repeat breaks the sequence.
    is_repeat = groups != np.arange(len(groups))
    if is_repeat.any():
        repeat_code = int(is_repeat.argmax())
        first_code = int(groups[repeat_code])
        first_row = table.row_numbers[(codes == first_code).argmax()]
        message = (
            f"differs only in punctuation or spacing from {labels[first_code]!r:.60} in row"
            f" {first_row}; use one spelling, or set check_names = false if they are distinct"
        )
        table.raise_row_error(key, int((codes == repeat_code).argmax()), message)


def find_default_columns(
    headers: Sequence[str], default_names: Mapping[str, str]
) -> dict[str, str]:
    """Return the one of `headers` that has each key's first matching default name, by key.

    `default_names` has space-separated names for each key, in lower case. The comparison ignores
    a header's letter case, spaces and punctuation.
    """
    headers_by_name = {
        "".join(filter(str.isalnum, header)).casefold(): header for header in headers
    }
    columns: dict[str, str] = {}
    for key, names in default_names.items():
        for name in names.split():
            if name in headers_by_name:
                columns.setdefault(key, headers_by_name[name])
    return columns
