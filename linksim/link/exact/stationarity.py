"""Tabulates the decisions of a stationary controller, and tests that it is stationary."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from linksim.api.handle import ControllerHandle
from linksim.api.run import RunSettings
from linksim.errors import attribute_errors_to
from linksim.link.admission import KernelParameters, decide_outcome, validate_decisions
from linksim.link.controller import LinkState, Request
from linksim.link.exact.states import Rows, States
from linksim.link.simpy_engine import SimpyEngine
from linksim.link.system import Link
from linksim.numerics.streams import RandomStreams
from linksim.utils.arrays import Flags, Floats, Integers, get_read_only_view
from linksim.workload.requests.base import RequestWorkload
from linksim.workload.requests.exact import AUDIT_REQUEST_COUNT, RELATIVE_AUDIT_TIMES
from linksim.workload.requests.outcomes import ACCEPTED, NO_ROOM

# Up to this many decisions, Python takes less time than compiling.
_MAX_PYTHON_DECISIONS = 5000


def tabulate_decisions(link: Link, states: States, handle: ControllerHandle, seed: int) -> Flags:
    """Return, by class of `link` and by each of `states`, whether the controller accepts.

    The controller is a copy from `handle`, started with `seed`.
    """
    controller = handle.start_copy(RandomStreams(seed).generator("controller")).controller
    class_count = len(link.class_names)
    counters = states.counters
    # All calls of a counter are attributed to its first class.
    first_classes = [
        counters.get_classes(counter).min(initial=class_count - 1)
        for counter in range(counters.count)
    ]
    calls = np.zeros(class_count, np.int64)
    is_accepted = np.empty((class_count, states.count), bool)
    arguments = (
        KernelParameters.from_link(link, training=False),
        states.rows,
        states.free,
        np.array(first_classes),
        float(counters.sizes[-1]),
        link.size_units,
        link.rewards,
        link.mean_holding,
        calls,
        get_read_only_view(calls),
        is_accepted,
    )
    with attribute_errors_to(handle.name):
        if handle.is_compiled and is_accepted.size > _MAX_PYTHON_DECISIONS:
            handle.compile(_fill_decisions)(controller, *arguments)
        else:
            _fill_decisions(validate_decisions(controller), *arguments)
    return is_accepted


def _fill_decisions(
    controller: Any,
    parameters: KernelParameters,
    rows: Rows,
    free: Floats,
    first_classes: Integers,
    last_size: float,
    sizes: Floats,
    rewards: Floats,
    mean_holding: Floats,
    calls: Integers,
    calls_view: Integers,
    is_accepted: Flags,
) -> int:
    """Ask `controller` about each class in each state of `rows`, and fill in `is_accepted`."""
    for row in range(len(free)):
        for counter in range(len(first_classes) - 1):
            calls[first_classes[counter]] = rows.calls[row, counter]
        for last_count in range(int(rows.start[row + 1] - rows.start[row])):
            calls[first_classes[-1]] = last_count
            used = parameters.capacity - float(free[row]) + last_count * last_size
            for class_index in range(len(calls)):
                outcome = decide_outcome(
                    controller,
                    parameters,
                    0.0,
                    used,
                    calls_view,
                    class_index,
                    float(sizes[class_index]),
                    float(rewards[class_index]),
                    float(mean_holding[class_index]),
                )
                is_accepted[class_index, rows.start[row] + last_count] = outcome == ACCEPTED
    return 0


class _Decision(NamedTuple):
    class_index: int
    calls: Integers
    used: float
    is_accepted: bool


class _DecisionRecorder:
    """Stands in for the controller of `engine`, and records its decisions."""

    def __init__(self, engine: SimpyEngine) -> None:
        self.decisions: list[_Decision] = []
        self._engine = engine
        self._controller = engine.validated_controller

    def decide(self, link: LinkState, request: Request) -> bool:
        is_accepted: bool = self._controller.decide(link, request)
        calls = get_read_only_view(link.calls.copy())
        self.decisions.append(_Decision(request.class_index, calls, self._engine.used, is_accepted))
        return is_accepted


def find_nonstationary_decision(
    link: Link, workload: RequestWorkload, handle: ControllerHandle, plan: RunSettings
) -> str | None:
    """Return a message if the controller in `handle` wrongly declares itself stationary, or None.

    Each decision in a short run of `workload` on `link` is compared with that of a new copy, in the
    same state but at another time within or after a run of `plan`.
    """
    if not handle.controller.stationary or link.non_markov_features:
        return None
    streams = RandomStreams(plan.seed).branch("audit")
    simulated = handle.start_copy(streams.generator("running")).controller
    reference = validate_decisions(handle.start_copy(streams.generator("resting")).controller)
    engine = SimpyEngine(link, simulated, training=False)
    recorder = _DecisionRecorder(engine)
    engine.validated_controller = recorder
    test_plan = plan.with_request_count(AUDIT_REQUEST_COUNT)
    with attribute_errors_to(handle.name):
        for batch in workload.create_stream(test_plan, streams).batches:
            engine.serve_batch(batch)
        duration = workload.create_stream(plan, streams).duration
        times = itertools.cycle((duration * RELATIVE_AUDIT_TIMES).tolist())
        for class_index, calls, used, is_accepted in reversed(recorder.decisions):
            outcome = decide_outcome(
                reference,
                engine.parameters,
                next(times),
                used,
                calls,
                class_index,
                float(link.size_units[class_index]),
                float(link.rewards[class_index]),
                float(link.mean_holding[class_index]),
            )
            if outcome != NO_ROOM and (outcome == ACCEPTED) != is_accepted:
                return (
                    "it sets stationary = True, yet it both accepted and refused class"
                    f" {link.class_names[class_index]!r} with calls {calls.tolist()}; remove that"
                    " setting, or let decide depend on link.calls and the request's class alone"
                )
    return None
