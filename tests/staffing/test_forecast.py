"""Demand from a forecast by interval."""

import pandas as pd
import pytest
from support import get_mean

import linksim

COLUMNS = {"arrival": "start", "volume": "calls", "holding": "aht"}


def create_working_week(**forecast_settings):
    """Return a scenario with 10 calls an hour from Monday to Friday."""
    starts = pd.date_range("2024-03-04", periods=5 * 24, freq="h")
    table = pd.DataFrame({"start": starts, "calls": 10, "aht": 120})
    forecast = {"file": table, **COLUMNS, **forecast_settings}
    staffing = {"within": 30, "target": 0.8, "forecast": forecast}
    return {"staffing": staffing, "run": {"engine": "python"}}


def test_forecast_one_day_gives_its_volumes_and_handle_times():
    starts = pd.date_range("2024-03-09 08:00", periods=4, freq="30min")
    table = pd.DataFrame({"start": starts, "calls": [30, 90, 0, 60], "aht": [120, 240, None, 180]})
    staffing = {
        "within": 30,
        "target": 0.8,
        "forecast": {"file": table, **COLUMNS, "holding_unit": "s"},
        "shifts": {"saturday": {"start": "08:00", "hours": 4, "days": ["Sat"]}},
        "plan": {"saturday": [20]},
    }
    results = linksim.run({"staffing": staffing, "run": {"engine": "python"}}, workers=1)
    assert get_mean(results, "edf", "arrived") == pytest.approx(28 * 180, rel=0.01)
    assert get_mean(results, "edf", "utilization") == pytest.approx(600 / (20 * 240), rel=0.02)


def test_forecast_working_days_are_followed_by_empty_weekend():
    results = linksim.run(create_working_week(holding_unit="s"), workers=1)
    assert get_mean(results, "edf", "arrived") == pytest.approx(20 * 240, rel=0.02)


def test_forecast_numeric_handle_times_without_unit_raise():
    with pytest.raises(linksim.InputError, match="holding_unit"):
        linksim.run(create_working_week())
