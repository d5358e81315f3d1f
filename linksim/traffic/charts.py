"""The queues of one run over time, for the report and for warm-up detection."""

import numpy as np

from linksim.api.charts import Charts, Curve, LineMap
from linksim.api.handle import ControllerHandle
from linksim.api.model import Totals
from linksim.api.run import RunSettings
from linksim.numerics.streams import RandomStreams
from linksim.runtime.recording import record_run
from linksim.runtime.replication import start_copies
from linksim.traffic import kernel
from linksim.traffic.engines import create_simulation
from linksim.traffic.metrics import compute_delays
from linksim.traffic.state import create_empty_state
from linksim.traffic.workload import TrafficWorkload
from linksim.utils.arrays import Floats, Integers

_MAX_CURVE_POINT_COUNT = 200
_COORDINATE_DECIMALS = 3
_SECONDS_PER_MINUTE = 60


def record_queues(
    workload: TrafficWorkload,
    handle: ControllerHandle,
    plan: RunSettings,
    streams: RandomStreams,
    interval_count: int,
) -> tuple[Floats, Totals]:
    """Simulate the controller in `handle` on `workload`, by `plan` and on `streams`.

    Return the mean number of waiting vehicles in each of `interval_count` equal intervals, and the
    measured totals. The series comes from the kernel's trace rather than from checkpoints, because
    an interval may end within a slot, and a kernel call for each interval would be slow.
    """
    waiting_counts: list[Integers] = []

    def add_trace(first_slot: int, trace: Integers) -> None:
        waiting_counts.append(trace[:, :, kernel.TRACE_WAITING].sum(axis=1))

    empty_state = create_empty_state(workload.network)
    [record] = record_run(
        workload.iter_batches(plan, streams),
        start_copies([handle], streams),
        lambda session: create_simulation(workload, empty_state, session, plan, add_trace),
    )
    cumulative = np.append(0, np.concatenate(waiting_counts).cumsum())
    edges = np.linspace(0, len(cumulative) - 1, interval_count + 1)
    means = np.diff(np.interp(edges, np.arange(len(cumulative)), cumulative)) / edges[1]
    return means, record.compute_measured_totals()


def create_charts(
    workload: TrafficWorkload, handle: ControllerHandle, plan: RunSettings, streams: RandomStreams
) -> Charts:
    """Return the queue curve and delay map of `handle` on `workload`, by `plan` on `streams`."""
    network = workload.network
    slots = workload.get_measured_slots(plan)
    point_count = min(_MAX_CURVE_POINT_COUNT, len(slots))
    queues, totals = record_queues(workload, handle, plan, streams, point_count)

    end_slots = np.linspace(slots.start, slots.stop, point_count + 1)[1:]
    minutes = (workload.start_time + end_slots * network.slot) / _SECONDS_PER_MINUTE
    curve = Curve(
        title="Queues over time",
        x_label="Time (min)",
        y_label="Vehicles waiting",
        controller=handle.name,
        x=minutes.tolist(),
        y=queues.tolist(),
    )

    drawn_lanes = [lane for lane, shape in enumerate(network.shapes) if len(shape)]
    delays = compute_delays(network, totals["waiting_slots"], totals["entry_count"])
    delay_map = LineMap(
        title="Delay by lane",
        value_label="delay",
        controller=handle.name,
        lines=[network.shapes[lane].round(_COORDINATE_DECIMALS).tolist() for lane in drawn_lanes],
        values=delays[drawn_lanes].tolist(),
    )
    return Charts([curve], line_maps=[delay_map])
