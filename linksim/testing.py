"""Assertions for the tests of a controller or a model."""

from collections.abc import Mapping
from typing import Any

from linksim.runtime.factory import ControllerSpec
from linksim.runtime.scenario import ScenarioSource, read_scenario
from linksim.study.check import check
from linksim.study.contract import EventTotals, find_contract_violations

__all__ = ["check_controller", "check_model"]


def check_controller(controller: ControllerSpec, scenario: ScenarioSource | None = None) -> None:
    """Fail a test if `linksim check` finds an error in a controller.

    Parameters
    ----------
    controller
        An object, a class, or a `use` string such as `"rules.py:Reserve"`.
    scenario
        The scenario to run it on. By default it is the starter scenario of its model.

    Raises
    ------
    AssertionError
        With one line for each error.
    """
    __tracebackhide__ = True
    errors_by_name = check(controller, scenario)
    messages = [f"{name}: {error}" for name, errors in errors_by_name.items() for error in errors]
    if messages:
        raise AssertionError("\n".join(messages))


def check_model(
    scenario: ScenarioSource,
    *,
    overrides: Mapping[str, Any] | None = None,
    event_totals: EventTotals | None = None,
) -> None:
    """Fail a test if a model breaks the contract that a study relies on.

    One replication runs about eight times for each controller, so keep the scenario short. It must
    give the same values in each of these cases:

    - when it is repeated after another replication;
    - whichever other controllers run with it, which makes differences paired;
    - after the model and the controllers are pickled, as for a worker;
    - on the Python engine, for each controller that runs compiled;
    - while events are recorded.

    Parameters
    ----------
    scenario
        A scenario in any form that `linksim.run` accepts, such as a function or a `Model`.
    overrides
        New values for dotted paths, such as `{"run.requests": 500}`.
    event_totals
        For the name of a metric, a function that computes it from a DataFrame of one replication's
        events, such as `{"offered": len}`. The result must equal the metric. The DataFrame's
        `attrs` has all metrics by name, for a ratio whose denominator is not in the events.

    Raises
    ------
    AssertionError
        With one line for each violation.
    PluginError
        If the code of the model or of a controller fails.
    """
    __tracebackhide__ = True
    messages = find_contract_violations(read_scenario(scenario, overrides), event_totals or {})
    if messages:
        raise AssertionError("\n".join(messages))
