"""`linksim fit` for the network: its resources, controllers and `[tune]` table."""

import functools
import math
import os
from collections.abc import Mapping
from typing import Any, override

import attrs
import numpy as np

from linksim.api.fit import FitOutput
from linksim.api.model import PathResolver
from linksim.config.schema import structure
from linksim.config.writer import Section
from linksim.errors import InputError, add_error_context
from linksim.network.config import RESOURCE_KEYS, TIMEOUT_KEYS, NetworkSettings
from linksim.network.fitting.columns import detect_network_columns
from linksim.network.fitting.demand import NetworkFitInput, create_network_fit_input
from linksim.network.fitting.validation import validate_network
from linksim.network.placement.nodes import MAX_NODES
from linksim.network.trace.builder import read_trace_input
from linksim.network.trace_config import NetworkTraceSettings
from linksim.numerics.decimals import round_significant
from linksim.utils.arrays import Floats
from linksim.utils.frames import FrameSnapshot, snapshot_frame
from linksim.workload.fitting.columns import detect_log_columns
from linksim.workload.fitting.pipeline import FittedScenario, Fitter, ModelTable
from linksim.workload.fitting.requests import (
    CENSORED_DEMAND_NOTE,
    MAX_CAPACITY_RATIO,
    REQUEST_KEY_COMMENTS,
    RequestFitter,
    compute_peak_usage,
    create_sizing_section,
    create_tune_section,
)
from linksim.workload.fitting.validation import Validation

_COPIED_KEYS = (*RESOURCE_KEYS, "spectrum", "demands", "period", "queue", *TIMEOUT_KEYS)
_COPIED_CLASS_KEYS = ("routes", "source", "target", "demands", *TIMEOUT_KEYS)
_KEY_COMMENTS = REQUEST_KEY_COMMENTS | {"demands": "Source, target and number of requests."}
_DEFAULT_PERIOD = "1 d"
# The default period is refused if rounding to it multiplies the time in use by more than this.
_MAX_ROUNDING_FACTOR = 2
_EXACT_DIGITS = 12


def fit_network(table: ModelTable, resolve_path: PathResolver) -> FitOutput:
    """Fit random demand to the trace of the `[network]` `table`. `resolve_path` finds files."""
    return _NetworkFitter(resolve_path, table).fit(table)


@attrs.frozen
class _NetworkFitter(Fitter[NetworkFitInput]):
    """Fits a network scenario to the log of the user's `table`."""

    model_name = "network"
    replay_title = RequestFitter.replay_title
    section_keys = ("trace", "resources", "topology", "nodes", "spectrum")

    table: ModelTable

    @override
    def detect_columns(self, trace_keys: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
        keys, notes = detect_log_columns(
            trace_keys,
            self.resolve_path,
            ("size", "reward", "class"),
            has_departures=True,
            detect_model_keys=functools.partial(
                detect_network_columns, table=self.table, trace_keys=trace_keys
            ),
        )
        is_booked = "period" in self.table or (keys.keys() | trace_keys) & {"booking", "lead_time"}
        if "impute_missing_ends" not in trace_keys and not is_booked:
            keys["impute_missing_ends"] = True
        return keys, notes

    @override
    def read_trace(self, table: ModelTable) -> NetworkFitInput:
        with add_error_context("trace"):
            trace_settings = structure(table["trace"], NetworkTraceSettings)
        defaults: dict[str, Any] = {}
        if not table.keys() & RESOURCE_KEYS:
            # These stand in for the resources that `_create_defaults` derives from the log.
            defaults["capacity"] = 1
            if isinstance(trace_settings.size, Mapping):
                defaults = {"nodes": {"capacity": dict.fromkeys(trace_settings.size, 1)}}
        has_default_period = trace_settings.has_bookings and "period" not in table
        if has_default_period:
            defaults["period"] = _DEFAULT_PERIOD
        try:
            source = read_trace_input(
                structure(defaults | dict(table), NetworkSettings), self.resolve_path
            )
        except InputError as error:
            if has_default_period and error.key == "period":
                raise _create_period_error() from None
            raise
        fit_input = create_network_fit_input(source)
        if has_default_period:
            assert fit_input.bookings is not None
            assert source.period is not None
            clock = source.trace.clock
            periods = fit_input.requests.log.sample.holding / fit_input.bookings.period
            holding_periods = (clock.departure - clock.arrival) / source.period
            if periods.mean() > _MAX_ROUNDING_FACTOR * holding_periods.mean():
                raise _create_period_error()
        return fit_input

    @override
    def fit_scenario(self, table: ModelTable, trace: NetworkFitInput) -> FittedScenario:
        requests = trace.requests
        table = self._resolve_files(table)
        defaults = _create_defaults(table, trace)
        demand = trace.fit_demand(table)
        for name, keys in demand["classes"].items():
            declared_keys = _select_keys(table.get("classes", {}).get(name, {}), _COPIED_CLASS_KEYS)
            if "timeout" in keys:
                declared_keys = {
                    key: value for key, value in declared_keys.items() if key not in TIMEOUT_KEYS
                }
            keys |= declared_keys
        if trace.timeouts is not None and not table.keys() & TIMEOUT_KEYS:
            demand = {"timeout": "inf"} | demand
        fitted_table = defaults | _select_keys(table, _COPIED_KEYS) | demand

        notes = [*requests.notes, CENSORED_DEMAND_NOTE.format(self.model_name)]
        key_comments = _KEY_COMMENTS if trace.pairs is not None else dict(REQUEST_KEY_COMMENTS)
        if "capacity" in defaults:
            key_comments = key_comments | {"capacity": "The peak usage in the log."}
        if "nodes" in defaults:
            notes.append(
                "the nodes just hold the log's largest sizes and its peak usage; replace"
                " network.nodes by the real ones"
            )
        if "period" in defaults:
            notes.append(
                f'the calendar\'s step is assumed to be network.period = "{_DEFAULT_PERIOD}"'
            )
        controllers = _create_controllers_section(fitted_table)
        return FittedScenario(
            title=requests.title,
            time_unit=fitted_table.get("time_unit"),
            notes=notes,
            table=fitted_table,
            key_comments=key_comments,
            class_comments=requests.class_comments,
            sections={"controllers": controllers, **_create_tune_sections(fitted_table, trace)},
            replay_table=defaults | requests.create_replay_table(table),
            replay_sections={"controllers": controllers},
        )

    @override
    def validate_scenario(
        self, table: ModelTable, trace: NetworkFitInput, fitted_table: ModelTable
    ) -> Validation:
        table = _create_defaults(table, trace) | dict(table)
        return validate_network(table, trace, fitted_table, self.resolve_path)

    def _resolve_files(self, table: ModelTable) -> dict[str, Any]:
        """Return `table` with absolute paths outside `trace`, as it may be written anywhere."""
        resolved = dict(table)
        for key, value in table.items():
            is_file = key == "file" or (key == "demands" and value != "uniform")
            with add_error_context(key):
                if isinstance(snapshot_frame(value), FrameSnapshot):
                    raise InputError("cannot be written to a scenario; save the table as a file")
                if isinstance(value, Mapping) and key != "trace":
                    resolved[key] = self._resolve_files(value)
                elif is_file and isinstance(value, str | os.PathLike):
                    resolved[key] = self.resolve_path(os.fspath(value)).resolve().as_posix()
        return resolved


def _create_period_error() -> InputError:
    message = 'is required for these bookings; give the step of the calendar, such as "15 min"'
    return InputError(message, key="period")


def _select_keys(table: ModelTable, keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: table[key] for key in keys if key in table}


def _compute_peak_usage(source: NetworkFitInput, sizes: Floats) -> float:
    """Return the largest sum of `sizes` in use at one time in `source`, without cancelled rows."""
    if source.bookings:
        sizes = sizes * ~source.bookings.is_cancelled
    return compute_peak_usage(attrs.evolve(source.requests.log.sample, size=sizes))


def _create_defaults(table: ModelTable, source: NetworkFitInput) -> dict[str, Any]:
    """Return the period and the resources for `source`, where the user's `table` has none."""
    defaults: dict[str, Any] = {}
    if source.bookings and "period" not in table:
        defaults["period"] = _DEFAULT_PERIOD
    if table.keys() & RESOURCE_KEYS:
        return defaults
    sizes = source.requests.log.sample.size[:, None] if source.sizes is None else source.sizes
    peaks = np.array([_compute_peak_usage(source, column) for column in sizes.T])
    if not source.dimension_names:
        return {"capacity": round_significant(peaks[0], _EXACT_DIGITS) or 1} | defaults
    capacities = np.where(sizes.any(axis=0), sizes.max(axis=0), 1)
    capacity = {
        name: round_significant(value, _EXACT_DIGITS)
        for name, value in zip(source.dimension_names, capacities, strict=True)
    }
    count = max(1, math.ceil((peaks / capacities).max()))
    return {"nodes": {"count": count, "capacity": capacity}} | defaults


def _create_controllers_section(fitted_table: ModelTable) -> Section:
    """Return the controllers to compare on `fitted_table`."""
    controllers = {"first-fit": Section()}
    if "nodes" in fitted_table:
        return Section(controllers | {"best-fit": Section(), "least-loaded": Section()})
    if "capacity" not in fitted_table:
        controllers["least-loaded"] = Section()
    tables = [fitted_table, *fitted_table["classes"].values()]
    has_queue = any(table.keys() & TIMEOUT_KEYS for table in tables)
    if not has_queue and "spectrum" not in fitted_table:
        controllers["approx-dp"] = Section(
            comment="Compares each request's reward with the estimated cost of its resources."
        )
    return Section(controllers)


def _create_tune_sections(fitted_table: ModelTable, source: NetworkFitInput) -> dict[str, Section]:
    """Return a `[tune]` table that sizes `fitted_table` for `source`, if one number does that."""
    tables = [fitted_table, *fitted_table["classes"].values()]
    if any(table.keys() & TIMEOUT_KEYS for table in tables):
        return {}
    if "capacity" in fitted_table:
        peak_usage = _compute_peak_usage(source, source.requests.log.sample.size)
        return {"tune": create_tune_section("network", fitted_table, peak_usage)}
    nodes = fitted_table.get("nodes", {})
    if "file" in nodes or not isinstance(nodes.get("count"), int):
        return {}
    max_count = min(MAX_CAPACITY_RATIO * nodes["count"], MAX_NODES)
    return {"tune": create_sizing_section("network.nodes.count", [1, max_count])}
