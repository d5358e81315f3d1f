"""One episode: a model's unchanged Python loop, suspended in a greenlet at each decision."""

import contextlib
import functools
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self, override

import attrs
import greenlet
import numpy as np

from linksim.adapters.environment.agent import (
    ActionSource,
    Adapter,
    EpisodeModel,
    find_adapter_class,
)
from linksim.api.controller import defines_hook
from linksim.api.handle import ControllerHandle, ControllerSession
from linksim.api.model import BatchModel
from linksim.api.run import RunSettings
from linksim.errors import InputError, add_error_context
from linksim.numerics.streams import RandomStreams
from linksim.runtime.factory import ControllerSpec
from linksim.runtime.models import get_training_model, resolve_plan
from linksim.runtime.recording import RunRecord
from linksim.runtime.replication import record_batch_model
from linksim.runtime.scenario import Scenario, ScenarioSource, read_scenario
from linksim.runtime.training import prepare_controller

_MAX_RUNS_WITHOUT_DECISION = 50


class EpisodeRun(NamedTuple):
    """The `model`, `plan` and `streams` that determine the demand of an episode."""

    model: EpisodeModel
    plan: RunSettings
    streams: RandomStreams


@attrs.frozen(eq=False)
class EpisodeFactory:
    """Creates the episodes of a scenario. Any number of environments can share it.

    Attributes
    ----------
    name
        The scenario's name, for messages.
    model, plan
        The model and the plan of the scenario's replications.
    adapter_class
        The model's adapter.
    reference
        The prepared controller whose actions `info` reports, if any.
    """

    name: str
    model: EpisodeModel
    plan: RunSettings
    adapter_class: type[Adapter]
    reference: ControllerHandle | None

    @classmethod
    def read(
        cls,
        source: ScenarioSource,
        requests: int | None = None,
        overrides: Mapping[str, Any] | None = None,
        reference: ControllerSpec | None = None,
    ) -> Self:
        """Return the factory of `source`, with the other arguments as for `make_env`."""
        length_overrides = {} if requests is None else {"run.requests": requests}
        scenario = read_scenario(source, {**(overrides or {}), **length_overrides})
        return cls.create(scenario, requests, reference)

    @classmethod
    def create(
        cls, scenario: Scenario, requests: int | None, reference: ControllerSpec | None = None
    ) -> Self:
        """Return the factory of `scenario`, with episodes of `requests` steps and `reference`."""
        model = scenario.model
        with add_error_context(file=scenario.name):
            adapter_class = find_adapter_class(type(model))
            assert isinstance(model, BatchModel)
            plan = resolve_plan(model, scenario.run)
            handle = None if reference is None else _prepare_reference(scenario, reference, plan)
            if requests is not None:
                plan = plan.with_request_count(requests)
            model.workload.check_limits(attrs.evolve(plan, replications=1), is_compiled=True)
        return cls(scenario.name, model, plan, adapter_class, handle)

    def iter_runs(self, rng: np.random.Generator, replication: int | None) -> Iterator[EpisodeRun]:
        """Yield the run of the index `replication` or, for None, training runs from `rng`.

        The caller takes the first run that has a decision. After the last, raise `InputError`.
        """
        if replication is None:
            model, plan = self.training_run
            for _ in range(_MAX_RUNS_WITHOUT_DECISION):
                streams = RandomStreams(int(rng.integers(2**63))).branch("gym")
                episode_model = self.adapter_class.sample_episode_model(model, plan, streams)
                yield EpisodeRun(episode_model, plan, streams)
        else:
            streams = RandomStreams(self.plan.seed).branch("replication", replication)
            yield EpisodeRun(self.model, self.plan, streams)
        raise InputError(
            "the episode has no decision; it is too short, or no request fits", file=self.name
        )

    def create_adapter(self) -> Adapter:
        """Return a configured adapter that suspends its episode at each decision."""
        adapter = self._episode_class(_EnvironmentAgent())
        adapter.bind_system(get_training_model(self.model).system)
        return adapter

    def create_session(self, streams: RandomStreams) -> ControllerSession[Adapter]:
        """Return a started adapter, with a new copy of the reference that draws from `streams`."""
        adapter = self.create_adapter()
        rng = streams.generator("controller")
        adapter.start(rng)
        is_learning = False
        if self.reference:
            reference_session = self.reference.start_copy(rng)
            is_learning = reference_session.is_learning
            adapter.update_every = reference_session.controller.update_every
            adapter.attach_reference(reference_session.controller)
        handle = ControllerHandle(
            self.reference.name if self.reference else "agent", adapter, False
        )
        return ControllerSession(handle, adapter, is_learning, rng)

    @functools.cached_property
    def training_run(self) -> tuple[EpisodeModel, RunSettings]:
        """The model and the plan of the episodes that are no replication."""
        return self.adapter_class.resolve_training_run(self.model, self.plan)

    @functools.cached_property
    def _episode_class(self) -> type[Adapter]:
        cls = self.adapter_class.select_episode_class(self.model.system, bool(self.reference))
        if self.reference and defines_hook(self.reference.controller, "update"):
            # A model schedules updates only for a class that defines the hook.
            return type(cls.__name__, (cls,), {"update": _update_reference})
        return cls


class Episode:
    """The simulation of `run` with the adapter in `session`. It starts at the first `resume_run`.

    The greenlet does not refer to this object. It ends at `close`, when the object is discarded, or
    before the interpreter exits.
    """

    def __init__(self, run: EpisodeRun, session: ControllerSession) -> None:
        self._run = run
        self._greenlet = greenlet.greenlet(functools.partial(_simulate_episode, run, session))
        self._finalizer = weakref.finalize(self, _end_greenlet, self._greenlet)

    def resume_run(self, action: Any = None) -> RunRecord | None:
        """Apply `action` and run to the next decision. If there is none, return the record."""
        self._greenlet.parent = greenlet.getcurrent()
        record: RunRecord | None = self._greenlet.switch(action)
        return record

    def compute_metrics(self, record: RunRecord) -> dict[str, dict[str, float]]:
        """Return the metrics that `record` determines, by name and then by group."""
        model, plan, _ = self._run
        values = model.compute_metrics(record.compute_measured_totals(), plan) | record.final_values
        return {
            metric.name: dict(zip(metric.groups, values[metric.name].tolist(), strict=True))
            for metric in model.metrics
            if metric.name in values
        }

    def close(self) -> None:
        """Unwind the simulation's stack."""
        self._finalizer()


class _EnvironmentAgent(ActionSource):
    """Suspends the simulation until `Episode.resume_run` supplies the action."""

    @override
    def select_action(self, adapter: Adapter) -> Any:
        caller: Any = greenlet.getcurrent().parent
        return caller.switch(None)


def _simulate_episode(run: EpisodeRun, session: ControllerSession, action: None) -> RunRecord:
    """Return the record of `run` with `session`. The first `resume_run` has no `action`."""
    [record] = record_batch_model(run.model, [session], run.plan, run.streams)
    return record


def _end_greenlet(simulation: greenlet.greenlet) -> None:
    """Raise `GreenletExit` in `simulation`, unless it has ended."""
    # A greenlet of another thread is unwound by that thread, once it is discarded.
    with contextlib.suppress(greenlet.error, ValueError):
        if simulation:
            simulation.parent = greenlet.getcurrent()
            simulation.throw()


def _update_reference(adapter: Adapter) -> None:
    adapter.reference.update()


def _prepare_reference(
    scenario: Scenario, reference: ControllerSpec, plan: RunSettings
) -> ControllerHandle:
    """Return `reference`, which may name a controller of `scenario`, prepared for `plan`."""
    factory = scenario.controller_factory
    name = reference if isinstance(reference, str) else "reference"
    spec = factory.tables.get(name, reference) if isinstance(reference, str) else reference
    handle: ControllerHandle = ControllerHandle.create(
        name, factory.build_controller(name, spec), plan.engine
    )
    prepare_controller(handle, scenario.model, plan)
    return handle
