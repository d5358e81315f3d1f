"""The optimal policy, by dynamic programming.

Policy: accept a request of class k in state s if its reward and penalty cover the opportunity cost
J(s) - J(s + e_k). The value function J comes from policy iteration on the link's Markov chain.

Assumptions: Poisson arrivals, exponential holding times, and few enough states to list. Any other
demand is approximated as such, with its mean rates, sizes and rewards.

Source: Marbach and Tsitsiklis (1997).
"""

from typing import Any, override

import attrs
import numpy as np

import linksim
from linksim import Floats, Integers
from linksim.link import (
    Controller,
    Link,
    LinkState,
    Request,
    compute_optimal_policy,
    get_state_index,
    list_states,
)

_MAX_TABLE_ROWS = 1_000_000


@linksim.compiled
@attrs.define
class DPGreedy(Controller):
    """The optimal policy, by dynamic programming, for links with few enough states.

    Parameters
    ----------
    discount_rate
        The discount rate to optimise for; 0 means the long-run average. By default it is the
        link's.
    """

    discount_rate: float | None = attrs.field(
        default=None, validator=attrs.validators.optional(attrs.validators.ge(0))
    )

    # The first two are the arguments of `get_state_index`; see `Policy` for the next three.
    tree: Integers = attrs.field(init=False, repr=False)
    path: Integers = attrs.field(init=False, repr=False)
    counter_indices: Integers = attrs.field(init=False, repr=False)
    admitted_counts: Integers = attrs.field(init=False, repr=False)
    ranks: Integers = attrs.field(init=False, repr=False)

    units: Floats = attrs.field(init=False, repr=False, factory=lambda: np.zeros(0))
    """Each class's mean size and then the capacity, if the demand is approximated; else empty."""
    nearest_calls: Integers = attrs.field(
        init=False, repr=False, factory=lambda: np.zeros(0, np.int64)
    )
    """A buffer for the approximated state."""

    remark: str = attrs.field(init=False, repr=False, default="")
    proven_optima: dict[str, float] = attrs.field(init=False, repr=False, factory=dict)

    policy_keys = frozendict(
        discount_rate="discount_rate",
        tree="tree",
        path="path",
        counters="counter_indices",
        choices="admitted_counts",
        ranks="ranks",
        remark="remark",
        optimum="proven_optima",
        units="units",
        nearest="nearest_calls",
    )
    format_1_policy_defaults = frozendict(
        optimum={}, units=np.zeros(0), nearest=np.zeros(0, np.int64)
    )

    stationary = True
    pools_classes = True
    assumes_markov = True
    trains = False

    @override
    def get_proven_optima(self) -> dict[str, float]:
        return self.proven_optima

    @override
    def prepare(self, model: Link, trainer: linksim.Trainer) -> None:
        discount_rate = model.discount_rate if self.discount_rate is None else self.discount_rate
        policy = compute_optimal_policy(model, discount_rate, on_progress=trainer.advance)
        self.tree = policy.states.tree
        self.tree.flags.writeable = False  # so that copies of the controller share it
        self.path = policy.states.counters.path
        self.counter_indices = policy.states.counters.indices
        self.admitted_counts = policy.admitted_counts
        self.ranks = policy.ranks
        if model.non_markov_features:
            size_units = np.where(self.counter_indices >= 0, model.size_units, 0.0)
            self.units = np.append(size_units, model.capacity_units)
            self.nearest_calls = np.zeros(len(model.sizes), np.int64)
            return
        metric = "discounted_reward" if discount_rate else "reward_rate"
        if discount_rate in (0, model.discount_rate):
            self.proven_optima = {metric: policy.high}
        self.remark = (
            f"over {policy.states.count:,} states the best {metric.replace('_', ' ')}"
            f" is from {policy.low:.10g} to {policy.high:.10g}; {policy.stop_reason}"
        )

    @override
    def decide(self, link: LinkState, request: Request) -> bool:
        class_index = request.class_index
        counter = self.counter_indices[class_index]
        if counter < 0:
            return True
        if len(self.units):
            utilization = link.used / link.capacity
            _fill_nearest_state(
                self.nearest_calls, link.calls, utilization, class_index, self.units
            )
            state = get_state_index(self.tree, self.path, self.nearest_calls)
        else:
            state = get_state_index(self.tree, self.path, link.calls)
        return bool(self.admitted_counts[counter, state] > self.ranks[class_index])

    @override
    def as_table(self, model: Link) -> dict[str, Any]:
        """Return a row for each state of `model`: its calls, and the outcome for each class."""
        state_count = self.admitted_counts.shape[1]
        if state_count > _MAX_TABLE_ROWS:
            raise linksim.InputError(
                f"its {state_count:,} states are too many for a table, where the limit is"
                f" {_MAX_TABLE_ROWS:,}; save it as a .policy file"
            )
        states = list_states(model, pooled=True)
        columns: dict[str, Any] = {}
        for counter, calls in enumerate(states.list_calls().T):
            names = [model.class_names[index] for index in states.counters.get_classes(counter)]
            columns[f"calls of {' + '.join(names)}"] = calls
        for class_index, name in enumerate(model.class_names):
            counter = self.counter_indices[class_index]
            is_accepted = (counter < 0) | (self.admitted_counts[counter] > self.ranks[class_index])
            has_room = states.compute_has_room(model.size_units[class_index])
            outcomes = np.where(has_room, np.where(is_accepted, 2, 1), 0)
            columns[f"request of {name}"] = (outcomes, ("no room", "refuse", "accept"))
        return columns


@linksim.kernel
def _fill_nearest_state(
    nearest_calls: Any, calls: Any, utilization: float, class_index: int, units: Any
) -> None:
    """Set `nearest_calls` to `calls`, scaled so that calls of mean size have this `utilization`.

    The result leaves room for a request of `class_index`. `units` is as in `DPGreedy`.
    """
    capacity = units[-1]
    nominal_used = 0.0
    for index in range(len(calls)):
        nominal_used += calls[index] * units[index]
    scale = utilization * capacity / nominal_used if nominal_used else 0.0
    used = units[class_index]
    for index in range(len(calls)):
        nearest_calls[index] = round(calls[index] * scale)
        used += nearest_calls[index] * units[index]
    while used > capacity:
        largest = 0
        for index in range(len(calls)):
            if nearest_calls[index] * units[index] > nearest_calls[largest] * units[largest]:
                largest = index
        nearest_calls[largest] -= 1
        used -= units[largest]
