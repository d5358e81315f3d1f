"""Reads the keys `cycle` and `window`, which define the metrics by window."""

from typing import Protocol

from linksim.config.units import divide_exactly, read_positive_duration
from linksim.errors import InputError, add_error_context
from linksim.workload.cycle import MAX_WINDOWS, Cycle

_DEFAULT_WINDOW_COUNT = 24


class CycleSettings(Protocol):
    """A model's table that has the keys `cycle` and `window`."""

    @property
    def cycle(self) -> float | str | None:
        """The period of the metrics by window."""

    @property
    def window(self) -> float | str | None:
        """The length of one window."""


def read_cycle(
    settings: CycleSettings, time_unit: str | None, default: Cycle | None
) -> Cycle | None:
    """Return the cycle that `settings` request, in `time_unit`. `default` is the demand's cycle."""
    if settings.cycle is not None:
        with add_error_context("cycle"):
            length = read_positive_duration(settings.cycle, time_unit)
    elif default is not None:
        length = default.length
    elif settings.window is not None:
        raise InputError("needs a cycle, because the rates do not vary; set cycle", key="window")
    else:
        return None

    if settings.window is None:
        window_count = divide_exactly(length, default.window_width) if default else None
        if window_count and 1 < window_count <= MAX_WINDOWS:
            return Cycle(length, window_count)
        return Cycle(length, _DEFAULT_WINDOW_COUNT)
    with add_error_context("window"):
        window_count = divide_exactly(length, read_positive_duration(settings.window, time_unit))
        if not window_count or window_count > MAX_WINDOWS:
            raise InputError(
                f"must divide the cycle of {length:g} into at most {MAX_WINDOWS:,} equal windows,"
                f" got {settings.window!r}"
            )
    return Cycle(length, window_count)
