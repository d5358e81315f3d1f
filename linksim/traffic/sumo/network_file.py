"""Reads a SUMO network file."""

import copy
import xml.sax
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, override
from xml.etree.ElementTree import Element, SubElement

lazy import sumolib

from linksim.errors import InputError, add_error_context
from linksim.traffic.sumo.attributes import Attributes, open_xml


class RawProgram(NamedTuple):
    """An unparsed `<tlLogic>` `element` of the file `file_name`."""

    element: Element
    file_name: str
    program_ids: frozenset[str]
    """The `programID` of this and of each earlier program of the same signal."""

    @property
    def attributes(self) -> Attributes:
        """The attributes of the element."""
        return self.element.attrib

    @property
    def type(self) -> str:
        """The kind of logic, such as "static" or "actuated"."""
        return self.element.get("type", "static")

    @property
    def steps(self) -> list[Attributes]:
        """The attributes of each `<phase>`."""
        return [phase.attrib for phase in self.element.findall("phase")]


class NetworkFile(NamedTuple):
    """The roads and the signal programs of a network file."""

    net: Any
    """A `sumolib.net.Net`."""
    program_elements: list[Element]
    """The `<tlLogic>` elements."""


class _NetworkHandler(xml.sax.ContentHandler):
    """Collects signal programs, whose `h:m:s` times sumolib rejects, and forwards the rest."""

    def __init__(self, reader: Any) -> None:
        super().__init__()
        self.program_elements: list[Element] = []
        self._reader = reader
        self._open_elements: list[Element] = []

    @override
    def startElement(self, name: str, attrs: Any) -> None:
        attributes = dict(attrs.items())
        if name == "tlLogic":
            self._open_elements = [Element(name, attributes)]
            self.program_elements += self._open_elements
        elif self._open_elements:
            self._open_elements.append(SubElement(self._open_elements[-1], name, attributes))
        else:
            if attributes.get("allow") == "all":  # sumolib reads "all" as the name of a class.
                del attributes["allow"]
            self._reader.startElement(name, attributes)

    @override
    def endElement(self, name: str) -> None:
        if self._open_elements:
            self._open_elements.pop()
        else:
            self._reader.endElement(name)


def read_network(path: Path) -> NetworkFile:
    """Return the roads and the signal programs of the network file at `path`."""
    try:
        reader = sumolib.net.NetReader(withFoes=False, withMacroConnectors=True)
    except ImportError:
        raise InputError("needs sumolib; install linksim's extra `sumo`") from None
    handler = _NetworkHandler(reader)
    try:
        with open_xml(path) as file:
            xml.sax.parse(file, handler)
    except InputError:
        raise
    except (
        xml.sax.SAXException,
        OSError,
        EOFError,
        LookupError,
        ValueError,
        AttributeError,
    ) as error:
        raise InputError(f"is not a SUMO network: {error!s:.200}", file=path.name) from None
    net = reader.getNet()
    if not net.getEdges():
        raise InputError("is not a SUMO network, or has no edges", file=path.name)
    net.initRoutingCache()
    return NetworkFile(net, handler.program_elements)


def select_programs(
    network_path: Path, elements: Iterable[tuple[Path, Element]]
) -> dict[str, RawProgram]:
    """Return, by signal ID, the last of `elements`, which is the program that SUMO runs.

    Each element is paired with its file. Only the file at `network_path` can define a new signal.
    """
    programs: dict[str, RawProgram] = {}
    for path, element in elements:
        signal_id = element.get("id", "")
        program_id = element.get("programID", "")
        previous = programs.get(signal_id)
        program_ids = previous.program_ids if previous else frozenset()
        with add_error_context(f"tlLogic {signal_id!r}", file=path.name):
            if previous is None and path != network_path:
                raise InputError("the network has no signal with this id")
            if previous and program_id in program_ids and path != network_path:
                if element.find("phase") is not None:
                    raise InputError(f"programID={program_id!r:.60} exists already; choose another")
                # With no phases, the element sets the offset of an existing program.
                if program_id == previous.attributes.get("programID"):
                    shifted_element = copy.deepcopy(previous.element)
                    shifted_element.set("offset", element.get("offset", "0"))
                    programs[signal_id] = previous._replace(element=shifted_element)
                continue
        programs[signal_id] = RawProgram(element, path.name, program_ids | {program_id})
    return programs
