"""Resolves `[traffic.sumo]` and its `.sumocfg` file to the files and options of a SUMO run."""

import os
import urllib.parse
from pathlib import Path

import attrs

from linksim.api.model import PathResolver
from linksim.errors import InputError, add_error_context
from linksim.traffic.config import SumoSettings
from linksim.traffic.sumo.attributes import is_true, parse_number, parse_time, parse_xml

_SYNONYMS = frozendict(
    {
        **dict.fromkeys(("n", "net"), "net-file"),
        **dict.fromkeys(("r", "routes"), "route-files"),
        **dict.fromkeys(("a", "additional"), "additional-files"),
        "b": "begin",
        "e": "end",
    }
)
_IMPORTED_OPTIONS = ("net-file", "route-files", "additional-files", "begin", "end", "scale")
# Each of these changes the vehicles or the signals in a way that the import cannot follow.
_REJECTED_OPTIONS = ("load-state", "tls.all-off", "mesosim")
# The prefixes of the options that determine how vehicles drive, and that name no file.
_BEHAVIOUR_PREFIXES = (
    "carfollow",
    "collision.",
    "default.",
    "device.rerouting.adaptation-",
    "device.rerouting.period",
    "device.rerouting.pre-period",
    "device.rerouting.probability",
    "eager-insert",
    "emergency-insert",
    "extrapolate-departpos",
    "ignore-",
    "lanechange.",
    "lateral-resolution",
    "max-num-vehicles",
    "no-internal-links",
    "pedestrian.model",
    "random-depart-offset",
    "routing-algorithm",
    "step-length",
    "step-method.",
    "time-to-",
    "tls.actuated.detector-length",
    "tls.actuated.jam-threshold",
    "tls.delay_based.",
    "tls.yellow.",
    "weights.",
)


@attrs.frozen(kw_only=True)
class SumoInputs:
    """The files and options of a SUMO run.

    Attributes
    ----------
    network, routes, additional
        The paths of the network file, the route files and the additional files.
    begin, end
        SUMO's `--begin` and `--end` in seconds, or None if they are not given.
    scale
        The configuration's factor on the demand.
    ignore_stops
        As in `SumoSettings`.
    behaviour_options
        The name and value of each option of the configuration that affects how vehicles drive.
    ignored_options
        The names of the configuration's other options, such as its outputs.
    """

    network: Path
    routes: tuple[Path, ...]
    additional: tuple[Path, ...]
    begin: float | None
    end: float | None
    scale: float
    ignore_stops: bool
    behaviour_options: tuple[tuple[str, str], ...]
    ignored_options: tuple[str, ...]

    @property
    def paths(self) -> tuple[Path, ...]:
        """All files, in the order in which SUMO loads them."""
        return (self.network, *self.additional, *self.routes)


def resolve_inputs(settings: SumoSettings, resolve_path: PathResolver) -> SumoInputs:
    """Return the inputs that `settings` and its configuration name, found by `resolve_path`."""

    def resolve_key(key: str, names: str | list[str] | None) -> list[Path]:
        with add_error_context(key):
            return list(map(resolve_path, [names] if isinstance(names, str) else names or []))

    config_path = next(iter(resolve_key("config", settings.config)), Path())
    options = _read_options(config_path) if settings.config is not None else {}

    def resolve_option(name: str) -> list[Path]:
        with add_error_context(name, file=config_path.name):
            file_names = filter(None, map(str.strip, options.get(name, "").split(",")))
            return [resolve_path(_locate_file(config_path, text)) for text in file_names]

    networks = resolve_key("network", settings.network) or resolve_option("net-file")
    if len(networks) != 1:
        raise InputError(f"must name one net-file, got {len(networks)}", file=config_path.name)
    routes = resolve_key("routes", settings.routes) or resolve_option("route-files")
    additional = resolve_option("additional-files") + resolve_key("additional", settings.additional)
    with add_error_context(file=config_path.name):
        begin = parse_time(options, "begin") if "begin" in options else None
        end = parse_time(options, "end", -1.0, is_signed=True)  # SUMO reads -1 as no end.
        scale = parse_number(options, "scale", 1.0)
        if scale == 0:
            raise InputError("scale must be above 0, got 0")
    other_names = [name for name in options if name not in _IMPORTED_OPTIONS]
    behaviour_names = [name for name in other_names if name.startswith(_BEHAVIOUR_PREFIXES)]
    config_end = end if end >= 0 else None
    return SumoInputs(
        network=networks[0],
        routes=tuple(routes),
        additional=tuple(dict.fromkeys(additional)),
        begin=begin if settings.begin is None else settings.begin,
        end=config_end if settings.end is None else settings.end,
        scale=scale,
        ignore_stops=settings.ignore_stops,
        behaviour_options=tuple((name, options[name]) for name in behaviour_names),
        ignored_options=tuple(name for name in other_names if name not in behaviour_names),
    )


def _read_options(path: Path) -> dict[str, str]:
    """Return the value of each option in the configuration file at `path`, by its full name."""
    options = {}
    for element in parse_xml(path).iter():
        value = element.get("value", element.get("v", element.text or "")).strip()
        if value:
            options[_SYNONYMS.get(element.tag, element.tag)] = os.path.expandvars(value)
    for name in _REJECTED_OPTIONS:
        if is_true(options, name):
            raise InputError("is not supported; remove it", key=name, file=path.name)
    return options


def _locate_file(config_path: Path, name: str) -> str:
    """Return the path of the file `name`, which is relative to `config_path`, and may be quoted."""
    path = config_path.parent / os.path.expanduser(name)
    # `sumo --save-configuration` writes a space as %20.
    return str(path if os.path.isfile(path) else config_path.parent / urllib.parse.unquote(name))
