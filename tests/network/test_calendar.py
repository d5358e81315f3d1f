import pandas as pd
import pytest
from network_support import create_network_scenario, create_queue_table
from support import get_mean, get_record

import linksim


def create_hotel_table(capacity=5, **settings):
    stay = {"arrival_rate": 4, "holding": 2, "reward": 100, "reward_per": "time"}
    stay["lead_time"] = {"law": "uniform", "low": 0, "high": 20}
    return {
        "capacity": capacity,
        "time_unit": "d",
        "period": "1 d",
        "classes": {"stay": stay | settings},
    }


def test_bookings_take_complete_periods_in_booking_order():
    scenario = create_network_scenario(create_hotel_table(), replications=1, warmup=0)
    linksim.run(scenario, events="events.csv")
    events = pd.read_csv("events.csv")
    assert (events["departure"] - events["start"] == 2).all()
    rooms_by_night = {}
    for booking in events.itertuples():
        nights = (booking.start, booking.start + 1)
        fits = all(rooms_by_night.get(night, 0) < 5 for night in nights)
        assert (booking.outcome == "accepted") == fits
        for night in nights:
            rooms_by_night[night] = rooms_by_night.get(night, 0) + fits


def test_cancellations_return_reward_and_capacity():
    scenario = create_network_scenario(
        create_hotel_table(capacity=100, cancellation=0.25), requests=1000, replications=6
    )
    results = linksim.run(scenario)
    for metric, expected in [("reward_rate", 4 * 0.75 * 200), ("utilization", 4 * 0.75 * 2 / 100)]:
        record = get_record(results, "first-fit", metric)
        assert record["low"] < expected < record["high"] < 1.1 * expected
    fraction = get_mean(results, "first-fit", "cancelled") / get_mean(
        results, "first-fit", "offered"
    )
    assert fraction == pytest.approx(0.25, abs=0.02)


def test_calendar_beyond_limit_is_refused():
    table = create_queue_table(1, 1, 2, period=1e-3, lead_time=1e6)
    with pytest.raises(linksim.InputError, match=r"network\.period: a booking ends .* periods"):
        linksim.run(create_network_scenario(table, warmup=0, ceilings=False))
