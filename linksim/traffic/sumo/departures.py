"""The departure times of SUMO's vehicles, trips and flows."""

import math
import re
from typing import NamedTuple

from linksim.config.units import DAY, HOUR
from linksim.errors import InputError
from linksim.traffic.sumo.attributes import Attributes, parse_integer, parse_number, parse_time
from linksim.traffic.sumo.inputs import SumoInputs

_RATE_ATTRIBUTES = ("period", "vehsPerHour", "perHour", "probability")
_SCALE_RESOLUTION = 1000
# SUMO stores times in milliseconds, which can add one vehicle to a flow with vehsPerHour.
_TIME_DECIMALS = 3
_MIN_PERIOD = 10**-_TIME_DECIMALS
_EPSILON = 1e-9


class FixedDepartures(NamedTuple):
    """`vehicle_count` departures from `begin`, at intervals of `period` seconds."""

    begin: float
    period: float
    vehicle_count: int

    @property
    def end(self) -> float:
        """One second after the last departure."""
        return self.begin + (self.vehicle_count - 1) * self.period + 1


class RandomDepartures(NamedTuple):
    """Departures at random times from `begin` to `end`, with a mean of `rate` per second."""

    begin: float
    end: float
    rate: float
    is_bernoulli: bool
    """True for one trial per second, False for a Poisson process."""
    has_fixed_count: bool
    """Whether each replication has exactly `vehicle_count` departures."""

    @property
    def vehicle_count(self) -> float:
        """The expected number of departures."""
        return self.rate * (self.end - self.begin)


type Departures = FixedDepartures | RandomDepartures


def parse_vehicle_departures(
    attributes: Attributes, settings: SumoInputs, scale: float, vehicle_index: int
) -> FixedDepartures:
    """Return the departures of a `<vehicle>` or `<trip>` with `attributes`, under `settings`.

    As in SUMO, `vehicle_index` determines whether a fractional `scale` is rounded up or down.
    """
    fraction = round(scale % 1 * _SCALE_RESOLUTION)
    has_extra_copy = vehicle_index * fraction % _SCALE_RESOLUTION < fraction
    depart = _parse_start(attributes, "depart", settings)
    return FixedDepartures(depart, 0.0, int(scale) + has_extra_copy)


def parse_flow_departures(attributes: Attributes, settings: SumoInputs, scale: float) -> Departures:
    """Return the departures of a `<flow>` with `attributes` under `settings`, times `scale`."""
    begin = _parse_start({"begin": "begin", **attributes}, "begin", settings)
    rate_names = [name for name in _RATE_ATTRIBUTES if name in attributes]
    if len(rate_names) > 1:
        raise InputError(f"has both {rate_names[0]} and {rate_names[1]}; remove one")
    has_number = "number" in attributes
    if not (rate_names or has_number):
        raise InputError("needs a number, period, vehsPerHour or probability")
    number = parse_integer(attributes, "number") if has_number else math.inf
    if rate_names and has_number:
        default_end = math.inf
    else:
        default_end = begin + DAY if settings.end is None else max(begin, settings.end)
    end = parse_time(attributes, "end", default_end)
    if end < begin:
        if "begin" in attributes:
            raise InputError(f"end ({end:g}) is before begin ({begin:g})")
        return FixedDepartures(begin, 0.0, 0)
    is_outside_run = end == begin and "end" not in attributes
    if scale == 0 or number == 0 or is_outside_run:
        return FixedDepartures(begin, 0.0, 0)

    if not rate_names:
        return _scale_flow(begin, (end - begin) / number, number, scale)
    rate, is_random = _parse_rate(attributes, rate_names[0])
    if rate == 0:
        return FixedDepartures(begin, 0.0, 0)
    if is_random:
        last_time = begin + number / rate
        is_bernoulli = "probability" in attributes
        has_fixed_count = last_time <= end
        return RandomDepartures(
            begin, min(end, last_time), rate * scale, is_bernoulli, has_fixed_count
        )
    period = max(round(1 / rate, _TIME_DECIMALS), _MIN_PERIOD)
    vehicle_count = math.ceil(min(number, (end - begin) / period - _EPSILON))
    return _scale_flow(begin, period, vehicle_count, scale)


def _scale_flow(begin: float, period: float, count: float, scale: float) -> FixedDepartures:
    """Return `count` departures from `begin`, one per `period`, at `scale` times the density."""
    return FixedDepartures(begin, period / scale, math.floor(count * scale + 0.5))


def _parse_start(attributes: Attributes, name: str, settings: SumoInputs) -> float:
    """Return the time `name` of `attributes`, where "begin" is the start time in `settings`."""
    if attributes.get(name) == "begin":
        return settings.begin or 0.0
    return parse_time(attributes, name)


def _parse_rate(attributes: Attributes, name: str) -> tuple[float, bool]:
    """Return the vehicles per second that `name` of `attributes` sets, and if they are random."""
    if name == "probability":
        probability = parse_number(attributes, name)
        if probability > 1:
            raise InputError(f"probability must be at most 1, got {probability:g}")
        return probability, True
    if name != "period":
        return parse_number(attributes, name) / HOUR, False
    if exponential := re.fullmatch(r"exp\((.*)\)", attributes[name]):
        return parse_number({name: exponential[1]}, name), True
    period = parse_time(attributes, name)
    if period < _MIN_PERIOD:
        raise InputError(f"period must be at least {_MIN_PERIOD:g}, got {period:g}")
    return 1 / period, False
