"""The Erlang C and Erlang A formulas. Loads are in erlangs, and times in mean work times."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from linksim.errors import InputError
from linksim.utils.arrays import Floats, Integers

MAX_WORKERS = 20_000
# A load that is an integer up to rounding needs one more worker than that integer.
_LOAD_TOLERANCE = 1e-9
# With a longer timeout, Erlang A loses precision, and differs little from Erlang C.
_MIN_ABANDONMENT_RATE = 1e-6
# Where an incomplete gamma function underflows, its series is nearly geometric.
_MIN_TAIL = 1e-280
_MAX_LOG = 600
# No target needs more standard deviations of the load in spare workers.
_MAX_DEVIATIONS = 10


class ServiceLevel(NamedTuple):
    """The service that a class needs.

    Attributes
    ----------
    sla_time, is_sla_on_wait, target
        The SLA: its time, whether that limits the wait alone, and the fraction that must meet it.
    abandonment_rate, max_abandonment
        The reciprocal of the mean timeout, and the highest fraction that may abandon.
    """

    sla_time: float
    is_sla_on_wait: bool
    target: float
    abandonment_rate: float
    max_abandonment: float

    def scale_to_work(self, mean_work: Floats) -> tuple[Floats, Floats]:
        """Return the abandonment rate and the longest wait on time, in units of `mean_work`."""
        max_waits = self.sla_time / mean_work
        if not self.is_sla_on_wait:
            max_waits = (max_waits - 1).clip(0)
        return self.abandonment_rate * mean_work, max_waits


def check_worker_limit(load: float) -> None:
    """Raise `InputError` if `load` needs more workers than a plan may have."""
    if load > MAX_WORKERS:
        raise InputError(f"would need over {MAX_WORKERS:,} workers, which is the limit")


def compute_erlang_a(
    loads: Floats, worker_counts: Floats, abandonment_rates: Floats, max_waits: Floats
) -> tuple[Floats, Floats]:
    """Return the fractions of tickets that are served on time, and that abandon, in M/M/c+M.

    The arguments are broadcast together.

    Parameters
    ----------
    loads
        The offered loads, which must be above 0.
    worker_counts
        The numbers of workers, which must be integers.
    abandonment_rates
        The reciprocals of the mean timeouts. With 0, the result is that of Erlang C.
    max_waits
        The longest waits that are on time.
    """
    counts = np.maximum(worker_counts, 1)
    rates = np.clip(abandonment_rates, _MIN_ABANDONMENT_RATE, 1 / _MIN_ABANDONMENT_RATE)
    # These are the logarithms of weights, relative to the state with one idle worker. Each is an
    # integral of the density of the virtual wait, which is an incomplete gamma function.
    x = counts / rates
    y = loads / rates
    no_wait = _compute_log_idle_weight(loads, counts)
    wait = np.log(loads / counts) + _compute_log_kummer(x, y)
    served_after_wait = np.log(y / (x + 1)) + _compute_log_kummer(x + 1, y)
    decay = rates * max_waits
    served_late = np.log(y / (x + 1)) + _compute_log_kummer(x + 1, y * np.exp(-decay))
    served_late -= y * np.expm1(-decay) + (x + 1) * decay

    total = np.logaddexp(no_wait, wait)
    served = np.exp(np.logaddexp(no_wait, served_after_wait) - total) * (worker_counts > 0)
    on_time = (served - np.exp(served_late - total)).clip(0, 1)

    delay_probability = 1 / (1 + np.exp(no_wait.clip(max=_MAX_LOG)) * (counts / loads - 1).clip(0))
    erlang_c = 1 - delay_probability * np.exp((loads - counts).clip(max=0) * max_waits)
    has_timeout = abandonment_rates > _MIN_ABANDONMENT_RATE
    on_time = np.where(has_timeout, on_time, erlang_c * (worker_counts > 0))
    return on_time, np.where(has_timeout, (1 - served).clip(0, 1), 0.0)


def compute_required_counts(
    loads: Floats, mean_work: Floats, levels: Sequence[ServiceLevel], availability: float
) -> Integers:
    """Return the fewest workers on duty that give all `levels` at each of the positive `loads`.

    `mean_work` is the mean work time at each load, and `availability` is the fraction of the
    workers on duty who are available.
    """
    check_worker_limit(loads.max(initial=0) / availability)
    insufficient = np.zeros(loads.shape)
    sufficient = np.ceil(loads + _MAX_DEVIATIONS * (np.sqrt(loads) + 1))
    while (sufficient - insufficient > 1).any():
        counts = np.ceil((insufficient + sufficient) / 2)
        is_met = np.ones(loads.shape, bool)
        for level in set(levels):
            on_time, abandonment = compute_erlang_a(loads, counts, *level.scale_to_work(mean_work))
            is_met &= (on_time >= level.target) & (abandonment <= level.max_abandonment)
            is_met &= (counts > loads + _LOAD_TOLERANCE) | (level.abandonment_rate > 0)
        is_met |= counts == sufficient
        sufficient = np.where(is_met, counts, sufficient)
        insufficient = np.where(is_met, insufficient, counts)
    return np.asarray(np.ceil(sufficient / availability - _LOAD_TOLERANCE), np.int64)


def _compute_log_idle_weight(loads: Floats, counts: Floats) -> Floats:
    """Return minus the logarithm of Erlang B for `loads` on one worker fewer than `counts`."""
    tail = special.gammaincc(counts, loads)
    exact = np.log(tail.clip(_MIN_TAIL)) + loads + special.gammaln(counts)
    exact -= (counts - 1) * np.log(loads)
    return np.where(tail > _MIN_TAIL, exact, _compute_log_geometric_sum((counts - 1) / loads))


def _compute_log_kummer(x: Floats, y: Floats) -> Floats:
    """Return the logarithm of Kummer's function M(1, `x` + 1, `y`), which may overflow."""
    tail = special.gammainc(x, y)
    exact = np.log(tail.clip(_MIN_TAIL)) + y + special.gammaln(x + 1) - special.xlogy(x, y)
    return np.where(tail > _MIN_TAIL, exact, _compute_log_geometric_sum(y / (x + 1)))


def _compute_log_geometric_sum(ratios: Floats) -> Floats:
    """Return the logarithm of the sum of the powers of `ratios`, where they are below 1."""
    return np.asarray(-np.log((1 - ratios).clip(_MIN_TAIL)))
