"""Profiles of logs that are closed at night, and whose opening hours depend on the weekday."""

import numpy as np
import pytest

from linksim.workload.cycle import Cycle
from linksim.workload.fitting.profiles import HOURS_PER_WEEK, fit_profiles
from linksim.workload.trace.recording import Recording


def fit_weekly_rates(rates, week_count):
    rng = np.random.default_rng(1)
    counts = rng.poisson(np.tile(rates.ravel(), week_count))
    times = np.sort(np.arange(len(counts)).repeat(counts) + rng.random(counts.sum()))
    recording = Recording(times[:1], times[-1:])
    week = Cycle(HOURS_PER_WEEK, HOURS_PER_WEEK)
    [fit], _ = fit_profiles(times, np.zeros(len(times), int), 1, recording, week, True)
    return fit


@pytest.mark.parametrize("week_count", [2, 3])
def test_fit_profiles_different_saturday_hours_are_recovered(week_count):
    rates = np.zeros((7, 24))
    rates[:, 7:] = 40
    rates[5, :19] = 0
    saturday_factors = fit_weekly_rates(rates, week_count).factors.reshape(7, 24)[5]
    assert not saturday_factors[:19].any()
    assert saturday_factors[19:].mean() == pytest.approx(40 / rates.mean(), rel=0.15)


def test_fit_profiles_equal_opening_hours_give_daily_profile():
    rates = np.zeros((7, 24))
    rates[:, 8:16] = 40
    assert len(fit_weekly_rates(rates, 2).setting["hourly"]) == 24
