"""The input of every optimiser: a box, and a function that evaluates points in it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import attrs
import numpy as np

from linksim.utils.arrays import Flags, Floats

type ScoreFunction = Callable[[Floats, range], Floats]
type Points = Floats | Sequence[Floats]

_SIGNIFICANT_DIGITS = 7


class Rank(NamedTuple):
    """The sort key of a point. Lower is better."""

    violation: float
    """The sum of the positive excesses; 0 if all requirements are met."""
    loss: float


@attrs.define(eq=False)
class OptimizationProblem:
    """A loss to minimise over a box, subject to requirements.

    Parameters
    ----------
    low, high
        The limits of each coordinate, both included.
    is_integer
        Which coordinates take integer values only.
    compute_scores
        Takes points in rows, and the indices of the runs to average. Returns a row for each point:
        its loss, and then each requirement's excess, which is at most 0 if the requirement is met.
        A run index must select the same random numbers for every point.
    """

    low: Floats
    high: Floats
    is_integer: Flags
    compute_scores: ScoreFunction
    _cache: dict[tuple[bytes, range], Floats] = attrs.field(init=False, factory=dict)

    @property
    def width(self) -> Floats:
        """The length of each coordinate's range."""
        return self.high - self.low

    @property
    def evaluation_count(self) -> int:
        """The number of distinct pairs of a point and runs evaluated so far."""
        return len(self._cache)

    def project(self, points: Floats) -> Floats:
        """Return `points` clipped to the box, and rounded to integers or to 7 digits of `width`."""
        exponents = np.floor(np.log10(np.where(self.high > self.low, self.width, 1.0)))
        scale = np.where(self.is_integer, 1.0, 10.0 ** (_SIGNIFICANT_DIGITS - 1 - exponents))
        rounded: Floats = np.rint(points * scale) / scale
        # Adding 0.0 turns -0.0 into 0.0, so that both have one cache key.
        return np.asarray(rounded.clip(self.low, self.high) + 0.0)

    def evaluate(self, points: Points, runs: range) -> Floats:
        """Return `compute_scores(points, runs)`, computing only the rows that are not cached."""
        keys = [(point.tobytes(), runs) for point in points]
        uncached = {
            key: point for key, point in zip(keys, points, strict=True) if key not in self._cache
        }
        if uncached:
            scores = self.compute_scores(np.array(list(uncached.values())), runs)
            self._cache.update(zip(uncached, scores, strict=True))
        return np.array([self._cache[key] for key in keys])

    def compute_ranks(self, points: Points, runs: range) -> list[Rank]:
        """Return the rank of each of `points` on `runs`. An undefined score counts as infinite."""
        scores = np.nan_to_num(self.evaluate(points, runs), nan=np.inf, posinf=np.inf)
        return [Rank(float(row[1:].clip(0).sum()), float(row[0])) for row in scores]

    def select_best(self, points: Points, runs: range) -> Floats:
        """Return the first of `points` with the lowest rank on `runs`."""
        ranks = self.compute_ranks(points, runs)
        best_point: Floats = points[ranks.index(min(ranks))]
        return best_point


def compress_excesses(excesses: Floats) -> Floats:
    """Return the signed logarithm of `excesses`, which is moderate and still has a gradient."""
    return np.asarray(np.sign(excesses) * np.log1p(abs(excesses)))
