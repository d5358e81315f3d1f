"""The model contract. A package registers a model under the entry point group `linksim.models`.

A model extends `SimpleModel` or `BatchModel`. `linksim.api.capabilities` has the optional parts.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self, override

import attrs

from linksim.api.controller import BaseController
from linksim.api.handle import ControllerSession
from linksim.api.metrics import NO_OBJECTIVE, AxisLabels, Metric, MetricValues, Objective
from linksim.api.reported import ReportedValues
from linksim.api.run import RunSettings
from linksim.api.workload import BatchWorkload, UnsizedWorkload, Workload
from linksim.config.schema import structure
from linksim.config.signatures import create_instance
from linksim.jit.introspection import uses_variable
from linksim.numerics.streams import RandomStreams
from linksim.utils.arrays import Floats

type PathResolver = Callable[[str], Path]
"""Returns the path of a file that a scenario names, and records it as an input."""

type Totals = dict[str, Floats]
"""Additive counters by name. The runner subtracts them, and may stack them on a first axis."""

DEFAULT_CONTROLLER = "default"
"""The name of the controller that runs if neither the scenario nor the model names one."""

_DEFAULT_WORKLOAD = Workload()
_UNSIZED_WORKLOAD = UnsizedWorkload()
_PLAN_PARAMETER_INDEX = 2


class Model[C: BaseController = Any](ABC):  # noqa: B024
    """A random system, built from the scenario table of its name. It is immutable.

    A user's own class is built from the `[model]` table instead.

    Attributes
    ----------
    controller_base
        The class that the model's controllers extend.
    baseline
        The name of the controller that runs if a scenario names none. The default is an instance
        of `controller_base` itself.
    step_name
        What `run.requests` and `train_requests` count, for messages and axis labels.
    scenario_package
        The package that holds scenarios which run by name, if there is one.
    starter_package
        The package that `linksim new` copies, if there is one.
    command_metric_names
        The metrics that only the model's own commands report, which `[labels]` may also name.
    """

    controller_base: ClassVar[type[BaseController]] = BaseController
    baseline: ClassVar[str] = DEFAULT_CONTROLLER
    step_name: ClassVar[str] = "steps"
    scenario_package: ClassVar[str] = ""
    starter_package: ClassVar[str] = ""
    command_metric_names: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def read(cls, table: Mapping[str, Any], resolve_path: PathResolver) -> Self:
        """Build the model from its scenario `table`, finding files with `resolve_path`.

        By default the keys are the parameters of the constructor.
        """
        is_attrs_class: bool = attrs.has(cls)
        return structure(table, cls) if is_attrs_class else create_instance(cls, table)

    @property
    def metrics(self) -> Sequence[Metric]:
        """The metrics of a replication. With none, they are whatever `simulate` returns."""
        return ()

    @property
    def objective(self) -> Objective:
        """The metric that decides which controller is best. By default there is no verdict."""
        return NO_OBJECTIVE

    @property
    def system(self) -> Any:
        """The data that a controller's `prepare` receives. By default it is the model."""
        return self

    @property
    def workload(self) -> Workload:
        """The planner of the model's runs. By default a run has 10,000 steps."""
        return _DEFAULT_WORKLOAD

    @property
    def setting_labels(self) -> AxisLabels:
        """The label and unit of swept settings by their last key. The default is the key."""
        return {}

    def __deepcopy__(self, memo: object) -> Self:
        return self


class SimpleModel[C: BaseController](Model[C]):
    """A model that simulates one controller in one Python function."""

    @property
    @override
    def workload(self) -> Workload:
        return _DEFAULT_WORKLOAD if _reads_plan(type(self).simulate) else _UNSIZED_WORKLOAD

    @abstractmethod
    def simulate(
        self, controller: C, plan: RunSettings, streams: RandomStreams
    ) -> Mapping[str, Any] | ReportedValues:
        """Simulate one replication.

        Parameters
        ----------
        controller
            A started copy of the prepared controller.
        plan
            The run's length and warm-up.
        streams
            The source of all random demand. Every controller gets the same streams.

        Returns
        -------
        Mapping
            For each metric a number, or a sequence with a number for each group. A model that
            declares no `metrics` returns a mapping for a metric with groups.
        """


@functools.lru_cache(maxsize=64)
def _reads_plan(simulate: Callable[..., Any]) -> bool:
    """Return False if the method `simulate` certainly ignores its parameter `plan`."""
    code = getattr(simulate, "__code__", None)
    if code is None or code.co_argcount <= _PLAN_PARAMETER_INDEX:
        return True
    return uses_variable(code, code.co_varnames[_PLAN_PARAMETER_INDEX])


class Simulation[B](ABC):
    """The state of one controller's run of a `BatchModel`, whose batches have type `B`."""

    @abstractmethod
    def advance(self, batch: B) -> None:
        """Simulate the demand in `batch`, which other simulations share and must not change."""

    def start_measurement(self, time: float) -> None:  # noqa: B027
        """Reset whatever is not additive, such as a maximum, as the warm-up ends at `time`."""

    def get_totals(self, time: float) -> Totals:
        """Return new arrays of the counters accumulated up to the checkpoint at `time`.

        Differences between checkpoints give the measurement without its warm-up, the blocks of
        the bootstrap and the learning curve. The counter `duration` is required for a bootstrap.
        """
        return {}

    def finalize(self) -> MetricValues:
        """Return the metrics that totals do not determine, such as a quantile, after the run."""
        return {}


class BatchModel[C: BaseController, B](Model[C]):
    """A model whose controllers, of type `C`, run in lockstep on shared batches of type `B`.

    The runner adds compiled controllers, training, events, warm-up deletion and the bootstrap.

    Attributes
    ----------
    learning_metric
        The metric that the learning curve shows. By default it is the objective.
    python_engine
        The name that results give to the engine of a controller that is not compiled.
    """

    learning_metric: ClassVar[str] = ""
    python_engine: ClassVar[str] = "python"

    @property
    @abstractmethod
    def metrics(self) -> Sequence[Metric]:
        """The metrics that a replication measures."""

    @property
    @abstractmethod
    def objective(self) -> Objective:
        """The metric that decides which controller is best."""

    @property
    @abstractmethod
    def workload(self) -> BatchWorkload[B]:
        """The source of the model's batches."""

    @abstractmethod
    def create_simulation(self, session: ControllerSession[C], plan: RunSettings) -> Simulation[B]:
        """Return the initial state of a run of `plan` with the controller in `session`."""

    def compute_metrics(self, totals: Totals, plan: RunSettings) -> MetricValues:
        """Return the metrics that `totals` determine in a run of `plan`.

        If the totals are stacked on a first axis, by interval or resample, so are the metrics.
        """
        return {}

    def select_block_totals(self, block_totals: Totals) -> Totals:
        """Return those of `block_totals`, stacked by block, that the bootstrap can resample."""
        return block_totals
