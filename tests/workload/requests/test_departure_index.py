"""The order of a batch's departures."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from linksim.workload.requests.batch import RequestBatch
from linksim.workload.requests.departure_index import DepartureIndex


@given(
    st.lists(st.sampled_from([0, 1, 1 + 2e-16, 1 + 7e-16, 3e-300, 5, 1e40, np.inf]), min_size=1),
    st.sampled_from([-1, -0.0, 1.7e9]),
    st.integers(0, 5),
)
def test_sort_departures_near_ties_equals_stable_sort(holding_times, origin, ongoing_count):
    departure = origin + np.array(holding_times, float)
    calls = RequestBatch(np.full(len(departure), origin), *[departure] * 6)
    ongoing_count = min(ongoing_count, len(departure) - 1)
    index = DepartureIndex()
    index.load_batch(calls.take(slice(ongoing_count, None)))
    order = index.sort_departures(calls.take(slice(ongoing_count)))
    assert order.tolist() == departure.argsort(kind="stable").tolist()
