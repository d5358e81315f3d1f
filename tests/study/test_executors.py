"""Worker processes, and a pool_class Dask cluster on loopback."""

import json
import os

import pytest
from support import run_cli, write_file, write_plugin

import linksim
from linksim.study import scheduler

pytestmark = pytest.mark.slow

PLUGIN = """
import functools, threading
import helpers

LOCK = threading.Lock()

@functools.cache
def get_probability():
    return 0.9

@linksim.compiled
@attrs.define
class Compiled(Controller):
    min_reward: float = 5
    def decide(self, link, request):
        return helpers.is_profitable(request, self.min_reward)

class Slow(Controller):
    def start(self, rng):
        import time
        time.sleep(0.1)
        self.rng = rng
    def decide(self, link, request):
        return self.rng.random() < get_probability()

class Unpicklable(Slow):
    def decide(self, link, request):
        return not LOCK.locked()

class Exits(Controller):
    def decide(self, link, request):
        raise SystemExit(0)

class Broken(Controller):
    def decide(self, link, request):
        return 1 / link.used > 0
"""

SCENARIO = """
link = { capacity = 12, classes.a = { arrival_rate = 9, holding_rate = 1, reward = 6 } }
run = { requests = 2000, replications = 6, trainings = 2 }
sweep = { "link.load" = [1, 2, 3], "controllers.compiled.min_reward" = [5, 7] }
[controllers]
compiled.use = "rules.py:Compiled"
slow.use = "rules.py:Slow"
dp-greedy = {}
td0.train_requests = 3000
"""

LOG_SCENARIO = """
link = { capacity = 1, trace = { file = "log.csv", arrival = "in", departure = "out" } }
sweep = { "link.capacity" = [1, 2] }
controllers.compiled = { use = "rules.py:Compiled", min_reward = 0 }
"""


@pytest.fixture
def scenario(tmp_path):
    write_plugin(tmp_path / "study/rules.py", PLUGIN)
    write_file(
        tmp_path / "study/helpers.py",
        "def is_profitable(request, min_reward): return request.reward > min_reward",
    )
    write_file(tmp_path / "study/log.csv", "in,out\n0,2\n1,3\n2,4")
    write_file(tmp_path / "study/log.toml", LOG_SCENARIO)
    return write_file(tmp_path / "study/scenario.toml", SCENARIO)


def test_run_with_any_worker_count_gives_equal_results(scenario):
    serial, parallel = (linksim.run(scenario, workers=workers) for workers in (1, 3))
    assert parallel.records() == serial.records()
    assert (parallel.controllers["td0"].weights == serial.controllers["td0"].weights).all()


def test_error_in_worker_shows_source_line(scenario):
    options = ("--only=always-accept", "--controller=study/rules.py:Broken", "--workers=2")
    exit_code, stdout, stderr = run_cli("run", "link/three-classes", *options)
    assert exit_code == 1
    assert "return 1 / link.used > 0" in stderr
    assert "40.05" in stdout


def test_workers_start_by_default_only_for_long_study(scenario, monkeypatch):
    pool_sizes = []
    pool_class = scheduler.ProcessPool
    monkeypatch.setattr(scheduler, "count_cores", lambda: 2)
    monkeypatch.setattr(
        scheduler, "ProcessPool", lambda size: pool_sizes.append(size) or pool_class(size)
    )
    linksim.run("link/load-sweep", overrides={"run.requests": 1000})
    assert not pool_sizes
    monkeypatch.setattr(scheduler, "MIN_SECONDS_FOR_WORKERS", 0.3)
    settings = {"sweep": None, "run.replications": 25}
    parallel = linksim.run(scenario, only=["slow"], overrides=settings)
    assert pool_sizes == [2]
    assert (
        parallel.records()
        == linksim.run(scenario, only=["slow"], overrides=settings, workers=1).records()
    )


def test_unpicklable_controller_falls_back_to_main_process(scenario, monkeypatch):
    monkeypatch.setattr(scheduler, "MIN_SECONDS_FOR_WORKERS", 0)
    arguments = (
        "run",
        scenario,
        "--only=slow",
        "--set=controllers.slow.use=rules.py:Unpicklable",
        "--set=sweep=",
    )
    assert run_cli(*arguments).exit_code == 0
    assert "use --workers 1" in run_cli(*arguments, "--workers=2").stderr


def test_controller_raising_system_exit_is_reported_as_error(scenario):
    exit_code, _, stderr = run_cli("run", "link/ev-station", "--controller=study/rules.py:Exits")
    assert exit_code == 1
    assert "'Exits' failed: SystemExit" in stderr


def test_cluster_without_shared_disk_survives_killed_worker(scenario, cluster):
    address, workers = cluster
    log = scenario.with_name("log.toml")
    expected = [linksim.run(study, workers=1).records() for study in (scenario, log)]

    def hide_files(task, fraction):
        if os.path.exists("study/rules.py"):
            os.rename("study", "hidden")
        if fraction > 0.2 and workers[0].poll() is None:
            workers[0].kill()

    assert linksim.run(scenario, scheduler=address, progress=hide_files).records() == expected[0]
    assert workers[0].wait(timeout=5) == -9
    os.rename("hidden", "study")
    assert (
        json.loads(run_cli("run", log, "--scheduler", address, "--format=json").stdout)
        == expected[1]
    )
