"""The formatting of estimates."""

import math

import numpy as np
import pytest

from linksim.reporting.tables import format_estimate


@pytest.mark.parametrize(
    ("estimate", "options", "expected"),
    [
        ((110.333, 109.743, 110.923), {}, "110.33 ± 0.59"),
        ((4.81, 3.11, 6.51), {"signed": True}, "+4.8 ± 1.7"),
        ((0, 0, 0.00037), {}, "0 [0, 0.00037]"),
        ((2e-8, 1e-8, 3e-8), {}, "2e-08 ± 1e-08"),
        ((1234567.8, math.nan, math.nan), {}, "1,234,568"),
        ((1e-9, -1e-8, 1e-8), {"exact": True}, "0"),
        ((math.nan, math.nan, math.nan), {}, "-"),
    ],
)
def test_format_estimate_shows_digits_that_interval_supports(estimate, options, expected):
    assert format_estimate(np.array(estimate, float), **options) == expected
