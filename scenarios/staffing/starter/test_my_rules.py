"""Run these with pytest."""

from pathlib import Path

import linksim
from linksim.testing import check_controller

SCENARIO = Path(__file__).with_name("scenario.toml")


def test_controller_passes_checks() -> None:
    check_controller("mine", SCENARIO)


def test_controller_beats_fifo_on_urgent_tickets() -> None:
    results = linksim.run(SCENARIO, only=["fifo", "mine"])
    summary = results.summary.set_index(["controller", "metric", "group"])
    assert summary["diff_low"]["mine", "attainment", "urgent"] > 0
