"""The further runs of a replication: discounted episodes, and tied rows in random orders."""

import functools
from typing import Any, override

import numpy as np

from linksim.api.capabilities import AuxiliaryRun
from linksim.api.handle import ControllerSession
from linksim.api.run import RunSettings
from linksim.network.engine import NetworkEngine
from linksim.network.metrics import compute_network_metrics
from linksim.network.simulation import NetworkSimulation
from linksim.network.system import Network
from linksim.network.workload import NetworkWorkload
from linksim.numerics.streams import RandomStreams
from linksim.utils.arrays import Integers
from linksim.workload.requests.batch import RequestBatch
from linksim.workload.requests.episodes import EpisodeSimulation, create_episode_run
from linksim.workload.requests.metrics import REORDERED_RUN
from linksim.workload.requests.stream import Episodes


def create_auxiliary_runs(
    network: Network, workload: NetworkWorkload, plan: RunSettings, streams: RandomStreams
) -> list[AuxiliaryRun[Any]]:
    """Return the further runs of `network` under `workload`, for `plan` on `streams`."""
    runs: list[AuxiliaryRun[Any]] = []
    if network.discount_rate:
        episodes = workload.requests.create_episodes(plan, streams)
        create_simulation = functools.partial(
            _NetworkEpisodes, network, workload, episodes, streams.branch("episodes")
        )
        runs.append(create_episode_run(network, episodes, create_simulation))
    if workload.requests.has_ties:
        runs += [
            AuxiliaryRun(
                name=REORDERED_RUN,
                batches=workload.iter_stream(stream, streams),
                create_simulation=functools.partial(
                    NetworkSimulation, network, stream.initial_state, None
                ),
                compute_metrics=functools.partial(compute_network_metrics, network),
            )
            for stream in workload.requests.iter_reordered_streams(plan)
        ]
    return runs


class _NetworkEpisodes(EpisodeSimulation):
    """Runs `episodes` on `network` with the controller in `session`.

    The further columns of the requests come from `workload`, on `streams`.
    """

    def __init__(
        self,
        network: Network,
        workload: NetworkWorkload,
        episodes: Episodes,
        streams: RandomStreams,
        session: ControllerSession,
    ) -> None:
        self._network = network
        self._add_columns = workload.create_reader(streams)
        super().__init__(network, episodes, session)

    @override
    def start_engine(self, session: ControllerSession) -> None:
        start_time = self._episodes.stream.initial_state.time
        self._engine = NetworkEngine(self._network, session, start_time)

    @override
    def serve_requests(self, requests: RequestBatch) -> Integers:
        engine = self._engine
        parts = engine.serve_batch(self._add_columns(requests))
        return np.concatenate([engine.rows["outcome"][first_row:].copy() for first_row, _ in parts])
