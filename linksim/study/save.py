"""`linksim save`: writes a prepared controller as a policy file, a table or an export."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from linksim.api.controller import clone_controller
from linksim.api.export import ExportsControllers
from linksim.api.handle import ControllerHandle
from linksim.api.model import Model
from linksim.api.run import ProgressCallback, RunSettings, ignore_progress
from linksim.errors import InputError, PluginError, attribute_errors_to, format_names
from linksim.io.overwrite import check_unedited, protect_edits
from linksim.io.writer import atomic_write, check_writable, open_table_writer
from linksim.runtime.factory import ControllerSpec
from linksim.runtime.models import get_training_model
from linksim.runtime.policy_file import POLICY_SUFFIX, read_policy, write_policy
from linksim.runtime.scenario import ScenarioSource, read_raw_scenario, read_scenario
from linksim.runtime.training import prepare_controller
from linksim.study.plan import StudyPlan, collect_remarks
from linksim.study.tasks import simulate_replication

_TABLE_SUFFIX = ".csv"
_TRIAL_STEP_COUNT = 2000


def save(
    scenario: ScenarioSource,
    controller: str,
    *files: str | os.PathLike[str],
    controllers: Mapping[str, ControllerSpec] | None = None,
    overrides: Mapping[str, Any] | None = None,
    force: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> list[str]:
    """Solve or train one controller of a scenario, and write it to files.

    Parameters
    ----------
    scenario
        A scenario without a sweep, in any form that `run` accepts.
    controller
        The name of the controller to save.
    *files
        Each is a `.policy` file, which a scenario can load, a `.csv` file for the controller's
        table, or a format that the model exports, such as `.xml` for a fixed plan in SUMO.
    controllers
        Further controllers by name, as for `run`.
    overrides
        New values for dotted paths, such as `{"link.capacity": 14}`.
    force
        Whether to overwrite a table or an export that was edited after linksim wrote it.
    progress
        Called periodically with a description of the current task and its finished fraction.

    Returns
    -------
    list of str
        The controller's notes on its preparation, such as the outcome of a search.

    Raises
    ------
    InputError
        If the scenario is invalid or has a sweep, or a file cannot represent the controller.
    PluginError
        If the controller's code fails.
    """
    raw_scenario = read_raw_scenario(scenario, overrides, controllers)
    study_plan = StudyPlan(read_scenario(raw_scenario, only=[controller]))
    if len(study_plan.points) > 1:
        raise InputError("has a sweep; choose one point with --set", file=study_plan.scenario.name)
    paths = [Path(file) for file in files]
    point_plan = study_plan.create_point_plan(study_plan.points[0])
    input_files = study_plan.scenario.location.get_input_files()
    for path in paths:
        _check_suffix(path, point_plan.model)
        check_writable(path, input_files)
        check_unedited(path, force)
    handle = point_plan.handles[controller]
    with point_plan.add_error_context():
        prepare_controller(handle, point_plan.model, point_plan.plan, progress)
    input_files = study_plan.scenario.location.get_input_files()
    for path in paths:
        with protect_edits(path, force):
            write_controller(handle, point_plan.model, point_plan.plan, path, input_files)
    return collect_remarks([handle])


def write_controller(
    handle: ControllerHandle,
    model: Model,
    plan: RunSettings,
    path: Path,
    input_files: Collection[Path],
) -> None:
    """Write the prepared controller in `handle` to `path`, which must not be in `input_files`.

    A policy file is kept only if it reproduces the controller in a trial of `plan` on `model`.
    """
    _check_suffix(path, model)
    training_model = get_training_model(model)
    if isinstance(model, ExportsControllers) and path.suffix in model.export_formats:
        with (
            atomic_write(path, input_files) as temporary_path,
            temporary_path.open("wb") as file,
            attribute_errors_to(handle.name),
        ):
            model.export_controller(handle.controller, path.suffix, file)
        return
    if path.suffix == _TABLE_SUFFIX:
        with attribute_errors_to(handle.name):
            columns = handle.controller.as_table(training_model.system)
        with open_table_writer(path, input_files) as append_rows:
            append_rows(columns)
        return
    with atomic_write(path, input_files) as temporary_path:
        with temporary_path.open("wb") as file:
            omitted_attributes = write_policy(handle.controller, training_model, file)
        if not _is_reproduced(handle, temporary_path, model, plan):
            raise InputError(
                "a policy file holds only numbers, text and arrays, so it would lose what this one"
                f" decides by: {format_names(omitted_attributes)}",
                key=f"controllers.{handle.name}",
            )


def _check_suffix(path: Path, model: Model) -> None:
    """Raise `InputError` unless a controller of `model` can be saved in the format of `path`."""
    formats = {_TABLE_SUFFIX: "a table"}
    if isinstance(model, ExportsControllers):
        formats |= model.export_formats
    if path.suffix not in (POLICY_SUFFIX, *formats):
        options = "".join(f", or in {suffix} for {content}" for suffix, content in formats.items())
        raise InputError(f"must end in {POLICY_SUFFIX}{options}", file=str(path))


def _is_reproduced(handle: ControllerHandle, path: Path, model: Model, plan: RunSettings) -> bool:
    """Return True if the policy at `path` gives the same metrics as the controller in `handle`."""
    loaded = read_policy(path).restore(type(handle.controller))
    original = clone_controller(handle.controller)
    # Marked as loaded, the original does not learn during the trial either.
    vars(original)["_saved_for"] = vars(loaded)["_saved_for"]
    handles = [
        ControllerHandle(handle.name, controller, is_compiled=False)
        for controller in (original, loaded)
    ]
    trial_plan = attrs.evolve(plan, engine="python").with_request_count(_TRIAL_STEP_COUNT)
    try:
        original_values, loaded_values = simulate_replication(model, handles, trial_plan, 0)
    except PluginError:
        return False
    return np.array_equal(original_values, loaded_values, equal_nan=True)
