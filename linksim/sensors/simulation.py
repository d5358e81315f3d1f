"""One controller's run on a sensor network."""

from typing import override

import numpy as np

from linksim.api.handle import ControllerSession
from linksim.api.model import Simulation, Totals
from linksim.api.run import EventColumns
from linksim.runtime.driver import KernelDriver
from linksim.runtime.return_values import check_integer
from linksim.sensors import kernel
from linksim.sensors.controller import Controller, Sensors
from linksim.sensors.metrics import create_totals
from linksim.sensors.system import SensorNetwork
from linksim.utils.arrays import Integers, get_read_only_view

# Limits on steps times sensors in one kernel call, which keep Ctrl-C and progress responsive.
_MAX_WORK_PER_CALL = frozendict(compiled=2**23, python=2**16)


def _check_sleep(value: object, sensors: Sensors, sensor: int) -> int:
    return check_integer(value, sensors.longest_sleep)


RETURN_CHECKS = frozendict(decide=_check_sleep)


class SensorsSimulation(Simulation[Integers]):
    """The state of `network` under the controller in `session`. A batch is a part of a path."""

    def __init__(self, network: SensorNetwork, session: ControllerSession[Controller]) -> None:
        size = network.size
        state = kernel.KernelState(
            beliefs=np.zeros((2, size)),
            supports=np.zeros((2, size + 1), np.int64),
            timers=np.zeros(size, np.int64),
            awake=np.zeros(size + 1, np.int64),
            sleeps=np.zeros(size, np.int64),
            awake_steps=np.zeros(size, np.int64),
            counters=np.zeros(kernel.COUNTER_COUNT, np.int64),
        )
        views = kernel.StateViews(
            belief=get_read_only_view(state.beliefs[0]),
            support=get_read_only_view(state.supports[0]),
            timers=get_read_only_view(state.timers),
            awake=get_read_only_view(state.awake),
        )
        parameters = kernel.KernelParameters(
            longest_sleep=network.longest_sleep,
            energy_price=network.energy_price,
            miss_cost=network.miss_cost,
            conditions_on_miss=network.conditions_on_miss,
            is_learning=session.is_learning,
        )
        self._network = network
        self._session = session
        self._state = state
        self._kernel_arguments = (state, views, network.moves, parameters)
        self._driver = KernelDriver(kernel.run_steps, session, RETURN_CHECKS)
        self._max_steps_per_call = max(1, _MAX_WORK_PER_CALL[session.handle.engine] // size)
        self._is_measuring = False

    @override
    def advance(self, batch: Integers) -> None:
        on_events = self._session.on_events if self._is_measuring else None
        for offset, step_count in self._driver.split_steps(len(batch), self._max_steps_per_call):
            path = batch[offset : offset + step_count]
            first_step = self._driver.step_count
            events = np.zeros((step_count if on_events else 0, kernel.EVENT_COLUMN_COUNT), np.int64)
            self._driver.run(step_count, *self._kernel_arguments, first_step, path, events)
            if on_events:
                on_events(self._create_event_columns(first_step, path, events))

    @override
    def start_measurement(self, time: float) -> None:
        self._is_measuring = True

    @override
    def get_totals(self, time: float) -> Totals:
        return create_totals(
            step_count=self._driver.step_count,
            detection_count=self._state.counters[kernel.DETECTION_COUNT],
            episode_count=self._state.counters[kernel.EPISODE_COUNT],
            awake_steps=self._state.awake_steps,
        )

    def _create_event_columns(
        self, first_step: int, path: Integers, events: Integers
    ) -> EventColumns:
        network = self._network
        is_detected = events[:, kernel.EVENT_DETECTED] > 0
        awake_counts = events[:, kernel.EVENT_AWAKE_COUNT]
        return {
            "time": np.arange(first_step, first_step + len(path)),
            "cell": (np.maximum(path, ~path), network.cell_names),
            "restarted": path < 0,
            "detected": is_detected,
            "awake": awake_counts,
            "cost": network.energy_price * awake_counts + network.miss_cost * ~is_detected,
        }
