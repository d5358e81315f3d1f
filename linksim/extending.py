"""Everything that a file or a package needs to add a model. The docstrings are the contract."""

from linksim.api.capabilities import (
    AuxiliaryRun,
    CreatesControllers,
    Fittable,
    HasAuxiliaryRuns,
    HasBounds,
    HasCharts,
    HasDefaultSearch,
    HasNotes,
    HasTimeSeries,
    HasTrainingModel,
    SavesPolicies,
    Solvable,
    ValidatesControllers,
)
from linksim.api.charts import Charts, Curve
from linksim.api.controller import BaseController
from linksim.api.engines import HasExternalEngines
from linksim.api.export import ExportsControllers
from linksim.api.fit import FitOutput
from linksim.api.handle import ControllerHandle, ControllerSession
from linksim.api.metrics import (
    TOTAL,
    Bound,
    Metric,
    MetricLayout,
    MetricValues,
    Objective,
    RareEventSpec,
    Solution,
    TradeOff,
)
from linksim.api.model import BatchModel, Model, PathResolver, SimpleModel, Simulation, Totals
from linksim.api.run import RunCallbacks, RunSettings
from linksim.api.search import SearchStrategy
from linksim.api.solver import Solver
from linksim.api.workload import Batch, BatchWorkload, Checkpoint, Workload
from linksim.config.schema import at_least, between, positive, structure
from linksim.errors import UnsolvableError
from linksim.numerics.streams import NamedGenerators, RandomStreams
from linksim.runtime.driver import KernelDriver
from linksim.runtime.return_values import (
    InvalidReturnValueError,
    check_boolean,
    check_integer,
    check_number,
)
lazy from linksim.io.config import TableSettings
lazy from linksim.io.reader import read_amounts, read_table
lazy from linksim.io.table import Table
lazy from linksim.workload.arrival_config import ArrivalSettings, read_arrivals
lazy from linksim.workload.arrivals import ArrivalProcess, Bursts
lazy from linksim.workload.distribution_config import read_distribution
lazy from linksim.workload.distributions import Distribution, DistributionFamily, Sampler

__all__ = [
    "TOTAL",
    "ArrivalProcess",
    "ArrivalSettings",
    "AuxiliaryRun",
    "BaseController",
    "Batch",
    "BatchModel",
    "BatchWorkload",
    "Bound",
    "Bursts",
    "Charts",
    "Checkpoint",
    "ControllerHandle",
    "ControllerSession",
    "CreatesControllers",
    "Curve",
    "Distribution",
    "DistributionFamily",
    "ExportsControllers",
    "FitOutput",
    "Fittable",
    "HasAuxiliaryRuns",
    "HasBounds",
    "HasCharts",
    "HasDefaultSearch",
    "HasExternalEngines",
    "HasNotes",
    "HasTimeSeries",
    "HasTrainingModel",
    "InvalidReturnValueError",
    "KernelDriver",
    "Metric",
    "MetricLayout",
    "MetricValues",
    "Model",
    "NamedGenerators",
    "Objective",
    "PathResolver",
    "RandomStreams",
    "RareEventSpec",
    "RunCallbacks",
    "RunSettings",
    "Sampler",
    "SavesPolicies",
    "SearchStrategy",
    "SimpleModel",
    "Simulation",
    "Solution",
    "Solvable",
    "Solver",
    "Table",
    "TableSettings",
    "Totals",
    "TradeOff",
    "UnsolvableError",
    "ValidatesControllers",
    "Workload",
    "at_least",
    "between",
    "check_boolean",
    "check_integer",
    "check_number",
    "positive",
    "read_amounts",
    "read_arrivals",
    "read_distribution",
    "read_table",
    "structure",
]
