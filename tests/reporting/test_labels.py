"""The labels of charts: those of the models, and the `[labels]` table."""

import io
import re

import pytest
from matplotlib.figure import Figure
from study_support import get_reused_count

import linksim

LABELS = {
    "metrics": {"blocking": "Loss", "blocking.c2": "Video loss"},
    "paths": {"link.load": "Traffic"},
    "controllers": {"greedy": "Optimal"},
}


def get_labels(ax):
    return [ax.get_xlabel(), ax.get_ylabel(), *(text.get_text() for text in ax.get_legend().texts)]


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("blocking", "Blocking probability"),
        ("reward_rate", "Reward rate (per h)"),
        ("reward_rate.c1", "Reward rate, c1 (per h)"),
    ],
)
def test_metric_label_by_default_has_name_and_unit(scenario, metric, expected):
    assert linksim.run(scenario).plot(metric).get_xlabel() == expected


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("link.capacity", "Capacity"),
        ("link.classes.c1.arrival_rate", "Arrival rate of c1 (per h)"),
        ("run.seed", "Seed"),
    ],
)
def test_path_label_by_default_has_name_and_unit(scenario, path, expected):
    linksim.run(scenario | {"sweep": {path: [4, 5]}}, out="store")
    assert linksim.open_results("store").plot("blocking").get_xlabel() == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "link/ev-station",
        "traffic/grid",
        "staffing/desk",
        "staffing/call-centre",
        "network/triangle",
        "network/batch-cluster",
        "network/hotel",
        "network/airline",
        "sensors/line",
        "procurement/static",
    ],
)
def test_shipped_model_has_label_for_each_metric(name):
    assert [item.name for item in linksim.load(name).model.metrics if not item.layout.label] == []


def test_labels_table_replaces_default_labels(sweep_scenario):
    results = linksim.run(sweep_scenario | {"labels": LABELS})
    assert get_labels(results.plot("blocking")) == ["Traffic", "Loss", "open", "Optimal"]
    assert results.plot("blocking.c2").get_ylabel() == "Video loss"


def test_labels_added_to_stored_study_reuse_replications_and_are_stored(sweep_scenario):
    linksim.run(sweep_scenario, out="store")
    results = linksim.run(sweep_scenario | {"labels": LABELS}, out="store")
    assert get_reused_count(results) == 12
    ax = linksim.open_results("store").plot("blocking")
    assert get_labels(ax) == ["Traffic", "Loss", "open", "Optimal"]


@pytest.mark.parametrize(
    "arguments",
    [{"only": ["open"]}, {"overrides": {"link.load": 1}}, {"overrides": {"sweep": None}}],
)
def test_labels_of_removed_controller_or_path_are_ignored(sweep_scenario, arguments):
    assert linksim.run(sweep_scenario | {"labels": LABELS}, **arguments).records()


def test_labels_with_metric_of_last_point_are_valid(scenario):
    scenario["sweep"] = {"link.discount_rate": [0, 0.1]}
    assert linksim.load(scenario | {"labels": {"metrics": {"discounted_reward": "Value"}}})


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"metric": {}}, "labels: unknown table 'metric'; did you mean 'metrics'?"),
        ({"metrics": {"blockng": "x"}}, "labels.metrics: unknown metric 'blockng'; did you mean"),
        ({"paths": {"link.lod": "x"}}, "labels.paths: unknown swept path 'link.lod'; did you mean"),
        ({"controllers": {"gredy": "x"}}, "labels.controllers: unknown controller 'gredy'"),
        ({"metrics": {"blocking": 3}}, "labels.metrics.blocking: must be a string"),
        ({"metrics": "x"}, "labels.metrics: must be a table"),
    ],
)
def test_labels_with_invalid_entry_raise_error(sweep_scenario, labels, message):
    with pytest.raises(linksim.InputError, match=re.escape(message)):
        linksim.load(sweep_scenario | {"labels": labels})


@pytest.mark.parametrize("fixture_name", ["scenario", "sweep_scenario"])
def test_label_with_math_syntax_on_given_ax_stays_text(request, fixture_name):
    labels = {"metrics": {"blocking": r"$\bad{$"}, "controllers": {"open": r"$\worse{$"}}
    results = linksim.run(request.getfixturevalue(fixture_name) | {"labels": labels})
    figure = Figure()
    results.plot("blocking", figure.subplots())
    file = io.StringIO()
    figure.savefig(file, format="svg")
    assert r"$\bad{$" in file.getvalue()
    assert r"$\worse{$" in file.getvalue()


@pytest.mark.slow
def test_tune_with_labels_succeeds(scenario):
    scenario["tune"] = {"controller": "open", "vary": {"link.capacity": [5, 6]}}
    scenario["labels"] = {"paths": {"link.capacity": "Lines"}, "controllers": {"greedy": "Optimal"}}
    assert "Optimal" in [line.get_label() for line in linksim.tune(scenario).plot("blocking").lines]


@pytest.mark.slow
def test_audit_metric_in_labels_is_valid_for_run_and_audit():
    overrides = {"labels.metrics.lie_gain": "Regret"}
    scenario = linksim.load("procurement/static", overrides)
    assert linksim.audit(scenario, only=["vcg"]).plot("lie_gain").get_xlabel() == "Regret"
