"""Currency symbols and codes around a number, as in `$1,200.50` or `1.200,50 EUR`."""

from typing import Any

import pandas as pd

from linksim.io.columns.text import NO_BREAK_SPACES
from linksim.io.table import Table
from linksim.utils.arrays import Flags

_CODES = (
    "USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RON|BRL|MXN|ZAR|SGD|HKD"
    "|KRW|TRY|AED|SAR|RUB|ILS|THB|IDR|MYR|PHP|NGN|KES"
)
CURRENCY = rf"(?:[A-Z]{{0,3}}\$|[€£¥￥₹₩₽₺₪₫₱₦₴฿元円]|{_CODES}|(?:[kK]r|Fr|Rs)\.?|zł|Kč|Ft|Rp)"
SPACES = f"[ {NO_BREAK_SPACES}]*"
# Locales that put one of these before the number use a decimal point.
_DECIMAL_POINT_PREFIX = r"[-+]?(?:(?:US)?\$|[£¥￥₹]|USD|GBP|JPY|INR)"
_SYMBOLS_BY_CODE = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "INR": "₹", "JPY": "¥"}


def find_decimal_point_currencies(cells: pd.Series[Any]) -> Flags:
    """Return which `cells` start with a currency that implies a decimal point, as `$1,200` does."""
    return cells.str.match(_DECIMAL_POINT_PREFIX).to_numpy(bool, na_value=False)


def has_currency(cells: pd.Series[Any]) -> bool:
    """Return True if any of the text `cells` contains a currency symbol or code."""
    return bool(cells.str.contains(CURRENCY).any())


def strip_currency(cells: pd.Series[Any]) -> pd.Series[Any]:
    """Return the text `cells` without currency symbols and codes."""
    return cells.str.replace(f"{SPACES}{CURRENCY}{SPACES}", "", regex=True)


def check_single_currency(table: Table, key: str, cells: pd.Series[Any]) -> None:
    """Raise an InputError if `cells`, the amounts in column `key` of `table`, mix currencies."""
    currencies = cells.str.extract(f"(?P<currency>{CURRENCY})")["currency"]
    currencies = currencies.str.removesuffix(".").replace(_SYMBOLS_BY_CODE)
    first_currency = currencies.dropna().iloc[0]
    differs = (currencies != first_currency).to_numpy(bool, na_value=False)
    if differs.any():
        message = f"is not in {first_currency} as earlier rows are; convert them to one currency"
        table.raise_row_error(key, int(differs.argmax()), message)
