"""The base of the controllers that quantize each lane's state, as coarse detectors would.

A lane's *grade* is 2 ([q >= L1] + [q >= L2]) + [t >= T1], for queue q and red time t.

Source: Prashanth (2013).
"""

import copy
from typing import override

import attrs
import numpy as np
from attrs.validators import ge

import linksim
from linksim import Floats
from linksim.controllers.traffic._scoring import ScoreBasedController
from linksim.optimize import OptimizationProblem, run_spsa
from linksim.traffic import Roads

GRADE_COUNT = 6

# The bounds of the search for l1, l2 and t1.
_MIN_THRESHOLDS = np.array([1.0, 1.0, 10.0])
_MAX_THRESHOLDS = np.array([10.0, 20.0, 120.0])
_TUNING_ITERATIONS = 200
_SLOTS_PER_EVALUATION = 900


@attrs.define
class QuantizedStateController(ScoreBasedController):
    """A score-based controller that observes each lane's grade.

    Parameters
    ----------
    l1, l2
        The queue lengths from which a lane's queue level is 1 and 2.
    t1
        The red time, in seconds, from which a lane's grade is 1 higher.
    tune_thresholds
        Whether `prepare` tunes `l1`, `l2` and `t1` for the metric `cost`.
    """

    l1: float = attrs.field(default=2, validator=ge(0))
    l2: float = attrs.field(default=6, validator=ge(0))
    t1: float = attrs.field(default=40, validator=ge(0))
    tune_thresholds: bool = False
    remark: str = attrs.field(init=False, repr=False, default="")

    policy_keys = frozendict(
        l1="l1", l2="l2", t1="t1", tune_thresholds="tune_thresholds", remark="remark"
    )

    @property
    @override
    def trains(self) -> bool:
        return self.tune_thresholds or self.train_requests > 0

    def get_queue_level(self, roads: Roads, lane: int) -> int:
        """Return the number of queue thresholds, 0 to 2, that `lane` reaches in `roads`."""
        return int(roads.queue[lane] >= self.l1) + int(roads.queue[lane] >= max(self.l1, self.l2))

    def get_grade(self, roads: Roads, lane: int) -> int:
        """Return the grade of `lane` in `roads`, which is below `GRADE_COUNT`."""
        return 2 * self.get_queue_level(roads, lane) + int(roads.red_time[lane] >= self.t1)

    def add_remark(self, text: str) -> None:
        """Append `text` to the controller's note in the results."""
        self.remark = f"{self.remark}; {text}" if self.remark else text

    def optimize_thresholds(self, trainer: linksim.Trainer) -> None:
        """Tune the thresholds with `trainer` by one-measurement Hadamard SPSA.

        A learner trains between the evaluations.
        """

        def evaluate_points(points: Floats, runs: range) -> Floats:
            trainer.advance(runs[0] / _TUNING_ITERATIONS)
            self._set_thresholds(points.mean(axis=0))
            if self.train_requests:
                trainer.run(self, _SLOTS_PER_EVALUATION)
            candidates = [copy.copy(self) for _ in points]
            for candidate, point in zip(candidates, points, strict=True):
                candidate._set_thresholds(point)
            return trainer.scores(candidates, _SLOTS_PER_EVALUATION, runs, "cost").T

        start = np.array([self.l1, self.l2, self.t1])
        is_integer = np.zeros(len(start), bool)
        problem = OptimizationProblem(_MIN_THRESHOLDS, _MAX_THRESHOLDS, is_integer, evaluate_points)
        solution = run_spsa(problem, start, _TUNING_ITERATIONS, trainer.rng, one_measurement=True)
        self._set_thresholds(solution.round(1))
        self.l2 = max(self.l1, self.l2)
        self.remark = f"tuned to l1 = {self.l1:g}, l2 = {self.l2:g}, t1 = {self.t1:g}"

    def _set_thresholds(self, point: Floats) -> None:
        self.l1, self.l2, self.t1 = point.tolist()
