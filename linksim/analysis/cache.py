"""Finished replications, by key, so that none is computed twice."""

import uuid
from collections.abc import Collection
from typing import NamedTuple

import attrs

from linksim.analysis import variants
from linksim.analysis.store import Store, StoredPoint
from linksim.api.metrics import Column
from linksim.tracking.dependencies import (
    CODE_KINDS,
    Dependency,
    Versions,
    compute_version,
    is_current,
)
from linksim.tracking.records import collect_versions
from linksim.utils.arrays import Floats

VERIFICATION_BUDGET_SECONDS = 2
"""Time for verifying stored replications, after the first verification of each controller."""


class ReportedColumns(NamedTuple):
    """The `columns` that follow the model's declared ones, and the `origin` that returned them."""

    columns: list[Column]
    origin: str


@attrs.define
class _Variant:
    """The replications of user code under one base key, for one version of its inputs."""

    base_key: str
    controller: str
    locations: Collection[str]
    versions: Versions | None
    """None until a replication has been computed."""


class ReplicationCache:
    """The replications of one study, in memory and in `store` if it is not None.

    Unless `allow_reuse`, each look-up is empty, so that every replication is computed.
    """

    def __init__(self, store: Store | None, allow_reuse: bool = True) -> None:
        self._store = store
        self._allow_reuse = allow_reuse
        self._values: dict[str, dict[int, Floats]] = {}
        self._reported_columns: dict[str, ReportedColumns] = {}
        self.reused_count = 0
        """The number of replications that were read from the store."""
        self._variants: dict[str, _Variant] = {}
        self._variant_keys: dict[str, str] = {}
        self._code_versions: Versions = {}
        self._unverified_counts: dict[str, int] = {}
        self._verification_seconds: dict[str, float] = {}

    @property
    def has_store(self) -> bool:
        """Whether replications are also written to a store."""
        return self._store is not None

    def resolve_key(self, base_key: str, controller: str, locations: Collection[str]) -> str:
        """Return the key of the replications of `controller`.

        It combines `base_key` with the current inputs of the user code at `locations`.
        """
        if not locations:
            return base_key
        if self._allow_reuse and base_key in self._variant_keys:
            key = self._variant_keys[base_key]
            versions = self._variants[key].versions or {}
            data_versions = {
                dependency: version
                for dependency, version in versions.items()
                if dependency.kind not in CODE_KINDS
            }
            if is_current(data_versions):
                return key
        stored = None
        if self._store and self._allow_reuse:
            self._code_versions |= collect_versions(locations)
            stored = variants.find_variant(self._store, base_key, self._get_version)
        key, stored_versions = stored or (uuid.uuid4().hex, None)
        self._variant_keys[base_key] = key
        self._variants[key] = _Variant(base_key, controller, locations, stored_versions)
        return key

    def _get_version(self, dependency: Dependency) -> str:
        """Return the loaded version of code, or the current version of data."""
        if dependency.kind not in CODE_KINDS:
            return compute_version(dependency)
        if dependency not in self._code_versions:
            self._code_versions[dependency] = compute_version(dependency)
        return self._code_versions[dependency]

    def record_dependencies(self, key: str) -> None:
        """Add what the user code of `key` has read to its variant, before `add_replication`."""
        variant = self._variants.get(key)
        if variant is None:
            return
        recorded = variant.versions or {}
        added = dict(collect_versions(variant.locations).items() - recorded.items())
        if self._store and (added or variant.versions is None):
            variants.add_dependencies(self._store, variant.base_key, key, variant.controller, added)
        variant.versions = recorded | added

    def needs_verification(self, key: str) -> bool:
        """Return True if a stored replication of `key` must be recomputed before its reuse."""
        if not self._unverified_counts.get(key):
            return False
        is_first = self._variants[key].controller not in self._verification_seconds
        return is_first or sum(self._verification_seconds.values()) < VERIFICATION_BUDGET_SECONDS

    def record_verification(self, key: str, is_valid: bool, seconds: float) -> str:
        """Record a verification of `key` that took `seconds`, and return the key to use.

        Unless `is_valid`, that is a new key, and the controller's stored values are not reused.
        """
        variant = self._variants[key]
        reused_count = self._unverified_counts.pop(key)
        # A controller's first verification does not count towards the budget.
        elapsed_seconds = self._verification_seconds.get(variant.controller, -seconds)
        self._verification_seconds[variant.controller] = elapsed_seconds + seconds
        if is_valid:
            self.record_dependencies(key)
            return key
        # An input that tracking cannot see has changed, and other points may depend on it too.
        assert self._store is not None
        variants.invalidate_variants(self._store, variant.controller)
        self.reused_count -= reused_count
        del self._variant_keys[variant.base_key]
        return self.resolve_key(variant.base_key, variant.controller, variant.locations)

    def get_replications(self, key: str, is_resampled: bool) -> dict[int, Floats]:
        """Return the values of `key` by replication, in a dict that `add_replication` extends.

        If `is_resampled`, the values are a replay and its resamples, and count as one replication.
        """
        if self._allow_reuse and key in self._values:
            return self._values[key]
        values = self._store.read_values(key) if self._store and self._allow_reuse else {}
        self._values[key] = values
        stored_count = int(0 in values) if is_resampled else len(values)
        self.reused_count += stored_count
        if key in self._variants:
            self._unverified_counts[key] = stored_count
        return values

    def get_reported_columns(self, key: str, declared_count: int) -> ReportedColumns | None:
        """Return the columns of `key` after its `declared_count`, or None if they are unknown."""
        if key not in self._reported_columns and self._store and self._values.get(key):
            column_count = len(next(iter(self._values[key].values())))
            columns = self._store.read_columns(key, column_count)[declared_count:]
            self._reported_columns[key] = ReportedColumns(columns, "the stored replications")
        return self._reported_columns.get(key)

    def set_reported_columns(self, key: str, columns: ReportedColumns) -> None:
        """Fix the reported `columns` of `key`, and their order in each replication."""
        self._reported_columns[key] = columns

    def invalidate_stored_values(self) -> None:
        """Exclude the stored replications of this study's user code from reuse by later ones."""
        if self._store:
            names = {
                item.controller for item in self._variants.values() if item.versions is not None
            }
            for controller in sorted(names):
                variants.invalidate_variants(self._store, controller)

    def add_replication(self, key: str, replication: int, values: Floats) -> None:
        """Add the `values` of the `replication` of `key`."""
        self._values[key][replication] = values
        if self._store:
            self._store.add_values(key, replication, values)

    def add_point(self, index: int, point: StoredPoint) -> None:
        """Add or replace the `point` at `index` in the store, if there is one."""
        if self._store:
            self._store.add_point(index, point)

    def commit(self) -> None:
        """Let the store, if there is one, write what was added."""
        if self._store:
            self._store.commit()
