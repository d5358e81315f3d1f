"""The `<stop>` elements of SUMO's route files, which affect routes but take no time."""

from xml.etree.ElementTree import Element

from linksim.errors import InputError
from linksim.traffic.sumo.attributes import is_true, parse_time

STOPPING_PLACE_TAGS = ("busStop", "trainStop", "containerStop", "chargingStation", "parkingArea")
_TRANSIT_TAGS = ("busStop", "trainStop")
_MAX_TRANSIT_DWELL_TIME = 120.0


def check_stop(stop: Element, ignore_stops: bool) -> None:
    """Raise InputError if `stop` changes the traffic by more than a short transit stop does.

    If `ignore_stops` is true, a stop that only delays its vehicle is accepted.
    """
    attributes = stop.attrib
    for name in ("split", "join"):
        if name in attributes:
            raise InputError(f"<stop> {name} is not supported; remove it")
    if attributes.get("jump", "-1") != "-1":
        raise InputError("<stop> jump is not supported; split the route into two trips")
    if ignore_stops:
        return
    is_transit = any(tag in attributes for tag in _TRANSIT_TAGS)
    names = [name for name in ("triggered", "containerTriggered") if is_true(attributes, name)]
    max_duration = _MAX_TRANSIT_DWELL_TIME if is_transit else 0.0
    if parse_time(attributes, "duration", 0.0, is_signed=True) > max_duration:
        names.append("duration")
    if not is_transit:
        names += [
            name for name in ("until", "expected", "expectedContainers") if name in attributes
        ]
    if names:
        raise InputError(
            f"<stop> {names[0]}={attributes[names[0]]!r:.60} is not simulated; remove the stop,"
            " or set traffic.sumo.ignore_stops = true to pass it without stopping"
        )


def get_stop_edge_id(stop: Element, stopping_place_lanes: dict[str, str]) -> str:
    """Return the ID of the edge of `stop`; `stopping_place_lanes` has lane IDs by stop ID."""
    if "edge" in stop.attrib:
        return stop.attrib["edge"]
    if "lane" in stop.attrib:
        return stop.attrib["lane"].rpartition("_")[0]
    for tag in STOPPING_PLACE_TAGS:
        stop_id = stop.get(tag)
        if stop_id is not None:
            if stop_id not in stopping_place_lanes:
                raise InputError(
                    f"<stop> {tag}={stop_id!r:.60} determines the route but is not defined;"
                    " add its file to traffic.sumo.routes"
                )
            return stopping_place_lanes[stop_id].rpartition("_")[0]
    raise InputError("<stop> needs an edge or a lane; run duarouter to map lon and lat")
