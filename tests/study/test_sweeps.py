"""Sweeps: their points, and the studies that run them."""

import json

import attrs
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from study_support import create_quick_scenario, select_totals
from support import create_three_class_scenario, get_mean, run_cli, with_short_run

import linksim
from linksim.link import Controller

LIMIT_PATH = "controllers.limit.limits.c1"
CONTROLLERS = {"base": {"use": "always-accept"}, "limit": {"use": "threshold"}}
LOCKSTEP_SWEEP = {
    "link": {"capacity": [10, 20], "load": [1, 2]},
    LIMIT_PATH: [5, 15],
    "together": ["link.capacity", LIMIT_PATH],
}


def create_sweep_scenario(sweep, **run_settings):
    return create_quick_scenario(**run_settings) | {"controllers": CONTROLLERS, "sweep": sweep}


def list_points(sweep, overrides=None):
    scenario = linksim.load(create_sweep_scenario(sweep), overrides)
    return [tuple(point.values()) for point in scenario.sweep]


@pytest.mark.slow
@pytest.mark.parametrize("command", [linksim.run, linksim.solve])
def test_sweep_point_equals_separate_study(command):
    sweep = {"link.load": [0.5, 2], LIMIT_PATH: [3, 7], "link.discount_rate": [0, 0.5]}
    scenario = with_short_run(create_three_class_scenario()) | {"controllers": CONTROLLERS}
    summary = command(scenario | {"sweep": sweep}).summary
    assert list(summary.columns[-3:]) == list(sweep)
    assert len(summary.groupby(list(sweep))) == 8
    for values, rows in summary.groupby(list(sweep)):
        expected = command(scenario, overrides=dict(zip(sweep, values, strict=True))).summary
        pd.testing.assert_frame_equal(rows[expected.columns].reset_index(drop=True), expected)


@pytest.mark.slow
def test_link_load_scales_every_arrival_rate():
    results = linksim.solve(create_three_class_scenario(load=2), overrides={"link.capacity": 1000})
    assert get_mean(results, "always-accept", "reward_rate") == pytest.approx(144)


def test_sweep_points_use_common_random_numbers():
    scenario = create_sweep_scenario({"link.capacity": [8, 12], "link.load": [1, 3]}, warmup=0)
    offered = linksim.run(scenario).replications.query("metric == 'offered' and group == 'c2'")
    assert offered.groupby("replication")["value"].nunique().tolist() == [1, 1]


@given(st.integers(1, 300), st.integers(1, 50), st.integers(0, 30))
def test_sweep_range_of_decimals_has_both_ends_and_no_rounding_error(start, step, step_count):
    hundredths = range(start, start + step * step_count + 1, step)
    value_range = {"from": start / 100, "to": hundredths[-1] / 100, "step": step / 100}
    assert list_points({"link.load": value_range}) == [(value / 100,) for value in hundredths]


def test_sweep_range_without_step_steps_by_one():
    assert list_points({"link.capacity": {"from": 12, "to": 14}}) == [(12,), (13,), (14,)]
    assert list_points({"link.load": {"from": 0.5, "to": 2}}) == [(0.5,), (1.5,)]


def test_sweep_paths_in_together_vary_in_lockstep():
    assert list_points(LOCKSTEP_SWEEP) == [(10, 5, 1), (10, 5, 2), (20, 15, 1), (20, 15, 2)]


def test_sweep_with_overridden_paths_omits_them():
    assert list_points(LOCKSTEP_SWEEP, {"link.capacity": 30, "link.load": 1}) == [(5,), (15,)]


def test_sweep_with_overridden_parent_or_alternative_key_omits_path():
    sweep = {LIMIT_PATH: [1, 2], "run.requests": [10, 20], "link.load": [1, 2]}
    overrides = {"controllers.limit.limits": {"c1": 5}, "run.duration": 9}
    assert list_points(sweep, overrides) == [(1,), (2,)]
    assert list_points(sweep, overrides | {"sweep.link.load": None}) == [()]


def test_sweep_with_override_inside_swept_table_raises_error():
    with pytest.raises(linksim.InputError, match="swept as a whole"):
        list_points({"controllers.limit.limits": [{"c1": 1}]}, {LIMIT_PATH: 2})


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"link.capcity": [1]}, "did you mean 'capacity'"),
        ({"link.capacity": [5, -1]}, r"must be above 0, got -1 \(at link.capacity = -1\)"),
        ({"link.capacity": []}, "sweep.link.capacity: must be a list"),
        ({"link.load": {"from": 1, "to": 2, "step": 0}}, "never reaches"),
        ({"link.load": {"from": 1, "to": 1e9}}, "the limit is 100,000"),
        ({"link.load": [1], "run.seed": [1, 2], "together": ["link.load", "run.seed"]}, "equally"),
        ({"controllers.limt.keep_free.c1": [1]}, "limt"),
    ],
)
def test_sweep_with_invalid_point_raises_error_before_any_work(sweep, message):
    progress_calls = []
    with pytest.raises(linksim.InputError, match=message):
        linksim.run(
            create_sweep_scenario(sweep),
            progress=lambda *arguments: progress_calls.append(arguments),
        )
    assert not progress_calls


@pytest.mark.slow
def test_sweep_of_trace_from_command_line_replays_each_point():
    sweep_option = "--set=sweep.link.capacity=[172500, 1e6]"
    stdout = run_cli("run", "link/ev-station", sweep_option, "--format=json").stdout
    rows = select_totals(pd.DataFrame(json.loads(stdout)), "accepted")
    rows = rows.query("controller == 'always-accept'")
    assert rows[["link.capacity", "mean"]].to_numpy().tolist() == [[172_500, 1673], [1e6, 1878]]


@attrs.define
class MinimumReward(Controller):
    min_reward: float = 0
    unit: float = 1

    def decide(self, link, request):
        return request.reward >= self.min_reward * self.unit


def run_controller_sweep(controller, unit, overrides=None):
    sweep = {"controllers.mine.min_reward": [0, 16 / unit], LIMIT_PATH: [1, 2]}
    scenario = create_sweep_scenario(sweep)
    return linksim.run(scenario, {"mine": controller}, only=[], overrides=overrides)


PYTHON_CONTROLLERS = [(MinimumReward, 1), (MinimumReward(unit=2), 2)]


@pytest.mark.parametrize(("controller", "unit"), PYTHON_CONTROLLERS)
def test_sweep_of_python_controller_changes_its_setting(controller, unit):
    blocking = select_totals(run_controller_sweep(controller, unit).summary, "blocking")["mean"]
    assert (blocking == 1).tolist() == [False, True]


@pytest.mark.parametrize(("controller", "unit"), PYTHON_CONTROLLERS)
def test_override_of_python_controller_changes_its_setting(controller, unit):
    results = run_controller_sweep(controller, unit, {"controllers.mine.min_reward": 16})
    assert get_mean(results, "mine", "accepted") == 0
