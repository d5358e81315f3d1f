"""The two engines against each other, against a reference implementation and exact values."""

import tracemalloc
from unittest import mock

import attrs
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    create_link_scenario,
    create_three_class_scenario,
    generate_small_links,
    get_mean,
    get_record,
    with_short_run,
)

import linksim
from linksim.link import ACCEPTED, DEPARTURE, Controller
from linksim.workload.requests import batch

ENGINES = ["simpy", pytest.param("compiled", marks=pytest.mark.slow)]
BUILT_IN_CONTROLLERS = {
    "always": "always-accept",
    "limit": {"use": "threshold", "limits": {"c1": 2}, "keep_free": {"all": 1}},
    "optimal": "dp-greedy",
    "frozen": {"use": "td0", "train_requests": 600, "update_every": 100},
    "learning": {"use": "td0", "train_requests": 0, "keep_learning": True, "update_every": 64},
}
# Each row has an arrival, a holding time and a size in tenths, and then a reward.
ROWS = st.tuples(st.integers(0, 12), st.integers(0, 5), st.integers(0, 4), st.integers(0, 9))
DISTRIBUTIONS = st.sampled_from(["deterministic", "exponential", {"law": "gamma", "cv": 2}])
CLASSES = st.fixed_dictionaries(
    {"arrival_rate": st.sampled_from([0.5, 2]), "mean_holding": st.sampled_from([0.5, 2])},
    optional={
        "gaps": DISTRIBUTIONS,
        "holding": DISTRIBUTIONS,
        "size": st.sampled_from([2, {"law": "uniform", "low": 0, "high": 3}]),
        "reward": st.just({"law": "exponential", "mean": 2}),
        "reward_per": st.sampled_from(["size", "time", "size-time"]),
        "penalty": st.just(1),
        "batch": st.just({"law": "geometric", "mean": 2}),
        "bursts": st.just({"factors": [0, 1, 4], "mean_durations": [3, 2, 1]}),
        "profile": st.sampled_from(
            [{"step": 2, "factors": [0, 2]}, {"step": 4, "factors": [3, 1]}]
        ),
    },
)


def run_with_events(scenario, controllers, engine, batch_size):
    """Return the results and the events of `controllers` in `scenario` on `engine`."""
    with mock.patch.object(batch, "BATCH_SIZE", batch_size):
        overrides = {"run.engine": engine}
        results = linksim.run(scenario, controllers, overrides=overrides, events="events.parquet")
    assert set(results.engines.values()) == {engine}
    events = pd.read_parquet("events.parquet")
    return results, events.sort_values("controller", kind="stable", ignore_index=True)


@pytest.mark.slow
@given(generate_small_links(), st.integers(0, 2**40), st.integers(1, 700), st.integers(1, 700))
def test_engines_any_batch_size_take_same_decisions(scenario, seed, simpy_size, compiled_size):
    scenario = with_short_run(scenario, requests=400, replications=1, seed=seed)
    simpy, simpy_events = run_with_events(scenario, BUILT_IN_CONTROLLERS, "simpy", simpy_size)
    compiled, compiled_events = run_with_events(
        scenario, BUILT_IN_CONTROLLERS, "compiled", compiled_size
    )
    pd.testing.assert_frame_equal(simpy_events, compiled_events, check_exact=True)
    pd.testing.assert_frame_equal(simpy.summary, compiled.summary, rtol=1e-9, atol=1e-9)


@linksim.compiled
@attrs.define
class InputSensitiveController(Controller):
    """Decides by the request, the occupancy, the cycle and the events so far."""

    earned: float = attrs.field(init=False, default=0.0)

    def decide(self, link, request):
        value = request.reward + request.penalty + (self.earned > 0)
        return value > request.expected_holding * link.used / 4 or link.cycle_time < 2

    def observe(self, link, event):
        self.earned += event.reward - 0.1


@pytest.mark.slow
@given(st.lists(CLASSES, min_size=1, max_size=3), st.booleans())
def test_engines_non_markov_demand_any_batch_size_give_same_metrics(class_tables, is_known):
    classes = {f"c{index}": table for index, table in enumerate(class_tables)}
    link = {"capacity": 5, "holding_known": is_known, "classes": classes}
    controllers = {"always-accept": {}, "sensitive": InputSensitiveController}

    def compute_summary(engine):
        run = {"duration": 200, "warmup": 7, "replications": 1, "engine": engine, "ceilings": False}
        return linksim.run({"link": link, "run": run}, controllers).summary

    expected = compute_summary("compiled")
    pd.testing.assert_frame_equal(compute_summary("simpy"), expected)
    with mock.patch.object(batch, "BATCH_SIZE", 50):
        pd.testing.assert_frame_equal(compute_summary("compiled"), expected)


@given(st.lists(ROWS, min_size=2, max_size=60), st.integers(1, 20))
@pytest.mark.parametrize("engine", ENGINES)
def test_engine_ties_and_decimals_match_integer_reference(engine, rows, batch_size):
    rows = [*rows, (13, 1, 1, 1)]
    keys = ["arrival", "holding", "size", "reward"]
    (pd.DataFrame(rows, columns=keys) / [10, 10, 10, 1]).to_csv("log.csv", index=False)
    scenario = {
        "link": {"capacity": 0.6, "trace": {"file": "log.csv"} | {key: key for key in keys}}
    }
    results, events = run_with_events(scenario, {"base": "always-accept"}, engine, batch_size)

    calls = []
    expected_outcomes = []
    for arrival, holding, size, reward in sorted(rows, key=lambda row: row[0]):
        used = sum(call_size for _, departure, call_size, _ in calls if departure > arrival)
        if used + size <= 6:
            expected_outcomes.append("accepted")
            calls.append((arrival, arrival + holding, size, reward))
        else:
            expected_outcomes.append("no_room")
    duration = 13 - min(row[0] for row in rows)
    occupancy = sum((min(departure, 13) - arrival) * size for arrival, departure, size, _ in calls)
    total_reward = sum(reward for *_, reward in calls)
    assert events["outcome"].tolist() == expected_outcomes
    assert get_mean(results, "base", "utilization") == pytest.approx(occupancy / 6 / duration)
    assert get_mean(results, "base", "reward_rate") == pytest.approx(total_reward / duration * 10)


@pytest.mark.slow
@pytest.mark.parametrize(("engine", "requests"), [("simpy", 8000), ("compiled", 300_000)])
def test_engine_stationary_controllers_agree_with_exact_values(engine, requests):
    scenario = create_three_class_scenario(discount_rate=0.5)
    scenario = with_short_run(scenario, requests=requests, replications=10)
    controllers = {"limit": {"use": "threshold", "limits": {"c1": 7}}, "optimal": "dp-greedy"}
    simulated = linksim.run(scenario, controllers, overrides={"run.engine": engine}).summary
    exact = linksim.solve(scenario, controllers).summary
    tolerance = 2.2 * (simulated["high"] - simulated["mean"]) + 1e-6 * requests / 1e4
    assert (abs(simulated["mean"] - exact["mean"]) <= tolerance).all()


@linksim.compiled
@attrs.define
class NonStationaryAcceptAll(Controller):
    """Accepts everything without declaring `stationary`, so each episode gets a new copy."""

    def decide(self, link, request):
        return True


@pytest.mark.parametrize("engine", ENGINES)
def test_discounted_reward_restarted_and_continuous_episodes_are_equal(engine):
    scenario = with_short_run(create_three_class_scenario(discount_rate=0.5), engine=engine)
    controllers = {"continuous": "always-accept", "restarted": NonStationaryAcceptAll}
    record = get_record(linksim.run(scenario, controllers), "restarted", "discounted_reward")
    assert record["diff"] == pytest.approx(0, abs=1e-9)


@linksim.compiled
@attrs.define
class EventChecker(Controller):
    """Refuses everything once the state that it derives from events differs from the link's."""

    used: float = attrs.field(init=False, default=0)
    clock: float = attrs.field(init=False, default=0)
    discount: float = attrs.field(init=False, default=1)
    is_valid: bool = attrs.field(init=False, default=True)

    def observe(self, link, event):
        if event.kind == ACCEPTED:
            self.used += event.size
        elif event.kind == DEPARTURE:
            self.used -= event.size
        self.clock += event.elapsed
        self.discount *= event.discount
        used_by_calls = link.calls[0] + 2 * (link.calls[1] + link.calls[2])
        self.is_valid &= self.used == link.used == used_by_calls
        self.is_valid &= event.elapsed >= 0 and abs(self.clock - link.time) < 1e-8
        self.is_valid &= abs(self.discount - np.exp(-0.01 * link.time)) < 1e-9
        self.is_valid &= (event.reward > 0) == (event.kind == ACCEPTED)

    def decide(self, link, request):
        return self.is_valid


@pytest.mark.parametrize("engine", ENGINES)
def test_observe_across_batches_receives_every_event_in_order(engine):
    scenario = with_short_run(create_three_class_scenario(discount_rate=0.01), replications=1)
    results, _ = run_with_events(scenario, {"checker": EventChecker}, engine, batch_size=97)
    assert get_mean(results, "checker", "refused") == 0


@pytest.mark.parametrize("engine", ENGINES)
def test_metrics_outcomes_and_classes_sum_to_totals(engine):
    scenario = with_short_run(create_three_class_scenario(), engine=engine)
    results = linksim.run(scenario, {"limit": BUILT_IN_CONTROLLERS["limit"]})
    values = results.replications.pivot(index=["replication", "group"], columns="metric")["value"]
    assert (values[["accepted", "refused", "no_room"]].sum(axis=1) == values["offered"]).all()
    totals = values.xs("all", level="group")
    assert (totals["offered"] == 2000).all()
    class_sums = values.drop("all", level="group").groupby("replication").sum()
    np.testing.assert_allclose(class_sums["utilization"], totals["utilization"])


@pytest.mark.slow
def test_decimal_sizes_long_run_equal_integer_sizes():
    def compute_records(capacity, size):
        scenario = create_link_scenario(capacity, [size], [3], [1], [1])
        return linksim.run(with_short_run(scenario, requests=500_000)).records()

    assert compute_records(0.3, 0.1) == compute_records(3, 1)


@pytest.mark.slow
@pytest.mark.parametrize(("engine", "requests"), [("simpy", 5000), ("compiled", 200_000)])
def test_peak_memory_longer_run_does_not_grow(engine, requests, monkeypatch):
    monkeypatch.setattr(batch, "BATCH_SIZE", 2000)

    def measure_peak_memory(request_count):
        run = {"requests": request_count, "replications": 1, "engine": engine}
        tracemalloc.start()
        linksim.run(with_short_run(create_three_class_scenario(), **run))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    measure_peak_memory(100)
    assert measure_peak_memory(10 * requests) < 1.3 * measure_peak_memory(requests)
