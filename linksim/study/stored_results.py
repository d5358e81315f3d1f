"""Reads a stored study, without its scenario file, logs or plug-ins."""

import os
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

import attrs
import numpy as np

from linksim.analysis.checksums import verify_study
from linksim.analysis.comparison import Comparison, PointMetadata, count_columns, locate_columns
from linksim.analysis.provenance import Provenance
from linksim.analysis.schema import SchemaError, decode_document
from linksim.analysis.store import DAMAGE_MESSAGE, Store
from linksim.api.charts import Charts
from linksim.api.controller import BaseController
from linksim.config.sweep import SweepPoint
from linksim.errors import InputError
from linksim.study.results import Results


@attrs.frozen
class _StoredPointDetails:
    """The `PointDetails` of a stored study, which has charts but no controllers."""

    point: SweepPoint
    charts: Charts
    controllers: Mapping[str, BaseController] = attrs.Factory(dict)

    def save(self, controller: str, path: Path) -> None:
        """Raise InputError, because `controller` is not stored and cannot be written to `path`."""
        raise InputError(
            f"cannot save {controller!r}: a store has metric values, not controllers;"
            " use linksim.save, or the results of linksim.run"
        )


def open_results(directory: str | os.PathLike[str], study: int | None = None) -> Results:
    """Read a study that `run` stored.

    Parameters
    ----------
    directory
        The directory that `run` received as `out`.
    study
        The number of the study, counted from 1. The default is the latest.

    Returns
    -------
    Results
        The stored results, without `controllers`. In an unfinished study, each point has the
        replications that all its controllers have finished.

    Raises
    ------
    InputError
        If `directory` has no such study, or the store is damaged.
    """
    with closing(Store(Path(directory), create=False)) as store:
        try:
            if _is_file_intact(store):
                return _read_study(store, str(directory), study)
        except InputError:
            raise
        except SchemaError as error:
            message = f"is damaged, or was written by a later linksim: {error}"
            raise InputError(message, file=str(store.path)) from None
        except ValueError, LookupError, TypeError, AttributeError, OverflowError:
            pass  # A damaged row may hold a value of any type.
        raise InputError(DAMAGE_MESSAGE, file=str(store.path))


def _is_file_intact(store: Store) -> bool:
    # SQLite pads a truncated page with zeros, and its own check may then pass.
    [(page_size,)] = store.query("PRAGMA page_size")
    if store.path.stat().st_size % page_size:
        return False
    return store.query("PRAGMA quick_check(1)") == [("ok",)]


def _read_study(store: Store, directory: str, study_id: int | None) -> Results:
    study_ids = [number for (number,) in store.query("SELECT study FROM studies")]
    if study_id is None:
        study_id = max(study_ids, default=1)
    if study_id not in study_ids:
        message = f"has no study {study_id}; the number of stored studies is {len(study_ids)}"
        raise InputError(message, file=directory)
    with store.read_transaction():
        if not verify_study(store.query, study_id):
            raise InputError(DAMAGE_MESSAGE, file=str(store.path))
    [(point_count, provenance_json, charts_json)] = store.query(
        "SELECT points, provenance, charts FROM studies LEFT JOIN charts ON key = charts_key"
        " WHERE study = ?",
        study_id,
    )
    point_rows = store.query(
        "SELECT position, heading, replications, finished FROM points WHERE study = ?"
        " ORDER BY position",
        study_id,
    )
    comparisons = []
    finished_count = 0
    for index, metadata_json, replication_count, is_finished in point_rows:
        finished_count += is_finished
        metadata = decode_document(metadata_json, PointMetadata)
        comparison = _read_comparison(store, study_id, index, metadata, replication_count)
        if comparison:
            comparisons.append(comparison)
    if not comparisons:
        message = f"study {study_id} has no finished replication yet; run its command again"
        raise InputError(message, file=directory)
    notes = []
    if len(study_ids) > 1:
        notes.append(f"this is study {study_id} of {len(study_ids)} in its directory")
    if finished_count < point_count:
        notes.append(
            f"unfinished: {finished_count} of {point_count} points are complete;"
            " run the study's command again to resume"
        )
    middle_point = comparisons[(len(comparisons) - 1) // 2].metadata.point
    charts = decode_document(charts_json, Charts) if charts_json else Charts()
    provenance = decode_document(provenance_json, Provenance)
    details = _StoredPointDetails(middle_point, charts)
    return Results(provenance, tuple(comparisons), details, tuple(notes))


def _read_comparison(
    store: Store, study_id: int, point_index: int, metadata: PointMetadata, planned_count: int
) -> Comparison | None:
    """Return a point with those of its `planned_count` replications that are finished, if any."""
    statement = "SELECT controller, key FROM entries WHERE study = ? AND position = ?"
    keys = dict(store.query(statement, study_id, point_index))
    values = {name: store.read_values(key) for name, key in keys.items()}
    unfinished_indices = (
        index
        for index in range(planned_count)
        if any(index not in replications for replications in values.values())
    )
    finished_count = next(unfinished_indices, planned_count)
    if not finished_count:
        return None
    if finished_count < planned_count:
        note = f"only {finished_count:,} of the {planned_count:,} replications are finished"
        metadata = attrs.evolve(metadata, notes=(*metadata.notes, note))
    sample_count = finished_count + metadata.resample_count
    shape = (sample_count, len(metadata.engines), count_columns(metadata.metrics))
    samples = np.full(shape, np.nan)
    for row, name in enumerate(metadata.engines):
        if name in values:  # A controller that failed has no entry.
            columns = store.read_columns(keys[name], len(values[name][0]))
            indices = locate_columns(columns, metadata.metrics)
            samples[:, row, indices] = [values[name][index] for index in range(sample_count)]
    return Comparison.from_samples(metadata, samples)
