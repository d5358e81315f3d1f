"""A totals row never counts as data, and data is not mistaken for one."""

from pathlib import Path

import pytest
from support import get_mean

import linksim

TOTALS_MESSAGE = "looks like a totals row; .* set check_totals = false"
FACTORS = [3, 1, 4, 1, 5, 9, 2, 6]


def write_rows(*rows, encoding="utf-8"):
    Path("table.csv").write_text("\n".join(rows), encoding=encoding)


def load_link(link_keys=None, **class_keys):
    classes = {"a": {"arrival_rate": 1} | (class_keys or {"mean_holding": 1})}
    link = {"capacity": 1, "time_unit": "h", "classes": classes} | (link_keys or {})
    return linksim.load({"link": link})


def load_profile():
    return load_link({"profile": {"file": "table.csv", "column": "calls", "step": 3}})


def load_empirical_distribution():
    return load_link(holding={"law": "empirical", "file": "table.csv", "column": "calls"})


def replay(**keys):
    trace = {"file": "table.csv", "arrival": "start", "holding": "length"} | keys
    return linksim.run({"link": {"capacity": 1, "trace": trace}, "run": {"engine": "python"}})


@pytest.mark.parametrize("load", [load_profile, load_empirical_distribution])
@pytest.mark.parametrize("footer", ["Total,31", "Grand Total:,30", "Average,3.9", ",31", "Yht.,31"])
def test_column_with_footer_error_names_row(load, footer):
    write_rows("slot,calls", *(f"s{index},{value}" for index, value in enumerate(FACTORS)), footer)
    with pytest.raises(linksim.InputError, match=f"table.csv: row 10, .*{TOTALS_MESSAGE}"):
        load()


def test_profile_with_subtotals_error_names_row():
    write_rows("slot,calls", "a,1", "b,2", "Mon total,3", "c,4", "d,5", "Tue total,9")
    with pytest.raises(
        linksim.InputError, match=f"row 4, column 'slot': 'Mon total' {TOTALS_MESSAGE}"
    ):
        load_profile()


def test_profile_with_blank_step_error_names_row():
    write_rows("slot,calls", "a,1", "b,", "c,4", "Source: switchboard,")
    with pytest.raises(linksim.InputError, match="row 3, column 'calls': a blank"):
        load_profile()


def test_empirical_distribution_ignores_encoding_and_blanks_of_other_rows():
    write_rows("name,calls", "Zoë,2", "Émile,", "Noé,4", encoding="cp1252")
    results = linksim.solve(load_empirical_distribution())
    offered_load = 3
    expected_blocking = offered_load / (1 + offered_load)
    assert get_mean(results, "always-accept", "blocking") == pytest.approx(expected_blocking)


def test_forecast_with_total_for_each_interval_error_names_row():
    volumes = {"sales": 10, "support": 30, "Total": 40}
    rows = [
        f"2024-03-04 0{hour}:00,{name},{volume},0:04:00"
        for hour in (8, 9)
        for name, volume in volumes.items()
    ]
    write_rows("start,queue,calls,aht", *rows)
    forecast = {"file": "table.csv", "arrival": "start", "volume": "calls", "holding": "aht"}
    staffing = {"within": "20 s", "target": 0.8, "forecast": forecast | {"class": "queue"}}
    with pytest.raises(
        linksim.InputError, match=f"row 4, column 'queue': 'Total' {TOTALS_MESSAGE}"
    ):
        linksim.load({"staffing": staffing})


def write_log_with_sums():
    rows = [f"{index},{10 * index},{value}" for index, value in enumerate(FACTORS)]
    write_rows("id,start,length", *rows, "Total,280,31")


def test_log_with_sums_error_names_row():
    write_log_with_sums()
    with pytest.raises(linksim.InputError, match=f"row 10, column 'length': '31' {TOTALS_MESSAGE}"):
        replay()


@pytest.mark.parametrize(
    ("keys", "row_count"),
    [({"where": "id != 'Total'"}, 8), ({"skip_bad_rows": True}, 8), ({"check_totals": False}, 9)],
)
def test_log_with_sums_and_key_reads_as_declared(keys, row_count):
    write_log_with_sums()
    assert get_mean(replay(**keys), "always-accept", "offered") == row_count


@pytest.mark.parametrize("name", ["Total loss", "Average", "Total"])
def test_log_class_named_like_total_is_data(name):
    rows = [
        f"{10 * index},{value},{[name, 'minor'][index % 2]}" for index, value in enumerate(FACTORS)
    ]
    write_rows("start,length,kind", *rows)
    assert get_mean(replay(**{"class": "kind"}), "always-accept", "offered", name) == 4
