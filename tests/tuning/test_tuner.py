"""`linksim.tune` on the link. tests/staffing covers the search from a model's strategy."""

import pytest
from support import (
    create_link_scenario,
    create_three_class_scenario,
    get_mean,
    get_record,
    with_short_run,
)

import linksim

LIMIT_PATH = "controllers.threshold.limits.c1"


def create_sizing_scenario(blocking_limit="<= 0.02", **tune_settings):
    """Return a scenario that minimises the capacity for 10 erlangs."""
    scenario = with_short_run(create_link_scenario(1, [1], [10], [1], [1]), requests=20_000)
    del scenario["link"]["capacity"]
    default_settings = {
        "minimize": "link.capacity",
        "vary": {"link.capacity": [1, 60]},
        "require": {"blocking": blocking_limit},
    }
    return scenario | {"tune": default_settings | tune_settings}


@pytest.mark.parametrize(
    "method",
    ["auto", "local", "spsa", "spsa-hadamard", pytest.param("optuna", marks=pytest.mark.slow)],
)
@pytest.mark.parametrize("exact", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_tune_any_method_finds_erlang_b_capacity(method, exact):
    results = linksim.tune(create_sizing_scenario(method=method, exact=exact, iterations=30))
    assert results.met
    assert results.values == {"link.capacity": 17}
    assert results.engines == {"always-accept": "exact" if exact else "compiled"}
    assert get_record(results, "always-accept", "blocking")["high"] <= 0.02


@pytest.mark.parametrize(
    ("exact", "expected_capacity"), [(True, 17), pytest.param(False, 18, marks=pytest.mark.slow)]
)
def test_tune_limit_inside_confidence_interval_is_not_met(exact, expected_capacity):
    # With a capacity of 17 the blocking is 1.29489%.
    results = linksim.tune(create_sizing_scenario("<= 1.295%", exact=exact))
    assert results.values == {"link.capacity": expected_capacity}


@pytest.mark.slow
def test_tune_reported_metric_equals_run_at_tuned_values():
    scenario = with_short_run(create_three_class_scenario(), requests=20_000)
    scenario["controllers"] = {"threshold": {}}
    settings = {"maximize": "reward_rate", "vary": {LIMIT_PATH: [3, 11]}, "exact": False}
    results = linksim.tune(scenario | {"tune": settings})
    assert results.values[LIMIT_PATH] in (3, 4)
    rerun = linksim.run(scenario, overrides=results.values)
    expected = get_mean(rerun, "threshold", "reward_rate")
    assert get_mean(results, "threshold", "reward_rate") == expected


def test_tune_continuous_path_with_sweep_is_tuned_at_each_point():
    blocking = 0.12166106
    scenario = create_link_scenario(1, [1], [1], [1], [1])
    scenario["sweep"] = {"link.capacity": [1, 10]}
    scenario["tune"] = {
        "maximize": "link.load",
        "vary": {"link.load": [0.1, 20.0]},
        "require": {"blocking": f"<= {blocking}"},
    }
    loads = linksim.tune(scenario).summary.groupby("link.capacity")["link.load"].first()
    assert loads.tolist() == pytest.approx([blocking / (1 - blocking), 8], rel=0.002)


def test_tune_exact_controller_beside_unsolvable_one_stays_exact():
    controllers = {"always-accept": {}, "td0": {"keep_learning": True}}
    results = linksim.tune(create_sizing_scenario("<= 1.295%"), controllers)
    assert results.met
    assert results.values == {"link.capacity": 17}
    assert "td0 cannot be solved quickly" in results.notes[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"minimize": "blockng"}, "tune.minimize: unknown metric 'blockng'; did you mean"),
        ({"require": {"blocking.c9": "<= 1"}}, "tune.require: unknown metric"),
        ({"require": {"blocking": 0.01}}, "must be a limit such as"),
        ({"vary": {"link.capacity": [9, 1]}}, "lower end first"),
        ({"vary": {"link.capacity": 9}}, r"must be \[lowest, highest\]"),
        ({"maximize": "reward_rate"}, "not both"),
        ({"controller": "mine"}, "unknown controller 'mine'"),
    ],
)
def test_tune_invalid_settings_raise_input_error(settings, message):
    with pytest.raises(linksim.InputError, match=message):
        linksim.tune(create_sizing_scenario(**settings))
