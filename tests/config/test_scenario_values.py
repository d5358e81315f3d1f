"""Valid scenario values give the right results. Invalid ones give an error with their key."""

import copy
import functools
import math
import re
import tomllib

import pytest
from fuzz_support import SHORT_RUN, capture_outcome, get_metric_names
from hypothesis import given, settings
from hypothesis import strategies as st
from support import create_market_scenario, get_mean

import linksim
from linksim.config.overrides import flatten_table
from linksim.runtime.scenario_files import find_bundled_scenarios

INVALID_VALUES = st.sampled_from(
    [
        None,
        -1,
        0,
        1,
        2.5,
        1e-40,
        1e40,
        float("nan"),
        True,
        "",
        "all",
        "3 h",
        [],
        [0],
        [[1]],
        [-1, "a"],
        {},
        {"a": 1},
        {"law": "gamma"},
    ]
)
# By bundled scenario, the valid paths that it does not set.
EXTRA_PATHS = {
    "link/three-classes": ["load", "classes.class1.holding", "classes.class1.bursts", "profile"],
    "traffic/corridor": [
        "slot",
        "storage",
        "profile",
        "lanes.r1c1-west.flow",
        "junctions.r1c1.greens",
    ],
    "staffing/tiny": ["load", "plan", "skills.junior.work", "shifts.day.days"],
    "sensors/ring": ["grid", "matrix", "transitions", "names", "start", "miss_cost"],
    "procurement/markov": [
        "bonus_weight",
        "suppliers.s1.report",
        "suppliers.s2.start",
        "audit.prices",
    ],
}


@functools.cache
def load_bundled_scenario(name):
    """Return the scenario `name` with a short run, and the paths of its model's values."""
    table = tomllib.loads(find_bundled_scenarios(name)[name].read_text(encoding="utf-8"))
    model = name.partition("/")[0]
    paths = [
        *flatten_table({model: table[model]}, lambda _: False),
        *(f"{model}.{path}" for path in EXTRA_PATHS[name]),
    ]
    return {model: table[model], "run": SHORT_RUN | {"warmup": 0}}, paths


@functools.cache
def run_bundled_scenario(name):
    table, _ = load_bundled_scenario(name)
    return linksim.run(table)


@pytest.mark.slow
@pytest.mark.parametrize("name", EXTRA_PATHS)
@settings(max_examples=60)
@given(data=st.data())
def test_scenario_with_any_values_runs_or_error_names_key(name, data):
    table, paths = load_bundled_scenario(name)
    model = name.partition("/")[0]
    expected_metrics = get_metric_names(run_bundled_scenario(name))
    changes = data.draw(
        st.dictionaries(st.sampled_from(paths), INVALID_VALUES, min_size=1, max_size=2)
    )
    results, error = capture_outcome(linksim.run, table, overrides=copy.deepcopy(changes))
    if error:
        assert error.file == "scenario"
        assert error.key.partition(".")[0] in (model, "run"), error
    else:
        assert expected_metrics & get_metric_names(results)


@pytest.mark.parametrize("name", EXTRA_PATHS)
@given(data=st.data())
def test_scenario_with_nan_error_names_that_key(name, data):
    table, paths = load_bundled_scenario(name)
    path = data.draw(st.sampled_from(paths))
    with pytest.raises(linksim.InputError, match=re.escape(path)):
        linksim.run(table, overrides={path: math.nan})


@given(st.integers(1, 30), st.floats(0.1, 20), st.floats(0.1, 5))
def test_link_with_valid_values_has_erlang_b_blocking(capacity, arrival_rate, mean_holding):
    classes = {"a": {"arrival_rate": arrival_rate, "mean_holding": mean_holding}}
    results = linksim.solve({"link": {"capacity": capacity, "classes": classes}})
    load = arrival_rate * mean_holding
    terms = [load**count / math.factorial(count) for count in range(capacity + 1)]
    expected = pytest.approx(terms[-1] / sum(terms), abs=1e-8)
    assert get_mean(results, "always-accept", "blocking") == expected


@pytest.mark.slow
@given(st.lists(st.tuples(st.integers(1, 9), st.integers(1, 20)), min_size=1, max_size=5))
def test_market_with_valid_values_pays_for_cheapest_units(bids):
    unit_prices = sorted(price for price, capacity in bids for _ in range(capacity))
    demand = math.ceil(len(unit_prices) / 2)
    results = linksim.run(
        create_market_scenario(bids, demand, "pay-as-bid") | {"run": SHORT_RUN | {"requests": 1}}
    )
    assert get_mean(results, "pay-as-bid", "payment") == pytest.approx(sum(unit_prices[:demand]))


def create_overloaded_link(request_count):
    classes = {"a": {"arrival_rate": 1e9, "mean_holding": 1}}
    run = {"warmup": 0, "replications": 2, "requests": request_count}
    return {"link": {"capacity": 1e12, "classes": classes}, "run": run}


def test_run_with_more_concurrent_calls_than_memory_is_rejected():
    with pytest.raises(linksim.InputError, match=r"run.requests: .* calls in progress at once"):
        linksim.run(create_overloaded_link(10**9))


@pytest.mark.slow
def test_short_run_with_huge_offered_load_has_no_blocking():
    assert get_mean(linksim.run(create_overloaded_link(1000)), "always-accept", "blocking") == 0


def test_warmup_as_duration_in_discrete_time_model_is_rejected():
    with pytest.raises(linksim.InputError, match=r"run.warmup: must be a number"):
        linksim.run({"sensors": {"line": 3}, "run": {"warmup": "7 d"}})
