"""An agent as a controller of any model, and the base class of each model's adapter."""

import functools
import inspect
from abc import ABC, abstractmethod
from typing import Any, Self, override

import attrs
import numpy as np
from numpy.typing import NDArray

from linksim.adapters.environment.actions import ActionCounts, validate_action
from linksim.api.controller import BaseController
from linksim.api.model import BatchModel, Model
from linksim.api.run import RunSettings
from linksim.api.trainer import Trainer
from linksim.errors import InputError, format_names
from linksim.numerics.streams import RandomStreams
from linksim.runtime.entry_points import get_entry_points
from linksim.runtime.models import get_training_model, resolve_plan
from linksim.utils.arrays import Flags

type Observation = NDArray[np.float32]
type EpisodeModel = BatchModel[Any, Any]

_ADAPTER_GROUP = "linksim.environments"
_MODEL_GROUP = "linksim.models"
_STABLE_BASELINES_PACKAGES = ("stable_baselines3", "sb3_contrib")


class ActionSource(ABC):
    """Selects the actions of an adapter. All copies of a controller share it."""

    @abstractmethod
    def select_action(self, adapter: Adapter) -> Any:
        """Return the validated action for the current decision of `adapter`."""

    def __deepcopy__(self, memo: object) -> Self:
        return self


class _UserAgent(ActionSource):
    """Calls `agent`, which is a function or has the `predict` method of Stable-Baselines3."""

    def __init__(self, agent: Any) -> None:
        self._is_predictor = hasattr(agent, "predict")
        module_name = str(getattr(getattr(agent, "predict", None), "__module__", ""))
        if module_name.partition(".")[0] in _STABLE_BASELINES_PACKAGES:
            # An algorithm only delegates to its policy, and its environments cannot be pickled.
            agent = getattr(agent, "policy", agent)
        self._function = agent.predict if self._is_predictor else agent
        if not callable(self._function):
            raise InputError(
                f"agent must be a function or have a predict method, got {agent!r:.60}"
            )
        try:
            parameters = dict(inspect.signature(self._function).parameters)
        except ValueError:  # Some built-in functions have no signature.
            parameters = {}
        self._uses_masks = "action_masks" in parameters
        has_any_keyword = any(item.kind is item.VAR_KEYWORD for item in parameters.values())
        if self._is_predictor and (has_any_keyword or "deterministic" in parameters):
            self._function = functools.partial(self._function, deterministic=True)

    @override
    def select_action(self, adapter: Adapter) -> Any:
        keywords = {"action_masks": adapter.create_action_mask()} if self._uses_masks else {}
        action = self._function(adapter.encode_observation(), **keywords)
        if self._is_predictor and isinstance(action, tuple):
            action = action[0]  # Stable-Baselines3 returns the action and a recurrent state.
        return validate_action(action, adapter.action_counts)


def _convert_agent(agent: Any) -> ActionSource:
    return agent if isinstance(agent, ActionSource) else _UserAgent(agent)


@attrs.define(slots=False, eq=False, repr=False, on_setattr=attrs.setters.NO_OP)
class AgentController(BaseController):
    """A controller that follows an agent which was trained in an environment of `make_env`.

    Parameters
    ----------
    agent
        A function from an observation to an action, or an object with such a `predict` method.
        As in Stable-Baselines3, `predict` may return a tuple that starts with the action, and
        receives `deterministic=True` if it accepts that. With a parameter named `action_masks`,
        either also receives the mask. It must be stateless, and it is not copied.
    """

    # With a default, a scenario can name a subclass whose `__init__` supplies the agent.
    agent: ActionSource = attrs.field(default=None, converter=_convert_agent)

    def bind_model(self, model_class: type[Model]) -> BaseController:
        """Return a copy that has the hooks of `model_class`. A study calls this method."""
        cls: type[AgentController] = find_adapter_class(model_class)
        if type(self) is not AgentController:
            namespace = {"__module__": type(self).__module__}
            cls = type(type(self).__name__, (type(self), cls), namespace)
        controller = cls.__new__(cls)
        controller.__setstate__(self.__getstate__())
        return controller


class Adapter(AgentController, ABC):
    """A controller that translates a model's hooks into observations, actions and rewards.

    A subclass also extends the model's controller class. At each decision its hook records the
    state and calls `self.agent.select_action(self)`. That runs a user's agent or, in an
    environment, suspends the simulation until the next `step`.

    Attributes
    ----------
    observation_size
        The length of an observation, whose elements lie from 0 to 1.
    action_counts
        The number of actions, or an array of that number for each component of an action.
    discount_rate
        The discount rate per unit of time.
    time
        The time of the latest hook call.
    reward
        The reward since the environment last set it to 0.
    reference
        A started controller to which the subclass forwards every hook, or None.
    reference_action
        The action of `reference` at the current decision.
    """

    observation_size: int
    action_counts: ActionCounts
    discount_rate = 0.0
    time = 0.0
    reward = 0.0
    reference: Any = None
    reference_action: Any = None

    @abstractmethod
    def bind_system(self, system: Any) -> None:
        """Set `observation_size`, `action_counts` and the constants that come from `system`."""

    @abstractmethod
    def encode_observation(self) -> Observation:
        """Return a new array that describes the current decision."""

    @abstractmethod
    def create_action_mask(self) -> Flags:
        """Return a flag for each valid action. The flags of a vector's components are joined."""

    @override
    def prepare(self, model: Any, trainer: Trainer) -> None:
        self.bind_system(model)

    @override
    def bind_model(self, model_class: type[Model]) -> BaseController:
        return self

    def attach_reference(self, reference: BaseController) -> None:
        """Forward the hooks of this run to the started controller `reference`."""
        self.reference = reference

    @classmethod
    def select_episode_class(cls, system: Any, has_reference: bool) -> type[Adapter]:
        """Return the class for episodes on `system`, with a reference if `has_reference`."""
        return cls

    @classmethod
    def resolve_training_run(
        cls, model: EpisodeModel, plan: RunSettings
    ) -> tuple[EpisodeModel, RunSettings]:
        """Return the model and the plan of the seeded episodes, for runs of `model` by `plan`."""
        training_model = get_training_model(model)
        assert isinstance(training_model, BatchModel)
        if model.workload.is_replay and not training_model.workload.is_replay:
            plan = resolve_plan(training_model, plan)
        return training_model, plan

    @classmethod
    def sample_episode_model(
        cls, model: Any, plan: RunSettings, streams: RandomStreams
    ) -> EpisodeModel:
        """Return the training `model` for one episode of `plan` with these `streams`.

        An adapter overrides it if the workload of `model` does not depend on the streams.
        """
        episode_model: EpisodeModel = model
        return episode_model

    @classmethod
    def has_final_state(cls, model: Any, plan: RunSettings) -> bool:
        """Return True if a run of `model` by `plan` terminates, and False if it is truncated."""
        return False

    @classmethod
    def get_start_time(cls, model: Any, plan: RunSettings) -> float:
        """Return the time at which a run of `model` by `plan` starts."""
        return 0.0


def find_adapter_class(model_class: type[Model]) -> type[Adapter]:
    """Return the adapter that is installed under the name of `model_class`."""
    adapters = get_entry_points(_ADAPTER_GROUP)
    target = f"{model_class.__module__}:{model_class.__qualname__}"
    for entry_point in get_entry_points(_MODEL_GROUP):
        if entry_point.value == target and entry_point.name in adapters.names:
            adapter_class: type[Adapter] = adapters[entry_point.name].load()
            return adapter_class
    raise InputError(
        f"{model_class.__name__} has no Gymnasium environment;"
        f" the models that have one are: {format_names(sorted(adapters.names))}"
    )


def scale_to_unit_interval(values: Any, midpoint: Any) -> Any:
    """Map non-negative `values` to the range from 0 to 1, so that `midpoint` becomes 0.5."""
    return values / (values + midpoint)
