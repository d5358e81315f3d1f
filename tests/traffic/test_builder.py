"""Networks that a scenario lists or generates as a grid."""

import pytest
from support import create_grid_scenario

import linksim

ONE_LANE_SCENARIO = {
    "traffic": {
        "junctions": {"J": {"phases": [["a"], []], "greens": [20, 20]}},
        "lanes": {"a": {"flow": 100}},
    }
}


def test_flows_grid_count_each_crossing():
    network = linksim.load(create_grid_scenario(2, 2, 300, 0)).model.system
    # There are four entries, and a vehicle crosses two junctions on average.
    assert network.flows.sum() == pytest.approx(4 * 300 * 2)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("lanes.a.turns", {"c": 0.5}, "lanes.a.turns: unknown lane 'c'"),
        ("lanes.a.turns", {"a": 1}, "lanes.a.turns: never lead to an exit"),
        ("lanes.a.turns", {"a": 1.5}, "lanes.a.turns: must be fractions"),
        ("junctions.J.phases", [["b"], []], "junctions.J.phases: unknown lane 'b'"),
        ("junctions.K.phases", [["a"]], "junctions.K.phases: lane 'a' ends at another"),
        ("junctions.J.greens", [2, 20], "greens: must be at least min_green"),
        ("lanes.a.flow", 0, "must have a flow above 0"),
        ("lanes.a.flow", 1e12, "makes the run too large"),
    ],
)
def test_run_invalid_network_raises_error_with_key(key, value, message):
    with pytest.raises(linksim.InputError, match=message):
        linksim.run(ONE_LANE_SCENARIO, overrides={f"traffic.{key}": value})
