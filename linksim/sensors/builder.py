"""Builds the network and its workload from the `[sensors]` table."""

from linksim.api.metrics import TOTAL
from linksim.api.model import PathResolver
from linksim.errors import InputError, add_error_context
from linksim.sensors.belief import Moves
from linksim.sensors.config import SensorsSettings
from linksim.sensors.mobility import Mobility, expand_pattern, read_mobility, read_transitions
from linksim.sensors.system import SensorNetwork
from linksim.sensors.tracks import Tracks
from linksim.sensors.workload import PathWorkload, SyntheticWorkload, TraceWorkload
from linksim.utils.arrays import get_read_only_view
lazy from linksim.sensors.trace import read_tracks

# Moves that are less likely are dropped, so that products of probabilities do not underflow.
_MIN_MOVE_PROBABILITY = 1e-50


def build_workload(settings: SensorsSettings, resolve_path: PathResolver) -> PathWorkload:
    """Return the workload of `settings`, which holds the network. `resolve_path` finds files.

    With a trace, the network's matrix is fitted to the training tracks only.
    """
    if settings.trace is None:
        mobility = _build_mobility(settings, resolve_path)
        network = _build_network(settings, mobility, settings.shape, settings.start)
        return SyntheticWorkload(network=network, notes=tuple(mobility.notes))
    tracks = load_tracks(settings, resolve_path)
    first_scored_row = tracks.find_first_scored_row()
    return TraceWorkload(
        network=fit_network(settings, tracks, slice(first_scored_row)),
        notes=tuple(tracks.notes),
        file=tracks.file,
        path=tracks.to_path(),
        first_scored_row=first_scored_row,
    )


def load_tracks(settings: SensorsSettings, resolve_path: PathResolver) -> Tracks:
    """Return the tracks in `settings.trace`, whose file `resolve_path` finds."""
    assert settings.trace is not None
    with add_error_context("trace"):
        source = settings.trace.resolve_source(resolve_path)
        return read_tracks(source, settings.trace, settings.shape, tuple(settings.names or ()))


def fit_network(settings: SensorsSettings, tracks: Tracks, rows: slice) -> SensorNetwork:
    """Return the network of `settings`, with a matrix fitted to these `rows` of `tracks`."""
    mobility = Mobility(tracks.estimate_matrix(rows), tracks.cell_names)
    start = tracks.estimate_start(rows) if settings.start is None else settings.start
    return _build_network(settings, mobility, tracks.shape, start)


def _build_mobility(settings: SensorsSettings, resolve_path: PathResolver) -> Mobility:
    shape = settings.shape
    if settings.matrix is not None:
        with add_error_context("matrix"):
            return read_mobility(settings.matrix, resolve_path)
    if settings.transitions is not None:
        cell_count = shape[0] * shape[1] if shape else len(settings.names or ())
        with add_error_context("transitions"):
            return read_transitions(settings.transitions, cell_count or None)
    assert shape is not None
    with add_error_context("moves"):
        return expand_pattern(shape, settings.moves, settings.edges or "stay")


def _build_network(
    settings: SensorsSettings, mobility: Mobility, shape: tuple[int, int] | None, start: int | None
) -> SensorNetwork:
    matrix = mobility.matrix
    size = matrix.shape[0]
    if shape and shape[0] * shape[1] != size:
        raise InputError(
            f"has {shape[0] * shape[1]:,} cells, but the matrix has {size:,}",
            key="grid" if settings.grid else "line",
        )
    if start is not None and start >= size:
        raise InputError(f"must be a cell from 0 to {size - 1}, got {start}", key="start")
    names = tuple(settings.names or mobility.cell_names or map(str, range(size)))
    if len(set(names) - {TOTAL}) != size or len(names) != size:
        raise InputError(
            f"needs {size:,} different names for its cells, and none may be {TOTAL!r}",
            key="names" if settings.names else "",
        )

    matrix.data[matrix.data < _MIN_MOVE_PROBABILITY] = 0
    matrix.eliminate_zeros()
    matrix.sum_duplicates()
    return SensorNetwork(
        moves=Moves(*map(get_read_only_view, Moves.from_matrix(matrix))),
        shape=shape or (1, size),
        cell_names=names,
        start=size // 2 if start is None else start,
        longest_sleep=settings.longest_sleep,
        energy_price=settings.energy_price,
        miss_cost=settings.miss_cost,
        conditions_on_miss=settings.belief == "bayes",
    )
