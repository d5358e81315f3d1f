"""`check_model` on every built-in model, and on models that break the contract."""

import itertools
import threading
from typing import NamedTuple

import numpy as np
import pytest

import linksim
from linksim import extending as api
from linksim.runtime.registry import find_model, list_model_names
from linksim.testing import check_model


class Case(NamedTuple):
    """A short run of a bundled `scenario` with `controllers`, and how its events add up."""

    scenario: str
    controllers: tuple[str, ...]
    overrides: dict
    event_totals: dict


def compute_discounted_outlay(events):
    return ((events["payment"] + events["extra_payment"]) * 0.5 ** events["period"]).sum()


SLOT_SECONDS = 2
REQUEST_TOTALS = {
    "offered": len,
    "accepted": lambda events: (events["outcome"] == "accepted").sum(),
}
# A new model needs one entry here.
CASES = {
    "link": Case(
        "link/three-classes",
        ("always-accept", "dp-greedy"),
        {"run.requests": 300, "link.discount_rate": 0},
        REQUEST_TOTALS,
    ),
    "network": Case(
        "network/triangle",
        ("first-fit", "least-loaded"),
        {"run.requests": 300},
        REQUEST_TOTALS,
    ),
    "procurement": Case(
        "procurement/markov",
        ("pivot", "dmc"),
        {"run.requests": 10, "procurement.discount": 0.5},
        {"outlay": compute_discounted_outlay},
    ),
    "sensors": Case(
        "sensors/ring",
        ("qmdp-online", "fcr", "tqsa-a", "qsa-a", "optimal"),
        {"run.requests": 100, "run.warmup": 5, "sensors.edges": "exit"},
        {
            "cost": lambda events: events["cost"].mean(),
            "awake": lambda events: events["awake"].mean(),
        },
    ),
    "staffing": Case(
        "staffing/tiny",
        ("edf", "prio-pull"),
        {"run.duration": 48, "run.warmup": 6},
        {"arrived": len},
    ),
    "traffic": Case(
        "traffic/single",
        ("fixed", "max-pressure"),
        {"run.requests": 100, "run.warmup": 20},
        {"delay": lambda events: SLOT_SECONDS * events["waiting"].sum() / events.attrs["arrived"]},
    ),
}


def test_cases_cover_every_built_in_model():
    names = [
        name for name in list_model_names() if find_model(name).__module__.startswith("linksim.")
    ]
    assert sorted(CASES) == names


@pytest.mark.parametrize("engine", ["python", pytest.param("auto", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", CASES)
def test_built_in_model_meets_contract(name, engine):
    case = CASES[name]
    controllers = {controller: {} for controller in case.controllers}
    overrides = case.overrides | {"run.engine": engine, "controllers": controllers}
    check_model(case.scenario, overrides=overrides, event_totals=case.event_totals)


def test_check_model_leaking_state_is_not_repeatable():
    counter = itertools.count()
    with pytest.raises(AssertionError, match=r"not repeatable: x of default was 0\.0, then 2\.0"):
        check_model(lambda: {"x": next(counter)})


def test_check_model_demand_that_controllers_consume_is_not_paired():
    class SharedGenerator(api.SimpleModel):
        def __init__(self):
            self.latest = (None, None)

        def simulate(self, controller, plan, streams):
            if self.latest[0] is not streams:
                self.latest = (streams, streams.generator("demand"))
            return {"x": self.latest[1].random()}

    with pytest.raises(AssertionError, match=r"^not paired: x of default"):
        check_model(SharedGenerator)


def test_check_model_lock_is_not_picklable():
    lock = threading.Lock()
    with pytest.raises(AssertionError, match=r"^not picklable"):
        check_model(lambda: {"x": lock.locked()})


def test_check_model_state_that_pickling_drops_is_reported():
    class Lossy(api.SimpleModel):
        rate = 1

        def __init__(self):
            self.rate = 2

        def __getstate__(self):
            return None

        def simulate(self, controller, plan, streams):
            return {"x": self.rate}

    with pytest.raises(AssertionError, match=r"^changed by pickling: x of default was 2"):
        check_model(Lossy)


def test_check_model_result_that_depends_on_engine_is_reported():
    @linksim.compiled
    class Marked(api.BaseController):
        pass

    class EngineSimulation(api.Simulation):
        def __init__(self, is_compiled):
            self.is_compiled = is_compiled

        def advance(self, batch):
            pass

        def finalize(self):
            return {"x": np.array([self.is_compiled], float)}

    class EmptyWorkload(api.BatchWorkload):
        def iter_batches(self, plan, streams, interval_count=1):
            return iter([api.Checkpoint(0), api.Checkpoint(1)])

    class EngineModel(api.BatchModel):
        metrics = (api.Metric("x"),)
        objective = api.Objective("x", maximize=True)
        workload = EmptyWorkload()

        def create_simulation(self, session, plan):
            return EngineSimulation(session.handle.is_compiled)

    with pytest.raises(AssertionError, match=r"^the engines disagree"):
        check_model({"model": {"use": EngineModel}, "controllers": {"a": {"use": Marked}}})


def test_check_model_wrong_event_total_is_reported():
    overrides = {"run.requests": 50, "run.engine": "python", "controllers": None}
    with pytest.raises(AssertionError, match=r"^events do not add up: accepted of always-accept"):
        check_model(
            "link/ten-classes", overrides=overrides, event_totals={"accepted": lambda _: -1}
        )
