"""The base of the controllers that select the phase with the highest score."""

from abc import abstractmethod
from typing import override

import attrs

from linksim.traffic import Controller, Junction, Roads

_TIE_TOLERANCE = 1e-9


@attrs.define
class ScoreBasedController(Controller):
    """Select the phase with the highest score at fixed intervals. A tie keeps the current phase.

    Parameters
    ----------
    every
        The number of slots between decisions.
    """

    every: int = attrs.field(default=5, validator=attrs.validators.ge(1))

    policy_keys = frozendict(every="every")

    @abstractmethod
    def compute_score(self, roads: Roads, junction: Junction, phase: int) -> float:
        """Return the score of `phase` at `junction` in the state `roads`."""

    @override
    def decide(self, roads: Roads, junction: Junction) -> int:
        if roads.slot % self.every:
            return junction.phase
        return self.select_best_phase(roads, junction, 0.0)

    def select_best_phase(self, roads: Roads, junction: Junction, margin: float) -> int:
        """Return the best phase of `junction` in `roads`; the current one scores `margin` more."""
        best_phase = junction.phase
        best_score = self.compute_score(roads, junction, junction.phase) + margin
        for phase in range(junction.phases):
            if phase != junction.phase:
                score = self.compute_score(roads, junction, phase)
                if score > best_score + _TIE_TOLERANCE:
                    best_phase = phase
                    best_score = score
        return best_phase
