"""Detection of a log's columns from its headers."""

from pathlib import Path

import pytest
from support import run_cli

from linksim.workload.fitting.columns import detect_log_columns


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Start time,End time\n1,2", {"arrival": "Start time", "departure": "End time"}),
        (
            "ts,callDuration,SIZE\n1,2,3",
            {"arrival": "ts", "holding": "callDuration", "size": "SIZE"},
        ),
        (
            "Time,Date,Minutes\n08:00,2024-03-01,5",
            {"arrival": ["Date", "Time"], "holding": "Minutes", "holding_unit": "min"},
        ),
    ],
)
def test_detect_log_columns_unambiguous_headers_give_keys(text, expected):
    Path("log.csv").write_text(text)
    keys, _ = detect_log_columns({"file": "log.csv"}, Path, ["size"], has_departures=True)
    assert keys == expected


def test_fit_command_ambiguous_headers_list_choices():
    Path("log.csv").write_text("Submitted,Started,Ended\n1,2,3\n")
    result = run_cli("fit", "log.csv")
    assert result.exit_code == 2
    expected = "--arrival NAME, or twice for a date and a time; the choices are: Submitted, Started"
    assert expected in result.stderr
