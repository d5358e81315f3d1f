"""The requests of a finite horizon: at most one in each period."""

import functools
import math
from collections.abc import Iterator
from typing import override

import attrs
import numpy as np

from linksim.api.run import RunSettings
from linksim.errors import InputError
from linksim.numerics.streams import RandomStreams
from linksim.workload.categorical import CategoricalSampler
from linksim.workload.requests.batch import RequestBatch
from linksim.workload.requests.synthetic import SyntheticWorkload

# The default replications have about this many periods in all, within the limits.
_DEFAULT_TOTAL_PERIODS = 2_000_000
_MIN_DEFAULT_REPLICATIONS = 20
_MAX_DEFAULT_REPLICATIONS = 1000


@attrs.frozen(eq=False, slots=False)
class HorizonWorkload(SyntheticWorkload):
    """Horizons in which the system's `rates_over_cycle` are probabilities, by period and class.

    The request of period `t` arrives at the time `t`. A run that needs more requests, such as a
    training run, has consecutive horizons, and each releases its resources when it ends.
    """

    @property
    def period_count(self) -> int:
        """The number of periods of one horizon."""
        return len(self.system.rates_over_cycle)

    @property
    @override
    def default_replications(self) -> int:
        count = int(float(f"{_DEFAULT_TOTAL_PERIODS / self.period_count:.0e}"))
        return min(max(count, _MIN_DEFAULT_REPLICATIONS), _MAX_DEFAULT_REPLICATIONS)

    @override
    def generate_batches(self, streams: RandomStreams, batch_size: int) -> Iterator[RequestBatch]:
        system = self.system
        rng = streams.generator("classes")
        # Few periods may have a request, and a batch holds the random numbers of all of them.
        time_count = min(math.ceil(batch_size / self._total_rate), max(batch_size, 2**20))
        first_time = 0
        while True:
            times = np.arange(first_time, first_time + time_count)
            first_time += time_count
            periods = times % self.period_count
            class_index = np.empty(time_count, np.uint32)
            self._sampler.sample(rng.random(time_count), class_index, periods.astype(np.uint32))
            has_request = class_index < len(system.class_names)
            if not has_request.any():
                continue
            class_index = class_index[has_request].astype(np.uint16)
            arrival = times[has_request].astype(float)
            holding = (self.period_count - periods[has_request]).astype(float)
            size = system.size_units[class_index]
            reward = system.rewards[class_index]
            yield RequestBatch(
                arrival, arrival + holding, class_index, size, reward, holding, reward
            )

    @override
    def resolve_plan(self, settings: RunSettings) -> RunSettings:
        if settings.warmup or settings.detect_warmup:
            raise InputError(
                "not supported with a finite horizon, which starts empty; remove it",
                key="warmup" if settings.warmup else "detect_warmup",
            )
        duration = settings.duration or float(self.period_count)
        if duration % self.period_count:
            raise InputError(
                f"must be a multiple of the horizon's {self.period_count:,} periods, got"
                f" {duration:g}; remove it, and one replication is one horizon",
                key="duration",
            )
        if settings.requests:
            horizon_count = round(settings.requests / self._total_rate / self.period_count)
            duration *= max(horizon_count, 1)
        return attrs.evolve(settings, requests=None, duration=duration, warmup=0.0)

    @override
    def describe(self, plan: RunSettings) -> str:
        horizon_count = round(self.get_duration(plan) / self.period_count)
        horizons = "one horizon" if horizon_count == 1 else f"{horizon_count:,} horizons"
        return (
            f"{plan.format_replication_count()} of {horizons} of {self.period_count:,} periods,"
            f" seed {plan.seed}"
        )

    @override
    def estimate_loss_cluster_size(self) -> float:
        # Once a resource is sold out, it loses its requests until the horizon ends.
        return 1 + math.sqrt(self._total_rate * self.period_count)

    @functools.cached_property
    def _sampler(self) -> CategoricalSampler:
        """Samples each period's class. The last category is a period without a request."""
        probabilities = self.system.rates_over_cycle
        idle_probabilities = np.maximum(1 - probabilities.sum(axis=1), 0)
        return CategoricalSampler(np.column_stack((probabilities, idle_probabilities)))
