"""Checks the names in a scenario's `[labels]` table, and gets a model's labels of swept paths."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import attrs

from linksim.api.metrics import Metric
from linksim.api.model import Model
from linksim.config.labels import LabelTable, append_unit, format_path_label
from linksim.config.overrides import flatten_table, get_value_at_path, join_path, split_path
from linksim.config.sweep import Sweep
from linksim.errors import InputError, format_unknown_name


def list_metric_paths(model: Model) -> list[str]:
    """Return the keys that `[labels.metrics]` accepts for `model`: metrics, and their groups."""
    return _list_paths(model.metrics, model.command_metric_names)


def check_metric_labels(table: Mapping[str, Any], metrics: Sequence[Metric]) -> None:
    """Raise InputError if the `[labels.metrics]` of the scenario `table` are not of `metrics`."""
    _check_names("metrics", "metric", LabelTable.read(table).metrics, _list_paths(metrics, ()))


def _list_paths(metrics: Sequence[Metric], further_names: Iterable[str]) -> list[str]:
    names = [join_path([metric.name]) for metric in metrics]
    groups = [join_path([metric.name, group]) for metric in metrics for group in metric.groups]
    return [*names, *further_names, *groups]


def check_label_names(
    table: Mapping[str, Any],
    metric_paths: Collection[str],
    controller_names: Collection[str],
    sweep: Sweep,
) -> None:
    """Raise InputError if the `[labels]` of the scenario `table` name something that it lacks.

    The known names are `metric_paths`, `controller_names`, the paths of `sweep`, and any other
    path that `table` tunes or sets.
    """
    labels = LabelTable.read(table)
    swept_paths = list(next(iter(sweep)))
    unknown_paths = [path for path in labels.paths if not _has_path(table, path)]
    _check_names("metrics", "metric", labels.metrics, metric_paths)
    _check_names("paths", "swept path", unknown_paths, swept_paths)
    _check_names("controllers", "controller", labels.controllers, controller_names)


def remove_stale_labels(table: Mapping[str, Any], original: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `[labels]` of `table`, without the paths and controllers only `original` has."""

    def is_removed(path: str) -> bool:
        return _has_path(original, path) and not _has_path(table, path)

    labels = LabelTable.read(table)
    remaining = attrs.evolve(
        labels,
        paths={path: label for path, label in labels.paths.items() if not is_removed(path)},
        controllers={
            name: label
            for name, label in labels.controllers.items()
            if not is_removed(join_path(["controllers", name]))
        },
    )
    return {name: section for name, section in attrs.asdict(remaining).items() if section}


def create_path_labels(model: Model, model_name: str, sweep: Sweep) -> dict[str, str]:
    """Return the labels that `model` has for the paths of `sweep` in the table `model_name`."""
    labels = {}
    for steps in sweep.axes:
        for path in steps[0]:
            keys = split_path(path)
            if keys[0] != model_name or keys[-1] not in model.setting_labels:
                continue
            label, unit = model.setting_labels[keys[-1]]
            # A value such as "4 h" has its own unit.
            has_text = any(isinstance(step[path], str) for step in steps)
            labels[path] = append_unit(format_path_label(path, label), "" if has_text else unit)
    return labels


def _check_names(section: str, kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(format_unknown_name(kind, name, known), key=f"labels.{section}")


def _has_path(table: Mapping[str, Any], path: str) -> bool:
    """Return True if the scenario `table` sets, sweeps or tunes `path`."""
    if get_value_at_path(table, path) is not None:
        return True
    for section_path in ("sweep", "tune.vary"):
        section = get_value_at_path(table, section_path)
        leaves = flatten_table(section, lambda item: False) if isinstance(section, Mapping) else {}
        if any(f"{leaf}.".startswith(f"{path}.") for leaf in leaves):
            return True
    return False
