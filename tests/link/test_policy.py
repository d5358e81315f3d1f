"""Saving a link's policy, and using it in other scenarios and programs."""

import pickle
import shutil
from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import pytest
from support import create_three_class_scenario, get_mean, run_cli, with_short_run, write_file

import linksim
from linksim.link import Controller, load_policy

SCENARIO = with_short_run(create_three_class_scenario(discount_rate=0.5))
BUILT_IN_SETTINGS = {
    "threshold": {"limits": {"c1": 7}},
    "dp-greedy": {},
    "td0": {"train_requests": 50_000},
    "approx-dp": {"discount_rate": 0},
}


@attrs.define
class RandomReserve(Controller):
    """Has a set, which a policy file cannot store, and reads it only if `needs_helper`."""

    min_free: np.ndarray = attrs.field(init=False)
    helper: object = attrs.field(init=False, factory=set)
    needs_helper: bool = False

    def prepare(self, model, trainer):
        self.min_free = trainer.rng.uniform(0, 12, 3)

    def decide(self, link, request):
        margin = len(self.helper) if self.needs_helper else 0
        return link.free > self.min_free[request.class_index] + margin


@pytest.mark.slow
@pytest.mark.parametrize("name", BUILT_IN_SETTINGS)
def test_saved_policy_in_scenario_and_standalone_decides_as_original(name):
    original = linksim.run(SCENARIO, {name: BUILT_IN_SETTINGS[name]})
    original.save(name, "saved.policy")
    assert linksim.run(SCENARIO, {name: "saved.policy"}).records() == original.records()

    overrides = {"run.replications": 1, "run.warmup": 0}
    linksim.run(SCENARIO, {name: "saved.policy"}, overrides=overrides, events="events.csv")
    policy = load_policy("saved.policy")
    ongoing = []
    for _, row in pd.read_csv("events.csv").head(400).iterrows():
        ongoing = [call for call in ongoing if call["departure"] > row["time"]]
        classes = [call["class"] for call in ongoing]
        calls = {class_name: classes.count(class_name) for class_name in policy.class_names}
        is_accepted = row["outcome"] == "accepted"
        assert policy.decide(calls, row["class"]) == is_accepted
        if is_accepted:
            ongoing.append(row)


def save_optimal_policy():
    """Save dp-greedy for `SCENARIO`, and return controllers with the file and a new dp-greedy."""
    linksim.save(SCENARIO | {"controllers": {"dp-greedy": {}}}, "dp-greedy", "best.policy")
    return {"saved": "best.policy", "new": "dp-greedy"}


@pytest.mark.slow
def test_saved_policy_other_load_is_not_prepared_again():
    results = linksim.solve(SCENARIO, save_optimal_policy(), overrides={"link.load": 3})
    assert [note.partition(":")[0] for note in results.notes] == ["new"]
    assert get_mean(results, "saved", "discounted_reward_gap") > 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"link.capacity": 14}, "best.policy was made for capacity 12.0, not 14.0"),
        ({"link.classes.c1.size": 2}, "made for sizes"),
        ({"link.classes.c3": None}, "made for classes"),
    ],
)
def test_saved_policy_other_link_raises(overrides, message):
    controllers = save_optimal_policy()
    with pytest.raises(linksim.InputError, match=message):
        linksim.run(SCENARIO, controllers, overrides=overrides)


def test_save_threshold_as_csv_lists_limits():
    assert run_cli("save", "link/three-classes", "threshold", "limits.csv").exit_code == 0
    assert pd.read_csv("limits.csv")["most in use before"].fillna(99).tolist() == [7, 99, 99]


@pytest.mark.slow
def test_save_dp_greedy_as_csv_lists_decision_by_state():
    assert run_cli("save", "link/three-classes", "dp-average", "dp.csv", "dp.policy").exit_code == 0
    table = pd.read_csv("dp.csv")
    used = table.filter(like="calls of").sort_index(axis="columns") @ [1, 2, 2]
    assert len(table) == 140
    assert ((table["request of class2"] == "no room") == (used > 10)).all()
    assert (table[table["calls of class1"] == 0]["request of class1"] != "accept").all()


def test_user_policy_loaded_with_class_decides_as_original():
    original = linksim.run(SCENARIO, {"mine": RandomReserve()})
    original.save("mine", "mine.policy")
    loaded = linksim.run(SCENARIO, {"mine": {"use": RandomReserve, "load": "mine.policy"}})
    assert get_mean(loaded, "mine", "accepted") == get_mean(original, "mine", "accepted")


def test_load_policy_user_policy_without_class_raises():
    linksim.run(SCENARIO, {"mine": RandomReserve()}).save("mine", "mine.policy")
    with pytest.raises(linksim.InputError, match="needs the class RandomReserve"):
        load_policy("mine.policy")


def test_save_unstorable_field_in_use_raises_and_writes_nothing():
    results = linksim.run(SCENARIO, {"mine": RandomReserve(needs_helper=True)})
    with pytest.raises(linksim.InputError, match="what this one decides by: helper"):
        results.save("mine", "mine.policy")
    assert not Path("mine.policy").exists()


def test_load_policy_pickle_or_empty_file_raises():
    Path("pickled.policy").write_bytes(pickle.dumps(print))
    with Path("objects.policy").open("wb") as file:
        np.savez(file, header=np.array([{}], object))
    write_file(Path("empty.policy"), "")
    for name in ("pickled.policy", "objects.policy", "empty.policy"):
        with pytest.raises(linksim.InputError, match="is not a policy file"):
            load_policy(name)


@pytest.mark.slow
@pytest.mark.parametrize("name", BUILT_IN_SETTINGS)
@pytest.mark.parametrize("version", [1, 2])
def test_frozen_policy_any_format_gives_recorded_reward_rate(version, name):
    shutil.copytree(Path(__file__).with_name(f"policy-format-{version}"), "saved")
    results = linksim.solve(SCENARIO, {name: f"saved/{name}.policy"})
    expected = pd.read_csv("saved/reward_rates.csv", index_col="controller")["reward_rate"]
    assert get_mean(results, name, "reward_rate") == pytest.approx(expected[name], abs=1e-7)
