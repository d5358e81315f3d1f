"""Judges plans without simulating them, for notes and for the search."""

import functools
from collections.abc import Collection

import attrs
import numpy as np

from linksim.api.handle import ControllerHandle
from linksim.api.run import RunSettings
from linksim.errors import attribute_errors_to, format_names
from linksim.numerics.streams import RandomStreams
from linksim.staffing.controller import Controller
from linksim.staffing.relaxation import HEAVY_TRAFFIC_OVERLOAD, BacklogDiffusion
from linksim.staffing.synthetic import SyntheticWorkload
from linksim.staffing.system import StaffingSystem
from linksim.staffing.workload import StaffingWorkload
from linksim.utils.arrays import Flags, Floats, Integers

_MAX_SAMPLED_TICKETS = 1_000_000
# A larger fraction of the work with no shift on duty gets a note.
_MAX_UNSTAFFED_FRACTION = 0.01


@attrs.frozen(eq=False, slots=False)
class CapacityAnalysis:
    """Finds the plans that are overloaded, or nearly so, on `system` under `workload`."""

    system: StaffingSystem
    workload: StaffingWorkload

    def get_notes(
        self, plan: RunSettings, handles: Collection[ControllerHandle[Controller]]
    ) -> list[str]:
        """Return notes on unstaffed hours, and on `handles` with too few workers for `plan`."""
        notes = []
        load = self.system.loads.sum(axis=1)
        unstaffed_load = load[~self.system.shifts.on_duty.any(axis=0)].sum()
        if unstaffed_load > _MAX_UNSTAFFED_FRACTION * load.sum():
            fraction = unstaffed_load / load.sum()
            notes.append(f"{fraction:.0%} of the work arrives outside every shift")
        notes += self._describe_unstaffed_periods()
        for handle in handles:
            if self.system.is_logged_plan(handle.controller.plan):
                continue
            with attribute_errors_to(handle.name):
                worker_counts = self.system.resolve_worker_counts(handle.controller.plan)
            if problem := self._describe_shortage(worker_counts, plan):
                notes.append(f"{handle.name}'s plan {problem}")
        return notes

    def is_feasible(self, points: Floats) -> Flags:
        """Return which flattened plans in `points` are not overloaded and reach a steady state."""
        plans = points.reshape(-1, *self.system.prices.shape)
        return (self.system.compute_overload(plans) <= 0) & ~self._is_transient(plans)

    def _describe_unstaffed_periods(self) -> list[str]:
        """Return a note on the periods that have arrivals but no shift, and so no target."""
        periods = self.system.target_periods
        if periods is None:
            return []
        has_arrivals = np.bincount(periods.index_by_minute, self.system.rates.sum(axis=1)) > 0
        is_staffed = (
            np.bincount(periods.index_by_minute, self.system.shifts.on_duty.any(axis=0)) > 0
        )
        labels = [periods.groups[index] for index in np.flatnonzero(has_arrivals & ~is_staffed)]
        if not labels:
            return []
        return [
            f"no shift is on duty in the {periods.name}s {format_names(labels)}, so their tickets"
            " count only towards the targets of the whole run"
        ]

    def _describe_shortage(self, worker_counts: Integers, plan: RunSettings) -> str:
        """Return why `worker_counts` is too few for a run of `plan`, or an empty string."""
        requirements = self.system.work_requirements
        overloads = requirements.compute_overloads(worker_counts)
        if overloads.max() > 0 and self._always_abandons:
            return (
                f"has too few hours for the SLA targets {requirements.labels[overloads.argmax()]}"
            )
        if overloads[0] > 0:
            return "has too few hours for the work; its backlog may grow"
        if overloads.max() > 0:
            period = requirements.labels[overloads.argmax()]
            return f"has too few hours for the work {period}; that backlog is left for a later day"
        _, end = self.workload.get_measured_range(plan)
        if self._is_transient(worker_counts, end):
            return (
                "is so close to its capacity that its waits rise for longer than this run;"
                " raise run.warmup to measure the steady state"
            )
        return ""

    def _is_transient(self, plans: Floats | Integers, duration: float = 0.0) -> Flags:
        """Return which `plans` do not reach a steady state in `duration` or the default run."""
        weekly_overloads = self.system.work_requirements.compute_overloads(plans)[..., 0]
        is_exempt = self.workload.is_replay or self._always_abandons
        if is_exempt or (weekly_overloads < HEAVY_TRAFFIC_OVERLOAD).all():
            return np.zeros(weekly_overloads.shape, bool)
        return self._backlog.is_transient(plans, max(duration, self._default_duration))

    @property
    def _always_abandons(self) -> bool:
        """Whether every class has a timeout, so that no backlog can grow."""
        return bool(np.isfinite(self.system.mean_timeouts).all())

    @functools.cached_property
    def _default_duration(self) -> float:
        """The length of a run with no settings, including its warm-up."""
        _, end = self.workload.get_measured_range(self.workload.resolve_plan(RunSettings()))
        return end

    @functools.cached_property
    def _backlog(self) -> BacklogDiffusion:
        """The heavy-traffic approximation, from a sample of the random demand."""
        assert isinstance(self.workload, SyntheticWorkload)
        duration = self._default_duration
        duration *= min(1, _MAX_SAMPLED_TICKETS / self.workload.count_tickets(duration))
        tickets = self.workload.generate_tickets(RandomStreams(0), duration)
        return BacklogDiffusion.from_sample(self.system, tickets)
