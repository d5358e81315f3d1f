"""Messages and progress, which go to stderr so that stdout holds only data."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

lazy from rich import progress as rich_progress
lazy from rich.console import Console

from linksim.errors import raise_if_interrupted
from linksim.utils.text import escape_control_characters
lazy from linksim.api.run import ProgressCallback

_LOG_INTERVAL_SECONDS = 5
_BAR_REFRESHES_PER_SECOND = 4
# Rich stops the elapsed time when a task reaches its total, so the total is above any fraction.
_BAR_TOTAL = 1.001


def print_stderr(*lines: str) -> None:
    """Print `lines` to stderr, with their control characters escaped."""
    print(*map(escape_control_characters, lines), sep="\n", file=sys.stderr)


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that shows progress: as a bar on a terminal, and otherwise as log lines.

    Inside the context, whatever a plug-in prints goes to stderr.
    """
    display = _show_progress_bar() if sys.stderr.isatty() else _log_progress()
    with display as progress, redirect_stdout(sys.stderr):
        try:
            yield progress
        except SystemError as error:
            raise_if_interrupted(error)
            raise


@contextmanager
def _show_progress_bar() -> Iterator[ProgressCallback]:
    bar = rich_progress.Progress(
        rich_progress.TextColumn("{task.description}", markup=False),
        rich_progress.BarColumn(),
        rich_progress.TaskProgressColumn(),
        rich_progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=_BAR_REFRESHES_PER_SECOND,
    )
    with bar:
        task_id = bar.add_task("starting", total=_BAR_TOTAL)

        def update_bar(task: str, fraction: float) -> None:
            bar.update(task_id, description=escape_control_characters(task), completed=fraction)

        yield update_bar


@contextmanager
def _log_progress() -> Iterator[ProgressCallback]:
    next_log_time = time.monotonic() + _LOG_INTERVAL_SECONDS

    def log_if_due(task: str, fraction: float) -> None:
        nonlocal next_log_time
        if time.monotonic() >= next_log_time:
            print_stderr(f"{task}: {fraction:.0%}" if fraction else task)
            next_log_time = time.monotonic() + _LOG_INTERVAL_SECONDS

    yield log_if_due
