"""Formats plain text for a terminal, escaping control characters in users' names."""

import io
from collections.abc import Sequence

lazy from rich.console import Console
lazy from rich.table import Table
lazy from rich.text import Text

# Columns are never narrowed to the terminal's width, which would truncate numbers.
_CONSOLE_WIDTH = 100_000
_MAX_SUMMARY_LENGTH = 200


def escape_control_characters(text: str) -> str:
    """Return `text` with escape sequences for the characters that a terminal would interpret."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def summarize_error(error: Exception) -> str:
    """Return a library's `error` as one short, printable line; it can quote a damaged file."""
    return escape_control_characters(" ".join(str(error).split()))[:_MAX_SUMMARY_LENGTH]


def format_grid(
    header: Sequence[str], rows: Sequence[Sequence[str]], align_right: bool = True
) -> str:
    """Return `header` and `rows` in columns. `align_right` applies from the second column on."""
    table = Table(box=None, pad_edge=False, header_style=None)
    for index, name in enumerate(header):
        table.add_column(
            Text(escape_control_characters(name)),
            justify="right" if index > 0 and align_right else "left",
        )
    for row in rows:
        table.add_row(*(Text(escape_control_characters(cell)) for cell in row))
    text = io.StringIO()
    Console(file=text, width=_CONSOLE_WIDTH, color_system=None, force_jupyter=False).print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
