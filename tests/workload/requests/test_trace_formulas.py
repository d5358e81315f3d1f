"""Formulas in the keys `where`, `size` and `reward` of a trace."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from request_support import replay_csv
from support import get_mean

import linksim

JOBS = """in,out,num_gpu,gpu milli,class,a-b
0,9,2,500,Done,1
1,9,n/a,n/a,failed,2
2,9,1,250,done,3
3,9,0,1000,DONE,4
4,9,4,1000,killed,5
"""


@pytest.mark.parametrize(
    ("where", "reward", "total"),
    [
        ("class == 'done'", "num_gpu * `gpu milli`", 1250),
        ("CLASS != 'failed' AND num_gpu > 0", "max(num_gpu, 2) ** 2 / 4", 6),
        ("class in ['done', 'killed'] and not 1 <= num_gpu < 3", "a-b", 9),
        ("`a-b` = 2 or `in` == 4", "10 * (class == 'failed') + 1", 12),
    ],
)
def test_where_and_reward_formulas_give_expected_total(where, reward, total):
    results = replay_csv(JOBS, 9, where=where, reward=reward, **{"from": 0, "until": 10})
    assert get_mean(results, "always-accept", "reward_rate") == pytest.approx(total / 10)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"size": "num_gpu * gpu_mili"}, "size: log.csv: unknown column 'gpu_mili'; did you mean"),
        ({"size": "open('created', 'w')"}, "may hold only columns"),
        ({"where": "num_gpu.real > 0"}, "where: may hold only columns"),
        ({"where": "[x for x in out]"}, "where: may hold only columns"),
        ({"where": "max > abs"}, "unknown column 'max'"),
        ({"where": "num_gpu"}, "where: needs a comparison"),
        ({"where": "class == 'lost'"}, "where: is true of no row of log.csv"),
        ({"size": "out / (`in` - 2)"}, "row 4, column .* is not a finite number"),
        ({"size": "out ** 9 ** 9 ** 9"}, "is not a finite number"),
        ({"size": "2 * class"}, "row 2, column 'class': 'Done' is not a number"),
        ({"time_zone": "Europe/Zurik"}, "did you mean 'Europe/Zurich'"),
    ],
)
def test_formula_invalid_raises_and_runs_no_code(keys, message):
    with pytest.raises(linksim.InputError, match=message):
        replay_csv(JOBS, **keys)
    assert not Path("created").exists()


JOB_COLUMNS = pd.read_csv(io.StringIO(JOBS)).fillna(0)
FILLED_JOBS = JOB_COLUMNS.to_csv(index=False)
OPERATIONS = {
    "({} + {})": np.add,
    "({} - {})": np.subtract,
    "({} * {})": np.multiply,
    "max({}, {})": np.maximum,
    "min({}, {})": np.minimum,
    "({} / (1 + abs({})))": lambda left, right: left / (1 + abs(right)),
}


def combine_formulas(template, left, right):
    """Return the text and row values of `template` applied to the formulas `left` and `right`."""
    return template.format(left[0], right[0]), OPERATIONS[template](left[1], right[1])


FORMULAS = st.recursive(
    st.one_of(
        st.integers(0, 9).map(lambda number: (str(number), np.full(len(JOB_COLUMNS), number))),
        st.sampled_from(["in", "num_gpu", "gpu milli", "a-b"]).map(
            lambda header: (f"`{header}`", JOB_COLUMNS[header].to_numpy(float))
        ),
    ),
    lambda operands: st.builds(
        combine_formulas, st.sampled_from(list(OPERATIONS)), operands, operands
    ),
    max_leaves=4,
)


@settings(max_examples=30, derandomize=True)
@given(FORMULAS)
def test_reward_formula_valid_gives_numpy_value(formula):
    text, values = formula
    results = replay_csv(FILLED_JOBS, 9, reward=f"`in` + abs({text})", **{"from": 0, "until": 10})
    expected_rate = (JOB_COLUMNS["in"] + abs(values)).sum() / 10
    assert get_mean(results, "always-accept", "reward_rate") == pytest.approx(expected_rate)


@settings(max_examples=30, derandomize=True)
@given(FORMULAS, FORMULAS)
def test_where_formula_valid_keeps_matching_rows(left, right):
    condition = f"{left[0]} <= {right[0]} or `in` == 0"
    results = replay_csv(FILLED_JOBS, 9, where=condition, **{"from": 0, "until": 10})
    expected_count = ((left[1] <= right[1]) | (JOB_COLUMNS["in"] == 0)).sum()
    assert get_mean(results, "always-accept", "offered") == expected_count


@settings(max_examples=30, derandomize=True)
@given(FORMULAS, st.sampled_from([*"()[]'`", " +", " * * 2", ".real", " not", " + absent"]))
def test_formula_malformed_raises_short_error(formula, suffix):
    for key in ("where", "size"):
        with pytest.raises(linksim.InputError, match=key) as error:
            replay_csv(JOBS, **{key: f"0 < {formula[0]}{suffix}"})
        assert len(str(error.value)) < 500
