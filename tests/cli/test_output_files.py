"""Output files never discard a user's edits or widen a file's permissions."""

import stat
from pathlib import Path

import pytest
from support import run_cli, write_file

import linksim

SCENARIO = """
[link]
capacity = 3
classes.calls = { arrival_rate = 2, mean_holding = 1 }

[controllers.threshold]
limits.calls = 2

[tune]
minimize = "link.capacity"
vary = { "link.capacity" = [2, 8] }
require = { blocking = "<= 0.45" }

[run]
requests = 500
replications = 2
engine = "python"
"""
FIT = ("fit", "calls.csv", "--holding", "holding")
COMMANDS_BY_OUTPUT = {
    "fitted.toml": (*FIT, "--write"),
    "replay.toml": (*FIT, "--replay"),
    "tuned.toml": ("tune", "scenario.toml", "--write"),
    "tuned.csv": ("tune", "scenario.toml", "--table"),
    "saved.csv": ("save", "scenario.toml", "threshold"),
}


@pytest.fixture(autouse=True)
def write_inputs():
    write_file(Path("scenario.toml"), SCENARIO)
    rows = [f"{index * 3 + index % 3},{2 + index % 5}" for index in range(200)]
    write_file(Path("calls.csv"), "\n".join(["arrival,holding", *rows]))


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS_BY_OUTPUT)
def test_output_edited_by_hand_is_replaced_only_with_force(name):
    arguments = (*COMMANDS_BY_OUTPUT[name], name)
    assert run_cli(*arguments).exit_code == 0
    original_text = Path(name).read_text()
    edited_text = original_text + "# edited\n"
    Path(name).write_text(edited_text)

    result = run_cli(*arguments)
    assert result.exit_code == 2
    assert name in result.stderr
    assert "--force" in result.stderr
    assert Path(name).read_text() == edited_text

    assert run_cli(*arguments, "--force").exit_code == 0
    assert Path(name).read_text() == original_text


@pytest.mark.slow
def test_output_unedited_is_replaced_without_force():
    assert run_cli(*FIT, "--write", "fitted.toml", "--capacity", 7).exit_code == 0
    assert run_cli(*FIT, "--write", "fitted.toml", "--capacity", 9).exit_code == 0
    assert linksim.load("fitted.toml").model.system.capacity == 9


def test_tune_output_edited_during_search_keeps_edits_and_results():
    def edit_output(task, fraction):
        Path("tuned.toml").write_text("# edited\n")

    with pytest.raises(linksim.InputError, match="--force") as raised:
        linksim.tune("scenario.toml", write="tuned.toml", progress=edit_output)
    assert Path("tuned.toml").read_text() == "# edited\n"
    # Erlang B with 2 erlangs on 2 servers is 0.4.
    assert raised.value.results.values == {"link.capacity": 2}


@pytest.mark.parametrize(
    ("option", "name"),
    [("--events", "out.csv"), pytest.param("--report", "out.html", marks=pytest.mark.slow)],
)
def test_replaced_output_keeps_file_mode(option, name):
    path = write_file(Path(name), "private")
    path.chmod(0o600)
    assert run_cli("run", "scenario.toml", option, name).exit_code == 0
    assert path.read_text() != "private"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
