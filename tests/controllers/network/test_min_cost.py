"""`min-cost`: its search against a plain reference, its tuning, and its policy files."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import get_mean, get_record

import linksim
from linksim.controllers.network._spectrum_cost import CostTables, find_cheapest_slot
from linksim.network.slot_masks import create_slot_masks, toggle_slots

RING = pd.DataFrame({"source": [1, 2, 3, 4, 5, 1], "target": [2, 3, 4, 5, 1, 3]})
LINK_COUNT = 4


def create_ring_scenario(min_cost=(), network=(), **run):
    classes = {
        "narrow": {"arrival_rate": 40, "mean_holding": 1, "size": 2},
        "wide": {"arrival_rate": 20, "mean_holding": 1, "size": 7},
    }
    topology = {"file": RING, "capacity": 70, "path_count": 3}
    return {
        "network": {"topology": topology, "spectrum": {}, "classes": classes, **dict(network)},
        "controllers": {"first-fit": {}, "min-cost": {"tuning_requests": 0, **dict(min_cost)}},
        "run": {"requests": 1000, "replications": 2, "ceilings": False, **run},
    }


def compute_reference_costs(tables, occupied, capacity, width):
    """Return the cost of each candidate slot on the one route, from `occupied` sets of slots."""

    def is_free(links, slot):
        return 0 <= slot < capacity and all(slot not in occupied[link] for link in links)

    def count_free(link, first_slot, step):
        slots = itertools.count(first_slot, step)
        return min(64, sum(1 for _ in itertools.takewhile(lambda s: is_free([link], s), slots)))

    costs = {}
    for slot in range(capacity):
        inner = range(slot, slot + width)
        sides = (slot - 1, slot + width)
        if not all(is_free(tables.links, s) for s in inner):
            continue
        if all(is_free(tables.links, s) for s in sides):
            continue
        costs[slot] = 0.0
        for link in tables.links:
            below = count_free(link, sides[0], -1)
            above = count_free(link, sides[1], 1)
            cost = width + tables.hop_cost + tables.max_gap_cost
            cost += tables.position_cost * slot / (64 * math.ceil(capacity / 64))
            cost += tables.gap_costs[[below, above]].sum()
            cost -= tables.gap_costs[min(below + width + above, 64)]
            neighbor = tables.neighbors[link, 0]
            overlap = sum(is_free([neighbor], s) for s in inner)
            cut_count = sum(
                is_free([link, neighbor], side) and is_free([neighbor], end)
                for side, end in zip(sides, (inner[0], inner[-1]), strict=True)
            )
            share = tables.neighbor_shares[link, 0]
            cost += share * (tables.overlap_cost * overlap + tables.cut_cost * cut_count)
            step = int((capacity - len(occupied[link])) / capacity * 8)
            costs[slot] += tables.link_prices[link] * tables.occupancy_factors[step] * cost
    return costs


@pytest.mark.slow
@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.sampled_from([10, 64, 100, 128, 200]), st.integers(1, 9), st.integers(0, 10**6))
def test_find_cheapest_slot_equals_reference(capacity, width, seed):
    rng = np.random.default_rng(seed)
    capacities = np.full(LINK_COUNT, float(capacity))
    masks = create_slot_masks(capacities)
    occupied = [set(rng.integers(capacity, size=rng.integers(8)).tolist()) for _ in masks]
    for link, slots in enumerate(occupied):
        for slot in slots:
            toggle_slots(masks, link, slot, 1)
    tables = CostTables(
        np.array([0, 2]),
        np.array([2, 0]),
        rng.random(LINK_COUNT),
        rng.random(9),
        rng.random(65),
        1.0,
        np.array([[1, -1], [0, -1], [3, -1], [0, -1]]),
        rng.random((LINK_COUNT, 2)),
        *rng.random(4),
    )
    free = capacities - list(map(len, occupied))
    _, slot, cost = find_cheapest_slot(tables, masks, free, capacities, 0, np.array([width]))
    expected = compute_reference_costs(tables, occupied, capacity, width)
    assert cost == pytest.approx(min(expected.values(), default=math.inf))
    if expected:
        assert expected[slot] == pytest.approx(cost)


@pytest.mark.slow
def test_min_cost_engines_and_saved_policy_agree():
    results = linksim.run(create_ring_scenario())
    expected = get_record(results, "min-cost", "route_length")
    python_results = linksim.run(create_ring_scenario(engine="python"))
    assert get_record(python_results, "min-cost", "route_length") == expected
    results.save("min-cost", "ring.policy")
    scenario = create_ring_scenario()
    scenario["controllers"]["min-cost"] = {"load": "ring.policy"}
    assert get_record(linksim.run(scenario), "min-cost", "route_length") == expected


@pytest.mark.slow
def test_min_cost_tuning_under_overload_learns_to_reject():
    scenario = create_ring_scenario({"tuning_requests": 400_000}, {"load": 4}, requests=10_000)
    scenario["network"]["classes"]["wide"]["reward"] = 10
    scenario["controllers"]["untuned"] = {"use": "min-cost", "tuning_requests": 0}
    results = linksim.run(scenario, workers=1)
    tuned, untuned = (get_mean(results, name, "reward_rate") for name in ("min-cost", "untuned"))
    assert tuned > 1.03 * untuned
    assert get_mean(results, "min-cost", "refused", "narrow") > 0


@pytest.mark.slow
def test_min_cost_optical_benchmark_beats_best_published_blocking():
    overrides = {
        "network.topology.path_count": 20,
        "network.topology.path_order": "hops",
        "controllers": {"min-cost": {"tuning_requests": 0}},
        "run": {"requests": 50_000, "replications": 4, "ceilings": False},
    }
    results = linksim.run("network/optical", overrides=overrides, workers=1)
    assert get_record(results, "min-cost", "blocking")["high"] < 0.013


@pytest.mark.parametrize(
    ("min_cost", "network", "message"),
    [
        ({}, {"spectrum": None}, r"controllers.min-cost: needs \[network.spectrum\]"),
        ({"tuning_requests": -1}, {}, "tuning_requests: must be at least 0"),
        ({"weights": {"hops": 1}}, {}, "unknown weight 'hops'"),
        ({"weights": {"hop": -1}}, {}, "weights.hop: must be from 0 to 1.5"),
    ],
)
def test_min_cost_invalid_input_raises(min_cost, network, message):
    with pytest.raises(linksim.InputError, match=message):
        linksim.run(create_ring_scenario(min_cost, network, engine="python"), only=["min-cost"])
