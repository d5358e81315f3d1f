"""The runner and the training loop, through a model that an outside package would write."""

from pathlib import Path

import pandas as pd
import pytest
from support import get_mean, get_record, write_file

import linksim

# Step t offers the value t, and the controller accepts it or not.
MODEL = """
import attrs, numpy as np, linksim
from linksim import extending as api

class Controller(api.BaseController):
    def decide(self, value: float) -> bool:
        return True

@linksim.compiled
@attrs.define
class Even(Controller):
    def decide(self, value):
        return value % 2 == 0

@attrs.define
class Rising(Controller):
    train_requests = 100
    update_every = 10
    update_count: int = attrs.field(init=False, default=0)

    def update(self):
        self.update_count += 1

class Seeded(Controller):
    def prepare(self, model, trainer):
        self.limit = trainer.rng.uniform(0, 20)

    def decide(self, value):
        return bool(value < self.limit)

class Prepared(Controller):
    def prepare(self, model, trainer):
        trainer.advance(0.5)

class Invalid(Controller):
    def decide(self, value):
        raise linksim.InputError("is too low", key="limit")

class Forgetful(Controller):
    def decide(self, value):
        pass

def sum_accepted(controller, values):
    total = 0.0
    for value in values:
        if controller.decide(value):
            total += value
    return total

class RampWorkload(api.BatchWorkload):
    def iter_batches(self, plan, streams, interval_count=1):
        start = int(plan.warmup)
        stop = start + plan.requests
        step = 0
        for end in np.linspace(start, stop, interval_count + 1).astype(int).tolist():
            yield api.Batch(np.arange(step, end, dtype=float), end / stop)
            yield api.Checkpoint(end, end)
            step = end

class RampSimulation(api.Simulation):
    def __init__(self, session):
        self.session = session
        self.driver = api.KernelDriver(sum_accepted, session, {"decide": api.check_boolean})
        self.total = 0.0
        self.is_measuring = False

    def start_measurement(self, time):
        self.is_measuring = True

    def advance(self, batch):
        for offset, count in self.driver.split_steps(len(batch), 7):
            self.total += self.driver.run(count, batch[offset : offset + count])
        if self.is_measuring and self.session.on_events:
            self.session.on_events({"value": batch})

    def get_totals(self, time):
        return {"total": np.array([self.total]), "duration": np.array([time], float)}

    def finalize(self):
        return {"steps": np.array([self.driver.step_count], float)}

class RampModel(api.BatchModel):
    controller_base = Controller
    baseline = "ramp_model:Even"
    metrics = (api.Metric("rate", headline=True), api.Metric("steps"))
    objective = api.Objective("rate", maximize=True)
    workload = RampWorkload()

    @classmethod
    def read(cls, table, resolve_path):
        return cls()

    def create_simulation(self, session, plan):
        return RampSimulation(session)

    def compute_metrics(self, totals, plan):
        return {"rate": totals["total"] / totals["duration"]}
"""


@pytest.fixture(autouse=True)
def install_model(tmp_path, monkeypatch):
    site = tmp_path / "site"
    write_file(site / "ramp_model.py", MODEL)
    write_file(site / "ramp-1.dist-info/METADATA", "Name: ramp\nVersion: 1\n")
    entry_points = "[linksim.models]\nramp = ramp_model:RampModel\n"
    write_file(site / "ramp-1.dist-info/entry_points.txt", entry_points)
    monkeypatch.syspath_prepend(site)


def run_ramp(class_name, events=None, **settings):
    run = {"requests": 10, "warmup": 10, "replications": 2, "engine": "python"} | settings
    controllers = {"policy": f"ramp_model:{class_name}"}
    return linksim.run({"ramp": {}, "run": run}, controllers, events=events)


@pytest.mark.parametrize("engine", ["python", pytest.param("compiled", marks=pytest.mark.slow)])
def test_batch_model_totals_exclude_warmup(engine):
    results = run_ramp("Even", engine=engine)
    assert results.engines == {"policy": engine}
    assert get_mean(results, "policy", "rate") == (10 + 12 + 14 + 16 + 18) / 10


def test_batch_model_reports_finalized_metrics():
    assert get_mean(run_ramp("Even"), "policy", "steps") == 20


def test_batch_model_events_start_after_warmup():
    run_ramp("Even", events="events.csv", replications=1)
    assert pd.read_csv(Path("events.csv"))["value"].tolist() == list(range(10, 20))


def test_training_calls_update_at_each_interval():
    assert run_ramp("Rising").controllers["policy"].update_count == 10


def test_learning_curve_has_metric_of_each_interval():
    [line] = run_ramp("Rising").plot()["Learning curve"].axes[0].lines
    assert list(line.get_xdata()) == list(range(2, 101, 2))
    assert list(line.get_ydata()) == [step_count - 1.5 for step_count in range(2, 101, 2)]


def test_controller_that_uses_trainer_is_trained_repeatedly():
    results = run_ramp("Seeded", warmup=0, requests=20, trainings=5, replications=5)
    record = get_record(results, "policy", "rate")
    assert record["low"] < record["mean"] < record["high"]
    assert "5 trainings of policy" in str(results)


def test_controller_that_only_reports_progress_is_not_a_learner():
    assert "training" not in str(run_ramp("Prepared", trainings=5))


def test_invalid_return_value_names_hook():
    with pytest.raises(linksim.PluginError, match=r"decide must return a boolean.* returned None"):
        run_ramp("Forgetful")


def test_input_error_in_hook_names_controller_once():
    with pytest.raises(linksim.InputError) as raised:
        run_ramp("Invalid")
    assert raised.value.key == "controllers.policy.limit"


def test_training_past_limit_names_train_requests():
    controllers = {"policy": {"use": "ramp_model:Rising", "train_requests": 10**11}}
    with pytest.raises(linksim.InputError) as raised:
        linksim.run({"ramp": {}}, controllers)
    assert raised.value.key == "controllers.policy.train_requests"
