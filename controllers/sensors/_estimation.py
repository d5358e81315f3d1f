"""Online estimation of the mobility matrix from detections and misses.

The estimator knows which moves and exits are possible, and starts with all of them equally likely.
In each step it adds to each move's count the posterior probability that this move was made, which
is online expectation maximisation. Counting only pairs of detections would reinforce its own bias,
because the controller watches the moves that it expects.

It maintains a separate belief, because the model's belief uses the true matrix.
"""

from typing import override

import attrs
import numpy as np
from attrs.validators import gt

from linksim import Floats, Integers, Trainer
from linksim.controllers.sensors._scores import ScoreBasedController
from linksim.sensors import Moves, SensorNetwork, Sensors, update_belief

# Scoring takes far longer than a step, so it is repeated only when the counts grow by this factor.
_RESCORING_GROWTH = 1.3


@attrs.define(slots=False)
class OnlineEstimatorMixin(ScoreBasedController):
    """Makes a score-based controller use an estimated matrix.

    Parameters
    ----------
    prior
        The initial count of each possible move and exit.

    Attributes
    ----------
    move_offsets, move_targets, move_probabilities
        The estimate, as the fields of `Moves`.
    move_counts, exit_counts
        The expected count of each move, and of the exits from each cell.
    count_at_last_scoring
        The sum of `move_counts` when the scores were last computed.
    beliefs, supports, support_size, conditions_on_miss
        The belief under the estimate, as the arguments of `update_belief`.
    """

    prior: float = attrs.field(default=1.0, validator=gt(0))
    keep_learning: bool = True
    update_every: int = 250

    network: SensorNetwork = attrs.field(init=False, repr=False)
    count_at_last_scoring: float = attrs.field(init=False, repr=False, default=0.0)
    move_offsets: Integers = attrs.field(init=False, repr=False)
    move_targets: Integers = attrs.field(init=False, repr=False)
    move_probabilities: Floats = attrs.field(init=False, repr=False)
    move_counts: Floats = attrs.field(init=False, repr=False)
    exit_counts: Floats = attrs.field(init=False, repr=False)
    beliefs: Floats = attrs.field(init=False, repr=False)
    supports: Integers = attrs.field(init=False, repr=False)
    support_size: int = attrs.field(init=False, repr=False, default=0)
    conditions_on_miss: bool = attrs.field(init=False, repr=False)

    policy_keys = frozendict(
        prior="prior",
        scored_at="count_at_last_scoring",
        first="move_offsets",
        target="move_targets",
        chance="move_probabilities",
        counts="move_counts",
        exits="exit_counts",
        beliefs="beliefs",
        lists="supports",
        listed="support_size",
        rules_out="conditions_on_miss",
    )

    stationary = False

    @override
    def initialize_moves(self, network: SensorNetwork) -> Moves:
        moves_per_cell = np.diff(network.moves.offsets)
        has_exit = network.exits > 0
        uniform_probabilities = 1 / (moves_per_cell + has_exit)
        self.network = network
        self.move_offsets = network.moves.offsets
        self.move_targets = network.moves.targets
        self.move_probabilities = uniform_probabilities.repeat(moves_per_cell).astype(np.float64)
        self.move_counts = np.full(moves_per_cell.sum(), float(self.prior))
        self.exit_counts = np.where(has_exit, float(self.prior), 0.0)
        self.beliefs = np.zeros((2, network.size))
        self.supports = np.zeros((2, network.size + 1), np.int64)
        self.conditions_on_miss = network.conditions_on_miss
        return self.get_estimate()

    @override
    def update(self) -> None:
        if self.move_counts.sum() >= _RESCORING_GROWTH * self.count_at_last_scoring:
            self.update_scores()

    @override
    def review(self, model: SensorNetwork, trainer: Trainer) -> None:
        self.update_scores()

    @override
    def observe(self, sensors: Sensors) -> None:
        if sensors.training and sensors.step > 0:
            self.count_move(sensors, self.beliefs[0], self.supports[0][: self.support_size])
        self.support_size = update_belief(
            self.get_estimate(),
            self.beliefs,
            self.supports,
            self.support_size,
            sensors.timers,
            sensors.seen,
            self.conditions_on_miss,
        )
        self.choose_sleeps(sensors, self.beliefs[0], self.supports[0][: self.support_size])

    def get_estimate(self) -> Moves:
        """Return the estimated mobility matrix."""
        return Moves(self.move_offsets, self.move_targets, self.move_probabilities)

    def update_scores(self) -> None:
        """Compute the scores for the current estimate."""
        self.build_tables(self.network, self.get_estimate())
        self.count_at_last_scoring = float(self.move_counts.sum())

    def count_move(self, sensors: Sensors, belief: Floats, support: Integers) -> None:
        """Count the move that led to `sensors`, from the previous `belief` and its `support`."""
        evidence = 0.0
        for cell in support:
            evidence += belief[cell] * self.compute_exit_likelihood(sensors, cell)
            for move in range(self.move_offsets[cell], self.move_offsets[cell + 1]):
                evidence += belief[cell] * self.compute_move_likelihood(sensors, move)
        if evidence > 0:
            for cell in support:
                self.update_row(sensors, cell, belief[cell] / evidence)

    def update_row(self, sensors: Sensors, cell: int, weight: float) -> None:
        """Add `weight` times each likelihood under `sensors` to the counts of `cell`."""
        self.exit_counts[cell] += weight * self.compute_exit_likelihood(sensors, cell)
        total = self.exit_counts[cell]
        for move in range(self.move_offsets[cell], self.move_offsets[cell + 1]):
            self.move_counts[move] += weight * self.compute_move_likelihood(sensors, move)
            total += self.move_counts[move]
        for move in range(self.move_offsets[cell], self.move_offsets[cell + 1]):
            self.move_probabilities[move] = self.move_counts[move] / total

    def compute_move_likelihood(self, sensors: Sensors, move: int) -> float:
        """Return the probability of `move`, or 0 if it contradicts what `sensors` observed."""
        target = self.move_targets[move]
        is_consistent = sensors.timers[target] > 0 if sensors.seen < 0 else sensors.seen == target
        if is_consistent and not sensors.restarted:
            return float(self.move_probabilities[move])
        return 0.0

    def compute_exit_likelihood(self, sensors: Sensors, cell: int) -> float:
        """Return the probability of an exit from `cell`, or 0 if `sensors` observed no exit."""
        if not (sensors.restarted and self.exit_counts[cell] > 0):
            return 0.0
        row = self.move_probabilities[self.move_offsets[cell] : self.move_offsets[cell + 1]]
        return max(0.0, 1 - float(row.sum()))
