"""The spectrum in use: how much of the time each slot of each link is occupied."""

import math

import numpy as np

from linksim.api.charts import FractionMap
from linksim.network.charts.sample_run import SampleRun
from linksim.network.charts.utilization import DIGIT_COUNT
from linksim.network.system import Network
from linksim.utils.arrays import Floats

_MAX_LINKS = 50
_MAX_COLUMNS = 400


def create_spectrum_map(network: Network, name: str, run: SampleRun) -> FractionMap:
    """Return the slots of `network` that the controller `name` occupies in `run`.

    Of a large network it has the busiest links.
    """
    links = np.sort((-run.mean_used).argsort(kind="stable")[:_MAX_LINKS])
    slot_count = int(network.capacities[links].max())
    fractions = np.array(
        [_compute_slot_occupancy(network, run, link, slot_count) for link in links]
    )
    starts = np.arange(0, slot_count, math.ceil(slot_count / _MAX_COLUMNS))
    edges = np.append(starts, slot_count)
    fractions = np.add.reduceat(fractions, starts, axis=1) / np.diff(edges)
    x_label = "Slot"
    if len(links) < len(network.capacities):
        x_label += f", on the busiest {len(links)} of {len(network.capacities):,} links"
    return FractionMap(
        title=f"Spectrum in use under {name}",
        x_label=x_label,
        fraction_label="Fraction of time occupied",
        rows=[network.resource_names[link] for link in links],
        edges=(edges - 0.5).tolist(),
        fractions=fractions.round(DIGIT_COUNT).tolist(),
    )


def _compute_slot_occupancy(network: Network, run: SampleRun, link: int, slot_count: int) -> Floats:
    """Return the occupied fraction of `run` for `slot_count` slots of `link`; NaN if missing."""
    routing = network.routing
    admitted = run.admitted
    uses_link = np.zeros(routing.route_count, bool)
    uses_link[routing.entry_routes[routing.resources == link]] = True
    rows = uses_link[admitted["route_id"]]
    starts, ends = (
        admitted[key][rows].clip(run.start, run.end) for key in ("use_start", "use_end")
    )
    weights = (ends - starts) / (run.end - run.start)
    first_slots = admitted["slot"][rows]
    stop_slots = first_slots + admitted["held_units"][rows].astype(int)
    increases = np.bincount(first_slots, weights, slot_count + 1)
    decreases = np.bincount(stop_slots, weights, slot_count + 1)
    fractions = (increases - decreases).cumsum()[:-1].clip(0, 1)
    return np.where(np.arange(slot_count) < routing.capacities[link], fractions, np.nan)
