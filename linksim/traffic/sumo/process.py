"""Runs SUMO in this process through libsumo, and accounts for the time that its vehicles lose."""

import contextlib
import functools
import importlib
import io
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import attrs

from linksim.errors import InputError
from linksim.numerics.streams import RandomStreams
from linksim.traffic.signal_plan import SignalPlan
from linksim.traffic.sumo.attributes import parse_xml
from linksim.traffic.sumo.inputs import SumoInputs
from linksim.traffic.sumo.network_file import RawProgram
from linksim.traffic.sumo.programs import write_programs
from linksim.traffic.sumo.stops import STOPPING_PLACE_TAGS
from linksim.traffic.system import RoadNetwork

# SUMO stores times in milliseconds.
TIME_TOLERANCE = 1e-4
_MAX_SEED = 2**31 - 1
_QUIET_OPTIONS = "--no-step-log --no-warnings --xml-validation never --xml-validation.routes never"
_MEAN_DATA_TAGS = ("edgeData", "laneData")
_OUTPUT_ATTRIBUTES = ("file", "dest", "output")
_NO_OUTPUT = "NUL"  # SUMO's name for it on every platform.
# libsumo holds one simulation for the whole process.
_simulation_lock = threading.RLock()


@attrs.frozen(eq=False, kw_only=True)
class SumoScenario:
    """The input of a run in SUMO.

    Attributes
    ----------
    inputs
        The files and the options.
    scale
        The factor on the demand.
    programs
        By junction, the program that the files define.
    has_unsorted_routes
        Whether some route file is not sorted by departure time.
    """

    inputs: SumoInputs
    scale: float
    programs: tuple[RawProgram, ...]
    has_unsorted_routes: bool


class Trip(NamedTuple):
    """The seconds that one vehicle has lost in the network and before its insertion."""

    time_loss: float
    insertion_delay: float
    first_edge: str
    arrival_time: float = float("inf")

    @property
    def delay(self) -> float:
        """All seconds that the vehicle has lost."""
        return self.time_loss + self.insertion_delay


@attrs.define(eq=False)
class SumoOutput:
    """The results of a run, which are filled in when it ends.

    Attributes
    ----------
    finished_trips
        The trips of the vehicles that arrived.
    edge_time_losses
        By edge ID, the seconds lost on it and in the junction at its end, if they were requested.
    """

    finished_trips: list[Trip] = attrs.Factory(list)
    edge_time_losses: dict[str, float] = attrs.Factory(dict)


@functools.cache
def import_libsumo() -> Any:
    """Return the module `libsumo`, or raise `InputError` if it is not installed."""
    try:
        # It prints a warning about PyArrow's version, which concerns only its Parquet output.
        with contextlib.redirect_stdout(io.StringIO()):
            return importlib.import_module("libsumo")
    except ImportError:
        raise InputError("needs libsumo; install linksim's extra `sumo`") from None


def draw_sumo_seed(streams: RandomStreams) -> int:
    """Return SUMO's seed for the run that has `streams`."""
    return int(streams.generator("sumo").integers(_MAX_SEED))


@contextlib.contextmanager
def open_sumo(
    scenario: SumoScenario,
    network: RoadNetwork,
    plan: SignalPlan,
    seed: int,
    *,
    measures_edges: bool = False,
) -> Iterator[SumoOutput]:
    """Load `scenario` into libsumo with `seed`, and with `plan` as the programs of `network`.

    The block advances the simulation. The yielded output is complete after the block, and has the
    time losses by edge if `measures_edges` is true. SUMO writes to a temporary directory only.
    """
    sumo = import_libsumo()
    output = SumoOutput()
    with _simulation_lock, tempfile.TemporaryDirectory(prefix="linksim-") as directory_name:
        if sumo.simulation.isLoaded():
            raise InputError("libsumo allows one simulation in a process, and one is open")
        directory = Path(directory_name)
        plan_path = directory / "plan.xml"
        with plan_path.open("wb") as file:
            write_programs(network, scenario.programs, plan, file)
        extra_paths = [plan_path]
        if measures_edges:
            extra_paths.append(directory / "measures.xml")
            extra_paths[-1].write_text(
                '<additional><edgeData id="linksim" file="edges.xml" withInternal="true"'
                ' excludeEmpty="true" writeAttributes="timeLoss"/></additional>'
            )
        try:
            try:
                sumo.start(_create_command(scenario, seed, directory, extra_paths))
                approaches = _get_junction_approaches(sumo) if measures_edges else {}
                yield output
            finally:
                sumo.close()
        except (sumo.TraCIException, sumo.FatalTraCIError) as error:
            log_path = directory / "errors.log"
            message = log_path.read_text(errors="replace").strip() if log_path.exists() else ""
            raise InputError(
                f"SUMO failed: {' '.join((message or str(error)).split()):.300}"
            ) from None
        output.finished_trips = _read_trips(directory / "trips.xml")
        if measures_edges:
            output.edge_time_losses = _read_edge_time_losses(directory / "edges.xml", approaches)


def advance_sumo(sumo: Any, time: float) -> None:
    """Run the module `sumo` until `time`, unless it has reached that already."""
    # SUMO would read a time of 0 as one step.
    if time > sumo.simulation.getTime() + TIME_TOLERANCE:
        sumo.simulationStep(time)


def list_unfinished_trips() -> list[Trip]:
    """Return the trip so far of each vehicle that is driving, teleporting or awaiting insertion."""
    sumo = import_libsumo()
    vehicles = sumo.vehicle
    pending_ids = sumo.simulation.getPendingVehicles()
    # A teleporting vehicle can be in both lists.
    departed_ids = dict.fromkeys((*vehicles.getIDList(), *vehicles.getTeleportingIDList()))
    return [
        Trip(
            time_loss=vehicles.getTimeLoss(vehicle_id) if vehicle_id in departed_ids else 0.0,
            insertion_delay=vehicles.getDepartDelay(vehicle_id),
            first_edge=vehicles.getRoute(vehicle_id)[0],
        )
        for vehicle_id in (*departed_ids, *pending_ids)
    ]


def get_edge_id(lane_id: str) -> str:
    """Return the ID of the edge that has the lane `lane_id`."""
    return lane_id.rpartition("_")[0]


def _create_command(
    scenario: SumoScenario, seed: int, directory: Path, extra_paths: Sequence[Path]
) -> list[str]:
    """Return the command for `scenario` and `seed`, with `extra_paths`, writing to `directory`."""
    inputs = scenario.inputs
    # SUMO reads stopping places and unsorted departures from additional files only.
    route_paths = [
        path
        for path in inputs.routes
        if not scenario.has_unsorted_routes and _has_only_routes(path, path.stat().st_mtime_ns)
    ]
    other_paths = [path for path in inputs.paths[1:] if path not in route_paths]
    additional_paths = [
        _copy_without_outputs(path, directory / f"additional-{index}.xml")
        for index, path in enumerate(other_paths)
    ]
    options = {
        **dict(inputs.behaviour_options),
        "net-file": inputs.network,
        "route-files": ",".join(map(str, route_paths)) or None,
        "additional-files": ",".join(map(str, [*additional_paths, *extra_paths])),
        "begin": inputs.begin,
        "end": inputs.end,
        "scale": scenario.scale,
        "seed": seed,
        "tripinfo-output": directory / "trips.xml",
        "error-log": directory / "errors.log",
    }
    arguments = [f"--{name}={value}" for name, value in options.items() if value is not None]
    return ["sumo", *_QUIET_OPTIONS.split(), *arguments]


@functools.lru_cache
def _has_only_routes(path: Path, version: object) -> bool:
    """Return whether SUMO can read `path` as a route file; `version` is part of the cache key."""
    # A comma would separate two file names.
    tags = {element.tag for element in parse_xml(path)}
    return "," not in str(path) and tags.isdisjoint(STOPPING_PLACE_TAGS)


def _copy_without_outputs(source: Path, target: Path) -> Path:
    """Copy the additional file `source` to `target`, so that it overwrites no file; return that."""
    root = parse_xml(source)
    root[:] = [element for element in root if element.tag not in _MEAN_DATA_TAGS]
    for element in root.iter():
        for name in element.attrib.keys() & _OUTPUT_ATTRIBUTES:
            element.set(name, _NO_OUTPUT)
        if element.tag == "param" and element.get("key", "").rpartition(".")[2] == "file":
            element.set("value", _NO_OUTPUT)
    ElementTree.ElementTree(root).write(target, "UTF-8")
    return target


def _get_junction_approaches(sumo: Any) -> dict[str, list[str]]:
    """Return, by the ID of each edge inside a junction in `sumo`, the edges that end there."""
    approaches: dict[str, list[str]] = {}
    for junction_id in sumo.junction.getIDList():
        edge_ids = sumo.junction.getIncomingEdges(junction_id)
        normal_ids = [edge_id for edge_id in edge_ids if not edge_id.startswith(":")]
        approaches |= {edge_id: normal_ids for edge_id in edge_ids if edge_id.startswith(":")}
    return approaches


def _read_trips(path: Path) -> list[Trip]:
    """Return the trips in SUMO's tripinfo output at `path`."""
    return [
        Trip(
            time_loss=float(trip.attrib["timeLoss"]),
            insertion_delay=float(trip.attrib["departDelay"]),
            first_edge=get_edge_id(trip.attrib["departLane"]),
            arrival_time=float(trip.attrib["arrival"]),
        )
        for trip in ElementTree.parse(path).iterfind("tripinfo")
    ]


def _read_edge_time_losses(path: Path, approaches: dict[str, list[str]]) -> dict[str, float]:
    """Return the time loss by edge in `path`. A junction's is split over its `approaches`."""
    time_losses: dict[str, float] = defaultdict(float)
    for edge in ElementTree.parse(path).iter("edge"):
        edge_ids = approaches.get(edge.attrib["id"]) or [edge.attrib["id"]]
        for edge_id in edge_ids:
            time_losses[edge_id] += float(edge.get("timeLoss", 0)) / len(edge_ids)
    return time_losses
