"""Samples a categorical distribution in constant expected time, through a guide table."""

import numpy as np

from linksim.jit.kernel import kernel
from linksim.utils.arrays import Floats, Integers

_CELLS_PER_ROW = 1024
_MAX_TOTAL_CELLS = 2**16


class CategoricalSampler:
    """Samples categories in proportion to `weights`: a vector, or a row for each distribution."""

    def __init__(self, weights: Floats) -> None:
        cumulative = np.atleast_2d(weights).cumsum(axis=1)
        row_count, category_count = cumulative.shape
        totals = cumulative[:, -1:]
        self._cdfs = np.divide(cumulative, totals, np.ones(cumulative.shape), where=totals > 0)
        min_cell_count = max(min(_CELLS_PER_ROW, _MAX_TOTAL_CELLS // row_count), category_count)
        cell_count = 2 ** (min_cell_count - 1).bit_length()
        cell_starts = np.arange(cell_count) / cell_count
        self._guide_table = np.array(
            [cdf.searchsorted(cell_starts, "right") for cdf in self._cdfs], np.uint32
        )

    def sample(self, uniforms: Floats, out: Integers, rows: Integers | None = None) -> None:
        """Write a category for each of `uniforms` to `out`. `rows` select the distributions."""
        _invert_cdfs(uniforms, out, rows, self._cdfs, self._guide_table)


@kernel
def _invert_cdfs(
    uniforms: Floats, out: Integers, rows: Integers | None, cdfs: Floats, guide_table: Integers
) -> None:
    """Search `cdfs` for each of `uniforms`, starting at the category in `guide_table`."""
    cell_count = guide_table.shape[1]
    for i in range(len(uniforms)):
        row = np.uint32(0) if rows is None else rows[i]
        category = guide_table[row, np.uint32(uniforms[i] * cell_count)]
        while uniforms[i] >= cdfs[row, category]:
            category = np.uint32(category + 1)
        out[i] = category
