import numpy as np
import pandas as pd
import pytest
from network_trace_support import create_replay, run_for_events
from support import get_mean, get_record, write_file

import linksim

ROOM = {"capacity": 1, "period": "1 d", "time_unit": "d"}


def create_stay(**columns):
    return {"arrival": "2024-03-10", "departure": "2024-03-12", "booking": "2024-03-01"} | columns


def list_outcomes(rows, **trace):
    _, events = run_for_events(create_replay(rows, ROOM, trace=trace))
    return list(events.sort_values("request_id")["outcome"])


def create_weekend_log(day_count=140):
    """Return stays that start on Fridays and Saturdays, from Monday, 1 January 2024."""
    rng = np.random.default_rng(0)
    days = np.array([day for day in range(day_count) if day % 7 in (4, 5)]).repeat(10)
    arrival = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    lead_times = rng.integers(0, 60, len(days))
    cancellation = arrival - pd.to_timedelta(lead_times // 2, "D")
    return pd.DataFrame(
        {
            "arrival": arrival,
            "holding": rng.integers(1, 4, len(days)),
            "lead_time": lead_times,
            "cancellation": cancellation.where(rng.random(len(days)) < 0.25),
        }
    )


def test_hotel_export_with_formula_and_status_date_replays_in_booking_order(tmp_path):
    write_file(
        tmp_path / "hotel.csv",
        """
        is_canceled,lead_time,arrival_date,weekend_nights,week_nights,adr,status_date
        0,2,2024-03-10,1,1,100,2024-03-12
        1,30,2024-03-11,0,1,90,2024-03-09
        0,1,2024-03-11,0,2,50,2024-03-13
        0,0,2024-03-11,0,0,80,2024-03-11
        1,5,2024-03-14,0,1,70,2024-03-14
        """,
    )
    trace = {
        "file": "hotel.csv",
        "arrival": "arrival_date",
        "holding": "weekend_nights + week_nights",
        "lead_time": "lead_time",
        "lead_time_unit": "d",
        "cancellation": "status_date",
        "cancelled": "is_canceled",
        "reward": "adr",
    }
    results, events = run_for_events(create_replay([], ROOM | {"reward_per": "time"}, trace=trace))
    assert list(events["request_id"]) == [3, 2, 6, 4, 5]
    assert list(events["outcome"]) == ["accepted", "no_room", "accepted", "accepted", "accepted"]
    assert get_mean(results, "first-fit", "cancelled") == 2
    assert get_mean(results, "first-fit", "reward_rate") == pytest.approx(100 / 5)
    assert get_mean(results, "first-fit", "utilization") == pytest.approx(2 / 5)
    notes = " ".join(results.notes)
    assert "take no period and always fit, first row 5" in notes
    assert "earn nothing, first row 6" in notes


@pytest.mark.parametrize(
    ("arrival", "departure", "expected"),
    [("2024-03-10 15:00", "2024-03-11 11:00", ["by 2.4,"]), ("2024-03-10", "2024-03-11", [])],
)
def test_rounding_that_lengthens_stays_has_note(arrival, departure, expected):
    booking = "2024-03-01 09:00" if expected else "2024-03-01"
    rows = [create_stay(arrival=arrival, departure=departure, booking=booking)]
    rows.append({key: value.replace("-03-", "-04-") for key, value in rows[0].items()})
    notes = [note for note in linksim.run(create_replay(rows, ROOM)).notes if "rounding" in note]
    assert len(notes) == len(expected)
    assert all(text in note for text, note in zip(expected, notes, strict=True))


def test_booking_time_on_day_of_date_only_arrival_is_valid():
    rows = [create_stay(booking="2024-03-10 18:00"), create_stay(booking="2024-03-10 09:00")]
    assert list_outcomes(rows) == ["no_room", "accepted"]


def test_date_only_cancellation_on_day_of_booking_frees_room():
    rows = [
        create_stay(booking="2024-03-01 09:00", cancellation="2024-03-01"),
        create_stay(booking="2024-03-01 10:00"),
    ]
    assert list_outcomes(rows) == ["accepted", "accepted"]


@pytest.mark.parametrize("day", ["2024-03-30", "2024-10-26"])
def test_nights_across_clock_change_take_one_period_each(day):
    arrival = pd.Timestamp(day) + pd.to_timedelta([0, 2, 2, 1], "D")
    rows = {"arrival": arrival, "holding": [2, 1, 1, 1], "lead_time": [1, 3, 3, 2]}
    outcomes = list_outcomes(rows, time_zone="Europe/Paris")
    assert outcomes == ["accepted", "accepted", "no_room", "no_room"]


def test_equal_decimal_booking_times_keep_file_order():
    # In floating point, 0.4 - 0.1 exceeds 0.6 - 0.3.
    rows = {"arrival": [0.4, 0.6], "holding": 1, "lead_time": [0.1, 0.3]}
    assert list_outcomes(rows) == ["accepted", "no_room"]


def test_train_fraction_splits_by_start_at_period_boundary():
    log = create_weekend_log()
    table = ROOM | {"capacity": 8}
    _, all_events = run_for_events(create_replay(log, table))
    results, events = run_for_events(create_replay(log, table, trace={"train_fraction": 0.51}))
    expected = all_events[all_events["request_id"] > 200].reset_index(drop=True)
    pd.testing.assert_frame_equal(events, expected)
    assert get_mean(results, "first-fit", "offered") == 200


def test_from_and_until_select_by_start():
    trace = {"from": "2024-01-06", "until": "2024-01-19"}
    results = linksim.run(create_replay(create_weekend_log(), ROOM | {"capacity": 99}, trace=trace))
    kept_count = create_weekend_log()["cancellation"][10:40].isna().sum()
    assert get_mean(results, "first-fit", "offered") == 30
    assert get_mean(results, "first-fit", "reward_rate") == pytest.approx(kept_count / 13)


def test_bootstrap_keeps_means_and_gives_interval():
    scenario = create_replay(create_weekend_log(), ROOM | {"capacity": 8})
    expected = get_mean(linksim.run(scenario), "first-fit", "reward_rate")
    scenario["run"]["resamples"] = 20
    record = get_record(linksim.run(scenario), "first-fit", "reward_rate")
    assert record["mean"] == pytest.approx(expected)
    assert 0.5 * expected < record["low"] < expected < record["high"] < 1.5 * expected


def test_load_keeps_number_of_periods():
    rows = {"arrival": [0, 1, 2, 3], "holding": 1, "lead_time": 0}
    _, events = run_for_events(create_replay(rows, ROOM | {"load": 2}))
    assert list(events["start"]) == [0, 0, 1, 1]
    assert list(events["departure"]) == [1, 1, 2, 2]


def test_training_sample_keeps_weekdays_lead_times_and_booking_order():
    log = create_weekend_log()
    scenario = create_replay(log, ROOM, trace={"train_fraction": 0.5})
    requests, columns = linksim.load(scenario).model.training_model.system.sample_requests()
    assert requests.arrival[0] >= 0
    assert (np.diff(requests.arrival) >= 0).all()
    assert set(columns["first_period"] % 7) == {4, 5}
    rows = log.iloc[columns["request_id"] - 1]
    assert rows.index.max() < 200
    assert (columns["first_period"] - columns["request_period"] == rows["lead_time"]).all()
    assert (columns["stop_period"] - columns["first_period"] == rows["holding"]).all()
    assert (np.isfinite(columns["exit_time"]) == rows["cancellation"].notna()).all()
    assert requests.length / requests.arrival[-1] == pytest.approx(20 / 7, rel=0.1)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"booking": "2024-03-11"}, "row 2, column 'booking'.*is after the row's arrival"),
        ({"booking": None}, "row 2, column 'booking': a blank is not a time"),
        ({"booking": "1970-01-01"}, "lead time above 20 years"),
        ({"departure": None}, "row 2, column 'departure'.*without an end"),
        ({"cancellation": "2024-02-28"}, "row 2, column 'cancellation'.*before the row was booked"),
    ],
)
def test_invalid_booking_error_names_row_and_can_be_skipped(columns, message):
    rows = [create_stay(), create_stay(**columns)]
    with pytest.raises(linksim.InputError, match=message):
        list_outcomes(rows)
    assert list_outcomes(rows, skip_bad_rows=True) == ["accepted"]


@pytest.mark.parametrize(
    ("table", "trace", "message"),
    [
        (ROOM, {"lead_time": "0 - lead_time"}, "row 1.*is a negative lead time"),
        (ROOM | {"time_unit": "h"}, {}, "lead_time_unit: is missing"),
        (ROOM, {"booking": "arrival"}, "either lead_time or booking"),
        ({"capacity": 1}, {}, "period: is required for bookings"),
    ],
)
def test_invalid_booking_setting_raises_input_error(table, trace, message):
    rows = {"arrival": ["2024-03-10"], "departure": "2024-03-12", "lead_time": 3}
    with pytest.raises(linksim.InputError, match=message):
        linksim.run(create_replay(rows, table, trace=trace))
