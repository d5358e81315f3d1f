"""Parses the XML files of SUMO and the numeric attributes of their elements."""

import gzip
import math
from collections.abc import Callable, Mapping
from io import BufferedIOBase
from pathlib import Path
from xml.etree import ElementTree

lazy from sumolib.miscutils import parseTime

from linksim.errors import InputError

type Attributes = Mapping[str, str]

_MAX_FILE_SIZE = 2**30
_MAX_VALUE = 1e12


def open_xml(path: Path) -> BufferedIOBase:
    """Open `path` in binary mode, with decompression if its suffix is `.gz`."""
    if path.stat().st_size > _MAX_FILE_SIZE:
        raise InputError("is over 1 GiB, the limit for a SUMO file", file=path.name)
    return gzip.open(path) if path.suffix == ".gz" else path.open("rb")


def parse_xml(path: Path) -> ElementTree.Element:
    """Return the root element of the XML file at `path`."""
    try:
        with open_xml(path) as file:
            return ElementTree.parse(file).getroot()
    except (ElementTree.ParseError, OSError, EOFError) as error:
        raise InputError(f"cannot be read as XML: {error}", file=path.name) from None


def parse_number(
    attributes: Attributes,
    name: str,
    default: float | None = None,
    *,
    is_signed: bool = False,
    convert: Callable[[str], float] = float,
) -> float:
    """Return attribute `name` of `attributes`, parsed by `convert`, or `default` if it is absent.

    A negative value is an error unless `is_signed` is true.
    """
    if name not in attributes and default is not None:
        return default
    try:
        value = float(convert(attributes.get(name, "")))
    except TypeError, ValueError, IndexError:
        value = math.nan
    minimum = -_MAX_VALUE if is_signed else 0
    if not minimum <= value < _MAX_VALUE:
        expected = "a number" if is_signed else "a number from 0"
        raise InputError(f"{name} must be {expected}, got {attributes.get(name)!r:.60}")
    return value


def parse_integer(attributes: Attributes, name: str, default: int | None = None) -> int:
    """Return attribute `name` of `attributes` as an integer from 0, or `default` if absent."""
    value = parse_number(attributes, name, default)
    if value != int(value):
        raise InputError(f"{name} must be an integer, got {attributes[name]!r:.60}")
    return int(value)


def parse_time(
    attributes: Attributes, name: str, default: float | None = None, *, is_signed: bool = False
) -> float:
    """Return attribute `name` of `attributes`, given as seconds or `[d:]h:m:s`, in seconds.

    `default` and `is_signed` are as for `parse_number`.
    """
    return parse_number(attributes, name, default, is_signed=is_signed, convert=parseTime)


def is_true(attributes: Attributes, name: str) -> bool:
    """Return whether attribute `name` of `attributes` is present and not a false value of SUMO."""
    return attributes.get(name, "").lower() not in ("", "0", "false", "f", "no", "off", "-")
