"""`linksim fit` for a log of tickets."""

import numpy as np
import pandas as pd
import pytest

import linksim

HALF_HOURS = np.arange(96) * 1800


def test_fit_numbers_without_holding_unit_requires_it():
    log = pd.DataFrame({"time": HALF_HOURS, "work": 720})
    with pytest.raises(linksim.InputError, match=r"holding_unit: is missing.*--time-unit"):
        linksim.fit(log, model="staffing")


def test_fit_numbers_without_arrival_unit_requires_it():
    log = pd.DataFrame({"time": HALF_HOURS, "work": 720})
    with pytest.raises(linksim.InputError, match="arrival_unit: is missing"):
        linksim.fit(log, model="staffing", holding_unit="s")


@pytest.mark.slow
def test_fit_unix_times_use_work_header_unit():
    log = pd.DataFrame({"time": 1_709_510_400 + HALF_HOURS, "work_sec": 720})
    summary = linksim.fit(log, model="staffing", arrival_unit="s").summary.set_index("metric")
    assert summary["log"]["workers kept busy"] == pytest.approx(0.4, rel=0.02)
