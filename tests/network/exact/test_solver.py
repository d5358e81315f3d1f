import itertools
import math

import attrs
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from network_chain_support import DenseChain
from network_support import (
    create_network_scenario,
    create_queue_table,
    create_triangle_table,
    generate_network_tables,
)
from scipy import linalg, special
from support import create_three_class_scenario, get_mean, get_record, write_file

import linksim
from linksim.network import ACCEPTED, DEPARTURE, REJECT, Controller, count_states
from linksim.network.exact import product_form, stationarity


def create_class(routes, arrival_rate, reward=1, **settings):
    keys = {"routes": routes, "arrival_rate": arrival_rate, "reward": reward, "mean_holding": 1}
    return keys | settings


def create_line_table(a=3, b=4, scale=1, **settings):
    classes = {
        "left": create_class([["a"]], 2 * scale),
        "right": create_class([["b"]], 2 * scale),
        "both": create_class([["a", "b"]], 1.5 * scale, 4),
    }
    return {"resources": {"a": a, "b": b}, "classes": classes, **settings}


def solve_table(table, *names, **controllers):
    return linksim.solve(create_network_scenario(table, *names), controllers)


def compute_erlang_b(load, server_count):
    counts = np.arange(server_count + 1)
    return special.softmax(counts * math.log(load) - special.gammaln(counts + 1))[-1]


@pytest.fixture(autouse=True)
def shorten_audit(monkeypatch):
    monkeypatch.setattr(stationarity, "AUDIT_REQUEST_COUNT", 200)


@attrs.define
class Direct(Controller):
    stationary = True
    pools_classes = True

    def decide(self, network, request):
        return 0 if request.first_fit == 0 else REJECT


@attrs.define
class LastFitUnlessBusy(Controller):
    stationary = True

    def decide(self, network, request):
        if network.calls[request.class_index] >= 3:
            return REJECT
        return max(route for route in range(request.route_count) if network.fits(request, route))


@pytest.mark.parametrize(
    ("table", "state_count", "first_fit", "optimum"),
    [
        (create_line_table(), 40, 5.97936718, 6.37996085),
        (create_triangle_table(), 2610, 13.15335124, 14.03270761),
    ],
)
def test_solve_reference_networks_match_to_eight_digits(table, state_count, first_fit, optimum):
    results = solve_table(table, "first-fit", "dp-greedy")
    assert get_mean(results, "first-fit", "reward_rate") == pytest.approx(first_fit, abs=5e-9)
    assert get_mean(results, "dp-greedy", "reward_rate") == pytest.approx(optimum, abs=5e-9)
    assert get_mean(results, "first-fit", "reward_rate_ceiling") == pytest.approx(optimum, abs=5e-9)
    assert count_states(linksim.load({"network": table}).model.system) == state_count


def test_solve_triangle_direct_routes_match_reference():
    results = solve_table(create_triangle_table(), direct=Direct())
    assert get_mean(results, "direct", "reward_rate") == pytest.approx(13.82072323, abs=5e-9)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(generate_network_tables(), st.sampled_from([0, 0.3]), st.sampled_from([0, 2]))
def test_solve_random_network_matches_dense_chain(table, discount_rate, penalty):
    table["classes"]["c0"]["penalty"] = penalty
    table["discount_rate"] = discount_rate
    assume(count_states(linksim.load({"network": table}).model.system, 250) <= 250)
    chain = DenseChain(table)
    class_indices = np.array([class_index for class_index, _ in chain.options])
    calls = np.array(chain.states)

    def select_last(index, class_index, fitting):
        return None if calls[index, class_indices == class_index].sum() >= 3 else fitting[-1]

    results = solve_table(table, "first-fit", "dp-greedy", last=LastFitUnlessBusy())
    for name, select in {"first-fit": lambda *keys: keys[2][0], "last": select_last}.items():
        generator, rewards = chain.create_generator(select)
        distribution = chain.compute_distribution(generator)
        expected = {}
        for index, (group, class_settings) in enumerate(table["classes"].items()):
            is_own = class_indices == index
            mean_calls = (distribution @ calls)[is_own]
            load = class_settings["arrival_rate"] * class_settings["mean_holding"]
            lengths = [len(amounts) for _, amounts in itertools.compress(chain.options, is_own)]
            has_no_room = [not fitting[index] for fitting in chain.fitting]
            offered = get_mean(results, name, "offered", group)
            expected["reward_rate", group] = distribution @ rewards[:, index]
            expected["blocking", group] = 1 - mean_calls.sum() / load
            expected["route_length", group] = mean_calls @ lengths / mean_calls.sum()
            expected["no_room", group] = distribution @ has_no_room * offered
        for resource, capacity in chain.capacities.items():
            used = [float(1 - chain.compute_free(s)[resource] / capacity) for s in chain.states]
            expected["utilization", resource] = distribution @ used
        utilizations = [expected["utilization", resource] for resource in chain.capacities]
        expected["utilization", "all"] = np.mean(utilizations)
        if discount_rate:
            matrix = discount_rate * np.eye(len(generator)) - generator
            expected["discounted_reward", "all"] = linalg.solve(matrix, rewards.sum(axis=1))[0]
        for (metric, group), value in expected.items():
            record = get_record(results, name, metric, group)
            assert record["mean"] == pytest.approx(value, rel=1e-7, abs=1e-7), (metric, group)
            assert record["low"] - 1e-9 <= value <= record["high"] + 1e-9, (metric, group)
    objective = "discounted_reward" if discount_rate else "reward_rate"
    optimum = pytest.approx(chain.compute_optimum(discount_rate), rel=1e-8, abs=1e-8)
    assert get_mean(results, "dp-greedy", objective) == optimum
    assert get_mean(results, "dp-greedy", f"{objective}_ceiling") == optimum


def test_solve_renamed_link_matches_link():
    table = create_three_class_scenario(discount_rate=0.1)["link"]
    link = linksim.solve({"link": table}, {"all": "always-accept", "best": "dp-greedy"})
    network = linksim.solve({"network": table}, {"all": "first-fit", "best": "dp-greedy"})
    for name, metric in itertools.product(("all", "best"), ("discounted_reward", "utilization")):
        assert get_mean(network, name, metric) == pytest.approx(get_mean(link, name, metric))


def test_solve_nodes_match_explicit_routes(tmp_path):
    file = write_file(tmp_path / "nodes.csv", "host,cpu,gpu\nx,4,2\ny,6,1\n")
    sizes = {"small": {"cpu": 1.5, "gpu": 0}, "large": {"cpu": 2, "gpu": 1}}
    demand = {"arrival_rate": 2, "mean_holding": 1}
    nodes = {
        "nodes": {"file": str(file), "name": "host", "capacity": {"cpu": "cpu", "gpu": "gpu"}},
        "classes": {
            name: demand | {"size": size, "reward": 1 + 4 * size["gpu"]}
            for name, size in sizes.items()
        },
    }
    explicit = {
        "resources": {"xcpu": 4, "xgpu": 2, "ycpu": 6, "ygpu": 1},
        "classes": {
            name: create_class(
                [{host + key: amount for key, amount in size.items()} for host in "xy"],
                2,
                1 + 4 * size["gpu"],
            )
            for name, size in sizes.items()
        },
    }
    actual, expected = (solve_table(t, "first-fit", "dp-greedy") for t in (nodes, explicit))
    for name in ("first-fit", "dp-greedy"):
        expected_rate = get_mean(expected, name, "reward_rate")
        assert get_mean(actual, name, "reward_rate") == pytest.approx(expected_rate)


@attrs.define
class CountingLimit(Controller):
    stationary = True
    call_count: int = 0

    def decide(self, network, request):
        return request.first_fit if self.call_count < 2 else REJECT

    def observe(self, network, event):
        self.call_count += (event.kind == ACCEPTED) - (event.kind == DEPARTURE)


def test_solve_controller_that_counts_events_matches_erlang_b():
    results = solve_table(create_line_table(), limit=CountingLimit())
    assert get_mean(results, "limit", "blocking") == pytest.approx(compute_erlang_b(5.5, 2))


@attrs.define
class Alternating(Controller):
    stationary = True
    decision_count: int = 0

    def decide(self, network, request):
        self.decision_count += 1
        return request.first_fit if self.decision_count % 3 else REJECT


@attrs.define
class ClosesLate(Controller):
    stationary = True

    def decide(self, network, request):
        return request.first_fit if network.time < 1e4 else REJECT


@pytest.mark.parametrize("controller", [Alternating(), ClosesLate()])
def test_solve_wrongly_stationary_controller_is_not_solved(controller):
    results = solve_table(create_line_table(), "first-fit", wrong=controller)
    assert "two different decisions" in " ".join(results.notes)
    assert get_mean(results, "wrong", "reward_rate") is None


def test_check_wrongly_stationary_controller_is_reported():
    scenario = create_network_scenario(create_line_table())
    [[error]] = linksim.check(ClosesLate(), scenario).values()
    assert "two different decisions" in error


def test_product_form_grid_matches_listed_states(monkeypatch):
    table = create_line_table(14, 19, scale=3)
    table["classes"]["both"] |= {"size": 2, "holding": "deterministic"}
    listed = solve_table(table, "first-fit")
    monkeypatch.setattr(product_form, "_MAX_LISTED_STATES", 1)
    grid = solve_table(table, "first-fit")
    for group in table["classes"]:
        expected = get_mean(listed, "first-fit", "blocking", group)
        assert get_mean(grid, "first-fit", "blocking", group) == pytest.approx(expected, rel=1e-10)


def test_solve_large_fixed_routes_gives_marked_fixed_point():
    names = list("abcde")
    classes = {
        first + second: create_class([[first, second]], 50)
        for first, second in itertools.combinations(names, 2)
    }
    results = solve_table({"resources": dict.fromkeys(names, 180), "classes": classes}, "first-fit")
    link_blocking = 1 - math.sqrt(1 - get_mean(results, "first-fit", "blocking"))
    assert link_blocking == pytest.approx(compute_erlang_b(200 * (1 - link_blocking), 180))
    assert "Erlang fixed point" in " ".join(results.notes)
    assert get_record(results, "first-fit", "blocking")["low"] is None
    assert "approximation" in str(results)


def test_solve_large_overflow_network_approximates_pooled_servers():
    classes = {"job": create_class([["a"], ["b"], ["c"]], 900)}
    results = solve_table({"resources": dict.fromkeys("abc", 200), "classes": classes}, "first-fit")
    assert "Erlang fixed point" in " ".join(results.notes)
    blocking = get_mean(results, "first-fit", "blocking")
    assert blocking == pytest.approx(compute_erlang_b(900, 600), rel=0.01)


@pytest.mark.parametrize(
    ("parameters", "abandonment", "delayed"),
    [((10, 4, 40), 0.07367941, 0.43936504), ((5, 1, 5), 0.14613157, 0.63315130)],
)
def test_solve_erlang_a_matches_reference(parameters, abandonment, delayed):
    results = solve_table(create_queue_table(*parameters, mean_timeout=2), "first-fit")
    assert get_mean(results, "first-fit", "abandonment") == pytest.approx(abandonment, abs=5e-9)
    assert get_mean(results, "first-fit", "delayed") == pytest.approx(delayed, abs=5e-9)
    assert get_mean(results, "first-fit", "wait") == pytest.approx(2 * abandonment, abs=1e-8)


def test_solve_erlang_a_wait_quantile_matches_tagged_request():
    results = solve_table(create_queue_table(5, 1, 5, mean_timeout=2), "first-fit")
    departure_rates = np.minimum(np.arange(1, 80), 5) + np.maximum(np.arange(1, 80) - 5, 0) / 2
    weights = np.append(1, np.cumprod(5 / departure_rates))
    # The tagged request advances at the departure rate of those ahead of it, or abandons.
    rates = departure_rates[4:]
    generator = np.diag(rates[1:], -1) - np.diag(rates + 0.5)
    survival = linalg.expm(generator * get_mean(results, "first-fit", "wait_95")).sum(axis=1)
    assert weights[5:] @ survival / weights.sum() == pytest.approx(0.05)


def test_solve_single_server_queue_matches_closed_form():
    results = solve_table(create_queue_table(0.8, 1, 1, timeout="inf"), "first-fit")
    expected = {"delayed": 0.8, "wait": 4, "queue_length": 3.2, "wait_95": 5 * math.log(16)}
    for metric, value in (expected | {"utilization": 0.8, "unstable": 0}).items():
        assert get_mean(results, "first-fit", metric) == pytest.approx(value)


def test_solve_overloaded_queue_is_unstable():
    results = solve_table(create_queue_table(3, 1, 2, timeout="inf"), "first-fit")
    assert get_mean(results, "first-fit", "unstable") == 1
    assert get_mean(results, "first-fit", "utilization") == pytest.approx(1)


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        (create_line_table(timeout="inf"), "only for one resource"),
        (create_queue_table(1, 1, 2, timeout=3), "only for one resource"),
        (create_line_table(period=1, lead_time=2), "with bookings"),
        (create_triangle_table(holding_known=True), "with known holding times"),
    ],
)
def test_solve_unsupported_feature_gives_reason(table, reason):
    assert reason in " ".join(solve_table(table, "first-fit").notes)


def test_solve_too_many_states_is_refused():
    with pytest.raises(linksim.InputError, match="limits are 1,000,000 states"):
        solve_table(create_line_table(5000, 5000), "dp-greedy")
