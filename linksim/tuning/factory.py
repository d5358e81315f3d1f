"""Reads a scenario for tuning, and creates the search that its `[tune]` table requires."""

import functools
from collections.abc import Iterable

import attrs

from linksim.api.capabilities import HasDefaultSearch
from linksim.api.run import ProgressCallback
from linksim.api.search import SearchStrategy
from linksim.config.overrides import get_value_at_path, split_path
from linksim.config.schema import convert_table, structure
from linksim.config.sweep import SweepPoint
from linksim.errors import InputError, add_error_context, format_unknown_name
from linksim.runtime.scenario import RawScenario, Scenario, read_scenario
from linksim.study.plan import StudyPlan
from linksim.tuning.config import TuneSettings
from linksim.tuning.evaluator import Evaluator
from linksim.tuning.range_search import RangeSearch
from linksim.tuning.search import Search
from linksim.tuning.strategy_search import StrategySearch


class SearchFactory:
    """Creates a search for each point of the sweep of `raw_scenario`.

    Attributes
    ----------
    scenario
        The validated scenario, with the changes that the search needs.
    controller_name
        The controller to tune.
    """

    def __init__(self, raw_scenario: RawScenario) -> None:
        with add_error_context(file=raw_scenario.location.name):
            with add_error_context("tune"):
                self._tune_table = convert_table(raw_scenario.table.get("tune", {}))
            self._has_ranges = "vary" in self._tune_table
            read = self._read_with_ranges if self._has_ranges else self._read_with_strategy
            self.scenario, self.controller_name = read(raw_scenario)

    def create_search(self, sweep_point: SweepPoint, progress: ProgressCallback) -> Search:
        """Return the search at `sweep_point`, which reports to `progress`."""
        strategy = _create_strategy(self.scenario.with_point(sweep_point), self.controller_name)
        with add_error_context(file=self.scenario.name):
            settings = self._read_settings(strategy)
            swept_paths = settings.parse_ranges().keys() & sweep_point.keys()
            if swept_paths:
                message = f"{min(swept_paths)} cannot be both swept and tuned"
                raise InputError(message, key="tune.vary")
        evaluator = Evaluator(self._study, settings, self.controller_name, sweep_point, progress)
        if self._has_ranges or strategy is None:
            return RangeSearch(evaluator, self.scenario)
        return StrategySearch(evaluator, strategy)

    @functools.cached_property
    def _study(self) -> StudyPlan:
        """The study of the tuned controller alone."""
        name = self.controller_name
        controllers = {name: self.scenario.controller_factory.tables[name]}
        table = {**self.scenario.table, "controllers": controllers}
        return StudyPlan(attrs.evolve(self.scenario, table=table))

    def _read_with_ranges(self, raw_scenario: RawScenario) -> tuple[Scenario, str]:
        settings = self._read_settings(None)
        ranges = settings.parse_ranges()
        # The model cannot be built without a value for each varied path.
        missing_values = {
            path: high
            for path, (_, high) in ranges.items()
            if not path.startswith("controllers.")
            and get_value_at_path(raw_scenario.table, path) is None
        }
        scenario = read_scenario(raw_scenario, missing_values)
        return scenario, _select_controller(scenario, ranges, settings.controller)

    def _read_with_strategy(self, raw_scenario: RawScenario) -> tuple[Scenario, str]:
        scenario = read_scenario(raw_scenario)
        name = _select_controller(scenario, (), self._tune_table.get("controller"))
        strategy = _create_strategy(scenario, name)
        if strategy is None:
            raise InputError("has no [tune] table with a `vary`, so there is nothing to vary")
        controllers = {name: scenario.controller_factory.tables[name]}
        return read_scenario(scenario, strategy.overrides, controllers), name

    def _read_settings(self, strategy: SearchStrategy | None) -> TuneSettings:
        """Return the `[tune]` table, with the ranges and requirements of `strategy` as defaults."""
        table = dict(self._tune_table)
        with add_error_context("tune"):
            # Without the model's requirements, the lowest cost is that of doing nothing.
            if strategy and (not self._has_ranges or table.get("maximize") is None):
                table.setdefault("vary", {path: [0, strategy.maximum] for path in strategy.start})
                table["require"] = strategy.require | convert_table(table.get("require", {}))
            return structure(table, TuneSettings)


def _create_strategy(scenario: Scenario, controller_name: str) -> SearchStrategy | None:
    """Return the default search of the model of `scenario`, or None if it has none."""
    if not isinstance(scenario.model, HasDefaultSearch):
        return None
    table = scenario.controller_factory.tables[controller_name]
    return scenario.model.create_search_strategy(controller_name, table)


def _select_controller(
    scenario: Scenario, varied_paths: Iterable[str], requested_name: str | None
) -> str:
    """Return `requested_name`, else the controller in `varied_paths`, else the first one."""
    names = list(scenario.controller_factory.tables)
    candidates = {keys[1] for keys in map(split_path, varied_paths) if keys[0] == "controllers"}
    if requested_name is not None:
        candidates.add(str(requested_name))
    if len(candidates) > 1:
        message = f"can tune one controller at a time, got {sorted(candidates)}"
        raise InputError(message, key="tune")
    name = candidates.pop() if candidates else names[0]
    if name not in names:
        raise InputError(format_unknown_name("controller", name, names), key="tune")
    return name
