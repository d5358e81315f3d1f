"""Detects totals rows, which would otherwise count as one more bid, interval or request."""

from typing import Any

import numpy as np
import pandas as pd

from linksim.io.columns.numbers import TOTALS_ROW_MESSAGE, is_numeric_column, read_numbers_or_nan
from linksim.io.columns.text import search_cells
from linksim.io.headers import ROW_LABEL_KEY
from linksim.io.table import Table, is_text
from linksim.utils.arrays import Flags, Floats

_SUM_WORDS = (
    r"(?:(?:grand|sub|overall)[ -]?)?totals?|sum|summe|gesamt(?:summe|ergebnis)?|zwischensumme"
    r"|totaal|totalt|total[ea]s?|suma|somme|итого|合计|合計|总计"
)
_STATISTIC_WORDS = "average|avg|mean|median|overall"
SUM_LABEL = rf"(?i)[\s*=_(-]*(?:{_SUM_WORDS})[\s*=_):.-]*"
"""Matches a whole cell such as `Total:`."""
SUMMARY_LABEL = rf"(?i)[\s*=_(-]*(?:{_SUM_WORDS}|{_STATISTIC_WORDS})[\s*=_):.-]*"
"""Also matches a whole cell such as `Average`."""
_POSSIBLE_LABEL = rf"(?i)(?:^|[\s*=_(-])(?:{_SUM_WORDS}|{_STATISTIC_WORDS}|all)(?:$|[\s*=_(),:.-])"
_LABEL_KEYS = (
    "class",
    "customer",
    "priority",
    "skill",
    "supplier",
    "period",
    "track",
    ROW_LABEL_KEY,
)
_SAMPLE_ROW_COUNT = 2000
_SUM_TOLERANCE = 1e-3
# Subtotals and a grand total together count each row twice.
_SUM_MULTIPLES = (1, 2)
_MIN_MEAN_RATIO = 1.1


def check_totals_rows(table: Table, decimal: str | None) -> None:
    """Reject the rows of `table` that are labelled as totals and also behave as totals.

    A label alone is not evidence, since a class can be named `Total loss` or `Average`. The rows
    must end the table, or add up to the other rows in a column read with the `decimal` mark.
    """
    if not table.check_totals:
        return
    for key in _LABEL_KEYS:
        if key not in table.cells or not is_text(table.cells[key]):
            continue
        cells = table.cells[key]
        # Subtotals recur throughout a table and a grand total is at one end, so a sample suffices.
        samples = (cells.head(_SAMPLE_ROW_COUNT), cells.tail(_SAMPLE_ROW_COUNT))
        if not any(search_cells(sample, _POSSIBLE_LABEL).any() for sample in samples):
            continue
        is_labelled = search_cells(cells, _POSSIBLE_LABEL)
        if is_labelled.all():
            continue
        table.reject_rows(key, _find_footer_rows(cells), TOTALS_ROW_MESSAGE)
        is_exact = cells.str.fullmatch(SUM_LABEL).to_numpy(bool, na_value=False)
        for candidates in (is_labelled, is_exact):
            if _has_matching_sum(table, candidates, decimal):
                table.reject_rows(key, candidates, TOTALS_ROW_MESSAGE)


def _find_footer_rows(cells: pd.Series[Any]) -> Flags:
    """Return the final rows whose label in `cells` is a summary word that no other row has."""
    is_summary = cells.str.fullmatch(SUMMARY_LABEL).to_numpy(bool, na_value=False)
    is_unique = ~cells.duplicated(keep=False).to_numpy(bool)
    return np.logical_and.accumulate((is_summary & is_unique)[::-1])[::-1]


def _has_matching_sum(table: Table, candidates: Flags, decimal: str | None) -> bool:
    """Return True if the `candidates` rows add up to the other rows in any numeric column."""
    if not 0 < candidates.sum() <= (~candidates).sum():
        return False
    numeric_keys = [key for key in table.cells.columns if key not in _LABEL_KEYS]
    return any(
        _is_sum(read_numbers_or_nan(table.cells[key], mark), candidates)
        for key in numeric_keys
        if is_numeric_column(table, key)
        for mark in decimal or ".,"
    )


def _is_sum(values: Floats, candidates: Flags) -> bool:
    """Return True if the `values` in the mask `candidates` are totals of the other values."""
    values = np.nan_to_num(values, posinf=0, neginf=0)
    candidate_sum = values[candidates].sum()
    other_sum = values[~candidates].sum()
    # With one row for each total, equal sums also arise from a constant or a repeated time.
    if other_sum <= 0 or values[candidates].mean() <= values[~candidates].mean() * _MIN_MEAN_RATIO:
        return False
    multiples = np.array(_SUM_MULTIPLES) * other_sum
    return bool(np.isclose(candidate_sum, multiples, rtol=_SUM_TOLERANCE, atol=0).any())
