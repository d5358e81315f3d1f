"""Routing in cimba, and KSP-FF as a bare Numba loop, on the routes of a linksim network."""

import heapq

import cimba
import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

_WORD_BITS = 64


class _CimbaNetwork(cimba.Model):
    set_starts: cimba.Array[int]
    route_starts: cimba.Array[int]
    resources: cimba.Array[int]
    free: cimba.Array[float]
    route_busy_times: cimba.Array[float]
    # A stack of the calls that are not in use.
    idle_calls: cimba.Array[int]
    idle_count: int = 0


class _CimbaCall(cimba.Model):
    """A reusable record of one call, because an event has no arguments."""

    network: cimba.Ref[_CimbaNetwork]
    index: int = 0
    route: int = 0
    size: float = 0.0

    @cimba.event
    def handle_departure(self):
        network = self.network
        for entry in range(network.route_starts[self.route], network.route_starts[self.route + 1]):
            network.free[network.resources[entry]] += self.size
        network.idle_calls[network.idle_count] = self.index
        network.idle_count += 1


class _CimbaClass(cimba.Model):
    """One class with uniform pairs, as scheduled events, which are faster than processes."""

    network: cimba.Ref[_CimbaNetwork]
    calls: list[cimba.Ref[_CimbaCall]]
    mean_gap: cimba.Param[float]
    mean_holding: cimba.Param[float]
    size: cimba.Param[float]
    reserve: cimba.Param[float]
    end_time: cimba.Param[float]
    offered: cimba.Output[float]
    accepted: cimba.Output[float]

    @cimba.on_start
    def start_arrivals(self):
        self.offered = 0.0
        self.accepted = 0.0
        cimba.schedule(self.handle_arrival, cimba.random.exponential(self.mean_gap))

    @cimba.event
    def handle_arrival(self):
        if cimba.now() > self.end_time:
            return
        network = self.network
        self.offered += 1
        pair = int(cimba.random.uniform() * (len(network.set_starts) - 1))
        min_free = self.size
        for route in range(network.set_starts[pair], network.set_starts[pair + 1]):
            entry = network.route_starts[route]
            stop = network.route_starts[route + 1]
            while entry < stop and network.free[network.resources[entry]] >= min_free:
                entry += 1
            if entry == stop:
                for entry in range(network.route_starts[route], stop):
                    network.free[network.resources[entry]] -= self.size
                holding = cimba.random.exponential(self.mean_holding)
                self.accepted += 1
                network.route_busy_times[route] += self.size * holding
                network.idle_count -= 1
                call = self.calls[network.idle_calls[network.idle_count]]
                call.route = route
                call.size = self.size
                cimba.schedule(call.handle_departure, holding)
                break
            min_free = self.size + self.reserve
        cimba.schedule(self.handle_arrival, cimba.random.exponential(self.mean_gap))


class _CimbaSystem(cimba.Model):
    network: _CimbaNetwork
    calls: list[_CimbaCall]
    classes: list[_CimbaClass]


def route_in_cimba(network, reserve, duration):
    """Return the reward rate of `network` over `duration`, if detours leave `reserve` free."""
    routing = network.routing
    call_count = int(1.5 * network.arrival_rates @ network.mean_holding)
    system = _CimbaSystem()
    system.network = _CimbaNetwork()
    for name in ("set_starts", "route_starts", "resources"):
        setattr(system.network, name, cimba.Array(getattr(routing, name).tolist()))
    system.network.free = cimba.Array(routing.capacities.tolist())
    system.network.route_busy_times = cimba.Array(routing.route_count)
    system.network.idle_calls = cimba.Array(list(range(call_count)))
    system.network.idle_count = call_count
    system.calls = [_CimbaCall() for _ in range(call_count)]
    for index, call in enumerate(system.calls):
        call.network = system.network
        call.index = index
    system.classes = [_CimbaClass() for _ in network.class_names]
    for class_index, source in enumerate(system.classes):
        source.network = system.network
        source.calls = list(system.calls)
        source.mean_gap = 1 / float(network.arrival_rates[class_index])
        source.mean_holding = float(network.mean_holding[class_index])
        source.size = float(network.sizes[class_index])
        source.reserve = float(reserve)
        source.end_time = float(duration)
    experiment = cimba.Experiment(system, window=cimba.Window(duration=duration), seed=1)
    results = experiment.run(workers=1)
    accepted = [float(results[source].accepted.values.item()) for source in system.classes]
    return float(network.rewards @ accepted) / duration


def run_bare_first_fit(network, request_count):
    """Return the fraction of `request_count` requests of the optical benchmark that KSP-FF admits.

    The routes are those of `network`, which has from 65 to 127 slots.
    """
    routing = network.routing
    bit_rates = np.arange(25, 101)
    widths = np.ceil(bit_rates / routing.spectrum.slot_rates[:, None]).astype(np.int64)
    widths += routing.spectrum.guard_slots
    free_words = np.empty((len(routing.capacities), 2), np.uint64)
    free_words[:] = 2**_WORD_BITS - 1, 2 ** (int(routing.capacities[0]) - _WORD_BITS) - 1
    routes = (routing.set_starts, routing.route_starts, routing.resources, widths)
    rng = np.random.default_rng(1)
    return _count_admissions(*routes, free_words, rng, request_count) / request_count


@numba.njit(error_model="numpy")
def _count_admissions(set_starts, route_starts, resources, widths, free_words, rng, request_count):
    """Simulate KSP-FF with no statistics. A set bit of `free_words` is a free slot."""
    # Each departure has its time, and one integer with its route, first slot and width.
    departures = [(np.inf, 0)]
    time = 0.0
    admission_count = 0
    for _ in range(request_count):
        time += 0.1 * rng.standard_exponential()
        while departures[0][0] <= time:
            _, key = heapq.heappop(departures)
            _toggle_slots(route_starts, resources, free_words, key >> 16, key >> 8 & 255, key & 255)
        pair = int(rng.random() * (len(set_starts) - 1))
        bit_rate_index = int(rng.random() * widths.shape[1])
        for route in range(set_starts[pair], set_starts[pair + 1]):
            width = widths[route, bit_rate_index]
            slot = _find_slot(route_starts, resources, free_words, route, width)
            if slot >= 0:
                holding = rng.standard_exponential()
                while holding > 2:
                    holding = rng.standard_exponential()
                _toggle_slots(route_starts, resources, free_words, route, slot, width)
                heapq.heappush(departures, (time + 25 * holding, route << 16 | slot << 8 | width))
                admission_count += 1
                break
    return admission_count


@numba.njit(inline="always")
def _find_slot(route_starts, resources, free_words, route, width):
    low = ~np.uint64(0)
    high = low
    for entry in range(route_starts[route], route_starts[route + 1]):
        low &= free_words[resources[entry], 0]
        high &= free_words[resources[entry], 1]
    covered = 1
    while covered < width:
        shift = min(covered, width - covered)
        low &= low >> np.uint64(shift) | high << np.uint64(_WORD_BITS - shift)
        high &= high >> np.uint64(shift)
        covered += shift
    if low:
        return np.int64(trailing_zeros(low))
    return _WORD_BITS + np.int64(trailing_zeros(high)) if high else -1


@numba.njit(inline="always")
def _toggle_slots(route_starts, resources, free_words, route, slot, width):
    bits = np.uint64((1 << width) - 1)
    if slot < _WORD_BITS:
        low = bits << np.uint64(slot)
        high = bits >> np.uint64(1) >> np.uint64(_WORD_BITS - 1 - slot)
    else:
        low = np.uint64(0)
        high = bits << np.uint64(slot - _WORD_BITS)
    for entry in range(route_starts[route], route_starts[route + 1]):
        free_words[resources[entry], 0] ^= low
        free_words[resources[entry], 1] ^= high
