"""An edit to a user's model always takes effect: with a store, on workers and in a notebook."""

import subprocess
import sys
from pathlib import Path

import pytest
from plugin_support import write_module
from study_support import get_reused_count
from support import get_mean, write_file

import linksim

MODEL = """
    from pathlib import Path
    import helper

    def simulate(rng):
        import late_helper
        data = int(Path(__file__).with_name("data.txt").read_text())
        values = {{"own": {own}, "helper": helper.VALUE, "late": late_helper.VALUE, "data": data}}
        return values | {{"x": rng.random()}}
"""


def write_project(own=1, helper=1, late=1, data=1):
    write_module("project/model.py", MODEL.format(own=own))
    write_module("project/helper.py", f"VALUE = {helper}")
    write_module("project/late_helper.py", f"VALUE = {late}")
    write_file(Path("project/data.txt"), str(data))


def run_and_count_reused(scenario="project/model.py:simulate", **options):
    results = linksim.run(scenario, out="store", **options)
    assert not any("ran here" in note for note in results.notes)
    return results, get_reused_count(results)


@pytest.mark.parametrize("name", ["own", "helper", "late", "data"])
def test_edit_of_any_input_takes_effect_with_store(name, monkeypatch):
    # Otherwise recomputing a stored replication would hide an input that is not tracked.
    monkeypatch.setattr("linksim.analysis.cache.ReplicationCache.needs_verification", lambda *_: 0)
    write_project()
    scenario = linksim.load("project/model.py:simulate")
    assert [run_and_count_reused(scenario)[1] for _ in range(2)] == [0, 10]
    write_project(**{name: 2})
    results, reused_count = run_and_count_reused(scenario)
    assert (get_mean(results, "default", name), reused_count) == (2, 0)


@pytest.mark.slow
@pytest.mark.parametrize("pool", ["processes", "dask"])
def test_edits_take_effect_on_workers(pool, request):
    options = {"workers": 2}
    if pool == "dask":
        options = {"scheduler": request.getfixturevalue("cluster")[0]}
    write_project()
    run_and_count_reused(**options)
    write_project(helper=3, late=4, data=5)
    results, reused_count = run_and_count_reused(**options)
    assert results.summary["mean"][:4].tolist() == [1, 3, 4, 5]
    assert reused_count == 0
    assert results.records() == linksim.run("project/model.py:simulate").records()


def test_redefined_notebook_function_or_its_globals_take_effect_with_store(monkeypatch):
    monkeypatch.setattr("linksim.analysis.cache.ReplicationCache.needs_verification", lambda *_: 0)
    namespace = {"__name__": "__main__"}

    def run_cell(source):
        exec(source, namespace)
        results, reused_count = run_and_count_reused(namespace["simulate"])
        return get_mean(results, "default", "x"), reused_count

    cell = "RATE = 1\ndef scale(): return RATE\ndef simulate(): return {'x': scale()}"
    assert run_cell(cell) == (1, 0)
    assert run_cell(cell) == (1, 10)
    assert run_cell("RATE = 2") == (2, 0)
    assert run_cell("def scale(): return 3 * RATE") == (6, 0)
    assert run_cell("def simulate(): return {'x': -scale()}") == (-6, 0)


def test_function_with_leaking_state_is_never_reused():
    source = "calls = []\ndef simulate():\n    calls.append(1)\n    return {'x': len(calls)}"
    write_file(Path("model.py"), source)
    for _ in range(2):
        results, reused_count = run_and_count_reused("model.py:simulate")
        assert reused_count == 0
        assert "the same seed gave different values" in results.notes[0]


@pytest.mark.slow
def test_script_function_with_dataclass_and_monitor_runs_on_workers():
    source = """
        import dataclasses, linksim

        @dataclasses.dataclass
        class Settings:
            rate: float = 1.0

        def simulate(env, rng, settings: Settings = Settings()):
            monitor = linksim.SampleMonitor(env)
            monitor.record(rng.exponential(settings.rate))
            return {"x": monitor.mean}

        if __name__ == "__main__":
            controllers = {"a": {}, "b": {"settings": {"rate": 2}}}
            first, second = (linksim.run(simulate, controllers, workers=n) for n in (2, 1))
            assert first.records() == second.records()
    """
    subprocess.run([sys.executable, write_file(Path("script.py"), source)], check=True)
