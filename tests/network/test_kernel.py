import math
from collections import Counter
from fractions import Fraction

import attrs
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from network_support import create_network_scenario, create_triangle_table, generate_network_tables
from support import create_three_class_scenario, get_mean, get_record

import linksim
from linksim.network import (
    ACCEPTED,
    CANCELLED,
    DEPARTURE,
    REJECT,
    WAIT,
    Controller,
    engine,
    loading,
    records,
)

TIMING_SETTINGS = [
    {},
    {"mean_timeout": 1},
    {"timeout": 2, "queue": "backfill"},
    {"period": 0.5, "lead_time": {"law": "exponential", "mean": 2}, "cancellation": 0.3},
]


class AuditedRandom(Controller):
    """Takes random decisions, and keeps its own account of the resources in exact fractions."""

    def prepare(self, model, trainer):
        self.resource_count = len(model.capacities)

    def start(self, rng):
        self.rng = rng
        self.used = Counter()
        self.holdings = {}

    def decide(self, network, request):
        cells_by_route = [self.list_cells(network, request, r) for r in range(request.route_count)]
        routes = []
        for route, cells in enumerate(cells_by_route):
            fits = all(
                self.used[cell] + amount <= Fraction(str(network.capacity[cell[0]]))
                for cell, amount in cells.items()
            )
            assert network.fits(request, route) == fits
            if fits:
                routes.append(route)
        assert request.first_fit == routes[0]
        for resource in range(self.resource_count):
            for period in range(request.first_period, request.stop_period):
                free = Fraction(str(network.capacity[resource])) - self.used[resource, period]
                assert network.get_free(resource, period) == float(free) >= 0
        choices = [*routes, *routes, REJECT, *([WAIT] if request.can_wait else [])]
        route = int(self.rng.choice(choices))
        if route >= 0:
            self.holdings[request.request_id] = cells_by_route[route]
        return route

    def list_cells(self, network, request, route):
        return {
            (network.get_resource(request, route, index), period): Fraction(
                str(network.get_amount(request, route, index))
            )
            for index in range(network.get_resource_count(request, route))
            for period in range(request.first_period, request.stop_period)
        }

    def observe(self, network, event):
        assert event.elapsed >= 0
        if event.kind == ACCEPTED:
            self.used.update(self.holdings[event.request_id])
        elif event.kind in (DEPARTURE, CANCELLED):
            self.used.subtract(self.holdings.pop(event.request_id))
        assert network.calls.sum() == network.route_calls.sum() == len(self.holdings)


@linksim.compiled
@attrs.define
class Alternating(Controller):
    """Uses every method of the network, and every kind of decision."""

    checksum: float = attrs.field(init=False, default=0.0)

    def decide(self, network, request):
        if request.can_wait and request.wait == 0 and request.request_id % 5 == 0:
            return WAIT
        for route in range(request.route_count - 1, -1, -1):
            if network.fits(request, route):
                index = network.get_resource_count(request, route) - 1
                resource = network.get_resource(request, route, index)
                self.checksum += network.get_amount(request, route, index)
                self.checksum += network.get_min_free(request, resource)
                self.checksum += network.get_free(resource, request.first_period)
                return REJECT if int(self.checksum) % 7 == 0 else route
        return REJECT

    def observe(self, network, event):
        self.checksum += event.kind + event.route + network.queue_length + network.free[0]


@given(generate_network_tables(), st.sampled_from(TIMING_SETTINGS))
def test_kernel_random_decisions_never_over_allocates(table, timing):
    scenario = create_network_scenario(table | timing, requests=60, replications=1, warmup=0)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(engine, "_MIN_PART_LENGTH", 7)
        results = linksim.run(scenario, controllers={"random": AuditedRandom}, only=[])
    assert 0 < get_mean(results, "random", "offered") <= 60
    assert 0 <= get_mean(results, "random", "utilization") <= 1


@pytest.mark.parametrize("timing", TIMING_SETTINGS)
def test_engine_shorter_parts_give_equal_metrics(timing, monkeypatch):
    scenario = create_network_scenario(create_triangle_table(**timing), ceilings=False)
    expected = linksim.run(scenario).summary["mean"]
    monkeypatch.setattr(engine, "_MIN_PART_LENGTH", 3)
    np.testing.assert_allclose(linksim.run(scenario).summary["mean"], expected, rtol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("timing", TIMING_SETTINGS)
def test_compiled_controller_equals_python(timing):
    summaries = []
    for engine_name in ("python", "compiled"):
        table = create_triangle_table(**timing)
        scenario = create_network_scenario(table, requests=5000, engine=engine_name, ceilings=False)
        summaries.append(linksim.run(scenario, controllers={"mine": Alternating}).summary)
    assert summaries[0].equals(summaries[1])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"discount_rate": 0.5, "penalty": 2},
        {"time_unit": "h", "profile": [1, 3, 0.5], "reward_per": "size-time"},
    ],
)
def test_renamed_link_scenario_gives_link_metrics(settings):
    table = create_three_class_scenario(**settings)["link"]
    table["classes"]["c1"]["size"] = {"law": "uniform", "low": 0.1, "high": 2}
    table["classes"]["c2"]["size"] = 1.7
    if "profile" in settings:
        table["profile"] = {"factors": settings["profile"], "step": "8 h"}
    run = {"requests": 1500, "replications": 2, "engine": "python", "ceilings": False}
    link = linksim.run({"link": table, "run": run})
    network = linksim.run({"network": table, "run": run})
    for record in link.records():
        actual = get_record(network, "first-fit", record["metric"], record["group"])
        for key in ("mean", "low", "high"):
            assert actual[key] == pytest.approx(record[key], rel=1e-9, abs=1e-12), record


@pytest.mark.slow
def test_first_fit_triangle_interval_covers_exact_reward_rate():
    table = create_triangle_table()
    scenario = create_network_scenario(table, requests=200_000, replications=10, engine="auto")
    record = get_record(linksim.run(scenario), "first-fit", "reward_rate")
    assert record["low"] < 13.15335124 < record["high"] < record["low"] + 0.06


def test_events_give_route_length_size_blocking_and_utilization():
    table = create_triangle_table()
    table["classes"]["a-b"]["size"] = 2
    scenario = create_network_scenario(table, replications=1, duration=40, warmup=0)
    del scenario["run"]["requests"]
    results = linksim.run(scenario, events="events.csv")
    events = pd.read_csv("events.csv")
    admitted = events[events["outcome"] == "accepted"]
    assert get_mean(results, "first-fit", "route_length") == pytest.approx(
        1 + admitted["route"].mean()
    )
    lost_fraction = 1 - admitted["size"].sum() / events["size"].sum()
    assert get_mean(results, "first-fit", "size_blocking") == pytest.approx(lost_fraction)
    uses_ab = (admitted["class"] == "a-b") == (admitted["route"] == 0)
    busy_time = (admitted["departure"].clip(upper=40) - admitted["time"]) * admitted["size"]
    expected = busy_time[uses_ab].sum() / 40 / 5
    assert get_mean(results, "first-fit", "utilization", "ab") == pytest.approx(expected)
    expected_total = (busy_time * (1 + admitted["route"])).sum() / 40 / 15
    assert get_mean(results, "first-fit", "utilization") == pytest.approx(expected_total)


@pytest.mark.parametrize("value", [True, None, 0.5, 2, -3, WAIT, math.nan])
def test_decide_invalid_return_value_names_hook(value):
    class Wrong(Controller):
        def decide(self, network, request):
            return value

    scenario = create_network_scenario(create_triangle_table())
    with pytest.raises(
        linksim.PluginError, match=r"Wrong\.decide: decide must return a route that"
    ):
        linksim.run(scenario, controllers={"wrong": Wrong})


@pytest.mark.parametrize(
    "engine_name", ["python", pytest.param("compiled", marks=pytest.mark.slow)]
)
def test_decide_route_without_room_names_line(engine_name):
    @linksim.compiled
    class AlwaysDirect(Controller):
        def decide(self, network, request):
            return 0

    scenario = create_network_scenario(create_triangle_table(), engine=engine_name)
    with pytest.raises(
        linksim.PluginError, match=r"line \d+, in AlwaysDirect.*such as 1.*returned 0"
    ):
        linksim.run(scenario, controllers={"wrong": AlwaysDirect})


@given(st.lists(st.sampled_from([0, 0.5, 1, 2.5, 7, 9, math.inf]) | st.floats(0, 8), min_size=1))
def test_distribute_releases_equals_stable_sort_within_batch(times):
    times = np.array(times, float)
    heap = np.empty(len(times), records.HEAP_ITEM)
    assume(loading._distribute_releases(heap, times, 0.5, 7.0))
    order = heap["key"][::-1]
    due_count = np.count_nonzero(times <= 7)
    assert order[:due_count].tolist() == times.argsort(kind="stable")[:due_count].tolist()
    assert sorted(order) == list(range(len(times)))
    assert (heap["time"] == times[heap["key"]]).all()
