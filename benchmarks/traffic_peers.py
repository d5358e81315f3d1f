"""The shipped grid in SUMO and in UXsim.

A node is a pair of row and column. `files` is a table with the paths `network` and `routes`.
"""

import itertools
import subprocess
from pathlib import Path

import libsumo
import numpy as np
import sumo
import uxsim

from benchmarks.measurement import measure_seconds

# The grid, in metres, metres per second and vehicles per hour.
_SIDE = 3
_LINK_LENGTH = 150
_SPEED = 15
_DIRECTIONS = {"main": [(0, 1), (0, -1)], "side": [(1, 0), (-1, 0)]}
_FLOWS = {"main": 600, "side": 300}
_TURN_PROBABILITIES = [0.8, 0.1, 0.1]
_UXSIM_PLATOON_SIZE = 5


def write_sumo_grid(directory, duration):
    """Write the grid with `duration` seconds of trips to `directory`, and return its files.

    Signals have two phases of 20 s. Links have two lanes, so that a left turn blocks only one.
    """
    elements = {"nodes": [], "edges": [], "routes": []}
    for node in _list_nodes():
        row, column = node
        position = f'x="{column * _LINK_LENGTH}" y="{-row * _LINK_LENGTH}"'
        signal = ' type="traffic_light"' if _is_junction(node) else ""
        elements["nodes"].append(f'<node id="{_format_id(node)}" {position}{signal}/>')
    for source, target, _ in _iter_links():
        elements["edges"].append(
            f'<edge id="{_format_id(source, target)}" from="{_format_id(source)}"'
            f' to="{_format_id(target)}" speed="{_SPEED}" numLanes="2"/>'
        )
    for index, (departure, path) in enumerate(_generate_trips(duration)):
        edges = " ".join(_format_id(*link) for link in itertools.pairwise(path))
        elements["routes"].append(
            f'<vehicle id="{index}" depart="{departure:.1f}" departLane="best" departSpeed="max">'
            f'<route edges="{edges}"/></vehicle>'
        )
    for tag, lines in elements.items():
        (directory / f"{tag}.xml").write_text("\n".join([f"<{tag}>", *lines, f"</{tag}>"]))

    options = (
        "-n nodes.xml -e edges.xml -o net.xml --tls.cycle.time 48 --tls.yellow.time 4"
        " --no-turnarounds --tls.left-green.time 0"
    )
    netconvert = Path(sumo.SUMO_HOME, "bin", "netconvert")
    subprocess.run([netconvert, *options.split()], cwd=directory, check=True, capture_output=True)
    return {"network": str(directory / "net.xml"), "routes": str(directory / "routes.xml")}


def measure_sumo_rate(files, duration):
    """Return SUMO's vehicles per second over `duration` of `files`, without loading them."""
    command = ["sumo", "-n", files["network"], "-r", files["routes"]]
    libsumo.start([*command, "--no-step-log", "--no-warnings", "--xml-validation", "never"])
    seconds = measure_seconds(libsumo.simulationStep, duration, repeats=1)
    vehicle_count = int(libsumo.simulation.getParameter("", "stats.vehicles.inserted"))
    libsumo.close()
    return vehicle_count / seconds


def measure_uxsim_rate(duration):
    """Return UXsim's vehicles per second over `duration` of the grid. It finds its own routes."""
    world = uxsim.World(
        deltan=_UXSIM_PLATOON_SIZE,
        tmax=duration,
        cpp=True,
        print_mode=0,
        save_mode=0,
        random_seed=1,
        vehicle_logging_timestep_interval=-1,
    )
    for node in _list_nodes():
        world.addNode(_format_id(node), *node, signal=[20, 4, 20, 4] if _is_junction(node) else [0])
    for source, target, road in _iter_links():
        phase = 2 if road == "side" and _is_junction(target) else 0
        names = (_format_id(source, target), _format_id(source), _format_id(target))
        world.addLink(*names, _LINK_LENGTH, _SPEED, signal_group=[phase])
    trips = [(time, path) for time, path in _generate_trips(duration) if path[0] != path[-1]]
    platoons = trips[::_UXSIM_PLATOON_SIZE]
    for departure, path in platoons:
        world.addVehicle(_format_id(path[0]), _format_id(path[-1]), departure)
    return _UXSIM_PLATOON_SIZE * len(platoons) / measure_seconds(world.exec_simulation, repeats=1)


def _is_junction(node):
    return all(0 <= coordinate < _SIDE for coordinate in node)


def _format_id(*nodes):
    """Return the identifier of one node, or of the link between two `nodes`."""
    return "to".join(f"n{row + 1}_{column + 1}" for row, column in nodes)


def _iter_links():
    """Yield the source node, the target node and the kind of road of each link."""
    for node in np.ndindex(_SIDE, _SIDE):
        for road, directions in _DIRECTIONS.items():
            for row_step, column_step in directions:
                neighbour = (node[0] + row_step, node[1] + column_step)
                yield node, neighbour, road
                if not _is_junction(neighbour):
                    yield neighbour, node, road


def _list_nodes():
    return sorted({node for source, target, _ in _iter_links() for node in (source, target)})


def _generate_trips(duration):
    """Return the departure time and the path of each trip in `duration`, in order of time."""
    rng = np.random.default_rng(1)
    trips = []
    for source, target, road in _iter_links():
        if _is_junction(source):
            continue
        trip_count = rng.poisson(_FLOWS[road] * duration / 3600)
        for departure in rng.uniform(0, duration, trip_count):
            path = [source, target]
            while _is_junction(path[-1]):
                row_step, column_step = np.subtract(path[-1], path[-2]).tolist()
                turns = [
                    (row_step, column_step),
                    (column_step, -row_step),
                    (-column_step, row_step),
                ]
                row_step, column_step = turns[rng.choice(3, p=_TURN_PROBABILITIES)]
                path.append((path[-1][0] + row_step, path[-1][1] + column_step))
            trips.append((departure, path))
    return sorted(trips)
