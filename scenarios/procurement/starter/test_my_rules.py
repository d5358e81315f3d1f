"""Run these with pytest."""

from pathlib import Path

import linksim
from linksim.testing import check_controller

SCENARIO = Path(__file__).with_name("scenario.toml")


def test_mechanism_passes_checks() -> None:
    check_controller("mine", SCENARIO)


def test_mechanism_pays_truthful_suppliers_less_than_mc() -> None:
    summary = linksim.solve(SCENARIO).summary.set_index(["controller", "metric", "group"])
    assert summary["diff"]["mine", "outlay", "all"] < 0
