"""Max-pressure control.

Policy: a lane's pressure is the number of vehicles on it, minus the downstream queues weighted by
its turning fractions. Change to the phase with the highest total if it leads by over `margin`.

Assumptions: the turning fractions, and the queues at neighbouring junctions, are known.

Source: Varaiya (2013).
"""

from typing import override

import attrs

import linksim
from linksim import Floats, Integers
from linksim.controllers.traffic._scoring import ScoreBasedController
from linksim.traffic import Junction, RoadNetwork, Roads, serves


@linksim.compiled
@attrs.define
class MaxPressure(ScoreBasedController):
    """Serve the phase whose lanes have the most vehicles, minus their downstream queues.

    Parameters
    ----------
    margin
        The pressure by which another phase must exceed the current one.

    Attributes
    ----------
    first_turn, next_lanes, turn_fractions
        The arrays of `RoadNetwork.turns`.
    """

    margin: float = attrs.field(default=2, validator=attrs.validators.ge(0))
    first_turn: Integers = attrs.field(init=False, repr=False)
    next_lanes: Integers = attrs.field(init=False, repr=False)
    turn_fractions: Floats = attrs.field(init=False, repr=False)

    policy_keys = frozendict(
        margin="margin", first="first_turn", onto="next_lanes", share="turn_fractions"
    )

    trains = False

    @override
    def prepare(self, model: RoadNetwork, trainer: linksim.Trainer) -> None:
        self.first_turn, self.next_lanes, self.turn_fractions = model.turns

    @override
    def decide(self, roads: Roads, junction: Junction) -> int:
        if roads.slot % self.every:
            return junction.phase
        return self.select_best_phase(roads, junction, self.margin)

    @override
    def compute_score(self, roads: Roads, junction: Junction, phase: int) -> float:
        pressure = 0.0
        for lane in range(junction.first_lane, junction.stop_lane):
            if serves(roads, lane, phase):
                pressure += roads.vehicles[lane]
                for turn in range(self.first_turn[lane], self.first_turn[lane + 1]):
                    pressure -= self.turn_fractions[turn] * roads.queue[self.next_lanes[turn]]
        return pressure
