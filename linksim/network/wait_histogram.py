"""A quantile of the waiting times, in memory that does not grow with the length of a run."""

import math

import numpy as np

from linksim.jit.kernel import kernel
from linksim.network.codes import ABANDONED
from linksim.utils.arrays import Array, Flags, Floats
from linksim.workload.requests.outcomes import ACCEPTED

# A bin is the exponent and the leading bits of a float, so its relative width is at most 0.1%.
_MANTISSA_BITS = 10
_MAX_EXPONENT = 45
_FIRST_BIN = (1023 - _MAX_EXPONENT) << _MANTISSA_BITS
_BIN_COUNT = 2 * _MAX_EXPONENT << _MANTISSA_BITS


class WaitHistogram:
    """The waits of the admitted and the abandoned requests that arrive from the time `start`."""

    def __init__(self, start: float) -> None:
        self._start = start
        self._counts = np.zeros(_BIN_COUNT)
        self._maxima = np.zeros(_BIN_COUNT)

    def add_rows(self, rows: Array, is_selected: Flags) -> None:
        """Add those of the request records `rows` that `is_selected`."""
        _add_waits(rows, is_selected, self._start, self._counts, self._maxima)

    def compute_quantile(self, probability: float) -> float:
        """Return the longest wait in the bin of the quantile at `probability`, by nearest rank."""
        cumulative_counts = self._counts.cumsum()
        if not cumulative_counts[-1]:
            return math.nan
        rank = math.ceil(probability * cumulative_counts[-1])
        return float(self._maxima[cumulative_counts.searchsorted(rank)])


@kernel
def _add_waits(
    rows: Array, is_selected: Flags, start: float, counts: Floats, maxima: Floats
) -> None:
    for row in range(len(rows)):
        record = rows[row]
        has_wait = record["outcome"] in (ACCEPTED, ABANDONED)
        if is_selected[row] and has_wait and record["due_time"] >= start:
            wait = record["use_start"] - record["due_time"]
            bits = int(np.float64(wait).view(np.int64))
            index = (bits >> (52 - _MANTISSA_BITS)) - _FIRST_BIN
            index = min(max(index, 0), _BIN_COUNT - 1)
            counts[index] += 1
            maxima[index] = max(maxima[index], wait)
