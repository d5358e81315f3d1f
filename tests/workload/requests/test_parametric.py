"""Parametric demand other than Poisson and exponential, against closed forms."""

import math

import numpy as np
import pandas as pd
import pytest
from request_support import (
    HOURLY_FACTORS,
    assert_estimates,
    compute_erlang_b,
    create_one_class_scenario,
)
from scipy import stats
from support import get_mean, write_file

import linksim

DISTRIBUTIONS = [
    ({"law": "lognormal", "mean": 2, "sigma": 0.8}, stats.lognorm(0.8, 0, 2 * math.exp(-0.32))),
    ({"law": "lognormal", "mean": 2, "cv": 1}, stats.lognorm(math.log(2) ** 0.5, 0, 2**0.5)),
    ({"law": "gamma", "mean": 2, "cv": 0.5}, stats.gamma(4, 0, 0.5)),
    ({"law": "gamma", "mean": 2, "shape": 0.5}, stats.gamma(0.5, 0, 4)),
    ({"law": "weibull", "mean": 2, "cv": 5**0.5}, stats.weibull_min(0.5, 0, 1)),
    ({"law": "Pareto", "mean": 2, "cv": 3**-0.5}, stats.pareto(3, 0, 4 / 3)),
    ({"law": "uniform", "low": 1, "high": 3}, stats.uniform(1, 2)),
]
HOLDING_DISTRIBUTIONS = ["deterministic", {"law": "pareto", "shape": 2.5}]
# The rates of the transitions between 0 to 5 calls in progress, at a holding rate of 1.
DEPARTURE_RATES = np.diag(np.arange(1.0, 6), -1)


def simulate_requests(scenario, **run):
    """Return the events of one replication of `scenario` with the settings `run`."""
    run = {"replications": 1, "engine": "python"} | run
    linksim.run(scenario | {"run": run}, events="events.parquet")
    return pd.read_parquet("events.parquet")


def compute_chain_blocking(transition_rates, lost_rates, offered_rates):
    """Return the blocking of a Markov chain from its rates of lost and offered requests."""
    state_count = len(transition_rates)
    generator = transition_rates - np.diag(transition_rates.sum(axis=1))
    equations = np.vstack((generator.T, np.ones(state_count)))
    probabilities = np.linalg.lstsq(equations, np.eye(state_count + 1)[-1])[0]
    return probabilities @ lost_rates / (probabilities @ offered_rates)


@pytest.mark.parametrize(
    ("setting", "expected"), DISTRIBUTIONS, ids=[setting["law"] for setting, _ in DISTRIBUTIONS]
)
def test_distribution_for_gaps_holding_size_and_reward_matches_scipy(setting, expected):
    keys = dict.fromkeys(("gaps", "holding", "size", "reward"), setting)
    scenario = create_one_class_scenario(arrival_rate=None, mean_holding=None, **keys)
    scenario["link"]["classes"]["b"] = {"arrival_rate": 1, "mean_holding": 3}
    rows = simulate_requests(scenario, requests=30_000).query("`class` == 'a'")
    for values in (np.diff(rows.time), rows.departure - rows.time, rows["size"], rows.reward):
        assert stats.kstest(values, expected.cdf).pvalue > 1e-4


@pytest.mark.slow
def test_empirical_distribution_from_list_or_file_gives_same_sizes(tmp_path):
    write_file(tmp_path / "sizes.csv", "Kind;Size\nx;0,5\nx;2\nx;2\nx;2\ny;9")
    from_list = {"law": "empirical", "values": [2, 0.5], "weights": [3, 1]}
    from_file = {"law": "empirical", "file": "sizes.csv", "column": "size", "where": "kind == 'x'"}
    list_sizes = simulate_requests(create_one_class_scenario(size=from_list))["size"]
    file_sizes = simulate_requests(create_one_class_scenario(size=from_file))["size"]
    assert list_sizes.equals(file_sizes)
    fractions = list_sizes.value_counts(normalize=True).to_dict()
    assert fractions == pytest.approx({2: 0.75, 0.5: 0.25}, abs=0.005)


@pytest.mark.slow
@pytest.mark.parametrize("holding", HOLDING_DISTRIBUTIONS)
def test_always_accept_any_holding_distribution_has_erlang_blocking(holding):
    results = linksim.run(create_one_class_scenario(holding=holding))
    assert_estimates(results, "blocking", compute_erlang_b(4, 5))


@pytest.mark.parametrize("holding", HOLDING_DISTRIBUTIONS)
def test_solve_non_exponential_holding_solves_only_always_accept(holding):
    controllers = {"always-accept": {}, "threshold": {"limits": {"a": 3}}}
    results = linksim.solve(create_one_class_scenario(holding=holding), controllers)
    assert get_mean(results, "always-accept", "blocking") == pytest.approx(compute_erlang_b(4, 5))
    assert get_mean(results, "threshold", "blocking") is None
    assert "holding times that are not exponential" in results.notes[0]


@pytest.mark.parametrize("holding", HOLDING_DISTRIBUTIONS)
def test_solve_non_exponential_holding_has_no_discounted_reward(holding):
    results = linksim.solve(create_one_class_scenario(link={"discount_rate": 0.1}, holding=holding))
    assert get_mean(results, "always-accept", "discounted_reward") is None


@pytest.mark.parametrize(
    "keys",
    [
        {"gaps": "deterministic"},
        {"batch": 2},
        {"bursts": {"factors": [0, 2], "mean_durations": [1, 1]}},
        {"profile": {"step": 1, "factors": [1, 2]}},
        {"size": {"law": "uniform", "low": 1, "high": 2}},
    ],
    ids=lambda keys: next(iter(keys)),
)
def test_solve_non_markov_demand_gives_note_and_no_value(keys):
    results = linksim.solve(create_one_class_scenario(**keys))
    assert get_mean(results, "always-accept", "blocking") is None
    assert "no exact answer" in results.notes[0]


@pytest.mark.slow
def test_blocking_deterministic_gaps_matches_takacs_formula():
    terms = np.cumprod([1, *(np.expm1(np.arange(1, 6) / 4))])
    expected = 1 / (terms @ [math.comb(5, index) for index in range(6)])
    results = linksim.run(create_one_class_scenario(gaps="deterministic"))
    assert_estimates(results, "blocking", expected)


@pytest.mark.slow
@pytest.mark.parametrize("rate", [10, 3, 7])
def test_blocking_holding_of_three_gaps_on_capacity_three_is_zero(rate):
    keys = {"gaps": "deterministic", "holding": "deterministic", "mean_holding": 3 / rate}
    results = linksim.run(create_one_class_scenario(3, arrival_rate=rate, **keys))
    assert get_mean(results, "always-accept", "blocking") == 0


@pytest.mark.slow
def test_blocking_with_bursts_matches_markov_chain():
    rates = np.array([1, 12])
    is_full = np.eye(6)[5]
    transition_rates = np.kron(np.diag(rates), np.eye(6, k=1)) + np.kron(np.eye(2), DEPARTURE_RATES)
    transition_rates += np.kron([[0, 1 / 6], [1 / 2, 0]], np.eye(6))
    expected = compute_chain_blocking(transition_rates, np.kron(rates, is_full), rates.repeat(6))
    scenario = create_one_class_scenario(bursts={"factors": [0.25, 3], "mean_durations": [6, 2]})
    assert_estimates(linksim.run(scenario), "blocking", expected)


@pytest.mark.slow
def test_blocking_with_batches_matches_markov_chain():
    transition_rates = DEPARTURE_RATES + 1.5 * np.eye(6)[np.minimum(np.arange(6) + 3, 5)]
    lost_rates = 1.5 * np.array([0, 0, 0, 1, 2, 3])
    expected = compute_chain_blocking(transition_rates, lost_rates, np.full(6, 4.5))
    scenario = create_one_class_scenario(arrival_rate=1.5, batch=3)
    assert_estimates(linksim.run(scenario), "blocking", expected)


@pytest.mark.slow
def test_profile_change_of_rate_applies_immediately():
    profile = {"step": "1 h", "factors": [0.0015, 0.005]}
    run = {"warmup": 60, "duration": 60, "replications": 3000}
    scenario = create_one_class_scenario(
        link={"time_unit": "min"}, run=run, arrival_rate=None, profile=profile
    )
    assert_estimates(linksim.run(scenario), "offered", 0.3)


def run_with_profile(profile):
    run = {"requests": 2000, "replications": 2, "engine": "python"}
    return linksim.run(create_one_class_scenario(5, {"time_unit": "h"}, run, profile=profile))


def write_profile_table(path, skipped_row_count=0):
    """Write weekly rates to `path`, and return the `profile` setting that reads them."""
    day_factors = {"Sunday": 0.5, "mon": 1, "Tue": 1, "Wed": 2, "Thu": 1, "Fri": 1, "Sat": 0}
    lines = [
        f"{day},{hour}:00,{factor * HOURLY_FACTORS[hour]}"
        for hour in range(24)
        for day, factor in day_factors.items()
    ]
    write_file(path, "\n".join(["Day,Hour,Rate", *lines[skipped_row_count:]]))
    return {"file": path.name, "weekday": "day", "hour": "hour", "column": "rate"}


def test_profile_from_table_equals_inline_profile(tmp_path):
    from_table = run_with_profile(write_profile_table(tmp_path / "rates.csv"))
    inline = run_with_profile({"hourly": HOURLY_FACTORS, "weekdays": [1, 1, 2, 1, 1, 0, 0.5]})
    pd.testing.assert_frame_equal(from_table.summary, inline.summary)
    assert get_mean(from_table, "always-accept", "offered_by_window", "Sat 09:00") == 0


def test_profile_table_missing_hour_raises(tmp_path):
    profile = write_profile_table(tmp_path / "rates.csv", skipped_row_count=1)
    with pytest.raises(linksim.InputError, match="0 rows for Sun 00:00"):
        run_with_profile(profile)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"holding": "lognormel"}, "holding: unknown law 'lognormel'; did you mean 'lognormal'"),
        ({"holding": "gamma"}, "holding: the gamma distribution needs either cv or shape"),
        ({"holding": {"law": "pareto", "shape": 1}}, "holding.shape: must be above 1"),
        ({"holding": {"law": "gamma", "cv": 1, "mean": 2}}, "holding: sets a mean"),
        (
            {"size": {"law": "uniform", "mean": 2}},
            "size.mean: the uniform distribution takes low, high",
        ),
        ({"size": {"law": "empirical", "values": [1, -1]}}, "size.values: must be one or more"),
        ({"batch": 2.5}, "batch: must give integers"),
        ({"arrival_rate": [1, 2]}, "arrival_rate: must be one number; rates that vary go under"),
        ({"profile": HOURLY_FACTORS}, "profile: needs the model to have a time_unit"),
        ({"profile": [1, 2]}, "profile: must be 7, 24 or 168 numbers"),
        ({"profile": {"step": 1, "factors": [0]}}, "profile: must hold non-negative numbers"),
        ({"bursts": {"factors": [1, 2], "mean_durations": [1]}}, "bursts.mean_durations: must"),
    ],
)
def test_load_invalid_demand_raises_with_key(keys, message):
    with pytest.raises(linksim.InputError, match=f"link.classes.a.{message}"):
        linksim.load(create_one_class_scenario(**keys))
