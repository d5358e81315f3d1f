"""The SUMO import, compared with the `sumo` program on networks from `netconvert`."""

import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import sumo
from support import get_mean

import linksim

pytestmark = pytest.mark.slow

TIMEOUT = 60
# Edges a, b, c and d run east, with a signal after b; edge loop leads back from c to b.
# Edges s and n cross at the signal, and only buses may use n. Link 0 is s to n, and 1 is b to c.
NODES = """<nodes>
    <node id="A" x="0" y="0"/><node id="B" x="300" y="0"/><node id="D" x="900" y="0"/>
    <node id="C" x="600" y="0" type="traffic_light"/><node id="E" x="1200" y="0"/>
    <node id="S" x="600" y="-300"/><node id="N" x="600" y="300"/>
</nodes>"""
EDGES = """<edges>
    <edge id="a" from="A" to="B" speed="15"/><edge id="b" from="B" to="C" speed="15"/>
    <edge id="c" from="C" to="D" speed="15"/><edge id="d" from="D" to="E" speed="15"/>
    <edge id="s" from="S" to="C" speed="15"/><edge id="n" from="C" to="N" speed="15" allow="bus"/>
    <edge id="loop" from="D" to="B" speed="15" shape="900,0 600,400 300,0"/>
</edges>"""
CONNECTIONS = (
    '<connections><connection from="s" to="n"/><connection from="b" to="c"/></connections>'
)
TYPES = """<vType id="DEFAULT_VEHTYPE" sigma="0" speedDev="0"/>
    <vType id="bus" vClass="bus" sigma="0" speedDev="0" length="5" accel="2.6" decel="4.5"/>"""
TWO_GREENS = "33 Gr, 3 yr, 33 rG, 3 ry"
EAST_FLOW = '<flow id="east" from="b" to="c" begin="0" end="3600" period="13"/>'
NORTH_FLOW = '<flow id="north" type="bus" from="s" to="n" begin="0" end="3600" period="13"/>'
ROUTE = '<route id="r" edges="a b c d"/>'


def run_tool(name, *arguments, directory=None):
    executable = Path(sumo.SUMO_HOME, "bin", name)
    command_line = [executable, "--xml-validation", "never", *map(str, arguments)]
    subprocess.run(command_line, cwd=directory, check=True, capture_output=True, timeout=TIMEOUT)


@pytest.fixture(scope="module")
def network_text(tmp_path_factory):
    directory = tmp_path_factory.mktemp("network")
    for name, text in {"nodes": NODES, "edges": EDGES, "connections": CONNECTIONS}.items():
        (directory / name).write_text(text)
    options = "-n nodes -e edges -x connections -o net.xml --no-internal-links"
    run_tool("netconvert", *options.split(), directory=directory)
    return (directory / "net.xml").read_text()


@pytest.fixture
def write_scenario(network_text):
    def write_files(routes, program=TWO_GREENS, logic='type="static" offset="0"', **settings):
        """Return a scenario; each step of `program` is a duration, a state and any attributes."""
        steps = [step.split(maxsplit=2) for step in program.split(",")]
        phases = "".join(
            f'<phase duration="{duration}" state="{state}" {"".join(rest)}/>'
            for duration, state, *rest in steps
        )
        element = f'<tlLogic id="C" programID="0" {logic}>{phases}</tlLogic>'
        text = re.sub("<tlLogic .*</tlLogic>", element, network_text, flags=re.DOTALL)
        Path("road.net.xml").write_text(text)
        Path("road.rou.xml").write_text(f"<routes>{TYPES}{routes}</routes>")
        return {
            "traffic": {"sumo": {"network": "road.net.xml", "routes": "road.rou.xml", **settings}},
            "run": {"replications": 2, "engine": "python"},
        }

    return write_files


def run_sumo(scenario, *options):
    """Return the `<tripinfo>` elements of SUMO's run of `scenario`."""
    settings = scenario["traffic"]["sumo"]
    for key in settings.keys() & {"begin", "end"}:
        options += (f"--{key}", settings[key])
    inputs = ["-n", settings["network"], "-r", settings["routes"]]
    outputs = ["--tripinfo-output", "trips.xml", "--tripinfo-output.write-unfinished"]
    run_tool("sumo", *inputs, *outputs, *options)
    return ElementTree.parse("trips.xml").findall("tripinfo")


def count_sumo_lane_visits(scenario):
    """Return the number of entries into each lane in SUMO's run of `scenario`."""
    run_sumo(scenario, "--fcd-output", "positions.xml")
    current_lanes = {}
    counts = {}
    for vehicle in ElementTree.parse("positions.xml").iter("vehicle"):
        lane = vehicle.get("lane")
        if current_lanes.get(vehicle.get("id")) != lane:
            current_lanes[vehicle.get("id")] = lane
            counts[lane] = counts.get(lane, 0) + 1
    return counts


def count_lane_visits(scenario):
    """Return the expected number of entries into each lane of `scenario`, which lasts an hour."""
    network = linksim.load(scenario).model.system
    return dict(zip(network.lane_names, network.flows, strict=True))


def format_flow(attributes):
    return f'<flow id="f" from="b" to="c" {attributes}/>'


@pytest.mark.parametrize(
    ("routes", "settings"),
    [
        (format_flow('begin="0" number="240"'), {"end": 3600}),
        (format_flow('number="24"'), {"begin": 600, "end": 1200}),
        (format_flow('begin="0" number="24"'), {"begin": 600, "end": 1200}),
        (format_flow('period="100"'), {"begin": 650, "end": 1000}),
        (format_flow('begin="begin" end="1000" period="100"'), {"begin": 650}),
        (format_flow('begin="0" period="10000"'), {"end": 100_000}),
        (format_flow('end="0:10:00" period="0:00:45"'), {}),
        (format_flow('end="3600" vehsPerHour="7"'), {}),
        (format_flow('end="3600" vehsPerHour="13"'), {}),
        (format_flow('end="3600" perHour="17"'), {}),
        (format_flow('probability="0.1" number="12"'), {}),
        (format_flow('period="exp(0.1)" number="12"'), {}),
        (format_flow('end="20" probability="1"'), {}),
        ('<interval begin="0" end="100">' + format_flow('period="30"') + "</interval>", {}),
        ('<trip id="t" depart="begin" from="b" to="c"/>', {"begin": 50}),
        ('<vType id="t" scale="1.5"/>' + format_flow('type="t" end="100" number="5"'), {}),
        ('<vType id="t" scale="0.3"/>' + format_flow('type="t" period="9" number="11"'), {}),
        (
            '<vType id="t" scale="2"/><vType id="u" refId="t"/>'
            + format_flow('type="u" end="100" period="20"'),
            {},
        ),
        (
            '<vType id="t" scale="1.4"/>'
            + "".join(f'<trip id="{i}" type="t" depart="{i}" from="b" to="c"/>' for i in range(7)),
            {},
        ),
        (
            '<vTypeDistribution id="fleet"><vType id="short" vClass="bus" probability="0.7"/>'
            '<vType id="long" refId="bus" probability="0.3"/></vTypeDistribution>'
            '<flow id="f" type="fleet" from="s" to="n" end="600" number="10"/>',
            {},
        ),
    ],
)
def test_import_departure_attributes_match_sumo_vehicle_count(write_scenario, routes, settings):
    scenario = write_scenario(routes, **settings)
    results = linksim.run(scenario, overrides={"traffic.slot": 30})
    assert get_mean(results, "fixed", "arrived") == len(run_sumo(scenario))


@pytest.mark.parametrize(
    "routes",
    [
        ROUTE + '<vehicle id="v" route="r" depart="0" departEdge="1" arrivalEdge="2"/>',
        '<flow id="f" from="a" to="d" end="60" number="3" departEdge="1" arrivalEdge="2"/>',
        '<vehicle id="v" depart="0"><route edges="b c loop" repeat="2"/></vehicle>',
        '<vehicle id="v" depart="0" reroute="true"><route edges="a b c loop b c d"/></vehicle>',
        '<trip id="t" depart="0" from="a" to="d" via="loop"/>',
        '<trip id="t" depart="0" from="a" to="d"><stop edge="loop" duration="5"/></trip>',
        '<trip id="t" depart="0"><stop edge="b" duration="5"/><stop lane="d_0" until="9"/></trip>',
    ],
)
def test_import_route_attributes_match_sumo_lane_visits(write_scenario, routes):
    scenario = write_scenario(routes, begin=0, end=3600, ignore_stops=True)
    assert count_lane_visits(scenario) == pytest.approx(count_sumo_lane_visits(scenario))


def test_import_random_depart_edge_is_uniform(write_scenario):
    routes = ROUTE + '<flow id="f" route="r" number="100" departEdge="random"/>'
    visits = count_lane_visits(write_scenario(routes, end=3600))
    assert visits == pytest.approx({"a_0": 25, "b_0": 50, "c_0": 75, "d_0": 100})


def test_import_probability_flow_has_binomial_variance(write_scenario):
    scenario = write_scenario(format_flow('end="100" probability="0.9"'), end=100)
    results = linksim.run(scenario, overrides={"run.replications": 100})
    [arrived] = [record for record in results.records() if record["metric"] == "arrived"]
    assert arrived["mean"] == pytest.approx(90, abs=1)
    # The standard deviation is 3; that of a Poisson count would be 9.5.
    assert arrived["high"] - arrived["mean"] == pytest.approx(1.98 * 3 / 10, rel=0.3)


@pytest.mark.parametrize(
    ("program", "routes"),
    [
        ("40 rG, 4 ry, 40 rr", EAST_FLOW),
        ("30 Gr, 4 yr, 30 rG, 4 ry next='0', 60 Gr, 4 yr", EAST_FLOW + NORTH_FLOW),
        ("20 rG, 4 ry, 20 rr, 20 GG, 4 yy, 20 rr", EAST_FLOW),
        ("30 Gr, 30 yG, 4 ry", EAST_FLOW),
        ("10 GG, 30 yG, 4 ry, 30 Gr", EAST_FLOW),
        ("30 Gr, 3 yr, 1 ru, 1 rG, 1 rg, 30 rG, 3 ry", EAST_FLOW + NORTH_FLOW),
    ],
)
def test_fixed_plan_delay_matches_sumo(write_scenario, program, routes):
    scenario = write_scenario(routes, program)
    trips = run_sumo(scenario)
    waiting_time = np.mean([float(trip.get("waitingTime")) for trip in trips])
    time_loss = np.mean([float(trip.get("timeLoss")) for trip in trips])
    # A point queue's delay exceeds the time at a standstill, and omits part of the acceleration.
    assert (
        0.95 * waiting_time < get_mean(linksim.run(scenario), "fixed", "delay") < 1.05 * time_loss
    )


@pytest.mark.parametrize(
    ("program", "offset", "begin"),
    [
        (TWO_GREENS, "0:00:20", 0),
        (TWO_GREENS, "-20", 25_205),
        (TWO_GREENS, "begin", 7),
        ("33 Gr, 3 yr, 6 GG, 3 yy, 0:00:33 rG, 3 ry", "0", 1),
        ("11 rr, 30 Gr, 4 yr, 21 rG, 4 ry next='1 0', 35 GG", "20", 7),
        ("30 Gr next='3', 20 rG, 4 ry next='0', 4 yr next='1'", "5", 100),
    ],
)
def test_fixed_plan_green_starts_match_sumo(write_scenario, program, offset, begin):
    logic = f'type="static" offset="{offset}"'
    scenario = write_scenario(EAST_FLOW.replace('begin="0" end="3600"', ""), program, logic)
    scenario["traffic"]["sumo"] |= {"begin": begin, "end": begin + 1800}
    event = '<timedEvent type="SaveTLSSwitchStates" source="C" dest="states.xml"/>'
    Path("states.add.xml").write_text(f"<additional>{event}</additional>")
    run_sumo(scenario, "-a", "states.add.xml")
    expected = [
        float(state.get("time"))
        for state in ElementTree.parse("states.xml").getroot()
        if "G" in state.get("state")
    ]
    linksim.run(scenario, events="events.csv", overrides={"run.replications": 1})
    events = np.genfromtxt("events.csv", delimiter=",", names=True, usecols=("time", "phase"))
    changes = np.flatnonzero(np.diff(events["phase"])) + 1
    starts = events["time"][changes] + 4  # Each yellow is rounded to two slots.
    first_time = begin + 200
    for start in starts[(starts > first_time) & (starts < begin + 1790)]:
        assert np.abs(np.subtract(expected, start)).min() <= 1
    assert abs((starts > first_time).sum() - (np.array(expected) > first_time).sum()) <= 1


@pytest.mark.parametrize(("begin", "expected_delay"), [(50, 10), (70, 0), (120, 20)])
def test_fixed_plan_begin_inside_cycle_follows_program(write_scenario, begin, expected_delay):
    # Link 1 is green from 80 to 120 s and from 160 s. The vehicle reaches it after 20 s.
    program = "20 Gr, 4 yr, 56 rr, 40 rG, 4 ry, 36 rr, 20 GG, 4 yy"
    trip = '<trip id="t" depart="begin" from="b" to="c"/>'
    results = linksim.run(write_scenario(trip, program, begin=begin))
    assert get_mean(results, "fixed", "delay") == expected_delay


ODD_YELLOWS = "33 Gr, 3 yr, 6 GG, 3 yy, 33 rG, 3 ry, 6 GG, 3 yy"


def test_import_odd_yellows_keep_program_durations(write_scenario):
    network = linksim.load(write_scenario(EAST_FLOW, ODD_YELLOWS)).model.system
    assert network.plan_greens.tolist() == [[33, 6, 33, 6]]
    assert network.lost_times.tolist() == [[3, 3, 3, 3]]


def test_fixed_plan_with_program_greens_equals_default(write_scenario):
    controllers = {"fixed": {}, "explicit": {"use": "fixed", "greens": [33, 6, 33, 6]}}
    results = linksim.run(write_scenario(EAST_FLOW + NORTH_FLOW, ODD_YELLOWS), controllers)
    assert get_mean(results, "explicit", "delay") == get_mean(results, "fixed", "delay")


@pytest.mark.parametrize("program", [ODD_YELLOWS, "33 Gr, 3 yr, 4 GG, 3 yy, 33 rG, 3 ry"])
def test_min_green_default_value_leaves_imported_plan_unchanged(write_scenario, program):
    scenario = write_scenario(EAST_FLOW + NORTH_FLOW, program)
    explicit = linksim.run(scenario, overrides={"traffic.min_green": 6})
    assert get_mean(explicit, "fixed", "delay") == get_mean(linksim.run(scenario), "fixed", "delay")


def test_engines_with_transition_steps_agree(write_scenario):
    scenario = write_scenario(EAST_FLOW + NORTH_FLOW, "10 GG, 9 yG, 3 ry, 31 Gr, 3 yr")
    compiled = linksim.run(scenario, overrides={"run.engine": "compiled"})
    assert get_mean(compiled, "fixed", "delay") == get_mean(linksim.run(scenario), "fixed", "delay")


def test_throughput_with_starved_vehicles_uses_departure_period(write_scenario):
    buses = '<flow id="north" type="bus" from="s" to="n" begin="0" end="60" number="2"/>'
    scenario = write_scenario(buses + EAST_FLOW, "33 rG, 3 ry, 33 Gr, 3 yr")
    results = linksim.run(scenario, {"fixed": {}, "max-pressure": {}})
    assert get_mean(results, "max-pressure", "remaining") == 2
    assert get_mean(results, "max-pressure", "throughput") == pytest.approx(3600 / 13, rel=0.02)
    assert get_mean(results, "max-pressure", "longest_red") <= 3600


def format_trip(attributes="", children=""):
    return f'<trip id="t" depart="0" from="a" to="d" {attributes}>{children}</trip>'


@pytest.mark.parametrize(
    ("routes", "name"),
    [
        (format_trip('departEdge="4"'), "departEdge"),
        (format_trip('departEdge="2" arrivalEdge="1"'), "arrivalEdge"),
        (format_trip('viaJunctions="D"'), "viaJunctions"),
        (format_trip('type="missing"'), "type 'missing'"),
        (format_trip() * 2, "id is defined twice"),
        (format_trip(children='<stop lane="b_0" duration="300"/>'), "duration"),
        (format_trip(children='<stop lane="b_0" until="300"/>'), "until"),
        (format_trip(children='<stop lane="b_0" triggered="person"/>'), "triggered"),
        (format_trip(children='<stop lane="b_0" jump="10"/>'), "jump"),
        (format_trip(children='<stop busStop="x" duration="20"/>'), "busStop"),
        ('<vType id="x" jmDriveAfterRedTime="9"/>' + format_trip('type="x"'), "jmDriveAfterRed"),
        (
            '<vTypeDistribution id="x"><vType id="y" scale="2"/><vType id="z"/>'
            "</vTypeDistribution>" + format_trip('type="x"'),
            "scale",
        ),
        (format_flow('end="9" probability="2"'), "probability"),
        (format_flow('end="9" period="0"'), "period"),
        (format_flow('end="9" period="1" vehsPerHour="5"'), "vehsPerHour"),
        ('<include href="other.xml"/>', "include"),
        ('<tlLogic id="C"/>', "tlLogic"),
        ('<person id="p" depart="0"><personTrip from="a" to="d" modes="car"/></person>', "modes"),
    ],
)
def test_import_unsupported_route_attribute_is_named(write_scenario, routes, name):
    with pytest.raises(linksim.InputError, match=f"road.rou.xml.*{name}"):
        linksim.load(write_scenario(routes))


@pytest.mark.parametrize(
    ("program", "program_type", "name"),
    [
        (TWO_GREENS, "NEMA", "type='NEMA'"),
        ("30 Gr next='1 2', 4 yr, 30 rG", "actuated", "next="),
        ("30 Gr next='7', 30 rG", "static", "next must be below 2"),
        ("900 Gr, 30 rG, 30 Gr next='1'", "static", "next leads to a cycle only after 900 s"),
        ("30 Gr, 1 rG", "static", "traffic.slot"),
        ("30 rr", "static", "no lane of edge 'b' ever"),
    ],
)
def test_import_unsupported_program_is_named(write_scenario, program, program_type, name):
    scenario = write_scenario(EAST_FLOW, program, f'type="{program_type}" offset="0"')
    with pytest.raises(linksim.InputError, match=name):
        linksim.load(scenario)


def test_import_omitted_attributes_do_not_block_run(write_scenario):
    routes = """
        <vType id="car" accel="2" tau="1.2" length="4" maxSpeed="30" color="red" lcStrategic="2"/>
        <busStop id="station" lane="c_0"/>
        <trip id="t" type="car" depart="0" from="a" to="d" fromTaz="1" toTaz="2" departLane="best"
              departPos="random" departSpeed="max" color="blue" line="5">
            <stop busStop="station" duration="20" until="90"/><param key="k" value="v"/>
        </trip>"""
    assert get_mean(linksim.run(write_scenario(routes)), "fixed", "crossings") == 1


def test_import_generated_grid_with_duarouter_routes_matches_sumo_count():
    options = "--grid --grid.number 3 --default-junction-type traffic_light -o grid.net.xml.gz"
    run_tool("netgenerate", *options.split(), "--sidewalks.guess", "--crossings.guess")
    flow = '<flow id="f" fromJunction="A0" toJunction="C2" begin="0" end="300" period="7"/>'
    Path("flows.xml").write_text(f"<routes>{flow}</routes>")
    options = "-n grid.net.xml.gz -r flows.xml --junction-taz -o grid.rou.xml"
    run_tool("duarouter", *options.split())
    scenario = {
        "traffic": {"sumo": {"network": "grid.net.xml.gz", "routes": "grid.rou.alt.xml"}},
        "run": {"replications": 2, "engine": "python"},
    }
    results = linksim.run(scenario, {"fixed": {}, "webster": {}})
    assert get_mean(results, "fixed", "arrived") == len(run_sumo(scenario, "--junction-taz"))
    assert get_mean(results, "fixed", "remaining") == 0
