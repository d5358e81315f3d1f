"""Names whose accents are stored in different Unicode normalization forms."""

import pytest
from support import get_mean

import linksim
from linksim.link import load_policy

COMPOSED = "caf\u00e9"
DECOMPOSED = "cafe\u0301"
LINK_CLASS = {"arrival_rate": 1, "mean_holding": 1}
STAFFING_CLASS = {"arrival_rate": 0.1, "mean_work": 1, "within": 5, "target": 0.5}


@pytest.mark.parametrize(
    "scenario",
    [
        {"link": {"capacity": 2, "classes": dict.fromkeys([COMPOSED, DECOMPOSED], LINK_CLASS)}},
        {"staffing": {"classes": dict.fromkeys([COMPOSED, DECOMPOSED], STAFFING_CLASS)}},
    ],
)
def test_classes_same_name_in_two_forms_is_rejected(scenario):
    with pytest.raises(linksim.InputError, match=r"classes: .* is declared twice"):
        linksim.run(scenario)


@pytest.mark.parametrize(("saved", "requested"), [(COMPOSED, DECOMPOSED), (DECOMPOSED, COMPOSED)])
def test_saved_policy_name_in_other_form_finds_its_class(saved, requested):
    scenario = {
        "link": {"capacity": 3, "classes": {"other": LINK_CLASS, saved: LINK_CLASS}},
        "controllers": {"threshold": {"limits": {saved: 0}}},
    }
    linksim.save(scenario, "threshold", "threshold.policy")
    policy = load_policy("threshold.policy")
    assert policy.decide({requested: 0}, requested)
    assert not policy.decide({requested: 1}, requested)
    assert policy.decide({requested: 1}, "other")


def test_staffing_plan_shift_name_in_other_form_finds_its_shift():
    staffing = {
        "classes": {"calls": STAFFING_CLASS},
        "shifts": {COMPOSED: {}},
        "plan": {DECOMPOSED: [3]},
    }
    results = linksim.run({"staffing": staffing, "run": {"replications": 1, "engine": "python"}})
    assert get_mean(results, "edf", "headcount") == 3


def test_controller_setting_name_in_other_form_finds_its_class():
    link = {"capacity": 9, "classes": {DECOMPOSED: LINK_CLASS}}
    controllers = {"threshold": {"limits": {COMPOSED: -1}}}
    run = {"requests": 100, "engine": "python"}
    results = linksim.run({"link": link, "controllers": controllers, "run": run})
    assert get_mean(results, "threshold", "blocking") == 1
