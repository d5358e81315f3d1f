"""Formatting of commented scenarios."""

import datetime
import tomllib

import pytest

from linksim.config.writer import Section, format_toml

MARKUP = 'a"]\n[x # \x1b'


@pytest.mark.parametrize(
    "value",
    [
        1e-7,
        MARKUP,
        [],
        datetime.date(2024, 3, 1),
        {MARKUP: {"hourly": [index / 8 for index in range(168)]}, "empty": {}},
        [[row, row, 0.125] for row in range(50)],
    ],
    ids=["float", "string", "empty", "date", "table", "matrix"],
)
def test_format_toml_any_value_round_trips(value):
    section = Section({"child": Section(), MARKUP: value}, MARKUP, {MARKUP: MARKUP})
    text = format_toml([MARKUP], {MARKUP: section})
    assert tomllib.loads(text) == {MARKUP: {MARKUP: value, "child": {}}}


def test_format_toml_long_array_and_comment_are_wrapped():
    section = Section({"profile": {"hourly": [0.125] * 168}}, "word " * 50)
    assert max(map(len, format_toml([], {"link": section}).splitlines())) <= 100


def test_format_toml_comments_precede_their_keys():
    section = Section({"load": 1}, "The link.", {"load": "Scales the demand."})
    lines = format_toml([], {"link": section}).splitlines()
    assert lines == ["[link]", "# The link.", "# Scales the demand.", "load = 1"]
