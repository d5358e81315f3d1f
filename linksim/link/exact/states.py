"""The states of a link, numbered so that no table of transitions is needed.

A state has a count of calls for each *counter*. A counter stands for one class or, if classes are
*pooled*, for all that have one size and one holding rate. States that differ only in the last
counter form a *row* and have consecutive indices, as do their neighbours in another row. Rows are
ordered by their number of calls, and no transition joins two rows with the same number.
"""

from typing import NamedTuple, Self

import attrs
import numpy as np

from linksim.errors import TooLargeError, UnsolvableError
from linksim.jit.kernel import kernel
from linksim.link.system import Link
from linksim.utils.arrays import Flags, Floats, Integers, expand_counts

NO_COUNTER = -1
_MAX_STATES = 20_000_000
_MAX_STATES_TIMES_CLASSES = 200_000_000
# Counting stops at these limits.
_MAX_FREE_LEVELS = 2_000_000
_MAX_COUNTED_STATES = 1e100


def get_state_index(tree: Integers, path: Integers, calls: Integers) -> int:
    """Return the index of a state. Compiled controllers can call this function.

    Parameters
    ----------
    tree
        The `tree` of the result of `list_states`.
    path
        The `counters.path` of that result.
    calls
        The calls in progress, by class.
    """
    node = 0
    count = 0
    for step in range(len(path)):
        count += calls[path[step, 0]]
        if path[step, 1]:
            node = tree[node] + count
            count = 0
    return node


@attrs.frozen(eq=False)
class Counters:
    """The counters of a link. The smallest size comes last, which makes the rows long."""

    indices: Integers
    """The counter of each class; `NO_COUNTER` for one that never holds capacity."""
    sizes: Floats
    """By counter, in the link's integer units."""
    holding_rates: Floats

    @classmethod
    def from_link(cls, link: Link, pooled: bool) -> Self:
        """Return the counters of `link`. With `pooled`, equivalent classes share one."""
        is_admissible = (link.arrival_rates > 0) & (link.size_units <= link.capacity_units)
        if not pooled and (is_admissible & (link.size_units == 0)).any():
            raise UnsolvableError(
                "a class of size 0 gives the link infinitely many states; leave it out"
            )
        is_counted = is_admissible & (link.size_units > 0)
        class_count = len(is_counted)
        class_keys = np.zeros(class_count) if pooled else np.arange(class_count)
        keys = np.column_stack((-link.size_units, link.holding_rates, class_keys))
        unique_keys, key_indices = np.unique(keys[is_counted], axis=0, return_inverse=True)
        indices = np.full(class_count, NO_COUNTER)
        indices[is_counted] = key_indices.ravel()
        if not len(unique_keys):
            unique_keys = np.array([[-2 * link.capacity_units, 1.0]])  # a counter that stays at 0
        return cls(indices, -unique_keys[:, 0].astype(float), unique_keys[:, 1].astype(float))

    @property
    def count(self) -> int:
        """The number of counters."""
        return len(self.sizes)

    @property
    def path(self) -> Integers:
        """A row for each counted class, by counter: its index, and 1 if it ends its counter."""
        uncounted_count = (self.indices == NO_COUNTER).sum()
        classes = np.argsort(self.indices, kind="stable")[uncounted_count:]
        return np.column_stack((classes, np.diff(self.indices[classes], append=self.count)))

    def get_classes(self, counter: int) -> Integers:
        """Return the indices of the classes of `counter`."""
        return np.flatnonzero(self.indices == counter)


class Rows(NamedTuple):
    """The rows of states. Apart from `start`, arrays are by row and by counter but the last."""

    start: Integers
    """The index of each row's first state, and then the number of states."""
    calls: Integers
    lower_start: Integers
    """The start of the row after a departure, if one is possible."""
    upper_start: Integers
    """The start of the row after an admission, if one is possible."""
    upper_length: Integers
    """The length of that row, or 0."""


@attrs.frozen(eq=False)
class States:
    """All states of a link."""

    counters: Counters
    rows: Rows
    free: Floats
    """The free units in the first state of each row."""
    tree: Integers
    """A level for each counter. A node holds the index of its first child, or its first state."""

    @property
    def count(self) -> int:
        """The number of states."""
        return int(self.rows.start[-1])

    def compute_has_room(self, size: float) -> Flags:
        """Return, by state, whether a request of `size` units fits."""
        lengths = np.diff(self.rows.start)
        room_counts = ((self.free - size) // self.counters.sizes[-1] + 1).clip(0, lengths)
        run_lengths = np.column_stack((room_counts, lengths - room_counts)).astype(np.intp)
        return np.tile([True, False], len(lengths)).repeat(run_lengths.ravel())

    def list_calls(self) -> Integers:
        """Return the calls in progress, by state and counter."""
        rows, last_counts = expand_counts(np.diff(self.rows.start).astype(np.int64))
        return np.column_stack((self.rows.calls[rows], last_counts))


def has_at_most_states(link: Link, max_count: int, pooled: bool) -> bool:
    """Return True if `link`, with classes `pooled` or not, has at most `max_count` states."""
    try:
        counters = Counters.from_link(link, pooled)
    except UnsolvableError:
        return False
    # The states fill a simplex, so there are at least as many as its volume.
    volume_factors = link.capacity_units / counters.sizes / np.arange(1, counters.count + 1)
    if np.log(volume_factors).sum() > np.log(max_count):
        return False
    count, _ = _count_states(link, counters)
    return count <= max_count


def check_state_count(link: Link, pooled: bool) -> None:
    """Raise `TooLargeError` if `link`, with classes `pooled` or not, has too many states."""
    count, is_complete = _count_states(link, Counters.from_link(link, pooled))
    limit = min(_MAX_STATES, _MAX_STATES_TIMES_CLASSES // len(link.class_names))
    if count <= limit:
        return
    if not is_complete:
        size = "too many states to count"
    elif count < 1e9:
        size = f"{count:,.0f} states"
    else:
        size = f"{count:.1e} states"
    raise TooLargeError(f"the state space is too large: {size}, and the limit is {limit:,}")


def list_states(link: Link, pooled: bool) -> States:
    """Enumerate the states of a link.

    Parameters
    ----------
    link
        The link.
    pooled
        Whether the calls of classes with one size and one holding rate are counted together.

    Raises
    ------
    UnsolvableError
        If there are too many states.
    """
    check_state_count(link, pooled)
    counters = Counters.from_link(link, pooled)
    free = np.array([link.capacity_units])
    calls = np.zeros((1, 0), np.uint32)
    levels = []
    inner_node_count = 0
    for size in counters.sizes[:-1]:
        child_counts = (free // size + 1).astype(np.int64)
        inner_node_count += len(child_counts)
        levels.append(child_counts.cumsum() - child_counts + inner_node_count)
        parents, call_counts = expand_counts(child_counts)
        free = free[parents] - call_counts * size
        calls = np.column_stack((calls[parents], call_counts.astype(np.uint32)))

    order = calls.sum(axis=1).argsort(kind="stable")
    free = free[order]
    calls = calls[order]
    row_lengths = free // counters.sizes[-1] + 1
    start = np.append(0, row_lengths.cumsum()).astype(np.uint32)
    rows = Rows(start, calls, np.zeros_like(calls), np.zeros_like(calls), np.zeros_like(calls))
    # The leaves hold row indices at first, and state indices in the end.
    tree = np.concatenate([*levels, order.argsort()])
    _fill_neighbours(tree, rows)
    tree[inner_node_count:] = start[tree[inner_node_count:]]
    return States(counters, rows, free, tree)


def _count_states(link: Link, counters: Counters) -> tuple[float, bool]:
    """Return the number of states and True, or a number above the limit and False."""
    # Partial states with equal free capacity are merged, and have a multiplicity.
    free = np.array([link.capacity_units])
    multiplicities = np.ones(1)
    for size in counters.sizes[:-1]:
        child_counts = free // size + 1
        if child_counts.sum() > _MAX_FREE_LEVELS or multiplicities.sum() > _MAX_COUNTED_STATES:
            return float(max(child_counts @ multiplicities, _MAX_STATES + 1)), False
        parents, call_counts = expand_counts(child_counts.astype(np.int64))
        free, indices = np.unique(free[parents] - call_counts * size, return_inverse=True)
        multiplicities = np.bincount(indices, multiplicities[parents]).astype(float)
    return float((free // counters.sizes[-1] + 1) @ multiplicities), True


@kernel
def _fill_neighbours(tree: Integers, rows: Rows) -> None:
    """Fill in the lower and upper neighbours of `rows`, from a `tree` whose leaves are rows."""
    for row in range(len(rows.calls)):
        for counter in range(rows.calls.shape[1]):
            if rows.calls[row, counter]:
                node = 0
                for level in range(rows.calls.shape[1]):
                    node = tree[node] + np.int64(rows.calls[row, level]) - (level == counter)
                lower_row = tree[node]
                rows.lower_start[row, counter] = rows.start[lower_row]
                rows.upper_start[lower_row, counter] = rows.start[row]
                rows.upper_length[lower_row, counter] = rows.start[row + 1] - rows.start[row]
