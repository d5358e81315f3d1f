"""The tables `[network.topology]` and `[network.spectrum]`, and a table of `demands`."""

from typing import Any, Literal

import attrs

from linksim.config.schema import at_least, between, positive
from linksim.errors import InputError
from linksim.io.config import TableSettings

MAX_PATH_COUNT = 100

PathOrder = Literal["hops", "length"]


@attrs.frozen(kw_only=True)
class PairTableSettings(TableSettings):
    """A table with a pair of nodes in each row, whose columns are `source` and `target`."""

    source: str | None = None
    target: str | None = None


@attrs.frozen(kw_only=True)
class DemandTableSettings(PairTableSettings):
    """A table of demands, whose column `weight` has the relative rate of each pair."""

    weight: str | None = None


@attrs.frozen(kw_only=True)
class TopologySettings(PairTableSettings):
    """The graph, its capacities, and the paths that requests may take."""

    name: str | None = None
    node_name: str | None = None
    length: str | None = None
    capacity: float | str | None = attrs.field(default=None, validator=positive)
    directed: bool | None = None
    duplex: bool = True
    path_count: int = attrs.field(default=5, validator=between(1, MAX_PATH_COUNT))
    path_order: PathOrder = "hops"
    demands: Any = None

    def __attrs_post_init__(self) -> None:
        if (self.name is None) == (self.file == ""):
            raise InputError("give one of file and name")


@attrs.frozen(kw_only=True)
class Modulation:
    """A format with an `efficiency`, for paths up to the length `reach`. `name` is a comment."""

    efficiency: float = attrs.field(validator=positive)
    reach: float | None = attrs.field(default=None, validator=positive)
    name: str | None = None


@attrs.frozen(kw_only=True)
class SpectrumSettings:
    """How a request's size converts to slots."""

    slot_width: float = attrs.field(default=1.0, validator=positive)
    guard_slots: int = attrs.field(default=0, validator=at_least(0))
    modulations: list[Modulation] = attrs.Factory(lambda: [Modulation(efficiency=1.0)])

    def __attrs_post_init__(self) -> None:
        if not self.modulations:
            raise InputError("must list at least one modulation", key="modulations")
