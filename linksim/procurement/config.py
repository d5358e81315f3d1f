"""The `[procurement]` table. docs/reference/models/procurement.md describes its keys."""

from typing import Literal

import attrs

from linksim.config.schema import at_least, between, positive
from linksim.errors import InputError
from linksim.io.config import DatedTableSettings

MAX_SUPPLIERS = 1_000_000
MAX_STATES = 100
DEFAULT_BACKSTOP_PRICE = 10.0


@attrs.frozen(kw_only=True)
class BidSettings:
    """A `bid` table: the `price` and `capacity` that replace the true ones."""

    price: float | None = attrs.field(default=None, validator=at_least(0))
    capacity: float | None = attrs.field(default=None, validator=at_least(0))


@attrs.frozen(kw_only=True)
class BusySettings:
    """A `busy` table: the transition probabilities `next`, after delivering over `above` units."""

    above: float = attrs.field(validator=at_least(0))
    next: dict[str, float]


@attrs.frozen(kw_only=True)
class TypeSettings:
    """A true `cost` and `capacity`, and a `bid` or `report`. A state overrides its supplier."""

    cost: float | None = attrs.field(default=None, validator=at_least(0))
    capacity: float | None = attrs.field(default=None, validator=at_least(0))
    bid: BidSettings | None = None
    report: str | None = None


@attrs.frozen(kw_only=True)
class StateSettings(TypeSettings):
    """A `states.NAME` table: a type, and the transition probabilities `next` and `busy`."""

    next: dict[str, float] = attrs.Factory(dict)
    busy: BusySettings | None = None


@attrs.frozen(kw_only=True)
class SupplierSettings(TypeSettings):
    """A `suppliers.NAME` table: a type, any `states`, and the `start` state."""

    states: dict[str, StateSettings] = attrs.Factory(dict)
    start: str | None = None


@attrs.frozen(kw_only=True)
class TraceSettings(DatedTableSettings):
    """The `[procurement.trace]` table: the columns of a table of bids."""

    period: str | None = None
    supplier: str | None = None
    price: str | None = None
    capacity: str | None = None
    award: str | None = None
    delivered: str | None = None
    true_cost: str | None = None
    true_capacity: str | None = None
    demand: str | None = None
    check_names: bool = True


@attrs.frozen(kw_only=True)
class AuditSettings:
    """The `[procurement.audit]` table: the `prices` and `capacities` that its `suppliers` try."""

    prices: list[float] | None = None
    capacities: list[float] | None = None
    suppliers: list[str] | None = None

    def __attrs_post_init__(self) -> None:
        for key, values in attrs.asdict(self).items():
            if values == []:
                raise InputError("must list at least one value, got []", key=key)
            if values and key != "suppliers" and min(values) < 0:
                raise InputError(f"must have no value below 0, got {min(values):g}", key=key)


@attrs.frozen(kw_only=True)
class ProcurementSettings:
    """The `[procurement]` table: the buyer's terms, and either `suppliers` or a `trace`."""

    demand: float | None = attrs.field(default=None, validator=positive)
    backstop_price: float | None = attrs.field(default=None, validator=positive)
    discount: float = attrs.field(default=1.0, validator=between(0.01, 1))
    lot: float | None = attrs.field(default=None, validator=positive)
    bonus: Literal["none", "award", "thesis"] = "none"
    bonus_weight: float = attrs.field(default=1.0, validator=at_least(0))
    suppliers: dict[str, SupplierSettings] = attrs.Factory(dict)
    trace: TraceSettings | None = None
    audit: AuditSettings = attrs.Factory(AuditSettings)

    def __attrs_post_init__(self) -> None:
        if bool(self.suppliers) == bool(self.trace):
            raise InputError("needs either suppliers, or a trace of their bids")
        if self.suppliers and self.demand is None:
            raise InputError("is missing", key="demand")
