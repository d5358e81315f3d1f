"""Online temporal-difference learning, TD(0), of a value function that is a sum over resources.

Policy: take the route that lowers the value J the least, if the request's reward and penalty cover
that cost. An event that moves the state s to s' after time t with reward g has the error
exp(-b t)(g + J(s')) - J(s), minus what the running reward rate earns in t. Each resource's term is
moved by the sum of the errors while its state lasted, which is the gradient step of TD(0).

Assumptions: stationary demand, and resources whose values are nearly independent.

Source: Marbach, Mihatsch and Tsitsiklis (2000). They split each reward among the links of its
route, whereas here every resource learns from the whole reward.
"""

import copy
import math
from typing import Any, override

import attrs
import numpy as np
from attrs.validators import ge, gt, le
lazy from scipy import sparse

import linksim
from linksim import Floats, Integers
from linksim.controllers._regressor import (
    compute_discounted_times,
    create_regressor,
    take_gradient_step,
)
from linksim.controllers.network._resource_values import (
    INPUT_COUNT,
    ResourceInputs,
    compute_value,
    compute_values,
    create_resource_inputs,
    fill_inputs,
)
from linksim.network import REJECT, Controller, Event, Network, NetworkState, Request

# A state that is never entered is never valued, so one training decision in this many is random.
_EXPLORATION_INTERVAL = 40
# The step size decays after this many events.
_DECAY_EVENT_COUNT = 100_000
# Each running average spans about the latest 1 / divisor of all updates so far.
_WEIGHT_WINDOW_DIVISOR = 4
_RATE_WINDOW_DIVISOR = 20
_VALIDATION_LENGTH_DIVISOR = 4
# Of many routes that fit, such as thousands of nodes, only the first are compared.
_MAX_CANDIDATES = 16
_MAX_HISTORY_ROWS = 10**7


@linksim.compiled
@attrs.define
class TD0(Controller):
    """Learn each resource's value by TD(0), with a small neural network, and route greedily on it.

    Parameters
    ----------
    hidden_units
        The size of the network's one hidden layer.
    learning_rate
        The initial step size of the Adam optimiser.
    train_requests
        The number of requests to train on before measuring.
    update_every
        The number of events in each batch of updates.
    """

    hidden_units: int = attrs.field(default=8, validator=[ge(1), le(1000)])
    learning_rate: float = attrs.field(default=0.03, validator=[gt(0), le(10)])
    train_requests: int = 1_000_000
    update_every: int = 1024

    regressor: Any = attrs.field(init=False, repr=False)
    hidden_weights: Floats = attrs.field(init=False, repr=False)
    output_weights: Floats = attrs.field(init=False, repr=False)
    """Running averages of the regressor's weights, which decisions use."""
    value_unit: float = attrs.field(init=False, repr=False)
    discount_rate: float = attrs.field(init=False, repr=False)
    holding_rates: Floats = attrs.field(init=False, repr=False)
    """By class, the factor of `expected_holding` in a request's cost, or 0 if it has none."""

    # The fields of `ResourceInputs`.
    kinds: Integers = attrs.field(init=False, repr=False)
    knots: Floats = attrs.field(init=False, repr=False)
    use_starts: Integers = attrs.field(init=False, repr=False)
    use_routes: Integers = attrs.field(init=False, repr=False)
    use_compositions: Floats = attrs.field(init=False, repr=False)
    inputs: Floats = attrs.field(init=False, repr=False)

    # A row for each resource at the last update, and then for each change of a resource.
    state_inputs: Floats = attrs.field(init=False, repr=False)
    state_resources: Integers = attrs.field(init=False, repr=False)
    state_events: Integers = attrs.field(init=False, repr=False)
    """The number of events before each row's state began."""
    state_count: int = attrs.field(init=False, repr=False, default=0)
    rewards: Floats = attrs.field(init=False, repr=False)
    elapsed: Floats = attrs.field(init=False, repr=False)
    event_count: int = attrs.field(init=False, repr=False, default=0)
    decision_count: int = attrs.field(init=False, repr=False, default=0)
    update_count: int = attrs.field(init=False, repr=False, default=0)
    # Decaying sums, whose ratio is the running reward rate.
    recent_reward: float = attrs.field(init=False, repr=False, default=0.0)
    recent_time: float = attrs.field(init=False, repr=False, default=0.0)
    # If the objective is the wait, rejecting requests would improve it.
    may_reject: bool = attrs.field(init=False, repr=False, default=True)
    remark: str = attrs.field(init=False, repr=False, default="")

    policy_keys = frozendict(
        hidden_units="hidden_units",
        learning_rate="learning_rate",
        hidden_weights="hidden_weights",
        output_weights="output_weights",
        value_unit="value_unit",
        discount_rate="discount_rate",
        holding_rates="holding_rates",
        kinds="kinds",
        knots="knots",
        use_starts="use_starts",
        use_routes="use_routes",
        use_compositions="use_compositions",
        inputs="inputs",
        state_inputs="state_inputs",
        state_resources="state_resources",
        state_events="state_events",
        state_count="state_count",
        rewards="rewards",
        elapsed="elapsed",
        event_count="event_count",
        decision_count="decision_count",
        update_count="update_count",
        recent_reward="recent_reward",
        recent_time="recent_time",
        may_reject="may_reject",
        remark="remark",
    )

    stationary = True
    trains = True

    @override
    def prepare(self, model: Network, trainer: linksim.Trainer) -> None:
        if model.calendar or model.arrival_probabilities is not None:
            raise linksim.InputError("does not price bookings or a finite horizon; use approx-dp")
        resource_count = len(model.capacities)
        max_route_length = int(np.diff(model.routing.route_starts).max())
        if self.update_every * max_route_length > _MAX_HISTORY_ROWS:
            raise linksim.InputError(
                f"must be at most {_MAX_HISTORY_ROWS // max_route_length:,} on this network,"
                f" got {self.update_every:,}",
                key="update_every",
            )
        layout = create_resource_inputs(model)
        self.kinds, self.knots, self.use_starts, self.use_routes, self.use_compositions = layout
        self.inputs = np.zeros(INPUT_COUNT)
        self.discount_rate = model.discount_rate
        self.may_reject = not model.minimizes_wait
        weights = model.arrival_rates / model.arrival_rates.sum()
        self.value_unit = math.sqrt(weights @ model.admission_gains**2) or 1.0
        # The inputs show a call's class only if routes have uses, and never its own holding time.
        self.holding_rates = model.holding_rates * model.holding_known
        if not len(self.use_routes):
            self.holding_rates = np.full(len(weights), 1 / (weights @ (1 / model.holding_rates)))

        input_count = len(self.knots) * INPUT_COUNT
        self.regressor = create_regressor(
            input_count, self.hidden_units, self.learning_rate, trainer.rng
        )
        self.hidden_weights, self.output_weights = self._get_regressor_weights()
        row_count = resource_count + self.update_every * max_route_length
        self.state_inputs = np.zeros((row_count, INPUT_COUNT))
        self.state_resources = np.arange(row_count)
        self.state_events = np.zeros(row_count, np.int64)
        self.rewards = np.zeros(self.update_every)
        self.elapsed = np.zeros(self.update_every)

    @override
    def review(self, model: Network, trainer: linksim.Trainer) -> None:
        """Revert to first-fit on `model`, unless `trainer` finds the learned policy better."""
        if self.keep_learning:
            return
        first_fit = copy.copy(self)
        first_fit.output_weights = np.zeros_like(self.output_weights)
        first_fit_score = trainer.exact_score(first_fit)
        if first_fit_score is not None:
            is_better = (trainer.exact_score(self) or 0.0) > first_fit_score
        else:
            request_count = self.train_requests // _VALIDATION_LENGTH_DIVISOR
            is_better = trainer.choose([first_fit, self], request_count) is self
        if not is_better:
            self.output_weights = first_fit.output_weights
            self.remark = "acts as first-fit, since what it learned was no better in validation"

    @override
    def start(self, rng: np.random.Generator) -> None:
        self.event_count = 0
        self.state_count = 0

    @override
    def decide(self, network: NetworkState, request: Request) -> int:
        best_route = REJECT
        min_cost = math.inf
        candidate_count = 0
        is_exploring = False
        if network.training:
            self.decision_count += 1
            is_exploring = self.decision_count % _EXPLORATION_INTERVAL == 0
        for route in range(request.first_fit, request.route_count):
            if not network.fits(request, route):
                continue
            cost = self._compute_cost(network, request, route)
            if is_exploring:
                # Successive explorations prefer each route in turn.
                cost = -(
                    (self.decision_count // _EXPLORATION_INTERVAL + route) % request.route_count
                )
            if cost < min_cost:
                best_route = route
                min_cost = cost
            candidate_count += 1
            if candidate_count == _MAX_CANDIDATES:
                break
        is_rejected = self.may_reject and min_cost > request.reward + request.penalty
        return REJECT if is_rejected else best_route

    @override
    def observe(self, network: NetworkState, event: Event) -> None:
        if not network.training:
            return
        if self.state_count == 0:
            for resource in range(len(network.capacity)):
                self._record_state(network, resource)
        self.rewards[self.event_count] = event.reward
        self.elapsed[self.event_count] = event.elapsed
        self.event_count += 1
        if event.route_id >= 0:
            route = network.occupancy.routes[event.route_id]
            for entry in range(route["first_entry"], route["stop_entry"]):
                self._record_state(network, network.occupancy.entries[entry]["resource"])

    @override
    def update(self) -> None:
        self.update_count += 1
        inputs = self.state_inputs[: self.state_count]
        resources = self.state_resources[: self.state_count]
        kinds = self.kinds[resources]
        values = compute_values(inputs, kinds, *self._get_regressor_weights())
        values += self.regressor.intercepts_[1]
        # The next row of each row's resource, or the row itself if it is the last.
        order = resources.argsort(kind="stable")
        successors = np.arange(self.state_count)
        has_successor = resources[order[1:]] == resources[order[:-1]]
        successors[order[:-1][has_successor]] = order[1:][has_successor]
        is_last = successors == np.arange(self.state_count)

        begins = self.state_events[: self.state_count]
        ends = np.where(is_last, self.event_count, begins[successors])
        changes = np.bincount(ends, values[successors] - values, self.event_count + 1)
        totals = values[: len(self.kinds)].sum() + changes.cumsum()
        error_sums = np.append(0.0, self._compute_errors(totals).cumsum())
        targets = values + error_sums[ends] - error_sums[begins]
        self._fit_regressor(inputs, kinds, targets)

        last_rows = order[is_last[order]]
        self.state_inputs[: len(last_rows)] = inputs[last_rows]
        self.state_count = len(last_rows)
        self.event_count = 0

    def _get_layout(self) -> ResourceInputs:
        return ResourceInputs(
            self.kinds, self.knots, self.use_starts, self.use_routes, self.use_compositions
        )

    def _compute_cost(self, network: NetworkState, request: Request, route: int) -> float:
        """Return the value that `network` loses by `request` on its `route`."""
        layout = self._get_layout()
        cost = 0.0
        for index in range(network.get_resource_count(request, route)):
            resource = network.get_resource(request, route, index)
            free = network.free[resource]
            route_id = -1
            for sign in (1.0, -1.0):
                used = network.capacity[resource] - free
                fill_inputs(
                    self.inputs, layout, resource, used, free, network.route_calls, route_id
                )
                cost += sign * compute_value(
                    self.inputs, self.kinds[resource], self.hidden_weights, self.output_weights
                )
                free -= network.get_amount(request, route, index)
                route_id = request.first_route_id + route
        # A cost of 0 stays 0 for a request that never ends.
        if cost and self.holding_rates[request.class_index] > 0:
            cost *= request.expected_holding * self.holding_rates[request.class_index]
        return cost * self.value_unit

    def _record_state(self, network: NetworkState, resource: int) -> None:
        row = self.state_count
        free = network.free[resource]
        used = network.capacity[resource] - free
        layout = self._get_layout()
        fill_inputs(self.state_inputs[row], layout, resource, used, free, network.route_calls, -1)
        self.state_resources[row] = resource
        self.state_events[row] = self.event_count
        self.state_count += 1

    def _compute_errors(self, totals: Floats) -> Floats:
        """Update the running reward rate, and return each event's TD error.

        `totals` are the values of the network before the first event and after each one.
        """
        rewards = self.rewards[: self.event_count] / self.value_unit
        elapsed = self.elapsed[: self.event_count]
        decay = self.update_count / (self.update_count + _RATE_WINDOW_DIVISOR)
        self.recent_reward = decay * self.recent_reward + float(rewards.sum())
        self.recent_time = decay * self.recent_time + float(elapsed.sum())
        reward_rate = self.recent_reward / (self.recent_time or math.inf)
        discounted_times = compute_discounted_times(elapsed, self.discount_rate)
        discounts = 1 - self.discount_rate * discounted_times
        returns = discounts * (rewards + totals[1:]) - reward_rate * discounted_times
        return np.asarray(returns - totals[:-1])

    def _fit_regressor(self, inputs: Floats, kinds: Integers, targets: Floats) -> None:
        """Take one step towards `targets` at `inputs` of `kinds`, and update the averages."""
        columns = kinds[:, None] * INPUT_COUNT + np.arange(INPUT_COUNT)
        matrix = sparse.csr_array(
            (inputs.ravel(), columns.ravel(), np.arange(0, inputs.size + 1, INPUT_COUNT)),
            shape=(len(inputs), len(self.knots) * INPUT_COUNT),
        )
        decay = 1 + self.update_count * self.update_every / _DECAY_EVENT_COUNT
        take_gradient_step(self.regressor, matrix, targets, decay**-0.5)
        fraction = _WEIGHT_WINDOW_DIVISOR / (self.update_count + _WEIGHT_WINDOW_DIVISOR - 1)
        hidden_weights, output_weights = self._get_regressor_weights()
        self.hidden_weights += fraction * (hidden_weights - self.hidden_weights)
        self.output_weights += fraction * (output_weights - self.output_weights)

    def _get_regressor_weights(self) -> tuple[Floats, Floats]:
        """Return copies of the hidden and the output weights, as `compute_value` takes them."""
        hidden_weights = np.vstack((self.regressor.coefs_[0], self.regressor.intercepts_[0]))
        return hidden_weights, self.regressor.coefs_[1][:, 0].copy()
