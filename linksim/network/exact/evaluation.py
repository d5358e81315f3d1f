"""Averages and discounted sums on the Markov chain of a stationary controller."""

from collections.abc import Callable

import numpy as np

from linksim.network.exact.chain import NO_ROOM_CHOICE, REFUSED_CHOICE, NetworkChain
from linksim.network.exact.outcomes import OutcomeProbabilities
from linksim.network.exact.states import States
from linksim.network.system import Network
from linksim.numerics.krylov import get_default_tolerance
from linksim.utils.arrays import Floats, Integers
from linksim.workload.requests.metrics import prepend_total


class PolicyEvaluator:
    """Evaluates the policy with these `choices` in the `states` of `network`.

    Arrays of results have three rows: the lower bound, the value and the upper bound.
    """

    def __init__(self, network: Network, states: States, choices: Integers) -> None:
        self._network = network
        self._states = states
        self._choices = choices
        self._tolerance = get_default_tolerance(states.count)

    def compute_objective(self) -> float:
        """Return the discounted reward or, if the network does not discount, the reward rate."""
        network = self._network
        chain, gain_rates = self._create_chain(network.discount_rate)
        bounds = chain.compute_gain_bounds(gain_rates, self._tolerance)
        return (sum(bounds) / 2 - network.penalty_rate) / (network.discount_rate or 1)

    def compute_probabilities(self, on_progress: Callable[[float], None]) -> OutcomeProbabilities:
        """Return the long-run probabilities of the outcomes, and report to `on_progress`.

        Poisson arrivals see time averages, so these are probabilities of sets of states.
        """
        type_count = len(self._choices)
        type_index = self._states.options.type_index
        outcomes = [(row, option) for option, row in enumerate(type_index)]
        for choice in (REFUSED_CHOICE, NO_ROOM_CHOICE):
            outcomes += [(row, choice) for row in range(type_count)]
        chain, _ = self._create_chain(0.0)
        cache: dict[bytes, tuple[float, float, float]] = {}
        columns = []
        for row, choice in outcomes:
            mask = self._choices[row] == choice
            key = np.packbits(mask).tobytes()
            if key not in cache:
                cache[key] = self._compute_average(chain, mask.astype(float))
            columns.append(cache[key])
            on_progress(len(columns) / len(outcomes))
        fractions = np.array(columns).T.clip(0, 1)
        return OutcomeProbabilities(*np.split(fractions, [len(type_index), -type_count], axis=1))

    def compute_discounted_rewards(self) -> Floats:
        """Return the discounted reward from an empty network: the total, and then by class."""
        network = self._network
        types = self._states.options.types
        chain, _ = self._create_chain(network.discount_rate)
        columns = []
        for class_index in range(len(network.class_names)):
            rows = types.class_index == class_index
            admission_rates = types.rate[rows] @ (self._choices[rows] >= 0)
            columns.append(self._compute_average(chain, admission_rates))
        gain_rates = np.sort(np.array(columns).T * network.admission_gains, axis=0)
        reward_rates = gain_rates - network.arrival_rates * network.penalties
        return prepend_total(reward_rates / network.discount_rate)

    def _create_chain(self, discount_rate: float) -> tuple[NetworkChain, Floats]:
        chain = NetworkChain(self._states, discount_rate)
        gain_rates = chain.set_choices(self._choices)
        chain.update_preconditioner()
        return chain, gain_rates

    def _compute_average(self, chain: NetworkChain, rewards: Floats) -> tuple[float, float, float]:
        low, high = chain.compute_gain_bounds(rewards, self._tolerance)
        return low, (low + high) / 2, high
