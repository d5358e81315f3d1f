"""`fit` reads the unit and the wall clock of an events file from the file itself."""

import numpy as np
import pandas as pd
import pytest

import linksim

SHIFTS = {"all-day": {"start": "00:00", "hours": 24}}


def create_office_log():
    """Return four weeks of 10-minute requests from 07:00 to 15:00, starting on a Wednesday."""
    generator = np.random.default_rng(1)
    days = pd.date_range("2024-03-06 07:00", periods=28, freq="D").repeat(100)
    offsets = pd.to_timedelta(generator.integers(0, 8 * 3600, len(days)), "s")
    return pd.DataFrame({"start": (days + offsets).sort_values(), "seconds": 600})


@pytest.mark.slow
@pytest.mark.parametrize("file", ["events.csv", "events.parquet"])
def test_fit_staffing_events_in_seconds_keeps_load_and_hours(file):
    trace = {"file": create_office_log(), "arrival": "start", "holding": "seconds"}
    staffing = {"time_unit": "s", "within": 3600, "target": 0.8, "shifts": SHIFTS, "trace": trace}
    linksim.run({"staffing": staffing, "run": {"engine": "python"}}, events=file)
    model = linksim.load(linksim.fit(file, model="staffing").scenario).model
    busy_by_hour = model.system.loads.reshape(7, 24, 60).mean(axis=(0, 2))
    assert np.flatnonzero(busy_by_hour > 0.1).tolist() == list(range(7, 15))
    assert busy_by_hour[7:15].mean() == pytest.approx(100 * 10 / 480, rel=0.05)


def test_events_staffing_forecast_offset_gives_weekday():
    starts = pd.to_datetime(["2024-03-09 08:00", "2024-03-09 09:00"])
    table = pd.DataFrame({"start": starts, "calls": 20, "AHT (s)": 60})
    forecast = {"file": table, "arrival": "start", "volume": "calls", "holding": "AHT (s)"}
    staffing = {"time_unit": "h", "within": 1, "target": 0.8, "shifts": SHIFTS}
    run = {"engine": "python", "replications": 1, "duration": 24, "warmup": 0}
    linksim.run({"staffing": staffing | {"forecast": forecast}, "run": run}, events="events.csv")
    hours = pd.read_csv("events.csv").eval("time + clock_offset")
    assert set(hours.astype(int)) == {5 * 24 + 8, 5 * 24 + 9}


@pytest.mark.slow
@pytest.mark.parametrize("is_unix_time", [False, True])
def test_fit_link_events_in_seconds_matches_fit_of_log(is_unix_time):
    log = create_office_log()
    log = log[log["start"].dt.day_of_week < 5]
    if is_unix_time:
        log["start"] = (log["start"] - pd.Timestamp(0)).dt.total_seconds()
    trace = {"file": log, "arrival": "start", "holding": "seconds"}
    scenario = {"link": {"capacity": 20, "time_unit": "s", "trace": trace}}
    linksim.run(scenario, events="events.csv")
    expected = linksim.fit(scenario).scenario["link"]
    actual = linksim.fit("events.csv").scenario["link"]
    assert actual["time_unit"] == "s"
    assert actual["profile"] == expected["profile"]
