"""`linksim.tune`: searches on separate random streams, and reports only a new measurement."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, override

import attrs
import numpy as np

from linksim.api.run import ProgressCallback, ignore_progress
from linksim.config.overrides import apply_overrides
from linksim.config.sweep import SweepPoint
from linksim.errors import InputError
from linksim.io.overwrite import check_unedited
from linksim.runtime.factory import ControllerSpec
from linksim.runtime.scenario import ScenarioSource, read_raw_scenario
from linksim.study.plan import StudyPlan
from linksim.study.results import Results
from linksim.tuning.confirmation import Confirmation, confirm_point
from linksim.tuning.factory import SearchFactory
from linksim.tuning.search import Search
from linksim.tuning.summary import collect_notes, format_conclusions
from linksim.tuning.writer import check_scenario_output, check_table_output, write_scenario

_MAX_REPAIRS = 2
_EXTRA_MARGIN = 1e-3


@attrs.frozen(eq=False, slots=False, repr=False, kw_only=True)
class TuningResults(Results):
    """The scenario's controllers at the tuned values, which `summary` has as columns.

    Attributes
    ----------
    met
        Whether every requirement's interval is within its limit.
    conclusions
        Sentences on the tuned values and on the requirements.
    controller
        The name of the tuned controller.
    history
        The number of runs so far and the objective, whenever the search found values that met the
        requirements.
    """

    met: bool
    conclusions: tuple[str, ...]
    controller: str
    history: tuple[tuple[int, float], ...]

    @property
    def values(self) -> SweepPoint:
        """The tuned value of each path. With a sweep, those at its middle point."""
        return self.point_details.point

    @property
    @override
    def verdict(self) -> str:
        return " ".join(self.conclusions)


def tune(
    scenario: ScenarioSource,
    controllers: Mapping[str, ControllerSpec] | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    only: Sequence[str] | None = None,
    write: str | os.PathLike[str] | None = None,
    table: str | os.PathLike[str] | None = None,
    force: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> TuningResults:
    """Search as the scenario's `[tune]` table specifies, at each point of its sweep.

    Parameters
    ----------
    scenario, controllers, overrides, only, progress
        As in `linksim.run`.
    write
        A file for the tuned scenario, which keeps the comments and layout of the scenario file.
        It is not written if a requirement is not met.
    table
        A `.csv` file for the tuned controller's table. It is not written if a requirement is not
        met.
    force
        Whether to overwrite an output file that was edited.

    Returns
    -------
    TuningResults
        All controllers, measured at the tuned values on random streams that the search never used.
    """
    factory = SearchFactory(read_raw_scenario(scenario, overrides, controllers, only))
    if write is not None:
        check_scenario_output(Path(write), factory.scenario)
        check_unedited(Path(write), force)
    if table is not None:
        check_table_output(Path(table), factory.scenario)
        check_unedited(Path(table), force)

    results = _tune_sweep(factory, progress)
    try:
        if write is not None and results.met:
            tuned_table = apply_overrides(results.provenance.scenario, results.values)
            write_scenario(tuned_table, factory.scenario.location, Path(write), force)
        if table is not None and results.met:
            results.save(results.controller, table, force=force)
    except InputError as error:
        error.results = results  # a failed output must not discard the search
        raise
    return results


def _tune_sweep(factory: SearchFactory, progress: ProgressCallback) -> TuningResults:
    """Run a search of `factory` at each point of the sweep, and combine the results."""
    study = StudyPlan(factory.scenario)
    confirmations = []
    conclusions = []
    notes = []
    histories = []
    for sweep_point in study.points:
        search = factory.create_search(sweep_point, progress)
        confirmation = _tune_point(search, study, progress)
        confirmations.append(confirmation)
        conclusions += format_conclusions(search.evaluator, confirmation)
        notes += collect_notes(search, confirmation, study.scenario)
        histories.append(search.evaluator.history)
    return TuningResults(
        study.create_provenance("tune"),
        tuple(confirmation.results.comparisons[0] for confirmation in confirmations),
        confirmations[study.middle_index].results.point_details,
        tuple(dict.fromkeys(notes)),
        met=all(confirmation.is_met for confirmation in confirmations),
        conclusions=tuple(conclusions),
        controller=factory.controller_name,
        history=tuple(histories[study.middle_index]),
    )


def _tune_point(search: Search, study: StudyPlan, progress: ProgressCallback) -> Confirmation:
    """Run `search` and confirm its result; after a failure, retry with larger margins."""
    evaluator = search.evaluator
    if study.scenario.model.workload.is_replay:
        _select_trace_rows(search)
    seemed_met = search.find_optimum()
    confirmation = confirm_point(search, study, 0, progress)
    for seed_offset in range(1, 1 + _MAX_REPAIRS):
        if confirmation.is_met or not (seemed_met and evaluator.used_random_runs):
            break
        # The search's runs must now show this point to fail, or it would be selected again.
        margins = np.maximum(confirmation.excesses, search.slack) + _EXTRA_MARGIN
        evaluator.margins += np.where(confirmation.excesses > 0, margins, 0)
        seemed_met = search.repair_point()
        confirmation = confirm_point(search, study, seed_offset, progress)
    return confirmation


def _select_trace_rows(search: Search) -> None:
    """Make `search` tune a controller on a trace's training rows, and size the system on all rows.

    If both vary, the controller's settings are tuned here, and then frozen.
    """
    is_setting = search.is_controller_setting
    if is_setting.any():
        search.evaluator.row_overrides = {"run.rows": "training"}
    if is_setting.all():
        return
    if is_setting.any():
        search.find_optimum()
        search.freeze_paths(is_setting)
    search.evaluator.row_overrides = {"run.rows": "all"}
