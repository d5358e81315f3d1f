"""Optional capabilities of a model. A model has one by extending its class."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import attrs

from linksim.api.charts import Charts
from linksim.api.controller import BaseController
from linksim.api.fit import FitOutput
from linksim.api.handle import ControllerHandle, ControllerSession
from linksim.api.metrics import Bound, MetricValues
from linksim.api.model import Model, PathResolver, Simulation, Totals
from linksim.api.run import RunSettings
from linksim.api.search import SearchStrategy
from linksim.api.solver import Solver
from linksim.api.workload import Batch, Checkpoint
from linksim.numerics.streams import RandomStreams
from linksim.utils.arrays import Floats


class Solvable(ABC):
    """A model with exact answers, which `linksim solve` reports."""

    @property
    @abstractmethod
    def solver(self) -> Solver:
        """The model's exact solver."""


class HasBounds(ABC):
    """A model with bounds on what any controller can reach."""

    @abstractmethod
    def compute_bounds(self, plan: RunSettings) -> tuple[Bound, ...]:
        """Return the bounds for `plan`. Every comparison shows them, so they must be cheap."""


class HasNotes(ABC):
    """A model with notes on its system or on particular controllers."""

    @abstractmethod
    def get_notes(self, plan: RunSettings, handles: Collection[ControllerHandle]) -> list[str]:
        """Return notes on a run of `plan` with the unprepared controllers in `handles`."""


class HasCharts(ABC):
    """A model with charts of its own in the report."""

    @abstractmethod
    def create_charts(
        self, handle: ControllerHandle, plan: RunSettings, streams: RandomStreams
    ) -> Charts:
        """Return charts of the prepared controller in `handle`, run by `plan` on `streams`."""


class HasTimeSeries(ABC):
    """A model whose warm-up can be detected from pilot runs."""

    @abstractmethod
    def simulate_time_series(
        self,
        handle: ControllerHandle,
        plan: RunSettings,
        streams: RandomStreams,
        interval_count: int,
    ) -> tuple[float, Floats]:
        """Simulate the controller in `handle` on `streams`, by a `plan` that has no warm-up.

        Return the run's duration, and one row for each series with `interval_count` values over
        equal intervals of time.
        """


class HasTrainingModel(ABC):
    """A model that hides part of its demand from controllers, such as a trace's scored rows."""

    @property
    @abstractmethod
    def training_model(self) -> Model:
        """The model whose system `prepare` receives, and on which controllers train."""


@attrs.frozen(kw_only=True)
class AuxiliaryRun[B]:
    """A further run of all controllers within one replication.

    Parameters
    ----------
    name
        The key of its results in `HasAuxiliaryRuns.merge_auxiliary_metrics`. Runs may share one.
    batches
        Its demand, as from `BatchWorkload.iter_batches`. It is not resampled.
    create_simulation
        Returns the initial state for a controller's session.
    compute_metrics
        Returns the metrics that the measured totals determine.
    controller_stream
        The name of the random stream that each controller's `start` receives.
    """

    name: str
    batches: Iterable[Batch[B] | Checkpoint]
    create_simulation: Callable[[ControllerSession], Simulation[B]]
    compute_metrics: Callable[[Totals], MetricValues]
    controller_stream: str = "controller"


class HasAuxiliaryRuns(ABC):
    """A `BatchModel` with metrics that need further runs, such as episodes from an empty system."""

    @abstractmethod
    def get_auxiliary_runs(
        self, plan: RunSettings, streams: RandomStreams
    ) -> Sequence[AuxiliaryRun[Any]]:
        """Return the further runs of the replication of `plan` that has these `streams`."""

    @abstractmethod
    def merge_auxiliary_metrics(
        self,
        values: MetricValues,
        auxiliary_values: Mapping[str, Sequence[MetricValues]],
        plan: RunSettings,
    ) -> MetricValues:
        """Return one controller's metrics, from the main run's `values` and `auxiliary_values`.

        If `plan` resamples a replay, each array of `values` has a first row for the replay itself,
        and then a row for each resample. `auxiliary_values` lists the results by name of run.
        """


class Fittable(ABC):
    """A model that `linksim fit` can fit to a trace."""

    @classmethod
    @abstractmethod
    def fit(cls, table: Mapping[str, Any], resolve_path: PathResolver) -> FitOutput:
        """Fit random demand to the `trace` of the model's `table`, found by `resolve_path`."""


class SavesPolicies(ABC):
    """A model whose prepared controllers can be saved as `.policy` files."""

    @abstractmethod
    def get_signature(self) -> dict[str, Any]:
        """Return the JSON data that a policy file keeps about the system.

        A policy loads only on a model whose `shape` entry is equal, apart from the keys of `shape`
        that the entry `averages` lists.
        """


class ValidatesControllers(ABC):
    """A model with checks of its own for `linksim check`."""

    @abstractmethod
    def validate_controller(self, handle: ControllerHandle, plan: RunSettings) -> list[str]:
        """Return the errors of the prepared controller in `handle`, found in runs of `plan`."""


class CreatesControllers(ABC):
    """A model that interprets the tables of `[controllers]` itself."""

    @abstractmethod
    def create_controller(
        self,
        name: str,
        settings: Mapping[str, Any],
        load: Callable[[str], Any],
        resolve_path: PathResolver,
    ) -> BaseController | None:
        """Return the controller `name` with `settings`, or None to have it built as usual.

        `load` returns the object that a `use` string names, and `resolve_path` finds files.
        """


class HasDefaultSearch(ABC):
    """A model that `linksim tune` can size when a scenario names nothing to vary."""

    @abstractmethod
    def create_search_strategy(self, name: str, table: Mapping[str, Any]) -> SearchStrategy:
        """Return the search for the controller with this `name` and `table` of settings."""
