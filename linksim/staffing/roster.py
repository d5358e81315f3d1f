"""The staffing of a log, as a replay uses it instead of a plan."""

from typing import NamedTuple

import numpy as np

from linksim.staffing.kernel_state import Roster
from linksim.utils.arrays import Floats, Integers


class LoggedStaff(NamedTuple):
    """A step function: from each of the ascending `times`, the `counts` of workers by skill."""

    times: Floats
    counts: Integers

    def create_roster(self) -> Roster:
        """Return the counts as the roster of one shift, whose workers finish their tickets."""
        return Roster(
            times=self.times,
            shift_indices=np.zeros(len(self.times), np.int64),
            end_times=np.full(len(self.times), np.inf),
            worker_counts=self.counts,
            absent_counts=np.zeros_like(self.counts),
            has_overtime=True,
        )

    def compute_durations(self, start: float, end: float) -> Floats:
        """Return how long each step lasts between `start` and `end`."""
        return np.diff(np.append(self.times, np.inf).clip(start, end))
