"""The results store of `--out DIR`: one SQLite file.

Its transactions survive a killed process, a full disk and a concurrent writer. Values are stored
under a digest of all their inputs, and are never changed or deleted.
"""

import datetime
import logging
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from linksim.analysis import checksums
from linksim.analysis.comparison import PointMetadata, list_columns
from linksim.analysis.provenance import Provenance, get_installed_versions
from linksim.analysis.schema import encode_document
from linksim.api.charts import Charts
from linksim.api.metrics import Column
from linksim.errors import InputError
from linksim.utils.arrays import Floats
from linksim.utils.text import summarize_error

FILE_NAME = "results.sqlite"
FORMAT_VERSION = 1
DAMAGE_MESSAGE = "is damaged, or was edited; run its study again with another output directory"
_APPLICATION_ID = int.from_bytes(b"lsim")
_COMMIT_INTERVAL_SECONDS = 0.2
# SQLite ignores Ctrl-C while it waits for a lock, so long waits are a series of short ones.
_BUSY_TIMEOUT_SECONDS = 0.25
_LOCK_WARNING_SECONDS = 1
_LOCK_TIMEOUT_SECONDS = 600
_LOCK_RETRY_SECONDS = 5

_logger = logging.getLogger(__name__)

_SCHEMA = """
CREATE TABLE studies (study INTEGER PRIMARY KEY, started TEXT, points INTEGER, provenance TEXT,
    charts_key TEXT);
CREATE TABLE points (study INTEGER, position INTEGER, point TEXT, heading TEXT,
    replications INTEGER, finished INTEGER, PRIMARY KEY (study, position));
CREATE TABLE entries (study INTEGER, position INTEGER, controller TEXT, key TEXT,
    PRIMARY KEY (study, position, controller));
CREATE TABLE series (series INTEGER PRIMARY KEY, key TEXT UNIQUE);
CREATE TABLE fields (series INTEGER, field INTEGER, metric TEXT, "group" TEXT,
    PRIMARY KEY (series, field)) WITHOUT ROWID;
CREATE TABLE samples (series INTEGER, replication INTEGER, field INTEGER, value REAL,
    PRIMARY KEY (series, replication, field)) WITHOUT ROWID;
CREATE TABLE charts (key TEXT PRIMARY KEY, charts TEXT);
CREATE VIEW all_replications AS
    SELECT study, point, controller, replication, metric, "group", value
    FROM points JOIN entries USING (study, position) JOIN series USING (key)
    JOIN samples USING (series) JOIN fields USING (series, field)
    WHERE replication < replications;
CREATE VIEW replications AS
    SELECT * FROM all_replications WHERE study = (SELECT max(study) FROM studies)
"""


class StoreLockedError(OSError):
    """Another connection held a lock on the store for longer than the timeout."""


@attrs.frozen
class StoredPoint:
    """The description of one point in a store.

    Parameters
    ----------
    metadata
        The metadata of its comparison.
    keys
        For each controller, the key of its replications.
    replication_count
        The number of replications that it has when it is finished.
    is_finished
        Whether all of them have been computed.
    columns
        The columns of each controller's values, if they are not those of the metadata's metrics.
    """

    metadata: PointMetadata
    keys: Mapping[str, str]
    replication_count: int
    is_finished: bool
    columns: Mapping[str, Sequence[Column]] = attrs.Factory(dict)


class Store:
    """A connection to the store in `directory`, which is created if it is missing and `create`.

    The `add_` methods buffer their rows until `commit`, `flush` or `close`.
    """

    def __init__(self, directory: Path, create: bool) -> None:
        self.path = directory / FILE_NAME
        if create:
            try:
                directory.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                message = f"cannot be created as a directory: {error.strerror}"
                raise InputError(message, file=str(directory)) from None
        elif not self.path.is_file():
            message = f"has no {FILE_NAME}; store a study there with `linksim run --out`"
            raise InputError(message, file=str(directory))
        self._study_id = 0
        """0 until the study's row is written."""
        self._series_ids: dict[str, int] = {}
        self._pending_series: dict[str, Sequence[Column]] = {}
        self._pending_points: dict[int, StoredPoint] = {}
        self._pending_values: list[tuple[str, int, Floats]] = []
        self._next_commit_time = 0.0
        self._has_warned = False
        with self._translate_errors():
            self._database = sqlite3.connect(
                self.path, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None
            )
        if create and self._is_empty():
            self._create_tables()
        self._check_format()

    def query(
        self, statement: str, *arguments: object, timeout: float = _LOCK_TIMEOUT_SECONDS
    ) -> list[Any]:
        """Return the rows of `statement` with `arguments`. Wait `timeout` seconds for a lock."""
        start_time = time.monotonic()
        with self._translate_errors():
            while True:
                try:
                    return self._database.execute(statement, arguments).fetchall()
                except sqlite3.OperationalError as error:
                    if _get_error_code(error) != sqlite3.SQLITE_BUSY:
                        raise
                elapsed_seconds = time.monotonic() - start_time
                if elapsed_seconds >= timeout:
                    raise StoreLockedError(
                        f"{self.path}: is locked by another connection; close it and run the same"
                        " command, which resumes from the stored replications"
                    )
                if elapsed_seconds >= _LOCK_WARNING_SECONDS:
                    self._warn_about_lock()

    @contextmanager
    def read_transaction(self) -> Iterator[None]:
        """Give the enclosed queries one snapshot of the store, whatever other processes write."""
        self.query("SAVEPOINT reading")
        try:
            yield
        finally:
            if self._database.in_transaction:
                self.query("RELEASE reading")

    def read_values(self, key: str) -> dict[int, Floats]:
        """Return the values of `key` by replication, after verifying their checksums."""
        with self.read_transaction(), suppress(ValueError, TypeError):
            samples = self._read_samples(key)
            if checksums.verify_samples(self.query, key, samples):
                return samples
        raise InputError(DAMAGE_MESSAGE, file=str(self.path))

    def read_columns(self, key: str, column_count: int) -> list[Column]:
        """Return the columns of the values of `key`, each of which has `column_count` numbers."""
        statement = 'SELECT metric, "group" FROM fields JOIN series USING (series) WHERE key = ?'
        columns: list[Column] = self.query(f"{statement} ORDER BY field", key)
        if not len(set(columns)) == len(columns) == column_count:
            raise InputError(DAMAGE_MESSAGE, file=str(self.path))
        return columns

    def begin_study(self, provenance: Provenance, point_count: int) -> None:
        """Start a study of `point_count` points with the inputs in `provenance`.

        It is written with its first result, so that a command with invalid input adds no study.
        """
        start_time = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        document = encode_document(attrs.evolve(provenance, versions=get_installed_versions()))
        self._study_row = (start_time, point_count, document)

    def add_point(self, index: int, point: StoredPoint) -> None:
        """Add or replace the `point` at `index` in the current study."""
        self._pending_points[index] = point
        for name, key in point.keys.items():
            if name in point.columns:  # They are extended once a replication has reported them.
                self._pending_series[key] = point.columns[name]
            elif key not in self._series_ids:
                self._pending_series[key] = list_columns(point.metadata.metrics)

    def add_values(self, key: str, replication: int, values: Floats) -> None:
        """Add the `values` of the `replication` of `key`, which an added point must name."""
        self._pending_values.append((key, replication, values))

    def has_charts(self, key: str) -> bool:
        """Return True if charts are stored under `key`."""
        return bool(self.query("SELECT 1 FROM charts WHERE key = ?", key))

    def attach_charts(self, key: str, charts: Charts | None) -> None:
        """Give the current study the `charts` of `key`, which may be None if they are stored."""
        with self._write_transaction():
            self.query("INSERT OR IGNORE INTO charts VALUES (?, ?)", key, encode_document(charts))
            self.query("UPDATE studies SET charts_key = ? WHERE study = ?", key, self._study_id)
            if self._study_id:
                checksums.update_study_checksum(
                    self.query, self._study_id, checksums.STUDY_POSITION
                )

    def commit(self) -> None:
        """Write the buffered rows, unless the last write was recent or the store is locked."""
        if time.monotonic() < self._next_commit_time:
            return
        try:
            self.flush(_LOCK_WARNING_SECONDS)
        except StoreLockedError:
            # The study continues, and a later commit writes the rows.
            self._warn_about_lock()
            self._next_commit_time = time.monotonic() + _LOCK_RETRY_SECONDS

    def flush(self, timeout: float = _LOCK_TIMEOUT_SECONDS) -> None:
        """Write the buffered rows, after waiting up to `timeout` seconds for the lock."""
        has_changes = self._pending_values or any(
            point.is_finished or self._study_id for point in self._pending_points.values()
        )
        if not has_changes:
            return
        # The attributes change only after the transaction, which may be rolled back.
        with self._write_transaction(timeout):
            study_id = self._study_id or self._insert_study()
            series_ids = self._series_ids | {
                key: self._insert_series(key, columns)
                for key, columns in self._pending_series.items()
            }
            for index, point in self._pending_points.items():
                self._insert_point(study_id, index, point)
            self._insert_values(series_ids)
        self._study_id = study_id
        self._series_ids = series_ids
        self._pending_series = {}
        self._pending_points = {}
        self._pending_values = []
        self._next_commit_time = time.monotonic() + _COMMIT_INTERVAL_SECONDS

    def close(self) -> None:
        """Close the connection. Rows are pending only after an error, which must not be delayed."""
        try:
            self.flush(_LOCK_WARNING_SECONDS)
        except StoreLockedError:
            _logger.warning("%s: is locked, so the latest replications were not stored", self.path)
        finally:
            self._database.close()

    def _is_empty(self) -> bool:
        return not self.query("SELECT 1 FROM sqlite_master")

    def _create_tables(self) -> None:
        with self._write_transaction():
            if self._is_empty():  # Another process may have created them before the lock.
                for statement in _SCHEMA.split(";"):
                    self._database.execute(statement)
                self._database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                self._database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def _check_format(self) -> None:
        if self.query("PRAGMA application_id") != [(_APPLICATION_ID,)]:
            message = "is not a linksim results store; choose another directory"
            raise InputError(message, file=str(self.path))
        [(version,)] = self.query("PRAGMA user_version")
        if version != FORMAT_VERSION:
            raise InputError(
                f"has format {version}, but this linksim reads up to format {FORMAT_VERSION};"
                " upgrade linksim",
                file=str(self.path),
            )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Raise SQLite's errors as InputError for a damaged file, and as OSError otherwise."""
        try:
            yield
        except sqlite3.OperationalError as error:
            # The generic code means, for example, a missing table or text that is not UTF-8.
            if _get_error_code(error) == sqlite3.SQLITE_ERROR:
                raise InputError(f"is damaged: {str(error)!r:.100}", file=str(self.path)) from None
            raise OSError(
                f"{self.path}: {error}; the stored replications are intact, and the same command"
                " will resume from them"
            ) from None
        except sqlite3.DatabaseError as error:
            message = f"cannot be read: {summarize_error(error):.100}"
            raise InputError(message, file=str(self.path)) from None

    @contextmanager
    def _write_transaction(self, timeout: float = _LOCK_TIMEOUT_SECONDS) -> Iterator[None]:
        """Run a transaction, after waiting up to `timeout` seconds for other connections."""
        with self._translate_errors(), self._database:
            # With the exclusive lock, no reader can block a later statement.
            self.query("BEGIN EXCLUSIVE", timeout=timeout)
            yield

    def _warn_about_lock(self) -> None:
        if not self._has_warned:
            self._has_warned = True
            _logger.warning(
                "%s: is locked by another connection, such as an open cursor; waiting up to %d s"
                " for it to close",
                self.path,
                _LOCK_TIMEOUT_SECONDS,
            )

    def _read_samples(self, key: str) -> dict[int, Floats]:
        rows = self.query(
            "SELECT replication, value FROM samples JOIN series USING (series) WHERE key = ?"
            " ORDER BY replication, field",
            key,
        )
        if not rows:
            return {}
        indices, values = np.array(rows, float).T
        replications = np.unique(indices).astype(int).tolist()
        return dict(zip(replications, values.reshape(len(replications), -1).copy(), strict=True))

    def _insert_study(self) -> int:
        """Insert the row of the current study, and return its ID."""
        statement = "INSERT INTO studies VALUES (NULL, ?, ?, ?, NULL)"
        study_id = self._database.execute(statement, self._study_row).lastrowid
        assert study_id is not None
        checksums.create_checksum_tables(self.query)
        checksums.update_study_checksum(self.query, study_id, checksums.STUDY_POSITION)
        return study_id

    def _insert_series(self, key: str, columns: Sequence[Column]) -> int:
        """Insert `key` and its `columns` if they are new, and return the series ID."""
        self.query("INSERT OR IGNORE INTO series VALUES (NULL, ?)", key)
        [(series_id,)] = self.query("SELECT series FROM series WHERE key = ?", key)
        rows = ((series_id, index, *column) for index, column in enumerate(columns))
        self._database.executemany("INSERT OR IGNORE INTO fields VALUES (?, ?, ?, ?)", rows)
        return int(series_id)

    def _insert_point(self, study_id: int, index: int, point: StoredPoint) -> None:
        self.query(
            "REPLACE INTO points VALUES (?, ?, ?, ?, ?, ?)",
            study_id,
            index,
            encode_document(point.metadata.point),
            encode_document(point.metadata),
            point.replication_count,
            point.is_finished,
        )
        self.query("DELETE FROM entries WHERE study = ? AND position = ?", study_id, index)
        rows = ((study_id, index, name, key) for name, key in point.keys.items())
        self._database.executemany("INSERT INTO entries VALUES (?, ?, ?, ?)", rows)
        checksums.update_study_checksum(self.query, study_id, index)

    def _insert_values(self, series_ids: Mapping[str, int]) -> None:
        self._database.executemany(
            "INSERT OR IGNORE INTO samples VALUES (?, ?, ?, ?)",
            (
                (series_ids[key], replication, column, value)
                for key, replication, values in self._pending_values
                for column, value in enumerate(values.tolist())
            ),
        )
        self._database.executemany(
            "INSERT OR IGNORE INTO sample_checksums VALUES (?, ?, ?)",
            (
                (series_ids[key], replication, checksums.compute_sample_checksum(values))
                for key, replication, values in self._pending_values
            ),
        )


def _get_error_code(error: sqlite3.OperationalError) -> int:
    """Return SQLite's code for `error`, or the generic code if Python's wrapper raised it."""
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)
