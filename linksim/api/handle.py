"""How a model receives a controller: prepared for a study, or started for one run."""

from collections.abc import Callable
from typing import Any, Self

import attrs
import numpy as np

from linksim.api.controller import (
    BaseController,
    clone_controller,
    is_loaded,
    is_marked_compiled,
    learns_while_measured,
)
from linksim.api.run import EventColumns
from linksim.errors import InputError, attribute_errors_to
from linksim.jit.compiler import CompiledLoop


@attrs.define(eq=False)
class ControllerHandle[C: BaseController = Any]:
    """A controller in a study, with its name and engine.

    Parameters
    ----------
    name
        The controller's name in the scenario.
    controller
        The controller. Runs use copies, so it changes only in `prepare` and in training.
    is_compiled
        Whether it runs compiled.
    training_index
        Which of a learner's independent trainings this is.
    learning_curve
        Pairs of the number of training steps so far and the metric over the latest steps.
    used_trainer
        Whether `prepare` is known to use its trainer.
    """

    name: str
    controller: C
    is_compiled: bool
    training_index: int = 0
    learning_curve: list[tuple[int, float]] = attrs.Factory(list)
    used_trainer: bool = False
    _kernels: dict[tuple[Callable[..., Any], type], CompiledLoop] = attrs.field(
        init=False, factory=dict
    )

    @classmethod
    def create(cls, name: str, controller: C, engine: str) -> Self:
        """Return a handle for `controller` under `name`, on the `engine` that `[run]` requests."""
        if engine == "compiled" and not is_marked_compiled(controller):
            raise InputError(
                f"the compiled engine needs @linksim.compiled on {type(controller).__name__};"
                ' add it, or set run.engine = "auto"',
                key=f"controllers.{name}",
            )
        return cls(name, controller, should_compile(controller, engine))

    @property
    def engine(self) -> str:
        """Either "compiled" or "python"."""
        return "compiled" if self.is_compiled else "python"

    @property
    def is_learner(self) -> bool:
        """Whether the prepared controller depends on its training streams."""
        if is_loaded(self.controller):
            return False
        return self.used_trainer if self.controller.trains is None else self.controller.trains

    def start_copy(self, rng: np.random.Generator) -> ControllerSession[C]:
        """Return a session for a measured run of a new copy, which draws from `rng`."""
        with attribute_errors_to(self.name):
            controller = clone_controller(self.controller)
            controller.start(rng)
        return ControllerSession(self, controller, learns_while_measured(controller), rng)

    def start_in_place(self, rng: np.random.Generator) -> ControllerSession[C]:
        """Return a session for a training run of the controller itself, which draws from `rng`."""
        with attribute_errors_to(self.name):
            self.controller.start(rng)
        return ControllerSession(self, self.controller, True, rng)

    def compile(self, kernel: Callable[..., Any]) -> CompiledLoop:
        """Return `kernel(controller, *arguments)` compiled for this controller's class."""
        key = (kernel, type(self.controller))
        if key not in self._kernels:
            self._kernels[key] = CompiledLoop.get_or_create(*key)
        return self._kernels[key]

    def share_kernels(self, other: ControllerHandle) -> None:
        """Use the compiled kernels of `other`, a handle for the same model, to save look-ups."""
        self._kernels = other._kernels

    def __reduce__(self) -> tuple[Any, ...]:
        # Machine code cannot be sent to another process.
        fields = [field for field in attrs.fields(type(self)) if field.init]
        return type(self), tuple(getattr(self, field.name) for field in fields)


@attrs.define(eq=False)
class ControllerSession[C: BaseController = Any]:
    """A started controller, for one run.

    Attributes
    ----------
    handle
        The controller's name, engine and compiled kernels.
    controller
        The started controller, whose hooks the simulation calls.
    is_learning
        Whether the controller learns in this run, so that its `update` is due at intervals.
    rng
        The generator that the controller's `start` received.
    on_progress
        A long `Simulation.advance` calls it with the fraction of its batch that is finished.
    on_events
        The simulation calls it with its measured events. With None, it need not record any.
    """

    handle: ControllerHandle[C]
    controller: C
    is_learning: bool
    rng: np.random.Generator
    on_progress: Callable[[float], None] = lambda fraction: None
    on_events: Callable[[EventColumns], None] | None = None


def should_compile(controller: BaseController, engine: str) -> bool:
    """Return True if `controller` runs compiled when `[run]` requests `engine`."""
    return engine in ("auto", "compiled", "sumo") and is_marked_compiled(controller)
