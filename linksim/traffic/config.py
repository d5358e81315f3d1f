"""The `[traffic]` table of a scenario. Times are in seconds, and flows in vehicles an hour.

docs/reference/models/traffic.md describes each key.
"""

import attrs

from linksim.config.schema import at_least, between, positive
from linksim.errors import InputError
from linksim.workload.arrivals import Bursts
from linksim.workload.distribution_config import DistributionSetting
from linksim.workload.profiles import ProfileSetting

MAX_LANES = 50_000
MAX_PHASES = 62
DEFAULT_SLOT = 2.0
DEFAULT_MIN_GREEN = 6.0
DEFAULT_LANE_WEIGHT = 0.5
FRACTION_TOLERANCE = 1e-9

_check_grid_size = between(1, 100)
_check_storage = between(1, 10_000)
_check_time = between(0, 3600)


@attrs.frozen(kw_only=True)
class GridSettings:
    """The `[traffic.grid]` table."""

    rows: int = attrs.field(default=1, validator=_check_grid_size)
    columns: int = attrs.field(default=1, validator=_check_grid_size)
    main_flow: float = attrs.field(validator=at_least(0))
    side_flow: float = attrs.field(validator=at_least(0))
    left: float = attrs.field(default=0.1, validator=between(0, 1))
    right: float = attrs.field(default=0.1, validator=between(0, 1))
    main_weight: float = attrs.field(default=0.6, validator=at_least(0))
    side_weight: float = attrs.field(default=0.4, validator=at_least(0))

    def __attrs_post_init__(self) -> None:
        if self.left + self.right > 1:
            raise InputError(
                "left and right are fractions that must add up to at most 1,"
                f" got {self.left:g} and {self.right:g}"
            )


@attrs.frozen(kw_only=True)
class CostSettings:
    """The `[traffic.cost]` table: the weights of the two terms of the slot cost."""

    queue_weight: float = attrs.field(default=0.5, validator=at_least(0))
    red_time_weight: float = attrs.field(default=0.5, validator=at_least(0))


@attrs.frozen(kw_only=True)
class LaneSettings:
    """A table in `[traffic.lanes]`. A `storage` or `travel_time` of None is the network's."""

    flow: float = attrs.field(default=0.0, validator=at_least(0))
    profile: ProfileSetting | None = None
    gaps: DistributionSetting = "exponential"
    bursts: Bursts | None = None
    turns: dict[str, float] = attrs.Factory(dict)
    storage: int | None = attrs.field(default=None, validator=_check_storage)
    travel_time: float | None = attrs.field(default=None, validator=_check_time)
    road: str | None = None
    weight: float = attrs.field(default=DEFAULT_LANE_WEIGHT, validator=at_least(0))

    def __attrs_post_init__(self) -> None:
        fractions = self.turns.values()
        if min(fractions, default=0) < 0 or sum(fractions) > 1 + FRACTION_TOLERANCE:
            raise InputError(
                f"must be fractions from 0 that add up to at most 1, got {self.turns!r:.60}",
                key="turns",
            )


@attrs.frozen(kw_only=True)
class JunctionSettings:
    """A table in `[traffic.junctions]`. A value of None is the network's or the default."""

    phases: list[list[str]] | None = None
    greens: list[float] | dict[str, float] | None = None
    offset: float | None = None
    lost_time: float | None = attrs.field(default=None, validator=_check_time)
    min_green: float | None = attrs.field(default=None, validator=_check_time)
    position: list[float] | None = None

    def __attrs_post_init__(self) -> None:
        if self.phases is not None and (len(self.phases) > MAX_PHASES or not any(self.phases)):
            raise InputError(
                f"must be 1 to {MAX_PHASES} lists of lanes, not all empty, got {self.phases!r:.60}",
                key="phases",
            )
        if self.position is not None and len(self.position) != 2:
            raise InputError(f"must be [x, y], got {self.position!r:.60}", key="position")


@attrs.frozen(kw_only=True)
class SumoSettings:
    """The `[traffic.sumo]` table."""

    config: str | None = None
    network: str | None = None
    routes: str | list[str] | None = None
    additional: str | list[str] | None = None
    begin: float | None = None
    end: float | None = None
    ignore_stops: bool = False

    def __attrs_post_init__(self) -> None:
        if self.config is None and self.network is None:
            raise InputError("is missing; give it and routes, or config", key="network")
        if self.config is None and self.routes is None and self.additional is None:
            raise InputError("is missing", key="routes")


@attrs.frozen(kw_only=True)
class TrafficSettings:
    """The `[traffic]` table, after `expand_grid`."""

    slot: float = attrs.field(default=DEFAULT_SLOT, validator=between(0.1, 60))
    storage: int = attrs.field(default=20, validator=_check_storage)
    travel_time: float = attrs.field(default=10.0, validator=_check_time)
    lost_time: float = attrs.field(default=4.0, validator=_check_time)
    min_green: float | None = attrs.field(default=None, validator=_check_time)
    load: float = attrs.field(default=1.0, validator=positive)
    profile: ProfileSetting | None = None
    cost: CostSettings = CostSettings()
    grid: GridSettings | None = None
    junctions: dict[str, JunctionSettings] = attrs.Factory(dict)
    lanes: dict[str, LaneSettings] = attrs.Factory(dict)
    sumo: SumoSettings | None = None

    def __attrs_post_init__(self) -> None:
        if self.sumo is None and not self.junctions:
            raise InputError(
                "needs a network: [traffic.grid], [traffic.junctions] or [traffic.sumo]"
            )
        for name, junction in self.junctions.items():
            if self.sumo is None and junction.phases is None:
                raise InputError("is missing", key=f"junctions.{name}.phases")
