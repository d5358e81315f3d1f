"""The store's optional `variants` table, which maps user code and its inputs to series keys.

What user code reads is known only after it ran, so it cannot be part of a key computed in
advance. A *base key* therefore has one *variant* for each set of inputs that it was run with.
Rows are only appended, and a variant's dependencies are the union of its rows.
"""

import json
from collections.abc import Callable

from linksim.analysis.store import Store
from linksim.tracking.dependencies import MODIFIED, Dependency, Kind, Versions

_SCHEMA = """
CREATE TABLE IF NOT EXISTS variants (base_key TEXT, key TEXT, controller TEXT, dependencies TEXT,
    PRIMARY KEY (base_key, key, dependencies)) WITHOUT ROWID
"""
_NEVER_CURRENT = json.dumps([[Kind.FILE, "", MODIFIED]])


def find_variant(
    store: Store, base_key: str, get_version: Callable[[Dependency], str]
) -> tuple[str, Versions] | None:
    """Return the key and dependencies of a current variant of `base_key` in `store`, or None.

    `get_version` returns the current version of a dependency.
    """
    if not store.query("SELECT 1 FROM sqlite_master WHERE name = 'variants'"):
        return None
    variants: dict[str, list[tuple[Dependency, str]]] = {}
    rows = store.query("SELECT key, dependencies FROM variants WHERE base_key = ?", base_key)
    for key, encoded in rows:
        try:
            decoded = [
                (Dependency(Kind(kind), name), version)
                for kind, name, version in json.loads(encoded)
            ]
        except ValueError, TypeError:
            return None  # The row is damaged, so the replications are computed again.
        variants.setdefault(key, []).extend(decoded)
    for key, versions in variants.items():
        if all(get_version(dependency) == version for dependency, version in versions):
            return key, dict(versions)
    return None


def add_dependencies(
    store: Store, base_key: str, key: str, controller: str, versions: Versions
) -> None:
    """Add `versions` to the variant `key` of `base_key` in `store`, which `controller` ran."""
    encoded = json.dumps(sorted([*dependency, version] for dependency, version in versions.items()))
    store.query(_SCHEMA)
    store.query(
        "INSERT OR IGNORE INTO variants VALUES (?, ?, ?, ?)", base_key, key, controller, encoded
    )


def invalidate_variants(store: Store, controller: str) -> None:
    """Exclude all variants of `controller` in `store` from reuse. Their studies stay readable."""
    store.query(
        "INSERT OR IGNORE INTO variants SELECT base_key, key, controller, ? FROM variants"
        " WHERE controller = ?",
        _NEVER_CURRENT,
        controller,
    )
