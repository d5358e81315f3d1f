"""Integer covering programs, such as that of the shifts which cover a week."""

import attrs
import numpy as np
lazy from scipy import optimize, sparse

from linksim.utils.arrays import Flags, Floats, Integers

# A limit on nodes, unlike one on time, gives the same result on every machine.
_SOLVER_OPTIONS = frozendict(mip_rel_gap=2e-3, node_limit=10)
# A program with more distinct cells is rounded, and then improved in blocks of coordinates.
_MAX_DIRECT_CELLS = 100
_BLOCK_SIZE = 36
# The fraction of the fractional coordinates that each step of the rounding raises.
_ROUNDED_FRACTION = 0.1
# The cost of changing a unit of the anchor, as a fraction of its price.
_CHANGE_PENALTY = 0.003
# This keeps free units out of a solution.
_TIE_BREAKING_COST = 1e-6
_TOLERANCE = 1e-6


@attrs.frozen(eq=False)
class CoveringProgram:
    """Minimises `prices @ point` over non-negative integers, subject to the needs of cells.

    Parameters
    ----------
    prices
        The cost of one unit of each coordinate.
    incidence
        Whether a unit covers a cell, by cell and coordinate. Every cell must have a coordinate.
    capacity_rows, capacity_minimums
        Further constraints: `capacity_rows @ point >= capacity_minimums`.
    """

    prices: Floats
    incidence: Flags
    capacity_rows: Floats
    capacity_minimums: Floats

    def solve(self, needs: Integers, anchor: Floats | None = None) -> Floats:
        """Return a cheap point whose coverage meets `needs`, preferring the units of `anchor`."""
        rows, indices = np.unique(self.incidence, axis=0, return_inverse=True)
        minimums = np.zeros(len(rows))
        np.maximum.at(minimums, indices, needs)
        prices = self.prices / (self.prices.max() or 1) + _TIE_BREAKING_COST
        retained = np.zeros(len(prices)) if anchor is None else anchor
        program = _Program(prices, retained, rows.astype(float), minimums)
        # Cells are in order of time, so coordinates with close first cells overlap.
        order = (
            np.vstack((self.incidence, np.ones(len(prices)))).argmax(axis=0).argsort(kind="stable")
        )
        solve = (
            _Program.solve_directly if len(rows) <= _MAX_DIRECT_CELLS else _Program.solve_in_blocks
        )
        point = solve(program, order)
        # The further constraints are dense, and seldom bind.
        if (self.capacity_rows @ point < self.capacity_minimums).any():
            all_rows = np.vstack((rows, self.capacity_rows)).astype(np.float64)
            minimums = np.append(minimums, self.capacity_minimums)
            point = solve(_Program(prices, retained, all_rows, minimums), order)
        return point


@attrs.frozen(eq=False)
class _Program:
    """Minimises the cost at `prices` subject to `rows @ point >= minimums`.

    Up to `retained` units of each coordinate cost slightly less than further ones.
    """

    prices: Floats
    retained: Floats
    rows: Floats
    minimums: Floats

    def solve_directly(self, order: Integers) -> Floats:
        """Return the solution of the integer program, or else `solve_in_blocks(order)`."""
        point = self._run_solver(is_integer=True)
        return self.solve_in_blocks(order) if point is None else point

    def solve_in_blocks(self, order: Integers) -> Floats:
        """Return a rounded solution, improved in blocks of coordinates that follow `order`."""
        point = self._round_relaxation()
        for block in np.array_split(order, -(-len(order) // _BLOCK_SIZE)):
            rows = self.rows[:, block]
            minimums = self.minimums - self.rows @ point + rows @ point[block]
            is_open = minimums > _TOLERANCE
            part = _Program(
                self.prices[block], self.retained[block], rows[is_open], minimums[is_open]
            )
            values = part._run_solver(is_integer=True)
            if values is not None and part.prices @ (point[block] - values) > _TOLERANCE:
                point[block] = values
        return point

    def _round_relaxation(self) -> Floats:
        """Return an integer point, by rounding up the largest fractions of successive solutions."""
        floors = np.zeros(len(self.prices))
        while True:
            retained = (self.retained - floors).clip(0)
            remainder = _Program(
                self.prices, retained, self.rows, self.minimums - self.rows @ floors
            )
            values = remainder._run_solver(is_integer=False)
            assert values is not None
            point = floors + values
            fractions = point - np.floor(point + _TOLERANCE)
            fractional_count = np.count_nonzero(fractions > _TOLERANCE)
            if not fractional_count:
                return np.asarray(np.rint(point) + 0.0)
            raised = np.argsort(-fractions, kind="stable")[
                : 1 + int(_ROUNDED_FRACTION * fractional_count)
            ]
            floors[raised] = np.ceil(point[raised])

    def _run_solver(self, *, is_integer: bool) -> Floats | None:
        """Return HiGHS's best point, which `is_integer` or not, or None if it has found none."""
        # Each coordinate is the sum of the units that it retains, and of further ones.
        retained_indices = np.flatnonzero(self.retained)
        count = len(self.prices)
        result = optimize.milp(
            np.append(
                self.prices * (1 + _CHANGE_PENALTY),
                self.prices[retained_indices] * (1 - _CHANGE_PENALTY),
            ),
            integrality=int(is_integer),
            bounds=optimize.Bounds(
                0, np.append(np.full(count, np.inf), self.retained[retained_indices])
            ),
            constraints=optimize.LinearConstraint(
                sparse.csr_array(np.hstack((self.rows, self.rows[:, retained_indices]))),
                self.minimums,
            ),
            options=dict(_SOLVER_OPTIONS),
        )
        if result.x is None:
            return None
        point = result.x[:count] + np.bincount(retained_indices, result.x[count:], count)
        return np.asarray(np.rint(point) + 0.0 if is_integer else point)
