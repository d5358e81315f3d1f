"""The keys of the JSON documents in a results store.

Stored keys are part of the file format and never change. To rename an attribute, change only the
attribute's name in its schema. A new key needs a default, because existing stores lack it.
"""

import functools
import json
import operator
from collections.abc import Mapping
from typing import Any

import attrs
import cattrs

from linksim.analysis.comparison import PointMetadata
from linksim.analysis.provenance import Provenance, to_json_value
from linksim.api.charts import BarChart, CellMap, Charts, Curve, FractionMap, GraphMap, LineMap
from linksim.api.metrics import Bound, Metric, Objective, RareEventSpec, TradeOff


class SchemaError(ValueError):
    """A stored document has an unknown key, or lacks a required one."""


@attrs.frozen
class Schema:
    """The stored form of one class.

    Attributes
    ----------
    name
        The name of the document in error messages.
    attributes
        The attribute name for each stored key, dotted for an attribute of a nested object.
    defaults
        The JSON value of each key that earlier releases did not write.
    """

    name: str
    attributes: Mapping[str, str]
    defaults: Mapping[str, Any] = attrs.Factory(dict)

    def check_keys(self, document: Mapping[str, Any]) -> None:
        """Raise SchemaError unless `document` has exactly the stored keys."""
        unknown_keys = document.keys() - self.attributes.keys()
        if unknown_keys:
            raise SchemaError(f"{self.name} has the unknown key {min(unknown_keys)!r:.60}")
        missing_keys = self.attributes.keys() - document.keys()
        if missing_keys:
            raise SchemaError(f"{self.name} lacks the key {min(missing_keys)!r}")


SCHEMAS: Mapping[type[Any], Schema] = {
    RareEventSpec: Schema(
        "tally", {"trials": "trials_metric", "whole": "total_metrics", "clump": "cluster_size"}
    ),
    TradeOff: Schema("trade_off", {"price": "cost_metric", "least_price": "min_cost"}),
    Objective: Schema("objective", {"metric": "metric", "maximize": "maximize"}),
    Bound: Schema("ceiling", {"metric": "metric", "value": "value", "kind": "kind"}),
    Metric: Schema(
        "metric",
        {
            "name": "name",
            "groups": "groups",
            "headline": "headline",
            "least": "minimum",
            "most": "maximum",
            "tally": "rare_event",
            "chart_groups": "layout.chart_groups",
            "windows": "window_count",
            "window_label": "layout.window_label",
            "peak_of": "peak_of",
            "caption": "layout.caption",
            "warning": "warning",
            "rows": "layout.rows",
            "columns": "layout.columns",
            "targets": "targets",
            "trade_off": "layout.trade_off",
            "max_feasible": "max_feasible",
            "compares_orders": "compares_orders",
            "may_be_skewed": "may_be_skewed",
            "label": "layout.label",
            "unit": "layout.unit",
        },
        defaults={
            "windows": 0,
            "window_label": "window of the cycle",
            "peak_of": "",
            "caption": "",
            "warning": "",
            "rows": [],
            "columns": [],
            "targets": [],
            "trade_off": None,
            "max_feasible": None,
            "compares_orders": False,
            "may_be_skewed": False,
            "label": "",
            "unit": "",
        },
    ),
    PointMetadata: Schema(
        "heading",
        {
            "point": "point",
            "description": "description",
            "metrics": "metrics",
            "objective": "objective",
            "engines": "engines",
            "learners": "learners",
            "trainings": "training_count",
            "ceilings": "bounds",
            "optima": "optima",
            "notes": "notes",
            "blocks": "block_count",
            "resamples": "resample_count",
        },
        defaults={"ceilings": [], "optima": [], "blocks": 0, "resamples": 0},
    ),
    Provenance: Schema(
        "provenance",
        {
            "name": "name",
            "command": "command",
            "scenario": "scenario",
            "files": "files",
            "versions": "versions",
            "path_labels": "path_labels",
        },
        defaults={"path_labels": {}},
    ),
    Curve: Schema(
        "curve",
        {
            "title": "title",
            "x_label": "x_label",
            "y_label": "y_label",
            "controller": "controller",
            "x": "x",
            "y": "y",
        },
    ),
    FractionMap: Schema(
        "map",
        {
            "title": "title",
            "x_label": "x_label",
            "share_label": "fraction_label",
            "rows": "rows",
            "edges": "edges",
            "shares": "fractions",
        },
    ),
    LineMap: Schema(
        "line_map",
        {
            "title": "title",
            "value_label": "value_label",
            "controller": "controller",
            "lines": "lines",
            "values": "values",
        },
    ),
    CellMap: Schema(
        "cell_map",
        {
            "title": "title",
            "value_label": "value_label",
            "controller": "controller",
            "values": "values",
        },
    ),
    GraphMap: Schema(
        "graph_map",
        {
            "title": "title",
            "value_label": "value_label",
            "controller": "controller",
            "node_names": "node_names",
            "positions": "positions",
            "edges": "edges",
            "values": "values",
            "is_directed": "is_directed",
        },
    ),
    BarChart: Schema(
        "bar_chart",
        {
            "title": "title",
            "value_label": "value_label",
            "controller": "controller",
            "labels": "labels",
            "values": "values",
        },
    ),
    Charts: Schema(
        "charts",
        {
            "curves": "curves",
            "maps": "maps",
            "line_maps": "line_maps",
            "cell_maps": "cell_maps",
            "graph_maps": "graph_maps",
            "bar_charts": "bar_charts",
        },
        defaults={"line_maps": [], "cell_maps": [], "graph_maps": [], "bar_charts": []},
    ),
}


def encode_document(value: object) -> str:
    """Return `value` as JSON text, with the stored keys of each class in `SCHEMAS`."""
    return json.dumps(value, default=_encode_object)


def decode_document[T](text: str, cls: type[T]) -> T:
    """Return the instance of `cls` in the JSON `text`. A wrong key raises SchemaError."""
    return _get_converter().structure(json.loads(text), cls)


def _encode_object(value: object) -> Any:
    """Return `value` as JSON data, by the schema of its class if it has one."""
    for cls, schema in SCHEMAS.items():
        if isinstance(value, cls):
            return {
                key: operator.attrgetter(name)(value) for key, name in schema.attributes.items()
            }
    return to_json_value(value)


def _decode_object(
    converter: cattrs.Converter, stored: Mapping[str, Any], cls: type[Any]
) -> object:
    """Return the instance of `cls` in the `stored` document, converting values by `converter`."""
    schema = SCHEMAS[cls]
    document = {**schema.defaults, **stored}
    schema.check_keys(document)
    fields: dict[str, Any] = {}
    for key, name in schema.attributes.items():
        owner, _, attribute = name.rpartition(".")
        owner_fields = fields.setdefault(owner, {}) if owner else fields
        owner_fields[attribute] = document[key]
    return converter.structure_attrs_fromdict(fields, cls)


@functools.cache
def _get_converter() -> cattrs.Converter:
    converter = cattrs.Converter(detailed_validation=False)
    for cls in SCHEMAS:
        converter.register_structure_hook(cls, functools.partial(_decode_object, converter))
    return converter
