"""Mechanisms that users write."""

import subprocess
import sys
from pathlib import Path

import attrs
import numpy as np
import pytest
from procurement_support import create_misreport_overrides, get_supplier_means
from support import create_market_scenario, get_mean, get_record, write_file

import linksim
from linksim.controllers.procurement.mc import MC
from linksim.procurement import Controller, savings


@attrs.define
class RoundRobin(Controller):
    turn: int = attrs.field(init=False, default=0)

    def allocate(self, bids):
        self.turn += 1
        return bids.capacity * (np.arange(len(bids.price)) == self.turn % 3)

    def pay(self, bids, awards, deliveries):
        return savings(bids, deliveries)


@linksim.compiled
class CompiledRoundRobin(RoundRobin):
    pass


@attrs.define
class PeriodDependent(MC):
    """It inherits `stationary = True`, which is wrong."""

    def pay(self, bids, awards, deliveries):
        return super().pay(bids, awards, deliveries) + 10 * bids.period


class RisingMarkup(Controller):
    markup = 0

    def pay(self, bids, awards, deliveries):
        return awards * (bids.price + self.markup)

    def update(self):
        self.markup += 1


def run_three_periods(controllers):
    overrides = create_misreport_overrides(1, 125) | {"run.requests": 3}
    return linksim.run("procurement/dynamic", controllers, only=[], overrides=overrides)


def test_mechanism_with_state_allocates_by_period():
    results = run_three_periods({"plain": RoundRobin})
    assert get_supplier_means(results, "plain", "award") == [125 * 0.75**2, 50, 75]


@pytest.mark.slow
def test_mechanism_compiled_equals_python():
    results = run_three_periods({"plain": RoundRobin, "compiled": CompiledRoundRobin})
    assert results.engines == {"plain": "python", "compiled": "compiled"}
    assert {record["diff"] for record in results.records()} == {0}


@pytest.mark.slow
def test_mechanism_calling_unresolved_lazy_exports_compiles():
    script = """
        import linksim
        import linksim.procurement
        lazy from linksim.procurement import savings

        @linksim.compiled
        class Mechanism(linksim.procurement.Controller):
            def pay(self, bids, awards, deliveries):
                return savings(bids, linksim.procurement.cheapest_first(bids))

        results = linksim.run("procurement/static", {"mine": Mechanism}, only=["vcg"], workers=1)
        assert results.engines["mine"] == "compiled"
        assert {record["diff"] for record in results.records()} == {0}
    """
    subprocess.run([sys.executable, write_file(Path("script.py"), script)], check=True)


def test_solve_nonstationary_mechanism_gives_note():
    results = linksim.solve("procurement/dynamic", {"plain": RoundRobin})
    assert "not `stationary`" in results.notes[-1]


@pytest.mark.parametrize(
    ("hook", "return_value", "message"),
    [
        ("pay", None, "pay must return a number for each of the 3 bidders, but returned None"),
        ("pay", 5.0, "a number for each"),
        ("pay", [1, np.nan, 1], "payments must be finite"),
        ("allocate", [101, 0, 0], "from 0 to the bid capacity"),
        ("allocate", [100, 50, 1], "at most the demand"),
    ],
)
def test_hook_invalid_return_value_raises(hook, return_value, message):
    hooks = {"pay": lambda self, bids, awards, deliveries: deliveries}
    hooks[hook] = lambda *arguments: return_value
    mechanism_class = type("Invalid", (Controller,), hooks)
    with pytest.raises(linksim.PluginError, match=message):
        linksim.run("procurement/static", {"invalid": mechanism_class}, only=[])


def test_run_wrongly_stationary_mechanism_is_not_cached():
    overrides = {"run.replications": 2}
    results = linksim.run(
        "procurement/markov", {"mine": PeriodDependent}, only=["mc"], overrides=overrides
    )
    difference = get_record(results, "mine", "outlay")["diff"]
    assert difference == pytest.approx(30 * 0.75 / 0.25**2, abs=1e-3)


@pytest.mark.slow
def test_check_wrongly_stationary_mechanism_gives_error():
    errors = linksim.check(PeriodDependent, "procurement/markov")["PeriodDependent"]
    assert "depend on the period" in errors[0]


@pytest.mark.parametrize(
    ("command", "metric"), [(linksim.solve, "outlay"), (linksim.audit, "lie_gain")]
)
def test_exact_command_wrongly_stationary_mechanism_gives_note(command, metric):
    results = command("procurement/dynamic", {"mine": PeriodDependent})
    assert get_mean(results, "mine", metric) is None
    assert "depend on the period" in results.notes[-1]


def test_update_by_default_follows_each_period():
    scenario = create_market_scenario([(1, 1)], 1) | {"run": {"requests": 4}}
    results = linksim.run(scenario, {"rising": RisingMarkup()})
    assert get_mean(results, "rising", "outlay") == 1 + 2 + 3 + 4


@pytest.mark.parametrize("command", [linksim.run, linksim.audit])
def test_training_precedes_measurement(command):
    results = command(
        create_market_scenario([(1, 1)], 1), {"rising": RisingMarkup(train_requests=3)}
    )
    assert get_mean(results, "rising", "outlay") == 1 + 3


@pytest.mark.slow
def test_audit_learning_curve_has_label_of_training_metric():
    scenario = create_market_scenario([(1, 1)], 1)
    results = linksim.audit(scenario, {"rising": RisingMarkup(train_requests=3)})
    assert results.plot()["Learning curve"].axes[0].get_ylabel() == "Buyer's outlay (per run)"
