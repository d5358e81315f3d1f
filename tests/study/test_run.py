"""`linksim.run`: common random numbers, run settings, and controllers that fail."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from study_support import create_quick_scenario, create_threshold, select_totals
from support import create_three_class_scenario, get_mean, run_cli, with_short_run, write_plugin

import linksim
from linksim.extending import Objective
from linksim.link import Controller
from linksim.link.model import LinkModel

CONTROLLERS = {"base": "always-accept", "limit": create_threshold(7)}
# A scenario, and its duration and warm-up with units and as numbers.
DURATIONS = [
    ("staffing/tiny", ("2 d", "6 h"), (48, 6)),
    ("traffic/single", ("10 min", "0 s"), (600, 0)),
]


def read_events():
    """Return the events of each of `CONTROLLERS` in a short run."""
    linksim.run(create_quick_scenario(), CONTROLLERS, events="events.csv")
    return [rows for _, rows in pd.read_csv("events.csv").groupby("controller")]


def load_run_settings(name, duration, warmup):
    return linksim.load(name, {"run": {"duration": duration, "warmup": warmup}}).run


def test_run_with_two_controllers_gives_both_same_requests():
    base, limit = read_events()
    assert len(base) == 4000
    for column in ("time", "class", "size", "departure"):
        np.testing.assert_array_equal(base[column], limit[column])


def test_run_events_of_threshold_respect_its_limit():
    _, limit = read_events()
    assert (limit.query("`class` == 'c1' and outcome == 'accepted'")["used"] <= 8).all()


def test_run_with_more_controllers_and_replications_keeps_values():
    smaller = linksim.run(create_quick_scenario(), {"limit": CONTROLLERS["limit"]}).replications
    larger = linksim.run(create_quick_scenario(replications=4), CONTROLLERS).replications
    merged = smaller.merge(larger, on=["controller", "replication", "metric", "group"])
    assert len(merged) == len(smaller)
    assert (merged["value_x"] == merged["value_y"]).all()


def test_run_with_seed_zero_is_reproducible():
    def measure_reward_rate(seed):
        results = linksim.run(create_quick_scenario(seed=seed))
        return get_mean(results, "always-accept", "reward_rate")

    assert measure_reward_rate(0) == measure_reward_rate(0) != measure_reward_rate(1)


@pytest.mark.parametrize(("name", "texts", "numbers"), DURATIONS)
def test_run_duration_with_unit_equals_number(name, texts, numbers):
    assert load_run_settings(name, *texts) == load_run_settings(name, *numbers)


@pytest.mark.parametrize("name", [name for name, _, _ in DURATIONS])
def test_run_duration_with_unknown_unit_raises_error(name):
    with pytest.raises(linksim.InputError, match=r"run\.duration: unknown .* 'm'; the choices"):
        load_run_settings(name, "2 m", 0)


def test_run_duration_with_unit_converts_to_time_unit():
    scenario = create_three_class_scenario(time_unit="min") | {"run": {"duration": "2 h"}}
    assert linksim.load(scenario).run.duration == 120


def test_run_duration_with_unit_but_no_time_unit_raises_error():
    scenario = create_three_class_scenario() | {"run": {"duration": "2 h"}}
    with pytest.raises(linksim.InputError, match=r"run\.duration: must be a number.* no time_unit"):
        linksim.load(scenario)


def test_run_with_wrong_metric_shape_raises_plugin_error(monkeypatch):
    monkeypatch.setattr(LinkModel, "compute_metrics", lambda *_: {"reward_rate": np.zeros(1)})
    with pytest.raises(linksim.PluginError, match=r"4 value\(s\) for the metric 'reward_rate'"):
        linksim.run(create_quick_scenario())


def test_load_with_unknown_objective_raises_plugin_error(monkeypatch):
    monkeypatch.setattr(LinkModel, "objective", Objective("reward", True))
    with pytest.raises(linksim.PluginError, match="objective of LinkModel is an unknown metric"):
        linksim.load(create_three_class_scenario())


def test_run_shorter_than_update_interval_adds_note():
    class Learner(Controller):
        def decide(self, link, request):
            return True

        def update(self):
            pass

    controllers = {"rare": Learner(update_every=5000), "frequent": Learner(update_every=50)}
    [note] = linksim.run(create_quick_scenario(warmup=0), controllers).notes
    assert note == (
        "controllers.rare.update_every (5,000) exceeds the run length (2,000 requests), so"
        " update() is rarely or never called; lower update_every or raise run.requests"
    )


@pytest.mark.slow
def test_run_with_failing_controller_prints_and_stores_other_results():
    plugin = """
        class Plugin(Controller):
            def decide(self, link, request): return 1 / link.used > 0
    """
    write_plugin(Path("plugin.py"), plugin)
    arguments = ("run", "link/load-sweep", "--set=run.requests=500", "--format=json")
    result = run_cli(*arguments, "--controller=plugin.py:Plugin", "--out=out")
    assert result.exit_code == 1
    assert 'plugin.py", line 5' in result.stderr
    records = json.loads(result.stdout)
    other_records = [record for record in records if record["controller"] != "Plugin"]
    assert other_records == json.loads(run_cli(*arguments).stdout)
    assert linksim.open_results("out").records() == records


@pytest.mark.slow
def test_run_with_point_too_large_for_one_controller_keeps_other_results():
    scenario = with_short_run(create_three_class_scenario())
    scenario["sweep"] = {"link.capacity": [12, 10_000]}
    with pytest.raises(linksim.InputError, match=r"too large.*link.capacity = 10000") as raised:
        linksim.run(scenario, {"base": "always-accept", "optimal": "dp-greedy"})
    means = select_totals(raised.value.results.summary, "blocking")["mean"]
    assert means.isna().tolist() == [False, False, False, True]
