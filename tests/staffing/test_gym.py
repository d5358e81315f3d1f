"""A service desk as a Gymnasium environment."""

import numpy as np
import pandas as pd
import pytest
from gym_support import (
    assert_metrics_match_run,
    assert_reference_matches_run,
    run_episode,
    sum_rewards,
)

import linksim
from linksim.api.run import RunSettings
from linksim.gym import AgentController, make_env

PLAN = {"night": [0, 1], "day": [1, 2], "evening": [1, 1]}
IDLE = 4


def load_scenario(controller="edf", **overrides):
    controllers = {"rule": {"use": controller, "plan": PLAN}}
    settings = {"run.duration": 48, "run.warmup": 0, "controllers": controllers}
    return linksim.load("staffing/tiny", settings | overrides)


@pytest.mark.parametrize("controller", ["edf", "fifo", "prio-pull"])
def test_episode_following_controller_gives_its_metrics(controller):
    steps = assert_reference_matches_run(load_scenario(controller), "rule")
    assert max(step.mask.sum() for step in steps) == IDLE + 1


def test_episode_with_abandonment_gives_metrics_of_controller():
    steps = assert_reference_matches_run(load_scenario(**{"staffing.mean_timeout": 1}), "rule")
    assert steps[-1].info["metrics"]["abandonment"]["all"] > 0


@pytest.mark.parametrize(("sla", "column"), [("resolution", "resolved"), ("wait", "first_served")])
def test_rewards_count_resolved_tickets_that_met_sla(sla, column):
    scenario = load_scenario(**{"staffing.sla_on": sla})
    overrides = {"run.replications": 1, "run.engine": "python"}
    linksim.run(scenario, overrides=overrides, events="events.csv")
    tickets = pd.read_csv("events.csv").dropna(subset="resolved")
    is_on_time = tickets[column] - tickets["time"] <= tickets["class"].map(
        {"urgent": 1.5, "normal": 4}
    )
    assert 0 < is_on_time.sum() < len(tickets)
    assert sum_rewards(run_episode(make_env(scenario, reference="rule"))) == is_on_time.sum()


def select_oldest_ticket(observation, action_masks):
    """Return the action of `fifo`, from the ages relative to the SLAs in `observation`."""
    relative_ages = observation[8:12].astype(float)
    ages = relative_ages / (1 - relative_ages) * [1.5, 1.5, 4, 4]
    return max(range(IDLE), key=lambda queue: (action_masks[queue], ages[queue]))


def test_agent_controller_reading_ages_gives_metrics_of_fifo():
    scenario = load_scenario("fifo")
    metrics = run_episode(make_env(scenario, reference="rule"))[-1].info["metrics"]
    controllers = {"agent": {"use": AgentController(select_oldest_ticket), "plan": PLAN}}
    assert_metrics_match_run(metrics, scenario, "agent", controllers)


def test_step_masked_action_leaves_worker_idle():
    env = make_env(load_scenario(), overrides={"run.duration": 8})
    steps = run_episode(
        env, lambda observation, mask, info: mask.argmin() if not mask.all() else IDLE
    )
    assert steps[-1].info["metrics"]["utilization"]["all"] == 0


def create_log_scenario(table, trace_settings=(), **settings):
    trace = {"file": table, "arrival": "at", "holding": "work", **dict(trace_settings)}
    staffing = {"within": 20, "target": 0.8, "shifts": {"always": {}}, "plan": {"always": [1]}}
    return {"staffing": staffing | {"trace": trace} | settings, "controllers": {"edf": {}}}


def create_log(row_count=120):
    rng = np.random.default_rng(1)
    arrivals = 100 + rng.exponential(10, row_count).cumsum()
    return pd.DataFrame({"at": arrivals, "work": rng.exponential(7, row_count)})


def test_episode_log_replication_gives_metrics_of_controller():
    assert_reference_matches_run(create_log_scenario(create_log()), "edf")


@pytest.mark.parametrize(
    "run_settings", [{}, {"run.requests": 20}, {"run.duration": 200, "run.warmup": 50}]
)
def test_episode_log_depends_on_seed_and_excludes_holdout(run_settings):
    table = create_log()
    # A ticket outside the training range would block the only worker.
    table.loc[~table["at"].between(300, 1000), "work"] = 500
    scenario = create_log_scenario(table, {"from": 300, "until": 1000})
    env = make_env(scenario, overrides=run_settings, reference="edf")
    episodes = [run_episode(env, seed=seed) for seed in (0, *range(6))]
    waits = [steps[-1].info["metrics"]["wait"]["all"] for steps in episodes]
    assert waits[0] == waits[1]
    assert len(set(waits)) == 6
    assert max(waits) < 100
    infos = [env.reset(seed=seed)[1] for seed in range(6)]
    assert all(300 <= info["time"] - info["elapsed"] <= info["time"] < 1000 for info in infos)
    assert (len({info["time"] for info in infos}) > 1) == bool(run_settings)


def test_sample_segment_permutes_work_only_within_classes():
    table = create_log().assign(kind=["a", "b", "b"] * 40)
    workload = linksim.load(create_log_scenario(table, {"class": "kind"})).model.workload
    plan = workload.resolve_plan(RunSettings())
    tickets = workload.sample_segment(plan, np.random.default_rng(0)).tickets
    original = workload.tickets
    np.testing.assert_array_equal(tickets.arrival, original.arrival)
    np.testing.assert_array_equal(tickets.class_index, original.class_index)
    assert tickets.work.tolist() != original.work.tolist()
    assert set(zip(tickets.class_index, tickets.work, strict=True)) == set(
        zip(original.class_index, original.work, strict=True)
    )


def test_rewards_interrupted_ticket_with_tied_arrival_counts_once():
    # The first ticket starts twice within its SLA, and the second starts after its deadline.
    table = pd.DataFrame(
        {"at": ["2024-01-01 11:50"] * 2 + ["2024-01-01 18:00"], "work": [40, 1, 1]}
    )
    shifts = {"am": {"start": "00:00", "hours": 12}, "pm": {"start": "12:00", "hours": 12}}
    settings = {"shifts": shifts, "plan": {"am": [1], "pm": [1]}, "sla_on": "wait"}
    scenario = create_log_scenario(
        table, {"holding_unit": "min"}, time_unit="min", overtime=False, **settings
    )
    steps = run_episode(make_env(scenario, reference="edf"))
    assert len(steps) == 4
    assert steps[-1].info["metrics"]["attainment"]["all"] == pytest.approx(2 / 3)
    assert sum_rewards(steps) == 2


def test_episode_log_segment_keeps_logged_staff():
    table = create_log().assign(staff=[0] * 60 + [3] * 60)
    scenario = create_log_scenario(table, {"staff": "staff"}, plan="log")
    env = make_env(scenario, requests=30, reference="edf")
    first_staffed_time = table["at"][60]
    assert all(env.reset(seed=seed)[1]["time"] >= first_staffed_time for seed in range(10))
