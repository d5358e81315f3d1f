"""Tests a model against the contract that pairing, workers and the store rely on."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import attrs
import numpy as np
lazy import pandas as pd

from linksim.analysis.comparison import flatten_metric_values, list_columns
from linksim.api.handle import ControllerHandle
from linksim.api.metrics import TOTAL, format_column
from linksim.api.model import Model
from linksim.api.run import NO_CALLBACKS, EventColumns, RunCallbacks, RunSettings
from linksim.errors import InputError, NotPortableError, format_unknown_name
from linksim.runtime.scenario import Scenario
from linksim.runtime.training import prepare_controller
from linksim.study.events import concatenate_events
from linksim.study.packing import pack, unpack
from linksim.study.plan import StudyPlan
from linksim.study.tasks import run_indexed_replication

type EventTotals = Mapping[str, Callable[[pd.DataFrame], float]]
"""For the name of a metric, a function that computes it from one replication's events."""
type _Values = dict[str, dict[str, float]]
"""The value of each column, by controller."""

_RUN_TOLERANCE = 1e-12
# Events are summed in another order than a model's counters.
_EVENT_TOLERANCE = 1e-9


def find_contract_violations(scenario: Scenario, event_totals: EventTotals) -> list[str]:
    """Return a message for each way in which the model of `scenario` breaks the contract.

    The first point of `scenario` is run. `event_totals` says how its events add up.
    """
    study_plan = StudyPlan(scenario)
    point_plan = study_plan.create_point_plan(study_plan.points[0])
    model = point_plan.model
    plan = attrs.evolve(point_plan.plan, resamples=0, warmup=point_plan.plan.warmup or 0.0)
    handles = list(point_plan.handles.values())
    with point_plan.add_error_context():
        for handle in handles:
            prepare_controller(handle, model, plan)
        expected = _simulate(model, plan, handles)
        _simulate(model, plan, handles, index=0 if model.workload.is_replay else 1)
        messages = list(_compare("not repeatable", expected, _simulate(model, plan, handles)))
        if messages:
            return messages  # Every other comparison would fail for the same reason.
        messages += _check_pairing(model, plan, handles, expected)
        messages += _check_pickling(study_plan, model, plan, handles, expected)
        messages += _check_engines(model, plan, handles, expected)
        messages += _check_events(model, plan, handles, expected, event_totals)
    return messages


def _simulate(
    model: Model,
    plan: RunSettings,
    handles: Sequence[ControllerHandle],
    index: int = 0,
    callbacks: RunCallbacks = NO_CALLBACKS,
) -> _Values:
    """Return the declared and the reported values of `handles` in the replication `index`."""
    results = run_indexed_replication(model, handles, plan, index, callbacks)
    values = {}
    for handle, result in zip(handles, results, strict=True):
        row = flatten_metric_values(result, model.metrics).tolist()
        columns = dict(zip(list_columns(model.metrics), row, strict=True)) | result.reported.values
        values[handle.name] = {format_column(column): columns[column] for column in columns}
    return values


def _is_close(first: float, second: float, tolerance: float) -> bool:
    return math.isclose(first, second, rel_tol=tolerance) or bool(np.isnan([first, second]).all())


def _compare(violation: str, expected: _Values, actual: _Values) -> Iterator[str]:
    """Yield a message with `violation` for each controller whose `actual` is not `expected`."""
    for name, values in actual.items():
        for column in expected[name] | values:
            first = expected[name].get(column)
            second = values.get(column)
            if first is None or second is None or not _is_close(first, second, _RUN_TOLERANCE):
                yield f"{violation}: {column} of {name} was {first}, then {second}"
                break


def _check_pairing(
    model: Model, plan: RunSettings, handles: Sequence[ControllerHandle], expected: _Values
) -> Iterator[str]:
    """Yield a message for each of `handles` whose values depend on the other controllers."""
    for handle in reversed(handles):
        twin = attrs.evolve(handle, name=f"a copy of {handle.name}")
        expected_values = dict.fromkeys([twin.name, handle.name], expected[handle.name])
        yield from _compare("not paired", expected_values, _simulate(model, plan, [twin, handle]))


def _check_pickling(
    study_plan: StudyPlan,
    model: Model,
    plan: RunSettings,
    handles: Sequence[ControllerHandle],
    expected: _Values,
) -> Iterator[str]:
    """Yield a message if `model` and `handles` would give other values on a worker."""
    study_plan.hasher.compute_digest(study_plan.scenario.model_table)
    try:
        packed = pack((model, plan, handles), study_plan.get_user_modules())
    except NotPortableError as error:
        yield f"not picklable: {error.args[0]}"
        return
    yield from _compare("changed by pickling", expected, _simulate(*unpack(packed)))


def _check_engines(
    model: Model, plan: RunSettings, handles: Sequence[ControllerHandle], expected: _Values
) -> Iterator[str]:
    """Yield a message for each compiled one of `handles` that gives other values in Python."""
    python_handles = [
        attrs.evolve(handle, is_compiled=False) for handle in handles if handle.is_compiled
    ]
    if python_handles:
        actual = _simulate(model, plan, python_handles)
        yield from _compare("the engines disagree (compiled, then Python)", expected, actual)


def _check_events(
    model: Model,
    plan: RunSettings,
    handles: Sequence[ControllerHandle],
    expected: _Values,
    event_totals: EventTotals,
) -> Iterator[str]:
    """Yield a message if recording events changes values, or `event_totals` do not give them."""
    batches: dict[str, list[EventColumns]] = {handle.name: [] for handle in handles}
    callbacks = RunCallbacks(on_events=lambda name, columns: batches[name].append(columns))
    actual = _simulate(model, plan, handles, callbacks=callbacks)
    yield from _compare("changed by recording events", expected, actual)
    for name, values in actual.items():
        columns = concatenate_events(batches[name])
        lengths = {key: len(column) for key, column in columns.items()}
        if len(set(lengths.values())) > 1:
            yield f"the event columns of {name} differ in length: {lengths}"
        elif event_totals and not columns:
            yield f"events do not add up: {name} has none"
        elif event_totals:
            yield from _check_event_totals(name, pd.DataFrame(columns), values, event_totals)


def _check_event_totals(
    name: str, events: pd.DataFrame, values: Mapping[str, float], event_totals: EventTotals
) -> Iterator[str]:
    """Yield a message for each of `event_totals` of `events` that is not in `values` of `name`."""
    events.attrs.update(values.items())
    for key, compute_total in event_totals.items():
        metric = key.removesuffix(f".{TOTAL}")
        if metric not in values:
            raise InputError(format_unknown_name("metric", metric, values), key="event_totals")
        total = float(compute_total(events))
        if not _is_close(total, values[metric], _EVENT_TOLERANCE):
            yield (
                f"events do not add up: {metric} of {name} is {values[metric]}, but its events"
                f" give {total}"
            )
