"""What a function may return, and the errors for anything else."""

import collections
import dataclasses
import math
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import get_mean, run_cli, write_file

import linksim
from linksim import PluginError

Pair = collections.namedtuple("Pair", "a b")
Record = dataclasses.make_dataclass("Record", ["a", "b"])


def get_means(results):
    return {(row["metric"], row["group"]): row["mean"] for row in results.records()}


@pytest.mark.parametrize(
    "result",
    [
        {"a": True, "b": 2},
        {"a": np.True_, "b": np.float32(2)},
        {"a": np.array(1), "b": {"all": np.int8(2)}},
        pd.Series({"a": 1, "b": 2}),
        Pair(1, 2),
        Record(1, 2),
    ],
)
def test_result_of_any_supported_type_gives_metrics(result):
    assert get_means(linksim.run(lambda: result)) == {("a", "all"): 1, ("b", "all"): 2}


def test_result_nested_values_are_groups():
    result = {"a": pd.Series({1: 5}), "b": {"x": {"y": 6}, "all": 7}}
    expected = [(("a", "1"), 5), (("b", "all"), 7), (("b", "x.y"), 6)]
    assert list(get_means(linksim.run(lambda: result)).items()) == expected


@settings(max_examples=10)
@given(st.dictionaries(st.text("abc", min_size=1), st.integers(-99, 99), min_size=1))
def test_result_in_random_key_order_is_aligned_by_name(values):
    def simulate(rng):
        return {key: values[key] for key in rng.permutation(list(values))}

    assert get_means(linksim.run(simulate)) == {(key, "all"): values[key] for key in values}


def test_result_nan_is_omitted_from_mean_with_note():
    results = linksim.run(lambda seed: {"wait": math.nan if seed % 2 else 3, "never": pd.NA})
    assert get_means(results) == {("wait", "all"): 3, ("never", "all"): None}
    assert results.notes == ("wait: NaN in some replications, which the means and intervals omit",)


def test_result_keys_may_differ_between_alternatives_and_are_stored():
    def simulate(rng, machines=1):
        return {"load": {f"m{index}": rng.random() for index in reversed(range(machines))}}

    controllers = {"one": {}, "two": {"machines": 2}}
    first = linksim.run(simulate, controllers, out="store")
    second = linksim.run(simulate, controllers, out="store")
    assert get_mean(first, "one", "load", "m1") is None
    assert get_mean(first, "one", "load", "m0") == get_mean(first, "two", "load", "m1")
    assert second.notes == ("20 replications were stored in store already",)
    assert first.records() == second.records() == linksim.open_results("store").records()


def test_result_with_many_metrics_notes_those_not_shown():
    results = linksim.run(lambda rng: {f"m{index}": rng.random() for index in range(10)})
    assert results.notes == ("--detail also shows m8, m9",)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (None, "returned None; it must return numbers by name"),
        (2.5, "returned 2.5; it must return numbers by name"),
        (pd.DataFrame({"a": [1]}), "returned a DataFrame"),
        ({}, "returned no numbers"),
        ({"a": "3"}, "returned '3' for 'a', which is not a number"),
        ({"a": {"b": None}}, "returned None for 'a.b'"),
        ({"a": [1, 2]}, "return a statistic of it"),
        ({"a": math.inf}, "not a finite number"),
        ({1: 1, "1": 2}, "repeated name '1'"),
    ],
)
def test_result_invalid_raises_with_seed(result, message):
    with pytest.raises(PluginError, match=rf"with seed \d+ .*{re.escape(message)}"):
        linksim.run(lambda: result)


def test_result_changing_keys_raise_with_seed_that_reproduces_them():
    def simulate(seed):
        return {"a": 1} | ({"b": 2} if seed % 3 == 0 else {})

    with pytest.raises(PluginError, match="every replication must return the same keys") as info:
        linksim.run(simulate)
    first_seed, second_seed = map(int, re.findall(r"seed (\d+)", str(info.value)))
    assert simulate(first_seed).keys() != simulate(second_seed).keys()


def test_exception_at_one_point_keeps_other_results():
    def simulate(rng, size=1):
        return {"x": rng.random() + 1 / size}

    overrides = {"sweep.model.size": [0, 1], "model.minimize": "x", "run.precision": 0.4}
    with pytest.raises(PluginError, match="ZeroDivisionError") as info:
        linksim.run(simulate, overrides=overrides, out="store")
    failed, finished = info.value.results.summary["mean"]
    assert math.isnan(failed)
    assert 1 < finished < 2
    assert "no values for default" in repr(info.value.results)


def test_forgotten_env_run_raises():
    def simulate(env):
        env.timeout(1)
        return {"x": 0}

    with pytest.raises(PluginError, match=r"call env\.run\(\)"):
        linksim.run(simulate)


@pytest.mark.parametrize(
    ("statement", "error_type"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("rng.exponential(-1)", "ValueError"),
        ("exit(3)", "SystemExit"),
    ],
)
def test_exception_in_simpy_process_names_its_line(statement, error_type):
    source = f"""
        from sys import exit
        def simulate(env, rng):
            def run_child():
                yield env.timeout(1)
                {statement}
            def run_parent():
                yield env.process(run_child())
            env.process(run_parent())
            env.run()
    """
    write_file(Path("model.py"), source)
    result = run_cli("run", "model.py:simulate")
    lines = result.stderr.splitlines()
    assert result.exit_code == 1
    assert re.match(
        rf"error: simulate with seed \d+ failed: model.py, line 5: {error_type}", lines[-1]
    )
    assert len(lines) <= 12
    assert "site-packages" not in result.stderr


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\ndef simulate(:\n", "line 2"),
        ("x = 1\nimport missing_library\n", "line 2"),
        ("def simulte(): ...", "did you mean 'simulte'?"),
        ("import linksim\nlinksim.run('model.py:simulate')", "__main__"),
    ],
)
def test_file_that_fails_to_load_gives_short_error(source, message):
    write_file(Path("model.py"), source)
    result = run_cli("run", "model.py:simulate")
    assert result.exit_code
    assert message in result.stderr
    assert len(result.stderr.splitlines()) <= 8
