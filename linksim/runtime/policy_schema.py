"""Maps a controller's attributes to the keys of a policy file, and back.

A controller class may have three class attributes, each merged over its base classes:

- `policy_keys` gives the attribute name for each stored key. Stored keys never change, so an
  attribute can be renamed. An attribute that is not listed is stored under its own name.
- `policy_defaults` gives the value of each key that a file may lack, or a function that computes
  it from the stored values.
- `format_1_policy_defaults` does the same for files of format 1 only.
"""

import copy
from collections.abc import Collection, Mapping
from typing import Any, Self

import attrs

from linksim.api.controller import BaseController
from linksim.errors import InputError

_BUILT_IN_PACKAGE = "linksim.controllers."


@attrs.frozen
class PolicySchema:
    """The stored keys of one controller class."""

    controller_class: type[BaseController]
    attributes: Mapping[str, str]
    """The attribute name for each declared key."""
    defaults: Mapping[str, Any]
    """The value of each key that a file may lack."""

    @classmethod
    def for_class(cls, controller_class: type[BaseController], format_version: int) -> Self:
        """Return the schema of `controller_class` in files of `format_version`."""
        attributes = _merge_class_attribute(controller_class, "policy_keys")
        defaults = _merge_class_attribute(controller_class, "policy_defaults")
        if format_version == 1:
            defaults |= _merge_class_attribute(controller_class, "format_1_policy_defaults")
        return cls(controller_class, attributes, defaults)

    def get_key(self, attribute: str) -> str:
        """Return the key under which `attribute` is stored."""
        for key, name in self.attributes.items():
            if name == attribute:
                return key
        if attribute in self.attributes:
            raise InputError(
                f"cannot save the attribute {attribute!r} of {self.controller_class.__name__},"
                f" because that key stores {self.attributes[attribute]!r}; rename the attribute"
            )
        return attribute

    def get_field_keys(self) -> set[str]:
        """Return the key of each attrs field of the class, whether or not it can be stored."""
        return {self.get_key(field.name) for field in attrs.fields(self.controller_class)}

    def check_keys(
        self, stored_keys: Collection[str], omitted_keys: Collection[str] | None, file: str
    ) -> None:
        """Raise InputError if the `stored_keys` of `file` have an unknown key or lack a needed one.

        `omitted_keys` are the fields that were unset or not storable when the file was written.
        It is None if the file does not list them; then only a built-in class can be checked.
        """
        class_name = self.controller_class.__name__
        if self.controller_class.__module__.startswith(_BUILT_IN_PACKAGE):
            if unknown_keys := set(stored_keys) - self.attributes.keys():
                raise InputError(
                    f"{file} has the key {min(unknown_keys)!r:.60}, which {class_name} does not"
                    " store; the file is damaged, or was written by a later linksim"
                )
            required_keys = set(self.attributes)
        elif omitted_keys is None:
            required_keys = set()
        else:
            required_keys = self.get_field_keys()
        if missing_keys := required_keys.difference(stored_keys, omitted_keys or (), self.defaults):
            raise InputError(
                f"{file} lacks the key {min(missing_keys)!r}, which {class_name} needs;"
                " save the policy again"
            )

    def decode_state(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """Return the values in `stored`, and the defaults for absent keys, by attribute name."""
        values = dict(stored)
        for key, default in self.defaults.items():
            if key not in values:
                values[key] = default(stored) if callable(default) else copy.deepcopy(default)
        return {self.attributes.get(key, key): value for key, value in values.items()}


def _merge_class_attribute(cls: type, name: str) -> dict[str, Any]:
    """Return the union of the mappings called `name` in `cls` and its bases; subclasses win."""
    merged: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        merged.update(vars(base).get(name, {}))
    return merged
