"""Minimises a linear cost on a surrogate, which simulation corrects after each solution.

Each stage simulates the current point on new runs. For each requirement, the ratio of the measured
to the predicted failure rate then scales its limit, and the surrogate is solved again. The limits
include a margin, so that the confidence intervals of an independent confirmation lie within them.
"""

from collections.abc import Callable

import numpy as np

from linksim.optimize.surrogate import CoverageSurrogate
from linksim.utils.arrays import Floats

type MeasureFunction = Callable[[Floats, range], tuple[Floats, Floats]]
"""Takes a point and run indices. Returns each mean failure rate, and its interval's half-width."""

# The runs of each stage, as fractions of those of the confirmation.
_STAGE_FRACTIONS = (0.02, 0.04, 0.08, 0.2, 0.4)
_MIN_STAGE_RUNS = 6
_MAX_EXTRA_STAGES = 10
_REPAIR_FRACTION = 0.1
# The weight that earlier stages, which simulated other points, keep after a stage of similar size.
_DECAY = 0.6
# These are fractions of a requirement's limit.
_NEGLIGIBLE_RATE = 0.05
_MIN_GOAL = 0.2


class CalibratedSearch:
    """Searches for the cheapest point whose failure rates can be confirmed within their limits.

    Parameters
    ----------
    surrogate
        Predicts the rates, and finds the cheapest point within limits on its predictions.
    measure
        Simulates a point. Its half-widths are 0 if there is no randomness.
    confirmation_run_count
        The number of runs of the confirmation.
    error_margin
        The margin for the sampling errors of the search and the confirmation, in half-widths of
        their difference.

    Attributes
    ----------
    slack
        How far below its limit each rate of the latest result is estimated to be, with the margin.
    """

    def __init__(
        self,
        surrogate: CoverageSurrogate,
        measure: MeasureFunction,
        confirmation_run_count: int,
        error_margin: float,
    ) -> None:
        self._surrogate = surrogate
        self._measure = measure
        self._confirmation_run_count = confirmation_run_count
        self._error_margin = error_margin
        self._run_count = 0
        self._weight = 0.0
        # The weighted sums of the measured rates, predicted rates and squared half-widths of a run.
        self._sums = np.zeros((3, surrogate.requirement_count))
        self._latest_values = self._sums
        self._is_noisy = True
        self.slack = np.zeros(surrogate.requirement_count)

    def minimize_cost(self, start: Floats, limits: Floats) -> Floats:
        """Return a cheap point whose rates seem to be within `limits`, from the point `start`."""
        point = start
        verified_points = []
        for fraction in _STAGE_FRACTIONS:
            self._run_stage(point, fraction)
            if not self._is_noisy and (self._latest_values[0] <= limits).all():
                verified_points.append(point)
            point = self._surrogate.solve(self._compute_surrogate_limits(limits), point)
        verified_points.append(self.repair_point(point, limits))
        prices = self._surrogate.program.prices
        if not self._is_noisy and len(verified_points) > 1:
            if (self.slack < 0).any():
                verified_points.pop()
            self.slack = self.slack.clip(0)
        return min(verified_points, key=lambda point: float(prices @ point))

    def repair_point(self, point: Floats, limits: Floats) -> Floats:
        """Return `point` with units added until a stage shows no rate clearly above `limits`."""
        for _ in range(_MAX_EXTRA_STAGES):
            point = self._surrogate.add_units(point, self._compute_surrogate_limits(limits))
            half_widths = self._run_stage(point, _REPAIR_FRACTION)
            # Among hundreds of requirements, some means of a short stage are too high at random.
            self.slack = limits - (self._latest_values[0] - half_widths)
            if (self.slack >= 0).all():
                self.slack = self._estimate_slack(point, limits).clip(0)
                break
            # The calibration on the earlier points has proved wrong for this one.
            self._sums[:, self.slack < 0] = self._weight * self._latest_values[:, self.slack < 0]
        return point

    def _run_stage(self, point: Floats, fraction: float) -> Floats:
        """Simulate `point` on `fraction` of the confirmation's runs, and return the half-widths."""
        run_count = max(_MIN_STAGE_RUNS, round(fraction * self._confirmation_run_count))
        runs = range(self._run_count, self._run_count + run_count)
        self._run_count = runs.stop
        rates, half_widths = self._measure(point, runs)
        self._is_noisy = bool(half_widths.any())
        self._latest_values = np.array(
            [rates, self._surrogate.predict(point), run_count * half_widths**2]
        )
        decay = 0.0
        if self._is_noisy:
            decay = 1.0 if run_count < self._weight / 2 else _DECAY
        self._sums = decay * self._sums + run_count * self._latest_values
        self._weight = decay * self._weight + run_count
        return half_widths

    def _compute_goals(self, limits: Floats) -> Floats:
        """Return the mean rates at which a confirmation is likely to show `limits` to be met."""
        measured, _, squared_widths = self._sums / self._weight
        # Near a limit, the variance of a rate is about proportional to its mean.
        widths = np.sqrt(squared_widths * limits.clip(0) / (measured + _NEGLIGIBLE_RATE * limits))
        confirmation_variance = 1 / self._confirmation_run_count
        error = np.sqrt(confirmation_variance + 1 / self._weight)
        margins = widths * (np.sqrt(confirmation_variance) + self._error_margin * error)
        return np.asarray(np.maximum(limits / (1 + margins / limits), _MIN_GOAL * limits))

    def _compute_surrogate_limits(self, limits: Floats) -> Floats:
        """Return the predicted rates at which the measured ones would reach their goals."""
        measured, predicted, _ = self._sums / self._weight
        goals = self._compute_goals(limits)
        # The ratio of two rates near 0 says little about that near the goal.
        offsets = np.where(measured < goals, _NEGLIGIBLE_RATE * limits, 0)
        return np.asarray(
            (predicted + offsets) * (goals + offsets) / (measured + offsets) - offsets
        )

    def _estimate_slack(self, point: Floats, limits: Floats) -> Floats:
        """Return how much lower `limits` could be before the surrogate rejects `point`."""
        surrogate_limits = self._compute_surrogate_limits(limits).clip(1e-100)
        return np.asarray(limits * (1 - self._surrogate.predict(point) / surrogate_limits))
