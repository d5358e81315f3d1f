"""`run.precision` adds replications until the intervals are narrow enough."""

import pytest
from study_support import create_quick_scenario
from support import get_record

import linksim

SCENARIO = create_quick_scenario(precision=0.02, precision_metrics=["reward_rate", "blocking.c1"])


@pytest.mark.slow
def test_precision_reached_stops_adding_replications():
    results = linksim.run(SCENARIO, overrides={"run.engine": "auto"})
    replication_count = results.replications["replication"].nunique()
    assert results.notes == (f"precision 0.02 was reached with {replication_count} replications",)
    record = get_record(results, "always-accept", "blocking", "c1")
    assert 0.01 < record["high"] / record["mean"] - 1 <= 0.02


def test_precision_at_max_replications_names_widest_interval():
    results = linksim.run(SCENARIO, overrides={"run.max_replications": 5})
    assert "not reached at the cap of 5 replications: blocking (c1)" in results.notes[0]
