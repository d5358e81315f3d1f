"""A study as text: tables for a terminal, and JSON and CSV for programs."""

import csv
import io
import json

from linksim.analysis.provenance import to_json_value
from linksim.analysis.records import NAME_COLUMNS, NUMBER_COLUMNS, StudyData
from linksim.io.writer import escape_csv_formula
from linksim.reporting.tables import create_footnotes, create_tables
from linksim.utils.text import escape_control_characters, format_grid


def format_json(study: StudyData) -> str:
    """Return the records of `study` as a JSON array, with one record on each line."""
    lines = [json.dumps(record, default=to_json_value) for record in study.records()]
    return "[\n" + ",\n".join(lines) + "\n]"


def format_csv(study: StudyData) -> str:
    """Return the records of `study` as CSV with a header."""
    header = (*NAME_COLUMNS, *NUMBER_COLUMNS, *study.swept_paths)
    rows = [record.values() for record in study.records()]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in (header, *rows):
        writer.writerow(escape_csv_formula(cell) if isinstance(cell, str) else cell for cell in row)
    return text.getvalue().rstrip("\n")


def format_table(study: StudyData, detail: bool = False) -> str:
    """Return the title, tables and verdict of `study`. `detail` adds every metric and group."""
    tables = create_tables(study, detail)
    sections = [escape_control_characters(study.title)]
    for table in tables:
        caption = escape_control_characters(table.caption)
        sections.append(f"{caption}\n{format_grid(table.header, table.rows)}".lstrip("\n"))
    verdict = escape_control_characters(study.verdict)
    footnotes = escape_control_characters(" ".join(create_footnotes(study, tables)))
    sections.append(f"{verdict}\n{footnotes}".strip())
    return "\n\n".join(sections)
