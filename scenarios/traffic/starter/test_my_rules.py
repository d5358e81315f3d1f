"""Run these with pytest."""

from pathlib import Path

import linksim
from linksim.testing import check_controller

SCENARIO = Path(__file__).with_name("scenario.toml")


def test_controller_passes_checks() -> None:
    check_controller("mine", SCENARIO)


def test_controller_has_less_delay_than_fixed_plan() -> None:
    results = linksim.run(SCENARIO, only=["fixed", "mine"])
    summary = results.summary.set_index(["controller", "metric", "group"])
    assert summary["diff_high"]["mine", "delay", "all"] < 0
