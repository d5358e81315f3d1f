"""The statistics of each class of requests, as a controller's `prepare` receives them."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar, Self

import attrs
import numpy as np

from linksim.api.metrics import TOTAL
from linksim.errors import UnsolvableError, add_error_context
from linksim.utils.arrays import Flags, Floats, get_read_only_view
from linksim.utils.names import get_name_index
from linksim.workload.cycle import Cycle

# The ways in which demand can differ from Poisson arrivals with exponential holding times, and one
# size and reward for each class. Notes and errors show these texts.
TRACE_REQUESTS = "requests from a log"
VARYING_RATES = "rates that vary"
NON_POISSON_ARRIVALS = "bursts, batches or gaps that are not exponential"
NON_EXPONENTIAL_HOLDING = "holding times that are not exponential"
RANDOM_SIZES = "random sizes"
RANDOM_REWARDS = "random rewards"
KNOWN_HOLDING = "known holding times"
MEAN_APPROXIMATED_FEATURES = (NON_EXPONENTIAL_HOLDING, RANDOM_REWARDS, KNOWN_HOLDING)

# A trace's class may have a mean holding time of 0. It gets this fraction of the longest mean.
_MIN_HOLDING_FRACTION = 1e-3
# Requests of size 0 all fit. They count as this many.
_MAX_CALL_COUNT = 1e14

type SystemFactory[S: RequestSystem] = Callable[..., S]
"""Returns a model's system.

It receives an array of the sizes that must add up exactly, and then as keywords the fields of
`RequestSystem` other than `scale` and `size_units`.
"""


@attrs.frozen(eq=False, slots=False, kw_only=True)
class RequestSystem(ABC):
    """A system that serves classes of requests. A model's subclass adds the capacity.

    Arrays have an entry for each class, and are read-only. For a trace with a `train_fraction`, all
    statistics are those of the training rows.

    Attributes
    ----------
    table_name
        The name of the model's scenario table, for error messages.
    discount_rate
        The discount rate per unit of time, or 0 if the objective is the reward rate.
    time_unit
        The unit of times and rates, if it is known.
    class_names
        The names of the classes.
    sizes, rewards, mean_holding
        The mean size, reward and holding time.
    penalties
        The cost of losing a request.
    cycle_length
        The period of the arrival rates, or 0 if they have none.
    cycle
        The windows of the metrics by window, if there are any.
    holding_known
        Whether controllers see each request's holding time.
    non_markov_features
        The ways in which the demand is not Poisson and exponential, such as `RANDOM_SIZES`.
    sizes_vary
        Whether the requests of some class have different sizes.
    scale
        Engines count sizes in integer units of `1 / scale`, so that sums are exact.
    size_units
        `sizes` in those units.
    """

    table_name: ClassVar[str]

    discount_rate: float
    time_unit: str | None
    class_names: tuple[str, ...]
    sizes: Floats = attrs.field(converter=get_read_only_view)
    rewards: Floats = attrs.field(converter=get_read_only_view)
    mean_holding: Floats = attrs.field(converter=get_read_only_view)
    penalties: Floats = attrs.field(converter=get_read_only_view)
    _rates: Floats | None
    cycle_length: float
    cycle: Cycle | None
    holding_known: bool
    non_markov_features: tuple[str, ...]
    sizes_vary: bool
    scale: float
    size_units: Floats = attrs.field(converter=get_read_only_view)

    @property
    @abstractmethod
    def is_admissible(self) -> Flags:
        """For each class, whether a request can fit into the empty system."""

    @property
    @abstractmethod
    def max_calls(self) -> float:
        """The number of the smallest requests that fit into the empty system."""

    @property
    @abstractmethod
    def calls_in_progress(self) -> float:
        """An upper estimate of the number of admitted requests in progress, in the long run."""

    @abstractmethod
    def estimate_loss_cluster_size(self, rates: Floats) -> float:
        """Return an upper estimate of how many requests are lost together, at arrival `rates`."""

    @property
    def rates_over_cycle(self) -> Floats:
        """Arrival rates by equal step of `cycle_length` and by class; one row if constant."""
        if self._rates is None:
            raise UnsolvableError(self.missing_training_rows_message)
        return get_read_only_view(self._rates)

    @functools.cached_property
    def arrival_rates(self) -> Floats:
        """The long-run arrival rates."""
        return get_read_only_view(self.rates_over_cycle.mean(axis=0))

    @property
    def holding_rates(self) -> Floats:
        """The reciprocals of the mean holding times."""
        min_holding = _MIN_HOLDING_FRACTION * (self.mean_holding.max() or 1)
        holding = np.where(self.mean_holding > 0, self.mean_holding, min_holding)
        return get_read_only_view(1 / holding)

    @functools.cached_property
    def admission_gains(self) -> Floats:
        """The gain of admitting a request over losing it: its reward plus its penalty."""
        return get_read_only_view(self.rewards + self.penalties)

    @property
    def penalty_rate(self) -> float:
        """The penalties per unit of time if every request is lost."""
        return float(self.arrival_rates @ self.penalties)

    @property
    def missing_training_rows_message(self) -> str:
        """The error message for a controller that must learn from a trace with no training rows."""
        return (
            f"needs rows of the log to learn from; set {self.table_name}.trace.train_fraction"
            " = 0.5, for example, to score every controller on the later half"
        )

    def class_index(self, name: str) -> int:
        """Return the index of the class with this `name`, or raise `InputError`."""
        return get_name_index("class", name, self.class_names)

    def per_class(self, values: Mapping[str, float], default: float, key: str = "") -> Floats:
        """Convert a setting that is keyed by class name to an array.

        Parameters
        ----------
        values
            Values by class name. The name `all` stands for every class that is not listed.
        default
            The value of a class that `values` does not cover.
        key
            The setting's name, for the error about an unknown class.

        Returns
        -------
        numpy.ndarray
            One value for each class.
        """
        array = np.full(len(self.class_names), values.get(TOTAL, default), np.float64)
        for name, value in values.items():
            if name != TOTAL:
                with add_error_context(key):
                    array[self.class_index(name)] = value
        return array

    def __deepcopy__(self, memo: object) -> Self:
        # A controller may store the system, and is copied for each run.
        return self


def estimate_cluster_size(rates: Floats, mean_holding: Floats, call_counts: Floats) -> float:
    """Return an upper estimate of how many requests one resource loses together.

    The arguments are by class: the arrival `rates`, the `mean_holding` times, and the
    `call_counts` of requests that fit into the empty resource.
    """
    # The arrivals until a call leaves the full resource, times how often it fills again.
    is_active = (rates > 0) & np.isfinite(mean_holding)
    holding = mean_holding[is_active]
    call_count = max(1, call_counts[is_active].min(initial=_MAX_CALL_COUNT))
    relative_load = (rates[is_active] * holding / call_counts[is_active]).sum()
    refill_count = 1 / max(1 - relative_load, call_count**-0.5)
    return float((1 + rates.sum() * holding.max(initial=0) / call_count) * refill_count)
