"""Runs of the controller that accepts every request, outside a study."""

from pathlib import Path

from linksim.api.handle import ControllerHandle, ControllerSession
from linksim.api.metrics import MetricValues
from linksim.link.controller import Controller
from linksim.link.simulation import LinkSimulation, iter_batch_results
from linksim.link.system import Link
from linksim.numerics.streams import RandomStreams
from linksim.runtime.recording import record_run
from linksim.runtime.registry import find_controller
from linksim.workload.requests.batch import RequestBatch
from linksim.workload.requests.metrics import compute_request_metrics
from linksim.workload.requests.outcomes import ACCEPTED
from linksim.workload.requests.stream import RequestStream

BASELINE = "always-accept"


def simulate_baseline(link: Link, stream: RequestStream) -> MetricValues:
    """Return the metrics of always-accept on `link` for `stream`, without a discounted reward."""
    [record] = record_run(
        stream.iter_with_checkpoints(),
        [_start_baseline()],
        lambda session: LinkSimulation(link, stream.initial_state, session),
    )
    return compute_request_metrics(link, record.compute_measured_totals())


def find_ongoing_calls(link: Link, stream: RequestStream) -> RequestBatch:
    """Return the calls that always-accept has in progress on `link` when `stream` ends."""
    return RequestBatch.concatenate(
        batch.take((result.outcomes == ACCEPTED) & (batch.departure > stream.window.end))
        for batch, result in iter_batch_results(link, stream, _start_baseline())
    )


def _start_baseline() -> ControllerSession:
    controller = find_controller(BASELINE, Controller, Path)()
    handle = ControllerHandle(BASELINE, controller, is_compiled=True)
    return handle.start_copy(RandomStreams(0).generator("controller"))
