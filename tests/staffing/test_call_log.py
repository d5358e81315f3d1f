"""Logs with waits, abandonments and agents: their fit and their replay."""

import heapq
import tomllib

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import get_mean

import linksim
from linksim.staffing.erlang import compute_erlang_a
from linksim.staffing.timeout_fitting import fit_class_timeouts, fit_timeout
from linksim.staffing.timeouts import sample_censored_timeouts
from linksim.workload.distribution_config import read_distribution

AGENT_COUNT = 4
START = pd.Timestamp("2024-03-06")
COLUMNS = {
    "arrival": "start",
    "holding": "talk_s",
    "wait": "queue",
    "abandoned": "outcome == 'HANG'",
}


def create_call_log(call_count=3000):
    """Return the log of an M/M/4+M queue in order of arrival, from the workers' next free times."""
    rng = np.random.default_rng(1)
    agents = [(0.0, f"agent {index}") for index in range(AGENT_COUNT)]
    rows = []
    for arrival in rng.exponential(60, call_count).cumsum():
        free_time, agent = agents[0]
        wait = max(0, free_time - arrival)
        timeout = rng.exponential(120)
        if timeout < wait:
            rows.append((arrival, 0, timeout, "HANG", None))
        else:
            work = rng.exponential(240)
            heapq.heapreplace(agents, (arrival + wait + work, agent))
            rows.append((arrival, work, wait, "AGENT", agent))
    log = pd.DataFrame(rows, columns=["start", "talk_s", "queue", "outcome", "server"])
    return log.assign(start=START + pd.to_timedelta(log.start, "s"), staff=AGENT_COUNT)


def create_replay(log, settings=None, **trace_keys):
    trace = {"file": log, **COLUMNS, **trace_keys}
    staffing = {"sla_on": "wait", "within": "20 s", "target": 0.8, "trace": trace}
    return {"staffing": staffing | (settings or {}), "run": {"engine": "python"}}


def create_staff_table(start="2024-03-03", count=AGENT_COUNT):
    table = pd.DataFrame({"from": pd.date_range(start, periods=300, freq="30min"), "n": count})
    return {"file": table, "start": "from", "count": "n"}


def get_comparison(results, group):
    return get_mean(results, "edf", "log_comparison", group)


def sample_censored_waits(distribution, count=60_000):
    """Return waits in whole seconds and abandonments, of which about a quarter are observed."""
    rng = np.random.default_rng(2)
    timeouts = distribution.rvs(count, random_state=rng)
    offered_waits = rng.exponential(0.4 * distribution.median(), count)
    return np.rint(np.minimum(timeouts, offered_waits)), timeouts < offered_waits


@pytest.mark.parametrize(
    ("name", "distribution"),
    [
        ("exponential", stats.expon(0, 180)),
        ("weibull", stats.weibull_min(1.6, 0, 150)),
        ("lognormal", stats.lognorm(0.9, 0, 100)),
        ("gamma", stats.gamma(3, 0, 40)),
    ],
)
def test_fit_timeout_censored_waits_recover_distribution(name, distribution):
    waits, is_abandoned = sample_censored_waits(distribution)
    setting = fit_timeout(waits, is_abandoned)
    fitted = read_distribution(setting, None)
    levels = np.array([0.9, 0.5, 0.25])
    assert setting["law"] == name
    assert waits[is_abandoned].mean() < 0.7 * distribution.mean()
    assert fitted.mean == pytest.approx(distribution.mean(), rel=0.05)
    quantiles = fitted.scale * fitted.family.invert_survival(levels)
    assert quantiles == pytest.approx(distribution.isf(levels), rel=0.05)


def test_fit_timeout_bimodal_distribution_gives_kaplan_meier_estimate():
    rng = np.random.default_rng(3)
    timeouts = np.where(rng.random(30_000) < 0.2, 10, 100) + rng.exponential(10, 30_000)
    offered_waits = rng.exponential(60, 30_000)
    setting = fit_timeout(np.minimum(timeouts, offered_waits), timeouts < offered_waits)
    assert setting["law"] == "empirical"
    assert read_distribution(setting, None).mean == pytest.approx(92, rel=0.05)


def test_fit_class_timeouts_constant_and_absent_timeouts_are_recognized():
    waits = np.tile([0, 10, 30, 45], 200)
    class_index = np.repeat([0, 1], 400)
    is_abandoned = (waits == 45) & (class_index == 0)
    assert fit_class_timeouts(waits, is_abandoned, class_index, 2) == (45, "inf")


def test_censored_timeouts_of_exponential_distribution_are_memoryless():
    distribution = read_distribution({"law": "exponential", "mean": 2}, None)
    waits = np.repeat([0.0, 3.0, 15.0], 20_000)
    residuals = sample_censored_timeouts(distribution, waits, np.random.default_rng(1)) - waits
    assert residuals.reshape(3, -1).mean(axis=1) == pytest.approx(2, rel=0.03)


@pytest.mark.parametrize("staff", ["staff", create_staff_table()])
def test_replay_staff_counts_reproduce_log(staff):
    log = create_call_log()
    results = linksim.run(create_replay(log.sample(frac=1, random_state=1), staff=staff))
    expected_values = {
        "wait": log.queue.mean() / 60,
        "abandonment": (log.outcome == "HANG").mean(),
        "attainment": ((log.outcome == "AGENT") & (log.queue <= 20)).mean(),
    }
    for name, expected in expected_values.items():
        assert get_comparison(results, f"logged {name}") == pytest.approx(expected)
        assert get_comparison(results, name) == pytest.approx(expected)
    assert get_mean(results, "edf", "wage") == pytest.approx(3 * AGENT_COUNT)


def test_replay_agent_column_recovers_staffing():
    results = linksim.run(create_replay(create_call_log(), agent="server"))
    assert get_mean(results, "edf", "headcount") == AGENT_COUNT
    for name in ("wait", "abandonment"):
        expected = get_comparison(results, f"logged {name}")
        assert get_comparison(results, name) == pytest.approx(expected, rel=0.03)


def test_replay_placeholder_on_served_rows_is_not_an_agent():
    log = create_call_log().fillna({"server": "NO_SERVER"})
    log.loc[::30, "server"] = "NO_SERVER"
    results = linksim.run(create_replay(log, agent="server"))
    assert get_mean(results, "edf", "headcount") == AGENT_COUNT


def test_load_work_times_without_unit_raise():
    log = create_call_log(200).rename(columns={"talk_s": "ser_time"})
    with pytest.raises(linksim.InputError, match=r"trace\.holding_unit: is missing"):
        linksim.load(create_replay(log, holding="ser_time"))


@pytest.mark.parametrize(
    ("settings", "trace_keys"), [({"time_unit": "s"}, {}), ({}, {"holding_unit": "s"})]
)
def test_replay_stated_unit_applies_to_waits(settings, trace_keys):
    log = create_call_log(200).rename(columns={"talk_s": "ser_time"})
    results = linksim.run(create_replay(log, settings, holding="ser_time", **trace_keys))
    expected = log.queue.mean() / (1 if settings else 60)
    assert get_comparison(results, "logged wait") == pytest.approx(expected)


def test_replay_abandonments_with_zero_wait_add_note():
    log = create_call_log(500)
    assert not any("wait of 0" in note for note in linksim.run(create_replay(log)).notes)
    log.loc[::20, ["talk_s", "queue", "outcome"]] = (0, 0, "HANG")
    notes = linksim.run(create_replay(log)).notes
    assert any(note.startswith("25 of the") and "wait of 0" in note for note in notes)


def test_replay_fewer_workers_match_erlang_a():
    _, expected = compute_erlang_a(*np.array([4.0, 3, 2, 0]))
    settings = {"shifts": {"always": {}}, "plan": {"always": [3]}}
    results = linksim.run(create_replay(create_call_log(), settings))
    assert get_mean(results, "edf", "abandonment") == pytest.approx(expected, abs=0.025)


def test_events_of_replay_have_clock_time_and_row():
    log = create_call_log(50).sample(frac=1, random_state=1)
    log.to_csv("calls.csv", index=False)
    linksim.run(create_replay("calls.csv"), events="events.csv")
    events = pd.read_csv("events.csv", parse_dates=["clock"])
    assert events.clock.tolist() == log.start.iloc[events.row - 2].dt.floor("s").tolist()


@pytest.mark.parametrize(
    ("trace_keys", "message"),
    [
        ({"abandoned": "outcome"}, "'AGENT' is not true or false; set abandoned to a condition"),
        ({"abandoned": "queue >= 0"}, "trace.abandoned: is true of every row"),
        ({"wait": None}, "trace.wait: is missing; name the column of waits"),
        ({"agent": "server", "staff": "staff"}, "trace.staff: cannot be combined with agent"),
        ({"staff": create_staff_table("2020-01-01")}, "trace.staff: no interval of"),
        ({"staff": create_staff_table(count=-1)}, "column 'n'"),
        ({"staff": create_staff_table() | {"count": "m"}}, "trace.staff.count: .*unknown column"),
    ],
)
def test_replay_invalid_outcome_keys_raise(trace_keys, message):
    with pytest.raises(linksim.InputError, match=message):
        linksim.run(create_replay(create_call_log(200), **trace_keys))


@pytest.mark.slow
def test_fit_call_log_writes_timeout_and_replay_of_its_staffing():
    create_call_log(20_000).to_csv("calls.csv", index=False)
    fit = linksim.fit("calls.csv", model="staffing", agent="server", **COLUMNS)
    [calls] = tomllib.loads(fit.text)["staffing"]["classes"].values()
    assert calls["timeout"] == {"law": "exponential", "mean": pytest.approx(2, rel=0.05)}
    assert not any("does not match" in note for note in fit.notes)
    fit.write_replay("replay.toml")
    results = linksim.run("replay.toml")
    expected = get_comparison(results, "logged abandonment")
    assert get_mean(results, "edf", "abandonment") == pytest.approx(expected, rel=0.03)
