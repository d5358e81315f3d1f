"""The contract of a model's exact solver."""

from abc import ABC, abstractmethod
from typing import Any

from linksim.api.controller import BaseController
from linksim.api.handle import ControllerHandle
from linksim.api.metrics import TOTAL, Bound, Metric, Solution
from linksim.api.run import NO_CALLBACKS, RunCallbacks, RunSettings


class Solver[C: BaseController = Any](ABC):
    """Computes the metrics of controllers of type `C` exactly. Only `solve` is required."""

    @abstractmethod
    def solve(
        self, handle: ControllerHandle[C], plan: RunSettings, callbacks: RunCallbacks
    ) -> Solution:
        """Return the exact metrics of a prepared controller.

        Parameters
        ----------
        handle
            The prepared controller.
        plan
            The run whose expected metrics are computed.
        callbacks
            Receives the progress.

        Raises
        ------
        UnsolvableError
            If this controller or system has no exact solution.
        """

    def check_solvable(self, controller: C) -> None:  # noqa: B027
        """Raise `UnsolvableError` if `solve` would, before `controller` is prepared in vain."""

    def is_fast(self, controller: C) -> bool:
        """Return True if a search can afford to solve `controller` at each of its points."""
        return False

    def compute_objective(
        self, handle: ControllerHandle[C], plan: RunSettings, metric: Metric
    ) -> float:
        """Return the total of the objective `metric` for the controller in `handle` and `plan`."""
        values = self.solve(handle, plan, NO_CALLBACKS).value[metric.name]
        return float(values[metric.groups.index(TOTAL)])

    def compute_optima(self, plan: RunSettings) -> tuple[Bound, ...]:
        """Return the exact optima for `plan` that are too expensive to show in every run."""
        return ()

    def describe(self, plan: RunSettings) -> str:
        """Return one line that says what `solve` computes for `plan`."""
        return "exact values"
