"""Dates, times of day and time zones in logs."""

import datetime
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import get_mean

import linksim


def replay_rows(rows, header="in\tout", capacity=9, time_unit="s", **trace):
    """Replay the tab-separated `rows` with the keys in `trace`, and return the results."""
    Path("log.tsv").write_text("\n".join([header, *rows]), encoding="utf-8")
    trace = {"file": "log.tsv", "arrival": "in", "departure": "out"} | trace
    link = {"capacity": capacity, "time_unit": time_unit, "trace": trace}
    return linksim.run(
        {"link": link, "run": {"resamples": 0, "engine": "python"}}, events="events.csv"
    )


def read_events(rows, **keys):
    """Replay `rows` with `keys`, and return the events, whose times are in seconds."""
    replay_rows(rows, **keys)
    return pd.read_csv("events.csv")


@pytest.mark.parametrize(
    "date_format",
    [
        "%d/%m/%Y %H:%M:%S",
        "%d/%m/%y %H:%M:%S",
        "%d.%m.%y, %H:%M:%S",
        "%d. %m. %Y %H:%M:%S",
        "%-m/%-d/%y %-I:%M:%S %p",
        "%m-%d-%Y %H:%M:%S.%f",
        "%Y/%m/%d %H:%M:%S",
        "%Y-%m-%d %H:%M:%S,%f",
        "%Y%m%dT%H%M%SZ",
        "%Y%m%d %H%M%S",
        "%d-%b-%y %I.%M.%S %p",
        "%d/%b/%Y:%H:%M:%S +0100",
        "%d%b%Y:%H:%M:%S",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a %b %e %H:%M:%S %Y",
        "%a %b %e %H:%M:%S UTC %Y",
        "%A, %B %-d, %Y at %-I:%M:%S\N{NARROW NO-BREAK SPACE}%p",
        "%Y-%m-%dT%H:%M:%S+01:00[Europe/Zurich]",
    ],
)
@settings(max_examples=3, derandomize=True)
@given(start=st.datetimes(datetime.datetime(2015, 1, 1), datetime.datetime(2030, 1, 1)))
def test_dates_known_format_give_exact_times(date_format, start):
    times = [start + datetime.timedelta(seconds=50_021 * index) for index in range(60)]
    rows = [f"{time:{date_format}}\t{time:{date_format}}" for time in times]
    assert read_events(rows)["time"].tolist() == [50_021 * index for index in range(60)]


def test_dates_six_digits_require_date_format():
    rows = [f"2411{day:02}\t{hour}:00:00\t600" for day in range(4, 9) for hour in (9, 13)]
    keys = {"header": "date\tentry\ttalk", "time_unit": "d", "arrival": ["date", "entry"]}
    keys |= {"departure": None, "holding": "talk", "holding_unit": "s"}
    with pytest.raises(linksim.InputError, match=r"row 2.*set date_format"):
        replay_rows(rows, **keys)
    results = replay_rows(rows, date_format="%y%m%d %H:%M:%S", **keys)
    assert get_mean(results, "always-accept", "reward_rate") == pytest.approx(2.4)


@pytest.mark.parametrize("suffix", ["", "0930", "093000"])
def test_dates_two_digit_year_as_number_require_date_format(suffix):
    rows = [f"{date}{suffix}\t{date}{suffix}" for date in (241129, 241130, 241201)]
    with pytest.raises(linksim.InputError, match='could be a date; set date_format = "%y%m%d'):
        replay_rows(rows)


@pytest.mark.parametrize(
    ("template", "outlier"), [("02/{:02}/2024", "21/02/2024"), ("{:02}.02.24", "02.21.24")]
)
def test_dates_one_row_in_other_order_error_names_row(template, outlier):
    dates = [template.format(day) for day in range(1, 12) for _ in range(4)] + [outlier]
    with pytest.raises(linksim.InputError, match=r"row 46.*would change the order.*date_format"):
        replay_rows([f"{date} 08:00\t{date} 09:00" for date in dates], skip_bad_rows=True)


def test_dates_one_row_continues_sequence_determines_order():
    dates = [f"{day:02}/02/2024" for day in range(1, 14)]
    events = read_events([f"{date} 08:00\t{date} 09:00" for date in dates])
    assert events["time"].max() == 12 * 86_400


def replay_dates(dates):
    rows = [f"{date} 08:00\t5" for date in dates]
    return replay_rows(
        rows, capacity=1, time_unit="min", departure=None, holding="out", holding_unit="min"
    )


def test_dates_year_first_or_last_are_rejected():
    with pytest.raises(linksim.InputError, match="could be day, month or year first"):
        replay_dates(["24/05/06", "24/05/07", "24/05/08"])


def test_dates_consecutive_first_field_is_day():
    results = replay_dates(["24/05/06", "25/05/06", "26/05/06"])
    assert get_mean(results, "always-accept", "reward_rate") == 3 / 2880


@pytest.mark.parametrize("date_format", [None, "%d.%m.%Y %H:%M"])
def test_time_24_00_is_end_of_day(date_format):
    rows = ["30.03.2024 23:00\t30.03.2024 24:00", "31.03.2024 24:00\t"]
    events = read_events(rows, date_format=date_format)
    assert events["departure"][0] == 3600
    assert events["time"][1] == 25 * 3600


def test_time_24_00_in_duration_column_is_end_of_day():
    hours = {"in": pd.to_timedelta([1, 24], "h"), "out": pd.to_timedelta([24, 24], "h")}
    log = pd.DataFrame({"day": datetime.date(2024, 3, 1), **hours})
    events = read_events([], file=log, arrival=["day", "in"], departure=["day", "out"])
    assert events["departure"].tolist() == [23 * 3600] * 2


@pytest.mark.parametrize("date_format", [None, "%Y-%m-%d %H:%M %Z"])
@pytest.mark.parametrize(
    ("zone", "start", "end"),
    [
        ("Europe/Zurich", "2024-10-27 02:30 CEST", "2024-10-27 02:30 CET"),
        ("Europe/Berlin", "2024-03-31 01:30 MEZ", "2024-03-31 03:30 MESZ"),
        ("America/New_York", "2024-11-03 01:30 EDT", "2024-11-03 01:30 EST"),
        ("America/New_York", "2024-03-10 01:30 ET", "2024-03-10 03:30 ET"),
        ("Europe/London", "2024-10-27 01:30 BST", "2024-10-27 01:30 GMT"),
    ],
)
def test_zone_names_with_time_zone_give_elapsed_time(zone, start, end, date_format):
    events = read_events([f"{start}\t{end}", f"{end}\t"], time_zone=zone, date_format=date_format)
    assert events["departure"][0] == 3600


@pytest.mark.parametrize("zone", [None, "America/Chicago"])
def test_zone_name_without_matching_zone_error_names_time_zone(zone):
    with pytest.raises(linksim.InputError, match=r"row 2.*time_zone"):
        replay_rows(["2024-03-01 08:00 EST\t2024-03-01 09:00 EST"], time_zone=zone)


@pytest.mark.parametrize("zone", [None, "America/Los_Angeles", "Asia/Tokyo"])
@pytest.mark.parametrize("offset", ["", "-08:00"])
@pytest.mark.parametrize(
    "end", ["9999-12-31", "9999-12-31 23:59:59", "9999-12-31T23:59:59.9999999-08:00", "infinity"]
)
def test_open_ended_date_any_zone_stays_in_progress(end, offset, zone):
    rows = [f"2024-03-01 08:00:00{offset}\t{end}"]
    rows += [f"2024-03-01 09:00:00{offset}\t2024-03-01 10:00:00{offset}"]
    assert read_events(rows, time_zone=zone)["departure"].fillna(-1).tolist() == [-1, 7200]


@pytest.mark.parametrize("date_format", [None, "%m/%d/%Y %H:%M"])
def test_open_ended_date_month_first_stays_in_progress(date_format):
    rows = ["03/04/2024 08:00\t12/31/9999", "03/05/2024 08:00\t03/05/2024 09:00"]
    events = read_events(rows, date_format=date_format)
    assert events["departure"].fillna(-1).tolist() == [-1, 25 * 3600]


@pytest.mark.parametrize("name", ["", " EST"])
def test_open_ended_date_as_arrival_error_names_row(name):
    rows = [f"2024-03-01 08:00{name}\t", f"9999-12-31 23:00{name}\t"]
    with pytest.raises(linksim.InputError, match=r"row 3.*is a placeholder"):
        replay_rows(rows, time_zone="America/New_York")


def test_dates_as_floats_match_date_format():
    log = pd.DataFrame({"in": [20240301080000.0, 20240301090000.0], "out": [20240301083000, None]})
    assert read_events([], file=log, date_format="%Y%m%d%H%M%S")["departure"][0] == 1800


def test_open_ended_unix_time_stays_in_progress():
    events = read_events(["1709280000\t253402300799", "1709283600\t1709287200"])
    assert events["departure"].isna().tolist() == [True, False]


def test_sacct_unknown_end_occupies_link():
    rows = [
        "2025-01-13T08:00:00\t2025-01-13T09:00:00\t2",
        "None\t2025-01-13T08:10:00\t1",
        "2025-01-13T09:30:00\tUnknown\t4",
        "2025-01-13T10:00:00\t2025-01-13T10:10:00\t2",
    ]
    keys = {"arrival": "Start", "departure": "End", "size": "NCPUS", "where": "Start != 'None'"}
    results = replay_rows(rows, "Start\tEnd\tNCPUS", capacity=4, **keys)
    metrics = ("offered", "blocking", "utilization")
    values = [get_mean(results, "always-accept", metric) for metric in metrics]
    assert values == pytest.approx([3, 1 / 3, 0.5])


@pytest.mark.parametrize(
    "times",
    [
        ["11:58 PM", "11:59 PM", "12:00 AM"],
        [datetime.time(23, 58), datetime.time(23, 59), datetime.time(0, 0)],
        pd.to_timedelta([1438, 1439, 0], "min"),
    ],
)
def test_sensor_times_of_day_any_type_join_dates(times):
    dates = ["2024-01-01", "2024-01-01", "2024-01-02"]
    log = pd.DataFrame({"id": "a", "date": dates, "time": times, "cell": [2, 1, 0]})
    log.to_parquet("tracks.parquet")
    sensors = {"line": 3, "trace": {"file": "tracks.parquet"}}
    linksim.run({"sensors": sensors, "run": {"rows": "all", "engine": "python"}}, events="e.csv")
    assert pd.read_csv("e.csv")["cell"].tolist() == [2, 1, 0]
