"""The `sumo` engine and tuning in SUMO, compared with the `sumo` program."""

import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import attrs
import numpy as np
import pytest
import sumo
from support import create_grid_scenario, create_three_class_scenario, get_mean

import linksim
from linksim.traffic import Controller
from linksim.traffic.signal_program import SignalPhase, SignalProgram, SignalStep
from linksim.traffic.sumo.process import import_libsumo
from linksim.traffic.sumo.signal_heads import list_transition_states

TIMEOUT = 60
END = 400
# One-way streets cross at J. The southern approach ends in an edge of 4 m.
NODES = """<nodes><node id="W" x="-150" y="0"/><node id="J" x="0" y="0" type="traffic_light"/>
    <node id="E" x="100" y="0"/><node id="S" x="0" y="-150"/><node id="T" x="0" y="-12"/>
    <node id="N" x="0" y="100"/></nodes>"""
EDGES = """<edges><edge id="w" from="W" to="J"/><edge id="e" from="J" to="E"/>
    <edge id="s" from="S" to="T"/><edge id="t" from="T" to="J" length="4"/>
    <edge id="n" from="J" to="N"/></edges>"""
CONNECTIONS = (
    '<connections><connection from="w" to="e"/><connection from="t" to="n"/></connections>'
)
PROGRAM = """<tlLogic id="J" type="static" programID="0" offset="0">
    <phase duration="30" state="Gr" minDur="7"/><phase duration="3" state="yr"/>
    <phase duration="1" state="rr"/>
    <phase duration="20" state="rG" minDur="7"/><phase duration="3" state="ry"/>
    <phase duration="1" state="rr"/></tlLogic>"""
# No driver is random, so each seed gives the same run. The western flow exceeds its green.
ROUTES = """<routes><vType id="DEFAULT_VEHTYPE" sigma="0" speedDev="0"/>
    <flow id="main" from="w" to="e" begin="0" end="400" period="3"/>
    <flow id="side" from="s" to="n" begin="0" end="400" period="17"/></routes>"""


@attrs.define
class Clock(Controller):
    """Follow `PROGRAM` by decisions, as an adaptive controller would."""

    def decide(self, roads, junction):
        return int(30 <= roads.time % 58 < 54)


def run_tool(name, *arguments, directory=None):
    command = [Path(sumo.SUMO_HOME, "bin", name), "--xml-validation", "never", *map(str, arguments)]
    subprocess.run(command, cwd=directory, check=True, capture_output=True, timeout=TIMEOUT)


@pytest.fixture(scope="module")
def network_text(tmp_path_factory):
    directory = tmp_path_factory.mktemp("network")
    for name, text in {"nodes": NODES, "edges": EDGES, "connections": CONNECTIONS}.items():
        (directory / name).write_text(text)
    options = "-n nodes -e edges -x connections -o net.xml"
    run_tool("netconvert", *options.split(), directory=directory)
    text = (directory / "net.xml").read_text()
    return re.sub("<tlLogic .*</tlLogic>", PROGRAM, text, flags=re.DOTALL)


@pytest.fixture
def write_config(network_text):
    def write_files(options=f'<end value="{END}"/>', routes=ROUTES):
        """Return a scenario on the `sumo` engine, whose configuration has `options`."""
        Path("a.net.xml").write_text(network_text)
        Path("a.rou.xml").write_text(routes)
        inputs = '<net-file value="a.net.xml"/><route-files value="a.rou.xml"/>'
        Path("a.sumocfg").write_text(f"<configuration>{inputs}{options}</configuration>")
        return {
            "traffic": {"sumo": {"config": "a.sumocfg"}},
            "run": {"engine": "sumo", "replications": 1},
        }

    return write_files


def list_sumo_delays(*options):
    """Return the delay of each vehicle when the `sumo` program runs the configuration."""
    outputs = ["--tripinfo-output.write-unfinished", "--tripinfo-output.write-undeparted"]
    run_tool("sumo", "-c", "a.sumocfg", "--tripinfo-output", "trips.xml", *outputs, *options)
    trips = ElementTree.parse("trips.xml").findall("tripinfo")
    return [float(trip.get("timeLoss")) + float(trip.get("departDelay")) for trip in trips]


@pytest.mark.slow
@pytest.mark.parametrize("options", [f'<end value="{END}"/>', "", '<step-length value="0.5"/>'])
def test_sumo_engine_own_plan_and_equal_decisions_match_sumo_program(write_config, options):
    results = linksim.run(write_config(options), {"fixed": {}, "clock": Clock()}, workers=1)
    delays = list_sumo_delays()
    for name in ("fixed", "clock"):
        assert get_mean(results, name, "delay") == pytest.approx(np.mean(delays), rel=1e-3)
        assert get_mean(results, name, "arrived") == len(delays)
        assert (get_mean(results, name, "remaining") > 0) == ("end" in options)
    assert set(results.engines.values()) == {"sumo"}


@pytest.mark.slow
def test_sumo_engine_odd_greens_match_exported_plan(write_config):
    scenario = write_config()
    controllers = {"fixed": {"greens": [9, 41], "offsets": {"J": 13}}}
    results = linksim.run(scenario, controllers, workers=1)
    linksim.save(scenario, "fixed", "plan.add.xml", controllers=controllers)
    expected = np.mean(list_sumo_delays("-a", "plan.add.xml"))
    assert get_mean(results, "fixed", "delay") == pytest.approx(expected, rel=1e-3)


@pytest.mark.slow
def test_export_own_plan_gives_identical_sumo_run(write_config):
    linksim.save(write_config(), "fixed", "plan.add.xml", controllers={"fixed": {}})
    assert list_sumo_delays("-a", "plan.add.xml") == list_sumo_delays()


@pytest.mark.slow
def test_sumo_engine_warmup_measures_only_later_loss(write_config):
    results = linksim.run(write_config(), {"clock": Clock()}, overrides={"run.warmup": 200})
    early_delays = list_sumo_delays("--end", 200)
    delays = list_sumo_delays()
    expected = (sum(delays) - sum(early_delays)) / (len(delays) - len(early_delays))
    assert get_mean(results, "clock", "delay") == pytest.approx(expected, rel=1e-3)


@pytest.mark.slow
def test_sumo_engine_actuated_detects_queue_before_short_lane(write_config):
    results = linksim.run(write_config(""), {"fixed": {}, "actuated": {}}, workers=1)
    assert get_mean(results, "actuated", "remaining") == 0
    assert get_mean(results, "actuated", "crossings") == get_mean(results, "actuated", "arrived")
    assert get_mean(results, "actuated", "delay") < get_mean(results, "fixed", "delay") / 2


@pytest.mark.slow
def test_sumo_engine_same_store_as_queue_model_reuses_nothing(write_config):
    arguments = {"scenario": write_config(), "controllers": {"clock": Clock()}, "out": "store"}
    linksim.run(**arguments, overrides={"run.engine": "python"})
    delay = get_mean(linksim.run(**arguments), "clock", "delay")
    assert delay == pytest.approx(np.mean(list_sumo_delays()), rel=1e-3)


@pytest.mark.slow
def test_sumo_engine_configured_outputs_are_not_written(write_config):
    detector = '<inductionLoop id="d" lane="w_0" pos="5" period="60" file="loop.xml"/>'
    Path("a.add.xml").write_text(f"<additional>{detector}</additional>")
    options = '<additional-files value="a.add.xml"/><summary-output value="summary.xml"/>'
    scenario = write_config(options)
    Path("loop.xml").write_text("earlier results")
    results = linksim.run(scenario, {"clock": Clock()})
    assert Path("loop.xml").read_text() == "earlier results"
    assert not Path("summary.xml").exists()
    assert "not passed to SUMO: summary-output" in " ".join(results.notes)


@pytest.mark.slow
def test_sumo_engine_unsorted_routes_simulates_every_vehicle(write_config):
    trips = [f'<trip id="{time}" depart="{time}" from="w" to="e"/>' for time in (300, 5, 100)]
    scenario = write_config(routes=f"<routes>{''.join(trips)}</routes>")
    assert get_mean(linksim.run(scenario, {"clock": Clock()}), "clock", "arrived") == 3


@pytest.mark.slow
def test_sumo_engine_after_failures_releases_libsumo(write_config):
    class Failing(Controller):
        def decide(self, roads, junction):
            return 7

    with pytest.raises(linksim.PluginError, match="a phase, an integer from 0 to 1"):
        linksim.run(write_config(), {"failing": Failing()}, workers=1)
    scenario = write_config(routes=ROUTES.replace('sigma="0"', 'accel="fast"'))
    with pytest.raises(linksim.InputError, match=r"SUMO failed: .*accel"):
        linksim.run(scenario, {"clock": Clock()}, workers=1)
    assert not import_libsumo().simulation.isLoaded()


@pytest.mark.slow
def test_sumo_engine_with_open_simulation_raises_error_and_leaves_it_open(write_config):
    scenario = write_config()
    libsumo = import_libsumo()
    libsumo.start(["sumo", "-c", "a.sumocfg", "--xml-validation", "never"])
    try:
        with pytest.raises(linksim.InputError, match="one simulation in a process"):
            linksim.run(scenario, {"clock": Clock()}, workers=1)
        assert libsumo.simulation.isLoaded()
    finally:
        libsumo.close()


@pytest.mark.slow
def test_tuned_plan_exported_halves_delay_in_sumo_program(write_config):
    controllers = {"fixed": {"greens": "tuned", "sumo_runs": 24, "max_cycle": 70}}
    linksim.save(write_config(), "fixed", "plan.add.xml", controllers=controllers)
    assert np.mean(list_sumo_delays("-a", "plan.add.xml")) < np.mean(list_sumo_delays()) / 2
    durations = [
        int(step.get("duration")) for step in ElementTree.parse("plan.add.xml").iter("phase")
    ]
    assert durations[1:3] == durations[4:] == [3, 1]
    assert min(durations[0], durations[3]) >= 7
    assert sum(durations) <= 70


@pytest.mark.slow
@pytest.mark.parametrize("sumo_run_count", [0, 15])
def test_tuned_plan_min_green_above_own_greens_is_enforced(write_config, sumo_run_count):
    [note] = linksim.save(
        write_config(),
        "fixed",
        "plan.add.xml",
        controllers={"fixed": {"greens": "tuned", "sumo_runs": sumo_run_count}},
        overrides={"traffic.min_green": 150},
    )
    steps = ElementTree.parse("plan.add.xml").iter("phase")
    assert [step.get("duration") for step in steps if "G" in step.get("state")] == ["150", "150"]
    assert note.endswith("which has a green below min_green")


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        (create_grid_scenario(), r"run\.engine: 'sumo' needs a network from \[traffic\.sumo\]"),
        (create_three_class_scenario(), r"run\.engine: 'sumo' is not an engine of LinkModel"),
    ],
)
def test_sumo_engine_without_sumo_network_raises_error(scenario, message):
    with pytest.raises(linksim.InputError, match=message):
        linksim.run(scenario, overrides={"run.engine": "sumo"})


def test_transition_states_skipped_phase_has_longest_yellow_then_red():
    def create_phase(*steps):
        green, *transition = (SignalStep(0, state, seconds, None, None) for state, seconds in steps)
        return SignalPhase(green, tuple(transition))

    phases = (
        create_phase(("GGsr", 20), ("yGsr", 3)),
        create_phase(("rGsr", 20), ("rysr", 4), ("rrrr", 2)),
        create_phase(("grrG", 20), ("grry", 3)),
    )
    assert list_transition_states(SignalProgram(phases, 0), 0, 2) == [("Gyrr", 4), ("Grrr", 2)]
