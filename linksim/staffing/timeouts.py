"""The time after which a waiting ticket abandons: its scenario keys, and its samples."""

from collections.abc import Sequence

import numpy as np

from linksim.api.model import PathResolver
from linksim.errors import add_error_context
from linksim.numerics.streams import RandomStreams
from linksim.staffing.config import ClassSettings, StaffingSettings
from linksim.utils.arrays import Floats, Integers
from linksim.workload.distribution_config import read_timeout
from linksim.workload.distributions import FIXED, Distribution, Sampler

# The survival function is interpolated between its inverses at these probabilities.
_SURVIVAL_LEVELS = np.concatenate((np.linspace(1, 0.01, 4000)[1:], np.geomspace(0.009, 1e-12, 200)))

type Timeouts = Sequence[Distribution | None]
"""The distribution of the timeout of each class, or None for a class that never abandons."""


def has_timeout_keys(table: StaffingSettings | ClassSettings) -> bool:
    """Return whether `table` sets `timeout` or `mean_timeout`."""
    return table.timeout is not None or table.mean_timeout is not None


def read_class_timeout(
    settings: StaffingSettings, class_name: str, resolve_path: PathResolver
) -> Distribution | None:
    """Return the timeout that the class `class_name` sets, or else that of `settings`."""
    table = settings.classes[class_name]
    unit = settings.time_unit
    if not has_timeout_keys(table):
        return read_timeout(settings.timeout, settings.mean_timeout, resolve_path, unit)
    with add_error_context(f"classes.{class_name}"):
        return read_timeout(table.timeout, table.mean_timeout, resolve_path, unit)


def sample_timeouts(timeouts: Timeouts, class_index: Integers, streams: RandomStreams) -> Floats:
    """Return a timeout from `streams` for each of `class_index`, or none if no class has one."""
    if not any(timeouts):
        return np.zeros(0)
    distributions = [timeout or Distribution(FIXED, np.inf) for timeout in timeouts]
    values = Sampler(distributions, streams, "timeout").fill(
        class_index, np.empty(len(class_index))
    )
    values *= np.array([distribution.scale for distribution in distributions])[class_index]
    return values


def sample_censored_timeouts(
    distribution: Distribution, waits: Floats, rng: np.random.Generator
) -> Floats:
    """Return timeouts of `distribution` from `rng`, each conditional on exceeding its `waits`."""
    family = distribution.family
    times = distribution.scale * family.invert_survival(_SURVIVAL_LEVELS)
    survival = np.interp(waits, np.append(0, times), np.append(1, _SURVIVAL_LEVELS))
    timeouts = distribution.scale * family.invert_survival(survival * (1 - rng.random(len(waits))))
    return np.asarray(np.maximum(timeouts, waits))
