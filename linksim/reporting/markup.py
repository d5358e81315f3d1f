"""A study's tables as Markdown and as LaTeX, with every name escaped."""

import re
from collections.abc import Sequence

from linksim.analysis.records import StudyData
from linksim.reporting.tables import Table, create_footnotes, create_tables
from linksim.utils.text import escape_control_characters

# A bracket is special only in a link, so that an interval such as [1, 2] stays readable.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*_<>|&~$#]|\](?=[(\[:])")
_MIN_MARKDOWN_COLUMN_WIDTH = 4
_LATEX_REPLACEMENTS = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "|": r"\textbar{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "±": r"$\pm$",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
    }
)
_MINUS_SIGN = re.compile(r"(?<![^ \[])-(?=\d)")
_DASH_LIGATURE = re.compile(r"-(?=-)")


def format_markdown(study: StudyData, detail: bool = False) -> str:
    """Return the title, tables and verdict of `study` as Markdown. `detail` adds every metric."""
    tables = create_tables(study, detail)
    sections = [f"**{_escape_markdown(study.title)}**"]
    for table in tables:
        if table.caption:
            sections.append(f"*{_escape_markdown(table.caption)}*")
        sections.append(_format_markdown_table(table))
    sections.append(_escape_markdown(" ".join([study.verdict, *create_footnotes(study, tables)])))
    return "\n\n".join(sections)


def format_latex(study: StudyData, detail: bool = False) -> str:
    """Return the tables of `study` for LaTeX with booktabs. `detail` adds every metric.

    The title, the verdict and the footnotes are comments.
    """
    tables = create_tables(study, detail)
    sentences = filter(None, [study.verdict, *create_footnotes(study, tables)])
    header = f"% {_escape_latex(study.title)}\n% Requires \\usepackage{{booktabs}}."
    footer = "\n".join(f"% {_escape_latex(sentence)}" for sentence in sentences)
    return "\n\n".join([header, *map(_format_latex_table, tables), footer])


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", escape_control_characters(text).strip())


def _escape_latex(text: str) -> str:
    text = escape_control_characters(text).strip().translate(_LATEX_REPLACEMENTS)
    text = _MINUS_SIGN.sub("$-$", _DASH_LIGATURE.sub("-{}", text))
    # At the start of a row, these would be an argument of the preceding command.
    return "{}" + text if text.startswith(("[", "*", "(")) else text


def _format_markdown_table(table: Table) -> str:
    cells = [[_escape_markdown(cell) for cell in row] for row in (table.header, *table.rows)]
    header, *rows = _align_columns(cells, _MIN_MARKDOWN_COLUMN_WIDTH)
    delimiters = [":".ljust(len(header[0]), "-")]
    delimiters += [":".rjust(len(name), "-") for name in header[1:]]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, delimiters, *rows))


def _format_latex_table(table: Table) -> str:
    cells = [[_escape_latex(cell) for cell in row] for row in (table.header, *table.rows)]
    header, *rows = (" & ".join(row) + r" \\" for row in _align_columns(cells))
    column_count = len(table.header)
    lines = [rf"\begin{{tabular}}{{l{'r' * (column_count - 1)}}}"]
    if table.caption:
        lines.append(rf"\multicolumn{{{column_count}}}{{l}}{{{_escape_latex(table.caption)}}} \\")
    lines += [r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines)


def _align_columns(rows: Sequence[Sequence[str]], min_width: int = 0) -> list[list[str]]:
    """Return `rows` padded to at least `min_width`: the first column left, the others right."""
    widths = [max(min_width, *map(len, column)) for column in zip(*rows, strict=True)]
    return [
        [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)] for row in rows
    ]
