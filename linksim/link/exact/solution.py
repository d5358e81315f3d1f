"""The exact metrics of a stationary controller.

The first axis of the arrays here has three rows: the lower bound, the value and the upper bound.
"""

import itertools
from collections.abc import Iterable

import numpy as np

from linksim.api.handle import ControllerHandle
from linksim.api.metrics import Solution
from linksim.api.run import NO_CALLBACKS, RunCallbacks, RunSettings
from linksim.errors import UnsolvableError
from linksim.link.exact.chain import MarkovChain
from linksim.link.exact.solvability import (
    can_pool_classes,
    check_chain_solvable,
)
from linksim.link.exact.states import list_states
from linksim.link.exact.stationarity import find_nonstationary_decision, tabulate_decisions
from linksim.link.system import Link
from linksim.numerics.krylov import get_default_tolerance
from linksim.numerics.loss import compute_blocking
from linksim.utils.arrays import Flags, Floats
from linksim.workload.requests.base import RequestWorkload
from linksim.workload.requests.exact import (
    accepts_all_requests,
    compute_expected_duration,
    compute_expected_metrics,
)
from linksim.workload.requests.metrics import prepend_total

_OBJECTIVE_TOLERANCE = 1e-10


def compute_objective(link: Link, handle: ControllerHandle, plan: RunSettings) -> float:
    """Return the objective of the controller in `handle` on `link`, with the seed of `plan`.

    This takes one linear system, where `solve_controller` takes some for each class.
    """
    if accepts_all_requests(handle.controller) and not link.discount_rate:
        blocking = _compute_blocking(link)
        if blocking is not None:
            admission_rates = link.arrival_rates * (1 - blocking)
            return float(admission_rates @ link.admission_gains) - link.penalty_rate
    return _PolicyEvaluator(link, handle, plan.seed, NO_CALLBACKS).compute_objective()


def solve_controller(
    link: Link,
    workload: RequestWorkload,
    handle: ControllerHandle,
    plan: RunSettings,
    callbacks: RunCallbacks,
) -> Solution:
    """Return the expected metrics of the controller in `handle`, in a run of `plan` on `link`.

    A short run of `workload` first tests that it is stationary. `callbacks` receive the progress.
    """
    blocking = None
    if accepts_all_requests(handle.controller):
        blocking = _compute_blocking(link)
    elif message := find_nonstationary_decision(link, workload, handle, plan):
        raise UnsolvableError(message)

    notes: tuple[str, ...] = ()
    evaluator = None
    if blocking is None:
        check_chain_solvable(link, handle.controller)
        evaluator = _PolicyEvaluator(link, handle, plan.seed, callbacks)
        refused, no_room = evaluator.compute_loss_probabilities()
    else:
        refused = np.zeros((3, len(blocking)))
        no_room = np.tile(blocking, (3, 1))
    if evaluator is None and link.discount_rate:
        try:
            check_chain_solvable(link, handle.controller)
        except UnsolvableError as error:
            notes = (f"no discounted_reward, as {error.message}",)
        else:
            evaluator = _PolicyEvaluator(link, handle, plan.seed, callbacks)

    # The upper bounds on the losses give the lower bound on acceptance.
    accepted = (1 - refused - no_room)[::-1].clip(0, 1)
    duration = compute_expected_duration(link, plan)
    # By Little's law.
    loads = link.arrival_rates * link.mean_holding * link.size_units / link.capacity_units
    low, value, high = (
        compute_expected_metrics(link, np.array(probabilities), probabilities[0] * loads, duration)
        for probabilities in zip(accepted, refused, no_room, strict=True)
    )
    if link.discount_rate:
        rewards = np.full(accepted.shape, np.nan)
        if evaluator is not None:
            rewards = evaluator.compute_discounted_rewards()
        for metric_values, class_rewards in zip((low, value, high), rewards, strict=True):
            metric_values["discounted_reward"] = prepend_total(class_rewards)
    return Solution(value, low, high, notes)


def _compute_blocking(link: Link) -> Floats | None:
    loads = link.arrival_rates * link.mean_holding
    return compute_blocking(link.capacity_units, link.size_units, loads)


class _PolicyEvaluator:
    """Computes averages and discounted sums on the Markov chain of the controller in `handle`."""

    def __init__(
        self, link: Link, handle: ControllerHandle, seed: int, callbacks: RunCallbacks
    ) -> None:
        self._link = link
        self._callbacks = callbacks
        self._states = list_states(link, can_pool_classes(handle.controller))
        self._is_accepted = tabulate_decisions(link, self._states, handle, seed)
        self._solved_count = 0
        systems_per_class = 3 if link.discount_rate else 2
        self._system_count = systems_per_class * len(link.sizes)

    def compute_objective(self) -> float:
        """Return the discounted reward or, if the link does not discount, the reward rate."""
        link = self._link
        reward_rates = link.arrival_rates * link.admission_gains @ self._is_accepted
        chain = self._create_chain(link.discount_rate)
        bounds = chain.compute_gain_bounds(reward_rates, _OBJECTIVE_TOLERANCE)
        return (sum(bounds) / 2 - link.penalty_rate) / (link.discount_rate or 1)

    def compute_loss_probabilities(self) -> tuple[Floats, Floats]:
        """Return each class's probability of being refused, and of finding no room.

        Poisson arrivals see time averages, so these are probabilities of sets of states.
        """
        sizes = self._link.size_units
        is_refused = (
            self._states.compute_has_room(size) & ~is_accepted
            for size, is_accepted in zip(sizes, self._is_accepted, strict=True)
        )
        has_no_room = (~self._states.compute_has_room(size) for size in sizes)
        fractions = self._compute_time_fractions(itertools.chain(is_refused, has_no_room), 0.0)
        return fractions[:, : len(sizes)], fractions[:, len(sizes) :]

    def compute_discounted_rewards(self) -> Floats:
        """Return each class's discounted reward from an empty link."""
        link = self._link
        fractions = self._compute_time_fractions(self._is_accepted, link.discount_rate)
        net_gains = fractions * link.admission_gains - link.penalties
        return net_gains * link.arrival_rates / link.discount_rate

    def _create_chain(self, discount_rate: float) -> MarkovChain:
        return MarkovChain.from_decisions(
            self._is_accepted, self._link, self._states, discount_rate
        )

    def _compute_time_fractions(self, state_masks: Iterable[Flags], discount_rate: float) -> Floats:
        """Return the fraction of time, discounted at `discount_rate`, in each of `state_masks`."""
        chain = self._create_chain(discount_rate)
        tolerance = get_default_tolerance(self._states.count)
        cache: dict[bytes, tuple[float, float, float]] = {}
        columns = []
        for mask in state_masks:
            key = np.packbits(mask).tobytes()
            if key not in cache:
                low, high = chain.compute_gain_bounds(mask.view(np.uint8), tolerance)
                cache[key] = (low, (low + high) / 2, high)
            columns.append(cache[key])
            self._solved_count += 1
            self._callbacks.on_progress(self._solved_count / self._system_count)
        return np.array(columns).T.clip(0, 1)
