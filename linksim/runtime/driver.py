"""Runs a model's kernel for one controller, compiled or not, and calls `update` when it is due."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from linksim.api.controller import get_update_interval
from linksim.api.handle import ControllerSession
from linksim.errors import attribute_errors_to
from linksim.runtime.return_values import ReturnCheck, ReturnValueValidator


class KernelDriver:
    """Calls a kernel with a controller. A step is what the model counts: a slot, ticket or period.

    Parameters
    ----------
    kernel
        A plain function `kernel(controller, *arguments)` that Numba can compile.
    session
        The started controller.
    return_checks
        For each hook's name, the check of what it returns on the Python engine.

    Attributes
    ----------
    step_count
        The number of steps run so far.
    """

    def __init__(
        self,
        kernel: Callable[..., Any],
        session: ControllerSession,
        return_checks: Mapping[str, ReturnCheck],
    ) -> None:
        self.step_count = 0
        self._session = session
        self._update_interval = get_update_interval(session.controller, session.is_learning)
        self._kernel = kernel
        self._kernel_controller = session.controller
        if session.handle.is_compiled:
            self._kernel = session.handle.compile(kernel)
        else:
            self._kernel_controller = ReturnValueValidator(session.controller, return_checks)

    def split_steps(self, step_count: int, max_steps_per_call: int) -> Iterator[tuple[int, int]]:
        """Split the next `step_count` steps into calls of `run`, and report progress after each.

        Yields each call's offset within those steps, and its number of steps. A call ends where an
        update is due, and has at most `max_steps_per_call` steps, so that Ctrl-C is never delayed.
        """
        offset = 0
        while offset < step_count:
            count = min(step_count - offset, max_steps_per_call)
            if interval := self._update_interval:
                count = min(count, interval - self.step_count % interval)
            yield offset, count
            offset += count
            self._session.on_progress(offset / step_count)

    def run(self, step_count: int, *arguments: Any) -> Any:
        """Return the kernel's result for `arguments`, which advance it by `step_count` steps."""
        with attribute_errors_to(self._session.handle.name):
            result = self._kernel(self._kernel_controller, *arguments)
            self.step_count += step_count
            interval = self._update_interval
            if step_count and interval and self.step_count % interval == 0:
                self._session.controller.update()
        return result
