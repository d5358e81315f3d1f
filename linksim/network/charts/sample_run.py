"""A run that keeps its admitted requests, for the charts."""

import math
from typing import NamedTuple

import numpy as np

from linksim.api.handle import ControllerHandle
from linksim.api.run import RunSettings
from linksim.api.workload import Checkpoint
from linksim.network.accumulator import NetworkAccumulator
from linksim.network.engine import NetworkEngine
from linksim.network.system import Network
from linksim.network.workload import NetworkWorkload
from linksim.numerics.streams import RandomStreams
from linksim.utils.arrays import Array, Flags, Floats
from linksim.workload.requests.outcomes import ACCEPTED

# A run of random demand ends after this many measured requests.
_MAX_REQUESTS = 200_000
_RECORDED_FIELDS = ("request_time", "use_start", "use_end", "exit_time", "held_units")
_RECORDED_INDEX_FIELDS = ("route_id", "slot", "first_period", "stop_period")


class SampleRun(NamedTuple):
    """What a controller did in one run.

    Attributes
    ----------
    start, end
        The measured time.
    mean_used
        The mean amount in use of each resource.
    admitted
        Fields of `records.REQUEST` for the admitted requests, and as `load` what each adds to the
        total utilization. It is empty unless there is spectrum, a calendar or a finite horizon.
    """

    start: float
    end: float
    mean_used: Floats
    admitted: dict[str, Array]


def simulate_sample_run(
    network: Network,
    workload: NetworkWorkload,
    handle: ControllerHandle,
    plan: RunSettings,
    streams: RandomStreams,
) -> SampleRun:
    """Run the controller in `handle` on `network`, with `workload` by `plan` on `streams`."""
    initial_state = workload.requests.get_initial_state(plan)
    start = initial_state.measurement_start
    session = handle.start_copy(streams.generator("controller"))
    engine = NetworkEngine(network, session, initial_state.time)
    accumulator = NetworkAccumulator(network, start)
    recorder = _AdmissionRecorder(network, start)
    request_count = 0
    end = start
    for item in workload.iter_batches(plan, streams):
        if isinstance(item, Checkpoint):
            end = item.time
            continue
        for _, is_finished in engine.serve_batch(item.data):
            accumulator.add_rows(engine.rows, engine.state.table.values, is_finished, math.inf)
            recorder.add_rows(engine.rows, engine.state.table.values, is_finished)
        request_count += int((item.data.requests.arrival >= start).sum())
        if request_count >= _MAX_REQUESTS and not workload.is_replay:
            end = float(engine.cursor["time"])
            break
    rows = engine.rows
    values = engine.state.table.values
    recorder.add_rows(rows, values, np.ones(len(rows), bool))
    busy_time = accumulator.get_totals(rows, values, end)["resource_busy_time"]
    return SampleRun(start, end, busy_time / ((end - start) or 1), recorder.get_columns())


class _AdmissionRecorder:
    """Collects the admitted requests of `network` whose use ends after the time `start`."""

    def __init__(self, network: Network, start: float) -> None:
        self._route_weights, self._dimension_weights = network.unit_utilizations
        self._start = start
        has_horizon = network.arrival_probabilities is not None
        self._is_needed = bool(network.routing.spectrum or network.calendar or has_horizon)
        self._parts: list[dict[str, Array]] = []

    def add_rows(self, rows: Array, values: Floats, is_selected: Flags) -> None:
        """Add those of `rows`, with their `values`, that `is_selected`."""
        if not self._is_needed:
            return
        is_retained = is_selected & (rows["outcome"] == ACCEPTED) & (rows["use_end"] > self._start)
        part = {
            name: rows[name][is_retained] for name in (*_RECORDED_FIELDS, *_RECORDED_INDEX_FIELDS)
        }
        if dimension_count := len(self._dimension_weights):
            part["load"] = (
                values[: len(rows)][is_retained, :dimension_count] @ self._dimension_weights
            )
        else:
            part["load"] = part["held_units"] * self._route_weights[part["route_id"]]
        self._parts.append(part)

    def get_columns(self) -> dict[str, Array]:
        """Return the requests so far, as an array for each field."""
        names = self._parts[0] if self._parts else ()
        return {name: np.concatenate([part[name] for part in self._parts]) for name in names}
