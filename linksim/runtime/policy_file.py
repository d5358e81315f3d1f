"""Policy files: a prepared controller's state, as a NumPy archive with a JSON header.

A file holds no code and no pickle. It can name an installed controller, and nothing else that runs.
"""

import json
import zipfile
import zlib
from pathlib import Path
from types import UnionType
from typing import IO, Any

import attrs
import numpy as np

from linksim.api.capabilities import SavesPolicies
from linksim.api.controller import BaseController, merge_state
from linksim.api.model import Model
from linksim.errors import InputError
from linksim.runtime.policy_schema import PolicySchema
from linksim.runtime.registry import get_entry_point_name, list_controller_names
from linksim.utils.arrays import Array

POLICY_SUFFIX = ".policy"
FORMAT_VERSION = 2
_MAX_POLICY_BYTES = 4 * 2**30
_FORMAT = "linksim policy"
_DAMAGED_MESSAGE = "is not a policy file of linksim's, or is damaged"
_DECODING_ERRORS = (KeyError, TypeError, ValueError, MemoryError, RuntimeError, EOFError)
_HEADER_TYPES: dict[str, type | UnionType] = {
    "format": str,
    "version": int,
    "class": str,
    "entry_point": str | None,
    "model": dict,
    "values": dict,
    "read_only": list,
    "omitted": list | None,
}
# The keys that earlier releases did not write.
_HEADER_DEFAULTS = {"omitted": None}


@attrs.frozen
class SavedPolicy:
    """The `header` and the `state`, by stored key, of the policy `file`."""

    file: str
    header: dict[str, Any]
    state: dict[str, Any]

    def get_builtin_name(self) -> str:
        """Return the name of the installed controller whose state this is."""
        name = self.header["entry_point"]
        if name not in list_controller_names():
            raise InputError(
                f"{self.file} needs the class {self.header['class']};"
                " give that too, as `use` or to load_policy"
            )
        return str(name)

    def restore(self, cls: type[BaseController]) -> BaseController:
        """Return a frozen instance of `cls` with the stored state."""
        if not self._matches_class(cls):
            raise InputError(f"{self.file} holds a {self.header['class']}, not a {cls.__name__}")
        schema = PolicySchema.for_class(cls, self.header["version"])
        schema.check_keys(self.state, self.header["omitted"], self.file)
        controller = cls.__new__(cls)
        saved_for = {"_saved_for": (self.file, self.header["model"])}
        controller.__setstate__(schema.decode_state(self.state) | saved_for)
        return controller

    def _matches_class(self, cls: type[BaseController]) -> bool:
        """Return True if `cls` has the stored class name or the stored entry point."""
        if cls.__name__ == self.header["class"]:
            return True
        entry_point = self.header["entry_point"]
        return entry_point is not None and entry_point == get_entry_point_name(cls)


def _get_signature(model: Model) -> dict[str, Any]:
    if not isinstance(model, SavesPolicies):
        raise InputError(f"the controllers of {type(model).__name__} cannot be saved")
    return model.get_signature()


def check_policy_compatible(controller: BaseController, model: Model) -> None:
    """Raise `InputError` unless the loaded `controller` was saved for a system like `model`'s."""
    file, saved_signature = vars(controller)["_saved_for"]
    signature = _get_signature(model)
    for key, value in signature["shape"].items():
        saved_value = saved_signature["shape"].get(key)
        if key not in signature.get("averages", ()) and saved_value != value:
            raise InputError(f"{file} was made for {key} {saved_value!s:.80}, not {value!s:.80}")


def write_policy(controller: BaseController, model: Model, file: IO[bytes]) -> list[str]:
    """Write `controller`, prepared for `model`, to `file`; return the unstorable keys."""
    state = merge_state(object.__getstate__(controller))
    state.pop("_saved_for", None)
    if "remark" in state:
        state["remark"] = ""  # It applies only to the scenario that prepared the controller.
    schema = PolicySchema.for_class(type(controller), FORMAT_VERSION)
    state = {schema.get_key(name): value for name, value in state.items()}
    arrays = {}
    values = {}
    for key, value in state.items():
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            arrays[key] = value
        elif _is_json_value(value):
            values[key] = value
    header = {
        "format": _FORMAT,
        "version": FORMAT_VERSION,
        "class": type(controller).__name__,
        "entry_point": get_entry_point_name(type(controller)),
        "model": _get_signature(model),
        "values": values,
        "read_only": [name for name, array in arrays.items() if not array.flags.writeable],
        "omitted": sorted(schema.get_field_keys().difference(arrays, values)),
    }
    entries: dict[str, Any] = {f"array.{name}": array for name, array in arrays.items()}
    np.savez_compressed(
        file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **entries
    )
    return sorted(state.keys() - arrays.keys() - values.keys())


def _is_json_value(value: object) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_json_value(item) for key, item in value.items())
    if type(value) in (list, tuple):
        return all(map(_is_json_value, value))  # type: ignore[call-overload]
    return isinstance(value, int | float | str | None)


def read_policy(path: Path) -> SavedPolicy:
    """Return the content of the policy file at `path`. No code in it is ever run."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _MAX_POLICY_BYTES:
                raise InputError("holds over 4 GiB, the limit for a policy", file=path.name)
        with np.load(path, allow_pickle=False) as entries:
            header: dict[str, Any] = _HEADER_DEFAULTS | json.loads(entries["header"].tobytes())
            _check_header(header, path.name)
            arrays: dict[str, Array] = {
                key.removeprefix("array."): entries[key] for key in entries if key != "header"
            }
        for name in header["read_only"]:
            arrays[name].flags.writeable = False
        return SavedPolicy(path.name, header, header["values"] | arrays)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", file=path.name) from None
    except (zipfile.BadZipFile, zlib.error, *_DECODING_ERRORS):
        raise InputError(_DAMAGED_MESSAGE, file=path.name) from None


def _check_header(header: dict[str, Any], file: str) -> None:
    """Raise InputError unless `header` has a readable version and exactly the expected keys."""
    if header.get("format") != _FORMAT:
        raise InputError(_DAMAGED_MESSAGE, file=file)
    if header.get("version", FORMAT_VERSION) > FORMAT_VERSION:
        raise InputError(f"has format {header['version']}, which needs a later linksim", file=file)
    if unknown_keys := header.keys() - _HEADER_TYPES.keys():
        message = f"is damaged: its header has the unknown key {min(unknown_keys)!r:.60}"
        raise InputError(message, file=file)
    for key, expected_type in _HEADER_TYPES.items():
        if key not in header:
            raise InputError(f"is damaged: its header lacks the key {key!r}", file=file)
        if not isinstance(header[key], expected_type):
            raise InputError(f"is damaged: its header key {key!r} has the wrong type", file=file)
