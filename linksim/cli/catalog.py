"""`linksim list`: the installed models, controllers and scenarios."""

import inspect
from typing import Any

import attrs

from linksim.api.controller import LEARNING_DEFAULTS, BaseController
from linksim.config.schema import get_setting_fields
from linksim.runtime import registry
from linksim.runtime.scenario_files import find_bundled_scenarios
from linksim.utils.text import format_grid


def format_catalog() -> str:
    """Return a table of controllers and settings for each model, and a table of scenarios."""
    sections = []
    for name in registry.list_model_names():
        model = registry.find_model(name)
        sections.append(f"model {name}: {_get_summary(model)}")
        sections.append(_format_controllers(model.controller_base))
    common_settings = ", ".join(_format_setting(*item) for item in LEARNING_DEFAULTS.items())
    sections.append(f"Any controller also takes: {common_settings}")
    sections.append(_format_scenarios())
    return "\n\n".join(sections)


def _format_controllers(base: type[BaseController]) -> str:
    rows = []
    for name, cls in registry.load_installed_controllers(base).items():
        rows.append([name, _get_summary(cls)])
        rows += [["", f"  {setting}"] for setting in _format_settings(cls)]
    return format_grid(["controller", "description and settings"], rows, align_right=False)


def _format_scenarios() -> str:
    rows = []
    for name, path in find_bundled_scenarios().items():
        description = path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
        if not description.endswith((".", "?")):
            # Its last sentence continues on the next line.
            description = "".join(description.partition(". ")[:2]).rstrip()
        rows.append([name, description])
    return format_grid(["scenario", "description"], rows, align_right=False)


def _get_summary(cls: type) -> str:
    """Return the first line of the docstring of `cls`, without inheriting one."""
    return inspect.cleandoc(cls.__doc__ or "").partition("\n")[0]


def _format_settings(cls: type[BaseController]) -> list[str]:
    """Return a line for each setting of `cls`, except common ones with their common default."""
    lines = []
    for key, field in get_setting_fields(cls).items():
        default: Any = field.default
        if key in LEARNING_DEFAULTS:
            default = cls._learning_defaults[key]
            if default == LEARNING_DEFAULTS[key]:
                continue
        if isinstance(default, attrs.Factory):  # type: ignore[arg-type]
            default = None if default.takes_self else default.factory()
        lines.append(_format_setting(key, default))
    return lines


def _format_setting(key: str, default: object) -> str:
    if default is attrs.NOTHING:
        return f"{key} (required)"
    if default is None:
        return f"{key} (optional)"
    text = str(default).lower() if isinstance(default, bool) else repr(default)
    return f"{key} = {text}"
