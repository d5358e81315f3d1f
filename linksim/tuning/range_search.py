"""The search over the ranges that a scenario gives in `tune.vary`."""

from typing import override

import numpy as np

from linksim.config.overrides import get_value_at_path
from linksim.optimize import OptimizationProblem
from linksim.optimize.local_search import sample_initial_points
from linksim.runtime.scenario import Scenario
from linksim.tuning.evaluator import MIN_REPLICATIONS, Evaluator
from linksim.tuning.search import Search
from linksim.utils.arrays import Flags, Floats

# With more paths, a round of local search costs more runs than SPSA needs to get near the optimum.
_MAX_LOCAL_SEARCH_PATHS = 12
# An integer range that is no wider than this may have been meant as a continuous one.
_NARROW_INTEGER_WIDTH = 2


class RangeSearch(Search):
    """Searches the ranges of `evaluator`, from the values in `scenario` or a better sample."""

    def __init__(self, evaluator: Evaluator, scenario: Scenario) -> None:
        start = []
        for path, (_, high) in evaluator.ranges.items():
            value = get_value_at_path(scenario.table, path)
            start.append(value if type(value) in (int, float) else high)
        run_count = max(MIN_REPLICATIONS, scenario.run.replications)
        super().__init__(evaluator, np.array(start, float), run_count)

    @property
    @override
    def is_controller_setting(self) -> Flags:
        return np.array([path.startswith("controllers.") for path in self.evaluator.ranges])

    @override
    def get_notes(self) -> list[str]:
        notes = super().get_notes()
        for axis, (path, (low, high)) in enumerate(self.evaluator.ranges.items()):
            if self.evaluator.is_integer[axis] and 0 < high - low <= _NARROW_INTEGER_WIDTH:
                notes.append(
                    f"{path} took integer values only; for any number,"
                    f" write [{low:.1f}, {high:.1f}]"
                )
            elif low < high and self.point[axis] in (low, high):
                notes.append(f"{path} ended at a limit of its range; a wider range may do better")
        return notes

    @override
    def _select_method(self) -> str:
        return "local" if len(self.point) <= _MAX_LOCAL_SEARCH_PATHS else "spsa"

    @override
    def _select_start(self, problem: OptimizationProblem, point: Floats) -> Floats:
        candidates = np.vstack((point, sample_initial_points(problem, self._rng)))
        return problem.select_best(candidates, self._coarse_runs)
