"""The requests that a fit is made from or compared with."""

from collections.abc import Sequence
from typing import Any, Self

import attrs
import numpy as np

from linksim.config.units import DAY, get_seconds_per_unit
from linksim.errors import InputError
from linksim.utils.arrays import Flags, Floats, Integers
from linksim.workload.cycle import WallClock
from linksim.workload.trace.clock import TraceClock
from linksim.workload.trace.config import LogSettings
from linksim.workload.trace.recording import Recording, detect_recording

_MIN_ROW_COUNT = 20
_MIN_DISTINCT_TIME_COUNT = 3


@attrs.frozen(eq=False, kw_only=True)
class RequestSample:
    """Logged or simulated requests, in order of arrival.

    Parameters
    ----------
    arrival, class_index, holding, size, reward
        The columns. The size and the reward are 1 by default.
    is_open
        Whether a request was in progress at the end, so that its `holding` is a lower bound.
    recording
        The intervals in which the requests were recorded.
    wall_clock
        Converts the times to local time.
    """

    arrival: Floats
    class_index: Integers
    holding: Floats
    is_open: Flags = attrs.Factory(lambda self: np.zeros(len(self), bool), takes_self=True)
    size: Floats = attrs.Factory(lambda self: np.ones(len(self)), takes_self=True)
    reward: Floats = attrs.Factory(lambda self: np.ones(len(self)), takes_self=True)
    recording: Recording
    wall_clock: WallClock = attrs.Factory(WallClock)

    @classmethod
    def from_simulation(cls, end: float, **columns: Any) -> Self:
        """Return the sample with these `columns`, simulated from time 0 to `end`."""
        return cls(recording=Recording(np.zeros(1), np.array([end])), **columns)

    def __len__(self) -> int:
        return len(self.arrival)

    def select_rows(self, rows: slice | Flags) -> Self:
        """Return the sample with only these `rows`."""
        return attrs.evolve(
            self,
            arrival=self.arrival[rows],
            class_index=self.class_index[rows],
            holding=self.holding[rows],
            is_open=self.is_open[rows],
            size=self.size[rows],
            reward=self.reward[rows],
        )

    def select_class(self, index: int) -> Self:
        """Return the sample with only the rows of class `index`."""
        return self.select_rows(self.class_index == index)


@attrs.frozen(eq=False, kw_only=True)
class RequestLog:
    """The measured rows of a log.

    Parameters
    ----------
    file_name
        The name of the log.
    sample
        The rows.
    class_names
        The names of the classes that occur in the rows.
    unit, seconds
        The name of the unit of time and the seconds in it, if known.
    """

    file_name: str
    sample: RequestSample
    class_names: tuple[str, ...]
    unit: str | None
    seconds: float | None

    def replace_columns(self, **columns: Any) -> Self:
        """Return the log with these `columns` in its sample."""
        return attrs.evolve(self, sample=attrs.evolve(self.sample, **columns))

    def convert_unit(self, unit: str) -> Self:
        """Return the log with its times in `unit`. Its present unit must be known."""
        assert self.seconds
        seconds = get_seconds_per_unit(unit)
        factor = seconds / self.seconds
        log = self.replace_columns(
            arrival=self.sample.arrival / factor,
            holding=self.sample.holding / factor,
            recording=self.sample.recording.speed_up(factor),
            wall_clock=self.sample.wall_clock.speed_up(factor),
        )
        return attrs.evolve(log, unit=unit, seconds=seconds)

    def get_recording_notes(self) -> list[str]:
        """Return notes on the recording gaps, and on the profiles that the log cannot show."""
        recording = self.sample.recording
        days_per_unit = (self.seconds or 0) / DAY
        notes = []
        gaps = recording.starts[1:] - recording.ends[:-1]
        if len(gaps):
            fraction = gaps.sum() / (recording.ends[-1] - recording.starts[0])
            noun = "gap" if len(gaps) == 1 else "gaps"
            longest = f"{gaps.max():.4g}"
            if self.seconds:
                longest = f"{gaps.max() * days_per_unit:.3g} days"
            notes.append(
                f"excluded {len(gaps)} recording {noun}, {fraction:.0%} of the log's time, the"
                f" longest {longest}; set the trace's longest_gap if the log was recorded then"
            )
        if not self.seconds:
            notes.append("the times have no unit, so no daily profile was fitted; set time_unit")
        elif recording.duration * days_per_unit < 7:
            notes.append("under a week was recorded, so all weekdays are assumed to be equal")
        return notes


def create_request_log(
    file_name: str,
    clock: TraceClock,
    settings: LogSettings,
    class_names: Sequence[str],
    max_class_count: int,
    **columns: Any,
) -> RequestLog:
    """Return the measured rows of a log with their recording, if they suffice for a fit.

    Parameters
    ----------
    file_name, clock, settings
        The log's name, its sorted times and its `trace` table.
    class_names
        The names that the column `class_index` indexes. Classes without rows are dropped.
    max_class_count
        The largest number of classes that the model fits.
    columns
        The columns of a `RequestSample` other than `arrival`, for all rows of the log.
    """
    rows = clock.get_measured_range().rows
    arrival = clock.arrival[rows]
    time_count = np.count_nonzero(np.diff(arrival)) + 1
    if len(arrival) < _MIN_ROW_COUNT or time_count < _MIN_DISTINCT_TIME_COUNT:
        raise InputError(
            f"a fit needs {_MIN_ROW_COUNT} rows at {_MIN_DISTINCT_TIME_COUNT} or more distinct"
            f" times, but {file_name} has {len(arrival):,} at {time_count:,}"
        )
    columns = {name: column[rows] for name, column in columns.items()}
    used_indices, columns["class_index"] = np.unique(columns["class_index"], return_inverse=True)
    if len(used_indices) > max_class_count:
        message = f"has {len(used_indices):,} values; the limit for a fit is {max_class_count:,}"
        raise InputError(message, key="class")
    recording = detect_recording(clock, rows, settings)
    return RequestLog(
        file_name=file_name,
        sample=RequestSample(
            arrival=arrival, recording=recording, wall_clock=clock.wall_clock, **columns
        ),
        class_names=tuple(class_names[index] for index in used_indices),
        unit=clock.unit,
        seconds=clock.seconds,
    )
