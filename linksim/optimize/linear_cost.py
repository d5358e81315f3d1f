"""Local search for the integer point of lowest linear cost that meets every requirement.

While a requirement is missed, the search adds the units that help most. Then it tries, in turn:
removing one unit, moving one, and removing two to add one. At equal cost, a larger margin counts as
better. Two runs screen each neighbour, on the same random numbers as the current point. A point
whose feasibility is undecided gets four times the runs, repeatedly, while a budget for that lasts.
"""

from collections.abc import Callable, Iterator

import numpy as np

from linksim.optimize.problem import OptimizationProblem
from linksim.utils.arrays import Flags, Floats

_SCREENING_RUNS = range(2)
_MAX_SAMPLED_MOVES = 9600
_MAX_SCREENED_NEIGHBOURS = 240
_SCREENING_BATCH_SIZE = 80
# How many screened neighbours get all runs: this many, and as many again for each full group.
_SHORTLIST_SIZE = 4
_SHORTLIST_GROUP_SIZE = 20

# Excesses are fractions of a requirement's limit.
_MAX_SCREENED_EXCESS = 0.05
_SOFT_MAXIMUM_SCALE = 0.01
_LARGE_VIOLATION = 0.2
_MIN_TIGHTNESS_GAIN = 1e-3
# A step is doubled while the second half gains more than this fraction of what the first did.
_MIN_DOUBLING_GAIN = 0.7

# The budget of further runs for undecided points, and the runs for one point after it is spent.
_EXTRA_RUN_BUDGET = 10_000
MAX_RUNS_WITHOUT_BUDGET = 100
# In half-widths of its interval, how much better than its mean an excess may plausibly be.
_OPTIMISM = 0.8

_MAX_EVALUATIONS = 25_000
_MAX_EQUAL_COST_STEPS = 10
_COST_DECIMALS = 9
_COST_TOLERANCE = 1e-9


class LinearCostSearch:
    """Minimises `prices @ point` over the integer points that meet the requirements.

    Parameters
    ----------
    problem
        Gives each excess at the worse end of its confidence interval.
    mean_problem
        The same problem, with the mean of each excess.
    runs
        The run indices on which a point is first evaluated.
    max_runs
        The maximum number of runs for a point whose feasibility is undecided.
    prices
        The cost of one unit of each coordinate.
    is_feasible
        Takes points in rows, and returns which meet the requirements that need no simulation.
    rng
        Samples the neighbours of a point that has too many to screen.
    """

    def __init__(
        self,
        problem: OptimizationProblem,
        mean_problem: OptimizationProblem,
        runs: range,
        max_runs: int,
        prices: Floats,
        is_feasible: Callable[[Floats], Flags],
        rng: np.random.Generator,
    ) -> None:
        self._problem = problem
        self._mean_problem = mean_problem
        self._runs = runs
        self._max_runs = max_runs
        self._prices = prices
        self._is_feasible = is_feasible
        self._rng = rng
        self._unit_moves = np.eye(len(prices))
        self._extra_run_budget = _EXTRA_RUN_BUDGET
        self._worst_excesses: dict[tuple[float, ...], Floats] = {}

    def minimize_cost(self, start: Floats) -> Floats:
        """Return the cheapest feasible point found from `start`, or else the least infeasible."""
        point = self._repair_point(start)
        max_equal_cost_steps = max(_MAX_EQUAL_COST_STEPS, len(point) // 2)
        equal_cost_steps = 0
        while self._is_met(point) and self._mean_problem.evaluation_count < _MAX_EVALUATIONS:
            better_point = self._find_better_point(point, equal_cost_steps < max_equal_cost_steps)
            if better_point is None:
                break
            if self._prices @ (point - better_point) > _COST_TOLERANCE:
                equal_cost_steps = 0
            else:
                equal_cost_steps += 1
            point = better_point
        return point

    def compute_worst_excesses(self, point: Floats) -> Floats:
        """Return the upper end of each excess's interval at `point`, on enough runs to decide."""
        key = tuple(point.tolist())
        runs = self._runs
        max_runs = self._max_runs if self._extra_run_budget > 0 else MAX_RUNS_WITHOUT_BUDGET
        while key not in self._worst_excesses:
            means = self._mean_problem.evaluate([point], runs)[0, 1:]
            upper_ends = self._problem.evaluate([point], runs)[0, 1:]
            # More runs help only if the mean may be far enough inside for them to show it.
            best_case = means + (upper_ends - means) * (np.sqrt(len(runs) / max_runs) - _OPTIMISM)
            is_decided = (upper_ends <= 0).all() or not (best_case <= 0).all()
            if is_decided or 4 * len(runs) > max_runs:
                self._worst_excesses[key] = np.asarray(upper_ends)
                self._extra_run_budget -= len(runs) - len(self._runs)
            runs = range(4 * len(runs))
        return self._worst_excesses[key]

    def _is_met(self, point: Floats) -> bool:
        return bool((self.compute_worst_excesses(point) <= 0).all())

    def _compute_mean_excesses(self, point: Floats) -> Floats:
        return np.nan_to_num(self._mean_problem.evaluate([point], self._runs)[0, 1:], nan=1.0)

    def _predict_excesses(self, point: Floats, neighbours: Floats) -> Floats:
        """Return the excesses of `point` plus, for each of `neighbours`, the screened change."""
        scores = self._mean_problem.evaluate(np.vstack((point, neighbours)), _SCREENING_RUNS)
        scores = np.nan_to_num(scores, nan=1.0)
        return self._compute_mean_excesses(point) + scores[1:, 1:] - scores[0, 1:]

    def _compute_infeasibility(self, point: Floats) -> tuple[float, float]:
        """Return the total violation of `point` and, to break ties, its tightness."""
        excesses = self._compute_mean_excesses(point)
        return float(excesses.clip(0).sum()), float(_compute_tightness(excesses))

    def _compute_savings(self, point: Floats, neighbours: Floats) -> Floats:
        return np.asarray(((point - neighbours) @ self._prices).round(_COST_DECIMALS))

    def _select_in_box(self, points: Floats) -> Floats:
        return points[((points >= self._problem.low) & (points <= self._problem.high)).all(axis=1)]

    def _repair_point(self, point: Floats) -> Floats:
        """Add units to `point` until it meets the requirements, or no addition helps."""
        while not self._is_met(point):
            neighbours = self._select_in_box(point + self._unit_moves)
            if not len(neighbours) or self._mean_problem.evaluation_count > _MAX_EVALUATIONS:
                break
            excesses = self._predict_excesses(point, neighbours)
            violations = excesses.clip(0).sum(axis=1)
            costs = neighbours @ self._prices
            order = np.lexsort((costs, _compute_tightness(excesses), violations))
            best_point = min(neighbours[order[:_SHORTLIST_SIZE]], key=self._compute_infeasibility)
            infeasibility = self._compute_infeasibility(point)
            if self._compute_infeasibility(best_point) >= infeasibility:
                # No single unit has a visible effect, but one more of each may.
                best_point = self._problem.project(point + 1)
                if self._compute_infeasibility(best_point) >= infeasibility:
                    break
            point = self._extend_step(point, best_point)
        return point

    def _extend_step(self, start: Floats, end: Floats) -> Floats:
        """Double the step from `start` to `end` while the violation is large and keeps falling."""
        start_violation, _ = self._compute_infeasibility(start)
        while True:
            violation, _ = self._compute_infeasibility(end)
            if violation < _LARGE_VIOLATION:
                return end
            doubled_end = self._problem.project(2 * end - start)
            doubled_violation, _ = self._compute_infeasibility(doubled_end)
            if violation - doubled_violation <= _MIN_DOUBLING_GAIN * (start_violation - violation):
                return end
            end = doubled_end

    def _find_better_point(self, point: Floats, allow_equal_cost: bool) -> Floats | None:
        """Return the first feasible neighbour that improves on `point`, or None."""
        for group in self._iter_neighbour_groups(point, allow_equal_cost):
            neighbours = group[:_MAX_SCREENED_NEIGHBOURS]
            costs = (neighbours @ self._prices).round(_COST_DECIMALS)
            neighbours = neighbours[costs.argsort(kind="stable")]
            for offset in range(0, len(neighbours), _SCREENING_BATCH_SIZE):
                batch = neighbours[offset : offset + _SCREENING_BATCH_SIZE]
                better_point = self._screen_neighbours(point, batch)
                if better_point is not None:
                    return better_point
        return None

    def _iter_neighbour_groups(self, point: Floats, allow_equal_cost: bool) -> Iterator[Floats]:
        """Yield the cheaper neighbours of `point` by type of move, and then those of equal cost."""
        removals = self._sample_neighbours(point, (-1,))
        yield removals[self._compute_savings(point, removals) > 0]
        transfers = self._sample_neighbours(point, (-1, 1))
        transfer_savings = self._compute_savings(point, transfers)
        yield transfers[transfer_savings > 0]
        merges = self._sample_neighbours(point, (-1, -1, 1))
        yield merges[self._compute_savings(point, merges) > 0]
        if allow_equal_cost:
            yield transfers[transfer_savings == 0]

    def _sample_neighbours(self, point: Floats, signs: tuple[int, ...]) -> Floats:
        """Return, shuffled, points that differ from `point` by one unit for each of `signs`."""
        move_count = len(point) ** len(signs)
        if move_count <= _MAX_SAMPLED_MOVES:
            move_indices = np.arange(move_count)
        else:
            move_indices = self._rng.integers(move_count, size=_MAX_SAMPLED_MOVES)
        axes = np.array(np.unravel_index(move_indices, (len(point),) * len(signs)))
        moves = np.unique(np.tensordot(signs, self._unit_moves[axes], 1), axis=0)
        moves = moves[abs(moves).sum(axis=1) == len(signs)]  # no two signs cancel
        neighbours = self._select_in_box(point + moves)
        return self._rng.permutation(neighbours[self._is_feasible(neighbours)])

    def _screen_neighbours(self, point: Floats, neighbours: Floats) -> Floats | None:
        """Return one of `neighbours` that is feasible, and cheaper or less tight than `point`."""
        excesses = self._predict_excesses(point, neighbours)
        max_excesses = excesses.max(axis=1)
        tightness = _compute_tightness(excesses)
        current_tightness = _compute_tightness(self._compute_mean_excesses(point))
        savings = self._compute_savings(point, neighbours)
        is_promising = np.where(
            savings > 0, max_excesses <= _MAX_SCREENED_EXCESS, tightness < current_tightness
        )
        # A neighbour that seems feasible goes before a cheaper one that is in doubt.
        order = np.lexsort((tightness, -np.where(max_excesses <= 0, savings, 0.0)))
        shortlist_size = _SHORTLIST_SIZE * (1 + len(neighbours) // _SHORTLIST_GROUP_SIZE)
        for index in order[is_promising[order]][:shortlist_size]:
            neighbour: Floats = neighbours[index]
            is_better = savings[index] > 0 or (
                _compute_tightness(self._compute_mean_excesses(neighbour))
                < current_tightness - _MIN_TIGHTNESS_GAIN
            )
            if is_better and self._is_met(neighbour):
                return neighbour
        return None


def _compute_tightness(excesses: Floats) -> Floats:
    """Return a soft maximum of `excesses`, which falls when any tight requirement is eased."""
    return np.asarray(np.logaddexp.reduce(excesses / _SOFT_MAXIMUM_SCALE, axis=-1))
