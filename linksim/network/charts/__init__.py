"""The network's charts: utilization, the spectrum in use, and bookings against capacity."""

from linksim.api.charts import Charts
from linksim.api.handle import ControllerHandle
from linksim.api.run import RunSettings
from linksim.network.charts.bookings import create_booking_curves, create_horizon_curves
from linksim.network.charts.sample_run import simulate_sample_run
from linksim.network.charts.spectrum import create_spectrum_map
from linksim.network.charts.utilization import create_utilization_charts
from linksim.network.system import Network
from linksim.network.workload import NetworkWorkload
from linksim.numerics.streams import RandomStreams

# One horizon has too few requests for a smooth curve.
_MAX_HORIZON_COUNT = 30


def create_network_charts(
    network: Network,
    workload: NetworkWorkload,
    handle: ControllerHandle,
    plan: RunSettings,
    streams: RandomStreams,
) -> Charts:
    """Return charts of the controller in `handle` on `network`.

    Its demand comes from `workload`, by `plan` on `streams`.
    """
    run_streams = [streams]
    if network.arrival_probabilities is not None:
        horizon_count = min(plan.replications, _MAX_HORIZON_COUNT)
        run_streams = [streams.branch("horizon", index) for index in range(horizon_count)]
    runs = [simulate_sample_run(network, workload, handle, plan, item) for item in run_streams]
    if runs[0].end <= runs[0].start:
        return Charts()
    charts = create_utilization_charts(network, handle.name, runs)
    if network.routing.spectrum:
        charts += Charts(maps=[create_spectrum_map(network, handle.name, runs[0])])
    if network.calendar:
        charts += Charts(create_booking_curves(network, handle.name, runs[0]))
    if network.arrival_probabilities is not None:
        charts += Charts(create_horizon_curves(network, handle.name, runs))
    return charts
