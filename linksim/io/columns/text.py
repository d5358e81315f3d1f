"""Vectorized text operations that the column parsers share."""

from collections.abc import Iterable
from typing import Any, Final, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from linksim.utils.arrays import Flags, Floats, Integers

TEXT_DTYPE: Final = "string[pyarrow]"
NO_BREAK_SPACES = "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"


class Categories(NamedTuple):
    """A column as its distinct texts, and each row's index into them."""

    texts: pd.Series[Any]
    codes: Integers


def encode_categories(cells: pd.Series[Any]) -> Categories:
    """Return the distinct texts of `cells`, with a blank as empty text."""
    codes, texts = pd.factorize(cells.fillna(""))
    return Categories(pd.Series(texts, dtype=TEXT_DTYPE), codes)


def search_cells(cells: pd.Series[Any], pattern: str, regex: bool = True) -> Flags:
    """Return a mask of the non-blank `cells` that contain `pattern`, a literal unless `regex`."""
    return cells.str.contains(pattern, regex=regex).to_numpy(bool, na_value=False)


def replace_patterns(
    texts: pd.Series[Any], replacements: Iterable[tuple[str, str]]
) -> pd.Series[Any]:
    """Return `texts` after each (pattern, replacement) pair in `replacements`, in order."""
    for pattern, replacement in replacements:
        texts = texts.str.replace(pattern, replacement, regex=True)
    return texts


def normalize_spaces(texts: pd.Series[Any]) -> pd.Series[Any]:
    """Return `texts` with each no-break space replaced by an ordinary space."""
    return texts.str.replace(f"[{NO_BREAK_SPACES}]", " ", regex=True)


def extract_fields(texts: pd.Series[Any], pattern: str) -> pd.DataFrame:
    """Return the named groups of `pattern` in `texts`: blank if it fails, empty if unused."""
    groups = pc.extract_regex(pa.array(texts), pattern)
    names = [field.name for field in groups.type]
    return pd.DataFrame(
        {name: pd.array(pc.struct_field(groups, name), TEXT_DTYPE) for name in names}
    )


def parse_field(field: pd.Series[Any]) -> Floats:
    """Return the numbers in a `field` of `extract_fields`: 0 if unused, NaN if blank."""
    digits = field.mask(field.eq("").fillna(False), "0")
    return cast_to_floats(digits.str.replace(",", ".", regex=False))


def cast_to_floats(cells: pd.Series[Any]) -> Floats:
    """Return `cells` as a writable array with NaN for blanks, or raise `pa.ArrowInvalid`."""
    column = pa.array(cells).cast(pa.float64(), safe=False)
    return np.require(column.to_numpy(zero_copy_only=False), np.float64, "W")
