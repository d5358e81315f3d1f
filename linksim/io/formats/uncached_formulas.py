"""Finds the formula cells of an .xlsx workbook that have no cached value.

Libraries such as openpyxl and XlsxWriter store formulas without evaluating them. Calamine reads
only cached values, so it reports such a cell as blank, or as XlsxWriter's placeholder 0.
"""

import io
import posixpath
import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

_WORKBOOK_PART = "xl/workbook.xml"
_RELATIONSHIPS_PART = "xl/_rels/workbook.xml.rels"
_FORMULA_WITHOUT_VALUE = re.compile(rb"f(?:>(?<=[/:]f>)| [^<>]*/>)(?!\s*<(?:\w+:)?v>[^<])")
_CELL_REFERENCE = re.compile(r"([A-Z]+)\d+")
_LETTER_COUNT = 26


def find_uncached_formulas(path: Path, sheet_name: str) -> list[tuple[int, int]]:
    """Return the zero-based (row, column) of each such cell in sheet `sheet_name` of `path`."""
    if not zipfile.is_zipfile(path):
        return []
    with zipfile.ZipFile(path) as archive:
        if _WORKBOOK_PART not in archive.namelist():
            return []
        workbook = ElementTree.fromstring(archive.read(_WORKBOOK_PART))
        sheet_xml = archive.read(_get_sheet_part(archive, workbook, sheet_name))
    # A spreadsheet application clears this flag when it saves calculated values.
    flags = [element.get("fullCalcOnLoad") for element in workbook.iterfind("{*}calcPr")]
    is_uncalculated = bool({"1", "true"}.intersection(flags))
    may_have_placeholders = is_uncalculated and b"f>" in sheet_xml
    if not (may_have_placeholders or _FORMULA_WITHOUT_VALUE.search(sheet_xml)):
        return []
    values = _read_formula_values(sheet_xml)
    if is_uncalculated and {*values.values()} <= {None, "0"}:
        return list(values)
    return [cell for cell, value in values.items() if value is None]


def _get_sheet_part(
    archive: zipfile.ZipFile, workbook: ElementTree.Element, sheet_name: str
) -> str:
    """Return the name of the member of `archive` that holds the sheet `sheet_name`."""
    relationships = ElementTree.fromstring(archive.read(_RELATIONSHIPS_PART))
    targets = {element.get("Id"): element.get("Target", "") for element in relationships}
    sheets = {sheet.get("name"): sheet for sheet in workbook.iterfind("{*}sheets/{*}sheet")}
    attributes = {name.rpartition("}")[2]: value for name, value in sheets[sheet_name].items()}
    return posixpath.normpath(posixpath.join("/xl", targets[attributes["id"]])).lstrip("/")


def _read_formula_values(sheet_xml: bytes) -> dict[tuple[int, int], str | None]:
    """Return the cached value of each formula in `sheet_xml` by (row, column); None if absent."""
    values: dict[tuple[int, int], str | None] = {}
    row_index = -1
    for _, row in ElementTree.iterparse(io.BytesIO(sheet_xml)):
        if not row.tag.endswith("}row"):
            continue
        # References are optional; without one, a row or cell follows the previous one.
        row_index = int(row.get("r", row_index + 2)) - 1
        column_index = -1
        for cell in row:
            reference = _CELL_REFERENCE.match(cell.get("r", ""))
            column_index = _parse_column_letters(reference[1]) if reference else column_index + 1
            children = {child.tag.rpartition("}")[2]: child.text or "" for child in cell}
            if "f" in children:
                is_empty_text = cell.get("t") == "str" and children.get("v") == ""
                values[row_index, column_index] = "" if is_empty_text else children.get("v") or None
        row.clear()
    return values


def _parse_column_letters(letters: str) -> int:
    """Return the zero-based index of the column named by `letters`, such as `AB`."""
    number = 0
    for letter in letters:
        number = number * _LETTER_COUNT + ord(letter) - ord("A") + 1
    return number - 1
