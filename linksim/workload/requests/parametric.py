"""Requests drawn from the distributions that a scenario's classes declare."""

import functools
from collections.abc import Iterator
from typing import NamedTuple, override

import attrs
import numpy as np

from linksim.jit.kernel import kernel
from linksim.numerics.decimals import to_integer_units
from linksim.numerics.streams import RandomStreams
from linksim.utils.arrays import Floats
from linksim.workload.arrivals import ArrivalProcess
from linksim.workload.distributions import EXPONENTIAL, Distribution, Sampler
from linksim.workload.requests.batch import RequestBatch
from linksim.workload.requests.pricing import Pricing
from linksim.workload.requests.synthetic import SyntheticWorkload

_MIN_BURST_CYCLES = 20
# Sums of equal gaps round, and a call that lasts three gaps must still leave before the third
# arrival. So with discrete gaps, holding times are shortened by this factor.
_DISCRETE_HOLDING_FACTOR = 1 - 1e-8
_BUFFER_COUNT = 6

# The columns of the table of constants by class.
_HOLDING_SCALE = 0
_SIZE_SCALE = 1
_PRICE_SCALE = 2
_MEAN_HOLDING = 3


class ClassDistributions(NamedTuple):
    """The distributions of one class's `holding` time, `size` and `price`."""

    holding: Distribution
    size: Distribution
    price: Distribution


@attrs.frozen(eq=False, slots=False)
class ParametricWorkload(SyntheticWorkload):
    """Requests from an `arrivals` process, with `distributions` by class and their `pricing`."""

    distributions: list[ClassDistributions]
    arrivals: ArrivalProcess
    pricing: Pricing

    @override
    def compute_min_duration(self) -> float:
        burst_cycles = [
            sum(pattern.bursts.mean_durations)
            for pattern in self.arrivals.patterns
            if pattern.bursts
        ]
        return max(super().compute_min_duration(), _MIN_BURST_CYCLES * max(burst_cycles, default=0))

    @override
    def estimate_loss_cluster_size(self) -> float:
        factors = []
        for pattern in self.arrivals.patterns:
            bursts = pattern.bursts
            peak_factor = max(bursts.factors) / bursts.mean if bursts else 1
            factors.append(pattern.batch.mean * peak_factor)
        return super().estimate_loss_cluster_size() * max(factors)

    @override
    def generate_batches(self, streams: RandomStreams, batch_size: int) -> Iterator[RequestBatch]:
        scale = self.system.scale
        holdings, sizes, prices = zip(*self.distributions, strict=True)
        holding_sampler = Sampler(holdings, streams, "holding")
        size_sampler = Sampler(sizes, streams, "sizes") if self.system.sizes_vary else None
        prices_vary = not all(distribution.is_fixed for distribution in prices)
        price_sampler = Sampler(prices, streams, "rewards") if prices_vary else None

        buffers = np.empty((_BUFFER_COUNT, 0))
        for arrival, class_index in self.arrivals.iter_batches(streams, batch_size):
            if buffers.shape[1] < len(arrival):
                buffers = np.empty((_BUFFER_COUNT, len(arrival)))
            holding, departure, size, price, mean_holding, samples = buffers[:, : len(arrival)]
            holding_sampler.fill(class_index, holding)
            batch = RequestBatch(arrival, departure, class_index, size, price, mean_holding, price)
            _fill_batch(batch, holding, self._class_constants, self._holding_factor)
            if size_sampler:
                size[:] = to_integer_units(size * size_sampler.fill(class_index, samples), scale)
            if price_sampler:
                price *= price_sampler.fill(class_index, samples)
            yield self.pricing.price_batch(batch, holding, scale)

    @functools.cached_property
    def _class_constants(self) -> Floats:
        """A row for each class, with the columns from `_HOLDING_SCALE` to `_MEAN_HOLDING`."""
        scales = [[distribution.scale for distribution in row] for row in self.distributions]
        constants = np.column_stack((scales, self.system.mean_holding))
        if not self.system.sizes_vary:
            constants[:, _SIZE_SCALE] = self.system.size_units
        return constants

    @functools.cached_property
    def _holding_factor(self) -> float:
        has_discrete_gaps = any(
            pattern.gaps != EXPONENTIAL and Distribution(pattern.gaps).support is not None
            for pattern in self.arrivals.patterns
        )
        return _DISCRETE_HOLDING_FACTOR if has_discrete_gaps else 1.0


@kernel
def _fill_batch(
    batch: RequestBatch, holding: Floats, class_constants: Floats, holding_factor: float
) -> None:
    """Fill `batch` from `class_constants`, and scale the unit samples in `holding` in place."""
    for row, class_index in enumerate(batch.class_index):
        holding[row] *= class_constants[class_index, _HOLDING_SCALE]
        batch.departure[row] = batch.arrival[row] + holding[row] * holding_factor
        batch.size[row] = class_constants[class_index, _SIZE_SCALE]
        batch.reward[row] = class_constants[class_index, _PRICE_SCALE]
        batch.expected_holding[row] = class_constants[class_index, _MEAN_HOLDING]
