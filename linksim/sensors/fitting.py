"""`linksim fit` for sensors: from a log of tracks to a scenario with its mobility matrix."""

import math
from typing import Any, NamedTuple, override

import numpy as np

from linksim.api.charts import Curve
from linksim.api.run import RunSettings
from linksim.config.schema import structure
from linksim.config.writer import Section
from linksim.numerics.decimals import round_significant
from linksim.sensors.builder import fit_network, load_tracks
from linksim.sensors.config import SensorsSettings
from linksim.sensors.system import SensorNetwork
from linksim.sensors.tracks import Tracks
from linksim.sensors.workload import SyntheticWorkload
from linksim.workload.fitting.pipeline import FittedScenario, Fitter, ModelTable
from linksim.workload.fitting.validation import VALIDATION_STREAMS, Validation, pair_statistics

_SIMULATION_PLAN = RunSettings(requests=500_000)
_PROBABILITY_DIGITS = 7
_KEY_COMMENTS = {
    "longest_sleep": "In steps.",
    "energy_price": "The cost of a step in which a sensor is awake; a log does not contain it.",
    "miss_cost": "The cost of a step in which the object's sensor is asleep.",
    "transitions": "Each entry is [from, to, probability].",
}
_SECTIONS = {
    "controllers": Section({name: Section() for name in ("always-on", "periodic", "fcr", "qmdp")}),
    "tune": Section(
        {"vary": {"controllers.fcr.threshold": [0.001, 0.999]}},
        "`linksim tune` finds the threshold that minimizes the cost of fcr.",
    ),
}


class _TrackLog(NamedTuple):
    """The `tracks` of the user's `settings`, and the `network` that is estimated from them."""

    settings: SensorsSettings
    tracks: Tracks
    network: SensorNetwork


class SensorsFitter(Fitter[_TrackLog]):
    """Fits a sensors scenario to a log of tracks, whose reader detects the columns itself."""

    model_name = "sensors"
    replay_title = "Fits a matrix to the earlier tracks, and replays the later ones"

    @override
    def read_trace(self, table: ModelTable) -> _TrackLog:
        settings = structure(table, SensorsSettings)
        tracks = load_tracks(settings, self.resolve_path)
        return _TrackLog(settings, tracks, fit_network(settings, tracks, slice(None)))

    @override
    def fit_scenario(self, table: ModelTable, trace: _TrackLog) -> FittedScenario:
        settings, tracks, network = trace
        system_keys = {
            "longest_sleep": settings.longest_sleep,
            "energy_price": settings.energy_price,
            "miss_cost": settings.miss_cost,
            **{key: value for key, value in table.items() if key != "trace"},
        }
        notes = list(tracks.notes)
        if not tracks.settings.exits:
            notes.append("the ends of tracks are not treated as exits")
        step_count = len(tracks.cells)
        track_count = tracks.starts_track.sum()
        return FittedScenario(
            title=f"Fitted to {step_count:,} steps of {track_count:,} tracks in {tracks.file}",
            notes=notes,
            table=system_keys | _get_mobility_keys(tracks, network),
            key_comments=_KEY_COMMENTS,
            sections=_SECTIONS,
            replay_table=system_keys | {"trace": table["trace"] | _get_column_keys(tracks)},
            replay_sections=_SECTIONS,
        )

    @override
    def validate_scenario(
        self, table: ModelTable, trace: _TrackLog, fitted_table: ModelTable
    ) -> Validation:
        # The matrix in `fitted_table` is that of the network, to seven digits.
        workload = SyntheticWorkload(network=trace.network)
        path = np.concatenate(list(workload.iter_segments(_SIMULATION_PLAN, VALIDATION_STREAMS)))
        # The first cell of an episode is stored as its bitwise complement.
        simulated = trace.tracks._replace(
            cells=np.maximum(path, ~path), starts_segment=path < 0, starts_track=path < 0
        )
        statistics = pair_statistics(
            _compute_statistics(trace.tracks), _compute_statistics(simulated)
        )
        return Validation(
            statistics=statistics,
            curves=[
                _create_location_curve("log", trace.tracks),
                _create_location_curve("model", simulated),
            ],
            probabilities=[each.metric for each in statistics if max(each.log, each.model) <= 1],
        )


def _get_column_keys(tracks: Tracks) -> dict[str, str]:
    """Return the header of each column that `tracks` were read from, by key."""
    settings = tracks.settings
    headers = {
        "track": settings.track,
        "time": settings.time,
        "date": settings.date,
        "cell": settings.cell,
        "x": settings.x,
        "y": settings.y,
    }
    return {key: header for key, header in headers.items() if header}


def _get_mobility_keys(tracks: Tracks, network: SensorNetwork) -> dict[str, Any]:
    """Return the keys for the cells and moves of `network`, which was estimated from `tracks`."""
    keys: dict[str, Any] = {"start": network.start}
    if tracks.settings.x and tracks.shape:
        keys["grid"] = list(tracks.shape)
    if network.cell_names != tuple(map(str, range(network.size))):
        keys["names"] = list(network.cell_names)
    matrix = network.matrix.tocoo()
    entries = zip(matrix.row.tolist(), matrix.col.tolist(), matrix.data.tolist(), strict=True)
    keys["transitions"] = [
        [row, column, round_significant(probability, _PROBABILITY_DIGITS)]
        for row, column, probability in entries
    ]
    return keys


def _create_location_curve(name: str, tracks: Tracks) -> Curve:
    """Return the curve `name` with the fraction of the steps of `tracks` in each cell."""
    fractions = np.bincount(tracks.cells, minlength=len(tracks.cell_names)) / len(tracks.cells)
    cells = [float(cell) for cell in range(len(fractions))]
    return Curve("Object location", "cell", "fraction of steps", name, cells, fractions.tolist())


def _compute_statistics(tracks: Tracks) -> dict[str, float]:
    """Return the statistics of `tracks`. Those over two moves test the Markov property."""
    cells = tracks.cells
    is_move = ~tracks.starts_segment[1:]
    is_move_pair = is_move[1:] & is_move[:-1]
    is_stationary = cells[1:] == cells[:-1]
    indicators = {
        "stays in its cell": is_stationary[is_move],
        "stays twice running": (is_stationary[1:] & is_stationary[:-1])[is_move_pair],
        "turns straight back": (~is_stationary[1:] & (cells[2:] == cells[:-2]))[is_move_pair],
    }
    statistics = {
        name: float(flags.mean()) if len(flags) else math.nan for name, flags in indicators.items()
    }
    if tracks.settings.exits:
        statistics["steps a track"] = len(cells) / tracks.starts_track.sum()
    return statistics
