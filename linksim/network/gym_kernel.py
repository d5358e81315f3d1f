"""The compiled loops of the network's environments."""

from typing import Any, NamedTuple

import attrs

from linksim.network.controller import Controller, Event
from linksim.network.gym_encoding import Layout, decode_action, encode_decision
from linksim.network.hook_arguments import create_network_state, create_request
from linksim.network.kernel import advance_to_decision, apply_decision
from linksim.network.occupancy import find_position
from linksim.network.state import NetworkState, Request
from linksim.utils.arrays import Array, Flags, Floats, Integers

NO_COPY = -1
NO_ACTION = -1
"""The action of a copy that only advances, because it has just received requests."""


@attrs.define
class RewardObserver(Controller):
    """Adds up the `reward` of all events, and records the `time` of the last one."""

    reward: float = 0.0
    time: float = 0.0

    def decide(self, network: NetworkState, request: Request) -> int:
        raise NotImplementedError("the environment's actions take the decisions")

    def observe(self, network: NetworkState, event: Event) -> None:
        self.reward += event.reward
        self.time = network.time


class StepArrays(NamedTuple):
    """The inputs and the results of a step, with a row for each copy.

    Attributes
    ----------
    actions
        The action to apply, or `NO_ACTION`.
    observations, masks
        The current decision.
    rewards
        The reward so far in this step.
    times
        The time of the current decision, or else of the last event.
    indices
        The copies to advance. It receives those of them whose loaded requests have run out.
    """

    actions: Integers
    observations: Array
    masks: Flags
    rewards: Floats
    times: Floats
    indices: Integers


def step_copies(
    observer: Any, states: Any, layout: Layout, arrays: StepArrays, count: int, changed_copy: int
) -> int:
    """Apply the action of some copies, advance them to a decision, and count those that have none.

    Parameters
    ----------
    observer
        A `RewardObserver`.
    states
        The `TupleTable` of each copy's `KernelState`.
    layout, arrays
        The layout of an observation, and the arrays to update.
    count
        The number of copies in `arrays.indices`.
    changed_copy
        The copy whose state becomes `states.template` first, or `NO_COPY`.
    """
    if changed_copy != NO_COPY:
        states.store_template(changed_copy)
    exhausted_count = 0
    for position in range(count):
        index = arrays.indices[position]
        must_apply = arrays.actions[index] != NO_ACTION
        state = states.load_row(index)
        cursor = state.table.cursor[0]
        mask = arrays.masks[index]
        observer.reward = arrays.rewards[index]
        observer.time = arrays.times[index]
        route = 0
        if must_apply:
            route = decode_action(layout.route_count, arrays.actions[index], mask)
        # With one call of each step, the compiler inlines each of them only once.
        while True:
            if must_apply:
                apply_decision(observer, state, route, _find_lowest_slot(state, route))
            has_decision = advance_to_decision(observer, state)
            if not (has_decision and state.table.rows[cursor["pending_row"]]["is_history"]):
                break
            route = cursor["first_fit"]
            must_apply = True

        arrays.rewards[index] = observer.reward
        if has_decision:
            arrays.times[index] = cursor["time"]
            network = create_network_state(state)
            request = create_request(state)
            encode_decision(layout, network, request, arrays.observations[index], mask)
        else:
            arrays.times[index] = observer.time
            arrays.actions[index] = NO_ACTION
            arrays.indices[exhausted_count] = index
            exhausted_count += 1
    return exhausted_count


def encode_one_decision(
    observer: Any,
    layout: Layout,
    network: NetworkState,
    request: Request,
    observation: Array,
    mask: Flags,
) -> int:
    """Call `encode_decision` as a `CompiledLoop`, which needs an `observer`. Return 0."""
    encode_decision(layout, network, request, observation, mask)
    return 0


def _find_lowest_slot(state: Any, route: int) -> int:
    """Return the lowest slot at which the pending request of `state` fits on `route`."""
    cursor = state.table.cursor[0]
    if route <= cursor["first_fit"] or not state.occupancy.has_spectrum:
        return int(cursor["first_slot"])
    request = create_request(state)
    return find_position(state.occupancy, request.demand, request.first_route_id + route, 0)
