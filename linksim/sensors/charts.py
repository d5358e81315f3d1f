"""Runs whose results are drawn or inspected: the map of duty cycles, and the series of costs."""

import math
from typing import Any

import attrs

from linksim.api.charts import CellMap, Charts
from linksim.api.handle import ControllerHandle
from linksim.api.model import BatchModel
from linksim.api.run import RunSettings
from linksim.numerics.streams import RandomStreams
from linksim.runtime.replication import record_batch_model, start_copies
from linksim.utils.arrays import Floats

_MAX_CHART_STEPS = 200_000
_DUTY_CYCLE_DECIMALS = 4


def create_duty_cycle_map(
    model: BatchModel[Any, Any], handle: ControllerHandle, plan: RunSettings, streams: RandomStreams
) -> Charts:
    """Return a map of the duty cycles in a run of `model` by `plan`, with `handle` on `streams`."""
    if not model.workload.is_replay:
        # One run as long as all replications together has the same sampling error as the results.
        step_count = (plan.requests or 0) * plan.replications
        plan = attrs.evolve(plan, requests=min(step_count, _MAX_CHART_STEPS))
    [record] = record_batch_model(model, start_copies([handle], streams), plan, streams)
    duty_cycles = model.compute_metrics(record.compute_measured_totals(), plan)["duty_cycle"]
    rows = duty_cycles.round(_DUTY_CYCLE_DECIMALS).reshape(model.system.shape).tolist()
    return Charts(cell_maps=[CellMap("Duty cycles", "duty_cycle", handle.name, rows)])


def simulate_cost_series(
    model: BatchModel[Any, Any],
    handle: ControllerHandle,
    plan: RunSettings,
    streams: RandomStreams,
    interval_count: int,
) -> tuple[float, Floats]:
    """Return the length of a run of `model`, and a row with its cost in `interval_count` intervals.

    The controller in `handle` runs on `streams`, for at least the length of `plan`.
    """
    # The cost oscillates within a cycle of the longest sleep, so an interval has complete cycles.
    cycle_length = model.system.longest_sleep + 1
    cycle_count = math.ceil(model.workload.count_steps(plan) / (interval_count * cycle_length))
    step_count = cycle_count * cycle_length * interval_count
    plan = plan.with_request_count(step_count)
    sessions = start_copies([handle], streams)
    [record] = record_batch_model(model, sessions, plan, streams, interval_count=interval_count)
    return step_count, model.compute_metrics(record.compute_interval_totals(), plan)["cost"].T
