import tomllib

import numpy as np
import pandas as pd
import pytest
from network_support import create_network_scenario, create_triangle_table
from network_trace_support import create_replay
from support import get_mean, run_cli, write_file

import linksim
from linksim.network.fitting.demand import summarize_rows

SHORT_RUN = {"run.requests": 300, "run.replications": 2, "run.engine": "python"}


def get_statistic(fit, metric):
    return tuple(fit.summary.set_index(["metric", "group"]).loc[(metric, "all"), ["log", "model"]])


def assert_matches_log(fit):
    assert not [note for note in fit.notes if "does not match" in note]


def create_jobs(row_count=3000):
    rng = np.random.default_rng(0)
    cpu = rng.choice([1, 2, 8], row_count)
    return pd.DataFrame(
        {
            "arrival": rng.exponential(1, row_count).cumsum(),
            "holding": rng.exponential(3, row_count) * cpu,
            "cpu": cpu,
            "memory": (cpu * rng.uniform(2, 4, row_count)).round(2),
        }
    )


def test_summarized_rows_keep_means_correlation_and_count():
    rng = np.random.default_rng(0)
    rows = rng.lognormal(0, 1, (5000, 1)) * rng.lognormal(0, 0.5, (5000, 3))
    values, weights = summarize_rows(rows)
    summary = np.repeat(values, weights, axis=0)
    assert len(values) <= 200
    assert len(summary) == len(rows)
    assert summary.mean(axis=0) == pytest.approx(rows.mean(axis=0), rel=0.03)
    assert np.corrcoef(summary.T) == pytest.approx(np.corrcoef(rows.T), abs=0.05)


@pytest.mark.slow
def test_sizes_by_dimension_keep_correlation_and_give_nodes_and_classes():
    fit = linksim.fit(create_jobs(), model="network", size={"cpu": "cpu", "memory": "memory"})
    table = fit.scenario["network"]
    assert list(table["classes"]) == ["cpu 1", "cpu 2", "cpu 8"]
    assert table["classes"]["cpu 8"]["mean_holding"] == pytest.approx(24, rel=0.1)
    assert table["nodes"]["capacity"]["cpu"] == 8
    assert fit.scenario["tune"]["minimize"] == "network.nodes.count"
    expected = create_jobs()[["cpu", "memory"]].corr().iloc[0, 1]
    correlations = get_statistic(fit, "correlation of cpu and memory")
    assert correlations == pytest.approx((expected, expected), abs=0.01)
    assert_matches_log(fit)


@pytest.mark.slow
def test_written_fit_of_pairs_runs_from_other_directory(tmp_path):
    write_file(tmp_path / "edges.csv", "source,target\nA,B\nB,C\nA,C\n")
    log = create_jobs()[["arrival", "holding"]].assign(source="A", target=list("BBC") * 1000)
    log.to_csv("calls.csv", index=False)
    (tmp_path / "output").mkdir()
    topology = 'network.topology={ file = "edges.csv", capacity = 6 }'
    files = ["--write", "output/fitted.toml", "--replay", "output/replay.toml"]
    result = run_cli("fit", "calls.csv", "--model", "network", "--set", topology, *files)
    assert result.exit_code == 0, result
    table = tomllib.loads((tmp_path / "output/fitted.toml").read_text())["network"]
    assert table["classes"]["requests"]["demands"] == [["A", "B", 2000], ["A", "C", 1000]]
    for name in ("fitted", "replay"):
        overrides = SHORT_RUN | {"run.ceilings": False}
        results = linksim.run(f"output/{name}.toml", overrides=overrides, only=["first-fit"])
        assert get_mean(results, "first-fit", "offered") == 300


@pytest.mark.slow
def test_hotel_log_gives_rate_stays_lead_times_and_cancellations():
    rng = np.random.default_rng(0)
    arrival = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 200, 4000), "D")
    booked = arrival - pd.to_timedelta(rng.exponential(30, 4000).round(), "D")
    cancelled = booked + ((arrival - booked) * rng.random(4000)).round("D")
    log = pd.DataFrame(
        {
            "check in": arrival,
            "check out": arrival + pd.to_timedelta(np.tile([0, 1, 2, 2, 7], 800), "D"),
            "booking date": booked,
            "cancellation date": cancelled.where(np.arange(4000) // 5 % 4 == 0),
        }
    )
    fit = linksim.fit(log, model="network", time_unit="d")
    table = fit.scenario["network"]
    stays = table["classes"]["requests"]
    assert table["period"] == "1 d"
    assert stays["arrival_rate"] == 16
    assert stays["holding"] == {
        "law": "empirical",
        "values": [1, 2, 7],
        "weights": [800, 1600, 800],
    }
    assert stays["cancellation"] == 0.25
    assert get_statistic(fit, "mean lead time") == pytest.approx((30, 30), rel=0.05)
    assert_matches_log(fit)


def test_short_bookings_without_period_raise_input_error():
    starts = pd.date_range("2024-01-01", periods=50, freq="3h")
    log = pd.DataFrame({"start": starts, "minutes": 30, "booking": starts.normalize()})
    with pytest.raises(linksim.InputError, match=r"network\.period: is required"):
        linksim.fit(log, model="network")


def fit_own_events(table, **resources):
    scenario = create_network_scenario(table, requests=4000, replications=1, ceilings=False)
    linksim.run(scenario, events="events.csv")
    return linksim.fit({"network": resources | {"trace": {"file": "events.csv"}}})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "size"),
    [
        ({"capacity": 4, "mean_timeout": 3, "time_unit": "min"}, 1),
        ({"capacity": 9, "period": 1, "time_unit": "d"}, 1),
        ({"nodes": {"count": 2, "capacity": {"cpu": 4, "gpu": 1}}}, {"cpu": 1, "gpu": 0.5}),
    ],
)
def test_events_file_gives_back_its_class(settings, size):
    job = {"arrival_rate": 3, "holding": 2, "size": size, "reward": 5}
    if "period" in settings:
        job |= {"lead_time": {"law": "empirical", "values": [0, 4]}, "cancellation": 0.3}
    fit = fit_own_events(settings | {"classes": {"job": job}}, **settings)
    fitted = fit.scenario["network"]["classes"]["job"]
    assert fitted["arrival_rate"] == pytest.approx(3, rel=0.05)
    assert (fitted["holding"], fitted["size"], fitted["reward"]) == (2, size, 5)
    if "period" in settings:
        assert fitted["lead_time"]["values"] == [0, 4]
        assert fitted["cancellation"] == pytest.approx(0.3, abs=0.03)
    assert_matches_log(fit)


@pytest.mark.slow
def test_fit_of_explicit_routes_keeps_them():
    table = create_triangle_table()
    classes = {name: {"routes": keys["routes"]} for name, keys in table["classes"].items()}
    fit = fit_own_events(table, resources=table["resources"], classes=classes)
    fitted = fit.scenario["network"]["classes"]
    assert {name: {"routes": keys["routes"]} for name, keys in fitted.items()} == classes
    assert get_statistic(fit, "blocking at load 1") == pytest.approx((0.3, 0.3), abs=0.03)


@pytest.mark.slow
def test_timeout_column_gives_distribution():
    log = create_jobs()[["arrival", "holding"]]
    log["timeout"] = np.random.default_rng(1).exponential(5, len(log))
    fit = linksim.fit(create_replay(log, {"capacity": 10, "queue": "backfill"}))
    timeout = fit.scenario["network"]["classes"]["requests"]["timeout"]
    assert timeout == {"law": "exponential", "mean": pytest.approx(5, rel=0.05)}
    results = linksim.run(fit.scenario, overrides=SHORT_RUN)
    assert get_mean(results, "first-fit", "abandoned") > 0
