"""A model's demand: how long a run is, and the batches that all controllers share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple, override

import attrs

from linksim.api.run import RunSettings, check_limits
from linksim.errors import add_error_context
from linksim.numerics.streams import RandomStreams

_DEFAULT_STEP_COUNT = 10_000
_MAX_STEP_COUNT = 10**10


class Workload:
    """Plans the runs of a model.

    In this base class `run.requests` and `run.warmup` both count steps, and a run has 10,000 steps
    and no warm-up by default. Subclass it for other lengths, limits or descriptions.
    """

    __slots__ = ()

    @property
    def time_unit(self) -> str | None:
        """The unit of time, such as "min", which lets `run.duration` be a text such as "7 d"."""
        return None

    @property
    def is_replay(self) -> bool:
        """Whether the demand is a trace, which has one replication."""
        return False

    @property
    def default_replications(self) -> int:
        """The number of replications of a scenario that does not set `run.replications`."""
        return RunSettings().replications

    def resolve_plan(self, settings: RunSettings) -> RunSettings:
        """Return `settings` with the length and warm-up filled in. A warm-up of None is detected.

        The keys of input errors are relative to the `[run]` table.
        """
        step_count = settings.requests or math.ceil(settings.duration or _DEFAULT_STEP_COUNT)
        warmup = math.ceil(settings.warmup or 0)
        return attrs.evolve(settings, requests=step_count, duration=None, warmup=warmup)

    def create_trial_plan(self, plan: RunSettings, step_count: int) -> RunSettings:
        """Return `plan` with a length of `step_count` steps, for a check or a timing."""
        return plan.with_request_count(step_count)

    def count_steps(self, plan: RunSettings) -> float:
        """Return the expected number of steps in one replication of `plan`, with its warm-up."""
        return (plan.requests or 1) + (plan.warmup or 0)

    def check_limits(self, plan: RunSettings, is_compiled: bool) -> None:
        """Raise `InputError` if `plan` is too large. `is_compiled` is True if all controllers are.

        The keys of input errors are complete, such as `run.requests`.
        """
        step_count = self.count_steps(plan) * plan.replications
        with add_error_context("run.requests"):
            check_limits({"steps in all": (step_count, _MAX_STEP_COUNT)})

    def describe(self, plan: RunSettings) -> str:
        """Return one line that says what `plan` measures."""
        return f"{plan.format_replication_count()} of {plan.requests:,} steps, seed {plan.seed}"

    def get_notes(self, plan: RunSettings) -> list[str]:
        """Return what a reader of the results of `plan` must know, such as skipped rows."""
        return []

    def count_bootstrap_blocks(self, plan: RunSettings) -> int:
        """Return the number of blocks in which a replay of `plan` is resampled, or 0 for none."""
        return 0


class UnsizedWorkload(Workload):
    """The workload of a model that never reads its plan, and so sets its own length."""

    __slots__ = ()

    @override
    def describe(self, plan: RunSettings) -> str:
        return f"{plan.format_replication_count()}, seed {plan.seed}"


class Batch[B](NamedTuple):
    """A part of one run's demand. It may share its memory with the next batch.

    Attributes
    ----------
    data
        What `Simulation.advance` receives.
    progress
        The fraction of the run that is finished after this batch.
    """

    data: B
    progress: float


class Checkpoint(NamedTuple):
    """A point between two batches at which the runner reads each simulation's totals.

    Attributes
    ----------
    time
        The time of the checkpoint, in the model's own unit.
    step_count
        The number of steps so far, which is the horizontal axis of a learning curve.
    """

    time: float
    step_count: int = 0


class BatchWorkload[B](Workload, ABC):
    """A workload that generates the demand of a `BatchModel` as batches of type `B`."""

    __slots__ = ()

    @abstractmethod
    def iter_batches(
        self, plan: RunSettings, streams: RandomStreams, interval_count: int = 1
    ) -> Iterator[Batch[B] | Checkpoint]:
        """Yield the batches of one run in order of time, with checkpoints between them.

        The first checkpoint ends the warm-up, and the last one ends the measurement.

        Parameters
        ----------
        plan
            The run's length and warm-up. A training run has `requests` only.
        streams
            The source of all random demand.
        interval_count
            If above 1, the caller wants a time series: checkpoints should cut the measurement into
            about so many intervals. With 1, further checkpoints are the edges of the blocks that
            `count_bootstrap_blocks` counts.
        """
