"""A damaged or edited store gives its original results or an error, never other results."""

import contextlib
import itertools
import shutil
import sqlite3
from pathlib import Path

import pytest
from fuzz_support import (
    SHORT_RUN,
    capture_outcome,
    damage_content,
    serialize_records,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from support import create_three_class_scenario

import linksim

FROZEN_STORE = Path(__file__).with_name("store-format-1")
# Hypothesis runs all examples of a test in one temporary directory.
DIRECTORY_NUMBERS = itertools.count()


def write_store(content):
    """Return a new store directory whose database has the bytes `content`."""
    directory = Path(str(next(DIRECTORY_NUMBERS)))
    directory.mkdir()
    (directory / "results.sqlite").write_bytes(content)
    return directory


def edit_store(directory, statement):
    path = Path(directory, "results.sqlite")
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


def describe_store(directory):
    """Return the records and the printed form of the latest study in `directory`."""
    results = linksim.open_results(directory)
    return serialize_records(results), str(results)


@pytest.fixture(scope="module")
def store_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("store")
    scenario = create_three_class_scenario() | {"run": SHORT_RUN | {"replications": 3}}
    linksim.run(scenario | {"sweep": {"link.capacity": [8, 12]}}, out=directory)
    return directory


@pytest.mark.slow
@settings(max_examples=150)
@given(data=st.data(), replacement=st.binary(max_size=8))
def test_damaged_store_gives_original_results_or_error(store_directory, data, replacement):
    expected = describe_store(store_directory)
    content = (store_directory / "results.sqlite").read_bytes()
    # Most bytes of a small database are unused zeros, which do not matter.
    used_offsets = [offset for offset, byte in enumerate(content) if byte]
    offset = data.draw(st.randoms(use_true_random=False)).choice(used_offsets)
    directory = write_store(damage_content(content, offset, replacement))
    actual, error = capture_outcome(describe_store, directory)
    if error:
        assert Path(error.file) in (directory, directory / "results.sqlite")
    else:
        assert actual == expected


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE samples SET value = value + 1 WHERE field = 0 AND replication = 1",
        "DELETE FROM samples WHERE replication = 2",
        "DELETE FROM points WHERE position = 1",
        "UPDATE points SET replications = 2",
        "UPDATE points SET heading = replace(heading, '12', '13')",
        "UPDATE entries SET key = (SELECT min(key) FROM series)",
        "UPDATE series SET key = 'x' WHERE series = 1",
    ],
)
def test_store_with_plausible_edit_is_rejected(store_directory, statement):
    shutil.copytree(store_directory, "edited")
    edit_store("edited", statement)
    with pytest.raises(linksim.InputError, match=r"results\.sqlite: is damaged"):
        linksim.open_results("edited")


def test_run_with_altered_stored_value_does_not_reuse_it():
    scenario = create_three_class_scenario() | {"run": SHORT_RUN}
    linksim.run(scenario, out="edited")
    edit_store("edited", "UPDATE samples SET value = value + 1 WHERE field = 0")
    with pytest.raises(linksim.InputError, match=r"results\.sqlite: is damaged"):
        linksim.run(scenario, out="edited")


@given(data=st.data())
def test_truncated_store_error_names_file(data):
    content = (FROZEN_STORE / "results.sqlite").read_bytes()
    assert linksim.open_results(FROZEN_STORE).records()
    directory = write_store(content[: data.draw(st.integers(0, len(content) - 1))])
    with pytest.raises(linksim.InputError, match=r"results\.sqlite: "):
        linksim.open_results(directory)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE points SET heading = '{}'",
        "UPDATE studies SET provenance = 'x'",
        "UPDATE charts SET charts = json_object('curves', 1)",
        "DELETE FROM samples WHERE field = 2",
        "UPDATE samples SET value = 'x'",
        "DROP TABLE entries",
    ],
)
def test_format_1_store_with_edit_is_rejected(statement):
    shutil.copytree(FROZEN_STORE, "edited")
    edit_store("edited", statement)
    with pytest.raises(linksim.InputError, match=r"results\.sqlite: is damaged"):
        linksim.open_results("edited")
