import math
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from linksim.errors import InputError
from linksim.workload.distribution_config import read_distribution


@pytest.mark.parametrize(
    ("setting", "reference"),
    [
        ({"law": "exponential", "mean": 1.5}, stats.expon(scale=1.5)),
        ({"law": "gamma", "mean": 2, "shape": 0.5}, stats.gamma(0.5, scale=4)),
        ({"law": "pareto", "mean": 3, "shape": 1.5}, stats.pareto(1.5)),
        ({"law": "lognormal", "mean": math.exp(0.5), "sigma": 1}, stats.lognorm(1)),
        ({"law": "uniform", "low": 1, "high": 9}, stats.uniform(1, 8)),
        ({"law": "geometric", "mean": 4}, stats.geom(0.25)),
        (
            {"law": "empirical", "values": [1, 3, 5], "weights": [1, 2, 1]},
            stats.rv_discrete(values=([1, 3, 5], [0.25, 0.5, 0.25])),
        ),
    ],
)
def test_truncate_gives_conditional_distribution(setting, reference):
    distribution = read_distribution(setting | {"truncate": 3}, Path)
    assert distribution.mean == pytest.approx(reference.expect(ub=3, conditional=True), rel=1e-6)
    samples = np.empty(20_000)
    distribution.family.sample(np.random.default_rng(1), samples)
    samples *= distribution.scale
    assert samples.max() <= 3
    assert (samples <= 2).mean() == pytest.approx(reference.cdf(2) / reference.cdf(3), abs=0.015)


@pytest.mark.parametrize(
    "setting",
    [
        {"law": "deterministic", "mean": 2},
        {"law": "uniform", "low": 1, "high": 2},
        {"law": "pareto", "mean": 3, "shape": 2},
        {"law": "geometric", "mean": 3},
    ],
)
def test_truncate_below_all_values_is_refused(setting):
    with pytest.raises(InputError, match="truncate: is below all values"):
        read_distribution(setting | {"truncate": 0.5}, Path)
