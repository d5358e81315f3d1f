"""The vehicle types and type distributions of SUMO's route files."""

from collections import defaultdict
from typing import NamedTuple
from xml.etree.ElementTree import Element

from linksim.errors import InputError
from linksim.traffic.sumo.attributes import is_true, parse_number

DEFAULT_TYPE_ID = "DEFAULT_VEHTYPE"
_DEFAULT_CLASSES = {
    DEFAULT_TYPE_ID: "passenger",
    "DEFAULT_BIKETYPE": "bicycle",
    "DEFAULT_TAXITYPE": "taxi",
    "DEFAULT_RAILTYPE": "rail",
    "DEFAULT_PEDTYPE": "pedestrian",
    "DEFAULT_CONTAINERTYPE": "container",
}


class VehicleType(NamedTuple):
    """The properties of a `<vType>` or `<vTypeDistribution>` that affect routes and counts."""

    class_probabilities: dict[str, float]
    scale: float = 1.0
    """The factor on the number of vehicles."""
    weight: float = 1.0
    """The default weight in a distribution."""
    error: str = ""
    """The reason why a vehicle cannot use this type, if there is one."""


class VehicleTypes:
    """The types that the route files define, by ID."""

    def __init__(self) -> None:
        self._types = {key: VehicleType({name: 1.0}) for key, name in _DEFAULT_CLASSES.items()}

    def add_type(self, element: Element) -> VehicleType:
        """Register and return the `<vType>` or `<vTypeDistribution>` `element`."""
        if element.tag == "vType":
            vehicle_type = self._parse_type(element)
        else:
            vehicle_type = self._parse_distribution(element)
        if "id" in element.attrib:
            self._types[element.attrib["id"]] = vehicle_type
        return vehicle_type

    def get_type(self, type_id: str) -> VehicleType:
        """Return the type whose ID is `type_id`."""
        if type_id not in self._types:
            raise InputError(
                f"type {type_id!r} is not defined; add the file with its <vType> to"
                " traffic.sumo.routes"
            )
        return self._types[type_id]

    def _parse_type(self, element: Element) -> VehicleType:
        attributes = element.attrib
        base = VehicleType({"passenger": 1.0})
        if "refId" in attributes:
            base = self.get_type(attributes["refId"])
        if "vClass" in attributes:
            base = base._replace(class_probabilities={attributes["vClass"]: 1.0})
        if parse_number(attributes, "jmDriveAfterRedTime", 0.0, is_signed=True) > 0:
            base = base._replace(error="jmDriveAfterRedTime is not supported; remove it")
        return base._replace(
            scale=parse_number(attributes, "scale", base.scale),
            weight=parse_number(attributes, "probability", base.weight),
        )

    def _parse_distribution(self, element: Element) -> VehicleType:
        members = [self.get_type(type_id) for type_id in element.get("vTypes", "").split()]
        weights = element.get("probabilities", "").split()
        for index, text in enumerate(weights[: len(members)]):
            weight = parse_number({"probabilities": text}, "probabilities")
            members[index] = members[index]._replace(weight=weight)
        members += map(self.add_type, element.findall("vType"))
        members = [member for member in members if member.weight]
        if not members:
            return VehicleType({}, error="no member has a probability above 0")
        total_weight = sum(member.weight for member in members)
        probabilities: dict[str, float] = defaultdict(float)
        for member in members:
            for name, probability in member.class_probabilities.items():
                probabilities[name] += probability * member.weight / total_weight
        errors = [member.error for member in members]
        if len(members) > 1 and any(member.scale != 1 for member in members):
            errors.append("scale is not supported in a distribution of several types; remove it")
        if len(probabilities) > 1 and is_true(element.attrib, "deterministic"):
            errors.append("deterministic is not supported with several values of vClass; remove it")
        error = next(filter(None, errors), "")
        return VehicleType(dict(probabilities), members[0].scale, error=error)
