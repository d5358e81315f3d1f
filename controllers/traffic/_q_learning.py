"""The base of the Q-learning controllers. A subclass supplies the representation of Q.

Each junction learns independently, from its mean slot cost since its previous decision. Q is a
cost, so lower is better. Exploration is epsilon-greedy, and only while the controller learns.

Source: Prashanth (2013), whose single learner covers the whole network.
"""

from abc import abstractmethod
from typing import override

import attrs
import numpy as np
from attrs.validators import ge, gt, le, lt

import linksim
from linksim import Floats
from linksim.controllers.traffic._quantized import QuantizedStateController
from linksim.traffic import Junction, RoadNetwork, Roads, serves

STEP_SIZE_EXPONENT = -0.6
"""The step size of an update decays with this power of the number of updates."""

# The columns of `last_decisions`.
_SLOT = 0
_COST = 1


@attrs.define
class QLearningController(QuantizedStateController):
    """Select the phase with the lowest Q, unless a lane has been red for too long.

    Parameters
    ----------
    discount
        The discount factor for each decision.
    exploration
        The probability of a random phase while learning.
    longest_red
        The red time, in seconds, after which a lane is served regardless of Q.

    Attributes
    ----------
    last_decisions
        By junction, the slot of its previous decision, or -1, and its cumulative cost then.
    """

    discount: float = attrs.field(default=0.9, validator=[ge(0), lt(1)])
    exploration: float = attrs.field(default=0.1, validator=[ge(0), le(1)])
    longest_red: float = attrs.field(default=120, validator=gt(0))
    train_requests: int = 100_000

    rng: np.random.Generator = attrs.field(init=False, repr=False)
    last_decisions: Floats = attrs.field(init=False, repr=False)

    policy_keys = frozendict(
        discount="discount",
        exploration="exploration",
        longest_red="longest_red",
        last="last_decisions",
    )

    @abstractmethod
    def allocate_arrays(self, model: RoadNetwork) -> None:
        """Create the initial representation of Q for `model`."""

    @abstractmethod
    def compute_q_value(self, roads: Roads, junction: Junction, phase: int) -> float:
        """Return Q of selecting `phase` at `junction` in the state `roads`."""

    @abstractmethod
    def record_action(self, roads: Roads, junction: Junction, phase: int) -> None:
        """Record that `junction` selected `phase` in `roads`, for the next `update_q_value`."""

    @abstractmethod
    def update_q_value(self, junction_index: int, target: float) -> None:
        """Move Q of the action last recorded for `junction_index` towards `target`."""

    def compute_target(self, junction_index: int, cost: float, min_q_value: float) -> float:
        """Return the TD target of `junction_index` for `cost` and the new state's `min_q_value`."""
        return cost + self.discount * min_q_value

    @override
    def prepare(self, model: RoadNetwork, trainer: linksim.Trainer) -> None:
        self.last_decisions = np.zeros((len(model.phases), 2))
        self.allocate_arrays(model)
        if self.tune_thresholds:
            self.optimize_thresholds(trainer)

    @override
    def start(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.last_decisions[:] = -1

    @override
    def compute_score(self, roads: Roads, junction: Junction, phase: int) -> float:
        return -self.compute_q_value(roads, junction, phase)

    @override
    def decide(self, roads: Roads, junction: Junction) -> int:
        if roads.slot % self.every:
            return junction.phase
        index = junction.number
        phase = self.select_best_phase(roads, junction, 0.0)
        if roads.training:
            if self.last_decisions[index, _SLOT] >= 0:
                slot_count = roads.slot - self.last_decisions[index, _SLOT]
                cost = (roads.cost[index] - self.last_decisions[index, _COST]) / slot_count
                min_q_value = self.compute_q_value(roads, junction, phase)
                self.update_q_value(index, self.compute_target(index, cost, min_q_value))
            if self.rng.random() < self.exploration:
                phase = int(self.rng.random() * junction.phases)
        phase = self._enforce_red_limit(roads, junction, phase)
        if roads.training:
            self.last_decisions[index, _SLOT] = roads.slot
            self.last_decisions[index, _COST] = roads.cost[index]
            self.record_action(roads, junction, phase)
        return phase

    def _enforce_red_limit(self, roads: Roads, junction: Junction, phase: int) -> int:
        """Return `phase`, or the first one from it that serves a lane red for `longest_red`."""
        longest_red_lane = junction.first_lane
        for lane in range(junction.first_lane, junction.stop_lane):
            if roads.red_time[lane] > roads.red_time[longest_red_lane]:
                longest_red_lane = lane
        if roads.red_time[longest_red_lane] >= self.longest_red:
            for offset in range(junction.phases):
                candidate = (phase + offset) % junction.phases
                if serves(roads, longest_red_lane, candidate):
                    return candidate
        return phase
