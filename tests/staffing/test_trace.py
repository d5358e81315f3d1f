"""Replays of a log of tickets."""

import attrs
import numpy as np
import pandas as pd
import pytest
from support import get_mean, get_record

import linksim
from linksim.staffing import Controller

PYTHON_RUN = {"engine": "python"}
ENGINES = ["python", pytest.param("compiled", marks=pytest.mark.slow)]
UNKNOWN_PRIORITIES = ["gold", "silver", "bronze"]


def create_priority_log(priorities, engine="python", **settings):
    """Return a log in which the customers C, B and A have `priorities`, and B and A must wait."""
    table = pd.DataFrame({"at": [0, 1, 2], "work": 5, "who": ["C", "B", "A"], "tier": priorities})
    columns = {"arrival": "at", "holding": "work", "customer": "who", "priority": "tier"}
    staffing = {
        "within": 30,
        "target": 0.8,
        "shifts": {"always": {}},
        "plan": {"always": [1]},
        "trace": {"file": table, **columns},
    }
    return {"staffing": staffing | settings, "run": {"engine": engine}}


def create_long_log(**settings):
    """Return a log that is long enough for a bootstrap, and has no tied rows."""
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"at": rng.exponential(10, 500).cumsum(), "work": rng.exponential(7, 500)})
    staffing = {
        "within": 20,
        "target": 0.8,
        "shifts": {"always": {}},
        "plan": {"always": [1]},
        "trace": {"file": table, "arrival": "at", "holding": "work"},
    }
    return {"staffing": staffing | settings, "run": PYTHON_RUN}


@linksim.compiled
@attrs.define
class AgingPriority(Controller):
    def rank(self, desk, skill, ticket):
        return ticket.arrival + 10 * ticket.priority


@attrs.define
class TopPriorityFirst(Controller):
    uses_priority = True

    def rank(self, desk, skill, ticket):
        return 0 if ticket.priority == 1 else 1


def test_replay_shifts_follow_wall_clock_across_daylight_saving():
    opened = ["2024-03-30 15:30", "2024-03-30 15:40", "2024-03-31 08:00", "2024-03-31 09:00"]
    log = pd.DataFrame(
        {"opened": opened, "work": [60, 20, 10, 5], "firm": list("AABB"), "level": [1, 2, 1, 1]}
    )
    columns = {"arrival": "opened", "holding": "work", "customer": "firm", "priority": "level"}
    staffing = {
        "within": 45,
        "target": 0.5,
        "shifts": {"day": {"start": "08:00", "hours": 8}},
        "plan": {"day": [1]},
        "trace": {"file": log, **columns, "time_zone": "Europe/Zurich"},
    }
    results = linksim.run({"staffing": staffing, "run": PYTHON_RUN}, {"fifo": {}})
    # The night is an hour short. The first ticket is resolved at 08:30, and the second at 08:50.
    assert get_mean(results, "fifo", "wait", "A 2") == 20 + 15 * 60 + 30
    assert get_mean(results, "fifo", "wait", "B 1") == 50 / 2
    assert get_mean(results, "fifo", "attainment") == 1 / 4


@pytest.mark.parametrize("metric", ["wage", "headcount", "overload"])
def test_replay_deterministic_metric_has_zero_width_interval(metric):
    record = get_record(linksim.run(create_long_log()), "edf", metric)
    assert record["low"] == pytest.approx(record["mean"], abs=1e-12)
    assert record["high"] == pytest.approx(record["mean"], abs=1e-12)


def test_replay_thesis_objective_has_bootstrap_interval():
    results = linksim.run(create_long_log(objective="thesis"))
    thesis = get_record(results, "edf", "thesis")
    idle_fraction = 1 - get_mean(results, "edf", "utilization")
    distance = abs(get_mean(results, "edf", "attainment") - 0.8)
    assert thesis["mean"] == pytest.approx((idle_fraction + distance) / 2)
    assert thesis["low"] < thesis["high"]


def test_thesis_weights_scale_each_term():
    weights = {"utilization": 2, "attainment": 3}
    results = linksim.run(create_long_log(objective="thesis", thesis_weights=weights))
    idle_fraction = 1 - get_mean(results, "edf", "utilization")
    distance = abs(get_mean(results, "edf", "attainment") - 0.8)
    assert get_mean(results, "edf", "thesis") == pytest.approx(2 * idle_fraction + 3 * distance)


def test_replay_controller_with_training_raises():
    with pytest.raises(linksim.InputError, match="cannot train on the log"):
        linksim.run(create_long_log(), {"edf": {"train_requests": 100}})


@pytest.mark.parametrize("priorities", [["P1", "P2", "P10"], ["High", "medium", "Low"]])
def test_priorities_numbers_or_standard_words_rank_classes(priorities):
    system = linksim.load(create_priority_log(priorities)).model.system
    customers = [system.class_names[index][0] for index in system.priorities.argsort()]
    assert customers == ["C", "B", "A"]


def test_priorities_one_unknown_word_ranks_classes_equally():
    system = linksim.load(create_priority_log(["gold"] * 3)).model.system
    assert system.priorities.tolist() == [1, 1, 1]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("controller", ["prio-pull", AgingPriority])
def test_priorities_unknown_order_stop_only_controller_that_ranks_by_them(controller, engine):
    scenario = create_priority_log(UNKNOWN_PRIORITIES, engine)
    with pytest.raises(linksim.PluginError, match=r"classes\.NAME\.priority") as raised:
        linksim.run(scenario, {"fifo": {}, "ranked": controller})
    assert raised.value.controller == "ranked"
    for word in UNKNOWN_PRIORITIES:
        assert repr(word) in str(raised.value)
    assert get_mean(raised.value.results, "fifo", "wait") == (0 + 4 + 8) / 3


def test_priorities_unknown_order_stop_controller_with_uses_priority():
    with pytest.raises(linksim.PluginError, match="no known order"):
        linksim.run(create_priority_log(UNKNOWN_PRIORITIES), {"ranked": TopPriorityFirst})


def test_priorities_unknown_order_with_class_settings_run_without_note():
    classes = {"A bronze": {"priority": 1}, "B silver": {"priority": 2}, "C gold": {"priority": 3}}
    scenario = create_priority_log(UNKNOWN_PRIORITIES, classes=classes)
    results = linksim.run(scenario, {"prio-pull": {}})
    assert get_mean(results, "prio-pull", "wait", "A bronze") == 3
    assert not any("priorit" in note for note in results.notes)
