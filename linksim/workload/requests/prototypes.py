"""Summarizes demand as a few representative requests of each class, for learners."""

from typing import NamedTuple

import numpy as np

from linksim.utils.arrays import Floats, Integers
from linksim.workload.requests.batch import RequestBatch
from linksim.workload.requests.system import RequestSystem

_MAX_PROTOTYPES = 100
_MAX_PROTOTYPES_PER_CLASS = 12
_MIN_GAIN = 1e-100


class RequestPrototypes(NamedTuple):
    """Representative requests, as one array for each attribute.

    Attributes
    ----------
    class_index
        The index of each prototype's class.
    fraction
        The fraction of its class's requests that it represents.
    size
        Its size.
    admission_gain
        Its reward plus its penalty.
    holding
        The holding time that a controller sees, divided by the mean of its class.
    """

    class_index: Integers
    fraction: Floats
    size: Floats
    admission_gain: Floats
    holding: Floats


def create_mean_prototypes(system: RequestSystem) -> RequestPrototypes:
    """Return one prototype for each class of `system`, with the class's means."""
    ones = np.ones(len(system.sizes))
    return RequestPrototypes(
        np.arange(len(ones)), ones, system.sizes.copy(), system.admission_gains.copy(), ones
    )


def compute_prototypes(system: RequestSystem, sample: RequestBatch) -> RequestPrototypes:
    """Return prototypes of the requests of `system` in `sample`.

    Each class is split into quantile bins of the capacity and time taken per unit of gain.
    """
    max_bin_count = int(np.clip(_MAX_PROTOTYPES // len(system.sizes), 1, _MAX_PROTOTYPES_PER_CLASS))
    prototypes = []
    for class_index in np.unique(sample.class_index):
        requests = sample.take(sample.class_index == class_index)
        size = requests.size / system.scale
        gain = requests.expected_reward + system.penalties[class_index]
        mean_holding = system.mean_holding[class_index]
        holding = requests.expected_holding / mean_holding if mean_holding else np.zeros_like(size)
        features = np.column_stack((size, gain, holding))
        order = np.argsort(size * holding / np.maximum(gain, _MIN_GAIN))
        bin_count = min(max_bin_count, len(np.unique(features, axis=0)))
        for rows in np.array_split(features[order], bin_count):
            prototypes.append((class_index, len(rows) / requests.length, *_summarize_bin(rows)))
    table = np.array(prototypes, float).reshape(-1, len(RequestPrototypes._fields))
    class_indices, *columns = table.T.copy()
    return RequestPrototypes(class_indices.astype(np.intp), *columns)


def _summarize_bin(rows: Floats) -> tuple[float, float, float]:
    """Return a representative size, gain and holding time of `rows`, which have those columns."""
    sizes, gains, holdings = rows.T
    # The size is an observed one, because a mean size might fit where no request does.
    size = float(np.quantile(sizes, 0.5, method="nearest"))
    gain = gains.mean() * (size / sizes.mean() if size else 1)
    return size, gain, holdings.mean()
