"""Selection and estimation of a sample's distribution."""

import numpy as np
import pytest

from linksim.workload.fitting.distributions import estimate_kaplan_meier, fit_distribution


def test_fit_distribution_constant_sample_gives_number():
    assert fit_distribution(np.full(50, 2.5)) == 2.5


def test_fit_distribution_few_values_are_enumerated():
    expected = {"law": "empirical", "values": [1, 4], "weights": [75, 25]}
    assert fit_distribution(np.array([1.0, 1, 1, 4] * 10)) == expected


def test_fit_distribution_lognormal_sample_gives_mean_and_cv():
    setting = fit_distribution(np.random.default_rng(0).lognormal(0, 1, 5000))
    assert setting.pop("law") == "lognormal"
    assert setting == pytest.approx({"mean": np.exp(0.5), "cv": np.sqrt(np.e - 1)}, rel=0.05)


def test_estimate_kaplan_meier_censored_value_shifts_mass_right():
    is_censored = np.array([False, True, False, False])
    support, masses = estimate_kaplan_meier(np.array([1.0, 2, 3, 4]), is_censored)
    assert support.tolist() == [1, 3, 4]
    assert masses == pytest.approx([0.25, 0.375, 0.375])
