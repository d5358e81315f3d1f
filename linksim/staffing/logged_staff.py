"""The number of workers that a log had on duty, from its `agent` column or its `staff` counts."""

from pathlib import Path

import attrs
import numpy as np

from linksim.config.units import DAY, get_seconds_per_unit
from linksim.errors import InputError
from linksim.io.config import DatedTableSettings
from linksim.io.reader import read_amounts, read_table
from linksim.io.table import Table
from linksim.staffing.config import StaffTableSettings, TraceSettings
from linksim.staffing.erlang import MAX_WORKERS
from linksim.staffing.kernel_state import Tickets
from linksim.staffing.roster import LoggedStaff
from linksim.utils.arrays import Floats, Integers
from linksim.utils.frames import FrameSnapshot
from linksim.workload.trace.clock import TraceClock
from linksim.workload.trace.config import LogSettings
from linksim.workload.trace.times import read_clock

_INTERVAL_MINUTES = 5
# An agent with no ticket for longer was off duty.
_MAX_IDLE_MINUTES = 60


def create_staff_from_counts(times: Floats, counts: Floats, skill_count: int) -> LoggedStaff:
    """Return `counts` workers from each of `times`, all with the highest of `skill_count`."""
    counts_by_skill = np.zeros((len(times), skill_count))
    counts_by_skill[:, -1] = counts
    return _round_counts(times, counts_by_skill)


def read_staff_counts(table: Table, key: str, settings: DatedTableSettings) -> Floats:
    """Return column `key` of `table`, which has the format of `settings`, as worker counts."""
    counts = read_amounts(table, key, settings)
    table.reject_rows(key, counts > MAX_WORKERS, f"exceeds the limit of {MAX_WORKERS:,} workers")
    return counts


def read_staff_table(
    source: Path | FrameSnapshot, trace: TraceSettings, log_clock: TraceClock, skill_count: int
) -> tuple[LoggedStaff, list[str]]:
    """Return the staff in the table `trace.staff` at `source`, on `log_clock`, and any notes.

    A row lasts for the table's shortest interval. No one is on duty in an interval without a row.
    """
    staff = trace.staff
    assert isinstance(staff, StaffTableSettings)
    assert log_clock.unit is not None
    keys = {field.name: getattr(staff, field.name) for field in attrs.fields(DatedTableSettings)}
    keys["time_zone"] = staff.time_zone or trace.time_zone
    settings = LogSettings(
        **keys,
        arrival=staff.start,
        arrival_unit=trace.arrival_unit,
        holding=staff.count,
        holding_unit="ns",
    )

    def parse_table(table: Table) -> tuple[TraceClock, Floats]:
        clock, _ = read_clock(table, settings, log_clock.unit, [])
        return clock, read_staff_counts(table, "holding", settings)

    try:
        (clock, counts), notes = read_table(source, settings, settings.headers, parse_table)
    except InputError as error:
        # The table is read with the keys of a log, which the user did not write.
        error.key = {"arrival": "start", "holding": "count"}.get(error.key, error.key)
        raise
    starts, indices = np.unique(_convert_to_log_time(clock, log_clock), return_inverse=True)
    if len(starts) < 2:
        raise InputError(f"{source.name} needs two or more intervals, to determine their length")
    interval = np.diff(starts).min()
    ends = starts + interval
    if not ((starts <= log_clock.arrival[-1]) & (ends > log_clock.arrival[0])).any():
        raise InputError(f"no interval of {source.name} lies in the time range of the log")
    gap_starts = ends[np.append(np.diff(starts) > 1.5 * interval, True)]
    times = np.append(starts, gap_starts)
    counts = np.append(np.bincount(indices, counts), np.zeros(len(gap_starts)))
    order = times.argsort()
    return create_staff_from_counts(times[order], counts[order], skill_count), notes


def estimate_staff_from_agents(
    tickets: Tickets, waits: Floats, agent_index: Integers, skill_count: int, minute: float
) -> LoggedStaff:
    """Return the mean number of available agents in each interval of a log.

    An agent is available while serving a ticket, and between two tickets unless they are far apart.
    Idle time during which a ticket waited for that agent's skill does not count, because the agent
    would otherwise have taken the ticket.

    Parameters
    ----------
    tickets, waits
        The rows of the log, and the wait of each.
    agent_index
        The agent who served each ticket, or -1.
    skill_count
        The number of skills. An agent has the highest skill of the tickets that they served.
    minute
        The length of a minute in the model's unit of time.
    """
    wait_ends = tickets.arrival + waits
    rows = np.flatnonzero(agent_index >= 0)
    rows = rows[np.lexsort((wait_ends[rows], agent_index[rows]))]
    agents = agent_index[rows]
    starts = wait_ends[rows]
    ends = starts + tickets.work[rows]
    has_successor = np.append(agents[1:] == agents[:-1], False)
    next_starts = np.where(has_successor, np.roll(starts, -1), np.inf)
    ends = np.minimum(ends, next_starts)

    # A session is extended to the edges of its first and last interval.
    interval = _INTERVAL_MINUTES * minute
    is_last = next_starts - ends > _MAX_IDLE_MINUTES * minute
    session_starts = np.floor(starts / interval) * interval
    session_ends = np.ceil(ends / interval) * interval
    edges = np.arange(starts.min() // interval, ends.max() // interval + 2) * interval
    agent_skills = np.zeros(agents.max() + 1, np.int64)
    np.maximum.at(agent_skills, agents, tickets.skill[rows])

    counts = np.zeros((len(edges), skill_count))
    for skill in np.unique(agent_skills):
        has_skill = agent_skills[agents] == skill
        is_eligible = (tickets.skill <= skill) & (waits > 0)
        busy = (starts[has_skill], ends[has_skill])
        queued = (tickets.arrival[is_eligible], wait_ends[is_eligible])
        present = (
            session_starts[has_skill & np.roll(is_last, 1)],
            session_ends[has_skill & is_last],
        )
        times = np.unique(np.concatenate((edges, *busy, *queued)))
        midpoints = (times[:-1] + times[1:]) / 2
        has_queue = _count_open_periods(*queued, midpoints) > 0
        available = np.where(
            has_queue,
            _count_open_periods(*busy, midpoints),
            _count_open_periods(*present, midpoints),
        )
        integrals = np.append(0, (available * np.diff(times)).cumsum())
        counts[:-1, skill] = np.diff(integrals[times.searchsorted(edges)]) / interval
    return _round_counts(edges, counts)


def _count_open_periods(starts: Floats, ends: Floats, times: Floats) -> Integers:
    """Return how many of the periods from `starts` to `ends` contain each of `times`."""
    return np.sort(starts).searchsorted(times) - np.sort(ends).searchsorted(times)


def _round_counts(times: Floats, counts: Floats) -> LoggedStaff:
    """Return the steps of `counts` at `times` as integers, without those that change nothing."""
    rounded = np.floor(counts + 0.5).astype(np.int64)
    is_change = np.append(True, np.diff(rounded, axis=0).any(axis=1))
    return LoggedStaff(np.array(times[is_change], float), rounded[is_change])


def _convert_to_log_time(clock: TraceClock, log_clock: TraceClock) -> Floats:
    """Return the times of `clock` as model times of `log_clock`. Dates match in local time."""
    epoch = clock.wall_clock.epoch
    log_epoch = log_clock.wall_clock.epoch
    if epoch is None and log_epoch is None:
        return clock.arrival
    if epoch is None or log_epoch is None:
        expected = "numbers" if log_epoch is None else "dates with times"
        raise InputError(f"must be {expected}, as the log's arrivals are", key="start")
    assert clock.unit is not None
    epoch_days = (epoch - log_epoch) / np.timedelta64(1, "D")
    local_times = clock.wall_clock.to_local_time(clock.arrival)
    local_times += epoch_days * DAY / get_seconds_per_unit(clock.unit)
    return log_clock.wall_clock.to_model_time(local_times)
