"""Run these with pytest."""

from pathlib import Path

import linksim
from linksim.testing import check_controller

SCENARIO = Path(__file__).with_name("scenario.toml")


def test_controller_passes_checks() -> None:
    check_controller("mine", SCENARIO)


def test_controller_beats_first_fit() -> None:
    summary = linksim.run(SCENARIO).summary.set_index(["controller", "metric", "group"])
    assert summary["diff_low"]["mine", "reward_rate", "all"] > 0
