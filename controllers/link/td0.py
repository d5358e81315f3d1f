"""Online temporal-difference learning, TD(0), of a neural value function J.

Policy: accept a request of class k in state s if its reward and penalty cover the opportunity cost
J(s) - J(s + e_k). An event that moves s to s' after time t with reward g gives J(s) the target
exp(-b t)(g + J(s')), minus what the running reward rate, at that time of the cycle, earns in t.
That subtraction keeps J near 0, and lets the discount rate b be 0.

Assumptions: the calls in progress, the free capacity and the time of the cycle determine the value
of a state. Learning is poor under bursts, and where holding times are far apart.

Source: Marbach and Tsitsiklis (1997), but along real event times and not uniformized steps.
"""

import copy
import math
from typing import Any, override

import attrs
import numpy as np
from attrs.validators import ge, gt, le, optional

import linksim
from linksim import Floats, Integers
from linksim.controllers._regressor import (
    compute_discounted_times,
    create_regressor,
    take_gradient_step,
)
from linksim.controllers.link._demand_forecast import compute_forecast, get_cycle_step
from linksim.controllers.link._value_network import (
    compute_input_scaling,
    compute_inputs,
    compute_opportunity_cost,
    compute_values,
    estimate_mean_calls,
    flatten_weights,
)
from linksim.link import Controller, Event, Link, LinkState, Request

# A state that is never entered is never valued, so training accepts one refusal in this many.
_EXPLORATION_INTERVAL = 50
# The unit of J, as a fraction of the standard deviation of the rewards of the calls in progress.
_VALUE_UNIT_FRACTION = 0.3
# The step size is reduced for smaller batches than this, and decays after this many events.
_FULL_STEP_BATCH_SIZE = 512
_DECAY_EVENT_COUNT = 250_000
# Each running average spans about the latest 1 / divisor of all updates so far.
_WEIGHT_WINDOW_DIVISOR = 4
_RATE_WINDOW_DIVISOR = 20
# A link is stiff if its mean holding times differ by more than this factor.
_STIFFNESS_RATIO = 20
_MAX_SNAPSHOTS = 8
_VALIDATION_LENGTH_DIVISOR = 8
_MAX_HISTORY_VALUES = 10**8

# The columns of `TD0.history`. The calls of each class come last.
_REWARD = 0
_ELAPSED = 1
_FREE = 2
_STEP = 3
_CALLS = 4


@linksim.compiled
@attrs.define
class TD0(Controller):
    """Learn each state's value by TD(0), with a small neural network, and act greedily on it.

    Parameters
    ----------
    hidden_units
        The size of the network's one hidden layer.
    learning_rate
        The initial step size of the Adam optimiser.
    discount_rate
        The discount rate to optimise for; 0 means the long-run average. By default it is the
        link's.
    train_requests
        The number of requests to train on before measuring.
    update_every
        The number of events in each batch of updates.
    """

    hidden_units: int = attrs.field(default=10, validator=[ge(1), le(10_000)])
    learning_rate: float = attrs.field(default=0.02, validator=[gt(0), le(10)])
    discount_rate: float | None = attrs.field(default=None, validator=optional(ge(0)))
    train_requests: int = 1_000_000
    update_every: int = 512

    network: Any = attrs.field(init=False, repr=False)
    weights: Floats = attrs.field(init=False, repr=False)
    """A running average of the network's weights. Decisions use this average."""
    snapshots: list[Floats] = attrs.field(init=False, repr=False, factory=list)
    """Copies of `weights` from earlier in training."""
    scaling: Floats = attrs.field(init=False, repr=False)
    inputs: Floats = attrs.field(init=False, repr=False)
    value_unit: float = attrs.field(init=False, repr=False)

    sizes: Floats = attrs.field(init=False, repr=False)
    admission_gains: Floats = attrs.field(init=False, repr=False)
    capacity: float = attrs.field(init=False, repr=False)
    holding_rates: Floats = attrs.field(init=False, repr=False, factory=lambda: np.zeros(0))
    """Empty unless holding times are known; then a request's cost is proportional to its own."""
    forecasts: Floats = attrs.field(init=False, repr=False, factory=lambda: np.zeros((1, 0)))
    """The features of the demand forecast, by step of the cycle."""
    steps_per_time: float = attrs.field(init=False, repr=False, default=0.0)

    history: Floats = attrs.field(init=False, repr=False)
    """The state at the last update, and then each later event with the state after it."""
    event_count: int = attrs.field(init=False, repr=False, default=0)
    refusal_count: int = attrs.field(init=False, repr=False, default=0)
    update_count: int = attrs.field(init=False, repr=False, default=0)
    # Decaying sums by step of the cycle, whose ratio is the running reward rate.
    recent_reward: Floats = attrs.field(init=False, repr=False)
    recent_time: Floats = attrs.field(init=False, repr=False)

    policy_keys = frozendict(
        hidden_units="hidden_units",
        learning_rate="learning_rate",
        discount_rate="discount_rate",
        weights="weights",
        scaling="scaling",
        inputs="inputs",
        value_unit="value_unit",
        sizes="sizes",
        rewards="admission_gains",
        capacity="capacity",
        history="history",
        recorded="event_count",
        refusals="refusal_count",
        updates="update_count",
        recent_reward="recent_reward",
        recent_time="recent_time",
        signs="forecasts",
        per_time="steps_per_time",
        holding_rates="holding_rates",
        snapshots="snapshots",
    )
    # A list of arrays is not stored, so the key is present only if there are no snapshots.
    policy_defaults = frozendict(snapshots=[])
    format_1_policy_defaults = frozendict(
        signs=np.zeros((1, 0)), per_time=0.0, holding_rates=np.zeros(0)
    )

    stationary = True
    trains = True

    @override
    def prepare(self, model: Link, trainer: linksim.Trainer) -> None:
        mean_calls = estimate_mean_calls(model)
        class_count = len(mean_calls)
        max_update_every = _MAX_HISTORY_VALUES // class_count
        if self.update_every > max_update_every:
            raise linksim.InputError(
                f"must be at most {max_update_every:,} with {class_count:,} classes,"
                f" got {self.update_every:,}",
                key="update_every",
            )
        if self.discount_rate is None:
            self.discount_rate = model.discount_rate
        self.capacity = model.capacity
        self.sizes = model.sizes
        self.admission_gains = np.where(mean_calls > 0, model.admission_gains, -np.inf)
        self.holding_rates = model.holding_rates.copy() if model.holding_known else np.zeros(0)
        reward_deviation = math.sqrt(mean_calls @ model.admission_gains**2)
        self.value_unit = _VALUE_UNIT_FRACTION * reward_deviation or 1.0
        self.history = np.zeros((self.update_every + 1, _CALLS + class_count))
        self.snapshots = []
        scaling = compute_input_scaling(model)
        forecast = compute_forecast(model)
        self.steps_per_time = forecast.steps_per_time
        if (
            self.update_count
            and np.array_equal(scaling, self.scaling)
            and np.array_equal(forecast.features, self.forecasts)
        ):
            return  # it was trained on this link before, and keeps its network

        self.scaling = scaling
        self.forecasts = forecast.features
        self.inputs = np.zeros(scaling.shape[1] + self.forecasts.shape[1])
        # With J = 0 everywhere, learning starts from always-accept.
        self.network = create_regressor(
            len(self.inputs), self.hidden_units, self.learning_rate, trainer.rng
        )
        self.weights = flatten_weights(self.network)
        self.update_count = 0
        self.recent_reward = np.zeros(len(self.forecasts))
        self.recent_time = np.zeros(len(self.forecasts))

    @override
    def review(self, model: Link, trainer: linksim.Trainer) -> None:
        """Revert to always-accept or to a snapshot, if `trainer` finds it clearly better.

        Snapshots compete only on a stiff `model`, where TD(0) drifts as slow calls seldom move.
        """
        if self.keep_learning or self.discount_rate not in (0, model.discount_rate):
            return  # the weights are not final, or the link does not measure their objective
        holding_times = model.mean_holding[self.admission_gains > 0]
        candidate_weights = [0 * self.weights]
        request_count = self.train_requests // _VALIDATION_LENGTH_DIVISOR
        if len(holding_times) and holding_times.max() > _STIFFNESS_RATIO * holding_times.min():
            candidate_weights += self.snapshots
            request_count = self.train_requests
        candidates = [self]
        for weights in candidate_weights:
            candidate = copy.copy(self)
            candidate.weights = weights
            candidates.append(candidate)
        metric = None if self.discount_rate else "reward_rate"
        self.weights = trainer.choose(candidates, request_count, metric).weights

    @override
    def start(self, rng: np.random.Generator) -> None:
        self.event_count = 0
        self.history[0] = 0.0
        self.history[0, _FREE] = self.capacity

    @override
    def decide(self, link: LinkState, request: Request) -> bool:
        step = get_cycle_step(link.cycle_time, self.steps_per_time, len(self.forecasts))
        for index in range(self.forecasts.shape[1]):
            self.inputs[self.scaling.shape[1] + index] = self.forecasts[step, index]
        cost = self._compute_cost(link, request.class_index, request.size)
        if len(self.holding_rates):
            cost *= request.expected_holding * self.holding_rates[request.class_index]
        net_gain = request.reward + request.penalty - cost
        # An optimal policy admits some class to an empty link, so this one never refuses all.
        if net_gain >= 0 or (link.used == 0 and self._is_best_gain(link, net_gain)):
            return True
        if not link.training:
            return False
        self.refusal_count += 1
        return self.refusal_count % _EXPLORATION_INTERVAL == 0

    @override
    def observe(self, link: LinkState, event: Event) -> None:
        if link.training:
            self.event_count += 1
            row = self.history[self.event_count]
            row[_REWARD] = event.reward
            row[_ELAPSED] = event.elapsed
            row[_FREE] = link.free
            row[_STEP] = get_cycle_step(link.cycle_time, self.steps_per_time, len(self.forecasts))
            for class_index in range(len(link.calls)):
                row[_CALLS + class_index] = link.calls[class_index]

    @override
    def update(self) -> None:
        self.update_count += 1
        history = self.history
        steps = history[:, _STEP].astype(np.intp)
        inputs = compute_inputs(
            history[:, _CALLS:], history[:, _FREE], self.forecasts[steps], self.scaling
        )
        self._fit_network(inputs[:-1], self._compute_targets(inputs[1:], steps[1:]))
        change = flatten_weights(self.network) - self.weights
        self.weights += (
            change * _WEIGHT_WINDOW_DIVISOR / (self.update_count + _WEIGHT_WINDOW_DIVISOR - 1)
        )
        history[0] = history[-1]
        self.event_count = 0
        # With its departure, a request makes about 3 / 2 events.
        snapshot_interval = 1 + self.train_requests // self.update_every // _MAX_SNAPSHOTS * 3 // 2
        if self.update_count % snapshot_interval == 0 and len(self.snapshots) < _MAX_SNAPSHOTS:
            self.snapshots.append(self.weights.copy())

    def _compute_cost(self, link: LinkState, class_index: int, size: float) -> float:
        return self.value_unit * compute_opportunity_cost(
            link.calls, link.free, class_index, size, self.scaling, self.weights, self.inputs
        )

    def _is_best_gain(self, link: LinkState, net_gain: float) -> bool:
        """Return True if no class's mean request would gain more than `net_gain` on `link`."""
        for class_index in range(len(self.sizes)):
            cost = self._compute_cost(link, class_index, self.sizes[class_index])
            if self.admission_gains[class_index] - cost > net_gain:
                return False
        return True

    def _compute_targets(self, next_inputs: Floats, steps: Integers) -> Floats:
        """Update the running reward rate, and return the TD target of each event in `history`.

        `next_inputs` and `steps` describe the state after each event.
        """
        rewards = self.history[1:, _REWARD] / self.value_unit
        elapsed = self.history[1:, _ELAPSED]
        step_count = len(self.forecasts)
        decay = self.update_count / (self.update_count + _RATE_WINDOW_DIVISOR)
        self.recent_reward = decay * self.recent_reward + np.bincount(steps, rewards, step_count)
        self.recent_time = decay * self.recent_time + np.bincount(steps, elapsed, step_count)
        reward_rates = self.recent_reward / np.where(self.recent_time > 0, self.recent_time, np.inf)

        discount_rate = self.discount_rate or 0.0
        discounted_time = compute_discounted_times(elapsed, discount_rate)
        discounts = 1 - discount_rate * discounted_time
        next_values = compute_values(next_inputs, flatten_weights(self.network))
        returns = discounts * (rewards + next_values + self.network.intercepts_[1])
        targets: Floats = returns - reward_rates[steps] * discounted_time
        return targets

    def _fit_network(self, inputs: Floats, targets: Floats) -> None:
        """Take one gradient step towards `targets` at `inputs`."""
        batch_fraction = min(1.0, self.update_every / _FULL_STEP_BATCH_SIZE)
        decay = 1 + self.update_count * self.update_every / _DECAY_EVENT_COUNT
        take_gradient_step(self.network, inputs, targets, math.sqrt(batch_fraction / decay))
