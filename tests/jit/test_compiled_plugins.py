"""Interrupts, lazy imports, global variables and return types of compiled plug-ins."""

import signal
import subprocess
import sys
import time

import pytest
from support import create_three_class_scenario, get_mean, with_short_run, write_file, write_plugin

import linksim
from linksim.link import Controller

pytestmark = pytest.mark.slow

EXIT_TIMEOUT_SECONDS = 30
LOOP_ENTRY_SECONDS = 0.3
ENDLESS_PLUGIN = """
    {decorator}
    def count_forever(level):
        print("looping")
        while level >= 0:
            level = (level + 1) % 7
        return level

    {mark}
    class Rule(Controller):
        def decide(self, link, request):
            return count_forever(link.used) > 0
"""
COMMAND_LINE = "from linksim.cli import main; main()"
PYTHON_CALL = """
import linksim
try:
    linksim.run("link/three-classes", {"mine": "rules.py:Rule"}, only=["always-accept"], workers=1)
except KeyboardInterrupt:
    raise SystemExit(130)
"""
RESERVE = 0


@pytest.mark.parametrize(
    ("decorator", "mark", "program"),
    [("", "@linksim.compiled", COMMAND_LINE), ("@linksim.kernel", "", PYTHON_CALL)],
    ids=["method-command-line", "kernel-python"],
)
def test_endless_compiled_loop_on_sigint_stops(decorator, mark, program, tmp_path):
    write_plugin(tmp_path / "rules.py", ENDLESS_PLUGIN.format(decorator=decorator, mark=mark))
    arguments = "run link/three-classes --only always-accept --controller rules.py:Rule --workers 1"
    with subprocess.Popen(
        [sys.executable, "-u", "-c", program, *arguments.split()],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        try:
            assert any("looping" in line for line in process.stdout)
            time.sleep(LOOP_ENTRY_SECONDS)
            process.send_signal(signal.SIGINT)
            assert process.wait(EXIT_TIMEOUT_SECONDS) == 130
        finally:
            process.kill()


def test_compiled_controller_with_lazy_imports_runs(tmp_path):
    plugin = """
        lazy import math
        lazy from math import floor
        import linksim
        from linksim.link import Controller

        @linksim.compiled
        class Rule(Controller):
            def decide(self, link, request):
                return floor(math.sqrt(link.free)) < 0
    """
    path = write_file(tmp_path / "rules.py", plugin)
    results = linksim.run(
        with_short_run(create_three_class_scenario(), engine="compiled"), {"rule": f"{path}:Rule"}
    )
    assert get_mean(results, "rule", "blocking") == 1


@linksim.compiled
class UpdatesGlobal(Controller):
    update_every = 50

    def decide(self, link, request):
        return link.free > RESERVE

    def update(self):
        global RESERVE
        RESERVE += 1


def test_compiled_controller_whose_global_changes_stops():
    with pytest.raises(linksim.PluginError, match=r"RESERVE .*test_compiled_plugins\.py.* changed"):
        linksim.run(with_short_run(create_three_class_scenario()), {"rule": UpdatesGlobal})


BOOLEAN_HOOKS = {
    "traffic/single": "decide(self, roads, junction): return 0 if roads.slot < 9 else True",
    "sensors/line": "decide(self, sensors, sensor): return sensor > 1",
    "staffing/tiny": "rank(self, desk, skill, ticket): return ticket.priority > 0",
    "procurement/static": "pay(self, bids, awards, deliveries): return awards > 0",
}


@pytest.mark.parametrize("engine", ["python", "compiled"])
@pytest.mark.parametrize("scenario", BOOLEAN_HOOKS)
def test_numeric_hook_returning_boolean_is_an_error(scenario, engine, tmp_path):
    model = scenario.partition("/")[0]
    plugin = f"""
        import linksim
        from linksim.{model} import Controller
        @linksim.compiled
        class Rule(Controller):
            def {BOOLEAN_HOOKS[scenario]}
    """
    path = write_file(tmp_path / "rules.py", plugin)
    with pytest.raises(linksim.PluginError, match=r"(?s)rules\.py\"?, line 5.* must return"):
        linksim.run(
            scenario, {"rule": f"{path}:Rule"}, only=["rule"], overrides={"run.engine": engine}
        )
