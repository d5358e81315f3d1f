"""The settings of a run, and the callbacks that observe one."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

import attrs

from linksim.config.schema import at_least, between, positive
from linksim.errors import InputError

MAX_REPLICATIONS = 100_000
_MIN_RESAMPLES = 20

type ProgressCallback = Callable[[str, float], None]
"""Receives a description of the current task and the fraction of it that is finished."""

type EventColumns = Mapping[str, Any]
"""Events as columns. A column is an array, or a pair of integer codes and the names they index."""


def ignore_progress(task: str, fraction: float) -> None:
    """Discard the finished `fraction` of `task`. This is the default `ProgressCallback`."""


@attrs.frozen
class RunSettings:
    """The `[run]` table of a scenario.

    `Workload.resolve_plan` fills in the length and the warm-up. Its result is called the *plan*.

    Parameters
    ----------
    requests, duration
        The measured length of a replication, as a count of the model's steps or as a time.
    replications
        The number of independent replications.
    seed
        The root of all random streams.
    warmup
        The unmeasured time before the measured length. In a plan, None means that it is detected.
    detect_warmup
        Whether pilot runs determine the warm-up.
    engine
        Whether controllers run as Python or compiled, or the external simulator that measures them.
    ceilings
        Whether results include the model's bounds.
    trainings
        The number of independent trainings of each learner.
    precision, precision_metrics, max_replications
        The relative half-width at which to stop adding replications, the metrics that must reach
        it, and the limit on their number.
    resamples
        The number of bootstrap resamples of a replay.
    rows
        Which rows of a trace are measured.
    """

    requests: int | None = attrs.field(default=None, validator=at_least(1))
    duration: float | None = attrs.field(default=None, validator=positive)
    replications: int = attrs.field(default=10, validator=between(1, MAX_REPLICATIONS))
    seed: int = attrs.field(default=1, validator=at_least(0))
    warmup: float | None = attrs.field(default=None, validator=at_least(0))
    detect_warmup: bool = False
    engine: Literal["auto", "python", "simpy", "compiled", "sumo"] = "auto"
    ceilings: bool = True
    trainings: int = attrs.field(default=1, validator=between(1, MAX_REPLICATIONS))
    precision: float | None = attrs.field(default=None, validator=between(1e-9, 0.5))
    precision_metrics: list[str] | None = None
    max_replications: int = attrs.field(default=1000, validator=between(2, MAX_REPLICATIONS))
    resamples: int = attrs.field(default=200, validator=between(0, 10_000))
    rows: Literal["scored", "training", "all"] = "scored"

    def __attrs_post_init__(self) -> None:
        if self.requests is not None and self.duration is not None:
            raise InputError("give requests or duration, not both")
        if self.precision_metrics is not None and self.precision is None:
            raise InputError("has no effect without precision", key="precision_metrics")
        if 0 < self.resamples < _MIN_RESAMPLES:
            raise InputError(
                f"must be at least {_MIN_RESAMPLES}, or 0 for none, got {self.resamples}",
                key="resamples",
            )

    @property
    def external_engine(self) -> str | None:
        """`engine` if it is an external simulator, and otherwise None."""
        return self.engine if self.engine == "sumo" else None

    def format_replication_count(self) -> str:
        """Return the number of replications as text, such as "10 replications"."""
        noun = "replication" if self.replications == 1 else "replications"
        return f"{self.replications:,} {noun}"

    def with_request_count(self, request_count: int) -> Self:
        """Return settings for a trial of `request_count` steps, with no warm-up or resamples."""
        return attrs.evolve(self, requests=request_count, duration=None, warmup=0.0, resamples=0)


@attrs.frozen
class RunCallbacks:
    """Functions that observe a simulation or a solver.

    Parameters
    ----------
    on_progress
        Receives the fraction of the work that is finished.
    on_events
        Receives a controller's name and its latest events. With None, no events are recorded.
    """

    on_progress: Callable[[float], None] = lambda fraction: None
    on_events: Callable[[str, EventColumns], None] | None = None

    def for_subtask(self, index: int, count: int) -> Self:
        """Return callbacks that map progress in subtask `index` of `count` to overall progress."""

        def on_progress(fraction: float) -> None:
            self.on_progress((index + fraction) / count)

        return attrs.evolve(self, on_progress=on_progress)


NO_CALLBACKS = RunCallbacks()


def check_limits(sizes: Mapping[str, tuple[float, float]]) -> None:
    """Raise `InputError` if a run is too large.

    Parameters
    ----------
    sizes
        For each description, such as "vehicles in one run", the size and its limit.
    """
    for description, (size, limit) in sizes.items():
        if size > limit:
            raise InputError(
                f"makes the run too large: {size:.2g} {description}; the limit is {limit:.0e}"
            )
