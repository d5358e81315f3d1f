"""Changes the values of a TOML text, and keeps its comments and layout."""

import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.container import Container
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Table

_COMMENT_OR_BLANK = re.compile(r"\s*(#|$)")


def update_toml(text: str, table: Mapping[str, Any]) -> str:
    """Return TOML with the content of `table`, and the comments and layout of `text`.

    If the layout of `text` cannot express `table`, the result has the default layout.
    """
    with suppress(TOMLKitError, ValueError):
        document = tomlkit.parse(text)
        # The order of the top-level tables has no meaning, so that of `text` is kept.
        table = {key: table[key] for key in [*document, *table] if key in table}
        _update_table(document, table)
        updated_text = document.as_string().strip("\n") + "\n"
        if _serialize_value(tomllib.loads(updated_text)) == _serialize_value(table):
            return updated_text
    return tomlkit.dumps(table)


def _update_table(target: Any, table: Mapping[str, Any]) -> None:
    """Give the tomlkit table `target` the content of `table`, changing only what differs."""
    for key in [key for key in target if key not in table]:
        _remove_key(target, key)
    old_values = target.unwrap()
    for key, value in table.items():
        if isinstance(value, Mapping) and isinstance(old_values.get(key), Mapping):
            _update_table(target[key], value)
        elif key not in old_values or _serialize_value(old_values[key]) != _serialize_value(value):
            target[key] = value
    # The order of subtables is the order of classes and controllers.
    subtable_keys = [key for key in table if isinstance(table[key], Mapping)]
    if subtable_keys != [key for key in target if key in subtable_keys]:
        for key in subtable_keys:
            target[key] = target.pop(key)


def _remove_key(target: Any, key: str) -> None:
    """Remove `key` from `target`, but not the comment above the header of the next table.

    tomlkit stores that comment at the end of the table before it.
    """
    container = target.value if isinstance(target, Table) else target
    body = container.body if isinstance(container, Container) else []
    removed_texts = {
        index: item.as_string()
        for index, (item_key, item) in enumerate(body)
        if isinstance(item, Table) and item_key is not None and item_key.key == key
    }
    del target[key]
    for index, text in removed_texts.items():
        comment = ""
        for line in reversed(text.splitlines(keepends=True)):
            if not _COMMENT_OR_BLANK.match(line):
                break
            comment = line + comment
        body[index] = (None, tomlkit.ws(comment.lstrip("\n")))


def _serialize_value(value: Any) -> str:
    """Return text that differs for values of different types, or subtables in different orders."""
    if isinstance(value, Mapping):
        scalar_keys = sorted(key for key in value if not isinstance(value[key], Mapping))
        subtable_keys = [key for key in value if isinstance(value[key], Mapping)]
        return repr([(key, _serialize_value(value[key])) for key in scalar_keys + subtable_keys])
    return repr(value)
