"""Builds the system and its workload from the `[staffing]` table."""

import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from linksim.api.model import PathResolver
from linksim.config.schema import structure
from linksim.config.units import read_positive_duration
from linksim.errors import InputError, add_error_context, format_unknown_name
from linksim.staffing.config import (
    MAX_CLASSES,
    ClassSettings,
    SkillSettings,
    StaffingSettings,
)
from linksim.staffing.shift_config import read_shifts
from linksim.staffing.shifts import ShiftSchedule
from linksim.staffing.synthetic import SyntheticWorkload
from linksim.staffing.system import StaffingSystem
from linksim.staffing.system_builder import build_system
from linksim.staffing.timeouts import read_class_timeout
from linksim.staffing.workload import StaffingWorkload
from linksim.utils.arrays import Floats
from linksim.workload.arrival_config import RANDOM_ARRIVAL_KEYS, ArrivalSettings, read_arrivals
from linksim.workload.distribution_config import read_distribution
from linksim.workload.distributions import Distribution

# These import pandas, which is slow.
lazy from linksim.staffing.forecast import build_forecast_profile
lazy from linksim.staffing.trace_builder import build_trace_workload
lazy from linksim.staffing.trace_reader import TraceRows, read_rows

DEFAULT_SKILL = "agent"
_DEFAULT_WORK_DISTRIBUTION = {"law": "lognormal", "cv": 1.0}
# A distribution's table determines its mean if it has one of these keys.
_MEAN_KEYS = frozenset({"mean", "low", "values", "file"})
# Fractions rounded to two digits, such as three of 0.33, are accepted.
_FRACTION_SUM_TOLERANCE = 0.011


def read_settings(table: Mapping[str, Any], resolve_path: PathResolver) -> StaffingSettings:
    """Return the `[staffing]` `table` as settings. `resolve_path` finds its log, if any.

    Call logs are usually in seconds, so the default `time_unit` does not apply to the work times
    of a log that has dates, and waits or abandonments.
    """
    settings = structure(table, StaffingSettings)
    trace = settings.trace
    if trace is None or "time_unit" in table or not (trace.wait or trace.abandoned):
        return settings
    with add_error_context("trace"):
        rows = read_rows(settings, trace, resolve_path)
        if "holding" in rows.keys_without_unit and rows.clock.wall_clock.epoch is not None:
            raise InputError(
                f"is missing; the work times {trace.holding!r} of {rows.file_name}"
                ' could be in "s" or in "min"',
                key="holding_unit",
            )
    return settings


def build_staffing(
    settings: StaffingSettings, resolve_path: PathResolver
) -> tuple[StaffingSystem, StaffingWorkload]:
    """Return the system and the workload of `settings`, finding files with `resolve_path`."""
    rows = None
    trace = settings.trace or settings.forecast
    if trace is not None:
        table_key = "trace" if settings.trace else "forecast"
        with add_error_context(table_key):
            rows = read_rows(settings, trace, resolve_path)
        settings = _add_classes_from_rows(settings, rows, table_key)
    settings = attrs.evolve(settings, skills=settings.skills or {DEFAULT_SKILL: SkillSettings()})

    workload: StaffingWorkload
    if rows is None:
        workload = _build_synthetic_workload(settings, resolve_path)
    elif settings.trace:
        common_fields = _read_common_fields(settings, resolve_path)
        workload = build_trace_workload(settings, rows, common_fields, resolve_path)
    else:
        workload = _build_forecast_workload(settings, rows, resolve_path)
    return build_system(settings, workload, rows), workload


def _add_classes_from_rows(
    settings: StaffingSettings, rows: TraceRows, table_key: str
) -> StaffingSettings:
    """Return `settings` with every class in `rows`, which the table at `table_key` names."""
    for name, table in settings.classes.items():
        for key in ("arrival_rate", *RANDOM_ARRIVAL_KEYS):
            if getattr(table, key) is not None:
                raise InputError(
                    f"is for random demand, but the tickets come from [staffing.{table_key}]",
                    key=f"classes.{name}.{key}",
                )
    if len(rows.class_names) > MAX_CLASSES:
        raise InputError(
            f"has {len(rows.class_names):,} classes; the limit is {MAX_CLASSES}", key=table_key
        )
    if len(rows.skill_names) > 1 and not settings.skills:
        raise InputError("is missing; list the log's skills from low to high", key="skills")
    classes = {name: settings.classes.get(name, ClassSettings()) for name in rows.class_names}
    return attrs.evolve(settings, classes=classes)


def _read_common_fields(settings: StaffingSettings, resolve_path: PathResolver) -> dict[str, Any]:
    """Return the arguments that every `StaffingWorkload` takes from `settings`."""
    shifts = read_shifts(settings.shifts, settings.time_unit)
    return {
        "time_unit": settings.time_unit,
        "minute": read_positive_duration("min", settings.time_unit),
        "sla_times": np.array([_read_sla_time(settings, name) for name in settings.classes], float),
        "shifts": ShiftSchedule(shifts, settings.shrinkage, settings.overtime),
        "timeouts": [read_class_timeout(settings, name, resolve_path) for name in settings.classes],
    }


def _build_synthetic_workload(
    settings: StaffingSettings, resolve_path: PathResolver
) -> SyntheticWorkload:
    skill_fractions = np.array([_read_skill_fractions(settings, name) for name in settings.classes])
    defaults = ArrivalSettings(profile=settings.profile, bursts=settings.bursts)
    process = read_arrivals(
        "classes", settings.classes, defaults, settings.load, settings.time_unit, resolve_path
    )
    # A skill that a class never needs requires no mean work time.
    work_distributions = [
        _read_work_distribution(settings, name, skill, resolve_path, is_normalized=not fraction)
        for name, fractions in zip(settings.classes, skill_fractions, strict=True)
        for skill, fraction in zip(settings.skills, fractions, strict=True)
    ]
    return SyntheticWorkload(
        **_read_common_fields(settings, resolve_path),
        process=process,
        source_classes=np.arange(len(settings.classes), dtype=np.uint16),
        skill_fractions=skill_fractions,
        work_distributions=work_distributions,
    )


def _build_forecast_workload(
    settings: StaffingSettings, rows: TraceRows, resolve_path: PathResolver
) -> SyntheticWorkload:
    skill_count = len(settings.skills)
    minute = read_positive_duration("min", settings.time_unit)
    with add_error_context("forecast"):
        profile = build_forecast_profile(rows, skill_count, minute, settings.load)
    class_names = [rows.class_names[index] for index in profile.source_classes]
    if rows.skill_names:
        skill_fractions = np.eye(skill_count)[profile.source_skills]
    else:
        skill_fractions = np.array([_read_skill_fractions(settings, name) for name in class_names])
    work_distributions = [
        _read_work_distribution(settings, name, skill, resolve_path, is_normalized=True)
        for name in class_names
        for skill in settings.skills
    ]
    return SyntheticWorkload(
        **_read_common_fields(settings, resolve_path),
        notes=rows.notes,
        process=profile.process,
        source_classes=profile.source_classes,
        skill_fractions=skill_fractions,
        work_distributions=work_distributions,
        work_factors=profile.mean_work,
        weekdays=profile.weekdays,
    )


def _read_sla_time(settings: StaffingSettings, class_name: str) -> float:
    """Return the SLA time of the class `class_name`, which must also have a target."""
    table = settings.classes[class_name]
    key = f"classes.{class_name}.within"
    within = table.within
    if within is None:
        key = "within"
        within = settings.within
    if within is None or (table.target or settings.target) is None:
        raise InputError(
            'needs an SLA, such as within = "4 h" and target = 0.9, here or under [staffing]',
            key=f"classes.{class_name}",
        )
    with add_error_context(key):
        return read_positive_duration(within, settings.time_unit) if within else 0.0


def _read_skill_fractions(settings: StaffingSettings, class_name: str) -> Floats:
    """Return the fraction of the tickets of the class `class_name` that need each skill."""
    key = f"classes.{class_name}.skills"
    values: Mapping[str, float | None] | None = settings.classes[class_name].skills
    if values is None:
        key = "skills"
        values = {skill: table.share for skill, table in settings.skills.items()}
    for skill in values:
        if skill not in settings.skills:
            raise InputError(format_unknown_name("skill", skill, settings.skills), key=key)
    if len(settings.skills) == 1:
        return np.ones(1)
    fractions = np.array([values.get(skill) or 0.0 for skill in settings.skills])
    total = fractions.sum()
    if fractions.min() < 0 or not math.isclose(total, 1, abs_tol=_FRACTION_SUM_TOLERANCE):
        raise InputError(
            f"the fractions of tickets must add up to 1, with none below 0; their sum is {total:g}",
            key=key,
        )
    return np.asarray(fractions / total)


def _read_work_distribution(
    settings: StaffingSettings,
    class_name: str,
    skill: str,
    resolve_path: PathResolver,
    *,
    is_normalized: bool,
) -> Distribution:
    """Return the distribution of work times that the class sets, or else that of `skill`.

    With `is_normalized`, only its shape is read, and its mean is 1.
    """
    key = f"classes.{class_name}"
    table: ClassSettings | SkillSettings = settings.classes[class_name]
    if table.work is None and table.mean_work is None:
        key = f"skills.{skill}"
        table = settings.skills[skill]
    if table.work is None and table.mean_work is None and not is_normalized:
        raise InputError(
            "is missing, here or for its skills", key=f"classes.{class_name}.mean_work"
        )

    setting: Any = _DEFAULT_WORK_DISTRIBUTION if table.work is None else table.work
    has_mean = not isinstance(setting, str | Mapping) or not _MEAN_KEYS.isdisjoint(setting)
    mean = None
    if table.mean_work is not None:
        with add_error_context(f"{key}.mean_work"):
            mean = read_positive_duration(table.mean_work, settings.time_unit)
    elif is_normalized and not has_mean:
        mean = 1.0
    with add_error_context(f"{key}.work"):
        distribution = read_distribution(setting, resolve_path, mean)
        if not distribution.mean:
            raise InputError("must have a mean above 0")
    return Distribution.with_mean(distribution.family, 1.0) if is_normalized else distribution
