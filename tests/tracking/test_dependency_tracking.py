"""An edit to anything that user code imports or reads changes the results."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from plugin_support import (
    READERS,
    SCENARIO,
    get_accepted_and_reused,
    write_limit,
    write_module,
    write_reader,
)
from support import get_mean, write_file, write_plugin

import linksim

MODEL = """
import attrs, numpy as np
from linksim.extending import BaseController, Metric, Objective, SimpleModel
from tracked_helper import get_value

class Controller(BaseController):
    pass

class Idle(Controller):
    pass

@attrs.frozen(eq=False)
class ConstantModel(SimpleModel):
    controller_base = Controller
    baseline = "idle"
    metrics = (Metric("value", ("all",), headline=True),)
    objective = Objective("value", maximize=True)

    @classmethod
    def read(cls, table, resolve_path):
        return cls()

    def simulate(self, controller, plan, streams):
        return {"value": get_value()}
"""
MODEL_HELPER = """
import functools, pathlib

@functools.cache
def get_value():
    return {} * int(pathlib.Path("factor.txt").read_text())
"""
ENTRY_POINTS = """
[linksim.models]
constant = tracked_model:ConstantModel
[linksim.controllers]
idle = tracked_model:Idle
"""
MODEL_SCENARIO = {"constant": {}, "run": {"replications": 2}}


def run_stored(use, **options):
    return get_accepted_and_reused(linksim.run(SCENARIO, {"rule": use}, out="out", **options))


def count_stored_runs(use):
    """Return the number of reusable replications, judged without recomputing one."""
    return linksim.forecast(SCENARIO, {"rule": use}, out="out").stored_run_count


@pytest.mark.parametrize("hook", ["prepare", "start"])
@pytest.mark.parametrize("kind", READERS)
def test_run_edited_input_is_recomputed_and_unchanged_input_is_reused(kind, hook, monkeypatch):
    use = write_reader("plugins/rules.py", READERS[kind], hook)
    write_limit(2, monkeypatch)
    assert [run_stored(use), run_stored(use)] == [(2, 0), (2, 3)]
    write_limit(3, monkeypatch)
    assert count_stored_runs(use) == 0
    assert [run_stored(use), run_stored(use)] == [(3, 0), (3, 3)]


def test_run_untracked_input_is_detected_by_recomputing():
    use = write_reader("rules.py", ("", "limit = os.stat('size.txt').st_size"))
    outcomes = []
    for text in ("ab", "ab", "abc", "abc"):
        write_file(Path("size.txt"), text)
        outcomes.append(run_stored(use))
    assert outcomes == [(2, 0), (2, 3), (3, 0), (3, 3)]
    assert get_mean(linksim.open_results("out"), "rule", "accepted") == 3
    assert get_mean(linksim.open_results("out", study=1), "rule", "accepted") == 2


def test_run_file_written_by_plugin_does_not_prevent_reuse():
    body = "with (HERE / 'calls.log').open('a') as log: limit = log.write('ab')"
    use = write_reader("rules.py", ("", body))
    assert run_stored(use) == (2, 0)
    write_file(Path("calls.log"), "")
    assert run_stored(use) == (2, 3)
    assert Path("calls.log").read_text() == "ab"  # one replication is recomputed to verify the rest


def test_run_edit_of_another_plugin_does_not_prevent_reuse():
    controllers = {"rule": write_reader("one.py", ("", "limit = 2")), "other": "two.py:Rule"}
    for limit in (3, 4):
        write_reader("two.py", ("", f"limit = {limit}"))
        results = linksim.run(SCENARIO, controllers, out="out")
    assert get_accepted_and_reused(results, "other") == (4, 3)


def test_run_copied_project_uses_its_own_files(monkeypatch):
    write_limit(2, monkeypatch)
    assert run_stored(write_reader("plugins/rules.py", READERS["file"])) == (2, 0)
    Path("plugins").copy("copy")
    write_file(Path("copy/limit.txt"), "3")
    assert count_stored_runs("copy/rules.py:Rule") == 0


@pytest.mark.parametrize("kind", ["import", "import_module", "lazy_import"])
def test_run_neighbours_with_one_name_stay_separate(kind):
    controllers = {}
    for limit in (2, 3):
        write_module(f"plugins{limit}/helper.py", f"LIMIT = {limit}")
        controllers[f"rule{limit}"] = write_reader(f"plugins{limit}/rules.py", READERS[kind])
    results = linksim.run(SCENARIO, controllers)
    assert [get_mean(results, name, "accepted") for name in controllers] == [2, 3]


def test_run_module_on_path_added_by_plugin_is_tracked(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    header = "import sys\nsys.path.append(str(HERE / 'vendor'))\nimport vendored_limit"
    use = write_reader("rules.py", (header, "limit = vendored_limit.LIMIT"))
    outcomes = []
    for limit in (2, 2, 3):
        write_module("vendor/vendored_limit.py", f"LIMIT = {limit}")
        outcomes.append(run_stored(use))
    assert outcomes == [(2, 0), (2, 3), (3, 0)]


def test_run_neighbour_with_standard_library_name_is_imported():
    use = write_reader("rules.py", ("import mailbox", "limit = mailbox.LIMIT"))
    for limit in (2, 3):
        write_module("mailbox.py", f"LIMIT = {limit}")
        assert run_stored(use) == (limit, 0)


def test_sweep_input_edited_between_points_is_not_reused(monkeypatch):
    write_limit(2, monkeypatch)
    editor = "limit = self.limit; Path('plugins/limit.txt').write_text('3')"
    header = "@attrs.define(slots=False)\nclass Controller(Controller):\n    limit: int = 1"
    controllers = {
        "rule": write_reader("plugins/rules.py", READERS["file"], "prepare"),
        "editor": write_reader("plugins/editor.py", (header, editor)),
    }
    results = linksim.run(SCENARIO | {"sweep": {"controllers.editor.limit": [1, 2]}}, controllers)
    rows = results.summary.query("controller == 'rule' and metric == 'accepted' and group == 'all'")
    assert rows["mean"].tolist() == [2, 3]


def test_run_loaded_scenario_reads_its_edited_log():
    trace = {"file": "log.csv", "arrival": "in", "departure": "out"}
    write_file(Path("log.csv"), "in,out\n0,1\n2,3\n4,5")
    scenario = linksim.load({"link": {"capacity": 1, "trace": trace}})
    write_file(Path("log.csv"), "in,out\n0,3\n2,3\n4,5")
    assert get_mean(linksim.run(scenario), "always-accept", "accepted") == 2


@pytest.fixture(params=["site-packages", "editable"])
def model_directory(request, tmp_path, monkeypatch):
    directory = tmp_path / request.param
    write_module(directory / "tracked_model.py", MODEL)
    write_file(directory / "tracked-1.dist-info/METADATA", "Name: tracked\nVersion: 1\n")
    write_file(directory / "tracked-1.dist-info/entry_points.txt", ENTRY_POINTS)
    monkeypatch.syspath_prepend(directory)
    monkeypatch.setenv("PYTHONPATH", str(directory))
    yield directory
    for name in ("tracked_model", "tracked_helper"):
        sys.modules.pop(name, None)


def write_model_inputs(directory, constant, factor):
    write_module(directory / "tracked_helper.py", MODEL_HELPER.format(constant))
    write_file(Path("factor.txt"), str(factor))


def test_run_edited_model_inputs_take_effect_in_one_process(model_directory):
    outcomes = []
    for constant, factor in ((2, 1), (2, 1), (3, 1), (3, 5)):
        write_model_inputs(model_directory, constant, factor)
        results = linksim.run(MODEL_SCENARIO, out="out")
        outcomes.append((get_mean(results, "idle", "value"), bool(results.notes)))
    assert outcomes == [(2, False), (2, True), (3, False), (15, False)]


def test_cli_edited_model_helper_takes_effect_despite_pyc_file(model_directory):
    write_file(Path("scenario.toml"), "[constant]")
    arguments = [sys.executable, "-m", "linksim", "run", "scenario.toml", "--out=out"]
    write_model_inputs(model_directory, 2, 1)
    subprocess.run([sys.executable, "-m", "compileall", "-q", model_directory], check=True)
    values = []
    for constant in (2, 3):
        write_model_inputs(model_directory, constant, 1)
        output = subprocess.run([*arguments, "--format=json"], capture_output=True, check=True)
        values.append(json.loads(output.stdout)[0]["mean"])
    assert values == [2, 3]


def test_events_onto_file_named_by_setting_is_refused():
    plugin = """
        @attrs.define
        class Rule(Controller):
            prices: str
            def decide(self, link, request): return True
    """
    write_plugin(Path("rules.py"), plugin)
    write_file(Path("prices.csv"), "2")
    controller = {"use": "rules.py:Rule", "prices": "prices.csv"}
    with pytest.raises(linksim.InputError, match=r"prices\.csv: is an input"):
        linksim.run(SCENARIO, {"rule": controller}, events="prices.csv")
    assert Path("prices.csv").read_text() == "2"


def test_events_onto_file_read_by_plugin_is_refused():
    use = write_reader("rules.py", ("", "limit = int(Path('limit.csv').read_text())"))
    write_file(Path("limit.csv"), "2")
    with pytest.raises(linksim.InputError, match=r"limit\.csv: is an input"):
        linksim.run(SCENARIO, {"rule": use}, events="limit.csv")
    assert Path("limit.csv").read_text() == "2"


def test_events_onto_earlier_events_file_is_allowed():
    use = write_reader("rules.py", ("", "limit = 2"))
    write_file(Path("events.csv"), "old")
    linksim.run(SCENARIO, {"rule": use}, events="events.csv")
    assert len(Path("events.csv").read_text().splitlines()) == 1 + 3 * 50
