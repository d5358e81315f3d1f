"""The metrics that a controller of a built-in model reports through `get_metrics`."""

import sqlite3
from contextlib import closing
from pathlib import Path

import attrs
import pytest
from support import create_three_class_scenario, get_mean, get_record, with_short_run, write_file

import linksim
from linksim.link import Controller

SCENARIO = with_short_run(
    create_three_class_scenario(discount_rate=0.5), requests=200, warmup=0, engine="python"
)


@linksim.compiled
@attrs.define
class CountingLimit(Controller):
    limit: int = 50
    count: int = attrs.field(init=False, default=0)

    def decide(self, link, request):
        self.count += 1
        return self.count <= self.limit

    def get_metrics(self):
        return {"decisions": self.count, "error": {"squared": (self.limit - 17) ** 2}}


@pytest.mark.parametrize("engine", ["python", pytest.param("auto", marks=pytest.mark.slow)])
def test_get_metrics_values_get_intervals_on_both_engines(engine):
    controllers = {"other": {"use": CountingLimit, "limit": 0}, "all": CountingLimit(limit=999)}
    results = linksim.run(SCENARIO, controllers, overrides={"run.engine": engine})
    assert results.engines["all"] == ("compiled" if engine == "auto" else "simpy")
    # Each request that fits is decided: all of them on an empty link, or else the accepted ones.
    assert get_mean(results, "other", "decisions") == get_mean(results, "other", "offered")
    decisions = get_record(results, "all", "decisions")
    assert decisions["mean"] == get_mean(results, "all", "accepted")
    assert decisions["low"] < decisions["mean"] < decisions["high"]
    assert decisions["diff_high"] is not None


def test_get_metrics_values_are_stored_and_reused_beside_other_controllers():
    linksim.run(SCENARIO, {"always-accept": {}}, out="store")
    controllers = {"always-accept": {}, "mine": CountingLimit}
    first = linksim.run(SCENARIO, controllers, out="store")
    second = linksim.run(SCENARIO, controllers, out="store")
    assert get_mean(first, "always-accept", "decisions") is None
    assert first.notes[-1].startswith("2 replications were stored")
    assert second.notes[-1].startswith("4 replications were stored")
    assert first.records() == second.records() == linksim.open_results("store").records()
    with closing(sqlite3.connect("store/results.sqlite")) as database:
        query = "SELECT controller, avg(value) FROM replications WHERE metric = 'decisions'"
        assert database.execute(query).fetchall() == [
            ("mine", get_mean(first, "mine", "decisions"))
        ]


def test_get_metrics_value_can_be_tuned():
    tune = {
        "minimize": "error.squared",
        "vary": {"controllers.mine.limit": [10, 25]},
        "require": {"decisions": ">= 1"},
    }
    scenario = SCENARIO | {"tune": tune}
    overrides = {"run.requests": 20, "link.discount_rate": 0}
    results = linksim.tune(scenario, {"mine": CountingLimit}, overrides=overrides)
    assert (results.values, results.met) == ({"controllers.mine.limit": 17}, True)


def test_get_metrics_on_replay_has_value_without_interval():
    rows = "".join(f"{index},1\n" for index in range(400))
    write_file(Path("log.csv"), f"arrival,holding\n{rows}")
    scenario = {
        "link": {
            "capacity": 5,
            "trace": {"file": "log.csv", "arrival": "arrival", "holding": "holding"},
        },
        "run": {"engine": "python", "rows": "all"},
    }
    results = linksim.run(scenario, {"mine": CountingLimit}, out="store")
    decisions = get_record(results, "mine", "decisions")
    assert (decisions["mean"], decisions["low"]) == (400, None)
    assert linksim.open_results("store").records() == results.records()


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ({"blocking": 1}, "'blocking', which is a metric of the model"),
        ({"x": "text"}, "get_metrics of mine in replication 0 of seed 1 returned 'text'"),
    ],
)
def test_get_metrics_invalid_result_fails_that_controller_only(metrics, message):
    class Invalid(CountingLimit):
        def get_metrics(self):
            return metrics

    with pytest.raises(linksim.PluginError, match=message) as info:
        linksim.run(SCENARIO, {"mine": Invalid, "always-accept": {}})
    assert get_mean(info.value.results, "always-accept", "offered") > 0
