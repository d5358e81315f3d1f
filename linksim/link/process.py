"""Runs a link inside a user's SimPy environment."""

import copy
from typing import Any

import numpy as np
import simpy

from linksim.api.handle import ControllerHandle
from linksim.errors import InputError, add_error_context
from linksim.link.controller import LinkState
from linksim.link.model import LinkModel
from linksim.link.simpy_engine import SimpyEngine
from linksim.numerics.streams import RandomStreams
from linksim.runtime.factory import ControllerSpec
from linksim.runtime.models import resolve_plan
from linksim.runtime.scenario import ScenarioSource, read_scenario
from linksim.runtime.training import prepare_controller


class LinkProcess:
    """One replication of a link scenario, as SimPy events that begin at `env.now`.

    Parameters
    ----------
    env
        The environment in which the link runs.
    scenario
        A link scenario, as for `linksim.run`.
    controller
        The name of a controller of the scenario, or a controller as for `linksim.run`. By default
        it is the scenario's first.
    replication
        The index of the replication of `linksim.run` whose requests arrive.

    Attributes
    ----------
    finished
        An event that occurs when the scenario's run ends. No requests arrive after it.
    """

    def __init__(
        self,
        env: simpy.Environment,
        scenario: ScenarioSource,
        controller: ControllerSpec | None = None,
        *,
        replication: int = 0,
    ) -> None:
        loaded_scenario = read_scenario(scenario)
        model = loaded_scenario.model
        factory = loaded_scenario.controller_factory
        with add_error_context(file=loaded_scenario.name):
            if not isinstance(model, LinkModel):
                raise InputError("is not a link scenario")
            name = controller if isinstance(controller, str) else next(iter(factory.tables))
            if controller is None or isinstance(controller, str):
                controller = factory.tables.get(name, name)
            plan = resolve_plan(model, loaded_scenario.run)
            handle: ControllerHandle = ControllerHandle.create(
                name, factory.build_controller(name, controller), "auto"
            )
            prepare_controller(handle, model, plan)

        streams = RandomStreams(plan.seed).branch("replication", replication)
        session = handle.start_copy(streams.generator("controller"))
        self.finished: simpy.Event = env.event()
        self._model = model
        self._plan = plan
        self._stream = model.workload.create_stream(plan, streams)
        self._engine = SimpyEngine(
            model.system, session.controller, session.is_learning, self._stream.initial_state, env
        )
        self._schedule_next_batch()

    @property
    def controller(self) -> Any:
        """The running copy of the controller. Processes may change its fields, not replace it."""
        return self._engine.controller

    @property
    def state(self) -> LinkState:
        """The current state of the link."""
        return self._engine.get_state(self._engine.time)

    def metrics(self) -> dict[str, dict[str, float]]:
        """Compute the metrics from the end of the warm-up until now.

        Returns
        -------
        dict
            The values by metric name, and then by group name.
        """
        accumulator = copy.deepcopy(self._engine.accumulator)
        outcomes = self._engine.outcomes
        if self._batch is not None and outcomes:
            served_requests = self._batch.take(slice(len(outcomes)))
            accumulator.record_batch(served_requests, np.array(outcomes, np.uint8))
        end = self._stream.window.end if self.finished.triggered else self._engine.time
        values = self._model.compute_metrics(accumulator.get_totals(end), self._plan)
        return {
            metric.name: dict(zip(metric.groups, values[metric.name].tolist(), strict=True))
            for metric in self._model.metrics
            if metric.name in values
        }

    def _schedule_next_batch(self, previous_result: object = None) -> None:
        """Schedule the next batch or, after the last one, the `finished` event."""
        self._batch = next(self._stream.batches, None)
        if self._batch is not None:
            self._engine.schedule_batch(self._batch, self._schedule_next_batch)
        else:
            delay = max(0.0, self._stream.window.end - self._engine.time)
            self._engine.env.timeout(delay).callbacks.append(self.finished.trigger)
