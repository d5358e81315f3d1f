"""Formulas, error cells and durations in workbooks."""

import zipfile

import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900
from support import get_mean

import linksim

UNCACHED_MESSAGE = "is a formula with no cached value"
FORMULA_ROWS = [["start", "end", "minutes"], [0, 5, "=B2-A2"], [10, 15, "=B3-A3"]]


def write_workbook(rows, second_column_format="General", epoch=CALENDAR_WINDOWS_1900):
    workbook = openpyxl.Workbook()
    workbook.epoch = epoch
    for row in rows:
        workbook.active.append(row)
    for cell in workbook.active["B"]:
        cell.number_format = second_column_format
    workbook.save("book.xlsx")


def set_cached_values(value):
    with zipfile.ZipFile("book.xlsx") as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile("book.xlsx", "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content.replace(b"<v />", f"<v>{value}</v>".encode()))


def replay(**keys):
    trace = {"file": "book.xlsx", "arrival": "start"} | keys
    link = {"capacity": 1, "time_unit": "h", "trace": trace}
    return linksim.run({"link": link, "run": {"engine": "python"}})


@pytest.mark.parametrize(
    "keys",
    [
        {"holding": "minutes"},
        {"holding": "minutes / 60"},
        {"holding": "minutes", "skip_bad_rows": True},
        {"departure": "end", "class": "minutes"},
        {"departure": "end", "where": "minutes != 'test'"},
    ],
)
def test_workbook_uncached_formula_error_names_cell(keys):
    write_workbook(FORMULA_ROWS)
    with pytest.raises(
        linksim.InputError, match=f"xlsx: row 2, column 'minutes': .*{UNCACHED_MESSAGE}"
    ):
        replay(**keys)


def test_workbook_placeholder_zeros_count_as_uncached():
    write_workbook(FORMULA_ROWS)
    set_cached_values(0)
    with pytest.raises(linksim.InputError, match=UNCACHED_MESSAGE):
        replay(holding="minutes")


def test_workbook_cached_formula_has_its_value():
    write_workbook(FORMULA_ROWS)
    set_cached_values(5)
    results = replay(holding="minutes", holding_unit="h")
    assert get_mean(results, "always-accept", "utilization") == 0.5


def test_workbook_uncached_formula_in_unused_column_is_ignored():
    write_workbook(FORMULA_ROWS)
    assert get_mean(replay(departure="end"), "always-accept", "utilization") == 0.5


@pytest.mark.parametrize(
    ("cell", "message"), [("=1-A2", UNCACHED_MESSAGE), ("#REF!", "spreadsheet error")]
)
def test_matrix_cell_without_value_error_names_row(cell, message):
    write_workbook([[0.5, 0.5], [0.25, cell]])
    with pytest.raises(linksim.InputError, match=f"book.xlsx: row 2: .*{message}"):
        linksim.load({"sensors": {"matrix": "book.xlsx"}})


@pytest.mark.parametrize("keys", [{"departure": "end", "class": "extra"}, {"departure": "extra"}])
def test_workbook_error_cell_error_names_cell(keys):
    write_workbook([["start", "end", "extra"], [0, 5, 7], [10, 15, "#N/A"]])
    with pytest.raises(linksim.InputError, match="row 3, column 'extra': '#N/A' is"):
        replay(**keys)


@pytest.mark.parametrize("epoch", [CALENDAR_WINDOWS_1900, CALENDAR_MAC_1904])
@pytest.mark.parametrize("number_format", ["h:mm:ss", "[h]:mm:ss"])
@pytest.mark.parametrize("hours", [[6, 24, 30], [26, 48, 1500]])
def test_workbook_duration_over_one_day_has_its_length(hours, number_format, epoch):
    rows = [[2000 * index, value / 24] for index, value in enumerate([*hours, hours[0]])]
    write_workbook([["start", "length"], *rows], number_format, epoch)
    utilization = get_mean(replay(holding="length"), "always-accept", "utilization")
    assert utilization == pytest.approx(sum(hours) / 6000)
