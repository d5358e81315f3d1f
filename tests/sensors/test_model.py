import numpy as np
import pandas as pd
import pytest
from sensors_support import TINY_RING, create_scenario, get_headline_means
from support import get_mean

import linksim
from linksim.sensors import Controller

# Sensors awake, detection and cost.
REFERENCE_MEANS = {
    "line": {
        "always-on": (41, 1, 4.1),
        "periodic": (10.25, 0.25, 1.775),
        "fcr": (12.60, 0.982, 1.278),
        "qmdp": (12.60, 0.982, 1.278),
        **dict.fromkeys(("qsa", "qsa-a", "pruning"), (11.40, 0.491, 1.649)),
        **dict.fromkeys(("tqsa", "tqsa-a"), (12.57, 0.489, 1.769)),
    },
    "grid": {
        "always-on": (121, 1, 12.1),
        "periodic": (30.25, 0.25, 3.775),
        "fcr": (32.62, 0.618, 3.644),
        "qmdp": (33.00, 0.664, 3.636),
        **dict.fromkeys(("qsa", "qsa-a", "pruning"), (31.44, 0.349, 3.795)),
        **dict.fromkeys(("tqsa", "tqsa-a"), (35.29, 0.375, 4.154)),
    },
}
TOLERANCES = (0.06, 0.012, 0.01)


def approximate_means(expected):
    pairs = zip(expected, TOLERANCES, strict=True)
    return [pytest.approx(value, abs=tolerance) for value, tolerance in pairs]


@pytest.fixture(scope="module")
def trade_off_results():
    sweep = {"sweep": {"sensors.energy_price": [0.01, 0.03, 0.05, 0.2]}}
    return linksim.run("sensors/trade-off", only=["qmdp", "fcr"], overrides=sweep, workers=1)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "expected_bound"), [("line", 1.279587), ("grid", 3.605063)])
def test_run_shipped_network_gives_reference_values(name, expected_bound):
    results = linksim.run(f"sensors/{name}", only=list(REFERENCE_MEANS[name]), workers=1)
    for controller, expected in REFERENCE_MEANS[name].items():
        assert get_headline_means(results, controller) == approximate_means(expected), controller
    bound = get_mean(results, "qmdp", "cost_ceiling")
    assert bound == pytest.approx(expected_bound, abs=2e-6)
    assert get_mean(results, "qmdp", "cost") < 1.015 * bound
    assert get_mean(results, "periodic", "max_duty_cycle") == 0.25


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected"), [("line", (11.48, 0.481, 1.667)), ("grid", (36.25, 0.47, 4.155))]
)
def test_run_ratio_features_give_reference_values(name, expected):
    controllers = {controller: {"features": "ratio"} for controller in ("qsa", "tqsa-a")}
    results = linksim.run(f"sensors/{name}", controllers, only=[], workers=1)
    for controller in controllers:
        assert get_headline_means(results, controller) == approximate_means(expected)


@pytest.mark.slow
def test_sweep_energy_price_gives_reference_trade_off(trade_off_results):
    totals = trade_off_results.summary.query("group == 'all'")
    means = totals.groupby(["controller", "metric"])["mean"].agg(list)
    assert means["fcr", "cost_ceiling"] == pytest.approx([0.3905, 1.153, 1.8887, 6.7599], abs=1e-4)
    assert means["qmdp", "awake"] == pytest.approx([38.9, 37.4, 36.4, 30.4], abs=0.12)
    assert means["qmdp", "detection"] == pytest.approx([0.999, 0.972, 0.93, 0.317], abs=0.012)
    assert means["fcr", "awake"] == pytest.approx([37.6, 35.1, 33.5, 30.4], abs=0.12)
    assert means["fcr", "detection"] == pytest.approx([0.974, 0.851, 0.716, 0.312], abs=0.012)


@pytest.mark.slow
def test_plot_sweep_shows_minimum_awake_and_duty_cycle_map(trade_off_results):
    charts = trade_off_results.plot()
    assert charts["detection against awake"].axes[0].lines[-1].get_xdata()[0] == 30.25
    duty_map = next(chart for title, chart in charts.items() if title.startswith("Duty cycles"))
    assert duty_map.axes[0].images[0].get_array().shape == (11, 11)


@pytest.mark.slow
def test_check_built_in_controller_has_no_errors():
    assert linksim.check(create_scenario(TINY_RING, "qmdp")) == {"qmdp": []}


def test_run_with_warmup_records_measured_steps_only():
    run = {"requests": 8, "warmup": 5, "replications": 1, "engine": "python"}
    linksim.run(create_scenario({"line": 3}, "periodic", **run), events="steps.csv")
    steps = pd.read_csv("steps.csv")
    assert steps["time"].tolist() == list(range(5, 13))


def test_state_hides_undetected_object_and_is_read_only():
    steps = []

    class Inspector(Controller):
        def decide(self, sensors, sensor):
            assert sensors.seen == -1 or sensors.timers[sensors.seen] == 0
            assert sensors.belief.sum() == pytest.approx(1)
            assert not sensors.belief.flags.writeable
            steps.append(sensors.step)
            return sensor % 4

    scenario = create_scenario({"line": 9}, requests=50, warmup=0, replications=1)
    linksim.run(scenario, {"inspector": Inspector})
    assert np.unique(steps).tolist() == list(range(50))


def test_decide_sleep_above_longest_raises():
    class Oversleeper(Controller):
        def decide(self, sensors, sensor):
            return sensor % 4 if sensors.step < 50 else 4

    with pytest.raises(linksim.PluginError, match="from 0 to 3, but returned 4"):
        linksim.run(create_scenario({"line": 9}), {"oversleeper": Oversleeper})
