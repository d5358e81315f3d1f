"""The optimal policy, by dynamic programming.

Policy: take the route r with the lowest opportunity cost J(s) - J(s + e_r), if the request's reward
and penalty cover it. The value function J comes from policy iteration on the Markov chain.

Assumptions: Poisson arrivals, exponential holding times, and few enough states to list. Any other
demand is approximated as such, with its mean rates, sizes and rewards.

Source: Marbach, Mihatsch and Tsitsiklis (2000).
"""

from typing import Any, override

import attrs
import numpy as np

import linksim
from linksim import Floats, Integers
from linksim.network import (
    ACCEPTED,
    DEPARTURE,
    REJECT,
    Controller,
    Event,
    Network,
    NetworkState,
    Request,
    compute_optimal_values,
    get_state_index,
    has_uniform_classes,
)

# Relative to the gain. A tie goes to acceptance, and to the earlier route.
_TIE_TOLERANCE = 1e-11


@linksim.compiled
@attrs.define
class DPGreedy(Controller):
    """The optimal policy, by dynamic programming, for networks with few enough states.

    Parameters
    ----------
    discount_rate
        The discount rate to optimise for; 0 means the long-run average. By default it is the
        network's.
    """

    discount_rate: float | None = attrs.field(
        default=None, validator=attrs.validators.optional(attrs.validators.ge(0))
    )

    tree: Integers = attrs.field(init=False, repr=False)
    """The argument of `get_state_index`."""
    values: Floats = attrs.field(init=False, repr=False)
    """The relative value of each state."""
    counters: Integers = attrs.field(init=False, repr=False)
    """The counter by class and route id, or -1 for none."""
    counts: Integers = attrs.field(init=False, repr=False)
    """The calls in progress by counter, and a second row as a buffer."""

    remark: str = attrs.field(init=False, repr=False, default="")
    proven_optima: dict[str, float] = attrs.field(init=False, repr=False, factory=dict)

    policy_keys = frozendict(
        discount_rate="discount_rate",
        tree="tree",
        values="values",
        counters="counters",
        counts="counts",
        remark="remark",
        proven_optima="proven_optima",
    )

    stationary = True
    pools_classes = True
    assumes_markov = True
    trains = False

    @override
    def get_proven_optima(self) -> dict[str, float]:
        return self.proven_optima

    @override
    def prepare(self, model: Network, trainer: linksim.Trainer) -> None:
        discount_rate = model.discount_rate if self.discount_rate is None else self.discount_rate
        try:
            optimum = compute_optimal_values(model, discount_rate, on_progress=trainer.advance)
        except linksim.InputError as error:
            if error.message == model.missing_training_rows_message:
                raise
            raise type(error)(f"{error.message}; use approx-dp") from None
        states = optimum.states
        self.tree = states.tree
        self.values = optimum.values
        self.counters = np.full((len(model.class_names), model.routing.route_count), -1)
        self.counters[states.options.class_index, states.options.route_id] = states.counters.indices
        for array in (self.tree, self.values, self.counters):
            array.flags.writeable = False  # so that copies of the controller share it
        self.counts = np.zeros((2, states.counts.shape[1]), np.int64)
        if model.non_markov_features or not has_uniform_classes(model):
            return
        metric = "discounted_reward" if discount_rate else "reward_rate"
        if discount_rate in (0, model.discount_rate):
            self.proven_optima = {metric: optimum.high}
        self.remark = (
            f"over {states.count:,} states the best {metric.replace('_', ' ')}"
            f" is from {optimum.low:.10g} to {optimum.high:.10g}; {optimum.stop_reason}"
        )

    @override
    def start(self, rng: np.random.Generator) -> None:
        self.counts = np.zeros(self.counts.shape, np.int64)

    @override
    def decide(self, network: NetworkState, request: Request) -> int:
        gain = request.reward + request.penalty
        tolerance = _TIE_TOLERANCE * abs(gain)
        max_cost = gain + tolerance
        best_route = REJECT
        for route in range(request.first_fit, request.route_count):
            if network.fits(request, route):
                counter = self.counters[request.class_index, request.first_route_id + route]
                cost = self._compute_cost(counter) if counter >= 0 else 0.0
                if cost <= max_cost:
                    best_route = route
                    max_cost = cost - tolerance
        return best_route

    @override
    def observe(self, network: NetworkState, event: Event) -> None:
        if event.kind in (ACCEPTED, DEPARTURE):
            counter = self.counters[event.class_index, event.route_id]
            if counter >= 0:
                self.counts[0, counter] += 1 if event.kind == ACCEPTED else -1

    def _compute_cost(self, counter: int) -> float:
        """Return the opportunity cost of one more call of `counter`.

        With random sizes the calls may exceed the table; the largest counts are then reduced.
        """
        counts: Any = self.counts[1]
        for index in range(len(counts)):
            counts[index] = self.counts[0, index]
        while True:
            counts[counter] += 1
            upper = get_state_index(self.tree, counts)
            counts[counter] -= 1
            if upper >= 0:
                return float(self.values[get_state_index(self.tree, counts)] - self.values[upper])
            counts[counts.argmax()] -= 1
