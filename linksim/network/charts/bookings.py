"""How bookings build up against capacity, on a calendar or over a finite horizon."""

from collections.abc import Sequence

import numpy as np

from linksim.api.charts import Curve
from linksim.network.charts.sample_run import SampleRun
from linksim.network.charts.utilization import DIGIT_COUNT
from linksim.network.system import Network
from linksim.utils.arrays import Floats

_BUILD_UP_TITLE = "Bookings building up"
_LABEL = "Fraction of capacity booked"
_POINT_COUNT = 80
_MAX_PERIODS = 400
# The curve starts at this quantile of the lead times.
_LEAD_TIME_QUANTILE = 0.99


def create_booking_curves(network: Network, name: str, run: SampleRun) -> list[Curve]:
    """Return how the periods of `network` fill in the `run` of the controller `name`."""
    calendar = network.calendar
    assert calendar is not None
    admitted = run.admitted
    first_period = calendar.round_up(np.array([run.start]))[0]
    stop_period = calendar.round_down(np.array([run.end]))[0]
    if stop_period <= first_period or not len(admitted["load"]):
        return []
    first_periods = admitted["first_period"].clip(first_period, stop_period)
    stop_periods = admitted["stop_period"].clip(first_period, stop_period)
    is_cancelled = np.isfinite(admitted["exit_time"])

    def compute_booked_fraction(offset: float) -> float:
        """Return the mean over the periods of what is booked at `offset` from their start."""
        first = np.maximum(first_periods, calendar.round_up(admitted["request_time"] - offset))
        stop = stop_periods.astype(float)
        cancelled_from = calendar.round_up(admitted["exit_time"][is_cancelled] - offset)
        stop[is_cancelled] = np.minimum(stop[is_cancelled], cancelled_from)
        return float(admitted["load"] @ (stop - first).clip(0) / (stop_period - first_period))

    lead_times = admitted["use_end"] - admitted["request_time"]
    max_lead_time = np.quantile(lead_times, _LEAD_TIME_QUANTILE)
    offsets = np.linspace(-max_lead_time, calendar.period, _POINT_COUNT)
    fractions = np.array([compute_booked_fraction(offset) for offset in offsets])
    unit = f" ({network.time_unit})" if network.time_unit else ""
    x_label = f"Time from the start of a period{unit}"
    curves = _create_curves(_BUILD_UP_TITLE, x_label, name, offsets, fractions)

    periods = np.arange(first_period, min(stop_period, first_period + _MAX_PERIODS))
    loads = admitted["load"] * ~is_cancelled
    booked = _sum_until(first_periods, loads, periods) - _sum_until(stop_periods, loads, periods)
    times = calendar.clock.to_model_time(periods * calendar.period)
    return curves + _create_curves("Bookings by period", f"Time{unit}", name, times, booked)


def create_horizon_curves(network: Network, name: str, runs: Sequence[SampleRun]) -> list[Curve]:
    """Return how `network` fills over the horizon, as the mean of the `runs` of `name`."""
    times = np.linspace(runs[0].start, runs[0].end, _POINT_COUNT)
    fractions = np.mean(
        [_sum_until(run.admitted["request_time"], run.admitted["load"], times) for run in runs],
        axis=0,
    )
    x_label = f"Time ({network.time_unit})" if network.time_unit else "Period"
    return _create_curves(_BUILD_UP_TITLE, x_label, name, times, fractions)


def _sum_until(keys: Floats, amounts: Floats, limits: Floats) -> Floats:
    """Return, for each of the sorted `limits`, the sum of the `amounts` with `keys` up to it."""
    return np.bincount(limits.searchsorted(keys), amounts, len(limits) + 1).cumsum()[:-1]


def _create_curves(title: str, x_label: str, name: str, x: Floats, y: Floats) -> list[Curve]:
    """Return the curve `x`, `y` of the controller `name`, and the capacity as a reference."""
    return [
        Curve(title, x_label, _LABEL, name, x.tolist(), y.round(DIGIT_COUNT).tolist()),
        Curve(title, x_label, _LABEL, "Capacity", [float(x[0]), float(x[-1])], [1.0, 1.0]),
    ]
