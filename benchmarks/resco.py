"""The RESCO networks, which the package `sumo-rl` contains."""

from importlib.metadata import distribution
from pathlib import Path

_DIRECTORY = Path(distribution("sumo-rl").locate_file("sumo_rl/nets/RESCO"))


def list_resco_networks():
    """Return the names of the networks."""
    return sorted(path.name for path in _DIRECTORY.iterdir())


def get_resco_config(name):
    """Return the path of the `.sumocfg` file of the network `name`."""
    return str(_DIRECTORY / name / f"{name}.sumocfg")
