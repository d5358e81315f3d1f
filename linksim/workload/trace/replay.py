"""The run plan that every replayed trace shares."""

from abc import abstractmethod
from collections.abc import Sized
from typing import override

import attrs

from linksim.api.run import RunSettings
from linksim.api.workload import BatchWorkload
from linksim.errors import InputError


class ReplayWorkload[B](BatchWorkload[B]):
    """A workload that replays a trace once, in batches of type `B`."""

    __slots__ = ()

    @abstractmethod
    def count_measured_rows(self, plan: RunSettings) -> int:
        """Return the number of rows that `plan` measures after its warm-up."""

    def get_block_edges(self, plan: RunSettings) -> Sized:
        """Return the inner edges of the bootstrap's blocks in a replay of `plan`."""
        return ()

    @property
    def has_ties(self) -> bool:
        """Whether the model also replays rows that share a timestamp in random orders."""
        return False

    def refine_plan(self, plan: RunSettings) -> RunSettings:
        """Return `plan`, which has one replication, with any model-specific changes."""
        return plan

    @property
    @override
    def is_replay(self) -> bool:
        return True

    @override
    def resolve_plan(self, settings: RunSettings) -> RunSettings:
        if settings.precision is not None:
            raise InputError(
                "not supported with a log, which has one replication;"
                f" remove it (got {settings.precision:g})",
                key="precision",
            )
        plan = attrs.evolve(settings, replications=1, trainings=1, warmup=settings.warmup or 0.0)
        plan = self.refine_plan(plan)
        if plan.warmup and self.count_measured_rows(plan) <= 0:
            raise InputError(
                f"leaves no row of the log to measure (got {plan.warmup:g})", key="warmup"
            )
        return plan

    @override
    def count_bootstrap_blocks(self, plan: RunSettings) -> int:
        if not plan.resamples:
            return 0
        edge_count = len(self.get_block_edges(plan))
        # One block gives no interval, but its resamples hold the values in random orders.
        return edge_count + 1 if edge_count or self.has_ties else 0
