"""The base of FCR and Q_MDP: each sleep but the longest has a score that is linear in the belief.

A sensor takes the longest sleep unless some score is at most 0. That needs a likely cell near the
sensor, so a cheap lower bound on the scores avoids computing them for most sensors.
"""

from abc import abstractmethod
from typing import override

import attrs
import numpy as np

from linksim import Floats, Integers, Trainer
from linksim.controllers.sensors._base import TIE_TOLERANCE, JointSleepController
from linksim.sensors import Moves, ScoreTable, SensorNetwork, Sensors

# The base score is this fraction of the lowest score of a far cell, so that deficits are sparse.
_BASE_SCORE_FRACTION = 0.9


@attrs.define
class ScoreBasedController(JointSleepController):
    """Chooses each sleep from the expected scores under the belief.

    Attributes
    ----------
    scores, row_offsets, local_rows
        Sensor i and cell b have the row `row_offsets[i] + local_rows[i, b]` of `scores`, or the
        shared row b if `local_rows[i, b]` is 0.
    base_score
        A lower bound on the scores of all pairs of a sensor and a cell that have no deficit.
    deficit_offsets, deficit_sensors, deficits
        For each cell, in compressed sparse row form: the sensors whose lowest score is below
        `base_score`, and the differences.
    expected_deficits, expected_scores
        Work buffers, by sensor and by sleep.
    """

    scores: Floats = attrs.field(init=False, repr=False)
    row_offsets: Integers = attrs.field(init=False, repr=False)
    local_rows: Integers = attrs.field(init=False, repr=False)
    base_score: float = attrs.field(init=False, repr=False)
    deficit_offsets: Integers = attrs.field(init=False, repr=False)
    deficit_sensors: Integers = attrs.field(init=False, repr=False)
    deficits: Floats = attrs.field(init=False, repr=False)
    expected_deficits: Floats = attrs.field(init=False, repr=False)
    expected_scores: Floats = attrs.field(init=False, repr=False)

    policy_keys = frozendict(
        scores="scores",
        first_row="row_offsets",
        place="local_rows",
        usual="base_score",
        first_near="deficit_offsets",
        near="deficit_sensors",
        drops="deficits",
        dropped="expected_deficits",
        sums="expected_scores",
    )

    stationary = True

    @abstractmethod
    def compute_scores(self, network: SensorNetwork, moves: Moves) -> ScoreTable:
        """Return the scores for `network`, if the object follows `moves`."""

    @abstractmethod
    def select_sleep(self, expected_scores: Floats) -> int:
        """Return a sensor's sleep, given the `expected_scores` of all sleeps but the longest."""

    def initialize_moves(self, network: SensorNetwork) -> Moves:
        """Return the matrix that the controller assumes at first. It is that of `network`."""
        return network.moves

    @override
    def prepare(self, model: SensorNetwork, trainer: Trainer) -> None:
        super().prepare(model, trainer)
        self.expected_deficits = np.zeros(model.size)
        self.expected_scores = np.zeros(model.longest_sleep)
        self.build_tables(model, self.initialize_moves(model))

    def build_tables(self, network: SensorNetwork, moves: Moves) -> None:
        """Compute and index the scores for `network` and `moves`."""
        size = network.size
        scores, offsets, cells = self.compute_scores(network, moves)
        sensors = np.arange(size).repeat(np.diff(offsets))
        self.scores = scores
        self.row_offsets = offsets[:-1] + size - 1
        self.local_rows = np.zeros((size, size), np.uint16)
        self.local_rows[sensors, cells] = np.arange(len(cells)) - offsets[sensors] + 1
        # Replications share read-only arrays instead of copying them.
        self.scores.flags.writeable = False
        self.local_rows.flags.writeable = False

        # With few columns, this loop is faster than `scores.min(axis=1)`.
        min_scores = scores[:, 0].copy()
        for column in scores.T[1:]:
            np.minimum(min_scores, column, out=min_scores)
        min_far_score = min_scores[:size].min()
        self.base_score = float(min(min_far_score, _BASE_SCORE_FRACTION * min_far_score))
        pairs = np.flatnonzero(min_scores[size:] < self.base_score)
        pairs = pairs[cells[pairs].argsort(kind="stable")]
        pair_counts = np.bincount(cells[pairs], minlength=size)
        self.deficit_offsets = np.append(0, pair_counts.cumsum()).astype(np.uint32)
        self.deficit_sensors = sensors[pairs].astype(np.uint32)
        self.deficits = self.base_score - min_scores[size + pairs]

    @override
    def choose_sleeps(self, sensors: Sensors, belief: Floats, support: Integers) -> None:
        expected_deficits = self.expected_deficits
        for cell in support:
            probability = belief[cell]
            for entry in range(self.deficit_offsets[cell], self.deficit_offsets[cell + 1]):
                expected_deficits[self.deficit_sensors[entry]] += probability * self.deficits[entry]
        for sensor in sensors.awake:
            self.sleeps[sensor] = sensors.longest_sleep
            if expected_deficits[sensor] >= self.base_score - TIE_TOLERANCE:
                expected_scores = self.compute_expected_scores(sensor, belief, support)
                self.sleeps[sensor] = self.select_sleep(expected_scores)
        expected_deficits.fill(0.0)

    def compute_expected_scores(self, sensor: int, belief: Floats, support: Integers) -> Floats:
        """Return the mean score of each sleep of `sensor`, under a `belief` with this `support`."""
        expected_scores = self.expected_scores
        local_rows = self.local_rows[sensor]
        offset = self.row_offsets[sensor]
        for sleep in range(len(expected_scores)):
            total = 0.0
            for cell in support:
                row = offset + local_rows[cell] if local_rows[cell] else cell
                total += belief[cell] * self.scores[row, sleep]
            expected_scores[sleep] = total
        return expected_scores
