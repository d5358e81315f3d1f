"""The discounted reward of a replication: the mean of episodes that each start empty."""

import itertools
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple, override

import numpy as np

from linksim.api.capabilities import AuxiliaryRun
from linksim.api.handle import ControllerSession
from linksim.api.metrics import MetricValues
from linksim.api.model import Simulation, Totals
from linksim.api.workload import Batch, Checkpoint
from linksim.utils.arrays import Floats, Integers
from linksim.workload.requests.batch import RequestBatch
from linksim.workload.requests.metrics import EPISODE_RUN, prepend_total
from linksim.workload.requests.outcomes import ACCEPTED
from linksim.workload.requests.stream import Episodes
from linksim.workload.requests.system import RequestSystem


class EpisodeBatch(NamedTuple):
    """A batch that may span several episodes.

    Attributes
    ----------
    requests
        The requests, with their true departures.
    truncated
        The same, where each leaves by the end of its episode and so the next one starts empty.
    episode_indices, discounts
        Each request's episode, and the discount factor since the start of that episode.
    """

    requests: RequestBatch
    truncated: RequestBatch
    episode_indices: Floats
    discounts: Floats


class EpisodeSimulation(Simulation[EpisodeBatch]):
    """Runs each of `episodes` on an empty `system`, with a new copy of `session`'s controller."""

    def __init__(
        self, system: RequestSystem, episodes: Episodes, session: ControllerSession
    ) -> None:
        self._system = system
        self._episodes = episodes
        self._session = session
        self._episode_index: float | None = None
        self._rewards = np.zeros(len(system.class_names))
        # A stationary controller has no clock and no memory, so one copy can run all episodes.
        is_memoryless = session.controller.stationary and not session.is_learning
        self._needs_restarts = episodes.count > 1 and not is_memoryless
        self.start_engine(session)

    @abstractmethod
    def start_engine(self, session: ControllerSession) -> None:
        """Begin an episode with the controller in `session`."""

    @abstractmethod
    def serve_requests(self, requests: RequestBatch) -> Integers:
        """Simulate the next `requests` of the current episode, and return their outcomes."""

    @override
    def advance(self, batch: EpisodeBatch) -> None:
        if not self._needs_restarts:
            self._add_rewards(batch.truncated, batch.discounts)
            return
        # The clock of each episode starts at 0.
        starts = batch.episode_indices * self._episodes.length
        requests = batch.requests._replace(
            arrival=batch.requests.arrival - starts, departure=batch.requests.departure - starts
        )
        first_rows = np.flatnonzero(np.diff(batch.episode_indices)) + 1
        for first, stop in itertools.pairwise((0, *first_rows, requests.length)):
            self._enter_episode(batch.episode_indices[first])
            rows = slice(first, stop)
            self._add_rewards(requests.take(rows), batch.discounts[rows])

    @override
    def get_totals(self, time: float) -> Totals:
        return {"rewards": self._rewards.copy()}

    def _enter_episode(self, index: float) -> None:
        """Replace the engine and the controller if they have run an episode other than `index`."""
        if self._episode_index is not None and index != self._episode_index:
            self.start_engine(self._session.handle.start_copy(self._session.rng))
        self._episode_index = index

    def _add_rewards(self, requests: RequestBatch, discounts: Floats) -> None:
        """Serve `requests`, and add their net rewards times `discounts` to the totals by class."""
        rewards = compute_net_rewards(self._system, requests, self.serve_requests(requests))
        self._rewards += np.bincount(requests.class_index, rewards * discounts, len(self._rewards))


def create_episode_run(
    system: RequestSystem,
    episodes: Episodes,
    create_simulation: Callable[[ControllerSession], EpisodeSimulation],
) -> AuxiliaryRun[EpisodeBatch]:
    """Return the run of `episodes` on `system`, with simulations from `create_simulation`."""

    def compute_metrics(totals: Totals) -> MetricValues:
        return {"discounted_reward": prepend_total(totals["rewards"] / episodes.count)}

    return AuxiliaryRun(
        name=EPISODE_RUN,
        batches=_iter_episode_batches(episodes, system.discount_rate),
        create_simulation=create_simulation,
        compute_metrics=compute_metrics,
        controller_stream="episode controller",
    )


def compute_net_rewards(system: RequestSystem, batch: RequestBatch, outcomes: Integers) -> Floats:
    """Return the net reward of each request of `batch`, which had these `outcomes`.

    It is the reward of an accepted request, and otherwise minus its penalty in `system`.
    """
    is_accepted = outcomes == ACCEPTED
    if not system.penalties.any():
        return np.asarray(batch.reward * is_accepted)
    return np.where(is_accepted, batch.reward, -system.penalties[batch.class_index])


def _iter_episode_batches(
    episodes: Episodes, discount_rate: float
) -> Iterator[Batch[EpisodeBatch] | Checkpoint]:
    stream = episodes.stream
    request_count = 0
    yield Checkpoint(stream.window.start)
    for requests in stream.batches:
        elapsed = requests.arrival - stream.initial_state.measurement_start
        indices = np.zeros(requests.length)
        truncated = requests
        if episodes.count > 1:
            indices = np.floor(elapsed / episodes.length)
            elapsed -= indices * episodes.length
            ends = np.maximum((indices + 1) * episodes.length, requests.arrival)
            truncated = requests._replace(departure=np.minimum(requests.departure, ends))
        # A request before the start only fills the system.
        discounts = np.exp(-discount_rate * abs(elapsed)) * (elapsed >= 0)
        batch = EpisodeBatch(requests, truncated, indices, discounts)
        request_count += requests.length
        yield Batch(batch, stream.compute_progress(request_count))
    yield Checkpoint(stream.window.end)
