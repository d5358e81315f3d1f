"""Tests of `bid-price`, and of `approx-dp` on a calendar and on a finite horizon."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from network_support import create_network_scenario
from network_trace_support import create_replay
from revenue_support import (
    compute_expected_reward,
    create_hotel_table,
    create_two_leg_table,
    generate_horizon_tables,
    load_network,
)
from support import get_mean, get_record

import linksim
from linksim.network import compute_booking_duals, fit_value_tables
from linksim.network.pricing.forecast import record_request

pytestmark = pytest.mark.slow

CONTROLLERS = ("first-fit", "bid-price", "approx-dp")


def create_booking_scenario(table, *controllers, **run):
    return create_network_scenario(table, *controllers, **{"requests": None} | run)


def create_seasonal_replay(*controllers, **run):
    """Return a log of 60 weeks, in which every other 10 weeks have twice the demand and fares."""
    rng = np.random.default_rng(1)
    levels = 1 + np.arange(420) // 70 % 2
    starts = np.arange(420).repeat(rng.poisson(5 * levels))
    is_late = rng.random(len(starts)) < 0.4
    nights = rng.integers(1, 4, len(starts))
    rows = {
        "arrival": starts,
        "departure": starts + nights,
        "booking": starts - np.where(is_late, 0, 10) - rng.uniform(0, 10, len(starts)),
        "reward": np.where(is_late, 100, 50) * nights * levels[starts],
    }
    table = {"capacity": 10, "period": 1, "time_unit": "d"}
    return create_replay(rows, table, *controllers, trace={"train_fraction": 0.67}, **run)


def compute_gap_fractions(scenario):
    """Return the fractions of the gap from first-fit to the bound that the others close."""
    results = linksim.run(scenario)
    baseline, *totals = (get_mean(results, name, "reward_rate") for name in CONTROLLERS)
    bound = get_mean(results, "first-fit", "reward_rate_ceiling")
    return (np.array(totals) - baseline) / (bound - baseline)


def test_bid_price_stationary_demand_refuses_only_class_below_dual():
    classes = {
        name: {"arrival_rate": 3, "mean_holding": holding, "reward": reward}
        for name, holding, reward in [("high", 1, 9), ("marginal", 2, 10), ("low", 4, 12)]
    }
    results = linksim.run(create_network_scenario({"capacity": 5, "classes": classes}, "bid-price"))
    assert get_mean(results, "bid-price", "accepted", "low") == 0
    assert get_mean(results, "bid-price", "refused", "marginal") == 0
    assert get_mean(results, "bid-price", "refused", "high") == 0


def test_duals_horizon_equal_marginal_fares():
    assert compute_booking_duals(load_network(create_two_leg_table())) == pytest.approx(
        np.array([[3, 4]])
    )


def test_duals_weekly_profile_price_only_overloaded_weekday():
    guest = {"arrival_rate": 2, "holding": 1, "reward": 70, "lead_time": 2, "size": 0.5}
    table = create_hotel_table(capacity=3, classes={"guest": guest}, profile=[5, 1, 1, 1, 1, 1, 1])
    expected = np.array([[0, 0, 140, 0, 0, 0, 0]]).T
    assert compute_booking_duals(load_network(table)) == pytest.approx(expected)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(generate_horizon_tables())
def test_value_tables_tiny_horizon_policy_is_near_exact_optimum(table):
    tables = fit_value_tables(load_network(table))

    def get_value(resource, later_count, free):
        values = tables.values[0, 0, resource, later_count]
        return np.interp(free / tables.level_sizes[resource], np.arange(len(values)), values)

    optimum = compute_expected_reward(table)
    assert compute_expected_reward(table, get_value) >= optimum - 0.03 * abs(optimum) - 0.05


def test_approx_dp_horizon_interval_covers_exact_optimum():
    table = create_two_leg_table()
    results = linksim.run(create_booking_scenario(table, "approx-dp", replications=300))
    record = get_record(results, "approx-dp", "total_reward")
    assert record["low"] <= compute_expected_reward(table) <= record["high"]


def test_approx_dp_hotel_with_cancellations_closes_most_of_gap():
    table = create_hotel_table(cancellation=0.2)
    scenario = create_booking_scenario(table, *CONTROLLERS, duration=200)
    bid_fraction, fraction = compute_gap_fractions(scenario)
    assert max(bid_fraction, 0.6) < fraction < 1


def test_approx_dp_seasonal_log_closes_half_of_gap():
    scenario = create_seasonal_replay(*CONTROLLERS, ceilings=True)
    bid_fraction, fraction = compute_gap_fractions(scenario)
    assert max(bid_fraction, 0.5) < fraction < 1


def test_value_tables_have_forecast_only_if_demand_has_seasons():
    seasonal_network = linksim.load(create_seasonal_replay()).model.training_model.system
    assert fit_value_tables(seasonal_network).forecast.window == 7
    assert not fit_value_tables(load_network(create_hotel_table())).forecast.window


def test_record_request_sums_window_and_forgets_overwritten_periods():
    totals = np.zeros((8, 4))
    for period in (-1, 0, 0, 2):
        record_request(totals, 3, period, 10.0, 2.0)
    assert record_request(totals, 3, 0, 1.0, 1.0) == (3, 30, 6)
    assert record_request(totals, 3, 8, 1.0, 1.0) == (0, 0, 0)


@pytest.mark.parametrize("name", ["bid-price", "approx-dp"])
def test_saved_policy_on_compiled_engine_reproduces_python_results(name):
    scenario = create_seasonal_replay(name)
    expected = get_mean(linksim.run(scenario), name, "reward_rate")
    linksim.save(scenario, name, "saved.policy")
    scenario["controllers"] = {"saved": {"load": "saved.policy"}}
    scenario["run"]["engine"] = "compiled"
    assert get_mean(linksim.run(scenario), "saved", "reward_rate") == expected


def test_approx_dp_table_single_leg_has_exact_marginal_values():
    probabilities = pd.DataFrame({"low": [1, 0.5, 0], "high": [0, 0.5, 0.5]})
    classes = {"low": {"reward": 1}, "high": {"reward": 10}}
    table = {"capacity": 1, "classes": classes, "arrival_probabilities": {"file": probabilities}}
    linksim.save(create_booking_scenario(table, "approx-dp"), "approx-dp", "prices.csv")
    prices = pd.read_csv("prices.csv").sort_values("from period")
    assert prices["from period"].tolist() == [0, 1, 2]
    assert prices["price"].tolist() == pytest.approx([7.5, 5, 0], abs=0.1)


def test_bid_price_log_without_training_rows_raises_input_error():
    scenario = create_seasonal_replay("bid-price")
    del scenario["network"]["trace"]["train_fraction"]
    with pytest.raises(linksim.InputError, match="train_fraction"):
        linksim.run(scenario)
