"""Durations that are written as text."""

from pathlib import Path

import pandas as pd
import pytest

import linksim


def read_duration(text, **keys):
    """Return the holding time `text` in seconds, as read with the trace `keys`."""
    rows = ["in\tout", f"2024-03-01 08:00\t{text}", "2024-03-01 09:00\t"]
    Path("log.tsv").write_text("\n".join(rows), encoding="utf-8")
    trace = {"file": "log.tsv", "arrival": "in", "holding": "out"} | keys
    link = {"capacity": 9, "time_unit": "s", "trace": trace}
    linksim.run({"link": link, "run": {"resamples": 0, "engine": "python"}}, events="events.csv")
    return pd.read_csv("events.csv")["departure"][0]


@pytest.mark.parametrize(
    ("text", "expected_seconds"),
    [
        ("PT1.5H", 5400),
        ("PT0,5M", 30),
        ("P0Y0M1DT1.250S", 86_401.25),
        ("1,200.5 s", 1200.5),
        ("1.200,5 s", 1200.5),
        ("1 200 s", 1200),
        ("1,200,000 ms", 1200),
        ("1.200 s", 1.2),
        ("1 day, 2 hours and 3 mins", 93_780),
        ("1h 100m", 9600),
        ("26:00:00", 93_600),
        ("1.02:00:00", 93_600),
    ],
)
def test_duration_text_gives_seconds(text, expected_seconds):
    assert read_duration(text) == pytest.approx(expected_seconds)


def test_duration_ambiguous_comma_requires_decimal():
    with pytest.raises(linksim.InputError, match=r"row 2.*set decimal"):
        read_duration("1,200 s")


@pytest.mark.parametrize(("decimal", "expected_seconds"), [(".", 1200), (",", 1.2)])
def test_duration_ambiguous_comma_with_decimal_reads_as_declared(decimal, expected_seconds):
    assert read_duration("1,200 s", decimal=decimal) == expected_seconds


@pytest.mark.parametrize("text", ["P1M", "1 month", "1h30", "1.2.3 s", "-5 min"])
def test_duration_invalid_is_rejected(text):
    with pytest.raises(linksim.InputError, match=r"row 2.*is not a duration"):
        read_duration(text)
