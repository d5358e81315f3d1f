"""Q_MDP (Fuemmeler and Veeravalli, 2008): if the cell is always known, the sensors decouple.

Let H_r(b) be a sensor's value with timer r and the object in cell b. No policy affects the object's
moves, so it is enough to iterate on the *relative values* U_r = H_r - H_0. They converge as fast as
the timers mix, in tens of sweeps, whereas H needs as long as the object takes to cross the network.

Far from the sensor they equal the *far values*: those of a sensor that the object never visits. So
each sensor is solved on a region that grows from its cell, and work and memory are proportional to
the number of sensors.
"""

from typing import NamedTuple

import numpy as np

from linksim.jit.kernel import kernel
from linksim.sensors.belief import Moves
from linksim.sensors.scores import ScoreTable, check_score_count
from linksim.utils.arrays import Flags, Floats, Integers, get_read_only_view

_TOLERANCE = 1e-9
# Budgets of multiplications. The bound is valid even if the iteration stops early.
_WORK_PER_SENSOR = 1e7
_MIN_TOTAL_WORK = 4e9
# The size of the score table is extrapolated from at least one in so many sensors.
_SIZE_SAMPLE_DIVISOR = 20
_UNVISITED_SENSOR = -1


class QmdpSolution(NamedTuple):
    """The result of `solve_qmdp`.

    Attributes
    ----------
    regrets
        The cost of each sleep minus that of the longest.
    min_step_costs
        For each cell of the object, the minimum cost of a step, up to terms that cancel over time.
    """

    regrets: ScoreTable
    min_step_costs: Floats

    def compute_bound(self, distribution: Floats) -> float:
        """Return a lower bound on the mean cost, given the limiting `distribution` of the cell."""
        return max(0.0, float(distribution @ self.min_step_costs))


class _Problem(NamedTuple):
    """The inputs that all sensors share. `reverse_moves` is the transpose of `moves`."""

    moves: Moves
    reverse_moves: Moves
    energy_price: float
    miss_cost: float
    max_work: float


class _Workspace(NamedTuple):
    """The buffers that `_solve_sensor` reuses for all sensors.

    Attributes
    ----------
    values, far_values
        The relative values and the far values, by cell and timer.
    region
        The cells of the sensor's region.
    is_in_region
        For each cell, whether `region` lists it.
    is_expanded
        For each cell, whether all its predecessors are in the region.
    residuals, regrets, min_step_costs
        A row for each entry of `region`.
    """

    values: Floats
    far_values: Floats
    region: Integers
    is_in_region: Flags
    is_expanded: Flags
    residuals: Floats
    regrets: Floats
    min_step_costs: Floats


def solve_qmdp(
    moves: Moves, longest_sleep: int, energy_price: float, miss_cost: float
) -> QmdpSolution:
    """Solve each sensor's problem for `moves`, `longest_sleep`, `energy_price` and `miss_cost`."""
    size = moves.cell_count
    problem = _Problem(
        moves=Moves(*map(get_read_only_view, moves)),
        reverse_moves=Moves.from_matrix(moves.to_matrix().T.tocsr()),
        energy_price=energy_price,
        miss_cost=miss_cost,
        max_work=max(_WORK_PER_SENSOR, _MIN_TOTAL_WORK / size),
    )
    workspace = _Workspace(
        values=np.zeros((size, longest_sleep + 1)),
        far_values=np.zeros((size, longest_sleep + 1)),
        region=np.arange(size),
        is_in_region=np.zeros(size, bool),
        is_expanded=np.zeros(size, bool),
        residuals=np.zeros((size, longest_sleep + 1)),
        regrets=np.empty((size, longest_sleep)),
        min_step_costs=np.empty(size),
    )
    _solve_sensor(problem, workspace, _UNVISITED_SENSOR)
    workspace.far_values[:] = workspace.values
    far_step_costs = workspace.min_step_costs.copy()

    min_step_costs = far_step_costs * size
    regrets = [workspace.regrets.copy()]
    regions = []
    offsets = np.zeros(size + 1, np.int64)
    for sensor in range(size):
        region_size = _solve_sensor(problem, workspace, sensor)
        region = workspace.region[:region_size]
        min_step_costs[region] += workspace.min_step_costs[:region_size] - far_step_costs[region]
        regrets.append(workspace.regrets[:region_size].copy())
        regions.append(region.astype(np.int32))
        offsets[sensor + 1] = offsets[sensor] + region_size

        workspace.values[region] = workspace.far_values[region]
        workspace.is_in_region[region] = False
        workspace.is_expanded[region] = False
        sample_size = max(sensor + 1, size / _SIZE_SAMPLE_DIVISOR)
        check_score_count(offsets[sensor + 1] * size / sample_size, longest_sleep)
    table = ScoreTable(np.concatenate(regrets), offsets, np.concatenate(regions))
    return QmdpSolution(table, min_step_costs)


@kernel
def _compute_next_values(moves: Moves, values: Floats, cell: int, next_values: Floats) -> float:
    """Fill `next_values` with the mean `values` after a move from `cell`; return the minimum."""
    minimum = 0.0
    for timer in range(1, len(next_values)):
        total = 0.0
        for move in range(moves.offsets[cell], moves.offsets[cell + 1]):
            total += moves.probabilities[move] * values[moves.targets[move], timer]
        next_values[timer] = total
        minimum = min(minimum, total)
    return minimum


@kernel
def _solve_sensor(problem: _Problem, workspace: _Workspace, sensor: int) -> int:
    """Run value iteration for `sensor` in `workspace`, and return the size of its region.

    `workspace.values` must equal the far values at first, and its flags must be False.
    """
    moves, reverse_moves, energy_price, miss_cost, remaining_work = problem
    values, far_values, region, is_in_region, is_expanded, residuals, regrets, costs = workspace
    timer_count = values.shape[1]
    tolerance = _TOLERANCE * (energy_price + miss_cost)
    next_values = np.zeros(timer_count)
    is_local = sensor != _UNVISITED_SENSOR
    region_size = len(region)
    if is_local:
        region_size = 1
        region[0] = sensor
        is_in_region[sensor] = True

    max_residual = np.inf
    while max_residual > tolerance / 4 and remaining_work > 0:
        max_residual = 0.0
        sweep_size = region_size
        for index in range(sweep_size):
            cell = region[index]
            min_next_value = _compute_next_values(moves, values, cell, next_values)
            relative_cost = miss_cost * (cell == sensor) - energy_price - min_next_value
            for timer in range(1, timer_count):
                new_value = relative_cost + next_values[timer - 1]
                residuals[index, timer] = new_value - values[cell, timer]
            remaining_work -= (moves.offsets[cell + 1] - moves.offsets[cell] + 2) * timer_count

        for index in range(sweep_size):
            cell = region[index]
            distance = 0.0
            for timer in range(1, timer_count):
                # The sleep cycle is periodic, so an undamped iteration would not converge.
                values[cell, timer] += residuals[index, timer] / 2
                max_residual = max(max_residual, abs(residuals[index, timer]))
                distance = max(distance, abs(values[cell, timer] - far_values[cell, timer]))
            if is_local and distance > tolerance and not is_expanded[cell]:
                is_expanded[cell] = True
                for move in range(reverse_moves.offsets[cell], reverse_moves.offsets[cell + 1]):
                    predecessor = reverse_moves.targets[move]
                    if not is_in_region[predecessor]:
                        is_in_region[predecessor] = True
                        region[region_size] = predecessor
                        region_size += 1

    # Reset the region's boundary, so that no cell outside it has a successor with other values.
    for cell in region[:region_size]:
        if is_local and not is_expanded[cell]:
            for timer in range(timer_count):
                values[cell, timer] = far_values[cell, timer]

    for index in range(region_size):
        cell = region[index]
        costs[index] = energy_price + _compute_next_values(moves, values, cell, next_values)
        for timer in range(1, timer_count):
            sleep_cost = miss_cost * (cell == sensor) + next_values[timer - 1] - values[cell, timer]
            costs[index] = min(costs[index], sleep_cost)
            regrets[index, timer - 1] = next_values[timer - 1] - next_values[timer_count - 1]
    return region_size
