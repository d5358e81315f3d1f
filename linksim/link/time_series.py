"""The reward rate and the occupancy over the time of one run, for warm-up detection and charts."""

import numpy as np

from linksim.api.handle import ControllerHandle
from linksim.link.simulation import iter_batch_results
from linksim.link.system import Link
from linksim.numerics.streams import RandomStreams
from linksim.utils.arrays import Floats, Integers
from linksim.workload.requests.batch import RequestBatch
from linksim.workload.requests.episodes import compute_net_rewards
from linksim.workload.requests.outcomes import ACCEPTED
from linksim.workload.requests.stream import RequestStream


def simulate_series(
    link: Link,
    stream: RequestStream,
    handle: ControllerHandle,
    streams: RandomStreams,
    interval_count: int,
) -> Floats:
    """Return the reward rate and the mean capacity in use, as two rows of `interval_count` values.

    A copy of the controller in `handle`, started on `streams`, serves `stream` on `link`.
    """
    width = stream.duration / interval_count or 1.0
    # The last bin takes the times after the last interval.
    bin_count = interval_count + 1
    rewards = np.zeros(bin_count)
    occupancy_changes = np.zeros(bin_count)
    # The part of each change that is not in effect for the whole of its interval.
    corrections = np.zeros(bin_count)

    def find_intervals(times: Floats) -> tuple[Integers, Floats]:
        """Return the interval of each of `times`, and the elapsed fraction of that interval."""
        positions = ((times - stream.initial_state.time) / width).clip(0, interval_count)
        return positions.astype(np.intp), positions % 1

    def add_calls(calls: RequestBatch) -> None:
        for times, sign in ((calls.departure, -1), (calls.arrival, 1)):
            intervals, fractions = find_intervals(times)
            occupancy_changes[:] += sign * np.bincount(intervals, calls.size, bin_count)
            corrections[:] += sign * np.bincount(intervals, calls.size * fractions, bin_count)

    add_calls(stream.initial_state.ongoing)
    session = handle.start_copy(streams.generator("controller"))
    for batch, result in iter_batch_results(link, stream, session):
        add_calls(batch.take(result.outcomes == ACCEPTED))
        intervals, _ = find_intervals(batch.arrival)
        net_rewards = compute_net_rewards(link, batch, result.outcomes)
        rewards += np.bincount(intervals, net_rewards, bin_count)
    occupancy = (occupancy_changes.cumsum() - corrections) / link.scale
    return np.array([rewards / width, occupancy])[:, :interval_count]
