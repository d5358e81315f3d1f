"""Chooses cycles and offsets from a sinusoidal model of the delay between neighbouring junctions.

With a common cycle, a junction's delay depends on the difference between its offset and each
neighbour's. The first harmonic of that dependence is fitted to runs with random offsets, whose
number does not grow with the network. An offset is a *phasor*: a complex number of magnitude 1.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from linksim.traffic.planning.evaluators import PlanEvaluator
from linksim.traffic.planning.space import PlanSpace
from linksim.traffic.signal_plan import SignalPlan
from linksim.utils.arrays import Array, Flags, Floats, Integers

OFFSET_SAMPLE_COUNT = 40
_RESTART_COUNT = 8
_SWEEP_COUNT = 12


class CycleModel(NamedTuple):
    """The delay of a network whose junctions have the common `cycle`, with these `greens`.

    Attributes
    ----------
    mean_delays
        By junction, the delay with random offsets.
    couplings
        A Hermitian matrix. With the phasors z, the total delay changes by Re(z* couplings z) / 2.
    """

    cycle: float
    greens: Floats
    mean_delays: Floats
    couplings: Array


def fit_cycle_model(
    evaluator: PlanEvaluator,
    space: PlanSpace,
    are_neighbours: Flags,
    greens: Floats,
    cycle: float,
    rng: np.random.Generator,
) -> CycleModel:
    """Return the model of `greens` and `cycle` in `space`, from runs of `evaluator`.

    `rng` draws the offsets, and only the pairs of junctions in `are_neighbours` are coupled.
    """
    junction_count = len(greens)
    offsets = space.round_times(rng.uniform(0, cycle, (OFFSET_SAMPLE_COUNT, junction_count)))
    delays = evaluator.evaluate([space.create_plan(greens, row, cycle) for row in offsets])
    phasors = np.exp(2j * np.pi * offsets / cycle)
    mean_delays = np.zeros(junction_count)
    couplings = np.zeros((junction_count, junction_count), complex)
    for junction, row in enumerate(are_neighbours):
        differences = phasors[:, [junction]].conj() * phasors[:, row]
        features = np.column_stack((np.ones(len(offsets)), differences.real, -differences.imag))
        coefficients = np.linalg.lstsq(features, delays[:, junction])[0]
        mean_delays[junction] = coefficients[0]
        real_parts, imaginary_parts = coefficients[1:].reshape(2, -1)
        couplings[junction, row] = real_parts + 1j * imaginary_parts
    return CycleModel(cycle, greens, mean_delays, couplings + couplings.conj().T)


def coordinate_junctions(
    models: Sequence[CycleModel], space: PlanSpace, rng: np.random.Generator, start_index: int = 0
) -> SignalPlan:
    """Return the plan in `space` with the least predicted delay, by coordinate descent.

    Each junction takes its cycle and greens from one of `models`, and is coupled only to neighbours
    that take the same one. All start in the model at `start_index`, with offsets from `rng`.
    """
    mean_delays = np.array([model.mean_delays for model in models])
    couplings = np.array([model.couplings for model in models])
    solutions = [
        _minimize_delay(mean_delays, couplings, start_index, rng) for _ in range(_RESTART_COUNT)
    ]
    _, indices, phasors = min(solutions, key=lambda solution: solution[0])
    cycles = np.array([models[index].cycle for index in indices])
    greens = np.array([models[index].greens[junction] for junction, index in enumerate(indices)])
    return space.create_plan(greens, np.angle(phasors) / (2 * np.pi) * cycles, cycles)


def _minimize_delay(
    mean_delays: Floats, couplings: Array, start_index: int, rng: np.random.Generator
) -> tuple[float, Integers, Array]:
    """Return a local minimum of the delay, and each junction's model index and phasor there.

    `mean_delays` and `couplings` are stacked by model. `start_index` and `rng` give the start.
    """
    junction_count = mean_delays.shape[1]
    # By model and junction, the phasor, which is 0 in every model but the junction's.
    phasors = np.zeros(mean_delays.shape, complex)
    phasors[start_index] = np.exp(2j * np.pi * rng.random(junction_count))
    for sweep in range(_SWEEP_COUNT):
        for junction in rng.permutation(junction_count):
            gradients = (couplings[:, junction] * phasors).sum(axis=1)
            # Offsets converge first, so that no junction leaves because they are still random.
            can_switch = sweep >= _SWEEP_COUNT // 2
            index = (
                (mean_delays[:, junction] - abs(gradients)).argmin() if can_switch else start_index
            )
            phasors[:, junction] = 0
            phasors[index, junction] = np.exp(1j * np.angle(-gradients[index]))
    interaction = np.einsum("mj,mjk,mk->", phasors.conj(), couplings, phasors).real / 2
    delay = (mean_delays * abs(phasors)).sum() + interaction
    return float(delay), abs(phasors).argmax(axis=0), phasors.sum(axis=0)
