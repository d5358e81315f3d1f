"""Selects the method by which a controller is solved on a network."""

import functools
from collections.abc import Sequence
from typing import override

import attrs
import numpy as np

from linksim.api.handle import ControllerHandle
from linksim.api.metrics import Metric, Solution
from linksim.api.run import RunCallbacks, RunSettings
from linksim.api.solver import Solver
from linksim.errors import TooLargeError, UnsolvableError
from linksim.network.controller import Controller
from linksim.network.exact import outcomes
from linksim.network.exact.evaluation import PolicyEvaluator
from linksim.network.exact.fixed_point import estimate_admission_probabilities
from linksim.network.exact.optimal import find_unmodelled_feature
from linksim.network.exact.product_form import compute_product_form_blocking
from linksim.network.exact.queues import read_queue_parameters, solve_queue
from linksim.network.exact.request_types import has_random_dimensions
from linksim.network.exact.states import Options, check_state_count, count_states, list_states
from linksim.network.exact.stationarity import check_decisions_repeat, tabulate_choices
from linksim.network.system import Network
from linksim.network.workload import NetworkWorkload
from linksim.workload.requests import exact
from linksim.workload.requests.system import RANDOM_SIZES

_MAX_FAST_STATES = 5000
_APPROXIMATION_NOTE = (
    "APPROXIMATE: the network is too large to solve exactly, so these values are the Erlang fixed"
    " point, which assumes that resources block independently; they have no error bounds"
)


@attrs.frozen(eq=False, slots=False)
class NetworkSolver(Solver[Controller]):
    """Computes the `metrics` of stationary controllers on `network` under `workload`."""

    network: Network
    workload: NetworkWorkload
    metrics: Sequence[Metric]

    @override
    def solve(
        self, handle: ControllerHandle[Controller], plan: RunSettings, callbacks: RunCallbacks
    ) -> Solution:
        network = self.network
        controller = handle.controller
        self.check_solvable(controller)
        duration = exact.compute_expected_duration(network, plan)
        if network.waiting:
            queue = solve_queue(read_queue_parameters(network, self.workload))
            solution = outcomes.compute_queue_solution(network, self._options, queue, duration)
        elif self._has_product_form(controller) or self._needs_fixed_point(controller):
            solution = self._solve_loss_network(handle, plan, duration)
        else:
            evaluator = self._create_evaluator(handle, plan, audits=True)
            probabilities = evaluator.compute_probabilities(callbacks.on_progress)
            solution = outcomes.compute_solution(network, self._options, probabilities, duration)
            self._add_discounted_rewards(solution, evaluator)
        for values in (solution.value, solution.low, solution.high):
            for metric in self.metrics:
                values.setdefault(metric.name, np.full(len(metric.groups), np.nan))
        return solution

    @override
    def check_solvable(self, controller: Controller) -> None:
        network = self.network
        feature = find_unmodelled_feature(network)
        if feature and not network.waiting:
            raise UnsolvableError(f"there is no exact answer with {feature}; {exact.RUN_HINT}")
        is_insensitive = exact.accepts_all_requests(controller) and not network.waiting
        exact.check_markov_demand(network, is_insensitive)
        if has_random_dimensions(network):
            raise UnsolvableError(f"there is no exact answer with {RANDOM_SIZES}; {exact.RUN_HINT}")
        if network.waiting:
            read_queue_parameters(network, self.workload)
            if not exact.accepts_all_requests(controller):
                raise UnsolvableError(
                    f"with a queue, only a controller with accepts_all is solved; {exact.RUN_HINT}"
                )
        elif not (self._has_product_form(controller) or self._needs_fixed_point(controller)):
            self._check_chain_solvable(controller)

    @override
    def is_fast(self, controller: Controller) -> bool:
        try:
            self.check_solvable(controller)
        except UnsolvableError:
            return False
        network = self.network
        if network.waiting or (self._has_product_form(controller) and not network.discount_rate):
            return True
        pooled = exact.declares_pooled_classes(controller)
        is_small = count_states(network, _MAX_FAST_STATES, pooled) <= _MAX_FAST_STATES
        return is_small and controller.stationary and not network.non_markov_features

    @override
    def compute_objective(
        self, handle: ControllerHandle[Controller], plan: RunSettings, metric: Metric
    ) -> float:
        is_objective = metric.name == (
            "discounted_reward" if self.network.discount_rate else "reward_rate"
        )
        if not is_objective or self.network.waiting or self._has_product_form(handle.controller):
            return super().compute_objective(handle, plan, metric)
        return self._create_evaluator(handle, plan, audits=False).compute_objective()

    @override
    def describe(self, plan: RunSettings) -> str:
        network = self.network
        if find_unmodelled_feature(network) or self.workload.is_replay:
            return "exact values"
        if self._product_form_blocking is not None or count_states(network) < np.inf:
            return "exact values"
        return "exact values, unless a note marks an approximation"

    @functools.cached_property
    def _options(self) -> Options:
        return Options.from_network(self.network)

    @functools.cached_property
    def _has_fixed_routes(self) -> bool:
        return bool(np.diff(self._options.type_index).all())

    @functools.cached_property
    def _product_form_blocking(self) -> np.ndarray | None:
        return compute_product_form_blocking(self._options) if self._has_fixed_routes else None

    def _has_product_form(self, controller: Controller) -> bool:
        return exact.accepts_all_requests(controller) and self._product_form_blocking is not None

    def _needs_fixed_point(self, controller: Controller) -> bool:
        """Return True if `controller` has no exact solution, but the approximation applies."""
        if self._has_fixed_routes:
            return exact.accepts_all_requests(controller) and self._product_form_blocking is None
        if self.network.routing.placement or not exact.get_decide_flag(controller, "takes_first"):
            return False
        return count_states(self.network, pooled=True) == np.inf

    def _check_chain_solvable(self, controller: Controller) -> None:
        exact.check_markov_demand(self.network, is_insensitive=False)
        exact.check_stationary(controller, "the admitted requests")
        try:
            check_state_count(self.network, exact.declares_pooled_classes(controller))
        except TooLargeError as error:
            raise TooLargeError(f"{error.message}; {exact.RUN_HINT}") from None

    def _create_evaluator(
        self, handle: ControllerHandle[Controller], plan: RunSettings, audits: bool
    ) -> PolicyEvaluator:
        """Return the evaluator of `handle` for `plan`. If it `audits`, it tests stationarity."""
        network = self.network
        states = list_states(network, exact.declares_pooled_classes(handle.controller))
        if audits:
            check_decisions_repeat(network, self.workload, states, handle, plan)
        return PolicyEvaluator(
            network, states, tabulate_choices(network, states, handle, plan.seed)
        )

    def _solve_loss_network(
        self, handle: ControllerHandle[Controller], plan: RunSettings, duration: float
    ) -> Solution:
        """Return the solution over `duration` by product form or, failing that, by fixed point."""
        network = self.network
        options = self._options
        blocking = self._product_form_blocking
        if blocking is None:
            admitted, no_room = estimate_admission_probabilities(options)
        else:
            admitted = 1 - blocking
            no_room = np.ones(len(options.types.rate))
            no_room[options.type_index] = blocking
        probabilities = outcomes.create_loss_probabilities(admitted, no_room)
        solution = outcomes.compute_solution(network, options, probabilities, duration)
        if blocking is None:
            return Solution(solution.value, {}, {}, (_APPROXIMATION_NOTE,))
        if network.discount_rate:
            try:
                self._check_chain_solvable(handle.controller)
            except UnsolvableError as error:
                return attrs.evolve(solution, notes=(f"no discounted_reward, as {error.message}",))
            self._add_discounted_rewards(solution, self._create_evaluator(handle, plan, False))
        return solution

    def _add_discounted_rewards(self, solution: Solution, evaluator: PolicyEvaluator) -> None:
        if self.network.discount_rate:
            rows = evaluator.compute_discounted_rewards()
            for values, row in zip(
                (solution.low, solution.value, solution.high), rows, strict=True
            ):
                values["discounted_reward"] = row
