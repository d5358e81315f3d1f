"""Routing and spectrum assignment by the least cost in spectrum and fragmentation.

Policy: the candidates are both ends of each free run of slots on each route. A link's price grows
exponentially with its current and its long-run occupancy. A candidate costs, on each of its links,
the price times: its slots, plus the cost of the free runs that it leaves, plus the slots that it
makes discontinuous with the adjacent links. The cheapest candidate is taken, unless its cost over
the holding time exceeds a multiple of the reward.

Assumptions: the network has spectrum, and the training demand resembles the measured one.

Source: the weights are tuned by the cross-entropy method (Rubinstein, 1999).
"""

import copy
import math
from collections.abc import Mapping
from typing import Any, override

import attrs
import numpy as np

import linksim
from linksim import Floats
from linksim.controllers.network._spectrum_cost import (
    WORD_BITS,
    Array,
    CostTables,
    find_cheapest_slot,
)
from linksim.controllers.network._spectrum_usage import SpectrumUsage, summarize_usage
from linksim.network import REJECT, Controller, Network, NetworkState, Request
from linksim.optimize import OptimizationProblem, run_cross_entropy

# The lower limit, the initial value and the upper limit of each weight. They have no unit: costs
# count in mean widths of a request, and the rejection threshold in mean costs.
_WEIGHT_RANGES = frozendict(
    occupancy=(0.0, 1.5, 8.0),
    mean_occupancy=(0.0, 2.0, 5.0),
    hop=(0.0, 0.2, 1.5),
    gap=(0.0, 0.3, 1.5),
    unusable=(0.0, 0.4, 1.5),
    overlap=(0.0, 1.5, 4.0),
    cut=(0.0, 0.4, 1.5),
    position=(0.0, 0.1, 1.5),
    rejection=(-1.5, 2.5, 4.0),
)
_OCCUPANCY_STEP_COUNT = 128
_POPULATION_SIZE = 16
_MAX_ITERATIONS = 24
_INITIAL_DEVIATION = 0.2
_MAX_SEARCHED_REJECTION = 2.0
_VALIDATION_FRACTION = 0.05
# The lengths of runs, as multiples of the number of requests in progress: one that measures the
# usage, the shortest that scores a candidate, and the default warm-up of that.
_USAGE_RUN_FACTOR = 100
_MIN_RUN_FACTOR = 20
_WARMUP_FACTOR = 8
_MIN_USAGE_REQUESTS = 2000
_MAX_USAGE_REQUESTS = 1_000_000
_MIN_RUN_REQUESTS = 1000


@linksim.compiled
@attrs.define
class MinCost(Controller):
    """Take the route and the slots that cost the least.

    Parameters
    ----------
    tuning_requests
        About how many requests the search for the weights simulates. With 0, there is no search.
    weights
        Initial values by name, which replace the defaults. After `prepare`, the tuned values.
    """

    tuning_requests: int = 8_000_000
    weights: dict[str, float] = attrs.Factory(dict)

    # The fields of `CostTables`.
    route_starts: Array = attrs.field(init=False, repr=False)
    links: Array = attrs.field(init=False, repr=False)
    link_prices: Floats = attrs.field(init=False, repr=False)
    occupancy_factors: Floats = attrs.field(init=False, repr=False)
    gap_costs: Floats = attrs.field(init=False, repr=False)
    max_gap_cost: float = attrs.field(init=False, repr=False)
    neighbors: Array = attrs.field(init=False, repr=False)
    neighbor_shares: Floats = attrs.field(init=False, repr=False)
    hop_cost: float = attrs.field(init=False, repr=False)
    position_cost: float = attrs.field(init=False, repr=False)
    overlap_cost: float = attrs.field(init=False, repr=False)
    cut_cost: float = attrs.field(init=False, repr=False)

    max_cost_per_gain: float = attrs.field(init=False, repr=False)
    remark: str = attrs.field(init=False, repr=False, default="")
    # The pending request's slots on each route, and its first slot on the selected one.
    widths: Array = attrs.field(init=False, repr=False)
    slot: int = attrs.field(init=False, repr=False, default=0)
    # The arguments of `summarize_usage`. They are empty unless the usage is being measured.
    route_loads: Floats = attrs.field(init=False, repr=False)
    width_counts: Floats = attrs.field(init=False, repr=False)

    policy_keys = frozendict(
        tuning_requests="tuning_requests",
        weights="weights",
        route_starts="route_starts",
        links="links",
        link_prices="link_prices",
        occupancy_factors="occupancy_factors",
        gap_costs="gap_costs",
        max_gap_cost="max_gap_cost",
        neighbors="neighbors",
        neighbor_shares="neighbor_shares",
        hop_cost="hop_cost",
        position_cost="position_cost",
        overlap_cost="overlap_cost",
        cut_cost="cut_cost",
        max_cost_per_gain="max_cost_per_gain",
        remark="remark",
        widths="widths",
        slot="slot",
        route_loads="route_loads",
        width_counts="width_counts",
    )

    def __attrs_post_init__(self) -> None:
        if self.tuning_requests < 0:
            message = f"must be at least 0, got {self.tuning_requests}"
            raise linksim.InputError(message, key="tuning_requests")
        for name, value in self.weights.items():
            if name not in _WEIGHT_RANGES:
                message = f"unknown weight {name!r}; the choices are: {', '.join(_WEIGHT_RANGES)}"
                raise linksim.InputError(message, key="weights")
            low, _, high = _WEIGHT_RANGES[name]
            if not low <= value <= high:
                message = f"must be from {low:g} to {high:g}, got {value:g}"
                raise linksim.InputError(message, key=f"weights.{name}")

    @property
    @override
    def trains(self) -> bool:
        return True

    @override
    def prepare(self, model: Network, trainer: linksim.Trainer) -> None:
        if model.routing.spectrum is None:
            raise linksim.InputError(
                "needs [network.spectrum], because it selects slots; without spectrum, use"
                " approx-dp or least-loaded"
            )
        if model.arrival_probabilities is not None:
            raise linksim.InputError("needs requests that depart, so not a finite horizon")
        weights = {name: value for name, (_, value, _) in _WEIGHT_RANGES.items()} | self.weights
        usage = self._measure_usage(model, trainer, weights)
        if self.tuning_requests:
            weights = self._tune_weights(model, trainer, usage, weights)
        self._set_weights(usage, weights)

    @override
    def decide(self, network: NetworkState, request: Request) -> int:
        first_fit = request.first_fit
        widths = self.widths[: request.route_count - first_fit]
        for index in range(len(widths)):
            widths[index] = int(network.get_amount(request, first_fit + index, 0))
        tables = CostTables(
            self.route_starts,
            self.links,
            self.link_prices,
            self.occupancy_factors,
            self.gap_costs,
            self.max_gap_cost,
            self.neighbors,
            self.neighbor_shares,
            self.hop_cost,
            self.position_cost,
            self.overlap_cost,
            self.cut_cost,
        )
        first_route_id = request.first_route_id + first_fit
        index, slot, cost = find_cheapest_slot(
            tables, network.slot_masks, network.free, network.capacity, first_route_id, widths
        )
        self.slot = slot
        if len(self.route_loads):
            self.route_loads[first_route_id + index] += widths[index] * request.expected_holding
            self.width_counts[widths[index]] += 1
        elif not request.can_wait:
            gain = request.reward + request.penalty
            if cost * request.expected_holding > self.max_cost_per_gain * gain:
                return REJECT
        return first_fit + index

    @override
    def select_slot(self, network: NetworkState, request: Request, route: int) -> int:
        return self.slot

    @override
    def as_table(self, model: Network) -> dict[str, Any]:
        """Return the price of each link of `model` at half occupancy."""
        links = np.arange(len(self.link_prices))
        return {"resource": (links, model.resource_names), "price": self.link_prices}

    def _measure_usage(
        self, model: Network, trainer: linksim.Trainer, weights: Mapping[str, float]
    ) -> SpectrumUsage:
        """Return how `model` is used under `weights` if all links have the same long-run price."""
        routing = model.routing
        self.route_starts = routing.route_starts
        self.links = routing.resources
        self.widths = np.zeros(np.diff(routing.set_starts).max(), np.int64)
        route_loads = np.zeros(routing.route_count)
        width_counts = np.zeros(int(model.capacities.max()) + 1)
        self._set_weights(summarize_usage(model, route_loads, width_counts), weights)
        self.route_loads = route_loads
        self.width_counts = width_counts
        request_count = _USAGE_RUN_FACTOR * _count_requests_in_progress(model)
        trainer.run(self, int(np.clip(request_count, _MIN_USAGE_REQUESTS, _MAX_USAGE_REQUESTS)))
        return summarize_usage(model, self.route_loads, self.width_counts)

    def _tune_weights(
        self,
        model: Network,
        trainer: linksim.Trainer,
        usage: SpectrumUsage,
        weights: dict[str, float],
    ) -> dict[str, float]:
        """Return the best weights for `model` that `trainer` confirms, starting from `weights`."""
        call_count = _count_requests_in_progress(model)
        warmup = _WARMUP_FACTOR * call_count
        min_run_length = max(_MIN_RUN_FACTOR * call_count, _MIN_RUN_REQUESTS)
        member_requests = self.tuning_requests / _POPULATION_SIZE
        iteration_count = min(int(member_requests / (min_run_length + warmup)), _MAX_ITERATIONS)
        if not iteration_count:
            minimum = math.ceil(_POPULATION_SIZE * (min_run_length + warmup))
            self.remark = f"is not tuned, because that needs tuning_requests >= {minimum:,}"
            return weights
        run_length = int(member_requests / iteration_count - warmup)

        def create_candidate(point: Floats) -> MinCost:
            candidate = copy.copy(self)
            candidate._set_weights(usage, dict(zip(weights, point.round(2).tolist(), strict=True)))
            return candidate

        def compute_losses(points: Floats, runs: range) -> Floats:
            scores = trainer.scores(list(map(create_candidate, points)), run_length, runs)
            return scores.mean(axis=0)[:, None] * (1 if model.minimizes_wait else -1)

        low, _, high = np.array(list(_WEIGHT_RANGES.values())).T
        start = np.array(list(weights.values()), float)
        problem = OptimizationProblem(low, high, np.zeros(len(start), bool), compute_losses)
        point = run_cross_entropy(
            problem,
            _search_rejection(problem, start, iteration_count),
            iteration_count,
            trainer.rng,
            population_size=_POPULATION_SIZE,
            initial_deviation=_INITIAL_DEVIATION,
            on_progress=trainer.advance,
        )
        point = _search_rejection(problem, point, iteration_count + 1)
        # The tuned weights are the incumbent, because the search is much longer than this test.
        candidates = [create_candidate(point), create_candidate(start)]
        best = trainer.choose(candidates, math.ceil(_VALIDATION_FRACTION * self.tuning_requests))
        values = ", ".join(f"{name} = {value:g}" for name, value in best.weights.items())
        self.remark = f"tuned to weights = {{ {values} }}"
        return best.weights

    def _set_weights(self, usage: SpectrumUsage, weights: Mapping[str, float]) -> None:
        """Compute the terms of the cost from `weights`, for a network with this `usage`."""
        self.weights = dict(weights)
        # Relative to the highest, so that a link with an extreme load cannot overflow.
        loads = usage.relative_loads
        prices = np.exp(weights["mean_occupancy"] * (loads - loads.max()))
        self.link_prices = prices / np.average(prices, weights=loads)
        occupancies = np.linspace(1, 0, _OCCUPANCY_STEP_COUNT + 1)
        self.occupancy_factors = np.exp(weights["occupancy"] * (occupancies - 0.5))
        width = usage.mean_width
        gap_lengths = np.arange(WORD_BITS + 1)
        self.gap_costs = np.where(gap_lengths > 0, weights["gap"] * width, 0.0)
        self.gap_costs += weights["unusable"] * gap_lengths * usage.wider_fractions
        self.max_gap_cost = float(self.gap_costs.max())
        self.neighbors = usage.neighbors
        self.neighbor_shares = usage.neighbor_shares
        self.hop_cost = weights["hop"] * width
        self.position_cost = weights["position"] * width
        self.overlap_cost = float(weights["overlap"])
        self.cut_cost = weights["cut"] * width
        link_cost = width * (1 + weights["hop"] + weights["overlap"]) + self.max_gap_cost
        self.max_cost_per_gain = (
            math.exp(weights["rejection"]) * link_cost * usage.hop_time_per_gain
        )
        self.route_loads = np.zeros(0)
        self.width_counts = np.zeros(0)


def _search_rejection(problem: OptimizationProblem, point: Floats, run: int) -> Floats:
    """Return `point` with the best rejection threshold for `problem` on the run with index `run`.

    A threshold that is too high has no effect, so a local search gets no signal from it.
    """
    index = list(_WEIGHT_RANGES).index("rejection")
    points = np.tile(point, (_POPULATION_SIZE, 1))
    points[1:, index] = np.linspace(_MAX_SEARCHED_REJECTION, problem.low[index], len(points) - 1)
    return problem.select_best(points, range(run, run + 1))


def _count_requests_in_progress(model: Network) -> float:
    """Return the mean number of requests in progress in `model` if none is lost."""
    return float(model.arrival_rates @ model.mean_holding)
