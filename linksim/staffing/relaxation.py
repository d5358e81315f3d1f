"""Finds plans so close to their capacity that a run from an empty queue understates the waits.

In heavy traffic the backlog of work is a reflected Brownian motion. With variance `v` per unit of
time and `d` spare workers, it relaxes in about `v / d**2`, to an exponential distribution with
mean `v / (2 * d)`.
"""

from typing import Self

import attrs
import numpy as np

from linksim.staffing.kernel_state import Tickets
from linksim.staffing.overload import accumulate_from_highest_skill
from linksim.staffing.system import StaffingSystem
from linksim.utils.arrays import Flags, Floats, Integers

HEAVY_TRAFFIC_OVERLOAD = -0.05
_RELAXATION_TIMES_PER_RUN = 4


@attrs.frozen(eq=False)
class BacklogDiffusion:
    """The backlog of the work at each skill or above.

    Attributes
    ----------
    loads
        The mean number of busy workers, by skill.
    variances
        The variance of the arriving work per unit of time, by skill.
    duty_fractions
        The fraction of the time on duty, by shift.
    sla_time
        The mean SLA time, weighted by work.
    late_fraction
        The fraction of late tickets that the strictest SLA allows.
    """

    loads: Floats
    variances: Floats
    duty_fractions: Floats
    sla_time: float
    late_fraction: float

    @classmethod
    def from_sample(cls, system: StaffingSystem, tickets: Tickets) -> Self:
        """Return the backlog of `system`, with the moments of the work of `tickets`."""
        total_minutes = system.minute_weights.sum()
        loads = system.work_requirements.work[0] / total_minutes
        skill_count = len(system.skill_names)
        sums = accumulate_from_highest_skill(np.bincount(tickets.skill, tickets.work, skill_count))
        squares = np.bincount(tickets.skill, tickets.work**2, skill_count)
        sla_time = tickets.work @ system.within[tickets.class_index] / (tickets.work.sum() or 1)
        return cls(
            loads=loads,
            variances=loads * accumulate_from_highest_skill(squares) / np.where(sums > 0, sums, 1),
            duty_fractions=system.work_requirements.duty_minutes[0] / total_minutes,
            sla_time=float(sla_time),
            late_fraction=1 - float(system.targets.max()),
        )

    def is_transient(self, plans: Floats | Integers, duration: float) -> Flags:
        """Return which stable `plans` relax too slowly for `duration`, and then threaten an SLA."""
        capacity = self.duty_fractions @ accumulate_from_highest_skill(plans)
        spare = capacity - self.loads
        is_heavy = (spare > 0) & (spare < -HEAVY_TRAFFIC_OVERLOAD * self.loads)
        is_slow = _RELAXATION_TIMES_PER_RUN * self.variances > duration * spare**2
        tail_exponent = 2 * spare * capacity * self.sla_time
        is_late = tail_exponent < -np.log(self.late_fraction) * self.variances
        return np.asarray((is_heavy & is_slow & is_late).any(axis=-1))
