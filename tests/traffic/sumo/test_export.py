"""Fixed plans as SUMO programs, without the `sumo` program."""

from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sumo_support import PROGRAM, write_scenario
from support import create_grid_scenario

import linksim

ROUTES = """<flow id="a" from="in" to="out" begin="0" end="600" number="40"/>
    <flow id="b" from="cross" to="left" begin="0" end="600" number="40"/>"""
ACTUATED_PROGRAM = """<tlLogic id="J" type="actuated" programID="a&amp;b" offset="0:00:07">
    <param key="max-gap" value="2"/>
    <phase duration="30" state="GGr" minDur="12" maxDur="50" name="&lt;main&gt;"/>
    <phase duration="3.5" state="yyr"/>
    <phase duration="15" state="rrG"/><phase duration="3" state="rry" next="0"/></tlLogic>"""


def write_actuated_scenario():
    Path("own.add.xml").write_text(f"<additional>{ACTUATED_PROGRAM}</additional>")
    return write_scenario(ROUTES, additional="own.add.xml")


def export_program(scenario, file="plan.add.xml", **settings):
    """Return the `<tlLogic>` that `fixed` with `settings` exports to `file` for `scenario`."""
    linksim.save(scenario, "fixed", file, controllers={"fixed": settings})
    [program] = ElementTree.parse(file).getroot()
    return program


def test_export_own_actuated_plan_changes_only_program_id():
    program = export_program(write_actuated_scenario())
    expected = ElementTree.fromstring(ACTUATED_PROGRAM)
    assert program.attrib == expected.attrib | {"programID": "linksim"}
    assert [(child.tag, child.attrib) for child in program] == [
        (child.tag, child.attrib) for child in expected
    ]


def test_export_changed_greens_is_static_with_own_yellows_and_limits():
    program = export_program(write_actuated_scenario(), greens=[21, 9])
    assert program.attrib == {"id": "J", "type": "static", "programID": "linksim", "offset": "7"}
    assert [step.attrib for step in program] == [
        {"duration": "21", "state": "GGr", "minDur": "12", "maxDur": "50", "name": "<main>"},
        {"duration": "3.5", "state": "yyr"},
        {"duration": "9", "state": "rrG"},
        {"duration": "3", "state": "rry"},
    ]


@given(st.lists(st.integers(60, 900), min_size=3, max_size=3), st.integers(-2000, 2000))
def test_export_any_plan_imports_as_same_plan(green_tenths, offset_tenths):
    greens = [tenths / 10 for tenths in green_tenths]
    offset = offset_tenths / 10
    scenario = write_scenario(ROUTES)
    program = export_program(scenario, greens=greens, offsets={"J": offset})
    assert [step.get("state") for step in program] == [state for _, state in PROGRAM]
    network = linksim.load(scenario, {"traffic.sumo.additional": "plan.add.xml"}).model.system
    assert network.plan_greens[0] == pytest.approx(greens)
    cycle_count = (network.plan_offsets[0] - offset) / (sum(greens) + 12)
    assert cycle_count == pytest.approx(round(cycle_count), abs=1e-6)


def test_export_on_top_of_earlier_export_has_new_program_id():
    export_program(write_scenario(ROUTES), greens=[10, 10, 10])
    scenario = write_scenario(ROUTES, additional="plan.add.xml")
    assert export_program(scenario, "next.add.xml").get("programID") == "linksim-2"


@pytest.mark.parametrize(
    ("controller", "file", "message"),
    [
        ("actuated", "plan.add.xml", "is not a fixed plan"),
        ("webster", "plan.add.xml", "below the network's minDur, 12 s"),
        ("fixed", "own.add.xml", "is an input of this run"),
        ("fixed", "other.add.xml", "was edited or not written by linksim"),
        ("fixed", "plan.txt", r"or in \.xml for SUMO programs"),
    ],
)
def test_export_invalid_raises_error_and_changes_no_file(controller, file, message):
    scenario = write_actuated_scenario()
    Path("other.add.xml").write_text("<additional/>")
    contents = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(linksim.InputError, match=message):
        linksim.save(scenario, controller, file, controllers={controller: {}})
    assert {path: path.read_bytes() for path in Path().iterdir()} == contents


def test_export_network_not_imported_raises_error():
    with pytest.raises(linksim.InputError, match=r"must end in \.policy, or in \.csv for a table$"):
        linksim.save(create_grid_scenario(), "fixed", "plan.add.xml", controllers={"fixed": {}})
