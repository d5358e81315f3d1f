"""Run these with pytest."""

from pathlib import Path

import linksim
from linksim.testing import check_controller, check_model

SCENARIO = Path(__file__).with_name("scenario.toml")


def test_model_meets_contract() -> None:
    check_model(SCENARIO, overrides={"run.duration": 500})


def test_controller_passes_checks() -> None:
    check_controller("mine", SCENARIO)


def test_controller_costs_less_than_first_come() -> None:
    summary = linksim.run(SCENARIO).summary.set_index(["controller", "metric", "group"])
    assert summary["diff_high"]["mine", "cost", "all"] < 0
