"""Approximate dynamic programming, for networks with too many states to solve.

Policy: take the route r with the lowest opportunity cost J(s) - J(s + e_r), if the request's reward
and penalty cover it. The value function J is a sum over resources. On a network of any size, each
resource's term solves a decision process for that resource alone. On a small one, J also has terms
for routes and for pairs, and comes from least-squares policy iteration. With a calendar or a finite
horizon, J has a term for each resource and period.

Assumptions: the fits take arrivals as Poisson and holding times as exponential. Unless the network
is small and its demand is such, validation runs select among several fits and first-fit.

Source: Marbach, Mihatsch and Tsitsiklis (2000); Dziong and Mason (1994) for the decomposition; and
Lagoudakis and Parr (2003), here with state values and known transition rates.
"""

import copy
import math
from typing import Any, override

import attrs
import numpy as np

import linksim
from linksim import Floats, Integers
from linksim.controllers.network._decomposition import Decomposition, ResourceTables
from linksim.controllers.network._policy_iteration import create_basis, fit_weights
from linksim.controllers.network._price_tables import PriceTableController
from linksim.controllers.network._quadratic_values import compute_value_loss, set_free_amount
from linksim.controllers.network._resource_tables import TIE_COST, compute_resource_cost
from linksim.network import (
    REJECT,
    Network,
    NetworkState,
    Request,
    fit_value_tables,
    has_uniform_classes,
    solve_fluid_lp,
)

_MAX_RESOURCES = 5000
# Once a route is acceptable, a decision compares at most this many that fit.
_MAX_COMPARED_ROUTES = 32
# Fragmentation, bursts and peaks act as a higher load.
_LOAD_FACTORS = (1.0, 1.3, 1.8)
_SPECTRUM_LOAD_FACTORS = (1.3, 1.8, 2.5)
_COST_FACTORS = (1.0, 0.6, 0.0)
# Just above 1, it rejects the requests whose gain equals their fluid price.
_FLUID_COST_FACTOR = 1.02
# Costs that differ by less than this fraction are equal, and the earlier route wins.
_COST_TOLERANCE = 1e-9
_SCREENING_FRACTION = 0.25
_FINALIST_COUNT = 2
# A warm-up lasts about this many holding times, and this many routes double a request's work.
_WARMUP_HOLDING_TIMES = 10
_ROUTES_PER_WORK_UNIT = 200


@linksim.compiled
@attrs.define
class ApproxDP(PriceTableController):
    """Near-optimal by approximate dynamic programming, on networks of any size.

    Parameters
    ----------
    discount_rate
        The discount rate to optimise for; 0 means the long-run average. By default it is the
        network's.
    validation_requests
        The length of the final comparison with first-fit. With 0, one fit is used unvalidated.
    """

    discount_rate: float | None = attrs.field(
        default=None, validator=attrs.validators.optional(attrs.validators.ge(0))
    )
    validation_requests: int = attrs.field(default=400_000, validator=attrs.validators.ge(0))

    # See `_resource_tables`. They are empty unless the value function is of that form.
    table_values: Floats = attrs.field(init=False, repr=False, factory=lambda: np.zeros((0, 0)))
    table_parameters: Floats = attrs.field(init=False, repr=False, factory=lambda: np.zeros((0, 0)))
    table_indices: Integers = attrs.field(
        init=False, repr=False, factory=lambda: np.zeros(0, np.int64)
    )

    # See `_quadratic_values`. They are empty unless the value function is of that form.
    weights: Floats = attrs.field(init=False, repr=False, factory=lambda: np.zeros((0, 0)))
    knots: Floats = attrs.field(init=False, repr=False, factory=lambda: np.zeros(0))
    knot_starts: Integers = attrs.field(
        init=False, repr=False, factory=lambda: np.zeros(0, np.int64)
    )
    inputs_before: Floats = attrs.field(init=False, repr=False, factory=lambda: np.zeros(0))
    inputs_after: Floats = attrs.field(init=False, repr=False, factory=lambda: np.zeros(0))

    cost_factor: float = attrs.field(init=False, repr=False, default=1.0)
    """A request is accepted if its gain covers this multiple of its cost."""

    policy_keys = frozendict(
        discount_rate="discount_rate",
        validation_requests="validation_requests",
        table_values="table_values",
        table_parameters="table_parameters",
        table_indices="table_indices",
        weights="weights",
        knots="knots",
        knot_starts="knot_starts",
        inputs_before="inputs_before",
        inputs_after="inputs_after",
        cost_factor="cost_factor",
    )

    stationary = True

    @override
    def prepare(self, model: Network, trainer: linksim.Trainer) -> None:
        if model.calendar or model.arrival_probabilities is not None:
            self.set_price_tables(fit_value_tables(model))
            return
        if not model.routing.placement and len(model.capacities) > _MAX_RESOURCES:
            raise linksim.InputError(
                f"handles at most {_MAX_RESOURCES:,} resources, got {len(model.capacities):,};"
                " use bid-price"
            )
        rng = trainer.rng
        discount_rate = model.discount_rate if self.discount_rate is None else self.discount_rate
        candidates = []
        if basis := create_basis(model, discount_rate):
            candidate = copy.copy(self)
            candidate.weights = fit_weights(basis, rng, trainer.advance)
            candidate.knots = basis.model.knots
            candidate.knot_starts = basis.model.knot_starts
            candidate.inputs_before = np.zeros(len(candidate.knots))
            candidate.inputs_after = np.zeros(len(candidate.knots))
            is_markov = not (model.non_markov_features or model.waiting)
            if basis.is_complete and is_markov and has_uniform_classes(model):
                self._adopt_policy(candidate)
                return
            candidates += _vary_cost_factor(candidate, model, _COST_FACTORS)

        # At any other rate, the network does not measure the objective.
        validates = self.validation_requests and discount_rate in (0, model.discount_rate)
        is_expensive = _estimate_warmup_work(model) > self.validation_requests
        is_thorough = bool(validates) and not is_expensive
        candidates += self._fit_table_policies(model, discount_rate, rng, is_thorough)
        if not validates:
            self._adopt_policy(candidates[0])
            return
        self._adopt_policy(self._select_policy(candidates, model, trainer, is_expensive))

    @override
    def decide(self, network: NetworkState, request: Request) -> int:
        if self.uses_price_tables:
            return self.select_priced_route(network, request)
        if len(self.weights):
            self._fill_inputs(network)
        elif not len(self.table_indices):
            return request.first_fit
        gain = request.reward + request.penalty
        best_route = REJECT
        min_cost = math.inf
        compared_count = 0
        for route in range(request.first_fit, request.route_count):
            if not network.fits(request, route):
                continue
            if len(self.weights):
                cost = self._compute_quadratic_cost(network, request, route)
            else:
                cost = self._compute_table_cost(network, request, route)
            if cost < min_cost and (self.cost_factor == 0 or self.cost_factor * cost <= gain):
                best_route = route
                min_cost = cost - _COST_TOLERANCE * abs(cost)
            compared_count += 1
            if compared_count >= _MAX_COMPARED_ROUTES and best_route != REJECT:
                break
        return best_route

    @override
    def as_table(self, model: Network) -> dict[str, Any]:
        return self.tabulate_prices(model) if self.uses_price_tables else super().as_table(model)

    def _compute_table_cost(self, network: NetworkState, request: Request, route: int) -> float:
        cost = 0.0
        for index in range(network.get_resource_count(request, route)):
            resource = network.get_resource(request, route, index)
            cost += TIE_COST * abs(request.reward + request.penalty) + compute_resource_cost(
                self.table_values,
                self.table_parameters,
                self.table_indices[resource],
                network.free[resource],
                network.get_amount(request, route, index),
                min(request.expected_holding, 1e100),
            )
        return cost

    def _fill_inputs(self, network: NetworkState) -> None:
        inputs = self.inputs_before
        inputs[0] = 1.0
        route_count = len(network.route_calls)
        for route_id in range(route_count):
            inputs[1 + route_id] = network.route_calls[route_id]
        for class_index in range(len(network.calls)):
            inputs[1 + route_count + class_index] = network.calls[class_index]
        for resource in range(len(network.free)):
            set_free_amount(inputs, self.knots, self.knot_starts, resource, network.free[resource])

    def _compute_quadratic_cost(self, network: NetworkState, request: Request, route: int) -> float:
        inputs = self.inputs_after
        inputs[:] = self.inputs_before
        inputs[1 + request.first_route_id + route] += 1
        inputs[1 + len(network.route_calls) + request.class_index] += 1
        for index in range(network.get_resource_count(request, route)):
            resource = network.get_resource(request, route, index)
            free = network.free[resource] - network.get_amount(request, route, index)
            set_free_amount(inputs, self.knots, self.knot_starts, resource, free)
        return compute_value_loss(self.weights, self.inputs_before, inputs)

    def _fit_table_policies(
        self, network: Network, discount_rate: float, rng: np.random.Generator, is_thorough: bool
    ) -> list[ApproxDP]:
        """Return policies with tables for `network`: all variants if `is_thorough`, else a few."""
        decomposition = Decomposition(network)
        load_factors = _SPECTRUM_LOAD_FACTORS if network.routing.spectrum else _LOAD_FACTORS
        cost_factors = _COST_FACTORS if is_thorough else (1.0, 0.0)
        policies = []
        for load_factor in load_factors if is_thorough else load_factors[:1]:
            tables = decomposition.fit_tables(load_factor, discount_rate, rng)
            policies += _vary_cost_factor(self._copy_with_tables(tables), network, cost_factors)
        if not network.routing.placement:
            return policies
        prices = solve_fluid_lp(network).prices
        if prices.any():
            policy = self._copy_with_tables(decomposition.create_linear_tables(prices))
            policies += _vary_cost_factor(policy, network, (_FLUID_COST_FACTOR,))
        if is_thorough or not prices.any():
            policy = self._copy_with_tables(decomposition.create_packing_tables())
            policies += _vary_cost_factor(policy, network, (0.0,))
        return policies

    def _copy_with_tables(self, tables: ResourceTables) -> ApproxDP:
        policy = copy.copy(self)
        policy.table_values, policy.table_parameters, policy.table_indices = tables
        return policy

    def _adopt_policy(self, policy: ApproxDP) -> None:
        for field in attrs.fields(ApproxDP):
            setattr(self, field.name, getattr(policy, field.name))

    def _select_policy(
        self,
        candidates: list[ApproxDP],
        network: Network,
        trainer: linksim.Trainer,
        is_expensive: bool,
    ) -> ApproxDP:
        """Return the best of `candidates` on `network`, or first-fit unless it is clearly better.

        If a run `is_expensive`, the network is so large that one run has little noise.
        """
        policies = [copy.copy(self), *candidates]
        request_count = math.ceil(self.validation_requests * _SCREENING_FRACTION)
        [scores] = trainer.scores(policies, request_count)
        losses = scores if network.minimizes_wait else -scores
        ranking = np.nan_to_num(losses, nan=math.inf).argsort(kind="stable")
        if is_expensive:
            return policies[int(ranking[0])]
        finalists = [policies[index] for index in ranking[ranking > 0][:_FINALIST_COUNT]]
        return trainer.choose([policies[0], *finalists], self.validation_requests)


def _vary_cost_factor(
    policy: ApproxDP, network: Network, factors: tuple[float, ...]
) -> list[ApproxDP]:
    """Return copies of `policy` with each of the cost `factors`, if `network` allows rejection."""
    policies = []
    for factor in (0.0,) if network.minimizes_wait else factors:
        policies.append(copy.copy(policy))
        policies[-1].cost_factor = factor
    return policies


def _estimate_warmup_work(network: Network) -> float:
    """Return the work of a warm-up on `network`, as a number of requests with few routes."""
    route_count = np.diff(network.routing.set_starts).max()
    offered_calls = network.arrival_rates.sum() * network.mean_holding.max()
    return float(_WARMUP_HOLDING_TIMES * offered_calls * (1 + route_count / _ROUTES_PER_WORK_UNIT))
