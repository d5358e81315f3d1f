"""Formats a scenario as TOML with comments, inline tables and wrapped arrays."""

import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import attrs
import tomlkit
from tomlkit.items import Array, Item, Table, Trivia, Whitespace

from linksim.utils.text import escape_control_characters

_COMMENT_WIDTH = 98
_MAX_INLINE_ARRAY_WIDTH = 64
_SHORT_ITEM_WIDTH = 6
_SHORT_ITEMS_PER_LINE = 12
_LONG_ITEMS_PER_LINE = 4


@attrs.frozen
class Section:
    """A table that is written under a `[header]`.

    Parameters
    ----------
    values
        The values by key. A `Section` is a subtable, and any other mapping an inline table.
    comment
        A comment on the table.
    key_comments
        Comments on the values, by key.
    """

    values: Mapping[str, Any] = attrs.Factory(dict)
    comment: str = ""
    key_comments: Mapping[str, str] = attrs.Factory(dict)


def format_toml(comments: Iterable[str], sections: Mapping[str, Section]) -> str:
    """Return a TOML document that has the paragraphs `comments` and then the `sections`."""
    document = tomlkit.document()
    for comment in comments:
        _add_comment(document, comment)
    for key, section in sections.items():
        document[key] = _create_table(section)
    return tomlkit.dumps(document)


def _add_comment(container: Table | tomlkit.TOMLDocument, comment: str) -> None:
    """Append `comment`, if it is not empty, to `container` as wrapped lines."""
    for line in textwrap.wrap(escape_control_characters(comment), _COMMENT_WIDTH):
        container.add(tomlkit.comment(line))


def _create_table(section: Section) -> Table:
    """Return `section` as a table, with its subtables last."""
    table = tomlkit.table()
    _add_comment(table, section.comment)
    for key, value in section.values.items():
        if not isinstance(value, Section):
            _add_comment(table, section.key_comments.get(key, ""))
            table.add(key, _create_item(value))
    for key, value in section.values.items():
        if isinstance(value, Section):
            table.add(key, _create_table(value))
    return table


def _create_item(value: Any) -> Item:
    """Return `value` as a scalar, an inline table or an array that is wrapped if it is long."""
    if isinstance(value, Mapping):
        table = tomlkit.inline_table()
        table.update({key: _create_item(element) for key, element in value.items()})
        return table
    if not isinstance(value, list | tuple):
        scalar: Item = tomlkit.item(value)
        return scalar
    items = [_create_item(element) for element in value]
    widths = [len(item.as_string()) for item in items]
    if sum(widths) + 2 * len(items) <= _MAX_INLINE_ARRAY_WIDTH:
        array = tomlkit.array()
        array.extend(items)
        return array
    per_line = _SHORT_ITEMS_PER_LINE if max(widths) <= _SHORT_ITEM_WIDTH else _LONG_ITEMS_PER_LINE
    # `Array.add_line` takes quadratic time, which is too slow for a large transition matrix.
    tokens: list[Item] = []
    for index, item in enumerate(items):
        tokens += [Whitespace(" " if index % per_line else "\n    "), item, Whitespace(",")]
    return Array([*tokens, Whitespace("\n")], Trivia())
