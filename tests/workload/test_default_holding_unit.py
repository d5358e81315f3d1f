from pathlib import Path

import pytest

import linksim


def replay_log(**trace):
    """Replay one 90 s call per minute on one unit of capacity, and return the blocking."""
    rows = [f"2026-03-02 {minute // 60:02}:{minute % 60:02}:00,90" for minute in range(120)]
    Path("calls.csv").write_text("\n".join(["timestamp,duration", *rows]))
    trace |= {"file": "calls.csv", "arrival": "timestamp", "holding": "duration"}
    scenario = {
        "link": {"capacity": 1, "time_unit": "h", "trace": trace},
        "controllers": {"always-accept": {}},
    }
    records = linksim.run(scenario).records()
    return next(record["mean"] for record in records if record["metric"] == "blocking")


def test_holding_times_longer_than_log_in_default_unit_require_holding_unit():
    with pytest.raises(linksim.InputError, match=r"holding_unit.*longer than the whole log"):
        replay_log()


@pytest.mark.parametrize(("holding_unit", "expected_blocking"), [("s", 1 / 2), ("h", 119 / 120)])
def test_stated_holding_unit_is_used(holding_unit, expected_blocking):
    assert replay_log(holding_unit=holding_unit) == pytest.approx(expected_blocking)
