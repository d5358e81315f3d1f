"""`linksim fit` for staffing: from a log of tickets to a scenario that is ready to tune."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, override

import attrs
import numpy as np

from linksim.api.charts import Curve
from linksim.api.handle import ControllerHandle
from linksim.api.model import Model, PathResolver
from linksim.api.run import RunSettings
from linksim.config.schema import structure
from linksim.config.writer import Section
from linksim.errors import InputError, add_error_context
from linksim.numerics.decimals import round_significant
from linksim.runtime.registry import find_controller
from linksim.runtime.replication import run_replication
from linksim.staffing.builder import DEFAULT_SKILL, build_staffing, read_settings
from linksim.staffing.config import LOGGED_PLAN, MAX_CLASSES, StaffingSettings
from linksim.staffing.controller import Controller
from linksim.staffing.shift_config import DEFAULT_SHIFT_STARTS
from linksim.staffing.synthetic import SyntheticWorkload
from linksim.staffing.system import StaffingSystem
from linksim.staffing.timeouts import sample_timeouts
from linksim.staffing.trace_reader import TraceRows, read_rows
from linksim.workload.distribution_config import NO_TIMEOUT
from linksim.workload.fitting.arrivals import ARRIVAL_KEY_COMMENTS, fit_arrivals
from linksim.workload.fitting.columns import detect_log_columns
from linksim.workload.fitting.distributions import estimate_kaplan_meier, fit_distribution
from linksim.workload.fitting.pipeline import FittedScenario, Fitter, ModelTable
from linksim.workload.fitting.sample import RequestLog, RequestSample, create_request_log
from linksim.workload.fitting.validation import (
    VALIDATION_STREAMS,
    SampleComparison,
    Validation,
    pair_statistics,
)

_SIMULATED_TICKET_COUNT = 200_000
_NAMED_COLUMNS = ("class", "customer", "priority", "skill")
_OUTCOME_COLUMNS = ("abandoned", "wait", "agent")
# The user's keys of a class or skill that the fit replaces.
_FITTED_KEYS = ("share", "mean_work", "work", "skills")
_TIMEOUT_KEYS = ("mean_timeout", "timeout")
# The keys of the fitted scenario that a replay of the log needs too.
_SYSTEM_KEYS = ("time_unit", "sla_on", "within", "target", "skills", "shifts")
_PLACEHOLDER_DESCRIPTIONS = {
    "within": "the SLAs",
    "shifts": "the shifts",
    "skills": "the wages, and the skills' order",
}
_KEY_COMMENTS = ARRIVAL_KEY_COMMENTS | {
    "timeout": "The wait after which a ticket abandons. Served tickets count as censored."
}
_LATE_FRACTION = "fraction late under the log's Erlang {} plan"
_ABANDONMENT = "abandonment under the log's Erlang A plan"
_CONTROLLERS_COMMENT = (
    "`linksim run` tries the Erlang plan, and `linksim tune` finds a cheaper one."
)


class _TicketLog(NamedTuple):
    """All `rows` of a log, and the measured ones as a `log` whose holding times are work times."""

    rows: TraceRows
    log: RequestLog


@attrs.frozen
class StaffingFitter(Fitter[_TicketLog]):
    """Fits a staffing scenario to a log of tickets. `read_model` is the model's `read`."""

    model_name = "staffing"
    replay_title = "Replays the log"
    section_keys = ("skills", "shifts", "trace")

    read_model: Callable[[ModelTable, PathResolver], Model]

    @override
    def detect_columns(self, trace_keys: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
        detect = functools.partial(
            detect_log_columns, trace_keys, self.resolve_path, has_departures=False
        )
        keys, notes = detect(_NAMED_COLUMNS + _OUTCOME_COLUMNS)
        # A column named "wait" or "agent" is used only if the log also marks abandonments.
        if {"abandoned", "wait"} <= {*keys, *trace_keys} and "staff" not in trace_keys:
            return keys, notes
        return detect(_NAMED_COLUMNS)

    @override
    def read_trace(self, table: ModelTable) -> _TicketLog:
        settings = read_settings(table, self.resolve_path)
        assert settings.trace is not None
        with add_error_context("trace"):
            rows = read_rows(settings, settings.trace, self.resolve_path)
            # A scenario with shifts was written for its default time_unit.
            if rows.keys_without_unit and not {"time_unit", "shifts"} & table.keys():
                key = rows.keys_without_unit[0]
                raise InputError(
                    f"is missing; {rows.file_name} does not state the unit of its {key} column;"
                    ' set this key, or --time-unit for all times, such as "s" or "min"',
                    key=f"{key}_unit",
                )
            log = create_request_log(
                rows.file_name,
                rows.clock,
                settings.trace,
                rows.class_names,
                MAX_CLASSES,
                class_index=rows.class_index,
                holding=rows.work,
            )
        return _TicketLog(rows, log)

    @override
    def fit_scenario(self, table: ModelTable, trace: _TicketLog) -> FittedScenario:
        rows, log = trace
        user_keys = {key: value for key, value in table.items() if key != "trace"}
        system_keys = _create_placeholders(trace) | user_keys
        notes = [*rows.notes, *log.get_recording_notes()]
        placeholders = [text for key, text in _PLACEHOLDER_DESCRIPTIONS.items() if key not in table]
        if placeholders:
            notes.append(
                f"a log lacks these, so edit their placeholders: {'; '.join(placeholders)}"
            )
        sections = {"controllers": Section({"edf": Section(comment=_CONTROLLERS_COMMENT)})}
        return FittedScenario(
            title=f"Fitted to {len(log.sample):,} tickets of {log.file_name}",
            time_unit=log.unit,
            notes=notes,
            table=_fit_table(trace, system_keys),
            key_comments=_KEY_COMMENTS,
            sections=sections,
            replay_table=system_keys | {"trace": table["trace"]},
            replay_sections=sections,
        )

    @override
    def validate_scenario(
        self, table: ModelTable, trace: _TicketLog, fitted_table: ModelTable
    ) -> Validation:
        fitted_table = {**fitted_table, "load": 1}
        replay_table = {**{key: fitted_table[key] for key in _SYSTEM_KEYS}, **table, "load": 1}
        comparison = SampleComparison(trace.log, self._simulate_tickets(fitted_table))
        system, _ = build_staffing(structure(replay_table, StaffingSettings), self.resolve_path)
        plan_key = {"plan": _format_erlang_plan(system)}
        replay_model = self.read_model(replay_table | plan_key, self.resolve_path)
        fitted_model = self.read_model(fitted_table | plan_key, self.resolve_path)
        service_statistics = pair_statistics(
            _simulate_service(replay_model, None),
            _simulate_service(fitted_model, _SIMULATED_TICKET_COUNT),
        )
        return Validation(
            statistics=[
                *comparison.compare_peak_rates(),
                *comparison.compare_totals(_compute_statistics),
                *comparison.compare_classes(_compute_statistics),
                *service_statistics,
            ],
            curves=[
                *comparison.create_rate_curves(),
                *comparison.create_holding_curves("Work times", "work"),
                *_create_timeout_curves(trace.rows, fitted_model),
            ],
            probabilities=[statistic.metric for statistic in service_statistics],
            row_count=len(trace.log.sample),
        )

    def _simulate_tickets(self, table: ModelTable) -> RequestSample:
        """Return a large sample of the tickets of the fitted `table`."""
        _, workload = build_staffing(structure(table, StaffingSettings), self.resolve_path)
        assert isinstance(workload, SyntheticWorkload)
        plan = workload.resolve_plan(RunSettings(requests=_SIMULATED_TICKET_COUNT, warmup=0))
        _, end = workload.get_measured_range(plan)
        tickets = workload.generate_tickets(VALIDATION_STREAMS, end)
        return RequestSample.from_simulation(
            end, arrival=tickets.arrival, class_index=tickets.class_index, holding=tickets.work
        )


def _format_erlang_plan(system: StaffingSystem) -> dict[str, dict[str, int]]:
    """Return the Erlang plan of `system` as a `plan` setting, by shift and skill."""
    return {
        shift: dict(zip(system.skill_names, counts, strict=True))
        for shift, counts in zip(system.shift_names, system.erlang_plan.tolist(), strict=True)
    }


def _create_placeholders(trace: _TicketLog) -> dict[str, Any]:
    """Return default values for the keys that the log `trace` cannot determine."""
    work_percentile_90 = float(np.quantile(trace.log.sample.holding, 0.9))
    sla = {
        "sla_on": "resolution",
        "within": round_significant(4 * work_percentile_90, 1),
        "target": 0.9,
    }
    if _get_fitted_timeouts(trace.rows):
        sla = {"sla_on": "wait", "within": "20 s", "target": 0.8}
    return {
        "time_unit": "min",
        **sla,
        "skills": {name: {"wage": 1} for name in trace.rows.skill_names or (DEFAULT_SKILL,)},
        "shifts": {
            name: {"start": start, "hours": 8} for name, start in DEFAULT_SHIFT_STARTS.items()
        },
    }


def _get_fitted_timeouts(rows: TraceRows) -> dict[str, Any]:
    """Return the fitted `timeout` of each class of `rows`, or none if no ticket abandoned."""
    settings = rows.outcomes.timeout_settings if rows.outcomes else ()
    if all(setting == NO_TIMEOUT for setting in settings):
        return {}
    return dict(zip(rows.class_names, settings, strict=True))


def _fit_table(trace: _TicketLog, system_keys: ModelTable) -> dict[str, Any]:
    """Return the fitted table for `trace`: `system_keys`, with random demand and its timeouts."""
    table = {**system_keys, **_fit_demand(trace, system_keys)}
    if table.get("plan") == LOGGED_PLAN:
        del table["plan"]
    if timeouts := _get_fitted_timeouts(trace.rows):
        for keys in (table, *table["classes"].values()):
            for key in _TIMEOUT_KEYS:
                keys.pop(key, None)
        for name, keys in table["classes"].items():
            keys["timeout"] = timeouts[name]
    return table


def _fit_demand(trace: _TicketLog, system_keys: ModelTable) -> dict[str, Any]:
    """Return the arrival keys, classes and skills for `trace`, merged with `system_keys`' ones.

    Work times are fitted by skill if the log has several, and otherwise by class.
    """
    rows, log = trace
    work = log.sample.holding
    skill_index = rows.skill[rows.clock.get_measured_range().rows]
    has_several_skills = len(rows.skill_names) > 1
    skills = dict(system_keys["skills"])
    if has_several_skills:
        for index, name in enumerate(rows.skill_names):
            skill_work = work[skill_index == index]
            distribution = fit_distribution(skill_work if len(skill_work) else work)
            skills[name] = _drop_fitted_keys(skills[name]) | {"work": distribution}

    arrivals = fit_arrivals(log)
    classes = {}
    for index, name in enumerate(log.class_names):
        is_in_class = log.sample.class_index == index
        keys = _drop_fitted_keys(system_keys.get("classes", {}).get(name, {}))
        keys |= arrivals.by_class[index]
        if name in rows.priorities:
            keys.setdefault("priority", rows.priorities[name])
        if has_several_skills:
            counts = np.bincount(skill_index[is_in_class], minlength=len(rows.skill_names))
            fractions = map(round_significant, counts / counts.sum())
            keys["skills"] = dict(zip(rows.skill_names, fractions, strict=True))
        else:
            keys["work"] = fit_distribution(work[is_in_class])
        classes[name] = keys
    return arrivals.shared | {"skills": skills, "classes": classes}


def _drop_fitted_keys(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Return the user's `keys` of a class or skill, without those that the fit replaces."""
    return {key: value for key, value in keys.items() if key not in _FITTED_KEYS}


def _compute_statistics(sample: RequestSample) -> dict[str, float]:
    """Return the statistics of the tickets in `sample`, by name."""
    work = sample.holding
    duration = sample.recording.duration
    median, percentile_90 = np.quantile(work, [0.5, 0.9])
    return {
        "arrival rate": len(work) / duration,
        "mean work": work.mean(),
        "median work": median,
        "90th percentile of work": percentile_90,
        "workers kept busy": work.sum() / duration,
    }


def _simulate_service(model: Model, ticket_count: int | None) -> dict[str, float]:
    """Return the late and abandoning fractions of `ticket_count` tickets, or a log, in `model`."""
    controller = find_controller(model.baseline, Controller, Path)()
    handle = ControllerHandle(model.baseline, controller, is_compiled=True)
    plan = model.workload.resolve_plan(RunSettings(requests=ticket_count, resamples=0))
    [values] = run_replication(model, [handle], plan, VALIDATION_STREAMS)
    late_fraction = 1 - float(values["attainment"][0])
    if not model.system.has_timeouts:
        return {_LATE_FRACTION.format("C"): late_fraction}
    return {_LATE_FRACTION.format("A"): late_fraction, _ABANDONMENT: values["abandonment"][0]}


def _create_timeout_curves(rows: TraceRows, model: Model) -> list[Curve]:
    """Return the Kaplan-Meier CDF of the timeouts in `rows`, and the CDF in the fitted `model`."""
    outcomes = rows.outcomes
    if outcomes is None or not _get_fitted_timeouts(rows):
        return []
    assert outcomes.waits is not None
    assert outcomes.is_abandoned is not None
    assert isinstance(model.workload, SyntheticWorkload)
    support, masses = estimate_kaplan_meier(outcomes.waits, ~outcomes.is_abandoned)
    times = np.linspace(0, np.quantile(outcomes.waits[outcomes.is_abandoned], 0.99), 100)
    # The estimate mixes the classes as the tickets that waited do.
    has_waited = (outcomes.waits > 0) | outcomes.is_abandoned
    timeouts = dict(zip(model.system.class_names, model.workload.timeouts, strict=True))
    classes = np.resize(rows.class_index[has_waited], _SIMULATED_TICKET_COUNT)
    samples = sample_timeouts(
        list(map(timeouts.get, rows.class_names)), classes, VALIDATION_STREAMS
    )
    probabilities = {
        "log": np.append(0, masses.cumsum())[support.searchsorted(times, "right")],
        "model": np.sort(samples).searchsorted(times, "right") / len(classes),
    }
    return [
        Curve("Timeouts", "wait", "cumulative probability", name, times.tolist(), values.tolist())
        for name, values in probabilities.items()
    ]
