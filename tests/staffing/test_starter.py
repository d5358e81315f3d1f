"""The project that `linksim new --model staffing` writes."""

import pytest
from support import get_record, run_cli

import linksim

pytestmark = pytest.mark.slow


@pytest.fixture
def scenario_path():
    assert run_cli("new", "study", "--model", "staffing").exit_code == 0
    return "study/scenario.toml"


def test_starter_controllers_pass_checks(scenario_path):
    assert run_cli("check", scenario_path).stdout == "fifo: ok\nmine: ok\n"


def test_starter_controller_beats_fifo_on_urgent_tickets(scenario_path):
    assert get_record(linksim.run(scenario_path), "mine", "attainment", "urgent")["diff_low"] > 0
