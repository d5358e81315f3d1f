"""Irregular CSV files give the right value, or an error that names the row."""

from pathlib import Path

import pytest
from support import get_mean

import linksim

ROW_COUNT = 200


def replay(text, **keys):
    Path("log.csv").write_bytes(text.encode())
    trace = {"file": "log.csv", "arrival": "start", "holding": "minutes"} | keys
    return linksim.run({"link": {"capacity": 1, "trace": trace}, "run": {"engine": "python"}})


def get_metric(results, metric):
    return get_mean(results, "always-accept", metric)


def create_log(notes, line_end="\n"):
    """Return a log of `ROW_COUNT` rows, with `notes` by row index in an unused column."""
    rows = [f"{10 * index},5,{notes.get(index, 'ok')}" for index in range(ROW_COUNT)]
    return line_end.join(["start,minutes,note", *rows])


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("notes", [{20: '"', 150: '"'}, {20: '"big', 21: '12"'}])
@pytest.mark.parametrize("skip_bad_rows", [False, True])
def test_csv_lone_quotes_error_names_row_and_key(notes, line_end, skip_bad_rows):
    with pytest.raises(linksim.InputError, match=r"log.csv: row 22: .* set quoting = false"):
        replay(create_log(notes, line_end), skip_bad_rows=skip_bad_rows)


@pytest.mark.parametrize(("quoting", "row_count"), [(False, ROW_COUNT), (True, ROW_COUNT - 130)])
def test_csv_lone_quotes_with_quoting_key_reads_as_declared(quoting, row_count):
    results = replay(create_log({20: '"', 150: '"'}), quoting=quoting)
    assert get_metric(results, "offered") == row_count


def test_csv_lone_quote_in_header_does_not_absorb_rows():
    text = create_log({50: '12"'}).replace("note", '"note')
    assert get_metric(replay(text), "offered") == ROW_COUNT


def test_csv_multiline_prose_is_one_cell():
    notes = {3: '"Called back,\nleft a message, twice, no answer\n\n12 Main St, Apt 4, Leeds"'}
    assert get_metric(replay(create_log(notes)), "offered") == ROW_COUNT


@pytest.mark.parametrize(
    "suffixes", [[",", "", "", ""], ["", "", ",", ""], [",", ",", "", ","], ["", ",,", ", ", ""]]
)
def test_csv_trailing_separators_on_some_rows_are_ignored(suffixes):
    rows = ["0,60,1", "90,10,1", "95,10,1", "120,10,1"]
    lines = [row + suffix for row, suffix in zip(rows, suffixes, strict=True)]
    results = replay("\n".join(["start,minutes,units", *lines]), size="units")
    assert (get_metric(results, "offered"), get_metric(results, "blocking")) == (4, 0.25)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("start,minutes\n0,1,\n5,1,5\n9,1,", "row 3: has 3 cells, but the header has 2"),
        ("start,minutes,note\n0,1,\n5,1,5,\n9,1,", "row 3: has 4 cells, but the header has 3"),
        ("start,minutes,units\n0,1,1,\n5,1,\n9,1,1,", "row 3: has 3 cells, but most rows have 4"),
    ],
)
def test_csv_shifted_cells_error_names_row(text, message):
    with pytest.raises(linksim.InputError, match=message):
        replay(text)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_csv_header_with_line_break_matches_name_with_space(line_end):
    text = 'Report\n"Start\ntime","Holding\n(min)"\n0,60\n90,10\n95,10\n120,10\n'
    results = replay(text.replace("\n", line_end), arrival="Start time", holding="Holding (min)")
    assert (get_metric(results, "offered"), get_metric(results, "blocking")) == (4, 0.25)


@pytest.mark.parametrize("row", ["5,x", "5,1,2"])
def test_csv_header_with_line_break_counts_as_one_row(row):
    with pytest.raises(linksim.InputError, match=r"log.csv: row 3\b"):
        replay(f'"start\ntime",minutes\n0,1\n{row}\n9,1', arrival="start time")
