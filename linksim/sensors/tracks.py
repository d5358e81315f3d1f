"""Recorded tracks, and the mobility matrix that they estimate."""

from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse

from linksim.sensors.config import TraceSettings
from linksim.sensors.mobility import expand_pattern
from linksim.utils.arrays import Flags, Integers

# The pseudo-count of staying, and of a move to each neighbour.
_PRIOR_COUNT = 0.5


class Tracks(NamedTuple):
    """A row for each step. A track's rows are consecutive, and tracks are ordered by start time.

    Attributes
    ----------
    file
        The name of the source.
    settings
        The `[sensors.trace]` table, with the columns that were detected.
    cells
        The object's cell in each row.
    starts_track
        Whether a row is the first of its track.
    starts_segment
        Whether a row starts a track or follows a gap. No move into such a row is counted.
    starts_episode
        Whether a row starts a track or follows a long gap.
    shape
        The rows and columns of the grid, if the cells have a layout.
    cell_names
        The name of each cell.
    notes
        What a reader of the results must know about the source.
    """

    file: str
    settings: TraceSettings
    cells: Integers
    starts_track: Flags
    starts_segment: Flags
    starts_episode: Flags
    shape: tuple[int, int] | None
    cell_names: list[str]
    notes: list[str]

    def to_path(self) -> Integers:
        """Return the cells, with `~cell` in the first step of each episode."""
        return np.where(self.starts_episode, ~self.cells, self.cells)

    def find_first_scored_row(self) -> int:
        """Return the number of training rows. A track is split only if it is the only one."""
        target_row = self.settings.train_fraction * len(self.cells)
        first_rows = np.flatnonzero(self.starts_track)[1:]
        if len(first_rows):
            return int(first_rows[abs(first_rows - target_row).argmin()])
        return min(max(1, round(target_row)), len(self.cells) - 1)

    def estimate_matrix(self, rows: slice) -> Any:
        """Return the sparse mobility matrix that the moves in `rows` estimate."""
        size = len(self.cell_names)
        cells = self.cells[rows]
        is_move = ~self.starts_segment[rows][1:]
        pairs = (cells[:-1][is_move], cells[1:][is_move])
        counts = sparse.csr_array((np.ones(is_move.sum()), pairs), (size, size))

        # Without a layout, two cells are neighbours if a move between them was recorded.
        neighbours = counts + counts.T
        if self.shape:
            neighbours = expand_pattern(self.shape, None, "stay").matrix
        counts = counts + _PRIOR_COUNT * ((neighbours + sparse.eye_array(size)) > 0)
        totals = counts.sum(axis=1)
        if self.settings.exits:
            ends_track = np.append(self.starts_track[1:], True)[rows]
            totals += np.bincount(cells[ends_track], minlength=size)
        return sparse.csr_array(sparse.diags_array(1 / totals) @ counts)

    def estimate_start(self, rows: slice) -> int:
        """Return the most frequent first cell of the tracks in `rows`."""
        return int(np.bincount(self.cells[rows][self.starts_track[rows]]).argmax())
