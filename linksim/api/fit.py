"""The result of fitting a model to a log."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import attrs

from linksim.api.charts import Curve


class FitStatistic(NamedTuple):
    """The value of a `metric` for a `group`, in the `log` and in the fitted `model`."""

    metric: str
    group: str
    log: float
    model: float


@attrs.frozen(kw_only=True)
class FitOutput:
    """A fitted scenario and its comparison with the log.

    Parameters
    ----------
    title
        One line that says what was fitted.
    scenario
        The fitted scenario as TOML, with comments.
    replay
        Maps the log's path to a scenario, as TOML, that runs the same controllers on the log.
    table
        The model's table that replays the log, with the detected columns in its `trace`.
    statistics, curves
        The comparison of the log with demand that was simulated from the scenario.
    notes
        What a user of the scenario must know, such as placeholders and mismatches.
    """

    title: str
    scenario: str
    replay: Callable[[str], str]
    table: Mapping[str, Any]
    statistics: list[FitStatistic]
    curves: list[Curve]
    notes: list[str]
