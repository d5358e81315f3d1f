"""Reading a trace from the formats and notations in which users save logs."""

from pathlib import Path

import pandas as pd
import pytest
from request_support import EV_LOG, PYTHON_ENGINE, replay_csv
from support import get_mean, write_file

import linksim

SLOW = pytest.mark.slow


def read_ev_log():
    return pd.read_csv(EV_LOG, parse_dates=["Arrival", "Departure"])


def run_ev_station(**trace_keys):
    """Return the results of always-accept on `link/ev-station`, with changed `trace_keys`."""
    overrides = {f"link.trace.{key}": value for key, value in trace_keys.items()}
    overrides["run.engine"] = "python"
    return linksim.run("link/ev-station", only=["always-accept"], overrides=overrides)


@pytest.fixture(scope="module")
def expected_summary():
    return run_ev_station().summary


def write_with_title(frame, path):
    path.write_text("Sessions, exported today\n\n" + frame.to_csv(index=False) + "\n,,\n")


WRITERS = {
    "log.xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2),
    "log.parquet": lambda frame, path: frame.to_parquet(path),
    "log.csv.gz": lambda frame, path: frame.to_csv(path),
    "log.zip": lambda frame, path: frame.to_csv(path),
    "log.csv.xz": lambda frame, path: frame.to_csv(path),
    "title.csv": write_with_title,
    "tabs.txt": lambda frame, path: frame.rename(columns=str.upper).to_csv(path, sep="\t"),
    "german.csv": lambda frame, path: frame.to_csv(
        path, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M:%S", encoding="utf-8-sig"
    ),
    "american.csv": lambda frame, path: frame.to_csv(path, date_format="%m/%d/%Y %I:%M:%S %p"),
    "latest-first.csv": lambda frame, path: frame.sort_values(
        "Arrival", ascending=False, kind="stable"
    ).to_csv(path),
}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=SLOW) if name.endswith("xlsx") else name for name in WRITERS]
)
def test_file_format_any_gives_same_result(name, tmp_path, expected_summary):
    WRITERS[name](read_ev_log(), tmp_path / name)
    results = run_ev_station(file=str(tmp_path / name))
    pd.testing.assert_frame_equal(results.summary, expected_summary)


def test_classes_declared_come_first_and_fill_blank_cells():
    text = "in,out,kind,pay\n0,1,b,2\n1,2,Z,\n2,3,a,1\n4,5,z,"
    results = replay_csv(text, classes={"z": {"reward": 6}}, reward="pay", **{"class": "kind"})
    assert results.metrics[0].groups == ("all", "z", "a", "b")
    assert get_mean(results, "always-accept", "reward_rate", "z") == 3


ACCENTED_LOG = "in,out,kind\n0,1,caf\xe9\n1,2,cafe\N{COMBINING ACUTE ACCENT}\n2,3,caf\xe9"


def test_classes_composed_and_decomposed_accent_are_one_class():
    assert replay_csv(ACCENTED_LOG, **{"class": "kind"}).metrics[0].groups == ("all", "caf\xe9")


def test_where_composed_and_decomposed_accent_are_equal():
    results = replay_csv(f"{ACCENTED_LOG}\n3,4,bar\n4,5,", where="kind != 'CAF\xc9'")
    assert get_mean(results, "always-accept", "offered") == 2


def test_departure_shortly_before_arrival_raises():
    columns = {"arrival": ["day", "in"], "departure": ["day", "out"]}
    with pytest.raises(linksim.InputError, match=r"row 3.*before its arrival by 12 hours or less"):
        replay_csv("day,in,out\n2024-03-01,23:00,01:00\n2024-03-02,18:00,08:00", **columns)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("in,out\n1,2\n\n5,4", "log.csv: row 4, column 'out': '4' is before its arrival"),
        ("in,outt\n1,2", "unknown column 'out'; did you mean 'outt'"),
        ("in,out\n1,2\n2,soon", "row 3, column 'out': 'soon' is not a number"),
        ("in,out\n1,2\n2,inf", "row 3.*not a finite number"),
        ("in,out\n1,2\n,3", "row 3, column 'in': a blank"),
        ("in,out\n1,2\n2,3,4", "row 3: has 3 cells"),
        ('in,out,note\n1,2,"big\n3,4,x\n5,6,"y"\n7,8,z', "row 2: has a quote that is not closed"),
        ("in;out\n1.200;2.500\n950;990", "can be read two ways"),
        ("in,out\n24-03-01,24-03-02", "day, month or year first"),
        ("in,out\n20240131,20240201", "could be a date; set date_format"),
        ("in,out\n", "has no rows"),
        ("", "is empty"),
        ("in,out\n01/02/2024 10:00,01/02/2024 11:00", "day, month or year first"),
    ],
)
def test_log_invalid_raises_with_row_and_reason(text, message):
    with pytest.raises(linksim.InputError, match=message):
        replay_csv(text)


@pytest.mark.parametrize("text", ["in,out,\n0,2\n1,3\n2,4", "in,out\n0,2,\n1,3,\n2,4,"])
def test_csv_trailing_separators_are_ignored(text):
    assert get_mean(replay_csv(text), "always-accept", "accepted") == 2


@pytest.mark.parametrize(
    ("ends", "key"),
    [
        (("2024-03-31 03:30:00 UTC+02:00", "NULL"), "departure"),
        (("Sun Mar 31 2024 03:30:00 GMT+0200 (Summer Time)", ""), "departure"),
        (("1:30:00", "NA"), "holding"),
        (("0 days 01:30:00", ""), "holding"),
    ],
)
def test_departure_or_holding_any_notation_gives_same_time(ends, key):
    text = 'in,out,note\n2024-03-31 01:00:00+01:00,{},"two\nlines"\n2024-03-31 02:00:00Z,{},'
    results = replay_csv(text.format(*ends), **{"departure": None, key: "out"})
    assert get_mean(results, "always-accept", "utilization") == 0.75


def run_serial_date_log(**trace_keys):
    """Return the results for a log whose times are a spreadsheet's serial dates."""
    write_file(Path("log.csv"), "in,out\n45352.25,45352.3\n45352.75,45352.8")
    trace = {"file": "log.csv", "arrival": "in", "departure": "out"}
    scenario = {"link": {"capacity": 1, "time_unit": "h", "trace": trace}, "run": PYTHON_ENGINE}
    overrides = {f"link.trace.{key}": value for key, value in trace_keys.items()}
    return linksim.run(scenario, overrides=overrides)


def test_serial_dates_without_unit_raise():
    with pytest.raises(linksim.InputError, match="spreadsheet's date"):
        run_serial_date_log()


def test_serial_dates_with_unit_are_converted():
    results = run_serial_date_log(arrival_unit="d")
    assert get_mean(results, "always-accept", "reward_rate") == pytest.approx(2 / 12)


def test_serial_dates_holding_without_unit_raises():
    with pytest.raises(linksim.InputError, match="holding_unit: is missing"):
        run_serial_date_log(arrival_unit="d", departure=None, holding="out")


def test_workbook_numbers_mixed_with_decimal_commas_are_both_read():
    pd.DataFrame({"in": [0, 1], "out": [1, 2], "pay": [1.234, "2,5"]}).to_excel("log.xlsx")
    results = replay_csv("", file="log.xlsx", reward="pay")
    assert get_mean(results, "always-accept", "reward_rate") == pytest.approx(3.734)


def test_workbook_error_cell_raises():
    pd.DataFrame({"in": [0, 1], "out": ["#VALUE!", 2]}).to_excel("log.xlsx")
    with pytest.raises(linksim.InputError, match="row 2, column 'out': '#VALUE!' is not a number"):
        replay_csv("", file="log.xlsx")


def test_columns_with_and_without_time_zone_raise():
    times = pd.to_datetime(["2024-03-01 08:00", "2024-03-01 12:00"])
    pd.DataFrame({"in": times.tz_localize("Asia/Tokyo"), "out": times}).to_parquet("log.parquet")
    with pytest.raises(linksim.InputError, match="has no time zone"):
        replay_csv("", file="log.parquet")


def test_from_without_offset_in_log_with_offsets_raises():
    with pytest.raises(linksim.InputError, match="from: must have an offset"):
        replay_csv("in,out\n2024-03-01T08:00+09:00,", **{"from": "2024-03-01 07:00"})


def test_classes_misspelled_declaration_raises_with_suggestion():
    with pytest.raises(linksim.InputError, match="did you mean 'voice'"):
        replay_csv("in,out,kind\n0,1,voice", classes={"vioce": {"size": 2}}, **{"class": "kind"})


def test_date_format_month_for_minute_raises():
    with pytest.raises(linksim.InputError, match="%M the minute"):
        replay_csv("in,out\n2024-03-01 08:00,", date_format="%Y-%m-%d %H:%m")


def split_dates_and_times(log):
    """Return `log` with one column of dates and two of times of day in place of its timestamps."""
    columns = {"Day": log.Arrival.dt.date, "From": log.Arrival.dt.time, "To": log.Departure.dt.time}
    return log.assign(**columns).drop(columns=["Arrival", "Departure"])


@pytest.mark.parametrize("kind", ["frame", pytest.param("xlsx", marks=SLOW), "csv", "utf-16"])
def test_separate_date_and_time_columns_give_same_result(kind, expected_summary):
    log = split_dates_and_times(read_ev_log())
    keys = {"file": log, "arrival": ["Day", "From"], "departure": ["Day", "To"]}
    if kind == "xlsx":
        keys["file"] = "log.xlsx"
        log.to_excel("log.xlsx")
    elif kind != "frame":
        keys["file"] = "log.csv"
        keys["encoding"] = "utf-8" if kind == "csv" else kind
        log.to_csv("log.csv", encoding=keys["encoding"])
    pd.testing.assert_frame_equal(run_ev_station(**keys).summary, expected_summary)


def test_frame_with_time_index_changed_after_load_gives_same_result(expected_summary):
    log = read_ev_log().set_index("Arrival").astype({"CCS": "category"})
    log["Departure"] = log.Departure.dt.to_period("s")
    log["Energy (Wh)"] = log["Energy (Wh)"].astype("Sparse[float]")
    scenario = linksim.load("link/ev-station", {"link.trace.file": log})
    log["Pmax (W)"] = 1
    overrides = {"link.load": 1, "run.engine": "python"}
    results = linksim.run(scenario, only=["always-accept"], overrides=overrides)
    pd.testing.assert_frame_equal(results.summary, expected_summary)


BAD_ROWS = "in,out,w\nsoon,2,1\n0,2,1\n1,0,1\n2,3\n3,1,1\n4,5,-1\n5,6,\n6,7,1\n8,9,1"


def test_bad_rows_by_default_raise():
    with pytest.raises(linksim.InputError, match="row 5: has 2 cells"):
        replay_csv(BAD_ROWS, size="w")


def test_skip_bad_rows_counts_skipped_rows_by_reason():
    results = replay_csv(BAD_ROWS, size="w", skip_bad_rows=True)
    assert get_mean(results, "always-accept", "offered") == 3
    assert [note.removeprefix("log.csv: skipped ") for note in results.notes[:5]] == [
        "1 row where the number of cells is wrong, first row 5",
        "1 row where 'in' is not a number, first row 2",
        "2 rows where 'out' is before its arrival, first row 4",
        "1 row where 'w' is negative, first row 7",
        "1 row where 'w' is not a size, first row 8",
    ]


def test_skip_bad_rows_ambiguous_dates_still_raise():
    with pytest.raises(linksim.InputError, match="day, month or year first"):
        replay_csv("in,out\n01/02/2024 10:00,\n01/01/2024 10:00,\nsoon,", skip_bad_rows=True)


@pytest.mark.parametrize(
    ("spelling", "unit"),
    [
        ("90 min", None),
        ("1h30m", None),
        ("PT1H30M", None),
        ("1,5 Hours", None),
        ("0-01:30:00", None),
        ("90:00", "min"),
        ("1:30", "h"),
        ("5400000", "ms"),
    ],
)
def test_duration_any_notation_gives_same_time(spelling, unit):
    text = f"in;out\n2024-03-01 08:00;{spelling}\n2024-03-01 10:00;"
    results = replay_csv(text, departure=None, holding="out", holding_unit=unit)
    assert get_mean(results, "always-accept", "utilization") == 0.75


def compute_occupied_hours(rows, **trace_keys):
    """Return the total holding time of `rows` on the night on which summer time ends."""
    lines = [",".join(f"2024-10-27 {time}" for time in row.split("-")) for row in rows]
    trace_keys |= {"from": "2024-10-27 00:00", "until": "2024-10-27 09:00"}
    results = replay_csv("\n".join(["in,out", *lines]), 9, time_zone="Europe/Zurich", **trace_keys)
    return get_mean(results, "always-accept", "utilization") * 9 * 10


def test_repeated_hour_inside_request_counts_twice():
    assert compute_occupied_hours(["01:00-04:00"]) == pytest.approx(4)


def test_repeated_hour_implied_by_row_order_is_resolved():
    assert compute_occupied_hours(["02:45-02:15", "02:30-03:00"]) == pytest.approx(1)


def test_repeated_hour_ambiguous_raises():
    with pytest.raises(linksim.InputError, match=r"row 2.*happened twice"):
        compute_occupied_hours(["02:30-03:00"])


def test_repeated_hour_setting_resolves_ambiguity():
    assert compute_occupied_hours(["02:30-03:00"], repeated_hour="first") == pytest.approx(1.5)


def test_skipped_hour_raises():
    with pytest.raises(linksim.InputError, match="does not exist in Europe/Zurich"):
        replay_csv("in,out\n2024-03-31 02:30,", time_zone="Europe/Zurich")


def test_duration_with_two_fields_and_no_unit_raises():
    with pytest.raises(linksim.InputError, match="minutes:seconds or hours:minutes"):
        replay_csv("in,out\n2024-03-01 08:00,1:30", departure=None, holding="out")
