"""Conversion of tables to attrs classes."""

import re

import attrs
import pytest

from linksim.config.schema import at_least, structure
from linksim.errors import InputError


@attrs.frozen
class Queue:
    servers: int = attrs.field(validator=at_least(1))
    is_open: bool = True


@attrs.frozen
class Site:
    queues: dict[str, Queue] = attrs.Factory(dict)
    overflow: Queue | None = None
    from_: float | str = 0.0
    weights: list[float] = attrs.Factory(list)


def test_structure_valid_table_gives_instance():
    table = {"queues": {"a": {"servers": 2.0}}, "from": "noon", "weights": [1, 2]}
    assert structure(table, Site) == Site({"a": Queue(2)}, None, "noon", [1.0, 2.0])


def test_structure_defaults_fill_only_omitted_keys():
    assert structure({"servers": 2}, Queue, {"servers": 9, "is_open": False}) == Queue(2, False)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"queues": {"a": {}}}, "queues.a.servers: is missing"),
        (
            {"queues": {"a": {"server": 1}}},
            "queues.a: unknown key 'server'; did you mean 'servers'",
        ),
        ({"queues": {"a": 1}}, "queues.a: must be a table, got 1"),
        ({"overflow": {"servers": 0}}, "overflow.servers: must be at least 1, got 0"),
        ({"overflow": {"servers": 2.5}}, "overflow.servers: must be an integer, got 2.5"),
        ({"overflow": {"servers": True}}, "overflow.servers: must be an integer, got True"),
        ({"overflow": {"servers": 1, "is_open": "no"}}, "overflow.is_open: must be true or false"),
        ({"from": []}, "from: must be a number or text in quotes, got []"),
        ({"weights": "12"}, "weights: must be a list, got '12'"),
    ],
)
def test_structure_invalid_table_error_has_dotted_key(table, message):
    with pytest.raises(InputError, match=f"^{re.escape(message)}"):
        structure(table, Site)


def test_structure_unresolved_annotation_does_not_affect_other_fields():
    @attrs.frozen
    class Settings:
        level: int = 0
        helper: NotImported = None  # noqa: F821

    assert structure({"level": 2, "helper": "any"}, Settings) == Settings(2, "any")
