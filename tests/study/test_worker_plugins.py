"""Plug-ins on worker processes and on a Dask cluster: their inputs, and their crashes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from plugin_support import READERS, SCENARIO, get_accepted_and_reused, write_limit, write_reader
from support import get_mean, write_file

import linksim

pytestmark = pytest.mark.slow

CRASHES = {
    "exit": "os._exit(0)",
    "kill": "os.kill(os.getpid(), 9)",
    "segfault": "import ctypes; ctypes.string_at(0)",
}


@pytest.fixture(params=["processes", "cluster"])
def pool_options(request):
    if request.param == "processes":
        return {"workers": 2}
    address, _ = request.getfixturevalue("cluster")
    return {"scheduler": address}


def write_remote_reader(name, reader, hook="start"):
    """Write a plug-in that accepts no request if it runs in this process."""
    header, body = reader
    body += f"\n        limit *= os.getpid() != {os.getpid()}"
    return write_reader(f"plugins/{name}_rule.py", (header, body), hook)


def test_workers_read_every_kind_of_input_and_report_it(pool_options, monkeypatch):
    controllers = {kind: write_remote_reader(kind, READERS[kind]) for kind in READERS}
    write_limit(3, monkeypatch)
    results = linksim.run(SCENARIO, controllers, out="out", **pool_options)
    outcomes = {kind: get_accepted_and_reused(results, kind) for kind in READERS}
    assert outcomes == dict.fromkeys(READERS, (3, 0))
    assert linksim.forecast(SCENARIO, controllers, out="out").stored_run_count == 3 * len(READERS)
    write_limit(4, monkeypatch)
    # Only the plug-in that tests for one file's existence is unaffected.
    assert linksim.forecast(SCENARIO, controllers, out="out").stored_run_count == 3


def test_workers_return_object_of_neighbour_class(pool_options):
    write_file(Path("plugins/holder.py"), "class Holder:\n    limit = 2")
    body = "import holder; self.holder = holder.Holder(); limit = self.holder.limit"
    use = write_remote_reader("holder", ("", body), "prepare")
    results = linksim.run(SCENARIO, {"rule": use}, **pool_options)
    assert get_mean(results, "rule", "accepted") == results.controllers["rule"].holder.limit == 2


def test_workers_accept_annotation_for_type_checker_only():
    header = "def get_limit() -> UndefinedAtRunTime:\n    return 2"
    use = write_remote_reader("annotated", (header, "limit = get_limit()"))
    assert get_mean(linksim.run(SCENARIO, {"rule": use}, workers=2), "rule", "accepted") == 2


def test_cluster_without_shared_disk_receives_data_files(cluster, monkeypatch):
    write_limit(3, monkeypatch)
    absolute_path = str(Path("plugins/limit.txt").absolute())
    readers = {
        "absolute": ("", f"limit = int(Path({absolute_path!r}).read_text())"),
        "beside": ("", "limit = int((HERE / 'limit.txt').read_text())"),
        "neighbour": READERS["submodule"],
    }
    controllers = {name: write_remote_reader(name, reader) for name, reader in readers.items()}

    def hide_files(task, fraction):
        if os.path.exists("plugins"):
            os.rename("plugins", "hidden")

    results = linksim.run(SCENARIO, controllers, scheduler=cluster[0], progress=hide_files)
    assert [get_mean(results, name, "accepted") for name in readers] == [3, 3, 3]


def test_cluster_untracked_input_runs_on_client(cluster):
    write_file(Path("size.txt"), "abc")
    use = write_reader(
        "rules.py", ("", "limit = os.stat('size' + '.txt'[:len(HERE.name)]).st_size")
    )
    results = linksim.run(SCENARIO, {"rule": use}, scheduler=cluster[0])
    assert get_mean(results, "rule", "accepted") == 3
    assert "ran here, not on the workers" in " ".join(results.notes)


@pytest.mark.parametrize(
    ("crash", "hook"), [("exit", "prepare"), ("kill", "start"), ("segfault", "start")]
)
def test_workers_crashing_controller_is_named_and_others_finish(crash, hook, pool_options):
    controllers = {
        "healthy": write_reader("healthy.py", ("", "limit = 2")),
        "crashing": write_reader("crashing.py", ("", CRASHES[crash]), hook),
    }
    scenario = SCENARIO | {"sweep": {"link.capacity": [12, 13]}}
    with pytest.raises(linksim.PluginError, match="'crashing' ended its worker process") as raised:
        linksim.run(scenario, controllers, **pool_options)
    rows = raised.value.results.summary.query("metric == 'accepted' and group == 'all'")
    assert rows["mean"].fillna(-1).tolist() == [2, -1, 2, -1]


@pytest.mark.parametrize("call", ["os._exit(0)", "os.abort()"])
def test_cli_exit_in_main_process_is_named_and_others_finish(call):
    finished = run_cli_with_crash(call)
    assert finished.returncode == 1
    assert f"controller 'Rule' failed: SystemExit: called {call}" in finished.stderr
    records = json.loads(finished.stdout)
    [accepted] = [
        record["mean"]
        for record in records
        if (record["controller"], record["metric"], record["group"]) == ("ok", "accepted", "all")
    ]
    assert accepted == 2


def test_cli_segfault_in_main_process_prints_plugin_line():
    assert 'crashing.py", line' in run_cli_with_crash(CRASHES["segfault"]).stderr


def run_cli_with_crash(statement):
    """Run a healthy controller and one that executes `statement`, with default settings."""
    scenario = f"""
        link = {{ capacity = 9, classes.a = {{ arrival_rate = 1, holding_rate = 1 }} }}
        run = {{ requests = 50, warmup = 0 }}
        controllers.ok.use = "{write_reader("healthy.py", ("", "limit = 2"))}"
        controllers.Rule.use = "{write_reader("crashing.py", ("", statement))}"
    """
    write_file(Path("scenario.toml"), scenario)
    arguments = [sys.executable, "-m", "linksim", "run", "scenario.toml", "--format=json"]
    return subprocess.run(arguments, capture_output=True, text=True)
