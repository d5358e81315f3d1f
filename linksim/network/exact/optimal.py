"""The optimal routing and admission policy of a small network, by policy iteration."""

import math
from collections.abc import Callable

import attrs
import numpy as np

from linksim.errors import UnsolvableError
from linksim.network.exact.chain import NO_ROOM_CHOICE, REFUSED_CHOICE, NetworkChain
from linksim.network.exact.states import NO_COUNTER, States, list_states
from linksim.network.system import Network
from linksim.numerics.krylov import get_default_tolerance, iterate_policies
from linksim.utils.arrays import Floats, Integers


@attrs.frozen(eq=False)
class OptimalValues:
    """The value function of an optimal policy.

    Attributes
    ----------
    states
        The network's states, with pooled counters.
    values
        The relative value of each state. A request takes the route that maximizes its gain plus
        the value of the next state, unless the current state's value is higher.
    low, high
        Proven bounds on the value of that policy and of the optimum: the discounted reward from an
        empty network, or the reward rate.
    stop_reason
        Why the iteration ended.
    """

    states: States
    values: Floats
    low: float
    high: float
    stop_reason: str


def find_unmodelled_feature(network: Network) -> str | None:
    """Return the name of a feature of `network` that its Markov chain lacks, or None."""
    features = {
        "spectrum": network.routing.spectrum,
        "bookings": network.calendar,
        "a finite horizon": network.arrival_probabilities,
        "a queue": network.waiting,
    }
    return next((name for name, value in features.items() if value is not None), None)


def compute_optimal_values(
    network: Network,
    discount_rate: float,
    max_visits: float = math.inf,
    on_progress: Callable[[float], None] = lambda fraction: None,
) -> OptimalValues:
    """Compute the optimal policy for Poisson arrivals and exponential holding times.

    Parameters
    ----------
    network
        The network. Each class counts with its mean rate, size, reward and holding time.
    discount_rate
        The discount rate of the objective; 0 means the long-run average reward.
    max_visits
        The limit on the work: the passes times the states times the counters.
    on_progress
        Receives the fraction of the work that is finished.

    Raises
    ------
    UnsolvableError
        If the network has too many states, spectrum, bookings, a horizon or a queue.
    """
    if feature := find_unmodelled_feature(network):
        raise UnsolvableError(f"cannot compute the optimum with {feature}")
    states = list_states(network, pooled=True)
    types = states.options.types
    chain = NetworkChain(states, discount_rate)
    chain.remaining_passes = max_visits / max(states.counts.size, 1)
    values = np.zeros(states.count)
    residual, stop_reason = iterate_policies(
        chain,
        lambda values: chain.set_choices(compute_greedy_choices(states, values)),
        values,
        float(types.rate @ abs(types.gain)),
        get_default_tolerance(states.count),
        on_progress,
    )
    # Penalties count as if every request were lost.
    low = (float(residual.min()) - network.penalty_rate) / (discount_rate or 1)
    high = (float(residual.max()) - network.penalty_rate) / (discount_rate or 1)
    return OptimalValues(states, values, low, high, stop_reason)


def compute_greedy_choices(states: States, values: Floats) -> Integers:
    """Return the best option for `values`, by request type and by each of `states`."""
    options = states.options
    state_indices = np.arange(states.count)
    choices = np.full((len(options.types.rate), states.count), NO_ROOM_CHOICE, np.int16)
    best_surplus = np.zeros(states.count)
    # In reverse, so that a tie goes to the earlier route.
    for option in reversed(range(len(options.type_index))):
        type_index = options.type_index[option]
        if option + 1 == len(options.type_index) or options.type_index[option + 1] != type_index:
            best_surplus[:] = 0
        counter = states.counters.indices[option]
        upper = state_indices if counter == NO_COUNTER else states.upper[:, counter]
        has_room = (upper != state_indices) | (counter == NO_COUNTER)
        surplus = options.types.gain[type_index] + (values[upper] - values)
        is_best = has_room & (surplus >= best_surplus)
        type_choices = choices[type_index]
        np.maximum(type_choices, REFUSED_CHOICE, out=type_choices, where=has_room)
        np.copyto(type_choices, option, where=is_best)
        np.copyto(best_surplus, surplus, where=is_best)
    return choices
