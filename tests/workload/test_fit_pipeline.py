"""The steps that `Fitter` runs for any model."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import linksim
from linksim.config.writer import Section
from linksim.numerics.decimals import round_significant
from linksim.workload.fitting.pipeline import FittedScenario, Fitter
from linksim.workload.fitting.validation import Validation, pair_statistics


class MeanFitter(Fitter):
    """Fits the mean of the values in its `trace` table, to one significant digit."""

    model_name = "mean"
    replay_title = "Replays the values"

    def read_trace(self, table):
        return np.mean(table["trace"]["values"])

    def fit_scenario(self, table, trace):
        return FittedScenario(
            title="Fitted to the values",
            notes=[],
            table={"value": round_significant(trace, 1)},
            key_comments={},
            sections={"controllers": Section({"base": Section()})},
            replay_table=table,
            replay_sections={},
        )

    def validate_scenario(self, table, trace, fitted_table):
        statistics = pair_statistics({"value": trace}, fitted_table)
        return Validation(statistics=statistics, curves=[], probabilities=[])


def fit_values(values):
    """Return the output of `MeanFitter` for `values`."""
    return MeanFitter(Path).fit({"trace": {"values": values}})


def test_fitter_close_fit_writes_scenario_without_notes():
    output = fit_values([9, 12])
    assert tomllib.loads(output.scenario) == {"mean": {"value": 10}, "controllers": {"base": {}}}
    assert output.notes == []


def test_fitter_mismatch_is_noted_in_scenario():
    output = fit_values([14])
    [note] = output.notes
    assert "value is 10 in the model and 14 in the log" in note
    assert "# Note: the fitted model does not match the log" in output.scenario


def test_fitter_replay_names_log_file():
    replay = tomllib.loads(fit_values([10]).replay("log.csv"))
    assert replay == {"mean": {"trace": {"values": [10], "file": "log.csv"}}}


@pytest.mark.parametrize("model", ["link", "staffing"])
@pytest.mark.parametrize("starts", [range(19), [1, 2] * 20], ids=["rows", "times"])
def test_fit_too_few_rows_or_times_raises_input_error(model, starts):
    log = pd.DataFrame({"start": starts, "duration": 1})
    with pytest.raises(linksim.InputError, match="a fit needs 20 rows at 3 or more distinct times"):
        linksim.fit(log, model=model, time_unit="min")
