"""The `[staffing]` table of a scenario."""

import datetime
from typing import Any, Final, Literal

import attrs

from linksim.api.metrics import TOTAL
from linksim.config.schema import at_least, between, positive
from linksim.config.units import validate_time_unit
from linksim.errors import InputError
from linksim.io.config import DatedTableSettings
from linksim.utils.names import check_distinct_names
from linksim.workload.arrival_config import ArrivalSettings
from linksim.workload.arrivals import Bursts
from linksim.workload.distribution_config import DistributionSetting
from linksim.workload.profiles import ProfileSetting
from linksim.workload.trace.config import LogSettings

MAX_SKILLS = 20
MAX_SHIFTS = 2000
MAX_CLASSES = 200

LOGGED_PLAN: Final = "log"
"""The value of `plan` that replays the staffing of a log."""

PlanSetting = Literal["erlang-c", "erlang-a", "log"] | dict[str, list[int] | dict[str, int]]
"""Worker counts by shift name. Each is a list by skill, or a table by skill name."""


def _validate_target(_: object, field: attrs.Attribute[float | None], target: float | None) -> None:
    if target is not None and not 0 < target < 1:
        raise InputError(
            "must be a fraction such as 0.95, and below 1, which no plan can guarantee;"
            f" got {target:g}",
            key=field.name,
        )


def _validate_max_abandonment(_: object, field: attrs.Attribute[Any], limit: float | None) -> None:
    if limit is not None and not 0 < limit < 1:
        raise InputError(
            f"must be a fraction above 0 and below 1, such as 0.05, got {limit:g}", key=field.name
        )


@attrs.frozen(kw_only=True)
class ThesisWeights:
    """The weights of the idle fraction and of the distance from the SLA targets."""

    utilization: float = attrs.field(default=0.5, validator=at_least(0))
    attainment: float = attrs.field(default=0.5, validator=at_least(0))


@attrs.frozen(kw_only=True)
class SkillSettings:
    """A `[staffing.skills.NAME]` table."""

    wage: float = attrs.field(default=1.0, validator=at_least(0))
    share: float | None = attrs.field(default=None, validator=at_least(0))
    mean_work: float | str | None = None
    work: DistributionSetting | None = None


@attrs.frozen(kw_only=True)
class StartRange:
    """The shift starts from `from_` to `to`, both included, at intervals of `step`."""

    from_: str | datetime.time
    to: str | datetime.time
    step: float | str


@attrs.frozen(kw_only=True)
class BreakSettings:
    """An element of a shift's `breaks`."""

    after: float | str | None = None
    start: str | datetime.time | None = None
    duration: float | str
    paid: bool = True

    def __attrs_post_init__(self) -> None:
        if (self.after is None) == (self.start is None):
            raise InputError('set either after, such as "4 h", or start, such as "12:00"')


@attrs.frozen(kw_only=True)
class ShiftSettings:
    """A `[staffing.shifts.NAME]` table. With no `start` and `hours`, the shift never ends."""

    start: str | datetime.time | StartRange | None = None
    hours: float | None = attrs.field(default=None, validator=between(0.25, 24))
    days: list[str] | None = None
    each_day: bool = False
    breaks: list[BreakSettings] = attrs.Factory(list)
    wage_factor: float = attrs.field(default=1.0, validator=at_least(0))

    def __attrs_post_init__(self) -> None:
        is_continuous = self.start is None and self.hours is None and self.days is None
        if not is_continuous and (self.start is None or self.hours is None):
            raise InputError(
                "set both start and hours, or omit start, hours and days for a continuous shift"
            )
        if is_continuous and (self.breaks or self.each_day):
            raise InputError("needs start and hours", key="breaks" if self.breaks else "each_day")


@attrs.frozen(kw_only=True)
class ClassSettings(ArrivalSettings):
    """A `[staffing.classes.NAME]` table."""

    priority: float | None = None
    within: float | str | None = None
    target: float | None = attrs.field(default=None, validator=_validate_target)
    max_abandonment: float | None = attrs.field(default=None, validator=_validate_max_abandonment)
    mean_timeout: float | str | None = None
    timeout: DistributionSetting | None = None
    skills: dict[str, float] | None = None
    mean_work: float | str | None = None
    work: DistributionSetting | None = None


@attrs.frozen(kw_only=True)
class StaffTableSettings(DatedTableSettings):
    """A table with the number of workers on duty in each interval of a log."""

    start: str | list[str] = attrs.field(hash=False)
    count: str


@attrs.frozen(kw_only=True)
class DemandTableSettings(LogSettings):
    """The keys that a log and a forecast share."""

    customer: str | None = None
    priority: str | None = None
    skill: str | None = None

    def __attrs_post_init__(self) -> None:
        if self.departure is not None or self.holding is None:
            raise InputError(
                "name the column of work times; from opened to resolved would include waiting",
                key="holding",
            )
        if self.train_fraction is not None:
            raise InputError(
                "does not apply, because a plan is sized on the whole log; remove it",
                key="train_fraction",
            )


@attrs.frozen(kw_only=True)
class TraceSettings(DemandTableSettings):
    """The `[staffing.trace]` table, which names the columns of a log of tickets."""

    abandoned: str | None = None
    wait: str | None = None
    wait_unit: str | None = attrs.field(default=None, validator=validate_time_unit)
    agent: str | None = None
    staff: str | StaffTableSettings | None = None

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.agent is not None and self.staff is not None:
            raise InputError("cannot be combined with agent; remove one of them", key="staff")
        for key in ("agent", "wait_unit"):
            if getattr(self, key) is not None and self.wait is None:
                raise InputError(f"is missing, but {key} needs the column of waits", key="wait")


@attrs.frozen(kw_only=True)
class ForecastSettings(DemandTableSettings):
    """The `[staffing.forecast]` table, which names the columns of a forecast by interval."""

    volume: str


@attrs.frozen(kw_only=True)
class StaffingSettings:
    """The `[staffing]` table."""

    time_unit: str = attrs.field(default="min", validator=validate_time_unit)
    sla_on: Literal["resolution", "wait"] = "resolution"
    within: float | str | None = None
    target: float | None = attrs.field(default=None, validator=_validate_target)
    max_abandonment: float | None = attrs.field(default=None, validator=_validate_max_abandonment)
    target_per: Literal["run", "day", "window"] = "run"
    cycle: float | str | None = None
    window: float | str | None = None
    mean_timeout: float | str | None = None
    timeout: DistributionSetting | None = None
    shrinkage: float = attrs.field(default=0.0, validator=between(0, 0.9))
    overtime: bool = False
    objective: Literal["wage", "thesis"] = "wage"
    thesis_weights: ThesisWeights = ThesisWeights()
    load: float = attrs.field(default=1.0, validator=positive)
    profile: ProfileSetting | None = None
    bursts: Bursts | None = None
    skills: dict[str, SkillSettings] = attrs.Factory(dict)
    shifts: dict[str, ShiftSettings] = attrs.Factory(dict)
    classes: dict[str, ClassSettings] = attrs.Factory(dict)
    plan: PlanSetting | None = None
    trace: TraceSettings | None = None
    forecast: ForecastSettings | None = None

    def __attrs_post_init__(self) -> None:
        for key, names, limit in (
            ("skills", self.skills, MAX_SKILLS),
            ("shifts", self.shifts, MAX_SHIFTS),
            ("classes", self.classes, MAX_CLASSES),
        ):
            if len(names) > limit:
                raise InputError(f"may have at most {limit:,} entries, got {len(names):,}", key=key)
            if TOTAL in names:
                raise InputError(f"the name {TOTAL!r} is reserved for the total", key=key)
            check_distinct_names(names, key)

        has_table = bool(self.trace or self.forecast)
        demand_keys = [
            key for key in ("trace", "forecast", "profile", "bursts") if getattr(self, key)
        ]
        if has_table and len(demand_keys) > 1:
            raise InputError(f"cannot be combined with {demand_keys[0]}", key=demand_keys[1])
        if not (self.classes or has_table):
            raise InputError(
                "needs demand: [staffing.classes], [staffing.trace] or [staffing.forecast]"
            )
