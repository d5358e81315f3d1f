"""The vehicles of SUMO's route files that depart within the simulated period, as arrays.

A *vehicle group* is all vehicles with the same distribution of routes.
"""

import math

import attrs
import numpy as np

from linksim.errors import InputError
from linksim.traffic.sumo.departures import RandomDepartures
from linksim.traffic.sumo.inputs import SumoInputs
from linksim.traffic.sumo.route_nodes import RouteNodeBuilder
from linksim.traffic.sumo.routes import Flow, RouteChoices
from linksim.utils.arrays import Floats, Integers

_DECIMALS = 6
# This keeps a group's index plus a uniform draw below the next index, despite rounding.
_MAX_UNIFORM_DRAW = 1 - 1e-9


@attrs.frozen(eq=False, kw_only=True)
class RouteDemand:
    """Departures and the route nodes at which they start.

    Attributes
    ----------
    begin, duration
        The period of the departures in seconds. All other times are relative to `begin`.
    load
        The factor on the number of vehicles.
    fixed_times, fixed_groups
        The time and the vehicle group of each fixed departure.
    random_flows
        Each random flow with its vehicle group.
    entry_nodes
        The route nodes at which vehicles start, group by group.
    cumulative_probability
        For each of `entry_nodes`, so that the nodes of group k span the interval from k to k + 1.
    """

    begin: float
    duration: float
    load: float
    fixed_times: Floats
    fixed_groups: Integers
    random_flows: tuple[tuple[RandomDepartures, int], ...]
    entry_nodes: Integers
    cumulative_probability: Floats

    def compute_entry_rates(self, node_count: int) -> Floats:
        """Return the mean of the vehicles a second that start at each of `node_count` nodes."""
        group_count = round(self.cumulative_probability[-1])
        group_sizes = np.bincount(self.fixed_groups, minlength=group_count).astype(float)
        for flow, group in self.random_flows:
            group_sizes[group] += flow.rate * (min(flow.end, self.duration) - max(flow.begin, 0))
        probabilities = np.diff(self.cumulative_probability, prepend=0)
        entry_groups = (self.cumulative_probability - probabilities / 2).astype(int)
        entry_counts = probabilities * group_sizes[entry_groups]
        return np.bincount(self.entry_nodes, entry_counts, node_count) * self.load / self.duration

    def draw_departures(self, rng: np.random.Generator) -> tuple[Floats, Integers]:
        """Return the unsorted times and the vehicle groups of one period, drawn from `rng`."""
        copy_counts = (self.load + rng.random(len(self.fixed_times))).astype(int)
        times = [self.fixed_times.repeat(copy_counts)]
        groups = [self.fixed_groups.repeat(copy_counts)]
        for flow, group in self.random_flows:
            flow_times = _draw_flow_times(flow, self.load, rng)
            times.append(flow_times[(flow_times >= 0) & (flow_times < self.duration)])
            groups.append(np.full(len(times[-1]), group))
        return np.concatenate(times), np.concatenate(groups)

    def draw_entry_nodes(self, groups: Integers, rng: np.random.Generator) -> Integers:
        """Return a first route node, drawn from `rng`, for a vehicle of each of `groups`."""
        draws = groups + rng.random(len(groups)) * _MAX_UNIFORM_DRAW
        return self.entry_nodes[self.cumulative_probability.searchsorted(draws, "right")]


def build_demand(
    flows: list[Flow], nodes: RouteNodeBuilder, settings: SumoInputs, load: float
) -> RouteDemand:
    """Return `load` times the `flows` in the period of `settings`; add their routes to `nodes`."""
    begin = settings.begin
    if begin is None:
        begin = min((flow.departures.begin for flow in flows), default=0)
    end = settings.end
    if end is None:
        end = max((flow.departures.end for flow in flows), default=0)

    groups: dict[RouteChoices, int] = {}
    fixed_times = [np.zeros(0)]
    fixed_groups = [np.zeros(0, int)]
    random_flows = []
    for choices, departures in flows:
        if isinstance(departures, RandomDepartures):
            if min(departures.end, end) > max(departures.begin, begin):
                shifted = departures._replace(
                    begin=departures.begin - begin, end=departures.end - begin
                )
                random_flows.append((shifted, groups.setdefault(choices, len(groups))))
            continue
        offsets = (departures.period * np.arange(departures.vehicle_count)).round(_DECIMALS)
        times = departures.begin + offsets
        times = times[(times >= begin) & (times < end)]
        if len(times):
            fixed_times.append(times - begin)
            fixed_groups.append(np.full(len(times), groups.setdefault(choices, len(groups))))
    if not groups:
        raise InputError(
            f"no vehicle departs from begin ({begin:g}) to end ({end:g})", key="routes"
        )

    entry_nodes: list[int] = []
    cumulative_probability = []
    for choices, group in groups.items():
        probabilities = []
        for route, probability in choices:
            first_nodes = nodes.add_route(route)
            entry_nodes += first_nodes
            probabilities += [probability / len(first_nodes)] * len(first_nodes)
        cumulative = np.cumsum(probabilities)
        cumulative_probability += (group + cumulative / cumulative[-1]).tolist()
    return RouteDemand(
        begin=float(begin),
        duration=end - begin,
        load=load,
        fixed_times=np.concatenate(fixed_times),
        fixed_groups=np.concatenate(fixed_groups),
        random_flows=tuple(random_flows),
        entry_nodes=np.array(entry_nodes),
        cumulative_probability=np.array(cumulative_probability),
    )


def _draw_flow_times(flow: RandomDepartures, load: float, rng: np.random.Generator) -> Floats:
    """Return unsorted departure times of `flow` at `load` times its rate, drawn from `rng`."""
    expected_count = flow.vehicle_count * load
    # A rate above 1 per second needs several trials in each second.
    trials_per_second = math.ceil(flow.rate * load)
    trial_count = math.ceil(flow.end - flow.begin) * trials_per_second
    if flow.has_fixed_count:
        count = int(round(expected_count, _DECIMALS) + rng.random())
    elif flow.is_bernoulli:
        count = rng.binomial(trial_count, flow.rate * load / trials_per_second)
    else:
        count = rng.poisson(expected_count)
    if not flow.is_bernoulli:
        return rng.uniform(flow.begin, flow.end, count)
    trials = rng.choice(trial_count, count, replace=False, shuffle=False)
    return np.asarray(flow.begin + trials // trials_per_second, float)
