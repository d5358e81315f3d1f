"""The services that a controller's `prepare` and `review` receive."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from linksim.utils.arrays import Floats


class Trainer(ABC):
    """Trains and scores controllers on random streams that no reported result comes from."""

    @property
    @abstractmethod
    def rng(self) -> np.random.Generator:
        """A seeded generator for `prepare`, such as for a network's initial weights."""

    @abstractmethod
    def advance(self, fraction: float, /) -> None:
        """Report progress.

        Parameters
        ----------
        fraction
            The fraction of `prepare` that is finished.
        """

    @abstractmethod
    def run(self, controller: Any, requests: int) -> None:
        """Train a controller in place.

        Parameters
        ----------
        controller
            A prepared controller. It keeps what it learns.
        requests
            The number of new requests, or of the model's other steps, to train on.
        """

    @abstractmethod
    def scores(
        self,
        controllers: Sequence[Any],
        requests: int | None = None,
        runs: Iterable[int] = (0,),
        metric: str | None = None,
    ) -> Floats:
        """Simulate copies of several controllers on common demand.

        Parameters
        ----------
        controllers
            Prepared controllers.
        requests
            The length of each run. By default it is the scenario's.
        runs
            The indices of the runs. An index determines the demand of its run.
        metric
            The metric to report. By default it is the objective.

        Returns
        -------
        numpy.ndarray
            The metric's total, with a row for each run and a column for each controller.
        """

    def score(self, controller: Any, requests: int | None = None) -> float:
        """Simulate a copy of one controller. Every call has the same demand.

        Parameters
        ----------
        controller
            A prepared controller.
        requests
            The length of the run. By default it is the scenario's.

        Returns
        -------
        float
            The total of the objective.
        """
        return float(self.scores([controller], requests)[0, 0])

    @abstractmethod
    def exact_score(self, controller: Any) -> float | None:
        """Compute a controller's objective exactly.

        Parameters
        ----------
        controller
            A prepared controller.

        Returns
        -------
        float or None
            The total of the objective, or None if the model cannot compute it quickly.
        """

    @abstractmethod
    def choose[C](
        self,
        controllers: Sequence[C],
        requests: int,
        metric: str | None = None,
        margin: float = 0.0,
    ) -> C:
        """Select a controller by validation runs.

        Parameters
        ----------
        controllers
            Prepared controllers. The first is the incumbent.
        requests
            The total length of the validation runs.
        metric
            The metric to compare, which must improve in the same direction as the objective. By
            default it is the objective.
        margin
            The fraction of the incumbent's score that a gain must exceed, besides the noise.

        Returns
        -------
        controller
            The best of those that clearly beat the incumbent, or else the incumbent.
        """
