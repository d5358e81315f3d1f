"""Reads vehicles, trips and flows from SUMO's route files."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from linksim.errors import InputError, add_error_context
from linksim.traffic.sumo.attributes import (
    Attributes,
    is_true,
    parse_integer,
    parse_number,
    parse_xml,
)
from linksim.traffic.sumo.departures import (
    Departures,
    parse_flow_departures,
    parse_vehicle_departures,
)
from linksim.traffic.sumo.inputs import SumoInputs
from linksim.traffic.sumo.stops import STOPPING_PLACE_TAGS, check_stop, get_stop_edge_id
from linksim.traffic.sumo.vehicle_types import DEFAULT_TYPE_ID, VehicleTypes

_MAX_VEHICLES = 10_000_000
_MAX_REPEATED_EDGES = 1_000_000
_TYPE_TAGS = ("vType", "vTypeDistribution")
_ROUTE_TAGS = ("route", "routeDistribution")
_VEHICLE_TAGS = ("vehicle", "trip", "flow")
_UNSUPPORTED_TAGS = {
    "include": "list its file in traffic.sumo.routes",
    "tlLogic": "list its file in traffic.sumo.additional",
    **dict.fromkeys(("WAUT", "calibrator", "rerouter", "variableSpeedSign"), "remove it"),
}
_LOCATION_SUFFIXES = ("Taz", "Junction", "Junctions", "XY", "LonLat")

type Edges = tuple[Any, ...]
type WeightedEdges = list[tuple[Edges, float]]
"""Sequences of edges, with probabilities that add up to 1."""


class Route(NamedTuple):
    """A sequence of sumolib `edges`, driven by a vehicle of `vehicle_class`."""

    edges: Edges
    vehicle_class: str


type RouteChoices = tuple[tuple[Route, float], ...]
"""Routes, each with its probability."""


class Flow(NamedTuple):
    """The route `choices` and the `departures` of one `<vehicle>`, `<trip>` or `<flow>`."""

    choices: RouteChoices
    departures: Departures


class RouteReader:
    """Collects the flows of route files, for the sumolib network `net` and for `settings`."""

    def __init__(self, net: Any, settings: SumoInputs) -> None:
        self.flows: list[Flow] = []
        self.ignored_counts: Counter[str] = Counter()
        """The number of elements that are not simulated, by tag."""
        self.unsorted_count = 0
        """The number of flows that start before an earlier one of their file."""
        self.program_elements: list[tuple[Path, Element]] = []
        """The `<tlLogic>` elements of the additional files, each with its file."""
        self._net = net
        self._settings = settings
        self._types = VehicleTypes()
        self._routes: dict[str, WeightedEdges] = {}
        self._stopping_place_lanes: dict[str, str] = {}
        self._definitions: set[tuple[str, float]] = set()
        self._vehicle_count = 0.0
        self._listed_count = 0
        self._latest_begin = 0.0
        self._get_path = functools.cache(self._find_fastest_path)

    def read_files(self) -> None:
        """Read the additional files and the route files. Types and stopping places apply to all."""
        paths = (*self._settings.additional, *self._settings.routes)
        roots = [parse_xml(path) for path in paths]
        for path, root in zip(paths, roots, strict=True):
            for element in root:
                if element.tag in _TYPE_TAGS:
                    with add_error_context(_format_element(element), file=path.name):
                        self._types.add_type(element)
                elif element.tag in STOPPING_PLACE_TAGS:
                    self._stopping_place_lanes[element.get("id", "")] = element.get("lane", "")
        for path, root in zip(paths, roots, strict=True):
            self._latest_begin = 0.0
            for element, defaults in _iter_elements(root):
                if element.tag == "tlLogic" and path in self._settings.additional:
                    self.program_elements.append((path, element))
                    continue
                with add_error_context(_format_element(element), file=path.name):
                    self._read_element(element, defaults)

    def _read_element(self, element: Element, defaults: Attributes) -> None:
        """Read a top-level `element`; `defaults` are the times of its `<interval>`."""
        if element.tag in _UNSUPPORTED_TAGS:
            raise InputError(f"is not supported; {_UNSUPPORTED_TAGS[element.tag]}")
        if element.tag in (*_ROUTE_TAGS, *_VEHICLE_TAGS):
            for stop in element.iter("stop"):
                check_stop(stop, self._settings.ignore_stops)
                self.ignored_counts["stop"] += 1
        if element.tag in _ROUTE_TAGS:
            self._parse_routes(element)
        elif element.tag in _VEHICLE_TAGS:
            self._add_flow(element, defaults)
        elif element.tag not in (*_TYPE_TAGS, *STOPPING_PLACE_TAGS):
            _check_person_trips(element)
            self.ignored_counts[element.tag] += 1

    def _add_flow(self, element: Element, defaults: Attributes) -> None:
        type_id = element.get("type", DEFAULT_TYPE_ID)
        vehicle_type = self._types.get_type(type_id)
        if vehicle_type.error:
            raise InputError(f"type {type_id!r}: {vehicle_type.error}")
        departures: Departures
        if element.tag == "flow":
            attributes = {**defaults, **element.attrib}
            departures = parse_flow_departures(attributes, self._settings, vehicle_type.scale)
        else:
            departures = parse_vehicle_departures(
                element.attrib, self._settings, vehicle_type.scale, self._listed_count
            )
            self._listed_count += 1
        self._vehicle_count += departures.vehicle_count
        if self._vehicle_count > _MAX_VEHICLES:
            raise InputError(f"brings the vehicles to over {_MAX_VEHICLES:,}, which is the limit")
        if "id" in element.attrib:
            definition = (_format_element(element), departures.begin)
            if definition in self._definitions:
                raise InputError("id is defined twice with the same departure time; remove one")
            self._definitions.add(definition)
        if departures.begin < self._latest_begin:
            self.unsorted_count += 1
        self._latest_begin = max(self._latest_begin, departures.begin)
        choices = tuple(
            (Route(section, vehicle_class), class_probability * route_probability * probability)
            for vehicle_class, class_probability in vehicle_type.class_probabilities.items()
            for edges, route_probability in self._resolve_routes(element, vehicle_class)
            for section, probability in _select_sections(edges, element.attrib)
        )
        if departures.vehicle_count:
            self.flows.append(Flow(choices, departures))

    def _resolve_routes(self, element: Element, vehicle_class: str) -> WeightedEdges:
        """Return the routes of the vehicle, trip or flow `element` for `vehicle_class`."""
        embedded = next((child for child in element if child.tag in _ROUTE_TAGS), None)
        if embedded is not None:
            routes = self._parse_routes(embedded)
        elif "route" in element.attrib:
            routes = self._get_routes(element.attrib["route"])
        else:
            return [(self._route_trip(element, element.attrib, vehicle_class), 1.0)]
        if not is_true(element.attrib, "reroute"):
            return routes
        rerouted = []
        for edges, probability in routes:
            attributes = {**element.attrib, "from": edges[0].getID(), "to": edges[-1].getID()}
            rerouted.append((self._route_trip(element, attributes, vehicle_class), probability))
        return rerouted

    def _route_trip(self, element: Element, attributes: Attributes, vehicle_class: str) -> Edges:
        """Return the fastest path for `vehicle_class` between the edges in `attributes`.

        Without `via`, the path passes the stops of `element`.
        """
        for prefix, suffix in itertools.product(("from", "to", "via"), _LOCATION_SUFFIXES):
            if prefix + suffix in attributes and prefix not in attributes:
                raise InputError(f"{prefix}{suffix} is not supported; run duarouter on this file")
        via_ids = attributes.get("via", "").split() or [
            get_stop_edge_id(stop, self._stopping_place_lanes) for stop in element.findall("stop")
        ]
        edge_ids = [
            *attributes.get("from", "").split(),
            *via_ids,
            *attributes.get("to", "").split(),
        ]
        if not edge_ids:
            raise InputError("needs a route, or edges in from and to")
        waypoints = self._get_edges(edge_ids)
        path = [waypoints[0]]
        for start, end in itertools.pairwise(waypoints):
            path += self._get_path(start, end, vehicle_class)[1:]
        return tuple(path)

    def _parse_routes(self, element: Element) -> WeightedEdges:
        """Register and return the routes of a `<route>` or `<routeDistribution>` `element`."""
        if element.tag == "routeDistribution":
            routes = self._parse_distribution(element)
        elif "refId" in element.attrib:
            routes = self._get_routes(element.attrib["refId"])
        else:
            edges = self._get_edges(element.get("edges", "").split() or [""])
            repeat_count = parse_integer(element.attrib, "repeat", 0)
            if len(edges) * repeat_count > _MAX_REPEATED_EDGES:
                raise InputError(f"repeat adds over {_MAX_REPEATED_EDGES:,} edges, the limit")
            routes = [(edges * (repeat_count + 1), 1.0)]
        if "id" in element.attrib:
            self._routes[element.attrib["id"]] = routes
        return routes

    def _parse_distribution(self, element: Element) -> WeightedEdges:
        weights = itertools.chain(element.get("probabilities", "").split(), itertools.repeat("1"))
        members = [
            (self._get_routes(route_id), parse_number({"probabilities": text}, "probabilities"))
            for route_id, text in zip(element.get("routes", "").split(), weights, strict=False)
        ]
        members += [
            (self._parse_routes(route), parse_number(route.attrib, "probability", 1.0))
            for route in element.findall("route")
        ]
        total_weight = sum(weight for _, weight in members)
        if total_weight == 0:
            raise InputError("has no route with a probability above 0")
        return [
            (edges, probability * weight / total_weight)
            for routes, weight in members
            if weight
            for edges, probability in routes
        ]

    def _get_routes(self, route_id: str) -> WeightedEdges:
        if route_id not in self._routes:
            raise InputError(f"there is no route {route_id!r} before it")
        return self._routes[route_id]

    def _get_edges(self, edge_ids: list[str]) -> Edges:
        for edge_id in edge_ids:
            if not self._net.hasEdge(edge_id):
                raise InputError(f"the network has no edge {edge_id!r}")
        return tuple(map(self._net.getEdge, edge_ids))

    def _find_fastest_path(self, start: Any, end: Any, vehicle_class: str) -> Edges:
        if start is end:
            return (start,)
        path, _ = self._net.getFastestPath(start, end, vClass=vehicle_class)
        if not path:
            raise InputError(
                f"no road leads from {start.getID()!r} to {end.getID()!r}"
                f" for vClass {vehicle_class!r}"
            )
        return tuple(path)


def _format_element(element: Element) -> str:
    return f"{element.tag} {element.get('id')!r}" if "id" in element.attrib else element.tag


def _iter_elements(root: Element) -> Iterator[tuple[Element, Attributes]]:
    """Yield the definitions in `root` in file order, each with the times of its `<interval>`."""
    for element in root:
        if element.tag == "interval":
            times = {key: value for key, value in element.items() if key in ("begin", "end")}
            yield from ((child, times) for child in element)
        else:
            yield element, {}


def _check_person_trips(element: Element) -> None:
    """Raise InputError if the person `element` can add a vehicle to the network."""
    for trip in element.iter("personTrip"):
        for attributes in (trip.attrib, element.attrib):
            has_vehicle_mode = {"car", "bicycle"} & set(attributes.get("modes", "").split())
            if has_vehicle_mode or attributes.get("vTypes"):
                name = "modes" if has_vehicle_mode else "vTypes"
                raise InputError(
                    f"{name}={attributes[name]!r:.60} adds a vehicle, which is not supported;"
                    " define the vehicle as a <trip>"
                )


def _select_sections(edges: Edges, attributes: Attributes) -> WeightedEdges:
    """Return the sections of `edges` from `departEdge` to `arrivalEdge` of `attributes`."""
    sections = []
    first_indices = _parse_edge_indices(attributes, "departEdge", range(len(edges)), 0)
    for first in first_indices:
        remaining = range(first, len(edges))
        last_indices = _parse_edge_indices(attributes, "arrivalEdge", remaining, len(edges) - 1)
        probability = 1 / (len(first_indices) * len(last_indices))
        sections += [(edges[first : last + 1], probability) for last in last_indices]
    return sections


def _parse_edge_indices(attributes: Attributes, name: str, valid: range, default: int) -> range:
    """Return the equally likely indices in `valid` that `name` of `attributes` selects."""
    if attributes.get(name) == "random":
        return valid
    index = parse_integer(attributes, name, default)
    if index not in valid:
        raise InputError(f"{name} must be from {valid[0]} to {valid[-1]}, got {index}")
    return range(index, index + 1)
