"""The `[labels]` table, and the default labels of names and dotted paths."""

from collections.abc import Mapping
from typing import Any, Self

import attrs

from linksim.config.overrides import flatten_table, split_path
from linksim.config.schema import convert_table
from linksim.errors import InputError, add_error_context, format_unknown_name

_MAX_LABEL_LENGTH = 200


@attrs.frozen
class LabelTable:
    """The chart labels that a scenario sets for `metrics`, swept `paths` and `controllers`."""

    metrics: dict[str, str] = attrs.Factory(dict)
    paths: dict[str, str] = attrs.Factory(dict)
    controllers: dict[str, str] = attrs.Factory(dict)

    @classmethod
    def read(cls, scenario_table: Mapping[str, Any]) -> Self:
        """Return the `[labels]` of `scenario_table`, without checking that their names exist."""
        section_names = attrs.fields_dict(cls)
        sections = {}
        with add_error_context("labels"):
            for name, section in convert_table(scenario_table.get("labels", {})).items():
                if name not in section_names:
                    raise InputError(format_unknown_name("table", name, section_names))
                with add_error_context(name):
                    sections[name] = _read_section(convert_table(section), name != "controllers")
        return cls(**sections)


def format_name_label(name: str) -> str:
    """Return the identifier `name` as words: `Reward rate` for `reward_rate`."""
    return capitalize_label(name.replace("_", " ").strip() or name)


def capitalize_label(label: str) -> str:
    """Return `label` with a capital first letter, and its other letters unchanged."""
    return label[:1].upper() + label[1:]


def format_path_label(path: str, setting_label: str = "") -> str:
    """Return a label for `path`: `Size of voice` for `link.classes.voice.size`.

    A non-empty `setting_label` replaces the words of the last key.
    """
    table_name, *keys = split_path(path)
    if not keys:
        return format_name_label(path)
    *owners, key = keys
    if table_name != "controllers" and len(owners) > 1:
        del owners[0]  # The name of a collection, such as `classes`.
    label = setting_label or format_name_label(key)
    return f"{label} of {' '.join(owners)}" if owners else label


def append_unit(label: str, unit: str) -> str:
    """Return `label` with `unit` in parentheses, unless `unit` is empty."""
    return f"{label} ({unit})" if unit else label


def _read_section(section: Mapping[str, Any], has_dotted_keys: bool) -> dict[str, str]:
    """Return the labels in `section`, whose nested tables are paths if `has_dotted_keys`."""
    labels = flatten_table(section, lambda table: False) if has_dotted_keys else dict(section)
    for name, label in labels.items():
        if not isinstance(label, str) or len(label) > _MAX_LABEL_LENGTH:
            message = f"must be a string of at most {_MAX_LABEL_LENGTH} characters"
            raise InputError(f"{message}, got {label!r:.60}", key=name)
    return labels
