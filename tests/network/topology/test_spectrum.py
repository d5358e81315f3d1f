"""Spectrum assignment, against a simulator on sets of slots and the published benchmark."""

import itertools
import math

import attrs
import networkx as nx
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import get_record

import linksim
from linksim.network import Controller

EDGES = [("a", "b", 300), ("b", "c", 400), ("c", "d", 500), ("a", "d", 900), ("b", "d", 1100)]
MODULATIONS = [{"reach": 700, "efficiency": 3}, {"reach": 1200, "efficiency": 2}, {"efficiency": 1}]
SLOT_WIDTH = 12.5
PATH_COUNT = 3


@attrs.define
class HighestSlot(Controller):
    def decide(self, network, request):
        return request.first_fit

    def select_slot(self, network, request, route):
        slot = network.find_slot(request, route)
        while (next_slot := network.find_slot(request, route, slot + 1)) >= 0:
            slot = next_slot
        return slot


def simulate_with_sets(requests, capacities, guard_slots, duplex, select_slot):
    """Return the route and the slot of each of `requests`, or -1 and -1 if it is lost."""
    graph = nx.Graph()
    for (source, target, length), capacity in zip(EDGES, capacities, strict=True):
        graph.add_edge(source, target, length=length, capacity=capacity)
    lightpaths = []

    def get_length(path):
        return nx.path_weight(graph, path, "length")

    def assign_spectrum(request):
        paths = nx.all_simple_paths(graph, request.source, request.target)
        paths = sorted(paths, key=lambda path: (get_length(path), len(path), path))
        for route, path in enumerate(paths[:PATH_COUNT]):
            efficiency = max(
                modulation["efficiency"]
                for modulation in MODULATIONS
                if get_length(path) <= modulation.get("reach", math.inf)
            )
            width = math.ceil(request.size / (SLOT_WIDTH * efficiency)) + guard_slots
            links = {link if duplex else tuple(sorted(link)) for link in itertools.pairwise(path)}
            free = set(range(min(graph.edges[link]["capacity"] for link in links)))
            for _, other_links, slots in lightpaths:
                if links & other_links:
                    free -= slots
            starts = [start for start in free if free.issuperset(range(start, start + width))]
            if starts:
                slot = select_slot(starts)
                lightpaths.append((request.departure, links, set(range(slot, slot + width))))
                return [route, slot]
        return [-1, -1]

    decisions = []
    for request in requests.itertuples():
        lightpaths[:] = [item for item in lightpaths if item[0] > request.time]
        decisions.append(assign_spectrum(request))
    return decisions


def check_decisions(controller, select_slot, capacities, guard_slots, duplex, **run):
    edges = pd.DataFrame(EDGES, columns=["source", "target", "length"]).assign(capacity=capacities)
    # Sizes reach half of the widest link, and so span several words of a mask.
    sizes = [math.ceil(max(capacities) * SLOT_WIDTH * fraction) for fraction in (0.02, 0.11, 0.5)]
    topology = {"file": edges, "duplex": duplex, "path_count": PATH_COUNT, "path_order": "length"}
    spectrum = {"slot_width": SLOT_WIDTH, "guard_slots": guard_slots, "modulations": MODULATIONS}
    call = {"arrival_rate": 60, "mean_holding": 1, "size": {"law": "empirical", "values": sizes}}
    scenario = {
        "network": {"topology": topology, "spectrum": spectrum, "classes": {"call": call}},
        "run": {"requests": 200, "replications": 1, "warmup": 0, "ceilings": False, **run},
    }
    linksim.run(scenario, {"policy": controller}, events="events.parquet")
    events = pd.read_parquet("events.parquet")
    expected = simulate_with_sets(events, capacities, guard_slots, duplex, select_slot)
    assert events[["route", "slot"]].fillna(-1).to_numpy(int).tolist() == expected
    assert [-1, -1] in expected


@settings(max_examples=12, derandomize=True, deadline=None)
@given(
    st.sampled_from([20, 64, 65, 128, 200, 320]),
    st.lists(st.integers(0, 9), min_size=len(EDGES), max_size=len(EDGES)),
    st.integers(0, 2),
    st.booleans(),
    st.sampled_from([("first-fit", min), (HighestSlot(), max)]),
)
def test_spectrum_python_engine_equals_set_simulator(capacity, cuts, guard_slots, duplex, policy):
    capacities = [capacity - cut for cut in cuts]
    check_decisions(*policy, capacities, guard_slots, duplex, engine="python")


@pytest.mark.parametrize(("controller", "select_slot"), [("first-fit", min), (HighestSlot(), max)])
def test_spectrum_five_words_equals_set_simulator(controller, select_slot):
    check_decisions(controller, select_slot, [320, 300, 257, 256, 320], 1, False, engine="python")


@pytest.mark.slow
def test_spectrum_compiled_engine_equals_set_simulator():
    check_decisions("first-fit", min, [320, 300, 257, 256, 320], 1, True, requests=2000)


@pytest.mark.slow
def test_optical_scenario_first_fit_reproduces_published_blocking():
    overrides = {"controllers": {"first-fit": {}}, "run.ceilings": False}
    results = linksim.run(linksim.load("network/optical", overrides))
    record = get_record(results, "first-fit", "blocking")
    # Doherty et al. (2025) report 5.00 ± 0.29%.
    assert 0.0471 < record["low"] < record["high"] < 0.0529
