"""Reads a log of tracks, and samples it at regular steps."""

import functools
import re
from pathlib import Path

import attrs
import numpy as np

from linksim.config.units import DAY, read_positive_duration
from linksim.errors import InputError, add_error_context, format_names
from linksim.io.columns.datetimes import join_date_and_time
from linksim.io.columns.labels import (
    casefold_name,
    check_distinct_labels,
    find_default_columns,
    read_labels,
    read_raw_labels,
)
from linksim.io.columns.numbers import detect_decimal_mark, is_numeric_column, read_numbers
from linksim.io.columns.times import is_time_of_day_column, lacks_dates, read_times
from linksim.io.config import cache_last_read
from linksim.io.reader import read_header, read_table
from linksim.io.table import Table
from linksim.sensors.config import MAX_CELLS, TraceSettings
from linksim.sensors.tracks import Tracks
from linksim.utils.arrays import Flags, Floats, Integers
from linksim.utils.frames import FrameSnapshot

_DEFAULT_HEADERS = {
    "track": "trackid track trajectoryid trajectory objectid id",
    "time": "time timestamp datetime t step frame date",
    "date": "date day",
    "cell": "cell cellid sensor sensorid zone",
    "x": "x",
    "y": "y",
}

# The next three are times between rows, in steps. Closer rows can belong to the same step.
_MIN_STEP_SPACING = 0.75
# Across a longer time, no move is counted.
_MAX_STEP_SPACING = 1.5
# A longer gap starts an episode. A shorter one does not, because waking all sensors adds cost.
_MAX_GAP_IN_EPISODE = 5.5
# A coordinate this close below a cell's boundary, in cells, counts as on it.
_BOUNDARY_TOLERANCE = 1e-9


@cache_last_read
def read_tracks(
    source: Path | FrameSnapshot,
    settings: TraceSettings,
    shape: tuple[int, int] | None,
    cell_names: tuple[str, ...],
) -> Tracks:
    """Read the tracks in `source` by `settings`, on any declared `shape` and `cell_names`."""
    headers = _find_columns(source, settings)
    has_coordinates = "x" in headers
    if has_coordinates and (shape or cell_names):
        raise InputError("makes the grid from x and y, so it takes no line, grid or names")
    if has_coordinates != bool(settings.cell_size):
        raise InputError(
            "is required with columns x and y, and invalid without them;"
            " for example --set sensors.trace.cell_size=10",
            key="cell_size",
        )
    settings = attrs.evolve(settings, **headers)  # type: ignore[arg-type]
    typed_columns = {"x", "y"}
    if settings.date_format is None and settings.date is None:
        typed_columns.add("time")
    parse = functools.partial(_parse_tracks, settings, shape, cell_names)
    tracks, notes = read_table(source, settings, headers, parse, typed_columns)
    return tracks._replace(notes=notes + tracks.notes)


def _find_columns(source: Path | FrameSnapshot, settings: TraceSettings) -> dict[str, str]:
    """Return the header of each column to read from `source`, by its key in `settings`."""
    file_headers = read_header(source, settings)
    explicit = {key: getattr(settings, key) for key in _DEFAULT_HEADERS if getattr(settings, key)}
    headers = find_default_columns(file_headers, _DEFAULT_HEADERS) | explicit
    prefers_coordinates = not settings.cell and (
        settings.cell_size or settings.x or "cell" not in headers
    )
    position_keys = ["x", "y"] if prefers_coordinates and "x" in headers else ["cell"]
    keys = ["track", "time", *position_keys]
    for key in keys:
        if key not in headers:
            raise InputError(
                f"is missing; name its column with --set, out of: {format_names(file_headers)}"
                f" (in {source.name})",
                key=key,
            )
    if "date" in headers and headers["date"] != headers["time"]:
        keys.append("date")
    return {key: headers[key] for key in keys}


def _parse_tracks(
    settings: TraceSettings,
    shape: tuple[int, int] | None,
    declared_names: tuple[str, ...],
    table: Table,
) -> Tracks:
    if settings.date and lacks_dates(table, "time"):
        timestamps = join_date_and_time(table.cells["date"], table.cells["time"])
        table = table.with_column("time", f"{settings.date} and {settings.time}", timestamps)
    numeric_keys = [
        key for key in ("time", "x", "y") if key in table.cells and is_numeric_column(table, key)
    ]
    decimal = settings.decimal or detect_decimal_mark(table, numeric_keys)
    times, is_in_seconds = read_times(table, "time", settings, decimal)
    track_names, track_indices = read_raw_labels(table, "track", "a track's name")
    if "x" in table.cells:
        cells, shape = _read_coordinates(table, settings.cell_size or 1.0, decimal)
        cell_names = _number_cells(shape)
    elif shape or declared_names:
        cell_names = list(declared_names) or _number_cells(shape or (0, 0))
        cells = _read_declared_cells(table, cell_names, bool(declared_names))
    else:
        cells, cell_names = _read_undeclared_cells(table)

    start_times = np.full(len(track_names), np.inf)
    np.minimum.at(start_times, track_indices, times)
    track_ranks = np.lexsort((np.array(track_names), start_times)).argsort()
    order = np.lexsort((times, track_ranks[track_indices]))
    track_indices = track_indices[order]
    times = times[order]
    cells = cells[order]
    continues_track = np.append(False, track_indices[1:] == track_indices[:-1])
    # The time since the previous row of the same track.
    spacings = np.where(continues_track, np.diff(times, prepend=0), np.inf)
    _check_times(table, order, spacings, cells)

    step = _resolve_step(settings, table, spacings[continues_track], is_in_seconds)
    rows = _select_step_rows((times - start_times[track_indices]) / step, continues_track)
    # For each selected row, the longest spacing since the previous selected row, in steps.
    gaps = np.maximum.reduceat((spacings / step)[: rows[-1] + 1], np.append(0, rows[:-1] + 1))
    starts_track = gaps == np.inf
    starts_segment = gaps > _MAX_STEP_SPACING
    if starts_segment.all():
        raise InputError(f"no two rows of a track are one step of {step:g} apart", key="step")

    notes = []
    if not settings.step:
        unit = " s" if is_in_seconds else ""
        notes.append(f"a step is {step:g}{unit}, the median time between rows")
    if gap_count := int((starts_segment & ~starts_track).sum()):
        notes.append(
            f"gaps in the tracks of {table.file}, over which no move is counted: {gap_count:,}"
        )
    if dropped_count := len(order) - len(rows):
        notes.append(
            f"rows left out, as another of their track is in the same step: {dropped_count:,}"
        )
    return Tracks(
        file=table.file,
        settings=settings,
        cells=cells[rows],
        starts_track=starts_track,
        starts_segment=starts_segment,
        starts_episode=gaps > _MAX_GAP_IN_EPISODE,
        shape=shape,
        cell_names=cell_names,
        notes=notes,
    )


def _check_times(table: Table, order: Integers, spacings: Floats, cells: Integers) -> None:
    """Reject the rows of `table` with ambiguous times. `spacings` and `cells` are in `order`."""
    is_invalid = np.zeros(len(order), bool)
    is_invalid[order] = (spacings == 0) & (np.diff(cells, prepend=0) != 0)
    table.reject_rows("time", is_invalid, "is in its track twice, in different cells")
    if is_time_of_day_column(table, "time"):
        is_invalid[order] = np.isfinite(spacings) & (spacings > DAY / 2)
        table.reject_rows(
            "time", is_invalid, "may lie before midnight, and its track's others after; add dates"
        )


def _resolve_step(
    settings: TraceSettings, table: Table, spacings: Floats, is_in_seconds: bool
) -> float:
    """Return the duration of a step: `settings.step`, or the median of the positive `spacings`."""
    spacings = spacings[spacings > 0]
    if not spacings.size:
        raise InputError("has no track with two rows, so it shows no move", file=table.file)
    with add_error_context("step"):
        if isinstance(settings.step, str) and not is_in_seconds:
            raise InputError(f"must be a number, as the log's times are, got {settings.step!r:.60}")
        step = settings.step or float(np.quantile(spacings, 0.5, method="lower"))
        return read_positive_duration(step, "s")


def _select_step_rows(elapsed_steps: Floats, continues_track: Flags) -> Integers:
    """Return the rows to keep. Of several in one step, it is the nearest to an integer step.

    Rows that are about one step apart are all kept, because a recorder's clock may drift.
    """
    nearest_steps = np.ceil(elapsed_steps - 0.5)
    continues_group = (
        continues_track
        & (np.diff(nearest_steps, prepend=0) == 0)
        & (np.diff(elapsed_steps, prepend=0) < _MIN_STEP_SPACING)
    )
    groups = (~continues_group).cumsum() - 1
    distances = abs(elapsed_steps - nearest_steps)
    min_distances = np.minimum.reduceat(distances, np.flatnonzero(~continues_group))
    nearest_rows = np.flatnonzero(distances == min_distances[groups])
    is_first_in_group = np.diff(groups[nearest_rows], prepend=-1) > 0
    return np.asarray(nearest_rows[is_first_in_group])


def _number_cells(shape: tuple[int, int]) -> list[str]:
    return [str(cell) for cell in range(shape[0] * shape[1])]


def _read_coordinates(
    table: Table, cell_size: float, decimal: str
) -> tuple[Integers, tuple[int, int]]:
    """Return the cell of each row of `table`, and the grid's shape. Row 0 has the largest y."""

    def read_grid_indices(key: str) -> Floats:
        values = read_numbers(table, key, decimal)
        table.reject_rows(key, np.isnan(values), "is not a number")
        return np.floor(values / cell_size + _BOUNDARY_TOLERANCE)

    y_indices = read_grid_indices("y")
    x_indices = read_grid_indices("x")
    rows = y_indices.max() - y_indices
    columns = x_indices - x_indices.min()
    row_count = rows.max() + 1
    column_count = columns.max() + 1
    if row_count * column_count > MAX_CELLS:
        raise InputError(
            f"makes {row_count:,.0f} by {column_count:,.0f} cells; the limit is {MAX_CELLS:,}"
            f" in all, so raise it (got {cell_size:g})",
            key="cell_size",
        )
    return (rows * column_count + columns).astype(np.int64), (int(row_count), int(column_count))


def _read_cell_labels(table: Table) -> tuple[list[str], Integers]:
    """Return the labels in the cell column, with "07" and "7.0" as "7", and each row's index."""
    labels, codes = read_labels(table, "cell", "a cell")
    return [re.sub(r"^0*(\d+)(\.0)?$", r"\1", label) for label in labels], codes


def _read_declared_cells(table: Table, cell_names: list[str], has_names: bool) -> Integers:
    """Return the cell of each row of `table`, which gives one of `cell_names` or its index."""
    labels, codes = _read_cell_labels(table)
    choices = f"numbered from 0 to {len(cell_names) - 1}"
    if has_names:
        choices = f"named {format_names(cell_names)}"
        with add_error_context("names"):
            check_distinct_labels(cell_names)
    indices = {casefold_name(name): cell for cell, name in enumerate(cell_names)}
    if not any(name.isdecimal() for name in indices):
        indices |= {str(cell): cell for cell in range(len(cell_names))}
    cells = np.array([indices.get(casefold_name(label), -1) for label in labels])[codes]
    table.reject_rows("cell", cells < 0, f"is not a cell; they are {choices}")
    return cells


def _read_undeclared_cells(table: Table) -> tuple[Integers, list[str]]:
    """Return the cell of each row of `table`, and the sorted names of the cells that occur."""
    labels, codes = _read_cell_labels(table)
    if is_numeric_column(table, "cell"):
        is_integer = np.array([label.isdecimal() for label in labels])
        table.reject_rows(
            "cell",
            ~is_integer[codes],
            "is not a cell's number, as the others are; if it is a cell, list them in names",
        )
    if len(labels) > MAX_CELLS:
        raise InputError(f"has {len(labels):,} values; the limit is {MAX_CELLS:,}", key="cell")
    # Names come first in alphabetical order, and then integers in numerical order.
    names = sorted(
        set(labels), key=lambda name: (len(name) if name.isdecimal() else 0, name.casefold())
    )
    indices = {name: cell for cell, name in enumerate(names)}
    return np.array([indices[label] for label in labels])[codes], names
