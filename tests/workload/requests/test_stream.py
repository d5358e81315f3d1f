"""The batches and checkpoints that a request workload gives to the runner."""

import pytest
from support import create_three_class_scenario

import linksim
from linksim.api.run import RunSettings
from linksim.api.workload import Checkpoint
from linksim.numerics.streams import RandomStreams
from linksim.workload.requests import batch


def list_batches(interval_count):
    """Return the arrival times and the checkpoints of 1,000 requests in `interval_count` parts."""
    workload = linksim.load(create_three_class_scenario()).model.workload
    plan = RunSettings().with_request_count(1000)
    arrivals = []
    checkpoints = []
    for item in workload.iter_batches(plan, RandomStreams(1), interval_count):
        if isinstance(item, Checkpoint):
            assert item.step_count == len(arrivals)
            checkpoints.append(item)
        else:
            arrivals += item.data.requests.arrival.tolist()
    return arrivals, checkpoints


@pytest.mark.parametrize("batch_size", [7, 250, 5000])
def test_iter_batches_with_intervals_has_equally_spaced_checkpoints(batch_size, monkeypatch):
    monkeypatch.setattr(batch, "BATCH_SIZE", batch_size)
    _, checkpoints = list_batches(4)
    assert [checkpoint.step_count for checkpoint in checkpoints] == [0, 250, 500, 750, 1000]


def test_iter_batches_with_intervals_has_same_requests():
    assert list_batches(7)[0] == list_batches(1)[0]
