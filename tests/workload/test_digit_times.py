"""Dates and times of day that are stored as integers, such as 130 for 01:30."""

import numpy as np
import pandas as pd
import pytest

import linksim

MINUTES = np.arange(0, 1440, 13)
DIGIT_TIMES = MINUTES // 60 * 100 + MINUTES % 60


def replay_arrivals(columns, **trace):
    """Replay `columns` with the keys in `trace`, and return the arrival times in minutes."""
    trace |= {"file": pd.DataFrame({**columns, "minutes": 5}), "holding": "minutes"}
    link = {"capacity": 1, "time_unit": "min", "trace": trace}
    linksim.run({"link": link, "run": {"resamples": 0, "engine": "python"}}, events="events.csv")
    return pd.read_csv("events.csv")["time"].to_numpy()


@pytest.mark.parametrize(
    ("times", "arrival", "date_format"),
    [
        (DIGIT_TIMES, "time", "%H%M"),
        ([f"{time:04}" for time in DIGIT_TIMES], "time", "%H%M"),
        (DIGIT_TIMES, ["date", "time"], "%y%m%d %H%M"),
        (DIGIT_TIMES * 100, ["date", "time"], "%y%m%d %H%M%S"),
    ],
)
def test_time_without_leading_zeros_matches_date_format(times, arrival, date_format):
    columns = {"date": 90131, "time": times}
    arrivals = replay_arrivals(columns, arrival=arrival, date_format=date_format)
    assert arrivals == pytest.approx(MINUTES)


def test_date_without_leading_zero_matches_date_format():
    arrivals = replay_arrivals({"date": [1312024, 1022024]}, arrival="date", date_format="%m%d%Y")
    assert arrivals == pytest.approx([0, 29 * 1440])


def test_digit_times_need_date_format_or_arrival_unit():
    with pytest.raises(linksim.InputError, match='time of day; set date_format = "%H%M"'):
        replay_arrivals({"time": DIGIT_TIMES}, arrival="time")
    arrivals = replay_arrivals({"time": DIGIT_TIMES}, arrival="time", arrival_unit="min")
    assert arrivals == pytest.approx(DIGIT_TIMES)


@pytest.mark.parametrize("times", [MINUTES, np.arange(60), np.arange(0, 2400, 50)])
def test_elapsed_times_need_no_key(times):
    assert replay_arrivals({"time": times}, arrival="time") == pytest.approx(times)
