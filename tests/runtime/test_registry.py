"""Where controllers come from, and that an write_versions always takes effect."""

import subprocess
import sys

import attrs
import pytest
from support import create_three_class_scenario, get_mean, with_short_run, write_file, write_plugin

import linksim
from linksim.link import Controller

NEVER = """
@attrs.define
class Never(Controller):
    level: int = attrs.field(default=1, validator=attrs.validators.ge(0))

    def decide(self, link, request):
        return False
"""


def count_accepted(spec):
    return get_mean(
        linksim.run(with_short_run(create_three_class_scenario()), {"rule": spec}),
        "rule",
        "accepted",
    )


def test_use_relative_file_is_found_beside_scenario(tmp_path):
    write_plugin(tmp_path / "study/rules.py", NEVER)
    text = """
        link = { capacity = 1, classes.a = { arrival_rate = 1, holding_rate = 1 } }
        run.requests = 100
        controllers.mine.use = "rules.py:Never"
    """
    results = linksim.run(write_file(tmp_path / "study/scenario.toml", text))
    assert (get_mean(results, "mine", "refused"), results.engines) == (100, {"mine": "simpy"})


def test_use_module_or_entry_point_finds_installed_class(tmp_path, monkeypatch):
    write_plugin(tmp_path / "site/outside_rules.py", NEVER)
    info = tmp_path / "site/outside-1.dist-info"
    write_file(info / "METADATA", "Name: outside\nVersion: 1\n")
    write_file(info / "entry_points.txt", "[linksim.controllers]\nnever = outside_rules:Never\n")
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert count_accepted("outside_rules:Never") == count_accepted("never") == 0


@pytest.mark.slow
def test_compiled_class_without_source_file_follows_changed_global():
    cell = """
@linksim.compiled
@attrs.define
class Rule(Controller):
    def decide(self, link, request):
        return request.reward > MIN_REWARD
"""
    notebook = {"linksim": linksim, "attrs": attrs, "Controller": Controller, "MIN_REWARD": 100}
    exec(cell, notebook)
    assert count_accepted(notebook["Rule"]()) == 0
    notebook["MIN_REWARD"] = 0
    assert count_accepted(notebook["Rule"]()) == count_accepted("always-accept")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"levle": 2}, "controllers.rule: unknown key 'levle'; did you mean 'level'"),
        ({"level": 1.5}, "controllers.rule.level: must be an integer, got 1.5"),
        ({"keep_learning": "no"}, "keep_learning: must be true or false, got 'no'"),
        ({"level": -1}, "'level' must be >= 0"),
        ({"update_every": 0}, "controllers.rule.update_every: must be at least 1"),
        ({"use": "rules.py:Nevr"}, "did you mean 'Never'"),
        ({"use": "missing.py:Never"}, "no file 'missing.py'"),
    ],
)
def test_controller_with_invalid_setting_raises_input_error(settings, message, tmp_path):
    write_plugin(tmp_path / "rules.py", NEVER)
    with pytest.raises(linksim.InputError, match=message):
        count_accepted({"use": "rules.py:Never"} | settings)


EDITED = """
import helpers

@linksim.compiled
@attrs.define
class Rule(Controller):
    def decide(self, link, request):
        return request.reward {} helpers.get_min_reward()
"""


def write_versions(directory, comparison, min_reward):
    write_plugin(directory / "rules.py", EDITED.format(comparison))
    write_file(
        directory / "helpers.py",
        f"MIN_REWARD = {min_reward}\ndef get_min_reward():\n    return MIN_REWARD\n",
    )


@pytest.mark.slow
def test_compiled_plugin_after_edit_is_current_in_this_and_a_new_process(tmp_path):
    all_accepted = count_accepted("always-accept")
    for comparison, min_reward, expected in ((">", 99, 0), ("<", 99, all_accepted), ("<", -1, 0)):
        write_versions(tmp_path, comparison, min_reward)
        assert count_accepted("rules.py:Rule") == expected
    write_versions(tmp_path, "<", 98)
    script = (
        f"import linksim; results = linksim.run({with_short_run(create_three_class_scenario())},"
        f" {{'r': 'rules.py:Rule'}})"
        "\nprint(results.summary.query('metric == \"accepted\"')['mean'].iloc[0])"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert float(process.stdout) == all_accepted


def test_plugin_after_edit_in_namespace_package_is_current(tmp_path):
    plugin = """
        from lib import constants

        class Rule(Controller):
            def decide(self, link, request):
                return constants.OPEN
    """
    write_plugin(tmp_path / "rules.py", plugin)
    for is_open in (True, False):
        write_file(tmp_path / "lib/constants.py", f"OPEN = {is_open}")
        assert (count_accepted("rules.py:Rule") > 0) == is_open


@attrs.define
class Counter(Controller):
    decision_count: int = attrs.field(init=False, default=0)

    def decide(self, link, request):
        self.decision_count += 1
        return self.decision_count <= 5


def test_run_with_controller_object_leaves_it_unchanged():
    controller = Counter()
    results = linksim.run(
        with_short_run(create_three_class_scenario(), warmup=0), {"rule": controller}
    )
    assert (get_mean(results, "rule", "accepted"), controller.decision_count) == (5, 0)


@attrs.define
class UnsetFields(Controller):
    unset_count: int = attrs.field(init=False)

    def prepare(self, model, trainer):
        self.undeclared = 3

    def decide(self, link, request):
        return link.used < self.undeclared


@pytest.mark.slow
def test_controller_copy_keeps_unset_fields_and_undeclared_attributes():
    assert count_accepted(UnsetFields()) == count_accepted(
        {"use": "threshold", "limits": {"all": 2}}
    )


def test_only_with_unlisted_built_in_suggests_controller_option():
    with pytest.raises(linksim.InputError, match="add it with --controller approx-dp"):
        linksim.run(create_three_class_scenario(), only=["approx-dp"])
