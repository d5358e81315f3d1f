import numpy as np
import pytest
from scipy.sparse import csr_array
from sensors_support import load_network

from linksim.sensors import Moves, update_belief


def update_after_miss(moves, timers, conditions_on_miss):
    """Return the belief and its work buffer after a miss, starting from the middle of 3 cells."""
    beliefs = np.array([[0.0, 1, 0], [0, 0, 0]])
    supports = np.ones((2, 4), int)
    update_belief(moves, beliefs, supports, 1, np.array(timers), -1, conditions_on_miss)
    return beliefs.tolist()


@pytest.mark.parametrize(
    ("conditions_on_miss", "expected"), [(True, [0, 0.5, 0.5]), (False, [1 / 3] * 3)]
)
def test_update_belief_miss_excludes_awake_cells_if_conditioned(conditions_on_miss, expected):
    moves = load_network({"line": 3}).moves
    beliefs = update_after_miss(moves, [0, 1, 1], conditions_on_miss)
    assert beliefs == [pytest.approx(expected), [0, 0, 0]]


def test_update_belief_impossible_miss_is_uniform_over_sleeping_cells():
    identity = Moves.from_matrix(csr_array(np.eye(3)))
    assert update_after_miss(identity, [2, 0, 1], True)[0] == [0.5, 0, 0.5]
