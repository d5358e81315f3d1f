"""Selects the modulation of each path, and checks that capacities count slots."""

import math

import numpy as np

from linksim.errors import InputError
from linksim.network.routing import Spectrum
from linksim.network.topology.config import SpectrumSettings
from linksim.network.topology.graph import Topology
from linksim.network.topology.paths import Paths, list_links
from linksim.utils.arrays import Integers

MAX_SLOTS = 10_000
# A path that exceeds a reach by no more than this factor does so by a rounding error.
_REACH_TOLERANCE = 1 + 1e-12


def build_spectrum(
    settings: SpectrumSettings, topology: Topology, pairs: Integers, paths: Paths
) -> tuple[Spectrum, Paths]:
    """Return the spectrum of the `paths` of `pairs` that are within a reach, and these paths."""
    _check_slot_counts(topology, settings.guard_slots)
    lengths = np.zeros(len(paths.path_starts) - 1)
    if topology.lengths is not None:
        link_lengths = topology.lengths[list_links(topology)[1]]
        lengths = np.add.reduceat(link_lengths[paths.links], paths.path_starts[:-1])
    elif any(modulation.reach for modulation in settings.modulations):
        message = "a reach needs the lengths of the edges; set topology.length"
        raise InputError(message, key="spectrum.modulations")

    efficiencies = np.zeros(len(lengths))
    for modulation in sorted(settings.modulations, key=lambda item: item.efficiency):
        is_covered = lengths <= (modulation.reach or math.inf) * _REACH_TOLERANCE
        efficiencies[is_covered] = modulation.efficiency
    is_usable = efficiencies > 0
    usable_paths = paths if is_usable.all() else paths.select(is_usable)
    for pair in np.flatnonzero(np.diff(usable_paths.pair_starts) == 0):
        length = lengths[paths.pair_starts[pair] : paths.pair_starts[pair + 1]].min()
        raise InputError(
            f"no reach covers a path {topology.format_pair(*pairs[pair])}, the shortest of which"
            f" has the length {length:g}; add a modulation without a reach, or omit the pair from"
            " demands",
            key="spectrum.modulations",
        )
    slot_rates = settings.slot_width * efficiencies[is_usable]
    return Spectrum(slot_rates=slot_rates, guard_slots=settings.guard_slots), usable_paths


def _check_slot_counts(topology: Topology, guard_slots: int) -> None:
    capacities = topology.capacities
    for capacity in capacities[(capacities % 1 > 0) | (capacities > MAX_SLOTS)]:
        raise InputError(
            f"counts slots, so it must be an integer up to {MAX_SLOTS:,}, got {capacity:g}",
            key="topology.capacity",
        )
    if guard_slots >= capacities.max():
        raise InputError(
            f"must be below the capacity of {capacities.max():g} slots, got {guard_slots}",
            key="spectrum.guard_slots",
        )
