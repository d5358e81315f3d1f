"""The capability of a model to measure controllers in another simulator."""

from abc import ABC, abstractmethod

from linksim.api.model import Model
from linksim.api.run import RunSettings
from linksim.errors import InputError


class HasExternalEngines(ABC):
    """A model that runs measured replications in an external simulator, if `run.engine` names one.

    Training and `Trainer.scores` still use the model's own simulation.
    """

    @abstractmethod
    def check_external_engine(self, engine: str) -> None:
        """Raise `InputError` unless the model can run on the external `engine`."""


def check_engine(model: Model, settings: RunSettings) -> None:
    """Raise `InputError` if `settings` name an external engine on which `model` cannot run."""
    if settings.external_engine is None:
        return
    if not isinstance(model, HasExternalEngines):
        message = f"{settings.engine!r} is not an engine of {type(model).__name__}; remove it"
        raise InputError(message, key="engine")
    model.check_external_engine(settings.external_engine)
