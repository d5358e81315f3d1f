"""Randomness and state that a function shares with its other calls, and ignored parameters."""

import dataclasses
import functools
import random

import numpy as np
import pytest
from scipy import stats
from support import get_mean, write_file

import linksim
from linksim.testing import check_model

IMPORTED_GENERATORS = """
from random import expovariate, random
from numpy.random import exponential
from scipy import stats

SERVICE = stats.expon()

def simulate():
    return {"a": expovariate(1), "b": random(), "c": exponential(), "d": SERVICE.rvs()}
"""

SHARED_SETTINGS = """
class Settings:
    nurses = 1

def simulate(rng, nurses=0, always_sets=False):
    if nurses or always_sets:
        Settings.nurses = nurses
    return {"cost": Settings.nurses + rng.random()}
"""


@pytest.mark.parametrize(
    "create_sampler",
    [
        lambda: stats.uniform().rvs,
        lambda: functools.partial(random.uniform, 0, 1),
        lambda: functools.partial(np.random.uniform, 0, 1),
    ],
)
def test_run_arguments_that_use_global_generator_draw_independent_values(create_sampler):
    def simulate(first, second):
        return {"distance": np.mean([abs(first() - second()) for _ in range(100)])}

    model = {"use": simulate, "first": create_sampler(), "second": create_sampler()}
    results = linksim.run({"model": model})
    assert get_mean(results, "default", "distance") == pytest.approx(1 / 3, abs=0.03)


def test_run_controller_that_uses_global_generator_follows_seed():
    def simulate(controller):
        return {"x": controller.rvs()}

    results = linksim.run(simulate, {"a": stats.expon(), "b": stats.expon()})
    assert results.replications["value"].nunique() == 10


def test_check_model_imported_global_generators_survive_pickling(tmp_path):
    check_model(f"{write_file(tmp_path / 'model.py', IMPORTED_GENERATORS)}:simulate")


def test_run_imported_global_generators_reuse_stored_replications(tmp_path):
    use = f"{write_file(tmp_path / 'model.py', IMPORTED_GENERATORS)}:simulate"
    linksim.run(use, out=tmp_path / "results")
    random.random()
    np.random.random()
    [note] = linksim.run(use, out=tmp_path / "results").notes
    assert note.startswith("10 replications were stored")


@pytest.mark.parametrize("names", [("base", "more"), ("more", "base")])
@pytest.mark.parametrize("always_sets", [False, True])
def test_check_state_from_other_alternative_is_reported(tmp_path, names, always_sets):
    use = f"{write_file(tmp_path / 'model.py', SHARED_SETTINGS)}:simulate"
    tables = {"base": {}, "more": {"nurses": 5}}
    controllers = {name: tables[name] for name in names}
    model = {"use": use, "always_sets": always_sets}
    errors = linksim.check({"model": model, "controllers": controllers})
    assert errors["more"] == []
    assert ("once the other alternatives have run" in "".join(errors["base"])) != always_sets


@dataclasses.dataclass
class Station:
    pumps: int = 2
    rate: float = 1.0


def simulate_station(rng, station: Station, prices: dict, arrival_rate=1.0, **options):
    return {"x": rng.random()}


@pytest.mark.parametrize(
    ("model", "alternative", "expected"),
    [
        ({}, {"station": {"pumps": 4}}, ["model.station.pumps has no effect"]),
        ({}, {"station": {"rate": 4}}, []),
        ({}, {"station": Station()}, ["model.station.pumps has no effect"]),
        ({}, {"prices": {"diesel": 4}}, ["model.prices has no effect"]),
        ({"arival_rate": 2}, {}, ["did you mean 'arrival_rate'?"]),
        ({}, {"arival_rate": 2}, ["did you mean 'arrival_rate'?"]),
        ({"minimise": "x"}, {}, ["did you mean 'minimize'?"]),
        ({"verbose": True}, {}, []),
    ],
)
def test_run_ignored_parameter_gets_note(model, alternative, expected):
    model = {"use": simulate_station, "station": {"pumps": 3}, "prices": {"petrol": 1}, **model}
    notes = linksim.run({"model": model, "controllers": {"a": alternative}}).notes
    assert all(text in note for text, note in zip(expected, notes, strict=True))


def test_run_plain_class_raises_with_advice():
    with pytest.raises(linksim.InputError, match="got the class Station; name a function"):
        linksim.run({"model": {"use": Station}})


def test_run_parameter_outside_model_table_raises_with_table_name():
    with pytest.raises(linksim.InputError, match=r"such as \[model\]"):
        linksim.run(lambda nurses=2: {"x": nurses}, overrides={"nurses": 3})
