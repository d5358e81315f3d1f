"""The sensor network: its cells, the object's mobility, and the costs of energy and misses."""

import functools
import math
from typing import Any, Self

import attrs
import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse.csgraph import breadth_first_order

from linksim.numerics.markov import compute_limiting_distribution
from linksim.sensors.belief import Moves
from linksim.utils.arrays import Flags, Floats
lazy from linksim.sensors.planning.qmdp import QmdpSolution, solve_qmdp
lazy from linksim.sensors.planning.states import StateSpace, enumerate_states

# Smaller values are rounding errors.
_MIN_EXIT_PROBABILITY = 1e-12
_MIN_EXIT_RATE = 1e-15


@attrs.frozen(eq=False, slots=False, kw_only=True)
class SensorNetwork:
    """The system that a controller's `prepare` receives. Each cell has one sensor.

    Attributes
    ----------
    moves
        The mobility matrix. The remainder of a row's sum is the probability of an exit.
    shape
        The numbers of rows and columns. Cells are numbered row by row.
    cell_names
        The name of each cell.
    start
        The cell in which each episode starts.
    longest_sleep
        The maximum number of steps in one sleep.
    energy_price
        The cost of one sensor that is awake for one step.
    miss_cost
        The cost of a step in which the object's sensor is asleep.
    conditions_on_miss
        Whether a miss sets the belief in the awake cells to 0.
    """

    moves: Moves = attrs.field(repr=False)
    shape: tuple[int, int]
    cell_names: tuple[str, ...] = attrs.field(repr=False)
    start: int
    longest_sleep: int
    energy_price: float
    miss_cost: float
    conditions_on_miss: bool

    @property
    def size(self) -> int:
        """The number of cells."""
        return len(self.cell_names)

    @functools.cached_property
    def matrix(self) -> Any:
        """`moves` as a SciPy sparse array."""
        return self.moves.to_matrix()

    @functools.cached_property
    def exits(self) -> Floats:
        """For each cell, the probability of leaving the network in one step."""
        remainders = 1 - self.matrix.sum(axis=1)
        return np.where(remainders > _MIN_EXIT_PROBABILITY, remainders, 0.0)

    @functools.cached_property
    def is_reachable(self) -> Flags:
        """For each cell, whether the object can reach it from `start`."""
        return _find_reachable(self._restarting_chain, self.start)

    @functools.cached_property
    def is_absorbing(self) -> Flags:
        """For each cell, whether it is reachable and leads neither to `start` nor to an exit."""
        return self.is_reachable & ~self._find_cells_leading_to(self.start)

    @functools.cached_property
    def is_multichain(self) -> bool:
        """Whether the object can end in more than one closed class of cells."""
        recurrent_cell = int(self.limiting_distribution.argmax())
        return bool((self.is_reachable & ~self._find_cells_leading_to(recurrent_cell)).any())

    @functools.cached_property
    def limiting_distribution(self) -> Floats:
        """For each cell, the long-run fraction of steps in which it holds the object."""
        return compute_limiting_distribution(self._restarting_chain, self.start)

    @functools.cached_property
    def mean_episode_length(self) -> float:
        """The mean number of steps until an exit. It is infinite if the object may never leave."""
        if not self.exits.any() or self.is_absorbing.any():
            return math.inf
        exit_rate = float(self.limiting_distribution @ self.exits)
        return 1 / exit_rate if exit_rate > _MIN_EXIT_RATE else math.inf

    @functools.cached_property
    def qmdp_solution(self) -> QmdpSolution:
        """The result of `solve_qmdp` for the true `moves`."""
        return self.solve_qmdp(self.moves)

    def solve_qmdp(self, moves: Moves) -> QmdpSolution:
        """Return the Q_MDP solution for this network's costs and `moves`, such as an estimate."""
        return solve_qmdp(moves, self.longest_sleep, self.energy_price, self.miss_cost)

    @functools.cached_property
    def state_space(self) -> StateSpace:
        """All reachable beliefs and timers. It raises `UnsolvableError` unless there are few."""
        return enumerate_states(
            self.moves,
            self.exits,
            start=self.start,
            longest_sleep=self.longest_sleep,
            energy_price=self.energy_price,
            miss_cost=self.miss_cost,
        )

    @functools.cached_property
    def _restarting_chain(self) -> Any:
        """The mobility matrix, with each exit leading to `start`."""
        exit_cells = np.flatnonzero(self.exits)
        targets = np.full(len(exit_cells), self.start)
        restarts = (self.exits[exit_cells], (exit_cells, targets))
        return self.matrix + sparse.csr_array(restarts, shape=self.matrix.shape)

    def _find_cells_leading_to(self, cell: int) -> Flags:
        return _find_reachable(self._restarting_chain.T.tocsr(), cell)

    def __getstate__(self) -> dict[str, Any]:
        # The cached properties can be large, so each process computes them itself.
        return attrs.asdict(self, recurse=False)

    def __deepcopy__(self, memo: object) -> Self:
        return self


def _find_reachable(chain: Any, start: int) -> Flags:
    """Return, for each state of the sparse `chain`, whether it is reachable from `start`."""
    order = breadth_first_order(chain, start, return_predecessors=False)
    return np.isin(np.arange(chain.shape[0]), order)
