"""The calendar of bookings: its periods, and the stays of synthetic requests."""

import math
from collections.abc import Callable

import attrs
import numpy as np

from linksim.errors import InputError
from linksim.network.batch import Columns
from linksim.numerics.streams import RandomStreams
from linksim.utils.arrays import Floats
from linksim.workload.cycle import BOUNDARY_TOLERANCE, WallClock
from linksim.workload.distributions import Distribution, create_scaled_sampler
from linksim.workload.requests.batch import RequestBatch

_MAX_PERIOD = 2**31 - 1


@attrs.frozen(eq=False, kw_only=True)
class Calendar:
    """Equal periods of local time, in which bookings hold resources.

    Attributes
    ----------
    period
        The length of a period. Period `p` begins at the local time `p * period`.
    clock
        Converts model time to local time.
    mean_lead_times, cancellation_probabilities
        By class, the mean time from a request to its start, and the fraction that is cancelled.
    """

    period: float
    clock: WallClock = attrs.Factory(WallClock)
    mean_lead_times: Floats
    cancellation_probabilities: Floats

    def round_down(self, times: Floats) -> Floats:
        """Return the period that contains each of `times`."""
        return np.floor(self.clock.to_local_time(times) / self.period + BOUNDARY_TOLERANCE)

    def round_up(self, times: Floats) -> Floats:
        """Return the first period that begins at or after each of `times`."""
        return np.ceil(self.clock.to_local_time(times) / self.period - BOUNDARY_TOLERANCE)

    def create_columns(
        self, request_times: Floats, starts: Floats, stop_periods: Floats, cancellations: Floats
    ) -> Columns:
        """Return the columns of bookings that are made at `request_times`.

        They last from the period of `starts` to before `stop_periods`. `cancellations` are the
        times at which they are cancelled, or infinite.
        """
        if not stop_periods.max() < _MAX_PERIOD:
            raise InputError(
                f"is too short: a booking ends after more than {_MAX_PERIOD:.1e} periods",
                key="network.period",
            )
        first_periods = self.round_down(starts)
        return {
            "due_time": starts,
            "use_start": self.clock.to_model_time(first_periods * self.period),
            "use_end": self.clock.to_model_time(stop_periods * self.period),
            "exit_time": cancellations,
            "request_period": self.round_down(request_times).astype(np.int32),
            "first_period": first_periods.astype(np.int32),
            "stop_period": stop_periods.astype(np.int32),
        }


@attrs.frozen(eq=False)
class SyntheticBookings:
    """The `ColumnSource` of bookings on `calendar`, with a distribution of `lead_times` by class.

    A stay begins with the period of its start, so a holding time of two periods takes two.
    """

    calendar: Calendar
    lead_times: list[Distribution]

    def create_reader(self, streams: RandomStreams) -> Callable[[RequestBatch], Columns]:
        """Return a function that draws the bookings of each batch from `streams`."""
        calendar = self.calendar
        sample_lead_times = create_scaled_sampler(self.lead_times, streams, "lead times")
        rng = streams.generator("cancellations")

        def read_columns(batch: RequestBatch) -> Columns:
            lead_times = sample_lead_times(batch.class_index)
            starts = batch.arrival + lead_times
            holding_periods = (batch.departure - batch.arrival) / calendar.period
            period_counts = np.maximum(np.ceil(holding_periods - BOUNDARY_TOLERANCE), 1)
            # Below the probability, the same number is uniform again, and so gives the time.
            uniforms = rng.random(batch.length)
            probabilities = calendar.cancellation_probabilities[batch.class_index]
            delays = np.full(batch.length, math.inf)
            np.divide(uniforms * lead_times, probabilities, delays, where=uniforms < probabilities)
            stop_periods = calendar.round_down(starts) + period_counts
            return calendar.create_columns(
                batch.arrival, starts, stop_periods, batch.arrival + delays
            )

        return read_columns
