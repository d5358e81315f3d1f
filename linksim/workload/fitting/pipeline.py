"""The steps of `linksim fit`. A model subclasses `Fitter` and supplies what is specific to it."""

import functools
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import attrs

from linksim.api.fit import FitOutput
from linksim.api.model import PathResolver
from linksim.config.schema import convert_table
from linksim.config.writer import Section, format_toml
from linksim.errors import add_error_context
from linksim.workload.fitting.validation import Validation

type ModelTable = Mapping[str, Any]


@attrs.frozen(kw_only=True)
class FittedScenario:
    """The content of a fitted scenario and of the scenario that replays its log.

    Parameters
    ----------
    title
        One line that says what was fitted.
    time_unit
        The unit of the fitted times, if known.
    notes
        What a user of the scenario must know.
    table
        The model's table, with random demand.
    key_comments, class_comments
        Comments on the keys of the model and its classes, and on each class by name.
    sections
        The other tables, such as `controllers`.
    replay_table, replay_sections
        The same for the replay. The model's table has a `trace`.
    """

    title: str
    time_unit: str | None = None
    notes: Sequence[str]
    table: ModelTable
    key_comments: Mapping[str, str]
    class_comments: Mapping[str, str] = attrs.Factory(dict)
    sections: Mapping[str, Section]
    replay_table: ModelTable
    replay_sections: Mapping[str, Section]


@attrs.frozen
class Fitter[T](ABC):
    """Fits one model to a trace of type `T`. `resolve_path` locates the files that a table names.

    Attributes
    ----------
    model_name
        The key of the model's table.
    replay_title
        The first comment of the replay scenario.
    section_keys
        The keys of the model's table, apart from `classes`, that are written under a header.
    """

    model_name: ClassVar[str]
    replay_title: ClassVar[str]
    section_keys: ClassVar[tuple[str, ...]] = ("trace",)

    resolve_path: PathResolver

    def detect_columns(self, trace_keys: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
        """Return the keys to add to the user's `trace_keys`, and notes on them."""
        return {}, []

    @abstractmethod
    def read_trace(self, table: ModelTable) -> T:
        """Read the trace of the user's `table`, which includes the detected columns."""

    @abstractmethod
    def fit_scenario(self, table: ModelTable, trace: T) -> FittedScenario:
        """Fit random demand to `trace`, and keep the other settings of the user's `table`."""

    @abstractmethod
    def validate_scenario(
        self, table: ModelTable, trace: T, fitted_table: ModelTable
    ) -> Validation:
        """Compare `trace`, from the user's `table`, with a simulation of `fitted_table`."""

    def fit(self, table: ModelTable) -> FitOutput:
        """Fit the model to the `trace` of its `table`, and compare the result with the trace."""
        with add_error_context("trace"):
            trace_keys = convert_table(table.get("trace", {}))
            detected_keys, column_notes = self.detect_columns(trace_keys)
        table = {**table, "trace": trace_keys | detected_keys}
        trace = self.read_trace(table)
        scenario = self.fit_scenario(table, trace)

        # The validation reads the written text, so that it covers the rounding of the values.
        body = self._format_tables(scenario, scenario.table, scenario.sections)
        validation = self.validate_scenario(table, trace, tomllib.loads(body)[self.model_name])
        notes = [*column_notes, *scenario.notes, *validation.get_mismatch_notes()]
        title = scenario.title
        if scenario.time_unit:
            title += f"; times are in {scenario.time_unit}"
        return FitOutput(
            title=title,
            scenario=_add_header([scenario.title, *(f"Note: {note}" for note in notes)], body),
            replay=functools.partial(self._format_replay, scenario),
            table=scenario.replay_table,
            statistics=validation.statistics,
            curves=validation.curves,
            notes=notes,
        )

    def _format_replay(self, scenario: FittedScenario, file: str) -> str:
        """Return the replay of `scenario` as TOML, with `file` as the path of the log."""
        trace_keys = {**scenario.replay_table["trace"], "file": file}
        table = {**scenario.replay_table, "trace": trace_keys}
        body = self._format_tables(scenario, table, scenario.replay_sections)
        return _add_header([self.replay_title], body)

    def _format_tables(
        self, scenario: FittedScenario, table: ModelTable, sections: Mapping[str, Section]
    ) -> str:
        """Return the model's `table` and other `sections` as TOML, with `scenario`'s comments."""
        values = {
            key: Section(value) if key in self.section_keys else value
            for key, value in table.items()
        }
        if "classes" in table:
            classes = {
                name: Section(keys, scenario.class_comments.get(name, ""), scenario.key_comments)
                for name, keys in table["classes"].items()
            }
            values["classes"] = Section(classes)
        model_section = Section(values, key_comments=scenario.key_comments)
        return format_toml([], {self.model_name: model_section, **sections})


def _add_header(sentences: Sequence[str], body: str) -> str:
    """Return the TOML text `body` after a comment for each of `sentences`."""
    return format_toml([f"{sentence}." for sentence in sentences], {}) + "\n" + body
