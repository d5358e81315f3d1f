"""The scenario file that `tune --write` produces."""

import json
import tomllib
from pathlib import Path

import pytest
from support import get_mean, run_cli, write_file

import linksim
from linksim.tuning.toml_update import update_toml

TUNE_TABLE = """\
[tune]
minimize = "link.capacity"  # lines cost money
vary = { "link.capacity" = [1, 60] }
require = { blocking = "<= 2%" }

"""
SCENARIO = f"""\
# The office's trunk lines.

[link]
capacity   = 60  # lines

[link.classes]
# Measured in March.
voice = {{ size = 1, arrival_rate = 1e1, mean_holding = 1 }}

{TUNE_TABLE}# Long enough for the report.
[run]
requests = 20_000
seed = 7
"""
CONTROLLERS = """\
# Three controllers.
[controllers.first]
limit = 1  # first limit

[controllers.second]
limits = { voice = 2 }  # second limit

# The third.
[controllers.third]
limit = 3
"""


def test_write_scenario_file_keeps_comments_and_layout():
    write_file(Path("office.toml"), SCENARIO)
    linksim.tune("office.toml", write="tuned.toml")
    expected = SCENARIO.replace(TUNE_TABLE, "").replace("= 60", "= 17")
    assert Path("tuned.toml").read_text() == expected


def test_write_dict_scenario_has_tuned_value():
    linksim.tune(tomllib.loads(SCENARIO), write="tuned.toml")
    assert tomllib.loads(Path("tuned.toml").read_text())["link"]["capacity"] == 17


def test_write_deleted_scenario_file_has_tuned_value():
    write_file(Path("office.toml"), SCENARIO)
    scenario = linksim.load("office.toml")
    Path("office.toml").unlink()
    linksim.tune(scenario, write="tuned.toml")
    assert tomllib.loads(Path("tuned.toml").read_text())["link"]["capacity"] == 17


def test_update_toml_removed_table_keeps_comment_of_next_table():
    table = tomllib.loads(CONTROLLERS)
    del table["controllers"]["second"]
    removed_text = "[controllers.second]\nlimits = { voice = 2 }  # second limit\n\n"
    assert update_toml(CONTROLLERS, table) == CONTROLLERS.replace(removed_text, "")


def test_update_toml_reordered_tables_keep_comments():
    controllers = tomllib.loads(CONTROLLERS)["controllers"]
    names = ["second", "first"]
    text = update_toml(CONTROLLERS, {"controllers": {name: controllers[name] for name in names}})
    assert list(tomllib.loads(text)["controllers"]) == names
    assert "# first limit" in text
    assert "# second limit" in text


@pytest.mark.parametrize("value", [2.0, True, [1, 2], {"day": {"agent": 2}}, [{"size": 1}]])
def test_update_toml_value_of_other_type_in_inline_table_is_written(value):
    table = tomllib.loads(CONTROLLERS)
    table["controllers"]["second"]["limits"]["voice"] = value
    text = update_toml(CONTROLLERS, table)
    assert repr(tomllib.loads(text)) == repr(table)
    assert "# second limit" in text


def test_update_toml_split_and_dotted_tables_keep_comments():
    text = (
        "[link]\ntrace.file = 'a.csv'  # calls\n[run]\nseed = 1\n[link.classes.voice]\nsize = 1\n"
    )
    table = tomllib.loads(text)
    table["link"]["classes"]["voice"]["size"] = 2
    assert update_toml(text, table) == text.replace("size = 1", "size = 2")


@pytest.mark.slow
def test_write_bundled_sizing_has_minimum_feasible_capacity():
    capacity_path = "link.capacity"
    reserve_path = "controllers.threshold.keep_free.voice"
    result = run_cli("tune", "link/sizing", "--format=json", "--write=tuned.toml")
    assert result.exit_code == 0
    record = json.loads(result.stdout)[0]
    capacity = record[capacity_path]

    grid = {f"sweep.{capacity_path}": range(50, capacity + 1), f"sweep.{reserve_path}": range(21)}
    rows = linksim.solve("link/sizing", overrides=grid).summary.query("metric == 'blocking'")
    blocking = rows.pivot(index=[capacity_path, reserve_path], columns="group", values="mean")
    feasible_points = blocking.query("voice <= 0.05 and video <= 0.005").index
    assert min(feasible_points)[0] == capacity
    assert (capacity, record[reserve_path]) in feasible_points
    assert linksim.load("tuned.toml").model.system.capacity == capacity


@pytest.mark.slow
def test_write_to_other_directory_still_finds_trace():
    Path("output").mkdir()
    result = run_cli(
        "tune",
        "link/ev-station",
        "--set=tune.minimize=link.capacity",
        '--set=tune.require.blocking="<= 1%"',
        '--set=tune.vary."link.capacity"=[100000, 400000]',
        "--write=output/tuned.toml",
    )
    assert result.exit_code == 0
    assert "sized on the whole log" in result.stderr

    def get_blocking(capacity):
        results = linksim.run("output/tuned.toml", overrides={"link.capacity": capacity})
        return get_mean(results, "always-accept", "blocking")

    capacity = linksim.load("output/tuned.toml").model.system.capacity
    assert get_blocking(capacity) <= 0.01 < get_blocking(capacity - 1)


@pytest.mark.slow
def test_write_unmet_requirement_leaves_file_unchanged():
    write_file(Path("tuned.toml"), "earlier work")
    narrow_range = '--set=tune.vary."link.capacity"=[10, 30]'
    result = run_cli("tune", "link/sizing", narrow_range, "--write=tuned.toml", "--force")
    assert result.exit_code == 1
    assert "No values were found that meet every requirement" in result.stdout
    assert Path("tuned.toml").read_text() == "earlier work"
