import pytest
from network_support import create_network_scenario, create_triangle_table
from support import get_mean, get_record, run_cli

import linksim
from linksim.network import Controller


def solve_triangle(controller, **settings):
    scenario = create_network_scenario(create_triangle_table(**settings))
    return linksim.solve(scenario, {"policy": controller})


@pytest.mark.parametrize(("reserve", "expected"), [(0, 13.15335124), (5, 13.82072323)])
def test_trunk_reservation_extreme_reserves_give_first_fit_and_direct_routes(reserve, expected):
    results = solve_triangle(
        {"use": "trunk-reservation", "reserve": {"all": reserve, "ab": reserve}}
    )
    assert get_mean(results, "policy", "reward_rate") == pytest.approx(expected, abs=1e-7)


@pytest.mark.slow
def test_trunk_reservation_tuned_is_best_common_reserve():
    scenario = create_network_scenario(create_triangle_table(), engine="auto")
    controllers = {str(n): {"use": "trunk-reservation", "reserve": n} for n in range(6)}
    results = linksim.solve(scenario, controllers | {"tuned": "trunk-reservation"})
    expected = max(get_mean(results, name, "reward_rate") for name in controllers)
    assert get_mean(results, "tuned", "reward_rate") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("reserve", "message"),
    [(-1, "reserve: must be at least 0"), ({"ax": 1}, "reserve: unknown resource 'ax'")],
)
def test_trunk_reservation_invalid_reserve_names_key(reserve, message):
    with pytest.raises(linksim.InputError, match=message):
        solve_triangle({"use": "trunk-reservation", "reserve": reserve})


@pytest.mark.parametrize(("name", "select"), [("least-loaded", max), ("best-fit", min)])
def test_slack_controllers_select_by_relative_capacity_left(name, select):
    class Reference(Controller):
        def decide(self, network, request):
            fractions = (network.free - request.size) / network.capacity
            routes = [route for route in range(3) if fractions[route] >= 0]
            return select(routes, key=fractions.__getitem__)

    routes = [["small"], ["large"], ["medium"]]
    classes = {
        f"c{size}": {"arrival_rate": 3, "mean_holding": 1, "size": size, "routes": routes}
        for size in (1, 3)
    }
    table = {"resources": {"small": 3, "large": 8, "medium": 5}, "classes": classes}
    results = linksim.run(create_network_scenario(table, name), {"reference": Reference})
    for resource in table["resources"]:
        assert get_record(results, "reference", "utilization", resource)["diff"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("discount_rate", [0, 0.2])
def test_td0_triangle_closes_most_of_gap_to_optimum(discount_rate):
    metric = "discounted_reward" if discount_rate else "reward_rate"
    table = create_triangle_table(discount_rate=discount_rate)
    scenario = create_network_scenario(table, "first-fit", "dp-greedy", engine="auto")
    results = linksim.solve(scenario, {"td0": {"use": "td0", "train_requests": 300_000}})
    baseline, optimum, learned = (
        get_mean(results, name, metric) for name in ("first-fit", "dp-greedy", "td0")
    )
    assert baseline + 0.7 * (optimum - baseline) < learned <= optimum


@pytest.mark.parametrize(
    "settings", [{"use": "td0", "train_requests": 3000}, {"use": "trunk-reservation", "reserve": 2}]
)
def test_saved_policy_reproduces_results(settings):
    table = create_triangle_table(profile={"factors": [1, 2], "step": 5})
    scenario = create_network_scenario(table, ceilings=False) | {
        "controllers": {"policy": settings}
    }
    linksim.save(scenario, "policy", "saved.policy")
    results = linksim.run(scenario, {"loaded": {"load": "saved.policy"}})
    assert get_record(results, "loaded", "reward_rate")["diff"] == 0
    with pytest.raises(linksim.InputError, match="was made for capacities"):
        linksim.run(scenario, {"loaded": "saved.policy"}, overrides={"network.resources.ab": 6})


def test_saved_policy_other_sizes_by_dimension_are_refused():
    classes = {"job": {"arrival_rate": 3, "mean_holding": 1, "size": {"cpu": 1, "gpu": 1}}}
    table = {"nodes": {"count": 2, "capacity": {"cpu": 4, "gpu": 2}}, "classes": classes}
    scenario = create_network_scenario(table, "bid-price")
    linksim.save(scenario, "bid-price", "saved.policy")
    overrides = {"network.classes.job.size.cpu": 3}
    with pytest.raises(linksim.InputError, match="was made for sizes"):
        linksim.run(scenario, {"loaded": "saved.policy"}, overrides=overrides)


@pytest.mark.slow
def test_tune_finds_smallest_capacities_for_blocking_target():
    # By Erlang B, the loads 10 and 2 need 17 and 6 circuits for a blocking of 2%.
    classes = {
        name: {"arrival_rate": load, "mean_holding": 1, "routes": [[name]]}
        for name, load in (("a", 10), ("b", 2))
    }
    for name, expected in (("a", 17), ("b", 6)):
        path = f"network.resources.{name}"
        tuning = {
            "minimize": path,
            "vary": {path: [0, 40]},
            "require": {f"blocking.{name}": "<= 0.02"},
        }
        scenario = {"network": {"resources": {"a": 5, "b": 5}, "classes": classes}, "tune": tuning}
        assert linksim.tune(scenario).values[path] == expected


@pytest.mark.slow
def test_new_network_starter_beats_first_fit(tmp_path):
    assert run_cli("new", "study", "--model", "network").exit_code == 0
    result = run_cli("run", tmp_path / "study" / "scenario.toml", "--workers", 1)
    assert "Best on reward_rate (higher is better): mine." in result.stdout
