"""One controller's run on a road network."""

import numbers
from collections.abc import Callable
from typing import Any, ClassVar, override

import numpy as np

from linksim.api.handle import ControllerSession
from linksim.api.metrics import MetricValues
from linksim.api.model import Simulation, Totals
from linksim.runtime.driver import KernelDriver
from linksim.runtime.return_values import InvalidReturnValueError
from linksim.traffic import kernel
from linksim.traffic.controller import Controller, Junction, Roads
from linksim.traffic.kernel import KernelArrivals, KernelState
from linksim.traffic.metrics import get_group_lanes
from linksim.traffic.state import (
    copy_state,
    count_vehicles,
    create_views,
    is_gridlocked,
    load_arrivals,
    start_in_cycle,
)
from linksim.traffic.workload import TrafficBatch, TrafficWorkload
from linksim.utils.arrays import Integers

# These limit one call of the kernel, so that Ctrl-C and progress reports are not delayed.
_COMPILED_LANE_SLOTS_PER_CALL = 2**22
_PYTHON_LANE_SLOTS_PER_CALL = 2**16
# While the network drains, it is tested for remaining vehicles at this interval.
_DRAIN_POLL_SLOTS = 10
_EMPTY_TRACE = np.zeros((0, 0, kernel.TRACE_COLUMN_COUNT), np.int64)

type TraceCallback = Callable[[int, Integers], None]
"""Receives a slot, and the kernel's trace of the slots that start with it."""


class TrafficSimulation(Simulation[TrafficBatch]):
    """The state of one controller's run, which starts with an empty network.

    Parameters
    ----------
    workload
        The network and the start time.
    empty_state
        The result of `create_empty_state`, which is copied.
    session
        The started controller.
    on_trace
        Receives the trace of the measured slots. By default they go to the session as events.
    """

    kernel_function: ClassVar[Callable[..., int]] = staticmethod(kernel.run_slots)

    def __init__(
        self,
        workload: TrafficWorkload,
        empty_state: KernelState,
        session: ControllerSession[Controller],
        on_trace: TraceCallback | None = None,
    ) -> None:
        network = workload.network
        self._network = network
        self._start_time = workload.start_time
        self._session = session
        self._state = copy_state(empty_state)
        self._views = create_views(self._state)
        self._driver = KernelDriver(type(self).kernel_function, session, {"decide": _check_phase})
        is_compiled = session.handle.is_compiled
        lane_slots = _COMPILED_LANE_SLOTS_PER_CALL if is_compiled else _PYTHON_LANE_SLOTS_PER_CALL
        self._max_slots_per_call = max(1, lane_slots // len(network.lane_names))

        self._arrivals = KernelArrivals(*np.zeros((3, 0), np.int64))
        self._arrival_index = 0
        self._arrival_count = 0
        self._on_trace = self._report_events if session.on_events else on_trace
        self._is_measuring = False
        self._totals_before_drain: Totals = {}
        self._maxima_before_drain: MetricValues = {}

        # On an imported network a fixed plan starts in the middle of its cycle, as in SUMO.
        if network.signal_programs:
            position = session.controller.locate_in_cycle(network, self._start_time)
            if position is not None:
                start_in_cycle(self._state, *position)

    @override
    def advance(self, batch: TrafficBatch) -> None:
        if batch.arrivals is not None:
            self._arrivals = load_arrivals(
                self._state, self._arrivals, batch.arrivals, self._network.routing
            )
            self._arrival_index = 0
        if batch.is_drain:
            self._drain_network(batch.stop_slot)
        else:
            self._run_until(batch.stop_slot, self._on_trace if self._is_measuring else None)

    @override
    def start_measurement(self, time: float) -> None:
        self._state.lane_floats[:, kernel.LONGEST_RED] = 0
        self._is_measuring = True

    @override
    def get_totals(self, time: float) -> Totals:
        lanes = self._state.lanes
        release_counts = lanes[:, kernel.ENTRY_COUNT] - count_vehicles(self._state)
        crossing_count = release_counts[: self._network.first_lane[-1]].sum()
        totals = {
            "waiting_slots": lanes[:, kernel.WAITING_SLOTS].astype(float),
            "entry_count": lanes[:, kernel.ENTRY_COUNT].astype(float),
            "arrival_count": np.array([self._arrival_count], float),
            "crossing_count": np.array([crossing_count], float),
        }
        return totals | (self._totals_before_drain or self._get_period_totals())

    @override
    def finalize(self) -> MetricValues:
        return {
            "remaining": np.array([self._count_remaining()], float),
            "gridlocked": np.array([self._is_gridlocked()], float),
            **(self._maxima_before_drain or self._get_period_maxima()),
        }

    def _count_remaining(self) -> int:
        """Return the number of vehicles in the network or in a backlog."""
        return int(count_vehicles(self._state).sum())

    def _is_gridlocked(self) -> bool:
        """Return whether some vehicles block each other permanently."""
        return is_gridlocked(self._state, self._driver.step_count)

    def _get_period_totals(self) -> Totals:
        """Return the totals that depend on elapsed time."""
        exit_count = self._arrival_count - self._count_remaining()
        return {
            "slot_count": np.array([self._driver.step_count], float),
            "cost": np.array([self._state.cost.sum()]),
            "exit_count": np.array([exit_count], float),
        }

    def _get_period_maxima(self) -> MetricValues:
        """Return the maxima that depend on elapsed time."""
        longest_reds = self._state.lane_floats[:, kernel.LONGEST_RED]
        maxima = [longest_reds[lanes].max() for lanes in get_group_lanes(self._network)]
        return {"longest_red": np.array(maxima)}

    def _drain_network(self, stop_slot: int) -> None:
        """Simulate until the network is empty, or until `stop_slot`."""
        # Each controller drains for a different time, so these values would not be comparable.
        self._totals_before_drain = self._get_period_totals()
        self._maxima_before_drain = self._get_period_maxima()
        while self._driver.step_count < stop_slot and self._count_remaining():
            self._run_until(min(stop_slot, self._driver.step_count + _DRAIN_POLL_SLOTS), None)

    def _run_until(self, stop_slot: int, on_trace: TraceCallback | None) -> None:
        """Simulate the slots before `stop_slot`, and pass their trace to `on_trace`, if any."""
        driver = self._driver
        parameters = (self._start_time, self._network.slot, self._session.is_learning)
        total_slot_count = stop_slot - driver.step_count
        for _, slot_count in driver.split_steps(total_slot_count, self._max_slots_per_call):
            first_slot = driver.step_count
            trace = _EMPTY_TRACE
            if on_trace:
                shape = (slot_count, len(self._state.signals), kernel.TRACE_COLUMN_COUNT)
                trace = np.zeros(shape, np.int64)
            position = (first_slot, first_slot + slot_count, self._arrival_index)
            arrival_index = driver.run(
                slot_count, self._state, self._views, self._arrivals, parameters, position, trace
            )
            self._arrival_count += arrival_index - self._arrival_index
            self._arrival_index = arrival_index
            if on_trace:
                on_trace(first_slot, trace)

    def _report_events(self, first_slot: int, trace: Integers) -> None:
        """Send the session an event for each junction and slot of `trace`, from `first_slot`."""
        assert self._session.on_events
        names = self._network.junction_names
        times = self._start_time + (first_slot + np.arange(len(trace))) * self._network.slot
        columns = {
            "time": times.repeat(len(names)),
            "junction": (np.tile(np.arange(len(names)), len(trace)), names),
            "phase": trace[:, :-1, kernel.TRACE_PHASE].ravel(),
            "waiting": trace[:, :-1, kernel.TRACE_WAITING].ravel(),
        }
        self._session.on_events(columns)


def _check_phase(value: Any, roads: Roads, junction: Junction) -> int:
    """Return `value`, which `decide` returned for `roads` and `junction`, if it is a phase."""
    # As in compiled code, a float is invalid even if it equals a phase.
    is_integer = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if is_integer and 0 <= value < junction.phases:
        return int(value)
    raise InvalidReturnValueError(f"a phase, an integer from 0 to {junction.phases - 1}")
