"""The link's charts: occupancy and learning over time, and where a controller refuses."""

import attrs
import numpy as np

from linksim.api.charts import Charts, Curve, FractionMap
from linksim.api.controller import learns_while_measured
from linksim.api.handle import ControllerHandle
from linksim.api.run import RunSettings
from linksim.link.simulation import iter_batch_results
from linksim.link.system import Link
from linksim.link.time_series import simulate_series
from linksim.numerics.streams import RandomStreams
from linksim.utils.arrays import Floats
from linksim.workload.requests.base import RequestWorkload
from linksim.workload.requests.outcomes import ACCEPTED, NO_ROOM, REFUSED
from linksim.workload.requests.stream import RequestStream

_OCCUPANCY_POINT_COUNT = 300
_LEARNING_POINT_COUNT = 50
# Over a longer time than this many warm-ups, the occupancy would show only its mean.
_OCCUPANCY_WARMUP_COUNT = 3
_MAX_MAP_DECISIONS = 200_000
_MAX_MAP_COLUMNS = 60
_MAX_MAP_ROWS = 40
# The map omits this fraction of the decisions at the lowest occupancy, unless it has refusals.
_MAP_LOW_QUANTILE = 0.01


def create_link_charts(
    link: Link,
    workload: RequestWorkload,
    handle: ControllerHandle,
    plan: RunSettings,
    streams: RandomStreams,
) -> Charts:
    """Return charts of the controller in `handle` on `link`.

    Its demand comes from `workload`, by `plan` on `streams`.
    """

    def simulate_curves(duration: float, point_count: int) -> list[list[float]]:
        """Return the times, reward rates and occupancies of `point_count` parts of `duration`."""
        partial_plan = attrs.evolve(plan, warmup=0.0, requests=None, duration=duration or None)
        stream = workload.create_stream(partial_plan, streams)
        reward_rates, occupancy = simulate_series(link, stream, handle, streams, point_count)
        midpoints = (np.arange(point_count) + 0.5) * stream.duration / point_count
        times = stream.initial_state.time + midpoints
        return [times.tolist(), reward_rates.tolist(), occupancy.tolist()]

    time_label = f"Time ({link.time_unit})" if link.time_unit else "Time"
    stream = workload.create_stream(plan, streams)
    early_duration = stream.duration
    if plan.warmup:
        early_duration = min(stream.duration, _OCCUPANCY_WARMUP_COUNT * plan.warmup)
    times, _, occupancy = simulate_curves(early_duration, _OCCUPANCY_POINT_COUNT)
    curves = [
        Curve("Occupancy over time", time_label, "Capacity in use", handle.name, times, occupancy)
    ]
    if learns_while_measured(handle.controller):
        times, rates, _ = simulate_curves(stream.duration, _LEARNING_POINT_COUNT)
        curves.append(
            Curve("Learning while measured", time_label, "reward_rate", handle.name, times, rates)
        )
    decisions = _collect_decisions(link, stream, handle, streams)
    return Charts(curves, _create_refusal_maps(link, handle.name, decisions))


def _collect_decisions(
    link: Link, stream: RequestStream, handle: ControllerHandle, streams: RandomStreams
) -> Floats:
    """Return three rows for measured decisions: the class index, the units in use, 1 if refused."""
    parts = [np.empty((3, 0))]
    session = handle.start_copy(streams.generator("controller"))
    for batch, result in iter_batch_results(link, stream, session):
        outcomes = result.outcomes
        used_before = result.used - batch.size * (outcomes == ACCEPTED)
        is_decision = (outcomes != NO_ROOM) & (batch.arrival >= stream.window.start)
        parts.append(
            np.array([batch.class_index, used_before, outcomes == REFUSED])[:, is_decision]
        )
        if sum(part.shape[1] for part in parts) > _MAX_MAP_DECISIONS:
            break
    return np.hstack(parts)


def _create_refusal_maps(link: Link, name: str, decisions: Floats) -> list[FractionMap]:
    """Return a map of the `decisions` of the controller `name`, or none if it never refuses."""
    class_index, used, is_refused = decisions
    if not is_refused.any():
        return []
    min_used = min(np.quantile(used, _MAP_LOW_QUANTILE), used[is_refused > 0].min())
    max_used = used.max()
    # Every occupancy is a multiple of `step`, and lies in the middle of its cell's steps.
    step = float(np.gcd.reduce(used.astype(np.int64)) or 1)
    width = step * np.ceil((max_used - min_used + step) / step / _MAX_MAP_COLUMNS)
    edges = np.arange(min_used // step * step, max_used + width + step / 2, width) - step / 2
    class_names = list(link.class_names[:_MAX_MAP_ROWS])
    bins = (np.arange(len(class_names) + 1) - 0.5, edges)
    counts = np.histogram2d(class_index, used, bins)[0]
    refusals = np.histogram2d(class_index, used, bins, weights=is_refused)[0]
    fractions = refusals / np.where(counts > 0, counts, np.nan)
    return [
        FractionMap(
            f"Where {name} refuses",
            "Capacity in use",
            "Fraction refused",
            class_names,
            (edges / link.scale).tolist(),
            fractions.tolist(),
        )
    ]
