"""The `[sensors]` table of a scenario. docs/reference/models/sensors.md describes its keys."""

from typing import Any, Literal

import attrs

from linksim.config.schema import at_least, between, positive
from linksim.errors import InputError
from linksim.io.config import DatedTableSettings

MAX_CELLS = 10_000
MAX_MOVES = 2_000_000
MAX_SLEEP = 100
_MOBILITY_KEYS = ("moves", "matrix", "transitions", "trace")


@attrs.frozen(kw_only=True)
class TraceSettings(DatedTableSettings):
    """The `[sensors.trace]` table: the columns of a log of tracks, and how to fit a matrix."""

    track: str | None = None
    time: str | None = None
    date: str | None = None
    cell: str | None = None
    x: str | None = None
    y: str | None = None
    cell_size: float | None = attrs.field(default=None, validator=positive)
    step: float | str | None = attrs.field(default=None, validator=positive)
    exits: bool = False
    train_fraction: float = attrs.field(default=0.5, validator=between(0.01, 0.99))


@attrs.frozen(kw_only=True)
class SensorsSettings:
    """The `[sensors]` table: the layout, the object's mobility and the costs."""

    line: int | None = attrs.field(default=None, validator=between(1, MAX_CELLS))
    grid: list[int] | None = None
    edges: Literal["stay", "exit", "wrap"] | None = None
    moves: list[float] | list[list[float]] | None = None
    matrix: Any = None
    transitions: list[list[float]] | None = None
    trace: TraceSettings | None = None
    names: list[str] | None = None
    start: int | None = attrs.field(default=None, validator=at_least(0))
    longest_sleep: int = attrs.field(default=3, validator=between(1, MAX_SLEEP))
    energy_price: float = attrs.field(default=0.1, validator=at_least(0))
    miss_cost: float = attrs.field(default=1.0, validator=positive)
    belief: Literal["bayes", "predict"] = "bayes"

    def __attrs_post_init__(self) -> None:
        if self.line and self.grid:
            raise InputError("give line or grid, not both")
        if self.grid is not None and (len(self.grid) != 2 or min(self.grid) < 1):
            raise InputError(f"must be [rows, columns], got {self.grid!r:.60}", key="grid")
        if self.grid and self.grid[0] * self.grid[1] > MAX_CELLS:
            raise InputError(
                f"has over {MAX_CELLS:,} cells, which is the limit; got {self.grid!r:.60}",
                key="grid",
            )

        mobility_keys = [key for key in _MOBILITY_KEYS if getattr(self, key) is not None]
        if len(mobility_keys) > 1:
            raise InputError(f"give only one of {' and '.join(mobility_keys)}")
        uses_pattern = mobility_keys in ([], ["moves"])
        if uses_pattern and not self.shape:
            raise InputError("needs a line, a grid, a matrix, transitions or a trace")
        if self.edges and not uses_pattern:
            raise InputError(f"has no effect with {mobility_keys[0]}; remove it", key="edges")

    @property
    def shape(self) -> tuple[int, int] | None:
        """The rows and columns of `grid` or `line`, or None if neither is set."""
        if self.grid:
            return self.grid[0], self.grid[1]
        return (1, self.line) if self.line else None
