"""A sparse table of scores by sensor, by the object's cell and by sleep."""

from typing import NamedTuple

from linksim.errors import InputError
from linksim.utils.arrays import Floats, Integers

_MAX_SCORE_COUNT = 2 * 10**8


class ScoreTable(NamedTuple):
    """Scores in which all the sensors that are far from a cell share one row.

    Attributes
    ----------
    values
        A column for each sleep but the longest. First comes the shared row of each cell, and then
        a row for each entry of `cells`.
    offsets
        The cells near sensor i are `cells[offsets[i]:offsets[i + 1]]`.
    cells
        The cells near each sensor.
    """

    values: Floats
    offsets: Integers
    cells: Integers


def check_score_count(pair_count: float, longest_sleep: int) -> None:
    """Raise `InputError` if `pair_count` rows of `longest_sleep` scores exceed the size limit."""
    if pair_count * longest_sleep > _MAX_SCORE_COUNT:
        raise InputError(
            f"needs over {_MAX_SCORE_COUNT:.0e} scores, the limit, because the object can reach"
            f" many cells in one sleep; lower longest_sleep ({longest_sleep}), or use fewer cells"
        )
