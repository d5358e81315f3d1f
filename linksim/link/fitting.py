"""`linksim fit` for the link: its capacity, controllers, `[tune]` table and blocking."""

from collections.abc import Mapping
from typing import Any, override

from linksim.api.fit import FitStatistic
from linksim.api.metrics import TOTAL
from linksim.api.run import RunSettings
from linksim.config.schema import structure
from linksim.config.writer import Section
from linksim.link.baseline import simulate_baseline
from linksim.link.builder import build_link
from linksim.link.config import LinkSettings
from linksim.numerics.decimals import round_significant
from linksim.workload.fitting.pipeline import FittedScenario, ModelTable
from linksim.workload.fitting.request_validation import SIMULATED_REQUEST_COUNT, validate_requests
from linksim.workload.fitting.requests import (
    CENSORED_DEMAND_NOTE,
    REQUEST_KEY_COMMENTS,
    RequestFitInput,
    RequestFitter,
    create_tune_section,
    read_fit_input,
)
from linksim.workload.fitting.validation import VALIDATION_STREAMS, Validation

# Blocking is compared at these fractions of the capacity.
_CAPACITY_FRACTIONS = (1, 0.75, 0.5)
# The log and the model are compared without these user settings.
_NEUTRAL_KEYS = frozendict(load=1, discount_rate=0)


class LinkFitter(RequestFitter):
    """Fits a link scenario to a log of requests."""

    model_name = "link"

    @override
    def read_trace(self, table: ModelTable) -> RequestFitInput:
        settings = structure({"capacity": 1, **table}, LinkSettings)
        return read_fit_input(settings, self.resolve_path)

    @override
    def fit_scenario(self, table: ModelTable, trace: RequestFitInput) -> FittedScenario:
        capacity = table.get("capacity", round_significant(trace.peak_usage, 12) or 1)
        fitted_table = {"capacity": capacity, **trace.fit_demand(table)}
        key_comments = dict(REQUEST_KEY_COMMENTS)
        if "capacity" not in table:
            key_comments["capacity"] = "The peak usage in the log."
        controllers = _create_controllers_section(fitted_table["classes"])
        tune = create_tune_section(self.model_name, fitted_table, trace.peak_usage)
        return FittedScenario(
            title=trace.title,
            time_unit=fitted_table.get("time_unit"),
            notes=[*trace.notes, CENSORED_DEMAND_NOTE.format(self.model_name)],
            table=fitted_table,
            key_comments=key_comments,
            class_comments=trace.class_comments,
            sections={"controllers": controllers, "tune": tune},
            replay_table={"capacity": capacity, **trace.create_replay_table(table)},
            replay_sections={"controllers": controllers},
        )

    @override
    def validate_scenario(
        self, table: ModelTable, trace: RequestFitInput, fitted_table: ModelTable
    ) -> Validation:
        _, workload = build_link({**fitted_table, **_NEUTRAL_KEYS}, self.resolve_path)
        capacities = [fitted_table["capacity"] * fraction for fraction in _CAPACITY_FRACTIONS]
        if (trace.log.sample.size % 1).any():
            capacities = [round_significant(capacity) for capacity in capacities]
        else:
            capacities = [max(1, int(capacity)) for capacity in capacities]
        blocking = [
            FitStatistic(
                f"blocking at capacity {capacity:,.10g}",
                TOTAL,
                self._simulate_blocking(table, capacity),
                self._simulate_blocking(fitted_table, capacity),
            )
            for capacity in dict.fromkeys(capacities)
        ]
        return validate_requests(trace.log, workload, blocking)

    def _simulate_blocking(self, table: ModelTable, capacity: float) -> float:
        """Return the blocking of always-accept for the demand of `table` at this `capacity`."""
        table = {**table, **_NEUTRAL_KEYS, "capacity": capacity}
        link, workload = build_link(table, self.resolve_path)
        request_count = None if workload.is_replay else SIMULATED_REQUEST_COUNT
        plan = workload.resolve_plan(RunSettings(requests=request_count, resamples=0, rows="all"))
        stream = workload.create_stream(plan, VALIDATION_STREAMS)
        return float(simulate_baseline(link, stream)["blocking"][0])


def _create_controllers_section(classes: Mapping[str, Mapping[str, Any]]) -> Section:
    """Return the controllers to compare on the fitted `classes`."""
    controllers = {"always-accept": Section()}
    first_class, *other_classes = classes.values()
    # If all requests have the same size and reward, refusing one gains nothing.
    if other_classes or any(isinstance(first_class[key], dict) for key in ("size", "reward")):
        controllers["threshold"] = Section(
            {"limits": "tuned"}, "Refuses a class above its occupancy threshold."
        )
        controllers["approx-dp"] = Section(
            comment="Compares each request's reward with the estimated cost of its capacity."
        )
    return Section(controllers)
