"""A `Model` subclass or instance under `[model]`, and controllers that share a model's file."""

import dataclasses
from pathlib import Path

import pytest
from support import get_mean, run_cli, write_file

import linksim
from linksim import extending as api

SHELF = """
    import abc, attrs
    from linksim import extending as api

    class Policy(api.BaseController, abc.ABC):
        @abc.abstractmethod
        def order(self): ...

    @attrs.define
    class Constant(Policy):
        size: int = 3
        def order(self):
            return self.size

    @attrs.frozen
    class Shelf(api.SimpleModel):
        price: float = 1.0
        controller_base = Policy
        baseline = "Constant"
        metrics = (api.Metric("cost", headline=True), api.Metric("days"))
        objective = api.Objective("cost", maximize=False)

        def simulate(self, controller, plan, streams):
            return {"cost": self.price * controller.order(), "days": plan.requests}
"""


@dataclasses.dataclass(frozen=True)
class Coin(api.SimpleModel):
    probability: float = 0.5

    def simulate(self, controller, plan, streams):
        return {"heads": (streams.generator("flips").random(1000) < self.probability).mean()}


def test_model_class_in_file_runs_with_its_baseline():
    write_file(Path("shelf.py"), SHELF)
    results = linksim.run("shelf.py:Shelf", overrides={"model.price": 2, "run.requests": 7})
    assert list(results.summary["mean"]) == [6, 7]
    assert "of 7 steps" in results.title
    assert run_cli("check", "shelf.py:Shelf").stdout == "Constant: ok\n"


def test_model_class_accepts_controllers_from_its_file_and_from_neighbour():
    write_file(Path("project/shelf.py"), SHELF)
    rules = "from shelf import Policy\nclass One(Policy):\n    def order(self): return 1"
    write_file(Path("project/rules.py"), rules)
    scenario = """
        model = { use = "shelf.py:Shelf", maximize = "cost" }
        controllers.one.use = "rules.py:One"
        controllers.five = { use = "shelf.py:Constant", size = 5 }
    """
    results = linksim.run(write_file(Path("project/scenario.toml"), scenario))
    assert [get_mean(results, name, "cost") for name in ("one", "five")] == [1, 5]
    assert results.verdict == "Best on cost (higher is better): five."


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_function_and_controller_files_share_classes_of_helper(workers):
    write_file(Path("kinds.py"), "import enum\nclass Kind(enum.Enum):\n    URGENT = 1")
    model = """
        from kinds import Kind
        def simulate(controller):
            return {"is_same": controller.select() is Kind.URGENT}
    """
    write_file(Path("model.py"), model)
    rules = "import kinds\nclass Rule:\n    def select(self): return kinds.Kind.URGENT"
    write_file(Path("rules.py"), rules)
    results = linksim.run("model.py:simulate", {"rule": "rules.py:Rule"}, workers=workers)
    assert get_mean(results, "rule", "is_same") == 1


@pytest.mark.parametrize("use", [Coin, Coin(0.9)])
def test_model_with_simulate_only_reports_what_it_returns(use):
    results = linksim.run(use, overrides={"model.probability": 0.2})
    assert results.title == "Coin: 10 replications, seed 1"
    assert get_mean(results, "default", "heads") == pytest.approx(0.2, abs=0.02)


def test_model_instances_with_different_fields_are_stored_separately():
    for probability in (0.1, 0.9):
        results = linksim.run(Coin(probability), out="store")
        assert get_mean(results, "default", "heads") == pytest.approx(probability, abs=0.02)
        assert results.notes == ()


def test_model_class_without_simulate_raises():
    with pytest.raises(linksim.PluginError, match="Empty must define simulate"):
        linksim.run(type("Empty", (api.SimpleModel,), {}))


def test_labels_of_reported_metrics_are_checked_after_run():
    results = linksim.run(Coin(), overrides={"labels.metrics": {"heads": "H", "haeds": "T"}})
    assert results.notes == ("labels.metrics: unknown metric 'haeds'; did you mean 'heads'?",)


def test_extending_exports_build_arrivals_and_read_table():
    settings = api.TableSettings(file=write_file(Path("rates.csv"), "rate\n2\n"))
    [rate], _ = api.read_table(
        Path("rates.csv"),
        settings,
        {"rate": "rate"},
        lambda table: api.read_amounts(table, "rate", settings),
    )
    classes = {"calls": api.ArrivalSettings(arrival_rate=rate)}
    arrivals = api.read_arrivals("classes", classes, api.ArrivalSettings(), 1, None, Path)
    times, _ = next(arrivals.iter_batches(api.RandomStreams(1), 10_000))
    assert len(times) / times[-1] == pytest.approx(2, rel=0.05)
    assert all(getattr(api, name) is not None for name in api.__all__)
