"""Matrices in text files."""

from pathlib import Path

import pytest

import linksim


def write_rows(*rows):
    Path("table.csv").write_text("\n".join(rows), encoding="utf-8")


def test_matrix_with_totals_error_names_row():
    write_rows(",a,b,Total", "a,0.5,0.5,1", "b,0.2,0.8,1")
    with pytest.raises(linksim.InputError, match="row 1: 'Total' looks like the label of totals"):
        linksim.load({"sensors": {"matrix": "table.csv"}})


@pytest.mark.parametrize(
    ("row", "row_sum"), [("33.0%,33.0%,33.9%", 1), ("0.33,0.33,0.341", 1), ("0.5,0.499,0", 0.999)]
)
def test_matrix_row_sum_is_one_only_within_rounding(row, row_sum):
    write_rows(row, "0,1,0", "0,0,1")
    model = linksim.load({"sensors": {"matrix": "table.csv"}}).model
    assert model.system.matrix.toarray()[0].sum() == pytest.approx(row_sum)
