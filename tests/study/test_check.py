"""`linksim check` names the errors in a controller."""

from pathlib import Path

import pytest
from support import run_cli, write_plugin

import linksim
from linksim.procurement import Controller as ProcurementController
from linksim.testing import check_controller

# The body of an incorrect controller, by a part of its error message.
INCORRECT_CONTROLLERS = {
    "wrong signature": "def decide(self, request): return True",
    "must return a boolean": "def decide(self, link, request): return link.free",
    "returned None": "def decide(self, link, request): link.free > 2",
    "unseeded randomness": "def decide(self, link, request): return random.random() < 0.5",
    "two runs with one seed differ": """
        def start(self, rng): self.rng = np.random.default_rng()
        def decide(self, link, request): return self.rng.random() < 0.5""",
    "state leaks between replications: a run changed Plugin.seen": """
        seen = []
        def decide(self, link, request):
            self.seen.append(1)
            return True""",
    "it sets stationary = True, yet": """
        stationary = True
        def decide(self, link, request): return link.time % 2 < 1""",
}


@pytest.fixture(params=INCORRECT_CONTROLLERS)
def expected_message(request):
    """Write an incorrect controller to plugin.py, and return a part of its error message."""
    body = INCORRECT_CONTROLLERS[request.param].strip()
    write_plugin(Path("plugin.py"), f"class Plugin(Controller):\n        {body}")
    return request.param


def test_check_command_with_incorrect_controller_names_error(expected_message):
    result = run_cli("check", "plugin.py")
    assert result.exit_code == 1
    assert expected_message in result.stdout


@pytest.mark.slow
def test_check_controller_with_incorrect_controller_raises_error(expected_message):
    with pytest.raises(AssertionError, match=expected_message):
        check_controller("plugin.py:Plugin")


@pytest.mark.slow
def test_check_with_engine_mismatch_names_first_request():
    plugin = """
        @linksim.compiled
        @attrs.define
        class Plugin(Controller):
            count: int = attrs.field(init=False, default=0)
            def decide(self, link, request):
                self.count += 1
                # Python's sum is compensated, so the last bit differs in machine code.
                return self.count < 63 or sum([0.1] * 10) == 1.0
    """
    write_plugin(Path("plugin.py"), plugin)
    [message] = linksim.check("plugin.py:Plugin", overrides={"link.capacity": 1000})["Plugin"]
    assert message.startswith("the engines disagree, first on request 63 ")


@pytest.mark.slow
def test_check_with_built_in_controllers_finds_no_error():
    errors = linksim.check("link/three-classes")
    assert len(errors) == 6
    assert not any(errors.values())


@pytest.mark.slow
def test_check_with_misspelt_hooks_names_them():
    class Misspelt(ProcurementController):
        def alocate(self, bids):
            return bids.capacity

        def observe(self, bids):
            pass

        def pay(self, bids, awards, deliveries):
            return deliveries

    first, second = linksim.check(Misspelt)["Misspelt"]
    assert "did you mean 'allocate'" in first
    assert second.startswith("observe is never called")
