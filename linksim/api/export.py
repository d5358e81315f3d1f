"""The capability of a model to write a controller in another program's file format."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import IO, Any


class ExportsControllers(ABC):
    """A model with further file formats for `linksim save`."""

    @property
    @abstractmethod
    def export_formats(self) -> Mapping[str, str]:
        """For each file suffix, such as ".xml", a description of what the file holds."""

    @abstractmethod
    def export_controller(self, controller: Any, suffix: str, file: IO[bytes]) -> None:
        """Write the prepared `controller` to `file`, in the format for `suffix`.

        Raise `InputError` if the format cannot represent the controller.
        """
