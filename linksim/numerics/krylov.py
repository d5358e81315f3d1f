"""Large continuous-time Markov chains: policy evaluation and iteration with proven bounds.

With generator Q, discount rate b >= 0 and a reward rate r by state, the solver finds relative
values h and a gain g with (b - Q) h = r - g. At b = 0, g is the average reward. Otherwise the
discounted value is h + g / b. For any h, the true g lies between the minimum and the maximum of the
residual r - (b - Q) h, so the bounds are proven however far the iteration has converged.

Under the policy that is greedy for h, the same residual also bounds the optimal value.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
lazy from scipy.sparse.linalg import LinearOperator, bicgstab, gcrotmk

from linksim.utils.arrays import Array, Floats

# Each further digit costs as much as the one before, so larger chains get fewer.
_TOLERANCES_BY_STATE_LIMIT = ((5e4, 1e-11), (1e6, 1e-9), (4e6, 1e-7), (math.inf, 1e-6))
_MAX_RESTARTS = 12
_MIN_KRYLOV_STEPS = 20
_MAX_KRYLOV_STEPS = 500
_MIN_KRYLOV_TOLERANCE = 1e-12
# The fraction of the dropped fill-in that an incomplete LU factorisation adds to its diagonal.
ILU_RELAXATION = 0.95
# Without discounting the matrix is singular. A shift by this fraction of the lowest holding rate
# keeps the factors finite.
ILU_SHIFT = 1e-4
# The limits on the Krylov basis of GCROT, in vectors and in values.
_MAX_BASIS_SIZE = 20
_MAX_BASIS_VALUES = 15_000_000

_MAX_ITERATIONS = 300
# An iteration stalls unless it brings the gap below this fraction of the smallest so far.
_PROGRESS_RATIO = 0.9
# After more consecutive stalls than these, evaluation is accurate, uses the fallback, and stops.
_STALLS_BEFORE_ACCURATE = 2
_STALLS_BEFORE_FALLBACK = 6
_MAX_STALLS = 12
# The factors by which an evaluation reduces the residual.
_INEXACT_REDUCTION = 0.1
_ACCURATE_REDUCTION = 1e-6


def get_default_tolerance(state_count: int) -> float:
    """Return the gap between the bounds, relative to the rewards, for `state_count` states."""
    return next(gap for limit, gap in _TOLERANCES_BY_STATE_LIMIT if state_count < limit)


class KrylovChain(ABC):
    """Solves for the values of a chain by preconditioned Krylov methods. State 0 is the start.

    `remaining_passes` is the budget of passes over the states; each product uses one.
    """

    remaining_passes = math.inf

    @abstractmethod
    def update_preconditioner(self) -> None:
        """Factorise the matrix of the current policy."""

    @abstractmethod
    def apply_preconditioner(self, values: Floats) -> Floats:
        """Return an approximation of the inverse of (b - Q), times `values`."""

    @abstractmethod
    def apply_operator(self, values: Floats) -> Floats:
        """Return (b - Q) `values`, and count the pass."""

    def compute_gain_bounds(self, rewards: Array, tolerance: float) -> tuple[float, float]:
        """Return bounds on g: the average of `rewards`, or b times their discounted sum from empty.

        The iteration ends when the gap is at most `tolerance` times the largest reward, or stalls.
        """
        target_gap = tolerance * rewards.max()
        values = np.zeros(len(rewards))
        residual = rewards.astype(float)
        use_fallback = False
        for _ in range(_MAX_RESTARTS):
            gap = np.ptp(residual)
            if gap <= target_gap:
                break
            new_values = self.compute_correction(residual, target_gap / gap, use_fallback)
            new_values += values
            new_residual = rewards - self.apply_operator(new_values)
            new_gap = np.ptp(new_residual)
            if new_gap < gap:
                values = new_values
                residual = new_residual
            if not new_gap < gap / 2:
                if use_fallback:
                    break
                use_fallback = True
        return float(residual.min()), float(residual.max())

    def compute_correction(self, residual: Floats, reduction: float, use_fallback: bool) -> Floats:
        """Return a change to h that multiplies the range of `residual` by about `reduction`.

        It is 0 in the empty state. With `use_fallback`, GCROT replaces BiCGSTAB: it is slower, but
        cannot break down.
        """
        size = len(residual)
        gap = np.ptp(residual)
        operator = LinearOperator((size, size), self._apply_centred_operator, dtype=float)
        preconditioner = LinearOperator((size, size), self.apply_preconditioner, dtype=float)
        right_side = (residual - residual.mean()) / gap
        options = {"M": preconditioner, "rtol": max(reduction / 4, _MIN_KRYLOV_TOLERANCE)}
        step_count = int(min(_MAX_KRYLOV_STEPS, max(_MIN_KRYLOV_STEPS, self.remaining_passes / 2)))
        correction: Floats
        with np.errstate(all="ignore"):
            if use_fallback:
                basis_size = min(_MAX_BASIS_SIZE, max(2, _MAX_BASIS_VALUES // size))
                correction, _ = gcrotmk(
                    operator, right_side, maxiter=step_count // basis_size, m=basis_size, **options
                )
            else:
                correction, _ = bicgstab(operator, right_side, maxiter=step_count, **options)
            correction -= correction[0]
            correction *= gap
        return correction if np.isfinite(correction).all() else np.zeros(size)

    def _apply_centred_operator(self, values: Floats) -> Floats:
        product = self.apply_operator(values)
        product -= product.sum() / len(product)
        return product


def iterate_policies(
    chain: KrylovChain,
    improve_policy: Callable[[Floats], Floats],
    values: Floats,
    reward_scale: float,
    tolerance: float,
    on_progress: Callable[[float], None],
) -> tuple[Floats, str]:
    """Run policy iteration with inexact evaluation; return the last residual and why it stopped.

    Parameters
    ----------
    chain
        The chain of the current policy.
    improve_policy
        Makes the policy of `chain` greedy for the given values, and returns its reward rates.
    values
        The initial relative values, which are updated in place.
    reward_scale, tolerance
        The iteration ends when the range of the residual is at most their product.
    on_progress
        Receives the fraction of the work that is finished.
    """
    min_gap = np.inf
    stall_count = 0
    for iteration in itertools.count():
        residual = improve_policy(values)
        residual -= chain.apply_operator(values)
        gap = np.ptp(residual)
        if gap < _PROGRESS_RATIO * min_gap:
            min_gap = gap
            stall_count = 0
        else:
            stall_count += 1
        if gap <= tolerance * reward_scale:
            return residual, f"the bounds met after {iteration} iterations"
        if stall_count > _MAX_STALLS:
            return residual, f"the bounds stopped converging after {iteration} iterations"
        if chain.remaining_passes <= 0:
            return residual, f"it reached its limit of work after {iteration} iterations"
        if iteration == _MAX_ITERATIONS:
            break

        on_progress(max(0.0, np.log(min_gap / reward_scale) / np.log(tolerance)))
        reduction = min(_INEXACT_REDUCTION, np.sqrt(gap / reward_scale))
        if stall_count > _STALLS_BEFORE_ACCURATE:
            reduction = _ACCURATE_REDUCTION
        reduction = max(reduction, tolerance * reward_scale / gap / 2)
        use_fallback = stall_count > _STALLS_BEFORE_FALLBACK
        chain.update_preconditioner()
        values += chain.compute_correction(residual, reduction, use_fallback)
    return residual, f"it reached its limit of {_MAX_ITERATIONS} iterations"
