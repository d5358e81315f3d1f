"""The values in the network's charts, on replays that can be computed by inspection."""

import io

import numpy as np
import pandas as pd
import pytest

import linksim

EDGES = pd.DataFrame({"source": ["$a$", "b"], "target": ["b", "c"], "capacity": [4, 2]})
# The last row has size 0, and only extends the replay to 10 time units.
PAIR_TRACE = "arrival,holding,source,target,size\n0,10,$a$,c,1\n0,5,$a$,b,2\n2,2,c,b,1\n10,0,b,c,0"
PAIR_COLUMNS = {"source": "source", "target": "target", "size": "size"}


def draw_replay(text, columns, **network):
    """Return the figures of a replay of `text`, after they have passed through a results store."""
    trace = {"file": pd.read_csv(io.StringIO(text)), "arrival": "arrival", "holding": "holding"}
    run = {"engine": "python", "ceilings": False, "resamples": 0}
    linksim.run({"network": network | {"trace": trace | columns}, "run": run}, out="results.db")
    return linksim.open_results("results.db").plot()


def get_curve(figure):
    """Return the x and y of the controller's curve in `figure`, which must show the capacity."""
    curve, capacity = figure.axes[0].lines
    assert list(capacity.get_ydata()) == [1, 1]
    return curve.get_xydata().T


def get_bar_lengths(figure):
    return [bar.get_width() for bar in figure.axes[0].patches]


@pytest.mark.parametrize(("duplex", "expected"), [(True, [0.5, 0, 0.5, 0.1]), (False, [0.5, 0.6])])
def test_topology_chart_colors_links_by_utilization(duplex, expected):
    figures = draw_replay(PAIR_TRACE, PAIR_COLUMNS, topology={"file": EDGES, "duplex": duplex})
    panel = figures["Utilization by link"].axes[0]
    assert [text.get_text() for text in panel.texts] == ["$a$", "b", "c"]
    assert panel.collections[-1].get_array().tolist() == expected
    assert panel.collections[-1].get_clim() == (0, 1)


def test_spectrum_chart_shows_occupied_fraction_of_each_slot():
    figures = draw_replay(PAIR_TRACE, PAIR_COLUMNS, topology={"file": EDGES}, spectrum={})
    fractions = figures["Spectrum in use under first-fit"].axes[0].collections[0].get_array()
    assert fractions.tolist() == [
        [1, 0.5, 0.5, 0],
        [0, 0, 0, 0],
        [1, 0, None, None],
        [0.2, 0, None, None],
    ]


def test_resource_chart_many_resources_shows_busiest_bars():
    resources = {f"r{index}": 40 - index for index in range(35)}
    classes = {"all requests": {"routes": [list(resources)]}}
    text = "arrival,holding,class\n0,10,all requests\n10,0,all requests"
    figures = draw_replay(text, {"class": "class"}, resources=resources, classes=classes)
    expected = [1 / capacity for capacity in range(6, 36)]
    assert get_bar_lengths(figures["Utilization by resource"]) == pytest.approx(expected, abs=1e-4)


def test_node_charts_show_dimensions_and_nodes():
    machines = pd.DataFrame({"host": ["x", "y"], "cpu": [4, 4], "gpu": [0, 2]})
    nodes = {"file": machines, "name": "host", "capacity": {"cpu": "cpu", "gpu": "gpu"}}
    text = "arrival,holding,cpu,gpu\n0,10,2,0\n5,5,1,2\n10,0,0,0"
    figures = draw_replay(text, {"size": {"cpu": "cpu", "gpu": "gpu"}}, nodes=nodes)
    assert get_bar_lengths(figures["Utilization by dimension"]) == [2.5 / 8, 0.5]
    fractions = figures["Utilization by node under first-fit"].axes[0].collections[0].get_array()
    assert fractions.tolist() == [[0.5, 0.125], [None, 0.5]]


def test_booking_charts_count_cancelled_booking_until_cancellation():
    # Each of 10 periods has one booking from 5 ahead, and one from 3 to 1 ahead.
    rows = [f"{start},1,{start - 5},\n{start},1,{start - 3},{start - 1}" for start in range(10, 21)]
    text = "\n".join(["arrival,holding,booked,cancelled", *rows])
    columns = {"booking": "booked", "cancellation": "cancelled"}
    figures = draw_replay(text, columns, capacity=4, period=1)
    x, y = get_curve(figures["Bookings building up"])
    assert np.interp([-5.5, -4, -2, -0.5], x, y).tolist() == [0, 0.25, 0.5, 0.25]
    assert set(get_curve(figures["Bookings by period"])[1]) == {0.25}


def test_horizon_chart_rises_to_capacity():
    probabilities = pd.DataFrame({"fare": [1.0] * 20})
    network = {"capacity": 10, "arrival_probabilities": probabilities, "classes": {"fare": {}}}
    run = {"engine": "python", "ceilings": False, "replications": 2}
    x, y = get_curve(linksim.run({"network": network, "run": run}).plot()["Bookings building up"])
    assert np.interp([5, 15], x, y) == pytest.approx([0.5, 1], abs=0.11)
    assert y[-1] == 1
