"""A stored replication is reused only if its inputs are unchanged."""

import sys
from pathlib import Path

import attrs
import pytest
from study_support import create_quick_scenario, create_threshold, get_reused_count
from support import get_mean, write_file, write_plugin

import linksim
from linksim.link import Controller


@pytest.mark.slow
def test_cache_with_extended_study_computes_only_new_replications():
    scenario = create_quick_scenario()
    controllers = {"base": "always-accept"}
    assert get_reused_count(linksim.run(scenario, controllers, out="out")) == 0
    controllers["optimal"] = "dp-greedy"
    assert get_reused_count(linksim.run(scenario, controllers, out="out")) == 2
    scenario["run"]["replications"] = 5
    assert get_reused_count(linksim.run(scenario, controllers, out="out")) == 4
    scenario["sweep"] = {"link.capacity": [11, 12]}
    results = linksim.run(scenario, controllers, out="out")
    assert get_reused_count(results) == 10
    assert results.records() == linksim.run(scenario, controllers).records()


def test_cache_with_changed_settings_reuses_only_other_controllers():
    scenario = create_quick_scenario(requests=200)
    linksim.run(scenario, {"base": "always-accept", "limit": create_threshold(3)}, out="out")
    changed = {"base": "always-accept", "limit": create_threshold(4)}
    assert get_reused_count(linksim.run(scenario, changed, out="out")) == 2


@pytest.mark.slow
def test_cache_with_changed_scenario_log_or_plugin_neither_reuses_nor_overwrites():
    plugin = """
        import helpers
        class Plugin(Controller):
            def decide(self, link, request): return request.reward {} helpers.MIN_REWARD
    """
    trace = {"file": "log.csv", "arrival": "in", "departure": "out", "reward": "pay"}

    def run_study(capacity=1, first_departure=1, operator=">", min_reward=1):
        """Return the number of accepted requests and of reused replications."""
        write_file(Path("log.csv"), f"in,out,pay\n0,{first_departure},2\n1,2,3\n1,3,4\n5,6,1")
        write_plugin(Path("plugin.py"), plugin.format(operator))
        write_file(Path("helpers.py"), f"MIN_REWARD = {min_reward}")
        scenario = {"link": {"capacity": capacity, "trace": trace}}
        results = linksim.run(scenario, {"plugin": "plugin.py:Plugin"}, out="out")
        return get_mean(results, "plugin", "accepted"), get_reused_count(results)

    assert run_study() == (2, 0)
    assert run_study(capacity=2) == (3, 0)
    assert run_study(first_departure=4) == (1, 0)
    assert run_study(operator="<") == (0, 0)
    assert run_study(min_reward=0) == (3, 0)
    assert run_study() == (2, 1)
    assert get_mean(linksim.open_results("out", study=3), "plugin", "accepted") == 1


PRICES = {"minimum": 5}


@attrs.define
class MinimumPrice(Controller):
    factor: float = 1

    def decide(self, link, request):
        return request.reward > self.factor * PRICES["minimum"]


def run_and_count_reused(controller):
    return get_reused_count(linksim.run(create_quick_scenario(), {"price": controller}, out="out"))


@pytest.mark.slow
def test_cache_with_controller_object_reuses_until_settings_change():
    controllers = [MinimumPrice(), MinimumPrice(), MinimumPrice(2)]
    assert [run_and_count_reused(controller) for controller in controllers] == [0, 2, 0]


@pytest.mark.slow
def test_cache_with_changed_global_does_not_reuse(monkeypatch):
    run_and_count_reused(MinimumPrice())
    monkeypatch.setitem(PRICES, "minimum", 1)
    assert run_and_count_reused(MinimumPrice()) == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "statement",
    [
        "from helpers import Holder; min_reward = Holder().min_reward",
        "import helpers; min_reward = len(helpers.Holder())",
        "min_reward = float(open(self.files['a']).read())",
    ],
)
def test_cache_with_changed_indirect_input_does_not_reuse(statement, tmp_path, monkeypatch):
    plugin = f"""
        @attrs.define
        class Plugin(Controller):
            files: dict
            def prepare(self, model, trainer):
                {statement}
                self.min_reward = min_reward
            def decide(self, link, request): return request.reward > self.min_reward
    """
    helpers = """
        import attrs
        from constants import MIN_REWARD
        @attrs.define
        class Holder:
            min_reward: int = MIN_REWARD
            def __len__(self): return MIN_REWARD
    """
    write_plugin(Path("plugin.py"), plugin)
    write_file(Path("site/helpers.py"), helpers)
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run_study(min_reward):
        """Return whether any request is accepted, and the number of reused replications."""
        write_file(Path("site/constants.py"), f"MIN_REWARD = {min_reward}")
        write_file(Path("min_reward.txt"), str(min_reward))
        settings = {"use": "plugin.py:Plugin", "files": {"a": "min_reward.txt"}}
        results = linksim.run(create_quick_scenario(), {"plugin": settings}, out="out")
        for name in ("helpers", "constants"):
            sys.modules.pop(name, None)
        return get_mean(results, "plugin", "accepted") > 0, get_reused_count(results)

    assert [run_study(0), run_study(99), run_study(0)] == [(True, 0), (False, 0), (True, 2)]
