"""A function as a model: its arguments, its randomness, its alternatives and its commands."""

import dataclasses
import enum
import functools
import math
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import get_mean, get_record, run_cli, write_file

import linksim
from linksim import InputError
from linksim.extending import BaseController, Distribution


def simulate(seed: int, nurses: int = 2, arrival_rate: float = 1.5):
    wait = np.random.default_rng(seed).exponential(arrival_rate) / nurses
    return {"wait": wait, "cost": 30 * nurses + 100 * wait}


def create_scenario(function=simulate, controllers=None, run=None, **model):
    return {"model": {"use": function, **model}, "controllers": controllers or {}, "run": run or {}}


def get_values(results, metric, controller="default"):
    rows = results.replications
    return rows["value"][(rows["metric"] == metric) & (rows["controller"] == controller)].tolist()


def test_run_function_mean_and_interval_are_those_of_its_calls():
    seeds = get_values(linksim.run(lambda seed: {"seed": seed}), "seed")
    waits = pd.Series([simulate(int(seed), nurses=3)["wait"] for seed in seeds])
    results = linksim.run(simulate, overrides={"model.nurses": 3})
    record = get_record(results, "default", "wait")
    assert len(set(seeds)) == 10
    assert record["mean"] == pytest.approx(waits.mean())
    assert record["high"] - record["mean"] == pytest.approx(2.262157 * waits.sem())


def test_run_without_objective_has_no_verdict_and_no_request_count():
    results = linksim.run(create_scenario(controllers={"a": {}, "b": {"nurses": 3}}))
    assert results.title == "scenario: 10 replications, seed 1"
    assert results.verdict == ""
    assert results.notes == ()


@pytest.mark.parametrize(("key", "best"), [("minimize", "four"), ("maximize", "three")])
def test_run_parameter_sets_are_paired_and_ranked(key, best):
    controllers = {"three": {"nurses": 3}, "four": {"nurses": 4}}
    results = linksim.run(create_scenario(controllers=controllers, **{key: "wait"}))
    expected = np.array(get_values(results, "wait", "three")) * 3 / 4
    assert get_values(results, "wait", "four") == pytest.approx(expected)
    assert results.verdict.endswith(f": {best}.")


def test_run_only_one_parameter_set_ignores_others():
    scenario = create_scenario(controllers={"a": {"nurses": 3}, "b": {"nurses": 4}})
    assert list(linksim.run(scenario, only=["b"]).engines) == ["b"]


def test_run_parameter_that_every_set_replaces_gets_note():
    results = linksim.run(create_scenario(controllers={"a": {"nurses": 3}}, nurses=5))
    assert results.notes[0].startswith("model.nurses has no effect")


def draw_after_seeding(seed):
    np.random.seed(seed + 1)
    random.seed(seed)
    return {"x": np.random.rand() + random.random()}


@pytest.mark.parametrize(
    "function",
    [
        lambda: {"x": random.random() + np.random.rand()},
        lambda rng: {"x": rng.random() + random.random()},
        lambda streams: {"x": streams["a"].random() - streams.generator("a").random()},
        lambda seed, rng, /: {"x": rng.random() - np.random.default_rng(seed).random()},
        draw_after_seeding,
    ],
)
def test_run_any_source_of_randomness_is_paired_and_repeatable(function):
    states = repr((random.getstate(), np.random.get_state()))
    results = linksim.run(function, {"a": {}, "b": {}})
    values = get_values(results, "x", "a")
    assert len(set(values)) == 10
    assert values == get_values(results, "x", "b") == get_values(linksim.run(function), "x")
    assert values != get_values(linksim.run(function, overrides={"run.seed": 2}), "x")
    assert results.notes == ()
    assert repr((random.getstate(), np.random.get_state())) == states


def create_leaking_function():
    waits = []

    def simulate_with_leak(rng):
        waits.append(rng.random())
        return {"wait": np.mean(waits)}

    return simulate_with_leak


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda: {"x": np.random.default_rng().random()}, "the same seed gave different values"),
        (create_leaking_function(), "the same seed gave different values"),
        (lambda: {"x": random.Random(42).random()}, "every replication gave the same values"),
    ],
)
def test_run_and_check_faulty_randomness_is_reported(function, message):
    [note] = linksim.run(function).notes
    assert message in note
    assert linksim.check(function) == {"default": [note]}


def test_run_mutable_arguments_and_defaults_are_copied_for_each_call():
    def mutate(rng, rates, history=[], **options):  # noqa: B006
        for values in (rates, history, options["extra"]):
            values.append(1)
        return {"length": len(rates + history + options["extra"]), "x": rng.random()}

    results = linksim.run(create_scenario(mutate, rates=[1], extra=[]))
    assert get_values(results, "length") == [4] * 10


def test_run_partial_function_and_callable_object_keep_their_arguments():
    class Counter:
        count = 0

        def __call__(self, seed, nurses=2):
            self.count += 1
            return simulate(seed, nurses * self.count)

    expected = linksim.run(simulate, overrides={"model.nurses": 5}).records()
    assert linksim.run(functools.partial(simulate, nurses=5)).records() == expected
    assert linksim.run(Counter(), overrides={"model.nurses": 5}).records() == expected


def test_run_function_that_cannot_be_hashed_is_never_reused():
    chain = functools.reduce(lambda tail, _: [tail], range(5000), [])

    def measure(rng, graph):
        return {"x": rng.random() + len(graph) + len(chain)}

    for _ in range(2):
        results = linksim.run(create_scenario(lambda rng: measure(rng, chain)), out="store")
        assert 2 < get_mean(results, "default", "x") < 3
        assert results.notes == ()


class Discipline(enum.Enum):
    FIFO = "fifo"
    LIFO = "lifo"


@dataclasses.dataclass
class Station:
    servers: int = 1
    rate: float = 1.0


def get_argument(value, annotation=None, default=None, controllers=None):
    """Return what a parameter with `annotation` and `default` receives for `value`."""
    received = []

    def record(x=default):
        received.append(x)
        return {"y": 0}

    record.__annotations__ = {} if annotation is None else {"x": annotation}
    linksim.run(create_scenario(record, controllers, {"replications": 1}, x=value))
    return received[0]


@pytest.mark.parametrize(
    ("value", "annotation", "default", "expected"),
    [
        (3.0, int, None, 3),
        (np.int64(3), float, None, 3.0),
        (3, float | int | None, None, 3),
        (1.5, None, 1, 1.5),
        (math.inf, float, None, math.inf),
        ([1, 2], tuple[float, ...], None, (1.0, 2.0)),
        ([1, 2], None, (0,), (1, 2)),
        ([1, 2], np.typing.NDArray[np.int64], None, np.array([1, 2])),
        ({"1": 2}, dict[int, float], None, {1: 2.0}),
        ({(0, 1): 2}, None, None, {(0, 1): 2}),
        ("lifo", Discipline, None, Discipline.LIFO),
        ({"rate": 2}, None, Station(servers=5), Station(5, 2.0)),
        ([{"servers": 2}], "list[Station]", None, [Station(2)]),
        ("anything", "NameForTypeChecker", None, "anything"),
        (max, int, None, max),
        (pd.DataFrame({"a": [1]}), None, None, pd.DataFrame({"a": [1]})),
    ],
)
def test_parameter_value_is_converted_to_its_type(value, annotation, default, expected):
    assert repr(get_argument(value, annotation, default)) == repr(expected)


@settings(max_examples=10)
@given(
    st.recursive(
        st.booleans() | st.integers(-9, 9) | st.floats(allow_nan=False) | st.text("abc"),
        lambda children: st.lists(children) | st.dictionaries(st.text("abc"), children),
        max_leaves=5,
    )
)
def test_parameter_without_annotation_receives_any_value_unchanged(value):
    assert repr(get_argument(value)) == repr(value)


def test_parameter_set_updates_dataclass_of_model_table():
    controllers = {"a": {"x": {"rate": 3}}}
    assert get_argument({"servers": 2}, Station, None, controllers) == Station(2, 3.0)


def test_parameter_of_distribution_type_is_read_from_table():
    distribution = get_argument({"law": "gamma", "mean": 3, "cv": 0.5}, Distribution)
    variates = distribution.sample(np.random.default_rng(1), 20_000)
    assert (variates.mean(), variates.std()) == pytest.approx((3, 1.5), rel=0.03)


@pytest.mark.parametrize(
    ("value", "annotation", "default", "message"),
    [
        (2.5, int, None, "model.x: must be an integer, got 2.5"),
        ("three", None, 2, "model.x: must be a number, got 'three'"),
        ([1], tuple[int, int], None, "must be a list of 2 values"),
        ({"rat": 1}, Station, None, "model.x: unknown parameter 'rat'; did you mean 'rate'"),
        ("random", Discipline, None, "unknown Discipline 'random'"),
    ],
)
def test_parameter_value_of_wrong_type_raises(value, annotation, default, message):
    with pytest.raises(InputError, match=message):
        get_argument(value, annotation, default)


def run_process(env):
    yield env.timeout(1)


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ({"model": {}}, "model.use: is missing"),
        (create_scenario(3), "model.use: must name a function"),
        (create_scenario(run_process), "model.use: run_process is a generator"),
        (create_scenario(nurse=1), "model: unknown parameter 'nurse'; did you mean 'nurses'"),
        (create_scenario(seed=1), "model.seed: is supplied by linksim; set run.seed"),
        (create_scenario(lambda size: {}), "no default for it; set model.size"),
        (create_scenario(lambda duration: {}), "run.duration: is missing"),
        (create_scenario(run={"duration": 5}), "run.duration: has no effect"),
        (create_scenario(run={"warmup": 5}), "run.warmup: has no effect"),
        (create_scenario(run={"requests": 5}), "run.requests: has no effect"),
        (create_scenario(run={"detect_warmup": True}), "run.detect_warmup: needs simulate"),
        (create_scenario(minimize="cots"), "model.minimize: unknown metric 'cots'"),
        (create_scenario(minimize="cost", maximize="cost"), "not both"),
        (create_scenario(controllers={"a": {"nurses": "x"}}), "controllers.a.nurses: must be"),
        (create_scenario(controllers={"a": {"use": "x"}}), "has no parameter `controller`"),
        (create_scenario(lambda controller: {}), "controllers.default.use: is missing"),
        (
            create_scenario(run={"precision": 0.1, "precision_metrics": ["wiat"]}),
            "run.precision_metrics: unknown metric 'wiat'",
        ),
    ],
)
def test_run_invalid_scenario_raises(scenario, message):
    with pytest.raises(InputError, match=message):
        linksim.run(scenario)


@pytest.mark.parametrize(
    ("run", "expected", "title"),
    [
        ({}, (100, 10), "of duration 100 after a warm-up of 10,"),
        ({"duration": 2000, "warmup": 0}, (2000, 0), "of duration 2,000, seed"),
    ],
)
def test_run_duration_and_warmup_come_from_run_table_or_defaults(run, expected, title):
    def echo(duration=100, warmup=10):
        return {"duration": len(range(duration)), "warmup": warmup}

    results = linksim.run(create_scenario(echo, run=run))
    assert tuple(results.summary["mean"]) == expected
    assert title in results.title


def test_run_with_precision_adds_replications():
    results = linksim.run(create_scenario(minimize="cost", run={"precision": 0.1}))
    record = get_record(results, "default", "cost")
    assert len(get_values(results, "cost")) > 50
    assert record["high"] - record["mean"] <= 0.1 * record["mean"]


def test_run_sweep_shows_every_metric_without_objective():
    results = linksim.run(simulate, overrides={"sweep.model.nurses": [1, 2]})
    first, second = results.summary.query("metric == 'wait'")["mean"]
    assert first == pytest.approx(2 * second)
    assert {"wait", "cost"} <= set(repr(results).splitlines())


def test_tune_with_requirement_finds_smallest_feasible_value():
    def measure(rng, nurses=1):
        return {"wait": {"urgent": rng.uniform(0.9, 1.1) * 10 / nurses}}

    tune = {"vary": {"model.nurses": [1, 9]}, "require": {"wait.urgent": "<= 2.2"}}
    scenario = create_scenario(measure) | {"tune": tune}
    results = linksim.tune(scenario, overrides={"tune.minimize": "model.nurses"})
    assert (results.values, results.met) == ({"model.nurses": 5}, True)
    with pytest.raises(InputError, match="tune: needs minimize or maximize"):
        linksim.tune(scenario)
    with pytest.raises(InputError, match="tune: unknown metric 'cost'"):
        linksim.tune(scenario, overrides={"tune.minimize": "cost"})


class Threshold:
    def __init__(self, rng, limit: float = 0.5, decisions=[]):  # noqa: B006
        self.limit = limit
        self.decisions = decisions
        self.noise = rng.random()

    def __call__(self, value):
        self.decisions.append(value)
        return value < self.limit

    def get_metrics(self):
        return {"decisions": len(self.decisions), "noise": self.noise}


@dataclasses.dataclass
class Limit:
    limit: float = 0.5

    def __call__(self, value):
        return value < self.limit


def is_below(value, limit=0.5):
    return value < limit


def count_accepted(rng, controller=is_below):
    return {"accepted": sum(map(controller, rng.random(50)))}


@pytest.mark.parametrize("use", [Threshold, Limit, Limit(0.9), is_below])
def test_run_controller_of_any_type_receives_its_settings(use):
    results = linksim.run(count_accepted, {"mine": {"use": use, "limit": 0.2}, "default": {}})
    expected = linksim.run(lambda rng: {"accepted": (rng.random(50) < 0.2).sum()})
    assert get_values(results, "accepted", "mine") == get_values(expected, "accepted")
    assert get_mean(results, "default", "accepted") == pytest.approx(25, abs=4)


def test_run_controller_is_new_in_each_replication_and_reports_metrics():
    results = linksim.run(count_accepted, {"mine": Threshold, "other": Limit})
    assert get_values(results, "decisions", "mine") == [50] * 10
    assert len(set(get_values(results, "noise", "mine"))) == 10
    assert get_mean(results, "other", "decisions") is None


def test_run_base_controller_is_prepared_before_function_receives_it():
    class Prepared(BaseController):
        def prepare(self, model, trainer):
            self.limit = 1

        def __call__(self, value):
            return value < self.limit

    assert get_mean(linksim.run(count_accepted, {"mine": Prepared}), "mine", "accepted") == 50


def test_run_command_printed_text_stays_out_of_data():
    source = """
        def simulate(rng):
            print("working")
            return {"x": rng.random()}

        if __name__ == "__main__":
            raise SystemExit("ran as a script")
    """
    write_file(Path("model.py"), source)
    result = run_cli("run", "model.py:simulate", "--format", "csv")
    assert result.exit_code == 0
    assert result.stdout.splitlines()[1].startswith("default,x,all,0.")
    assert "working" in result.stderr
    assert run_cli("check", "model.py:simulate").stdout == "default: ok\n"


@pytest.mark.slow
@pytest.mark.parametrize("overrides", [{}, {"sweep.model.size": [1, 2]}])
def test_report_of_groups_without_total_has_no_verdict(overrides):
    def measure(rng, size=1):
        return {"load": {index: rng.random() for index in range(size)}}

    linksim.run(measure, {"a": {}, "b": {}}, overrides=overrides).report("report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    assert "load.0" in page
    assert 'class="verdict"' not in page
