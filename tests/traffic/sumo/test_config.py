"""SUMO configurations, additional files, and the settings of imported junctions."""

from pathlib import Path

import pytest
from sumo_support import write_scenario
from support import get_mean, run_cli, write_file

import linksim

ROUTES = """<trip id="early" depart="10" from="cross" to="left"/>
    <trip id="turns" depart="60" from="in" to="left"/>
    <trip id="late" depart="500" from="in" to="out"/>"""
PROGRAM = """<tlLogic id="J" type="static" programID="peak" offset="7">
    <phase duration="30" state="GGr" minDur="12"/><phase duration="3" state="yyr"/>
    <phase duration="15" state="rrG"/><phase duration="3" state="rry"/></tlLogic>"""
INPUTS = '<net-file value="../a.net.xml"/><route-files value="../a.rou.xml"/>'
PYTHON_ENGINE = {"run.engine": "python", "run.replications": 2}


def write_config(options="", additional=None, **settings):
    """Return a scenario with `settings`, whose configuration has `options` and `additional`."""
    write_scenario(ROUTES)
    if additional is not None:
        write_file(Path("runs/my plan.add.xml"), f"<additional>{additional}</additional>")
        options += '<additional-files value="my%20plan.add.xml"/>'
    text = f"<configuration><input>{INPUTS}</input>{options}</configuration>"
    write_file(Path("runs/a.sumocfg"), text)
    return {"traffic": {"sumo": {"config": "runs/a.sumocfg", **settings}}}


@pytest.mark.parametrize(
    ("options", "settings", "expected_count"),
    [
        ("", {}, 3),
        ('<end value="-1"/>', {}, 3),
        ('<time><begin value="0:00:30"/><end value="400"/></time>', {}, 1),
        ('<b v="30"/><e v="400"/>', {"end": 600}, 2),
        ('<scale value="2"/>', {}, 6),
    ],
)
def test_config_options_select_departures(options, settings, expected_count):
    results = linksim.run(write_config(options, **settings), overrides=PYTHON_ENGINE)
    assert get_mean(results, "fixed", "arrived") == expected_count


def test_config_additional_file_replaces_program_and_adds_vehicles():
    additional = PROGRAM + '<trip id="extra" depart="20" from="in" to="out"/>'
    model = linksim.load(write_config(additional=additional)).model
    assert model.system.plan_greens.tolist() == [[30, 15]]
    assert model.system.plan_offsets.tolist() == [7]
    assert model.system.min_greens.tolist() == [[12, 6]]
    assert len(model.workload.demand.fixed_times) == 4


def test_additional_key_program_without_phases_shifts_active_program():
    offset = '<tlLogic id="J" programID="peak" offset="20"/>'
    write_file(Path("offsets.xml"), f"<additional>{offset}</additional>")
    overrides = {"traffic.sumo.additional": "offsets.xml"}
    network = linksim.load(write_config(additional=PROGRAM), overrides).model.system
    assert network.plan_greens.tolist() == [[30, 15]]
    assert network.plan_offsets.tolist() == [20]


def test_run_additional_file_edited_reads_new_program():
    linksim.load(write_config(additional=PROGRAM))
    scenario = write_config(additional=PROGRAM.replace('"30"', '"130"'))
    assert linksim.load(scenario).model.system.plan_greens.tolist() == [[130, 15]]


@pytest.mark.parametrize(
    ("options", "additional", "message"),
    [
        ('<route-files value="no.xml"/>', None, "a.sumocfg: route-files: there is no file"),
        ('<net-file value="../a.net.xml,../a.rou.xml"/>', None, "must name one net-file, got 2"),
        ('<begin value="soon"/>', None, "a.sumocfg: begin must be a number from 0, got 'soon'"),
        ('<load-state value="s.xml"/>', None, "a.sumocfg: load-state: is not supported"),
        ("<begin", None, "a.sumocfg: cannot be read as XML"),
        ("", PROGRAM.replace('"J"', '"K"'), "tlLogic 'K': the network has no signal"),
        ("", PROGRAM.replace("peak", "0"), "programID='0' exists already"),
        ("", PROGRAM.replace("GGr", "G"), "plan.add.xml: tlLogic 'J': phase 0: state='G'"),
        ("", '<WAUT id="w"/>', "WAUT 'w': is not supported"),
    ],
)
def test_config_invalid_raises_error_with_file_and_cause(options, additional, message):
    with pytest.raises(linksim.InputError, match=message):
        linksim.load(write_config(options, additional))


@pytest.mark.parametrize(
    ("assignment", "expected_delay"),
    [
        # The vehicle reaches the line at 70 s. Phase 0 starts at 4 s, and it needs phase 1.
        ("traffic.junctions.J.offset=4", 88 - 70),
        ("traffic.junctions.J.offset=10", 94 - 70),
        ("traffic.junctions.J.greens=[30,10,18]", 108 - 70),
        ("traffic.junctions.J.greens.2=28", 98 - 70),
        ("controllers.fixed.junction_greens.J=[30,10,18]", 108 - 70),
    ],
)
def test_junction_setting_on_command_line_matches_hand_calculation(assignment, expected_delay):
    write_config('<begin value="30"/><end value="400"/>')
    write_file(Path("s.toml"), 'traffic.sumo.config = "runs/a.sumocfg"\n[controllers.fixed]')
    arguments = ["--set", assignment, "--set", "run.engine=python", "--out", "store"]
    assert run_cli("run", "s.toml", *arguments).exit_code == 0
    assert get_mean(linksim.open_results("store"), "fixed", "delay") == expected_delay


def test_tune_imported_offset_finds_green_on_arrival():
    scenario = write_config('<begin value="30"/><end value="140"/>')
    scenario["tune"] = {"vary": {"traffic.junctions.J.offset": [0, 59]}}
    results = linksim.tune(scenario, overrides=PYTHON_ENGINE)
    assert get_mean(results, "fixed", "delay") == 0


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("K.offset", 1, "traffic.junctions: unknown junction 'K'"),
        ("J.greens", [30], r"junctions\.J\.greens: must give the seconds of each of 2 phases"),
        ("J.greens.2", 30, "must have phases from 0 to 1 as keys"),
        ("J.greens", [11, 15], "phase 0 must have at least its minimum green, 12 s, got 11"),
        ("J.lost_time", 2, r"junctions\.J\.lost_time: comes from the files"),
    ],
)
def test_junction_setting_invalid_raises_error_with_key(key, value, message):
    with pytest.raises(linksim.InputError, match=message):
        linksim.load(write_config(additional=PROGRAM), {f"traffic.junctions.{key}": value})


def test_junction_greens_changed_but_below_min_green_raises_error():
    scenario = write_scenario('<trip id="t" depart="0" from="in" to="out"/>')
    # The program's own green of phase 1 is 10 s.
    scenario["traffic"] |= {"min_green": 15, "junctions": {"J": {"greens": [30, 10, 18]}}}
    assert linksim.load(scenario).model.system.plan_greens.tolist() == [[30, 10, 18]]
    scenario["traffic"]["junctions"]["J"]["greens"] = [30, 12, 18]
    with pytest.raises(linksim.InputError, match=r"phase 1 .* minimum green, 15 s, got 12"):
        linksim.load(scenario)
