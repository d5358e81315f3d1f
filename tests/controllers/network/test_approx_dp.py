import pytest
from network_support import create_network_scenario, create_queue_table, create_triangle_table
from support import create_three_class_scenario, get_mean, get_record

import linksim
from linksim.controllers.network import approx_dp

pytestmark = pytest.mark.slow

UNVALIDATED = {"use": "approx-dp", "validation_requests": 0}


@pytest.fixture
def use_tables_only(monkeypatch):
    monkeypatch.setattr(approx_dp, "create_basis", lambda network, discount_rate: None)


def compute_fraction_of_optimum(table, controller, metric="reward_rate"):
    results = linksim.solve(create_network_scenario(table), {"approx": controller})
    return get_mean(results, "approx", metric) / get_mean(results, "approx", f"{metric}_ceiling")


def test_approx_dp_triangle_is_near_optimum():
    assert compute_fraction_of_optimum(create_triangle_table(), "approx-dp") > 0.998


def test_approx_dp_discounted_link_is_near_optimum():
    table = create_three_class_scenario(discount_rate=0.5)["link"]
    assert compute_fraction_of_optimum(table, "approx-dp", "discounted_reward") > 0.998


@pytest.mark.usefixtures("use_tables_only")
def test_approx_dp_tables_on_triangle_are_near_optimum():
    assert compute_fraction_of_optimum(create_triangle_table(), UNVALIDATED) > 0.99


@pytest.mark.usefixtures("use_tables_only")
def test_approx_dp_tables_with_one_size_and_resource_are_optimal():
    classes = {
        name: {"arrival_rate": 30, "mean_holding": 1, "reward": reward}
        for name, reward in (("low", 1), ("high", 4))
    }
    fraction = compute_fraction_of_optimum({"capacity": 40, "classes": classes}, UNVALIDATED)
    assert fraction == pytest.approx(1, abs=1e-4)


def test_approx_dp_unlimited_queue_refuses_nothing():
    table = create_queue_table(2, 1, 5, timeout="inf")
    table["classes"]["cheap"] = {"arrival_rate": 2.5, "mean_holding": 1, "reward": 0.01}
    scenario = create_network_scenario(table, ceilings=False)
    results = linksim.run(scenario, {"approx": {"use": "approx-dp", "validation_requests": 2000}})
    assert get_mean(results, "approx", "refused") == 0


@pytest.mark.parametrize("holding_known", [False, True], ids=["pairs", "tables"])
def test_approx_dp_saved_policy_agrees_on_both_engines(tmp_path, holding_known):
    table = create_triangle_table(holding_known=holding_known)
    path = tmp_path / "approx.policy"
    scenario = create_network_scenario(table, "first-fit", requests=3000, ceilings=False)
    linksim.save(scenario, "approx", path, controllers={"approx": UNVALIDATED})
    python, compiled = (
        linksim.run(scenario, {"approx": str(path)}, overrides={"run.engine": engine}, workers=1)
        for engine in ("python", "compiled")
    )
    assert get_mean(python, "approx", "reward_rate") == get_mean(compiled, "approx", "reward_rate")
    assert get_record(python, "approx", "reward_rate")["diff"] > 0
