"""The scenario keys that describe requests, synthetic or from a trace."""

from collections.abc import Iterable
from typing import ClassVar, Literal

import attrs

from linksim.api.metrics import TOTAL
from linksim.config.schema import at_least, positive
from linksim.config.units import validate_time_unit
from linksim.errors import InputError
from linksim.utils.names import check_distinct_names
from linksim.workload.arrival_config import RANDOM_ARRIVAL_KEYS, ArrivalSettings
from linksim.workload.arrivals import Bursts
from linksim.workload.distribution_config import DistributionSetting
from linksim.workload.profiles import ProfileSetting
from linksim.workload.trace.config import MAX_CLASSES, LogSettings

RewardBasis = Literal["admission", "size", "time", "size-time"]

_SYNTHETIC_CLASS_KEYS = (*RANDOM_ARRIVAL_KEYS, "holding")


@attrs.frozen(kw_only=True)
class ClassSettings(ArrivalSettings):
    """The `classes.NAME` table of one class of requests."""

    holding_rate: float | None = attrs.field(default=None, validator=positive)
    mean_holding: float | None = attrs.field(default=None, validator=positive)
    holding: DistributionSetting | None = attrs.field(default=None, validator=positive)
    size: DistributionSetting = attrs.field(default=1.0, validator=at_least(0))
    reward: DistributionSetting = attrs.field(default=1.0, validator=at_least(0))
    reward_per: RewardBasis | None = None
    penalty: float | None = attrs.field(default=None, validator=at_least(0))

    def __attrs_post_init__(self) -> None:
        if self.holding_rate is not None and self.mean_holding is not None:
            raise InputError("give holding_rate or mean_holding, not both")

    @property
    def expected_holding(self) -> float | None:
        """The mean holding time that `holding_rate` or `mean_holding` declares, if any."""
        return 1 / self.holding_rate if self.holding_rate else self.mean_holding


@attrs.frozen(kw_only=True)
class TraceSettings(LogSettings):
    """The `trace` table. `size` and `reward` are each a column, a formula or a constant."""

    size: str | float | None = attrs.field(default=None, validator=at_least(0))
    reward: str | float | None = attrs.field(default=None, validator=at_least(0))


@attrs.frozen(kw_only=True)
class RequestSettings:
    """The keys of a model's table that describe its requests.

    Attributes
    ----------
    table_name
        The name of the model's table, for error messages.
    """

    table_name: ClassVar[str]

    discount_rate: float = attrs.field(default=0.0, validator=at_least(0))
    load: float = attrs.field(default=1.0, validator=positive)
    time_unit: str | None = attrs.field(default=None, validator=validate_time_unit)
    holding_known: bool = False
    reward_per: RewardBasis = "admission"
    penalty: float = attrs.field(default=0.0, validator=at_least(0))
    profile: ProfileSetting | None = None
    bursts: Bursts | None = None
    cycle: float | str | None = None
    window: float | str | None = None
    classes: dict[str, ClassSettings] = attrs.Factory(dict)
    trace: TraceSettings | None = None

    def __attrs_post_init__(self) -> None:
        if TOTAL in self.classes:
            raise InputError(
                "this name is reserved for the total; rename the class", key=f"classes.{TOTAL}"
            )
        if len(self.classes) > MAX_CLASSES:
            raise InputError(
                f"there may be at most {MAX_CLASSES:,}, got {len(self.classes):,}", key="classes"
            )
        check_distinct_names(self.classes, "classes")
        if self.trace is None and not self.classes:
            raise InputError(
                f"needs demand: a [{self.table_name}.classes.NAME] table,"
                f" or a log in [{self.table_name}.trace]"
            )
        if self.trace is not None and (keys := self._list_synthetic_keys()):
            raise InputError(
                "is for random demand, but the requests come from the log in"
                f" [{self.table_name}.trace]; remove it",
                key=keys[0],
            )

    def get_class_settings(self, names: Iterable[str]) -> list[ClassSettings]:
        """Return the settings of each class in `names`, with defaults for an undeclared one."""
        return [self.classes.get(name, ClassSettings()) for name in names]

    def is_constant(self, key: str, value: object) -> bool:
        """Return whether `value`, the setting `key` of a class, is not a distribution."""
        return isinstance(value, float)

    def _list_synthetic_keys(self) -> list[str]:
        """Return the dotted keys that are set, and that apply only to synthetic demand."""
        keys = [key for key in ("profile", "bursts") if getattr(self, key) is not None]
        for name, settings in self.classes.items():
            for key in ("size", "reward"):
                if not self.is_constant(key, getattr(settings, key)):
                    keys.append(f"classes.{name}.{key}")
            for key in _SYNTHETIC_CLASS_KEYS:
                if getattr(settings, key) is not None:
                    keys.append(f"classes.{name}.{key}")
        return keys
