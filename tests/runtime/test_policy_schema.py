"""The stored keys of a policy file are explicit, and a wrong key is an error."""

import json
from collections.abc import Callable
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pytest
from support import create_three_class_scenario, with_short_run

import linksim
from linksim.link import Controller, load_policy
from linksim.runtime.policy_file import FORMAT_VERSION
from linksim.runtime.policy_schema import PolicySchema

POLICIES_DIRECTORY = Path(__file__).parents[1] / "compatibility" / "policies"
BUILT_IN_CONTROLLERS = distribution("linksim").entry_points.select(group="linksim.controllers")
# Fields that hold generators, models or scikit-learn objects, which a policy file cannot store.
UNSTORABLE_FIELDS = {"regressor", "rng", "network"}
SCENARIO = with_short_run(create_three_class_scenario(), requests=200, engine="python")


def edit_policy(name: str, edit: Callable[[dict[str, Any], dict[str, Any]], object]) -> str:
    """Return the path of a copy of the frozen policy `name`, after `edit(header, arrays)`."""
    with np.load(POLICIES_DIRECTORY / f"{name}.policy") as archive:
        arrays = dict(archive)
    header = json.loads(arrays.pop("header").tobytes())
    edit(header, arrays)
    with open("edited.policy", "wb") as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    return str(Path("edited.policy").resolve())


def save_user_policy() -> None:
    """Write `reserve.policy`, from a class called Reserve whose field `room` is 5."""

    @attrs.define
    class Reserve(Controller):
        room: float = 0

        def decide(self, link, request):
            return link.free > self.room

    linksim.save(SCENARIO, "mine", "reserve.policy", controllers={"mine": Reserve(room=5)})


@pytest.mark.parametrize("entry_point", BUILT_IN_CONTROLLERS, ids=lambda entry: entry.name)
def test_built_in_controller_declares_key_for_each_storable_field(entry_point):
    cls = entry_point.load()
    schema = PolicySchema.for_class(cls, FORMAT_VERSION)
    expected = attrs.fields_dict(cls).keys() - UNSTORABLE_FIELDS
    assert sorted(schema.attributes.values()) == sorted(expected)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda header, _: header.pop("read_only"), "its header lacks the key 'read_only'"),
        (lambda header, _: header.update(extra=1), "its header has the unknown key 'extra'"),
        (lambda header, _: header.update(model=[]), "header key 'model' has the wrong type"),
        (lambda header, _: header.update(format="other"), "is not a policy file"),
        (lambda header, _: header.update(version=99, extra=1), "has format 99"),
        (lambda header, _: header["values"].pop("trusted"), "lacks the key 'trusted'"),
        (lambda _, arrays: arrays.pop("array.caution"), "lacks the key 'caution'"),
        (lambda header, _: header["values"].update(extra=1), "has the key 'extra'"),
    ],
)
def test_load_policy_wrong_key_raises_error(edit, message):
    with pytest.raises(linksim.InputError, match=rf"edited\.policy.*{message}"):
        load_policy(edit_policy("link/approx-dp", edit))


def test_load_policy_renamed_built_in_class_matches_by_entry_point():
    path = edit_policy("link/threshold", lambda header, _: header.update({"class": "OldName"}))
    policy = load_policy(path)
    assert [policy.decide({"voice": count}, "voice") for count in (4, 5)] == [True, False]


def test_look_ahead_policy_without_max_wait_has_no_wait_limit():
    def remove_wait_limit(header, arrays):
        del header["values"]["max_wait"]
        del arrays["array.called_at"]

    scenario = POLICIES_DIRECTORY / "traffic" / "scenario.toml"
    settings = {"use": "look-ahead", "tune": False, "margin": 0.5, "max_wait": 1e9}
    expected = linksim.run(scenario, {"policy": settings})
    actual = linksim.run(scenario, {"policy": edit_policy("traffic/look-ahead", remove_wait_limit)})
    assert actual.records() == expected.records()


def test_load_policy_renamed_field_without_policy_keys_raises_error():
    @attrs.define
    class Reserve(Controller):
        min_free: float = 0

        def decide(self, link, request):
            return link.free > self.min_free

    save_user_policy()
    with pytest.raises(linksim.InputError, match="lacks the key 'min_free', which Reserve needs"):
        load_policy("reserve.policy", Reserve)


def test_load_policy_renamed_field_with_policy_keys_restores_value():
    @attrs.define
    class Reserve(Controller):
        min_free: float = 0

        policy_keys = frozendict(room="min_free")

        def decide(self, link, request):
            return link.free > self.min_free

    save_user_policy()
    policy = load_policy("reserve.policy", Reserve)
    assert [policy.decide({"c1": count}, "c1") for count in (6, 7)] == [True, False]


def test_save_attribute_named_as_another_attributes_key_raises_error():
    @attrs.define
    class Reserve(Controller):
        min_free: float = 0
        room: float = 0

        policy_keys = frozendict(room="min_free")

        def decide(self, link, request):
            return True

    with pytest.raises(linksim.InputError, match="that key stores 'min_free'"):
        linksim.save(SCENARIO, "mine", "reserve.policy", controllers={"mine": Reserve()})
