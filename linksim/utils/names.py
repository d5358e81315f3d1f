"""Matches names whose accents may be stored in different Unicode normalization forms."""

import unicodedata
from collections.abc import Iterable, Sequence

from linksim.errors import InputError, format_unknown_name


def get_name_index(kind: str, name: str, names: Sequence[str]) -> int:
    """Return the index of `name` in `names`. `kind`, such as "class", is for the error."""
    if name in names:
        return names.index(name)
    for index, candidate in enumerate(names):
        if _normalize_name(candidate) == _normalize_name(name):
            return index
    raise InputError(format_unknown_name(kind, name, names))


def check_distinct_names(names: Iterable[str], key: str) -> None:
    """Raise an `InputError` at `key` if two of `names` differ only in their normalization form."""
    first_spellings: dict[str, str] = {}
    for name in names:
        first = first_spellings.setdefault(_normalize_name(name), name)
        if first != name:
            raise InputError(
                f"{name!r} is declared twice, as {first!a} and {name!a}, which differ only in how"
                " an accent is stored; remove or rename one",
                key=key,
            )


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name)
