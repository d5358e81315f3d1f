"""The `[network]` table of a scenario."""

from typing import Any, override

import attrs

from linksim.config.schema import at_least, between, positive
from linksim.errors import InputError
from linksim.network.system import QueueDiscipline
from linksim.network.trace_config import NetworkTraceSettings
from linksim.workload.distribution_config import DistributionSetting
from linksim.workload.requests.config import ClassSettings, RequestSettings

RouteSetting = list[str] | dict[str, float]
"""The names of a route's resources, or the amount of each per unit of size."""

RESOURCE_KEYS = ("capacity", "resources", "topology", "nodes")
_BOOKING_KEYS = ("lead_time", "cancellation")
TIMEOUT_KEYS = ("timeout", "mean_timeout")


def is_by_dimension(size: object) -> bool:
    """Return whether the setting `size` is a table by dimension."""
    return isinstance(size, dict) and "law" not in size


@attrs.frozen(kw_only=True, slots=False)
class TimingSettings:
    """The keys of waiting and booking. Those of `[network]` are the defaults of its classes."""

    timeout: DistributionSetting | None = attrs.field(default=None, validator=at_least(0))
    mean_timeout: float | str | None = attrs.field(default=None, validator=positive)
    lead_time: DistributionSetting | None = attrs.field(default=None, validator=at_least(0))
    cancellation: float | None = attrs.field(default=None, validator=between(0, 1))


@attrs.frozen(kw_only=True)
class NetworkClassSettings(ClassSettings, TimingSettings):
    """The `classes.NAME` table of one class. `demands` is read with the topology."""

    routes: list[RouteSetting] | None = None
    source: str | int | None = None
    target: str | int | None = None
    demands: Any = None


@attrs.frozen(kw_only=True)
class NetworkSettings(RequestSettings, TimingSettings):
    """The network's resources, and the keys that describe its requests.

    `topology`, `spectrum`, `demands`, `nodes` and `arrival_probabilities` are validated by the
    modules that read them.
    """

    table_name = "network"

    capacity: float | None = attrs.field(default=None, validator=positive)
    resources: dict[str, float] | None = None
    topology: dict[str, Any] | None = None
    spectrum: dict[str, Any] | None = None
    demands: Any = None
    nodes: dict[str, Any] | None = None
    period: float | str | None = attrs.field(default=None, validator=positive)
    queue: QueueDiscipline | None = None
    arrival_probabilities: Any = None
    classes: dict[str, NetworkClassSettings] = attrs.Factory(dict)  # type: ignore[assignment]
    trace: NetworkTraceSettings | None = None

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        self._check_resource_keys()
        self._check_timing_keys()

    @override
    def get_class_settings(self, names: Any) -> list[NetworkClassSettings]:  # type: ignore[override]
        return [self.classes.get(name, NetworkClassSettings()) for name in names]

    @override
    def is_constant(self, key: str, value: object) -> bool:
        is_vector = key == "size" and self.nodes is not None and is_by_dimension(value)
        return is_vector or super().is_constant(key, value)

    @property
    def timeout_key(self) -> str | None:
        """The first key that gives requests a timeout, or None if they cannot wait."""
        column_key = "trace.timeout" if self.trace and self.trace.timeout is not None else None
        return self.find_timing_key(TIMEOUT_KEYS) or column_key

    @property
    def has_bookings(self) -> bool:
        """Whether requests are booked ahead."""
        return self.period is not None

    def find_timing_key(self, names: tuple[str, ...]) -> str | None:
        """Return the first of the keys `names` that is set, here or in a class, as a dotted key."""
        tables: dict[str, TimingSettings] = {"": self}
        tables |= {f"classes.{name}.": settings for name, settings in self.classes.items()}
        for prefix, settings in tables.items():
            for name in names:
                if getattr(settings, name) is not None:
                    return prefix + name
        return None

    def _check_resource_keys(self) -> None:
        keys = [key for key in RESOURCE_KEYS if getattr(self, key) is not None]
        if len(keys) != 1:
            conflict = f", not {' and '.join(keys)}" if keys else ""
            raise InputError(f"give one of capacity, resources, topology and nodes{conflict}")
        needs = {"spectrum": self.spectrum, "demands": self.demands}
        for name, settings in self.classes.items():
            for key in ("source", "target", "demands"):
                needs[f"classes.{name}.{key}"] = getattr(settings, key)
            if settings.routes is not None and self.resources is None:
                raise InputError("needs [network.resources]", key=f"classes.{name}.routes")
        for key, value in needs.items():
            if value is not None and self.topology is None:
                raise InputError("needs [network.topology]", key=key)

    def _check_timing_keys(self) -> None:
        booking_key = self.find_timing_key(_BOOKING_KEYS)
        if booking_key and self.trace:
            raise InputError(
                "is for random demand; name a column of the log in [network.trace]", key=booking_key
            )
        if (booking_key or (self.trace and self.trace.has_bookings)) and not self.has_bookings:
            raise InputError(
                'is required for bookings; give the step of the calendar, such as "1 d"',
                key="period",
            )
        timeout_key = self.timeout_key
        if self.queue and not timeout_key:
            raise InputError('needs a timeout; set timeout = "inf" for no limit', key="queue")
        features = {
            "period": self.has_bookings,
            timeout_key or "timeout": bool(timeout_key),
            "arrival_probabilities": self.arrival_probabilities is not None,
            "discount_rate": self.discount_rate > 0,
        }
        keys = [key for key, is_used in features.items() if is_used]
        if self.has_bookings and self.spectrum is not None:
            keys.append("spectrum")
        if len(keys) > 1:
            raise InputError(f"cannot be combined with {keys[0]}; remove one of them", key=keys[1])
