"""Fits classes of requests with a size, a holding time and a reward, for any model of them."""

import math
from collections.abc import Mapping
from typing import Any, override

import attrs
import numpy as np

from linksim.api.model import PathResolver
from linksim.config.units import DAY, HOUR
from linksim.config.writer import Section
from linksim.errors import InputError, add_error_context
from linksim.numerics.decimals import round_significant
from linksim.workload.fitting.arrivals import ARRIVAL_KEY_COMMENTS, ArrivalFit, fit_arrivals
from linksim.workload.fitting.classes import classify_by_size, compute_size_correlation, fit_class
from linksim.workload.fitting.columns import detect_log_columns
from linksim.workload.fitting.pipeline import Fitter, ModelTable
from linksim.workload.fitting.sample import RequestLog, RequestSample, create_request_log
from linksim.workload.requests.config import RequestSettings
from linksim.workload.requests.pricing import Pricing
from linksim.workload.requests.trace import RequestTrace
from linksim.workload.requests.trace_reader import read_trace

REQUEST_KEY_COMMENTS = ARRIVAL_KEY_COMMENTS | {
    "load": "Scales all the demand.",
    "reward_per": "The reward is a price for each unit of this.",
}
CENSORED_DEMAND_NOTE = (
    "a log of served requests understates demand, since the blocked ones are not in it;"
    " try a {}.load above 1"
)
# `tune` searches capacities up to this multiple of the peak usage, to allow for growth.
MAX_CAPACITY_RATIO = 20
_MIN_PEAK_FOR_INTEGER_SEARCH = 100
_MAX_CLASS_COUNT = 200
_COPIED_KEYS = ("discount_rate", "holding_known", "penalty", "load")
# A fitted scenario has the first unit whose limit, in seconds, exceeds the median holding time.
_UNIT_LIMITS = {"s": 60, "min": 2 * HOUR, "h": 2 * DAY, "d": np.inf}


@attrs.frozen(eq=False, kw_only=True)
class RequestFitInput:
    """A log of requests that is ready to be fitted.

    Parameters
    ----------
    settings
        The user's settings.
    log
        The measured rows, in the unit and with the classes of the fitted scenario.
    peak_usage
        The largest total size of the requests in progress at one time.
    has_row_rewards
        Whether rewards come from a column, or depend on size or time.
    implicit_arrival_unit
        The unit of Unix times that neither the settings nor the headers state.
    notes
        What a user must know about the log.
    """

    settings: RequestSettings
    log: RequestLog
    peak_usage: float
    has_row_rewards: bool
    implicit_arrival_unit: str | None
    notes: list[str]

    @property
    def title(self) -> str:
        """One line that says what is fitted."""
        return f"Fitted to {len(self.log.sample):,} requests of {self.log.file_name}"

    @property
    def class_comments(self) -> dict[str, str]:
        """A comment on each class, by name."""
        row_counts = np.bincount(self.log.sample.class_index)
        return {
            name: f"From {row_count:,} requests."
            for name, row_count in zip(self.log.class_names, row_counts, strict=True)
        }

    def fit_demand(self, table: ModelTable, arrivals: ArrivalFit | None = None) -> dict[str, Any]:
        """Return the request keys of a fitted scenario, with some from the user's `table`.

        `arrivals` replace the arrival keys that would be fitted.
        """
        log = self.log
        arrivals = arrivals or fit_arrivals(log)
        min_holding = log.sample.holding[log.sample.holding > 0].min() / 10
        classes = {}
        for index, name in enumerate(log.class_names):
            class_keys = fit_class(
                log.sample.select_class(index), self.has_row_rewards, min_holding
            )
            [class_settings] = self.settings.get_class_settings([name])
            if class_settings.penalty is not None:
                class_keys["penalty"] = class_settings.penalty
            classes[name] = arrivals.by_class[index] | class_keys
        keys: dict[str, Any] = {"load": 1}
        if log.seconds:
            keys["time_unit"] = log.unit
        keys |= {key: table[key] for key in _COPIED_KEYS if key in table}
        return keys | arrivals.shared | {"classes": classes}

    def create_replay_table(self, table: ModelTable) -> dict[str, Any]:
        """Return the user's `table` with a holdout, and in the unit of the fitted scenario."""
        replay_table = {"load": 1, **table, "trace": {"train_fraction": 0.5, **table["trace"]}}
        if self.log.seconds:
            replay_table["time_unit"] = self.log.unit
        if self.implicit_arrival_unit:
            replay_table["trace"]["arrival_unit"] = self.implicit_arrival_unit
        return replay_table


class RequestFitter(Fitter[RequestFitInput]):
    """The base of the fitter of a model whose settings extend `RequestSettings`."""

    replay_title = (
        "A holdout evaluation: controllers learn from the log's earlier half,"
        " and are scored on the rest"
    )

    @override
    def detect_columns(self, trace_keys: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
        keys, notes = detect_log_columns(
            trace_keys, self.resolve_path, ("size", "reward", "class"), has_departures=True
        )
        if "impute_missing_ends" not in trace_keys:
            keys["impute_missing_ends"] = True
        return keys, notes


def read_fit_input(settings: RequestSettings, resolve_path: PathResolver) -> RequestFitInput:
    """Read `settings.trace`, whose file `resolve_path` locates, and prepare it for a fit."""
    with add_error_context("trace"):
        trace = read_trace(settings, resolve_path)
    return create_fit_input(settings, trace)


def create_fit_input(
    settings: RequestSettings, trace: RequestTrace, keeps_unit: bool = False
) -> RequestFitInput:
    """Prepare `trace`, which `settings` describe, for a fit.

    `keeps_unit` says that a further setting of the model is measured in the trace's unit of time.
    """
    assert settings.trace is not None
    with add_error_context("trace"):
        log = create_request_log(
            trace.file,
            trace.clock,
            settings.trace,
            trace.class_names,
            _MAX_CLASS_COUNT,
            class_index=trace.class_index,
            holding=trace.compute_holding_times(slice(None), trace.last_time),
            is_open=np.isinf(trace.clock.departure),
            size=trace.size,
        )
        open_row_notes = _impute_open_classes(log)
    rows = trace.clock.get_measured_range().rows
    pricing = Pricing.from_settings(settings, trace.class_names)
    rewards = pricing.compute_rewards(
        trace.price[rows], log.sample.size, log.sample.holding, trace.class_index[rows]
    )
    log = log.replace_columns(reward=rewards)
    peak_usage = compute_peak_usage(log.sample)

    implicit_unit = None
    if unit := trace.clock.known_unit:
        implicit_unit = None if log.unit else unit
        keeps_unit = keeps_unit or _depends_on_unit(settings)
        log = log.convert_unit(unit if keeps_unit else _select_unit(log))
    notes = [*trace.notes, *log.get_recording_notes(), *open_row_notes]

    has_classes = settings.trace.class_ is not None or settings.classes
    if not has_classes and compute_size_correlation(log.sample):
        class_names, class_index = classify_by_size(log.sample.size)
        log = attrs.evolve(log.replace_columns(class_index=class_index), class_names=class_names)
        notes.append("holding times depend on size, so the classes are bands of size")
    for index, name in enumerate(log.class_names):
        correlation = compute_size_correlation(log.sample.select_class(index))
        if correlation:
            notes.append(
                f"in class {name!r} size and holding time are correlated ({correlation:.2f}),"
                " but the scenario samples them independently"
            )
    return RequestFitInput(
        settings=settings,
        log=log,
        peak_usage=peak_usage,
        has_row_rewards=isinstance(settings.trace.reward, str) or not pricing.is_flat,
        implicit_arrival_unit=implicit_unit,
        notes=notes,
    )


def _impute_open_classes(log: RequestLog) -> list[str]:
    """Give each class of `log` that has no completed request the others' holding times, in place.

    Returns notes on those classes, and on the requests that remain open.
    """
    holding = log.sample.holding
    is_open = log.sample.is_open
    if not holding[~is_open].any():
        raise InputError(f"no completed request of {log.file_name} has a holding time above 0")
    rng = np.random.default_rng(0)
    notes = []
    for index, name in enumerate(log.class_names):
        is_in_class = log.sample.class_index == index
        if is_open[is_in_class].all():
            notes.append(f"no request of class {name!r} has ended, so it has the others' times")
            holding[is_in_class] = rng.choice(holding[~is_open & (holding > 0)], is_in_class.sum())
            is_open[is_in_class] = False
    if is_open.any():
        notes.append(
            f"{is_open.sum():,} of the requests were still open,"
            " so their holding times count as lower bounds"
        )
    return notes


def create_tune_section(model_name: str, fitted_table: ModelTable, peak_usage: float) -> Section:
    """Return a `[tune]` table that sizes `capacity` in `fitted_table`, from its `peak_usage`.

    `model_name` is the key of that table.
    """
    max_capacity = MAX_CAPACITY_RATIO * max(peak_usage, fitted_table["capacity"])
    sizes = [keys["size"] for keys in fitted_table["classes"].values()]
    has_integer_sizes = all(isinstance(size, int) for size in sizes) or not peak_usage % 1
    bounds: list[float]
    if has_integer_sizes or peak_usage >= _MIN_PEAK_FOR_INTEGER_SEARCH:
        bounds = [1, math.ceil(max_capacity)]
    else:
        # `tune` searches between float bounds continuously.
        bounds = [float(round_significant(bound)) for bound in (max_capacity / 1e4, max_capacity)]
    return create_sizing_section(f"{model_name}.capacity", bounds)


def create_sizing_section(key: str, bounds: list[float]) -> Section:
    """Return a `[tune]` table that minimizes the setting `key` within `bounds`, at 1% blocking."""
    return Section(
        {"minimize": key, "vary": {key: bounds}, "require": {"blocking": "<= 1%"}},
        f"For `linksim tune`: the smallest {key.rpartition('.')[2]} that blocks at most 1% of the"
        " requests.",
    )


def compute_peak_usage(sample: RequestSample) -> float:
    """Return the largest total size of the requests of `sample` in progress at one time."""
    # Slightly early, since the sum may round to just after an arrival that it equals.
    departure = np.where(sample.is_open, np.inf, sample.arrival + sample.holding * (1 - 1e-6))
    release_rows = np.maximum(sample.arrival.searchsorted(departure), np.arange(len(sample)) + 1)
    released_size = np.bincount(release_rows, sample.size, len(sample) + 1)[:-1]
    return float((sample.size - released_size).cumsum().max())


def _depends_on_unit(settings: RequestSettings) -> bool:
    """Return whether `settings` name a unit of time, or have a number that is measured in one."""
    trace = settings.trace
    assert trace is not None
    times = (trace.from_, trace.until, trace.longest_gap, settings.cycle, settings.window)
    return (
        any((settings.time_unit, trace.arrival_unit, trace.holding_unit, settings.discount_rate))
        or "time" in settings.reward_per
        or any(isinstance(time, float) for time in times)
        or any(each.expected_holding or each.reward_per for each in settings.classes.values())
    )


def _select_unit(log: RequestLog) -> str:
    """Return the unit in which the median holding time of `log` is most readable."""
    assert log.seconds
    median_seconds = float(np.median(log.sample.holding)) * log.seconds
    return next(unit for unit, limit in _UNIT_LIMITS.items() if median_seconds < limit)
