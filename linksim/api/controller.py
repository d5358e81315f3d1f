"""The base class of all controllers, and the queries that the framework makes about one."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any, ClassVar

import attrs
import numpy as np

from linksim.api.trainer import Trainer
from linksim.errors import InputError
from linksim.utils.global_generators import create_deepcopy_memo

LEARNING_DEFAULTS = {"train_requests": 0, "keep_learning": False, "update_every": 1000}


def compiled[C: type](cls: C) -> C:
    """Mark a controller class, so that Numba compiles its model hooks.

    Parameters
    ----------
    cls
        The controller class. The mark is not inherited.

    Returns
    -------
    type
        `cls` itself.
    """
    cls._compiled = True  # type: ignore[attr-defined]
    return cls


def _create_learning_field(name: str) -> Any:
    """Return a field whose default is the class's own default for the setting `name`."""
    default = attrs.Factory(lambda self: self._learning_defaults[name], takes_self=True)
    return attrs.field(default=default, repr=False)


@attrs.define(slots=False, kw_only=True, eq=False, on_setattr=attrs.setters.NO_OP)
class BaseController:
    """A policy that takes a model's decisions. Fields are settings; `init=False` fields are state.

    Parameters
    ----------
    train_requests
        The number of requests, or of the model's other steps, to train on before measurement.
    keep_learning
        Whether learning continues during measurement.
    update_every
        The number of events between calls of `update` while the controller learns.

    Attributes
    ----------
    stationary
        Declares that decisions depend on the current state alone, which `solve` requires.
    remark
        A note that the results show once the controller is prepared.
    policy_keys
        The attribute name for each key of a policy file. It is merged over base classes.
    policy_defaults
        The value of each key that a policy file may lack. It is merged over base classes.
    format_1_policy_defaults
        The same, for files of format 1 only.
    """

    train_requests: int = _create_learning_field("train_requests")
    keep_learning: bool = _create_learning_field("keep_learning")
    update_every: int = _create_learning_field("update_every")

    stationary: ClassVar[bool] = False
    remark = ""
    policy_keys: ClassVar[Mapping[str, str]] = frozendict(
        train_requests="train_requests", keep_learning="keep_learning", update_every="update_every"
    )
    policy_defaults: ClassVar[Mapping[str, Any]] = frozendict()
    format_1_policy_defaults: ClassVar[Mapping[str, Any]] = frozendict()

    # A loaded policy has its file name and its model's signature here.
    _saved_for: ClassVar[tuple[str, dict[str, Any]] | None] = None
    _learning_defaults: ClassVar[dict[str, Any]] = LEARNING_DEFAULTS

    def __init_subclass__(cls) -> None:
        # attrs would silently discard an unannotated `update_every = 50` in a class body.
        class_defaults = {
            name: value
            for name, value in vars(cls).items()
            if name in LEARNING_DEFAULTS and isinstance(value, int | float)
        }
        cls._learning_defaults = cls._learning_defaults | class_defaults
        # attrs generates these methods unless the class defines them. The generated ones fail on
        # a field that is not set yet, and drop attributes that are not fields.
        for name in ("__getstate__", "__setstate__"):
            setattr(cls, name, getattr(cls, name))

    def __setstate__(self, state: Any) -> None:
        for name, value in merge_state(state).items():
            object.__setattr__(self, name, value)

    @property
    def trains(self) -> bool | None:
        """Whether preparation is stochastic. With None, it is if `prepare` uses its trainer."""
        return True if self.train_requests > 0 else None

    def prepare(self, model: Any, trainer: Trainer) -> None:
        """Solve, tune or allocate state. It is called once for each point of a study.

        Parameters
        ----------
        model
            The system to control.
        trainer
            Trains and scores controllers on streams that no result comes from.
        """

    def review(self, model: Any, trainer: Trainer) -> None:
        """Validate what was learned. It is called once, after `train_requests` of training.

        Parameters
        ----------
        model
            The system to control.
        trainer
            Trains and scores controllers on streams that no result comes from.
        """

    def start(self, rng: np.random.Generator) -> None:
        """Initialize a new copy of the prepared controller before a replication.

        Parameters
        ----------
        rng
            The only source of random numbers that the controller may use.
        """

    def update(self) -> None:
        """Learn from the latest `update_every` events. It always runs as Python."""

    def as_table(self, model: Any) -> dict[str, Any]:
        """Return the prepared policy as a table, for a `.csv` file.

        Parameters
        ----------
        model
            The system that the controller was prepared for.

        Returns
        -------
        dict
            An array for each column name.
        """
        raise InputError(f"{type(self).__name__} has no table to show; save it as a .policy file")

    def get_metrics(self) -> Mapping[str, Any]:
        """Return the controller's own metrics. It is called after each replication, as Python.

        Returns
        -------
        Mapping
            A number for each name, or a mapping of numbers for a metric with groups. Every
            replication must have the same names, and none may be a metric of the model.
        """
        return {}

    def get_proven_optima(self) -> Mapping[str, float]:
        """Return, by metric name, the optimal totals that `prepare` has proven."""
        return {}


# A subclass with its own __init__ never sets these fields.
for _name, _default in LEARNING_DEFAULTS.items():
    setattr(BaseController, _name, _default)


def merge_state(state: Any) -> dict[str, Any]:
    """Return the attributes and the slots in `state`, from `__getstate__`, as one dictionary."""
    parts = state if isinstance(state, tuple) else [state]
    return {name: value for part in parts for name, value in (part or {}).items()}


def is_marked_compiled(controller: BaseController) -> bool:
    """Return True if the class of `controller` itself has `@linksim.compiled`."""
    return "_compiled" in vars(type(controller))


def defines_hook(controller: BaseController, hook: str) -> bool:
    """Return True if a class of `controller` overrides the base class's method named `hook`."""
    return sum(hook in vars(cls) for cls in type(controller).__mro__) > 1


def is_loaded(controller: BaseController) -> bool:
    """Return True if `controller` comes from a policy file, and so is prepared and frozen."""
    return controller._saved_for is not None


def learns_while_measured(controller: BaseController) -> bool:
    """Return True if `controller` has `keep_learning`, or has an `update` but no training."""
    is_untrained_learner = controller.train_requests == 0 and defines_hook(controller, "update")
    return (controller.keep_learning or is_untrained_learner) and not is_loaded(controller)


def get_update_interval(controller: BaseController, training: bool) -> int:
    """Return the events between updates of `controller`: 0 for none, or unless `training`."""
    return int(controller.update_every) if training and defines_hook(controller, "update") else 0


def clone_controller[C: BaseController](controller: C) -> C:
    """Return a deep copy of `controller` that shares read-only arrays, such as a policy table."""
    memo = create_deepcopy_memo()
    for field in attrs.fields(type(controller)):
        value = getattr(controller, field.name, None)  # State may be unset before `prepare`.
        if isinstance(value, np.ndarray) and not value.flags.writeable:
            memo[id(value)] = value
    return copy.deepcopy(controller, memo)


def get_source_location(controller: BaseController, hook: str) -> str:
    """Return the file, line and name of the method `hook` of `controller`, for messages."""
    code = getattr(inspect.unwrap(getattr(controller, hook)), "__code__", None)
    name = f"{type(controller).__name__}.{hook}"
    return f"{code.co_filename}, line {code.co_firstlineno}, in {name}" if code else name
