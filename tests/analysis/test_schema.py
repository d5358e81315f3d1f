"""The stored keys of a results store are explicit, and a wrong key is an error."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import attrs
import pytest

import linksim
from linksim.analysis.schema import SCHEMAS
from linksim.api.metrics import MetricLayout

FROZEN_STORE = Path(__file__).parents[1] / "compatibility" / "stores" / "link" / "results.sqlite"
# The table, the column and the JSON path of one key in each kind of document.
STORED_KEYS = [
    ("points", "heading", "$.trainings"),
    ("points", "heading", "$.objective.maximize"),
    ("points", "heading", "$.metrics[0].least"),
    ("studies", "provenance", "$.files"),
    ("charts", "charts", "$.maps"),
    ("charts", "charts", "$.curves[0].x_label"),
]


def edit_frozen_store(statement: str, json_path: str) -> None:
    """Copy the frozen store to the working directory, and run `statement` on the copy."""
    shutil.copy(FROZEN_STORE, "results.sqlite")
    with closing(sqlite3.connect("results.sqlite")) as database, database:
        database.execute(statement, [json_path])


@pytest.mark.parametrize("cls", SCHEMAS)
def test_schema_maps_each_attribute_once(cls):
    expected = list(attrs.fields_dict(cls))
    if "layout" in expected:
        expected.remove("layout")
        expected += [f"layout.{name}" for name in attrs.fields_dict(MetricLayout)]
    assert sorted(SCHEMAS[cls].attributes.values()) == sorted(expected)


@pytest.mark.parametrize(("table", "column", "json_path"), STORED_KEYS)
def test_open_results_missing_key_raises_error(table, column, json_path):
    edit_frozen_store(f"UPDATE {table} SET {column} = json_remove({column}, ?)", json_path)
    key = json_path.rpartition(".")[2]
    with pytest.raises(linksim.InputError, match=rf"results\.sqlite: .* lacks the key '{key}'"):
        linksim.open_results(".", 1)


@pytest.mark.parametrize(("table", "column", "json_path"), STORED_KEYS)
def test_open_results_unknown_key_raises_error(table, column, json_path):
    edit_frozen_store(f"UPDATE {table} SET {column} = json_set({column}, ?, 1)", f"{json_path}_2")
    key = json_path.rpartition(".")[2]
    with pytest.raises(linksim.InputError, match=f"has the unknown key '{key}_2'"):
        linksim.open_results(".", 1)
