"""A separable surrogate for requirements that need simulation, and its optimisation."""

import attrs
import numpy as np
lazy from scipy import optimize, sparse

from linksim.optimize.covering import CoveringProgram
from linksim.utils.arrays import Floats, Integers

# This keeps coverage that no limit needs out of a solution, and avoids a division by a price of 0.
_TIE_BREAKING_COST = 1e-6
_MIN_GAIN = 1e-5
_TOLERANCE = 1e-9
# The fractional coverage of the linear program is rounded up above each of these fractions.
_ROUNDING_THRESHOLDS = (0.01, 0.5)


@attrs.frozen(eq=False, kw_only=True)
class CoverageSurrogate:
    """Predicts the failure rate of each requirement from the coverage of the cells of `program`.

    A rate is a weighted sum of *terms*. A term is a decreasing function of one cell's coverage.

    Parameters
    ----------
    program
        The prices, the cells and the further constraints.
    curves
        The functions, by curve and integer coverage. Beyond the last column they are constant.
    min_coverage
        The lowest coverage of each cell. Above it, the cell's curves should be nearly convex.
    requirement_count
        The number of requirements.
    term_requirements, term_cells, term_curves, term_weights
        For each term, the indices of its requirement, cell and curve, and its weight.
    """

    program: CoveringProgram
    curves: Floats
    min_coverage: Integers
    requirement_count: int
    term_requirements: Integers
    term_cells: Integers
    term_curves: Integers
    term_weights: Floats

    def predict(self, point: Floats) -> Floats:
        """Return the failure rate of each requirement at `point`."""
        return self._sum_terms(self._evaluate_terms(self._compute_coverage(point)))

    def solve(self, limits: Floats, anchor: Floats) -> Floats:
        """Return a cheap point, near `anchor`, whose predicted rates are within `limits`."""
        limits = self._relax_unreachable_limits(limits)
        coverage = self._solve_relaxation(limits)
        roundings = [np.ceil(coverage - threshold) for threshold in _ROUNDING_THRESHOLDS]
        points = [
            self._remove_units(self.add_units(self.program.solve(needs, anchor), limits), limits)
            for needs in np.unique(roundings, axis=0).astype(np.int64)
        ]
        return min(points, key=lambda point: float(self.program.prices @ point))

    def add_units(self, point: Floats, limits: Floats) -> Floats:
        """Return `point` with the units that bring its rates within `limits` at the least cost."""
        limits = self._relax_unreachable_limits(limits)
        point = point.copy()
        while (violation := (self.predict(point) / limits - 1).clip(0).sum()) > _TOLERANCE:
            violations = (self._predict_neighbours(point, 1) / limits - 1).clip(0).sum(axis=1)
            gains = (violation - violations) / (self.program.prices + _TIE_BREAKING_COST)
            if gains.max() <= 0:
                break
            point[gains.argmax()] += 1
        return point

    def _remove_units(self, point: Floats, limits: Floats) -> Floats:
        """Remove units from `point` while its rates stay within `limits`."""
        program = self.program
        while True:
            rates = self._predict_neighbours(point, -1)
            is_at_minimum = self._compute_coverage(point) <= self.min_coverage
            capacities = program.capacity_rows @ point - program.capacity_rows.T
            is_removable = (point > 0) & (rates <= limits).all(axis=1)
            is_removable &= ~program.incidence[is_at_minimum].any(axis=0)
            is_removable &= (capacities >= program.capacity_minimums).all(axis=1)
            if not is_removable.any():
                return point
            losses = ((rates - self.predict(point)) / limits).sum(axis=1)
            losses /= program.prices + _TIE_BREAKING_COST
            point[np.where(is_removable, losses, np.inf).argmin()] -= 1

    def _solve_relaxation(self, limits: Floats) -> Floats:
        """Return the fractional coverage that the cheapest point within `limits` needs.

        Each unit of a cell's coverage above its floor is a variable from 0 to 1, which lowers the
        rates linearly. The curves are convex, so the linear program uses these in order.
        """
        program = self.program
        values = self.term_weights[:, None] * self.curves[self.term_curves]
        # No term can exceed the limit of its sum. For a sum of one term, this is the exact need.
        term_floors = (values[:, :-1] > limits[self.term_requirements, None]).sum(axis=1)
        floors = self.min_coverage.copy()
        np.maximum.at(floors, self.term_cells, term_floors)
        excesses = self._sum_terms(self._evaluate_terms(floors)) - limits
        is_useful = -np.diff(self.curves)[self.term_curves] > _MIN_GAIN
        is_useful &= np.arange(is_useful.shape[1]) >= floors[self.term_cells, None]
        is_useful &= excesses[self.term_requirements, None] > 0
        terms, levels = np.nonzero(is_useful)
        if not len(terms):
            return floors.astype(float)

        level_count = self.curves.shape[1]
        codes, units = np.unique(self.term_cells[terms] * level_count + levels, return_inverse=True)
        requirements = self.term_requirements[terms]
        gains = sparse.csr_array(
            (-np.diff(values)[terms, levels] / limits[requirements], (requirements, units)),
            (self.requirement_count, len(codes)),
        )
        unit_cells = sparse.csr_array(
            (np.ones(len(codes)), (codes // level_count, np.arange(len(codes)))),
            (len(floors), len(codes)),
        )
        matrix = sparse.block_array(
            [
                [sparse.csr_array(program.incidence, dtype=float), -unit_cells],
                [None, gains],
                [sparse.csr_array(program.capacity_rows), None],
            ]
        )
        required_gains = np.minimum(excesses / limits, gains.sum(axis=1) * (1 - _MIN_GAIN))
        prices = program.prices / (program.prices.max() or 1) + _TIE_BREAKING_COST
        result = optimize.milp(
            np.append(prices, np.full(len(codes), _TIE_BREAKING_COST)),
            bounds=optimize.Bounds(0, np.append(np.full(len(prices), np.inf), np.ones(len(codes)))),
            constraints=optimize.LinearConstraint(
                matrix, np.concatenate((floors, required_gains, program.capacity_minimums))
            ),
        )
        if result.x is None:
            return floors.astype(float)
        return np.asarray(floors + unit_cells @ result.x[len(prices) :])

    def _relax_unreachable_limits(self, limits: Floats) -> Floats:
        """Return `limits`, raised to slightly above the rates at the highest coverage."""
        lowest_rates = self._sum_terms(self.term_weights * self.curves[self.term_curves, -1])
        return np.asarray(np.maximum(limits, lowest_rates + _MIN_GAIN))

    def _predict_neighbours(self, point: Floats, step: int) -> Floats:
        """Return the rates by coordinate and requirement, with `step` added to that coordinate."""
        coverage = self._compute_coverage(point)
        values = self._evaluate_terms(coverage)
        changes = sparse.csr_array(
            (
                self._evaluate_terms(coverage + step) - values,
                (self.term_requirements, self.term_cells),
            ),
            (self.requirement_count, len(coverage)),
        )
        return np.asarray(self._sum_terms(values) + (changes @ self.program.incidence).T)

    def _compute_coverage(self, point: Floats) -> Integers:
        return np.asarray(self.program.incidence @ point, np.int64)

    def _evaluate_terms(self, coverage: Integers) -> Floats:
        columns = coverage[self.term_cells].clip(0, self.curves.shape[1] - 1)
        return np.asarray(self.term_weights * self.curves[self.term_curves, columns])

    def _sum_terms(self, values: Floats) -> Floats:
        return np.bincount(self.term_requirements, values, self.requirement_count).astype(float)
