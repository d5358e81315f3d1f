"""Units in headers, and holding times that come from a mistyped or missing end."""

import numpy as np
import pandas as pd
import pytest
from support import get_mean

import linksim
from linksim.runtime.scenario_files import find_bundled_scenarios

EV_LOG = find_bundled_scenarios()["link/ev-station"].with_name("ev_sessions.csv")
EV_BLOCKING = 1 - 1673 / 1878
STARTS = pd.date_range("2024-03-04", periods=96, freq="30min")


def replay_frame(frame, time_unit="h", capacity=1, **trace):
    """Replay `frame` on a link with the keys in `trace`, and return the results."""
    link = {"capacity": capacity, "time_unit": time_unit, "trace": {"file": frame, **trace}}
    return linksim.run({"link": link, "run": {"resamples": 0, "engine": "python"}})


def read_sessions():
    """Return the bundled charging log in order of arrival."""
    sessions = pd.read_csv(EV_LOG, parse_dates=["Arrival", "Departure"])
    return sessions.sort_values("Arrival", kind="stable", ignore_index=True)


def replay_sessions(sessions, **trace):
    """Replay `sessions` at the charging station with the keys in `trace`; return the blocking."""
    trace |= {"arrival": "Arrival", "departure": "Departure", "size": "Pmax (W)"}
    results = replay_frame(sessions, "min", 172_500, **trace)
    return get_mean(results, "always-accept", "blocking")


@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("Minutes", 12),
        ("Stay (min)", 12),
        ("Minute(s)", 12),
        ("Duration (m)", 12),
        ("billsec", 720),
        ("durationSec", 720),
        ("latency_ms", 720_000),
        ("Length of stay [d]", 12 / 1440),
        ("Use per day", 0.2),
        ("Talk (mm:ss)", "12:00"),
        ("Min stay", 0.2),
        ("Driver's", 0.2),
    ],
)
@pytest.mark.parametrize("starts", [STARTS, np.arange(96) / 2], ids=["dates", "numbers"])
def test_holding_header_with_unit_sets_unit(header, value, starts):
    frame = pd.DataFrame({"Start": starts, header: value})
    results = replay_frame(frame, arrival="Start", holding=header)
    assert get_mean(results, "always-accept", "utilization") == pytest.approx(0.4)


@pytest.mark.parametrize(
    "keys", [{"holding": "Minutes / 3600"}, {"holding": "Minutes", "holding_unit": "s"}]
)
def test_holding_header_with_formula_or_key_is_ignored(keys):
    results = replay_frame(pd.DataFrame({"Start": STARTS, "Minutes": 720}), arrival="Start", **keys)
    assert get_mean(results, "always-accept", "utilization") == pytest.approx(0.4)


@pytest.mark.parametrize(
    "formula", ["`Talk (s)` + `Wrap (s)`", "`Talk (s)` + 120", "max(`Talk (s)`, 720)"]
)
@pytest.mark.parametrize("starts", [STARTS, np.arange(96) / 2], ids=["dates", "numbers"])
def test_holding_formula_without_scaling_has_unit_of_operands(formula, starts):
    frame = pd.DataFrame({"Start": starts, "Talk (s)": 600, "Wrap (s)": 120})
    results = replay_frame(frame, arrival="Start", holding=formula)
    assert get_mean(results, "always-accept", "utilization") == pytest.approx(0.4)


def test_holding_formula_that_adds_different_units_is_refused():
    frame = pd.DataFrame({"Start": STARTS, "Minutes": 10, "Seconds": 120})
    with pytest.raises(linksim.InputError, match=r"holding: combines columns in min and s"):
        replay_frame(frame, arrival="Start", holding="Minutes + Seconds")


def test_arrival_and_departure_headers_with_units_set_units():
    minutes = np.arange(96) * 30
    frame = pd.DataFrame({"start_s": minutes * 60, "end_min": minutes + 12})
    results = replay_frame(frame, arrival="start_s", departure="end_min")
    assert get_mean(results, "always-accept", "utilization") == pytest.approx(0.4)
    assert get_mean(results, "always-accept", "reward_rate") == pytest.approx(96 / 47.5)


@pytest.mark.parametrize("holding", ["Handle time (s)", "talk_sec + wrap_sec"])
def test_staffing_work_header_with_unit_sets_unit(holding):
    columns = {"Start": STARTS, "Handle time (s)": 720, "talk_sec": 600, "wrap_sec": 120}
    trace = {"file": pd.DataFrame(columns), "arrival": "Start", "holding": holding}
    shifts = {"all-day": {"start": "00:00", "hours": 24}}
    staffing = {"within": 60, "target": 0.8, "shifts": shifts, "trace": trace}
    linksim.run({"staffing": staffing, "run": {"engine": "python"}}, events="tickets.csv")
    assert pd.read_csv("tickets.csv")["work"].to_numpy() == pytest.approx(12)


@pytest.mark.parametrize(
    ("column", "shift"),
    [("Departure", {"years": 1}), ("Departure", {"months": 1}), ("Arrival", {"years": -1})],
)
def test_mistyped_date_names_row_and_key(column, shift):
    sessions = read_sessions()
    sessions.loc[100, column] += pd.DateOffset(**shift)
    with pytest.raises(linksim.InputError, match=r"row 101.*longest_holding"):
        replay_sessions(sessions)
    with pytest.raises(linksim.InputError, match=r"row 101.*longest_holding"):
        linksim.fit(sessions, arrival="Arrival", departure="Departure")
    assert replay_sessions(sessions, skip_bad_rows=True) == pytest.approx(EV_BLOCKING, abs=0.002)


def test_longest_holding_confirms_long_row():
    frame = pd.DataFrame({"in": STARTS, "out": STARTS + pd.Timedelta("12min")})
    frame.loc[47, "out"] += pd.DateOffset(years=1)
    results = replay_frame(frame, arrival="in", departure="out", longest_holding="366 d")
    assert get_mean(results, "always-accept", "blocking") == 0.5
    with pytest.raises(linksim.InputError, match=r"row 48.*above longest_holding"):
        replay_frame(frame, arrival="in", departure="out", longest_holding="300 d")


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("distribution", ["pareto", "lognormal"])
def test_heavy_tail_with_open_rows_needs_no_key(distribution, seed):
    generator = np.random.default_rng(seed)
    if distribution == "pareto":
        hours = generator.pareto(0.9, 2000)
    else:
        hours = generator.lognormal(0, 2.8, 2000)
    starts = pd.Series(pd.date_range("2024-01-01", periods=2000, freq="1h"))
    ends = starts + pd.to_timedelta(np.ceil(hours.clip(max=2e5) * 3600), "s")
    for departures in (ends, ends.where(ends <= starts.max())):
        frame = pd.DataFrame({"in": starts, "out": departures})
        results = replay_frame(frame, capacity=2000, arrival="in", departure="out")
        assert get_mean(results, "always-accept", "accepted") == 2000


@pytest.mark.parametrize("key", ["departure", "holding"])
@pytest.mark.parametrize("filled_count", [0, 1])
def test_blank_column_names_column_and_key(key, filled_count):
    frame = pd.DataFrame({"in": np.arange(96.0), "out": np.nan})
    frame.loc[: filled_count - 1, "out"] = 0.5
    keys = {"arrival": "in", key: "out"}
    with pytest.raises(linksim.InputError, match=r"column 'out': a blank.*longest_holding = 9\d"):
        replay_frame(frame, **keys)
    with pytest.raises(linksim.InputError, match="column 'out': a blank"):
        linksim.fit(frame, **keys)
    results = replay_frame(frame, longest_holding=96, **keys)
    assert get_mean(results, "always-accept", "accepted") == 1 + filled_count


def test_missing_end_stops_replay_unless_imputed():
    sessions = read_sessions()
    sessions.loc[100, "Departure"] = pd.NaT
    with pytest.raises(linksim.InputError, match=r"row 101.*impute_missing_ends"):
        replay_sessions(sessions)
    blocking = replay_sessions(sessions, impute_missing_ends=True)
    assert blocking == pytest.approx(EV_BLOCKING, abs=0.002)
