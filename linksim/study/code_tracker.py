"""Finds the user code of a study's model and controllers, and starts tracking its inputs."""

from linksim.api.controller import BaseController
from linksim.api.model import Model
from linksim.config.overrides import get_value_at_path, join_path
from linksim.config.signatures import unwrap_callable
from linksim.jit.hashing import ObjectHasher
from linksim.runtime.scenario import Scenario
from linksim.tracking.importing import refresh_plugins
from linksim.tracking.packages import get_module_location


class CodeTracker:
    """The user code of one study.

    Attributes
    ----------
    referenced_modules
        The names of the user's modules that the model and the controllers so far refer to.
    """

    def __init__(self) -> None:
        self._code_locations: dict[tuple[object, ...], frozenset[str]] = {}
        self._refreshed_locations: set[str] = set()
        self.referenced_modules: set[str] = set()

    def track_code(
        self, name: str, controller: BaseController, scenario: Scenario
    ) -> frozenset[str]:
        """Start tracking the user code of `controller` and the model; return its locations."""
        model = scenario.model
        source = scenario.model_source
        key: tuple[object, ...] = (name, type(controller))
        if source:
            # The controllers of a function share a class, whatever code they wrap.
            use = get_value_at_path(scenario.table, join_path(["controllers", name, "use"]))
            key += (source, use if isinstance(use, str) else id(use))
        if key in self._code_locations:
            return self._code_locations[key]
        locations = {
            get_module_location(cls.__module__)
            for cls in (*type(controller).__mro__, *type(model).__mro__)
            if issubclass(cls, BaseController | Model) and not cls.__module__.startswith("linksim.")
        }
        if source and source.file_module:
            locations.add(get_module_location(source.file_module.__name__))
        elif source:
            module_name = str(unwrap_callable(source.definition).__module__)
            if not module_name.startswith("linksim."):
                locations.add(get_module_location(module_name))
        self._refresh_once(locations)
        if locations:
            # The main program's imports are not scanned, so follow the object's references.
            hasher = ObjectHasher()
            hasher.compute_digest([controller, source.definition if source else None])
            self.referenced_modules |= hasher.modules
            locations |= set(map(get_module_location, hasher.modules))
            self._refresh_once(locations)
        self._code_locations[key] = frozenset(locations)
        scenario.location.code_locations.update(locations)
        return self._code_locations[key]

    def _refresh_once(self, locations: set[str]) -> None:
        refresh_plugins(locations - self._refreshed_locations)
        self._refreshed_locations |= locations
