"""Prepares a controller for measurement: `prepare`, then training, then `review`."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import override

import attrs
import numpy as np

from linksim.api.capabilities import Solvable
from linksim.api.controller import BaseController, clone_controller, defines_hook, is_loaded
from linksim.api.handle import ControllerHandle, should_compile
from linksim.api.metrics import TOTAL, Metric
from linksim.api.model import BatchModel, Model
from linksim.api.reported import ReplicationValues
from linksim.api.run import ProgressCallback, RunCallbacks, RunSettings, ignore_progress
from linksim.api.trainer import Trainer
from linksim.errors import InputError, PluginError, attribute_errors_to
from linksim.numerics.streams import RandomStreams
from linksim.runtime.fallback import rerun_in_python_on_error
from linksim.runtime.models import get_training_model, resolve_plan
from linksim.runtime.policy_file import check_policy_compatible
from linksim.runtime.replication import record_batch_model, run_replication
from linksim.utils.arrays import Floats

_CURVE_POINT_COUNT = 50
_VALIDATION_RUN_COUNT = 10
# Validation runs have indices, and so demand, that `Trainer.scores` is not called with.
_FIRST_VALIDATION_RUN = 10**6
# A gain counts in `Trainer.choose` if it exceeds this many standard errors.
_MIN_STANDARD_ERRORS = 1.5


def prepare_controller(
    handle: ControllerHandle,
    model: Model,
    plan: RunSettings,
    progress: ProgressCallback = ignore_progress,
) -> None:
    """Prepare and train the controller in `handle` for runs of `model` by `plan`.

    `progress` receives the progress. A controller from a policy file is only checked.
    """
    controller = handle.controller
    if is_loaded(controller):
        with attribute_errors_to(handle.name):
            check_policy_compatible(controller, model)
        return
    trainer = ModelTrainer(model, plan, handle, progress)
    system = get_training_model(model).system
    trainer.advance(0.0)
    with attribute_errors_to(handle.name):
        controller.prepare(system, trainer)
    if controller.train_requests > 0:
        trainer.run(controller, int(controller.train_requests))
        with attribute_errors_to(handle.name):
            controller.review(system, trainer)


def probe_trainer_use(handle: ControllerHandle, model: Model, plan: RunSettings) -> None:
    """Set `handle.used_trainer` by preparing a copy for `model` and `plan`, up to its first use."""
    controller = handle.controller
    is_known = controller.trains is not None or is_loaded(controller)
    if is_known or not defines_hook(controller, "prepare"):
        return
    trainer = _ProbeTrainer(model, plan, handle, ignore_progress)
    # The real preparation reports any error.
    with suppress(_TrainerUsed, InputError, PluginError), attribute_errors_to(handle.name):
        clone_controller(controller).prepare(get_training_model(model).system, trainer)


def _train(
    model: Model,
    handle: ControllerHandle,
    step_count: int,
    streams: RandomStreams,
    callbacks: RunCallbacks,
) -> list[tuple[int, float]]:
    """Train the controller in `handle` for `step_count` steps, and return its learning curve."""
    plan = RunSettings(replications=1).with_request_count(step_count)
    with attribute_errors_to(handle.name):
        try:
            if not isinstance(model, BatchModel):
                raise InputError(f"{type(model).__name__} does not train controllers")
            model.workload.check_limits(plan, handle.is_compiled)
        except InputError as error:
            error.key = "train_requests"
            raise

    session = handle.start_in_place(streams.generator("controller"))
    [record] = record_batch_model(model, [session], plan, streams, callbacks, _CURVE_POINT_COUNT)
    name = model.learning_metric or model.objective.metric
    interval_values = model.compute_metrics(record.compute_interval_totals(), plan)
    if name not in interval_values:
        return [(step_count, float(record.final_values[name][0]))]
    points = zip(record.checkpoints[1:], interval_values[name][:, 0].tolist(), strict=True)
    return [(checkpoint.step_count, value) for checkpoint, value in points if math.isfinite(value)]


class ModelTrainer(Trainer):
    """The trainer of the controller in `handle`, for runs of `model` by `plan`.

    It reports to `progress`, and records the learning curve and its own use in `handle`.
    """

    def __init__(
        self,
        model: Model,
        plan: RunSettings,
        handle: ControllerHandle,
        progress: ProgressCallback,
    ) -> None:
        self._model = get_training_model(model)
        self._plan = plan
        if model.workload.is_replay:
            # A replay's length and warm-up refer to its own rows.
            self._plan = attrs.evolve(plan, requests=None, duration=None, warmup=None)
        self._handle = handle
        self._progress = progress
        self._streams = RandomStreams(plan.seed).branch("training", handle.training_index)
        self._rng = self._streams.generator("prepare")
        self._run_count = 0

    @property
    @override
    def rng(self) -> np.random.Generator:
        self._record_use()
        return self._rng

    @override
    def advance(self, fraction: float, /) -> None:
        self._progress(f"preparing {self._handle.name}", fraction)

    @override
    def run(self, controller: BaseController, requests: int) -> None:
        self._record_use()
        self._check_has_training_demand()
        streams = self._streams.branch("run", self._run_count)
        self._run_count += 1
        task = f"training {self._handle.name}"
        points = rerun_in_python_on_error(
            lambda handles, callbacks: _train(
                self._model, handles[0], requests, streams, callbacks
            ),
            [self._create_handle(controller)],
            RunCallbacks(lambda fraction: self._progress(task, fraction)),
            in_place=True,
        )
        curve = self._handle.learning_curve
        earlier_step_count = curve[-1][0] if curve else 0
        curve += [(earlier_step_count + step_count, value) for step_count, value in points]

    @override
    def scores(
        self,
        controllers: Sequence[BaseController],
        requests: int | None = None,
        runs: Iterable[int] = (0,),
        metric: str | None = None,
    ) -> Floats:
        self._record_use()
        self._check_has_training_demand()
        settings = self._plan
        if requests is not None:
            settings = attrs.evolve(settings, requests=requests, duration=None)
        plan = resolve_plan(self._model, settings)
        name = metric or self._model.objective.metric
        handles = [self._create_handle(controller) for controller in controllers]
        scores = []
        for run in runs:
            results = run_replication(
                self._model, handles, plan, self._streams.branch("score", run)
            )
            scores.append([self._get_total(values, name) for values in results])
        return np.array(scores)

    @override
    def exact_score(self, controller: BaseController) -> float | None:
        self._record_use()
        model = self._model
        if not (isinstance(model, Solvable) and model.solver.is_fast(controller)):
            return None
        handle = self._create_handle(controller)
        return model.solver.compute_objective(handle, self._plan, self._get_metric(None))

    @override
    def choose[C](
        self,
        controllers: Sequence[C],
        requests: int,
        metric: str | None = None,
        margin: float = 0.0,
    ) -> C:
        self._progress(f"validating {self._handle.name}", 0.0)
        runs = range(_FIRST_VALIDATION_RUN, _FIRST_VALIDATION_RUN + _VALIDATION_RUN_COUNT)
        run_length = max(1, requests // _VALIDATION_RUN_COUNT)
        scores = self.scores(controllers, run_length, runs, metric)  # type: ignore[arg-type]
        sign = 1 if self._model.objective.maximize else -1
        with np.errstate(invalid="ignore"):  # An unstable queue has an infinite wait.
            gains = (scores - scores[:, :1]) * sign
            mean_gains = gains.mean(axis=0)
            standard_errors = gains.std(axis=0, ddof=1) / math.sqrt(_VALIDATION_RUN_COUNT)
            min_gains = _MIN_STANDARD_ERRORS * standard_errors + margin * abs(scores[:, 0].mean())
        is_better = (mean_gains > min_gains) | np.isposinf(mean_gains)
        return controllers[int(np.where(is_better, mean_gains, 0.0).argmax())]

    def _record_use(self) -> None:
        self._handle.used_trainer = True

    def _check_has_training_demand(self) -> None:
        if self._model.workload.is_replay:
            error = InputError(
                "cannot train on the log that scores it; train it on random demand, such as"
                " from `linksim fit`, or set keep_learning = true"
            )
            with attribute_errors_to(self._handle.name):
                raise error

    def _get_total(self, values: ReplicationValues, name: str) -> float:
        """Return the total in `values` of the declared or reported metric with this `name`."""
        if name not in values:
            return values.get_reported_value(name)
        return float(values[name][self._get_metric(name).groups.index(TOTAL)])

    def _get_metric(self, name: str | None) -> Metric:
        """Return the metric with this `name`, or the objective for None."""
        metrics = {metric.name: metric for metric in self._model.metrics}
        return metrics[name or self._model.objective.metric]

    def _create_handle(self, controller: BaseController) -> ControllerHandle:
        is_compiled = should_compile(controller, self._plan.engine)
        handle = ControllerHandle(self._handle.name, controller, is_compiled)
        handle.share_kernels(self._handle)
        return handle


class _TrainerUsed(BaseException):
    """Ends a probe. It is no `Exception`, so that a controller does not catch it."""


class _ProbeTrainer(ModelTrainer):
    """A trainer that ends `prepare` at its first use."""

    @override
    def _record_use(self) -> None:
        super()._record_use()
        raise _TrainerUsed
