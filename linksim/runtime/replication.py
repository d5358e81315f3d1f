"""The runner: one replication of any model, from prepared controllers to metric values."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from linksim.api.capabilities import AuxiliaryRun, HasAuxiliaryRuns
from linksim.api.controller import defines_hook
from linksim.api.handle import ControllerHandle, ControllerSession
from linksim.api.metrics import MetricValues
from linksim.api.model import BatchModel, Model, SimpleModel
from linksim.api.reported import ReplicationValues, ReportedValues
from linksim.api.run import NO_CALLBACKS, RunCallbacks, RunSettings
from linksim.errors import PluginError, attribute_errors_to
from linksim.numerics.bootstrap import draw_bootstrap_weights
from linksim.numerics.streams import RandomStreams
from linksim.runtime.fallback import rerun_in_python_on_error
from linksim.runtime.recording import RunRecord, record_run

type Handles = Sequence[ControllerHandle]


def run_replication(
    model: Model,
    handles: Handles,
    plan: RunSettings,
    streams: RandomStreams,
    callbacks: RunCallbacks = NO_CALLBACKS,
) -> list[ReplicationValues]:
    """Simulate new copies of several controllers on the same demand.

    Parameters
    ----------
    model
        A `SimpleModel` or a `BatchModel`.
    handles
        The prepared controllers.
    plan
        The run's length and warm-up.
    streams
        The replication's random streams.
    callbacks
        Receives the progress and the events.

    Returns
    -------
    list of dict
        The metric values of each controller. In a resampled replay each array has a first row for
        the replay itself, and then a row for each resample. The attribute `reported` has the
        values of the metrics that the model does not declare.
    """
    for handle in handles[1:]:
        handle.share_kernels(handles[0])

    def simulate(handles: Handles, callbacks: RunCallbacks) -> list[ReplicationValues]:
        if isinstance(model, BatchModel):
            return _run_batch_model(model, handles, plan, streams, callbacks)
        assert isinstance(model, SimpleModel)
        return _run_simple_model(model, handles, plan, streams, callbacks)

    results = rerun_in_python_on_error(simulate, handles, callbacks)
    for values in results:
        _check_metric_values(model, values)
    return results


def record_batch_model(
    model: BatchModel[Any, Any],
    sessions: Sequence[ControllerSession],
    plan: RunSettings,
    streams: RandomStreams,
    callbacks: RunCallbacks = NO_CALLBACKS,
    interval_count: int = 1,
) -> list[RunRecord]:
    """Return the records of one run of `model` by `plan` on `streams`, one for each of `sessions`.

    `callbacks` observe the run. With `interval_count` above 1, the records hold a time series.
    """
    batches = model.workload.iter_batches(plan, streams, interval_count)
    return record_run(
        batches, sessions, lambda session: model.create_simulation(session, plan), callbacks
    )


def start_copies(
    handles: Handles, streams: RandomStreams, stream_name: str = "controller"
) -> list[ControllerSession]:
    """Return a session for each of `handles`, all on the stream `stream_name` of `streams`."""
    return [handle.start_copy(streams.generator(stream_name)) for handle in handles]


def _run_simple_model(
    model: SimpleModel[Any],
    handles: Handles,
    plan: RunSettings,
    streams: RandomStreams,
    callbacks: RunCallbacks,
) -> list[ReplicationValues]:
    results = []
    for session in start_copies(handles, streams):
        with attribute_errors_to(session.handle.name):
            result = model.simulate(session.controller, plan, streams)
            values = _convert_result(model, result, streams)
        _add_controller_metrics(model, values, session, streams)
        results.append(values)
        callbacks.on_progress(len(results) / len(handles))
    return results


def _convert_result(model: Model, result: Any, streams: RandomStreams) -> ReplicationValues:
    """Return the values in `result`, which `model.simulate` returned for `streams`."""
    if model.metrics:
        return ReplicationValues({name: np.array(result[name], float, ndmin=1) for name in result})
    if not isinstance(result, ReportedValues):
        origin = f"{type(model).__name__}.simulate {_describe_replication(streams)}"
        result = ReportedValues.parse(result, origin)
    if not result.values:
        raise PluginError(f"{result.origin} returned no numbers")
    values = ReplicationValues()
    values.reported = result
    return values


def _add_controller_metrics(
    model: Model, values: ReplicationValues, session: ControllerSession, streams: RandomStreams
) -> None:
    """Add to `values`, from `model`, the metrics of the controller in `session` on `streams`."""
    if not defines_hook(session.controller, "get_metrics"):
        return
    name = session.handle.name
    with attribute_errors_to(name):
        origin = f"get_metrics of {name} {_describe_replication(streams)}"
        reported = ReportedValues.parse(session.controller.get_metrics(), origin)
        model_names = {metric.name for metric in model.metrics}
        model_names |= {metric for metric, _ in values.reported.values}
        for metric, _ in reported.values:
            if metric in model_names:
                raise PluginError(
                    f"get_metrics of {name} returned {metric!r}, which is a metric of the model;"
                    " choose another name"
                )
    values.reported = values.reported.merge(reported)


def _describe_replication(streams: RandomStreams) -> str:
    index = streams.path[-1] if streams.path else 0
    return f"in replication {index} of seed {streams.seed}"


def _run_batch_model(
    model: BatchModel[Any, Any],
    handles: Handles,
    plan: RunSettings,
    streams: RandomStreams,
    callbacks: RunCallbacks,
) -> list[ReplicationValues]:
    auxiliary_runs: Sequence[AuxiliaryRun[Any]] = ()
    if isinstance(model, HasAuxiliaryRuns):
        auxiliary_runs = model.get_auxiliary_runs(plan, streams)
    run_count = 1 + len(auxiliary_runs)

    sessions = start_copies(handles, streams)
    records = record_batch_model(
        model, sessions, plan, streams, callbacks.for_subtask(0, run_count)
    )
    results = [
        ReplicationValues(_compute_metrics(model, record, plan, streams)) for record in records
    ]
    for result, session in zip(results, sessions, strict=True):
        _add_controller_metrics(model, result, session, streams)
    if not isinstance(model, HasAuxiliaryRuns):
        return results

    auxiliary_results: list[dict[str, list[MetricValues]]] = [defaultdict(list) for _ in handles]
    progress_callbacks = attrs.evolve(callbacks, on_events=None)
    for index, run in enumerate(auxiliary_runs, 1):
        sessions = start_copies(handles, streams, run.controller_stream)
        run_callbacks = progress_callbacks.for_subtask(index, run_count)
        records = record_run(run.batches, sessions, run.create_simulation, run_callbacks)
        for record, values_by_run in zip(records, auxiliary_results, strict=True):
            values = run.compute_metrics(record.compute_measured_totals())
            values_by_run[run.name].append(values | record.final_values)
    for result, values_by_run in zip(results, auxiliary_results, strict=True):
        result.update(model.merge_auxiliary_metrics(dict(result), values_by_run, plan))
    return results


def _compute_metrics(
    model: BatchModel[Any, Any], record: RunRecord, plan: RunSettings, streams: RandomStreams
) -> MetricValues:
    """Return the metrics of `record`, with a row for each resample if it has several blocks."""
    values = model.compute_metrics(record.compute_measured_totals(), plan) | record.final_values
    block_count = len(record.checkpoints) - 1
    if block_count == 1:
        return values

    # The weights depend on the streams alone, so all controllers get the same resamples.
    block_totals = model.select_block_totals(record.compute_interval_totals())
    weights = draw_bootstrap_weights(block_totals["duration"], plan.resamples, streams)
    totals = {name: np.tensordot(weights, blocks, 1) for name, blocks in block_totals.items()}
    resamples = model.compute_metrics(totals, plan)
    stacked_values = {}
    for name, value in values.items():
        rows = np.full((1 + plan.resamples, len(value)), np.nan)
        rows[0] = value
        rows[1:] = resamples.get(name, np.nan)
        stacked_values[name] = rows
    return stacked_values


def _check_metric_values(model: Model, values: MetricValues) -> None:
    """Raise `PluginError` unless `values` has a value for each metric and group of `model`."""
    for metric in model.metrics:
        value = values.get(metric.name)
        if value is None or value.shape[-1] != len(metric.groups):
            raise PluginError(
                f"{type(model).__name__} must return {len(metric.groups)} value(s) for the metric"
                f" {metric.name!r}, one for each group, got {value!r:.60}"
            )
