"""The `[tune]` table of a scenario."""

import re
from typing import Any, Literal, Self

import attrs

from linksim.config.overrides import flatten_table
from linksim.config.schema import between, check_finite, convert_value
from linksim.errors import InputError, add_error_context

MAX_VARIED_PATHS = 5000
_LIMIT_PATTERN = re.compile(
    r"\s*(?P<operator>[<>≤≥])=?"
    r"\s*(?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
    r"\s*(?P<percent>%?)\s*"
)


@attrs.frozen
class Requirement:
    """A `limit` on a `metric`: an upper one if `is_upper_limit`, and otherwise a lower one."""

    metric: str
    is_upper_limit: bool
    limit: float

    @classmethod
    def parse(cls, metric: str, text: object) -> Self:
        """Return the requirement on `metric` that `text` states, such as "<= 1%"."""
        match = _LIMIT_PATTERN.fullmatch(text) if isinstance(text, str) else None
        if match is None:
            raise InputError(f'must be a limit such as "<= 0.01" or ">= 40", got {text!r:.60}')
        limit = float(match["number"])
        if match["percent"]:
            limit /= 100
        check_finite(limit)
        return cls(metric, match["operator"] in "<≤", limit)

    def compute_excess(self, low: float, high: float) -> float:
        """Return how far the worse of `low` and `high` is past the limit, as a fraction of it."""
        excess = high - self.limit if self.is_upper_limit else self.limit - low
        return excess / (abs(self.limit) or 1)

    def __str__(self) -> str:
        operator = "<=" if self.is_upper_limit else ">="
        return f"{self.metric} {operator} {self.limit:g}"


@attrs.frozen(kw_only=True)
class TuneSettings:
    """The keys of the `[tune]` table, which docs/reference/tuning.md describes."""

    minimize: str | None = None
    maximize: str | None = None
    vary: dict[str, Any]
    require: dict[str, Any] = attrs.Factory(dict)
    controller: str | None = None
    method: Literal[
        "auto", "local", "spsa", "spsa-hadamard", "sasoc-g", "sasoc-h", "sasoc-w", "optuna"
    ] = "auto"
    paper: bool = False
    iterations: int | None = attrs.field(default=None, validator=between(1, 100_000))
    exact: bool = True

    def __attrs_post_init__(self) -> None:
        if self.minimize is not None and self.maximize is not None:
            raise InputError("give minimize or maximize, not both")
        path_count = len(self.parse_ranges())
        if not 1 <= path_count <= MAX_VARIED_PATHS:
            message = f"must name from 1 to {MAX_VARIED_PATHS} paths, got {path_count}"
            raise InputError(message, key="vary")
        if self.paper and self.method != "sasoc-g":
            message = f'applies only to method = "sasoc-g", got method = "{self.method}"'
            raise InputError(message, key="paper")
        self.parse_requirements()

    def parse_ranges(self) -> dict[str, tuple[float, float]]:
        """Return the lowest and highest value for each path of `vary`. Integers keep their type."""
        ranges = {}
        for path, limits in flatten_table(self.vary, lambda table: False).items():
            with add_error_context(f"vary.{path}"):
                if path.partition(".")[0] in ("run", "sweep", "tune") or "." not in path:
                    raise InputError("must be the path of a model's or a controller's number")
                if not isinstance(limits, list | tuple) or len(limits) != 2:
                    raise InputError(f"must be [lowest, highest], got {limits!r:.60}")
                low, high = limits
                if convert_value(low, float) > convert_value(high, float):
                    raise InputError(f"must have the lower end first, got {limits}")
                ranges[path] = (low, high)
        return ranges

    def parse_requirements(self) -> list[Requirement]:
        """Return the requirements in `require`."""
        requirements = []
        for metric, text in flatten_table(self.require, lambda table: False).items():
            with add_error_context(f"require.{metric}"):
                requirements.append(Requirement.parse(metric.replace('"', ""), text))
        return requirements
