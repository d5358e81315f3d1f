"""Checksums for the results store, since SQLite does not detect a changed byte inside a value.

They are in separate tables. Rows written before those tables existed are not verified.
"""

import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from linksim.utils.arrays import Floats

type Query = Callable[..., list[Any]]
"""Runs an SQL statement with arguments, and returns its rows."""

STUDY_POSITION = -1
"""The `position` whose checksum covers the row of the study and its charts, not a point."""
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS sample_checksums (series INTEGER, replication INTEGER,"
    " checksum INTEGER, PRIMARY KEY (series, replication)) WITHOUT ROWID",
    "CREATE TABLE IF NOT EXISTS study_checksums (study INTEGER, position INTEGER,"
    " checksum INTEGER, PRIMARY KEY (study, position)) WITHOUT ROWID",
)


def create_checksum_tables(query: Query) -> None:
    """Create the tables through `query`, unless they exist."""
    for statement in _SCHEMA:
        query(statement)


def compute_sample_checksum(values: Floats) -> int:
    """Return the checksum of one replication's `values`, as SQLite will return them."""
    # SQLite keeps neither the payload of a NaN nor the sign of a zero.
    return zlib.crc32(np.where(np.isnan(values), np.nan, values + 0.0).astype("<f8").tobytes())


def verify_samples(query: Query, key: str, samples: Mapping[int, Floats]) -> bool:
    """Return False if `samples`, by replication, contradict the stored checksums for `key`."""
    if not _has_table(query, "sample_checksums"):
        return True
    statement = "SELECT replication, checksum FROM sample_checksums JOIN series USING (series)"
    return all(
        replication in samples and compute_sample_checksum(samples[replication]) == checksum
        for replication, checksum in query(f"{statement} WHERE key = ?", key)
    )


def update_study_checksum(query: Query, study: int, position: int) -> None:
    """Store the checksum of the point at `position` in `study`, or of its `STUDY_POSITION`."""
    checksum = _compute_study_checksum(query, study, position)
    query("REPLACE INTO study_checksums VALUES (?, ?, ?)", study, position, checksum)


def verify_study(query: Query, study: int) -> bool:
    """Return False if the rows that describe `study` contradict their stored checksums."""
    if not _has_table(query, "study_checksums"):
        return True
    stored = query("SELECT position, checksum FROM study_checksums WHERE study = ?", study)
    return all(
        _compute_study_checksum(query, study, position) == checksum for position, checksum in stored
    )


def _compute_study_checksum(query: Query, study: int, position: int) -> int:
    if position == STUDY_POSITION:
        rows = query(
            "SELECT started, points, provenance, charts FROM studies"
            " LEFT JOIN charts ON key = charts_key WHERE study = ?",
            study,
        )
    else:
        condition = "WHERE study = ? AND position = ?"
        rows = query(
            f"SELECT point, heading, replications, finished FROM points {condition}",
            study,
            position,
        )
        rows += query(
            f"SELECT controller, key, series FROM entries LEFT JOIN series USING (key) {condition}"
            " ORDER BY controller",
            study,
            position,
        )
    return zlib.crc32(ascii(rows).encode())


def _has_table(query: Query, name: str) -> bool:
    return bool(query("SELECT 1 FROM sqlite_master WHERE name = ?", name))
