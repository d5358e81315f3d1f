"""The kernel against an independent SimPy model, ticket by ticket."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import simpy
from hypothesis import given
from hypothesis import strategies as st
from support import get_mean

import linksim
from linksim.numerics.streams import RandomStreams

DAY_COUNT = 2
DURATION = 24 * DAY_COUNT


class Shift(NamedTuple):
    start_hour: int
    hours: int
    worker_counts: list[int]
    has_break: bool


class IdleWorker(NamedTuple):
    skill: int
    shift_end: float
    assignment: simpy.Event


class ReferenceModel:
    """Serves `tickets` in order of `ranks`, with a process for each worker of `shifts` and day."""

    def __init__(self, tickets, ranks, shifts, has_overtime):
        self.abandoned = set()
        self.first_served = {}
        self.resolved = {}
        self._env = simpy.Environment()
        self._tickets = tickets
        self._ranks = ranks
        self._has_overtime = has_overtime
        self._remaining_work = tickets.work.to_dict()
        self._queue = []
        self._idle_workers = []
        for day in range(-1, DAY_COUNT + 1):
            for shift in shifts:
                self._add_workers(shift, 24 * day + shift.start_hour)
        self._env.process(self._generate_arrivals())
        self._env.run(DURATION + 1e-9)

    def _add_workers(self, shift, start):
        end = start + shift.hours
        periods = [(start, start + 2), (start + 2.5, end)] if shift.has_break else [(start, end)]
        for skill, count in enumerate(shift.worker_counts):
            for _ in range(count):
                self._env.process(self._run_periods(skill, periods))

    def _run_periods(self, skill, periods):
        for start, end in periods:
            if end > self._env.now:
                yield from self._run_worker(skill, start, end)

    def _abandon(self, row):
        yield self._env.timeout(self._tickets.timeout[row])
        if row not in self.first_served:
            self._queue.remove(row)
            self.abandoned.add(row)

    def _generate_arrivals(self):
        for row, time in self._tickets.time.items():
            yield self._env.timeout(time - self._env.now)
            self._enqueue(row)
            self._env.process(self._abandon(row))

    def _enqueue(self, row):
        self._queue.append(row)
        self._env.process(self._dispatch())

    def _dispatch(self):
        # Wait for all workers who start or stop at this time.
        yield self._env.timeout(0)
        yield self._env.timeout(0)
        for worker in sorted(self._idle_workers, key=lambda idle: (idle.skill, -idle.shift_end)):
            rows = [row for row in self._queue if self._tickets.skill_index[row] <= worker.skill]
            if rows:
                row = min(rows, key=lambda row: (self._ranks[row], row))
                self._queue.remove(row)
                self._idle_workers.remove(worker)
                worker.assignment.succeed(row)

    def _run_worker(self, skill, start, end):
        env = self._env
        yield env.timeout(max(0, start - env.now))
        shift_end = env.timeout(end - env.now)
        while not shift_end.processed:
            worker = IdleWorker(skill, end, env.event())
            self._idle_workers.append(worker)
            env.process(self._dispatch())
            yield worker.assignment | shift_end
            if not worker.assignment.triggered:
                self._idle_workers.remove(worker)
                return
            row = worker.assignment.value
            service_start = env.now
            self.first_served.setdefault(row, service_start)
            completion = env.timeout(self._remaining_work[row])
            yield completion if self._has_overtime else completion | shift_end
            if completion.processed:
                self.resolved[row] = env.now
            else:
                self._remaining_work[row] -= env.now - service_start
                self._enqueue(row)


SHIFTS = st.builds(
    Shift,
    st.integers(0, 23),
    st.integers(4, 16),
    st.lists(st.integers(0, 3), min_size=2, max_size=2),
    st.booleans(),
)


@pytest.mark.parametrize("engine", ["python", pytest.param("compiled", marks=pytest.mark.slow)])
@given(
    shifts=st.lists(SHIFTS, min_size=1, max_size=3),
    name=st.sampled_from(["edf", "prio-pull"]),
    mean_timeout=st.sampled_from(["inf", 0.5, 5]),
    has_overtime=st.booleans(),
)
def test_kernel_random_shifts_match_reference_model(
    engine, shifts, name, mean_timeout, has_overtime
):
    # With overtime, it matters which of two workers who stop together takes a ticket.
    if has_overtime and len(shifts) > 1:
        shifts = [shift._replace(has_break=False) for shift in shifts]
    shift_tables = {}
    plan = {}
    for index, shift in enumerate(shifts):
        shift_tables[f"s{index}"] = {"start": f"{shift.start_hour}:00", "hours": shift.hours}
        if shift.has_break:
            shift_tables[f"s{index}"]["breaks"] = [{"after": 2, "duration": 0.5}]
        plan[f"s{index}"] = shift.worker_counts
    overrides = {
        "staffing.shifts": shift_tables,
        "staffing.load": 0.5,
        "staffing.mean_timeout": mean_timeout,
        "staffing.overtime": has_overtime,
        "controllers": {name: {"plan": plan}},
        "run": {"duration": DURATION, "warmup": 0, "replications": 1, "engine": engine},
    }
    results = linksim.run("staffing/tiny", overrides=overrides, events="tickets.parquet")
    tickets = pd.read_parquet("tickets.parquet")
    tickets["skill_index"] = tickets.skill == "senior"
    workload = linksim.load("staffing/tiny", overrides).model.workload
    timeouts = workload.generate_tickets(RandomStreams(1).branch("replication"), DURATION).timeout
    tickets["timeout"] = timeouts if len(timeouts) else 2 * DURATION
    is_normal = tickets["class"] == "normal"
    deadlines = tickets.time + np.where(is_normal, 4, 1.5)

    expected = ReferenceModel(
        tickets, deadlines if name == "edf" else is_normal, shifts, has_overtime
    )

    assert set(tickets.index[tickets.abandoned]) == expected.abandoned
    assert tickets.first_served.dropna().to_dict() == pytest.approx(expected.first_served)
    assert tickets.resolved.dropna().to_dict() == pytest.approx(expected.resolved)
    is_on_time = (tickets.resolved <= deadlines)[deadlines < DURATION]
    assert get_mean(results, name, "attainment") == pytest.approx(is_on_time.mean())
    assert get_mean(results, name, "arrived") == len(tickets)
    open_count = get_mean(results, name, "backlog_growth") * DAY_COUNT
    assert len(expected.resolved) + len(expected.abandoned) + open_count == pytest.approx(
        len(tickets)
    )
