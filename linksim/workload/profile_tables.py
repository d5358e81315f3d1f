"""Reads a rate profile from a table with a row for each hour, weekday or other step."""

from typing import Any

import attrs
import numpy as np

from linksim.api.model import PathResolver
from linksim.config.schema import structure
from linksim.config.units import DAY, HOUR, WEEK, read_positive_duration
from linksim.errors import InputError, add_error_context
from linksim.io.columns.durations import read_durations
from linksim.io.columns.numbers import is_numeric_column
from linksim.io.config import TableSettings
from linksim.io.reader import read_amounts, read_table
from linksim.io.table import Table
from linksim.utils.arrays import Floats
from linksim.workload.cycle import WEEKDAYS, Cycle


@attrs.frozen(kw_only=True)
class _ProfileTableSettings(TableSettings):
    column: str
    hour: str | None = None
    weekday: str | None = None
    step: float | str | None = None

    def __attrs_post_init__(self) -> None:
        if (self.step is None) == (self.hour is None and self.weekday is None):
            raise InputError("name the column of the hour, the weekday or both; or set step")


def read_profile_table(
    setting: dict[str, Any], unit: str | None, resolve_path: PathResolver
) -> tuple[float, Floats]:
    """Return the step in `unit` and the factors of the file in `setting`, via `resolve_path`."""
    settings = structure(setting, _ProfileTableSettings)
    columns = {"column": settings.column, "hour": settings.hour, "weekday": settings.weekday}
    headers = {key: header for key, header in columns.items() if header}

    def read_factors(table: Table) -> tuple[float, Floats]:
        if settings.step is not None:
            factors = read_amounts(_drop_surrounding_notes(table), "column", settings)
            with add_error_context("step"):
                return read_positive_duration(settings.step, unit), factors
        factors = read_amounts(table, "column", settings)
        step_seconds, starts = _read_starts(table, settings)
        return step_seconds * read_positive_duration("s", unit), factors[starts.argsort()]

    source = settings.resolve_source(resolve_path)
    has_row_labels = settings.step is not None
    return read_table(source, settings, headers, read_factors, has_row_labels=has_row_labels)[0]


def _drop_surrounding_notes(table: Table) -> Table:
    """Return `table` without the labelled rows before its first factor and after its last.

    A labelled row with no factor between them stays, since omitting it would shift later steps.
    """
    has_factor = table.cells["column"].notna().to_numpy()
    if not has_factor.any():
        return table
    is_after_first = np.logical_or.accumulate(has_factor)
    is_before_last = np.logical_or.accumulate(has_factor[::-1])[::-1]
    return table.select_rows(is_after_first & is_before_last)


def _read_starts(table: Table, settings: _ProfileTableSettings) -> tuple[int, Floats]:
    """Return the step and each row's start in seconds. `table` must cover the cycle once."""
    starts = np.zeros(len(table.row_numbers))
    step = DAY
    if settings.hour:
        starts += _read_times_of_day(table, settings)
        step = int(np.gcd.reduce(np.append(starts, HOUR).astype(int)))
    if settings.weekday:
        starts += _read_weekdays(table) * DAY
    length = WEEK if settings.weekday else DAY
    row_counts = np.bincount((starts // step).astype(int), minlength=length // step)
    if (row_counts != 1).any():
        index = int((row_counts != 1).argmax())
        label = Cycle(length, len(row_counts), seconds=1).labels[index]
        message = f"has {row_counts[index]} rows for {label}; it needs one, with 0 for no demand"
        raise InputError(message, file=table.file)
    return step, starts


def _read_times_of_day(table: Table, settings: TableSettings) -> Floats:
    """Return the `hour` column of `table` in seconds since midnight."""
    seconds: Floats = np.full(len(table.row_numbers), np.nan)
    if is_numeric_column(table, "hour"):
        seconds = np.rint(read_amounts(table, "hour", settings) * HOUR)
    elif (durations := read_durations(table, "hour", HOUR)) is not None:
        seconds = np.rint(durations)
    message = "is not an hour from 0 to 23, or a time such as 08:30"
    table.reject_rows("hour", ~(seconds < DAY), message)
    return seconds


def _read_weekdays(table: Table) -> Floats:
    """Return the `weekday` column of `table` in days since Monday."""
    names = table.cells["weekday"].astype("string").str[:3].str.title()
    indices = {name: index for index, name in enumerate(WEEKDAYS)}
    days = np.asarray(names.map(indices).to_numpy(float, na_value=np.nan), np.float64)
    table.reject_rows("weekday", np.isnan(days), "is not a weekday's name, such as Mon or Monday")
    return days
