"""Protects scenarios, tables and exported files that were edited by hand from being overwritten.

A CSV file has no room for a checksum, so the digest of each such file that linksim writes is
recorded in the user's state directory. A file with any other content needs `force`.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from linksim.errors import InputError

EDITABLE_SUFFIXES = (".toml", ".csv", ".xml")


def check_unedited(path: Path, force: bool) -> None:
    """Raise `InputError` if writing `path` would discard edits, unless `force` is true."""
    if force or path.suffix.lower() not in EDITABLE_SUFFIXES:
        return
    if path.is_file() and path.stat().st_size > 0 and not _get_record_path(path).exists():
        raise InputError(
            "exists, and was edited or not written by linksim;"
            " choose another name, or overwrite it with --force (force=True)",
            file=str(path),
        )


@contextmanager
def protect_edits(path: Path, force: bool) -> Iterator[None]:
    """Check `path` before the block writes it, and record its new content afterwards.

    With `force`, the check is skipped.
    """
    check_unedited(path, force)
    yield
    if path.suffix.lower() in EDITABLE_SUFFIXES:
        # Without a writable state directory, the next overwrite needs `force`.
        with suppress(OSError):
            record_path = _get_record_path(path)
            record_path.parent.mkdir(parents=True, exist_ok=True)
            record_path.touch()


def _get_record_path(path: Path) -> Path:
    """Return the marker file that exists if linksim wrote the current content of `path`."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return platformdirs.user_state_path("linksim") / "outputs" / digest
