"""The base of the Q-learning controllers that store Q in a hash table of bounded size."""

from abc import abstractmethod
from typing import override

import attrs
import numpy as np
from attrs.validators import ge, le

import linksim
from linksim import Floats, Integers
from linksim.controllers.traffic._q_learning import STEP_SIZE_EXPONENT, QLearningController
from linksim.traffic import Junction, RoadNetwork, Roads

# A state's key is a hash below this prime, so that collisions are rare and nothing overflows.
_HASH_MODULUS = 2**44 - 17
_HASH_MULTIPLIER = 262_139
_PHASE_RADIX = 64
_ROWS_PER_STATE = 1.5
_EMPTY_KEY = -1
_NO_ROW = -1

# The last axis of `table`.
_Q_VALUE = 0
_VISIT_COUNT = 1
# The columns of `last_actions`.
_ROW = 0
_PHASE = 1


@attrs.define
class TabularQController(QLearningController):
    """Q-learning over a junction's phase and its lanes' states. An unknown state has Q = 0.

    Parameters
    ----------
    most_states
        The maximum number of states in the table. Further states are not learned.

    Attributes
    ----------
    keys
        The key of the state in each row. Collisions are resolved by linear probing.
    table
        By row and phase, Q and the number of visits.
    state_count
        The number of states in the table.
    last_actions
        By junction, the row and the phase of the recorded action.
    """

    most_states: int = attrs.field(default=200_000, validator=[ge(1), le(20_000_000)])
    keys: Integers = attrs.field(init=False, repr=False)
    table: Floats = attrs.field(init=False, repr=False)
    state_count: int = attrs.field(init=False, repr=False, default=0)
    last_actions: Integers = attrs.field(init=False, repr=False)

    policy_keys = frozendict(
        most_states="most_states",
        keys="keys",
        table="table",
        states="state_count",
        noted="last_actions",
    )

    @abstractmethod
    def encode_lane_state(self, roads: Roads, lane: int) -> int:
        """Return the state of `lane` in `roads` as an integer from 0."""

    def count_possible_states(self, model: RoadNetwork) -> float:
        """Return an upper bound on the number of states in `model`."""
        return np.inf

    @override
    def allocate_arrays(self, model: RoadNetwork) -> None:
        max_state_count = min(self.most_states, self.count_possible_states(model))
        row_count = int(_ROWS_PER_STATE * max_state_count) + 1
        self.keys = np.full(row_count, _EMPTY_KEY)
        self.table = np.zeros((row_count, model.phases.max(), 2))
        self.state_count = 0
        self.last_actions = np.zeros((len(model.phases), 2), np.int64)

    @override
    def review(self, model: RoadNetwork, trainer: linksim.Trainer) -> None:
        text = f"it visited {self.state_count:,} states"
        if self.state_count >= self.most_states:
            text += ", which is the limit most_states"
        self.add_remark(text)

    @override
    def compute_q_value(self, roads: Roads, junction: Junction, phase: int) -> float:
        row = self._find_row(self._compute_key(roads, junction))
        return float(self.table[row, phase, _Q_VALUE])

    @override
    def record_action(self, roads: Roads, junction: Junction, phase: int) -> None:
        key = self._compute_key(roads, junction)
        row = self._find_row(key)
        if self.keys[row] == _EMPTY_KEY and self.state_count < self.most_states:
            self.keys[row] = key
            self.state_count += 1
        self.last_actions[junction.number, _ROW] = row if self.keys[row] == key else _NO_ROW
        self.last_actions[junction.number, _PHASE] = phase

    @override
    def update_q_value(self, junction_index: int, target: float) -> None:
        row = self.last_actions[junction_index, _ROW]
        phase = self.last_actions[junction_index, _PHASE]
        if row != _NO_ROW:
            self.table[row, phase, _VISIT_COUNT] += 1
            step_size = float(self.table[row, phase, _VISIT_COUNT]) ** STEP_SIZE_EXPONENT
            error = target - self.table[row, phase, _Q_VALUE]
            self.table[row, phase, _Q_VALUE] += step_size * error

    def _compute_key(self, roads: Roads, junction: Junction) -> int:
        """Return the hash of the state of `junction` in `roads`."""
        key = junction.number * _PHASE_RADIX + junction.phase + 1
        for lane in range(junction.first_lane, junction.stop_lane):
            key = (key * _HASH_MULTIPLIER + self.encode_lane_state(roads, lane)) % _HASH_MODULUS
        return key * _HASH_MULTIPLIER % _HASH_MODULUS

    def _find_row(self, key: int) -> int:
        """Return the row that holds `key`, or else the empty row in which to insert it."""
        row = key % len(self.keys)
        while self.keys[row] != key and self.keys[row] != _EMPTY_KEY:
            row = (row + 1) % len(self.keys)
        return row
