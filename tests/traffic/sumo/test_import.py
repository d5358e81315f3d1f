"""The SUMO import on a small hand-written network, without the `sumo` program."""

import pytest
from sumo_support import write_scenario
from support import get_mean

import linksim

SHARED_LANE_ROUTES = """
    <trip id="turns" depart="60" from="in" to="left"/>
    <vehicle id="behind" depart="62"><route edges="in out"/></vehicle>"""
MIXED_ROUTES = """
    <vType id="bus" vClass="bus"/>
    <route id="r" edges="far in out"/>
    <routeDistribution id="d">
        <route refId="r" probability="3"/><route edges="cross left" probability="1"/>
    </routeDistribution>
    <vehicle id="v" route="r" depart="0:00:10" type="bus"><stop lane="in_0"/></vehicle>
    <flow id="a" route="d" begin="0" end="3600" number="400"/>
    <flow id="b" from="street" to="left" via="in" begin="0" end="3600" period="60"/>
    <interval begin="0" end="1800"><flow id="c" route="r" vehsPerHour="50"/></interval>
    <flow id="e" from="cross" to="left" begin="0" end="3600" period="exp(0.05)"/>
    <person id="p" depart="0"/>"""
BURST_ROUTES = '<flow id="f" from="in" to="out" begin="0" end="1" number="100"/>'
PYTHON_ENGINE = {"run.engine": "python", "run.replications": 2}
MANY_REPLICATIONS = {"run.replications": 100}


def test_fixed_plan_shared_lane_matches_hand_calculation():
    scenario = write_scenario(SHARED_LANE_ROUTES, begin=0, end=200)
    results = linksim.run(scenario, overrides=PYTHON_ENGINE)
    # In each minute, straight on is green from 4 to 24 s, and left from 28 to 38 s. The vehicles
    # reach the line at 70 and 72 s. The first leaves at 88 s, and the second only at 124 s.
    assert get_mean(results, "fixed", "delay") == (18 + 52) / 2
    assert get_mean(results, "fixed", "remaining") == 0


def test_actuated_shared_lane_matches_hand_calculation():
    scenario = write_scenario(SHARED_LANE_ROUTES, begin=0, end=200)
    results = linksim.run(scenario, {"actuated": {}}, overrides=PYTHON_ENGINE)
    assert get_mean(results, "actuated", "delay") == (6 + 14) / 2


def test_flows_mixed_routes_count_every_element():
    network = linksim.load(write_scenario(MIXED_ROUTES)).model.system
    assert dict(zip(network.lane_names, network.flows, strict=True)) == pytest.approx(
        {"far_0": 326, "street_0": 60, "in_0": 386, "cross_0": 280, "out_0": 326, "left_0": 340}
    )


@pytest.mark.slow
@pytest.mark.parametrize(("load", "expected_count", "tolerance"), [(1, 666, 4), (1.5, 999, 6)])
def test_arrivals_mixed_routes_scale_with_load(load, expected_count, tolerance):
    overrides = MANY_REPLICATIONS | {"traffic.load": load}
    results = linksim.run(write_scenario(MIXED_ROUTES), overrides=overrides)
    assert get_mean(results, "fixed", "arrived") == pytest.approx(expected_count, abs=tolerance)


def test_notes_mixed_routes_list_ignored_elements():
    controllers = {"fixed": {}, "webster": {}, "max-pressure": {}}
    results = linksim.run(write_scenario(MIXED_ROUTES), controllers, overrides=PYTHON_ENGINE)
    assert "1 <person>, 1 <stop>" in results.notes[0]


@pytest.mark.slow
def test_look_ahead_mixed_routes_has_less_delay_than_fixed_plan():
    controllers = {"fixed": {}, "actuated": {}, "look-ahead": {}}
    results = linksim.run(write_scenario(MIXED_ROUTES), controllers, overrides=MANY_REPLICATIONS)
    assert get_mean(results, "look-ahead", "delay") < get_mean(results, "fixed", "delay")


@pytest.mark.slow
def test_plot_imported_network_has_delay_map():
    assert "Delay by lane" in linksim.run(write_scenario(MIXED_ROUTES)).plot()


@pytest.mark.parametrize(
    ("routes", "message"),
    [
        (
            '<trip id="t" depart="0" from="in" to="nowhere"/>',
            "a.rou.xml: trip 't': the network has no edge",
        ),
        (
            '<trip id="t" depart="0" from="cross" to="out"/>',
            "trip 't': no road leads from 'cross' to 'out'",
        ),
        ('<trip id="t" depart="triggered" from="in" to="out"/>', "depart must be a number"),
        ('<trip id="t" depart="0" fromTaz="1" toTaz="2"/>', "run duarouter"),
        ('<vehicle id="v" depart="0" route="r"/>', "no route 'r' before it"),
        (
            '<vehicle id="v" depart="0"><route edges="cross out"/></vehicle>',
            "no lane of edge 'cross' ever",
        ),
        ('<flow id="f" from="in" to="out" number="1e9"/>', "over 10,000,000"),
        ('<trip id="t" depart="0" from="out" to="out"/>', "no route passes a traffic signal"),
        ("", "no vehicle departs"),
        ("<trip", "a.rou.xml: cannot be read as XML"),
    ],
)
def test_run_invalid_routes_raises_error_with_reason(routes, message):
    with pytest.raises(linksim.InputError, match=message):
        linksim.run(write_scenario(routes))


def test_run_without_end_drains_network():
    results = linksim.run(write_scenario(BURST_ROUTES), overrides=PYTHON_ENGINE)
    assert get_mean(results, "fixed", "remaining") == 0
    # Ten vehicles leave in each minute.
    assert get_mean(results, "fixed", "delay") == pytest.approx(280, abs=20)


def test_load_min_green_setting_applies_to_imported_signals():
    scenario = linksim.load(write_scenario(BURST_ROUTES), {"traffic.min_green": 30})
    assert scenario.model.system.min_green_slots.tolist() == [15]


def test_run_lost_time_setting_raises_error():
    with pytest.raises(linksim.InputError, match="lost_time: comes from the files"):
        linksim.run(write_scenario(BURST_ROUTES), overrides={"traffic.lost_time": 8})


def test_run_warmup_beyond_departures_raises_error_with_key():
    with pytest.raises(linksim.InputError, match=r"(?<!run\.)run\.warmup: leaves no vehicle"):
        linksim.run(write_scenario(BURST_ROUTES), overrides={"run.warmup": 60})
