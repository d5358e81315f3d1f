"""Webster's fixed plan.

Policy: let y be a phase's largest flow over the saturation flow, Y the sum of the y, and L the lost
time. A junction needs the cycle (1.5 L + 5) / (1 - Y). All junctions take the longest such cycle,
and split it in proportion to y. Where phases overlap, the y are the smallest that pass every flow.

Assumptions: the mean flows are known and constant, and Y < 1 at every junction.

Source: Webster (1958).
"""

from typing import override

import attrs
import numpy as np
lazy from scipy import optimize, sparse

import linksim
from linksim import Floats, Integers
from linksim.controllers.traffic._plan import (
    ROUNDING_TOLERANCE,
    FixedTimeController,
    get_valid_phases,
)
from linksim.traffic import RoadNetwork

_LOST_TIME_FACTOR = 1.5
_CYCLE_CONSTANT_SECONDS = 5
_SECONDS_PER_HOUR = 3600
# This splits the cycle equally at a junction with no flow.
_MIN_PHASE_WEIGHT = 1e-12
_MIN_DIVISOR = 1e-100
_TIE_BREAK_WEIGHT = 1e-6


@linksim.compiled
@attrs.define
class Webster(FixedTimeController):
    """A fixed plan whose cycle and greens follow from the mean flows."""

    remark: str = attrs.field(init=False, repr=False, default="")

    policy_keys = frozendict(remark="remark")

    @override
    def prepare(self, model: RoadNetwork, trainer: linksim.Trainer) -> None:
        flow_ratios = _compute_flow_ratios(model)
        utilizations = flow_ratios.sum(axis=1)
        if utilizations.max() >= 1:
            raise linksim.InputError(
                f"has no cycle long enough: junction {model.junction_names[utilizations.argmax()]}"
                f" gets {utilizations.max():.0%} of its capacity; lower the flows"
            )
        is_valid = get_valid_phases(model)
        min_greens = model.min_green_slots[:, None] * is_valid
        lost_slots = model.lost_slots.sum(axis=1)
        numerators = _LOST_TIME_FACTOR * lost_slots + _CYCLE_CONSTANT_SECONDS / model.slot
        optimal_cycles = np.ceil(numerators / (1 - utilizations) - ROUNDING_TOLERANCE)
        min_cycles = lost_slots + min_greens.sum(axis=1)
        cycle = max(optimal_cycles.max(), min_cycles.max())

        weights = flow_ratios + _MIN_PHASE_WEIGHT * is_valid
        greens = _split_green_time(cycle - lost_slots, weights, min_greens)
        # `set_plan` adds the exact lost times, whereas `cycle` contains the rounded ones.
        rounding = model.lost_slots * model.slot - model.lost_times
        self.set_plan(model, greens * model.slot + rounding, np.zeros(len(greens)))
        self.remark = f"a cycle of {cycle * model.slot:g} s"


def _split_green_time(total_greens: Floats, weights: Floats, min_greens: Integers) -> Floats:
    """Split each junction's `total_greens` over its phases in proportion to `weights`.

    A phase that would get less than its entry of `min_greens` gets that; the others share the rest.
    """
    is_at_minimum = np.zeros(weights.shape, bool)
    for _ in range(weights.shape[1]):
        remaining_greens = total_greens - (min_greens * is_at_minimum).sum(axis=1)
        free_weights = weights * ~is_at_minimum
        fractions = free_weights / free_weights.sum(axis=1, keepdims=True).clip(_MIN_DIVISOR)
        greens = np.where(is_at_minimum, min_greens, remaining_greens[:, None] * fractions)
        is_at_minimum |= greens < min_greens
    return greens


def _compute_flow_ratios(model: RoadNetwork) -> Floats:
    """Return y by junction and phase of `model`, from a linear program."""
    shape = model.lost_slots.shape
    if not model.phase_demands:
        return np.zeros(shape)
    junctions, masks, flows = map(np.array, zip(*model.phase_demands, strict=True))
    rows, phases = np.nonzero(masks[:, None] >> np.arange(shape[1]) & 1)
    columns = junctions[rows] * shape[1] + phases
    # Each row requires that the ratios of a demand's phases add up to at least its flow's.
    constraints = sparse.csr_array(
        (-np.ones(len(rows)), (rows, columns)), (len(flows), model.lost_slots.size)
    )
    # Of equal solutions, prefer the one with more time for the phase with the most lanes.
    costs = 1 + _TIE_BREAK_WEIGHT * constraints.sum(axis=0)
    solution = optimize.linprog(costs, constraints, -flows * model.slot / _SECONDS_PER_HOUR)
    return np.asarray(solution.x.reshape(shape))
