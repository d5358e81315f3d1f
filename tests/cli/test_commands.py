"""The commands' output, errors and exit status."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import run_cli, write_file, write_plugin

import linksim

SCENARIO = """
[link]
capacity = 4

[link.classes.voice]
arrival_rate = 3.0
holding_rate = 0.5

[run]
requests = 500
engine = "python"

[controllers.always-accept]
[controllers.threshold]
limits = { voice = 2 }
"""
CSV_COLUMNS = "controller,metric,group,mean,low,high,diff,diff_low,diff_high"
COMMANDS = ["run", pytest.param("solve", marks=pytest.mark.slow)]


@pytest.fixture
def scenario(tmp_path):
    write_file(tmp_path / "s.toml", SCENARIO)
    return "s.toml"


@pytest.fixture
def scenario_with_special_name(scenario):
    """Return a scenario with a controller whose name has a formula and an escape sequence."""
    table = '[controllers."=SUM(A1)\\u001b[2J"]\nuse = "always-accept"'
    write_file(Path(scenario), SCENARIO + table)
    return scenario


def run_python(*arguments):
    """Run Python with `arguments` in a subprocess, which must succeed."""
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)


@pytest.mark.parametrize("command", COMMANDS)
def test_format_json_equals_python_records(command, scenario):
    expected = getattr(linksim, command)(scenario, overrides={"link.capacity": 5}).records()
    result = run_cli(command, scenario, "--set", "link.capacity=5", "--format", "json")
    assert json.loads(result.stdout) == expected


@pytest.mark.parametrize("command", COMMANDS)
def test_format_csv_equals_python_records(command, scenario):
    expected = getattr(linksim, command)(scenario, overrides={"link.capacity": 5}).records()
    result = run_cli(command, scenario, "--set", "link.capacity=5", "--format", "csv")
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert list(rows[0]) == CSV_COLUMNS.split(",")
    assert [float(row["mean"]) for row in rows] == [record["mean"] for record in expected]


@pytest.mark.slow
def test_table_default_engine_is_compiled(scenario):
    write_file(Path(scenario), SCENARIO.replace('engine = "python"', ""))
    assert "Engine: compiled" in run_cli("run", scenario).stdout


def test_table_without_detail_is_short_and_omits_classes(scenario):
    table = run_cli("run", scenario).stdout
    assert "voice" not in table
    assert len(table.splitlines()) < 15


def test_table_with_detail_shows_classes(scenario):
    assert "voice" in run_cli("run", scenario, "--detail").stdout


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("link.capcity=3", "link: unknown key 'capcity'; did you mean 'capacity'?"),
        ("link.capacity=-1", "link.capacity: must be above 0, got -1"),
        ("link.capacity=nan", "link.capacity: must be a finite number"),
        ("link.capacity=ten", "link.capacity: must be a number, got 'ten'"),
        ("link.classes.voice.reward=inf", "link.classes.voice.reward: must be a finite number"),
        ("link.classes.voice.mean_holding=2", "not both"),
        ("controllers.threshold.limits.vioce=1", "unknown class 'vioce'; did you mean 'voice'?"),
        ("controllers.treshold={}", "unknown controller 'treshold'; did you mean 'threshold'?"),
        ("run.requests=1e15", "run.requests: makes the run too large"),
        ("run.engine=fast", "run.engine: must be one of"),
        ("rn.seed=1", "unknown table 'rn'; did you mean 'run'?"),
    ],
)
def test_run_invalid_setting_prints_one_line_and_keeps_files(setting, message, scenario):
    write_file(Path("events.csv"), "earlier work")
    result = run_cli("run", scenario, "--set", setting, "--events", "events.csv")
    assert result.exit_code == 2
    assert result.stdout == ""
    assert len(result.stderr.splitlines()) == 1
    assert result.stderr.startswith("error: s.toml: ")
    assert message in result.stderr
    assert Path("events.csv").read_text() == "earlier work"
    assert len(list(Path().iterdir())) == 2


@pytest.mark.slow
def test_run_too_many_states_exits_with_2():
    result = run_cli("run", "link/ten-classes", "--controller", "dp-greedy")
    assert result.exit_code == 2
    assert "state space is too large" in result.stderr


def test_events_path_of_input_file_is_rejected(scenario):
    assert run_cli("run", scenario, "--events", scenario).exit_code == 2
    assert Path(scenario).read_text() == SCENARIO.lstrip()


def test_table_control_character_in_name_is_escaped(scenario_with_special_name):
    assert "\x1b" not in run_cli("run", scenario_with_special_name).stdout


def test_csv_formula_in_name_is_escaped(scenario_with_special_name):
    result = run_cli("run", scenario_with_special_name, "--format", "csv", "--events", "events.csv")
    assert "\n'=SUM" in result.stdout
    assert "\"'=SUM" in Path("events.csv").read_text()


@pytest.mark.slow
def test_new_writes_project_whose_tests_pass():
    assert run_cli("new", "study").exit_code == 0
    assert "2 passed" in run_python("-m", "pytest", "-q", "study").stdout


def test_new_existing_project_exits_with_2():
    assert run_cli("new", "study").exit_code == 0
    assert run_cli("new", "study").exit_code == 2


def test_list_shows_controllers_settings_and_scenarios():
    catalog = run_cli("list").stdout
    for text in ("link", "threshold", "keep_free", "hidden_units = 10", "link/ev-station"):
        assert text in catalog
    assert "a link of five circuits.\n" in catalog


@pytest.mark.slow
def test_help_does_not_import_numpy():
    import_log = run_python("-X", "importtime", "-m", "linksim", "--help").stderr
    assert "typer" in import_log
    assert "numpy" not in import_log


@pytest.mark.slow
def test_run_file_left_open_by_plugin_is_flushed_at_exit():
    plugin = """
        class Logger(Controller):
            log = open("log.txt", "w")
            def decide(self, link, request): return self.log.write("x") > 0
    """
    write_plugin(Path("plugin.py"), plugin)
    write_file(
        Path("s.toml"), "[link]\ncapacity = 1\nclasses.c = { arrival_rate = 1, mean_holding = 1 }"
    )
    options = ["--controller=plugin.py:Logger", "--set=run.requests=50"]
    run_python("-m", "linksim", "run", "s.toml", *options)
    assert "x" in Path("log.txt").read_text()
