"""Tabulates the decisions of a stationary controller, and tests that it is stationary."""

from typing import Any, NamedTuple

import attrs
import numpy as np

from linksim.api.controller import defines_hook, learns_while_measured
from linksim.api.handle import ControllerHandle, ControllerSession
from linksim.api.run import RunSettings
from linksim.api.workload import Batch
from linksim.errors import UnsolvableError, attribute_errors_to
from linksim.network.batch import DIMENSION_UNITS, NetworkBatch
from linksim.network.codes import DEPARTURE, REJECT
from linksim.network.controller import Event
from linksim.network.engine import RETURN_CHECKS, NetworkEngine
from linksim.network.exact.chain import NO_ROOM_CHOICE, REFUSED_CHOICE
from linksim.network.exact.optimal import find_unmodelled_feature
from linksim.network.exact.request_types import has_random_dimensions
from linksim.network.exact.states import NO_COUNTER, States, count_states, list_states
from linksim.network.hook_arguments import (
    create_event,
    create_network_state,
    create_request,
    get_demand,
)
from linksim.network.kernel import advance_to_decision
from linksim.network.kernel_state import KernelState, create_kernel_state
from linksim.network.loading import load_batch
from linksim.network.occupancy import change_occupancy
from linksim.network.state import NetworkState, Request
from linksim.network.system import Network
from linksim.network.workload import NetworkWorkload
from linksim.numerics.streams import RandomStreams
from linksim.runtime.driver import KernelDriver
from linksim.runtime.return_values import ReturnValueValidator
from linksim.utils.arrays import Floats, Integers
from linksim.workload.requests.batch import RequestBatch
from linksim.workload.requests.exact import (
    AUDIT_REQUEST_COUNT,
    RELATIVE_AUDIT_TIMES,
    compute_expected_duration,
    declares_pooled_classes,
)
from linksim.workload.requests.outcomes import ACCEPTED

# Up to this many decisions, Python takes less time than compiling.
_MAX_PYTHON_DECISIONS = 30_000
_MAX_AUDITED_STATES = 100_000


class _Queries(NamedTuple):
    """The decisions to ask for.

    Attributes
    ----------
    counts, times
        For each query, the calls by counter and the time.
    type_ranges
        For each query, the first request type and the one after the last.
    """

    counts: Integers
    times: Floats
    type_ranges: Integers


def tabulate_choices(
    network: Network, states: States, handle: ControllerHandle, seed: int
) -> Integers:
    """Return the option that the controller chooses, by request type and by each of `states`.

    The controller is a copy from `handle`, started with `seed` on `network`.
    """
    type_count = len(states.options.types.rate)
    if states.count * type_count <= _MAX_PYTHON_DECISIONS:
        handle = attrs.evolve(handle, is_compiled=False)
    session = handle.start_copy(RandomStreams(seed).generator("controller"))
    type_ranges = np.tile([0, type_count], (states.count, 1))
    queries = _Queries(states.counts, np.zeros(states.count), type_ranges)
    return _query_choices(network, states, session, queries)


def list_stationarity_errors(
    network: Network, workload: NetworkWorkload, handle: ControllerHandle, plan: RunSettings
) -> list[str]:
    """Return any error of `check_decisions_repeat` for `handle`, `workload` and `plan`.

    Only a `network` with a small Markov chain is tested.
    """
    controller = handle.controller
    pooled = declares_pooled_classes(controller)
    if (
        not controller.stationary
        or learns_while_measured(controller)
        or network.non_markov_features
        or find_unmodelled_feature(network)
        or has_random_dimensions(network)
        or count_states(network, _MAX_AUDITED_STATES, pooled) > _MAX_AUDITED_STATES
    ):
        return []
    states = list_states(network, pooled)
    with attribute_errors_to(handle.name):
        try:
            check_decisions_repeat(network, workload, states, handle, plan)
        except UnsolvableError as error:
            return [error.message]
    return []


def check_decisions_repeat(
    network: Network,
    workload: NetworkWorkload,
    states: States,
    handle: ControllerHandle,
    plan: RunSettings,
) -> None:
    """Raise `UnsolvableError` if the controller in `handle` wrongly declares itself stationary.

    Each decision in a short run of `workload` on `network` is compared with that of a new copy, in
    the same one of `states` but at another time within or after a run of `plan`.
    """
    streams = RandomStreams(plan.seed).branch("audit")
    handle = attrs.evolve(handle, is_compiled=False)
    session = handle.start_copy(streams.generator("running"))
    recorder = _DecisionRecorder(states, session)
    session.controller = recorder
    engine = NetworkEngine(network, session)
    test_plan = attrs.evolve(plan.with_request_count(AUDIT_REQUEST_COUNT), warmup=0.0)
    for item in workload.iter_batches(test_plan, streams):
        if isinstance(item, Batch):
            for _ in engine.serve_batch(item.data):
                pass
    if not recorder.decisions:
        return

    decisions = np.array(recorder.decisions[::-1])
    type_indices, choices = decisions[:, :2].T
    counts = decisions[:, 2:].astype(np.int32)
    times = np.resize(compute_expected_duration(network, plan) * RELATIVE_AUDIT_TIMES, len(counts))
    queries = _Queries(counts, times, np.column_stack((type_indices, type_indices + 1)))
    reference = handle.start_copy(streams.generator("resting"))
    repeated_choices = _query_choices(network, states, reference, queries)
    for row in np.flatnonzero(repeated_choices[type_indices, np.arange(len(counts))] != choices):
        name = network.class_names[states.options.types.class_index[type_indices[row]]]
        raise UnsolvableError(
            f"it sets stationary = True, yet it took two different decisions on class {name!r} with"
            f" the same {counts[row].sum()} calls in progress; remove that setting, or let decide"
            " depend on the admitted requests and the request's class and routes alone"
        )


class _RecorderHooks:
    """Declares `observe`, so that `defines_hook` finds it overridden in `_DecisionRecorder`."""

    def observe(self, network: NetworkState, event: Event) -> None:
        """Receive `event` on `network`."""


class _DecisionRecorder(_RecorderHooks):
    """Stands in for the controller of `session`, and records its decisions in terms of `states`."""

    def __init__(self, states: States, session: ControllerSession) -> None:
        options = states.options
        types = options.types
        self.decisions: list[list[int]] = []
        """For each decision: the request type, the choice, and then the calls by counter."""
        self._controller = ReturnValueValidator(session.controller, RETURN_CHECKS)
        self._counters = states.counters.indices
        self._counts = [0] * states.counts.shape[1]
        self._types = _index_pairs(types.class_index, types.route_set)
        self._options = _index_pairs(options.class_index, options.route_id)

    def decide(self, network: NetworkState, request: Request) -> int:
        route: int = self._controller.decide(network, request)
        choice = REFUSED_CHOICE
        if route != REJECT:
            choice = self._options[request.class_index, request.first_route_id + route]
        type_index = self._types[request.class_index, request.route_set]
        self.decisions.append([type_index, choice, *self._counts])
        return route

    def observe(self, network: NetworkState, event: Event) -> None:
        if event.kind in (ACCEPTED, DEPARTURE):
            counter = self._counters[self._options[event.class_index, event.route_id]]
            if counter != NO_COUNTER:
                self._counts[counter] += 1 if event.kind == ACCEPTED else -1
        self._controller.observe(network, event)


def _index_pairs(firsts: Integers, seconds: Integers) -> dict[tuple[int, int], int]:
    pairs = zip(firsts.tolist(), seconds.tolist(), strict=True)
    return {pair: index for index, pair in enumerate(pairs)}


def _query_choices(
    network: Network, states: States, session: ControllerSession, queries: _Queries
) -> Integers:
    """Return the choices of the controller in `session`, by request type and query."""
    options = states.options
    first_options = states.counters.first_options
    state = _load_types(network, states)
    observes = defines_hook(session.controller, "observe")
    state = state._replace(parameters=state.parameters._replace(observes=observes))
    counter_types = options.type_index[first_options]
    routes = np.full((len(options.types.rate), len(queries.counts)), NO_ROOM_CHOICE, np.int16)
    driver = KernelDriver(_fill_routes, session, RETURN_CHECKS)
    driver.run(0, state, queries, counter_types, options.route_id[first_options], routes)

    first_route_ids = network.routing.set_starts[options.types.route_set]
    choices = routes.copy()
    for option, type_index in enumerate(options.type_index):
        route = options.route_id[option] - first_route_ids[type_index]
        choices[type_index, routes[type_index] == route] = option
    return choices


def _load_types(network: Network, states: States) -> KernelState:
    """Return the state of the empty `network`, with a row for each request type of `states`."""
    types = states.options.types
    zeros = np.zeros(len(types.rate))
    rewards = network.rewards[types.class_index]
    requests = RequestBatch(
        arrival=zeros,
        departure=zeros,
        class_index=types.class_index.astype(np.uint16),
        size=network.size_units[types.class_index],
        reward=rewards,
        expected_holding=types.holding,
        expected_reward=rewards,
    )
    columns = {"route_set": types.route_set, DIMENSION_UNITS: types.sizes}
    if not network.dimension_count:
        del columns[DIMENSION_UNITS]
    return load_batch(network, create_kernel_state(network), NetworkBatch(requests, columns), 0)


def _fill_routes(
    controller: Any,
    state: KernelState,
    queries: _Queries,
    counter_types: Integers,
    counter_routes: Integers,
    routes: Integers,
) -> int:
    """Ask `controller` the `queries` in `state`, and fill in `routes` by request type and query.

    It observes departures and admissions that lead from each query's state to the next one.
    `counter_types` and `counter_routes` have the request type and the route id of each counter.
    """
    parameters, table, occupancy, _ = state
    cursor = table.cursor[0]
    cursor["heap_size"] = 0  # No row departs by itself.
    counter_count = len(counter_types)
    counts = np.zeros(counter_count, np.int64)
    for query in range(len(queries.times)):
        cursor["time"] = queries.times[query]
        cursor["last_event_time"] = queries.times[query]
        # Departures come first, so that no resource is over-allocated.
        for change in (-1, 1):
            for counter in range(counter_count):
                while (queries.counts[query, counter] - counts[counter]) * change > 0:
                    row = counter_types[counter]
                    route_id = counter_routes[counter]
                    record = table.rows[row]
                    record["route_id"] = route_id
                    record["slot"] = 0
                    record["request_id"] = (
                        counts[counter] + (change > 0)
                    ) * counter_count + counter
                    counts[counter] += change
                    demand = get_demand(parameters, table, row)
                    change_occupancy(occupancy, demand, route_id, record["size"], 0, -1.0 * change)
                    table.calls[record["class_index"]] += change
                    table.route_calls[route_id] += change
                    if parameters.observes:
                        kind = ACCEPTED if change > 0 else DEPARTURE
                        event = create_event(parameters, table, occupancy, row, kind)
                        controller.observe(create_network_state(state), event)

        for row in range(queries.type_ranges[query, 0], queries.type_ranges[query, 1]):
            record = table.rows[row]
            record["request_time"] = queries.times[query]
            record["request_id"] = query
            record["is_blocked"] = False
            cursor["arrival_row"] = row
            cursor["row_count"] = row + 1
            if advance_to_decision(None, state):
                network = create_network_state(state)
                request = create_request(state)
                route = controller.decide(network, request)
                is_route = route == int(route) and route >= 0
                if route != REJECT and not (is_route and network.fits(request, int(route))):
                    raise ValueError("the route does not fit")
                routes[row, query] = route
    return 0
