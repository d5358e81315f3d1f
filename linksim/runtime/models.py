"""Queries that apply to any model, with defaults for the capabilities that it lacks."""

from collections.abc import Iterable

from linksim.api.capabilities import HasBounds, HasTrainingModel, Solvable
from linksim.api.controller import BaseController, defines_hook
from linksim.api.engines import check_engine
from linksim.api.metrics import Bound
from linksim.api.model import BatchModel, Model
from linksim.api.run import RunSettings
from linksim.errors import add_error_context


def get_training_model(model: Model) -> Model:
    """Return the version of `model` that controllers may see and train on."""
    return model.training_model if isinstance(model, HasTrainingModel) else model


def resolve_plan(model: Model, settings: RunSettings) -> RunSettings:
    """Return the plan of `model` for the `settings` of a `[run]` table."""
    with add_error_context("run"):
        check_engine(model, settings)
        return model.workload.resolve_plan(settings)


def has_reported_metrics(model: Model, controllers: Iterable[BaseController]) -> bool:
    """Return True if `model` or one of `controllers` has metrics that only a run reveals."""
    return not model.metrics or any(defines_hook(item, "get_metrics") for item in controllers)


def get_python_engine(model: Model) -> str:
    """Return the name of the engine on which `model` runs a controller that is not compiled."""
    return model.python_engine if isinstance(model, BatchModel) else "python"


def supports_compiled_controllers(model: Model) -> bool:
    """Return True if `model` can run a controller compiled."""
    return isinstance(model, BatchModel)


def compute_bounds(model: Model, plan: RunSettings) -> tuple[Bound, ...]:
    """Return the bounds of `model` for `plan`, if it has any."""
    return model.compute_bounds(plan) if isinstance(model, HasBounds) else ()


def is_fast_to_solve(model: Model, controller: BaseController) -> bool:
    """Return True if a search can afford to solve `controller` on `model` at each of its points."""
    return isinstance(model, Solvable) and model.solver.is_fast(controller)
