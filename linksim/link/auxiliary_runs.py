"""The further runs of a replication: discounted episodes, and tied rows in random orders."""

import functools
from typing import Any, override

from linksim.api.capabilities import AuxiliaryRun
from linksim.api.handle import ControllerSession
from linksim.api.run import RunSettings
from linksim.link.simulation import LinkSimulation, create_engine
from linksim.link.system import Link
from linksim.numerics.streams import RandomStreams
from linksim.utils.arrays import Integers
from linksim.workload.requests.base import RequestWorkload
from linksim.workload.requests.batch import RequestBatch
from linksim.workload.requests.departure_index import DepartureIndex
from linksim.workload.requests.episodes import EpisodeSimulation, create_episode_run
from linksim.workload.requests.metrics import REORDERED_RUN, compute_request_metrics
from linksim.workload.requests.stream import Episodes


def create_auxiliary_runs(
    link: Link, workload: RequestWorkload, plan: RunSettings, streams: RandomStreams
) -> list[AuxiliaryRun[Any]]:
    """Return the further runs of `link` under `workload`, for `plan` on `streams`."""
    runs: list[AuxiliaryRun[Any]] = []
    if link.discount_rate:
        episodes = workload.create_episodes(plan, streams)
        create_simulation = functools.partial(_LinkEpisodes, link, episodes)
        runs.append(create_episode_run(link, episodes, create_simulation))
    if workload.has_ties:
        runs += [
            AuxiliaryRun(
                name=REORDERED_RUN,
                batches=stream.iter_with_checkpoints(),
                create_simulation=functools.partial(LinkSimulation, link, stream.initial_state),
                compute_metrics=functools.partial(compute_request_metrics, link),
            )
            for stream in workload.iter_reordered_streams(plan)
        ]
    return runs


class _LinkEpisodes(EpisodeSimulation):
    """Runs `episodes` on `link` with the controller in `session`."""

    def __init__(self, link: Link, episodes: Episodes, session: ControllerSession) -> None:
        self._link = link
        self._departures = DepartureIndex()
        super().__init__(link, episodes, session)

    @override
    def start_engine(self, session: ControllerSession) -> None:
        self._engine = create_engine(self._link, self._episodes.stream.initial_state, session)

    @override
    def serve_requests(self, requests: RequestBatch) -> Integers:
        return self._engine.serve_batch(*self._departures.load_batch(requests)).outcomes
