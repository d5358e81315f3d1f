"""The batches and checkpoints of a traffic run."""

import pytest
from support import create_grid_scenario

import linksim
from linksim.api.run import RunSettings
from linksim.api.workload import Checkpoint
from linksim.numerics.streams import RandomStreams


@pytest.mark.parametrize(
    ("warmup", "interval_count", "expected_slots"),
    [
        (0, 1, [0, 1200]),
        (60, 1, [30, 1230]),
        (0, 2, [0, 600, 1200]),
        (0, 50, [0, 500, 1000, 1200]),  # An interval has at least 500 slots.
    ],
)
def test_iter_batches_checkpoints_follow_plan(warmup, interval_count, expected_slots):
    workload = linksim.load(create_grid_scenario()).model.workload
    plan = RunSettings(requests=1200, warmup=warmup)
    items = workload.iter_batches(plan, RandomStreams(1), interval_count)
    assert [item.step_count for item in items if isinstance(item, Checkpoint)] == expected_slots
