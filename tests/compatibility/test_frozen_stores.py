"""Results stores from an earlier release open with all their data."""

import json
import re
import shutil
from pathlib import Path

import pytest
from chart_data import get_axis_labels, get_plotted_values

import linksim

STORES_DIRECTORY = Path(__file__).with_name("stores")
STUDIES = [
    ("link", 1),
    ("link", 2),
    ("procurement", 1),
    ("sensors", 1),
    ("staffing", 1),
    ("traffic", 1),
]
# A stored label that is a metric's name is shown as the default label of that metric.
METRIC_LABELS = {"reward_rate": "Reward rate", "delay": "Delay", "outlay": "Outlay"}


@pytest.fixture(scope="module", params=STUDIES, ids=lambda study: f"{study[0]}-{study[1]}")
def study(request, tmp_path_factory):
    """The results of one frozen study, and the values that the release which wrote it read."""
    model, number = request.param
    directory = tmp_path_factory.mktemp(model)
    shutil.copy(STORES_DIRECTORY / model / "results.sqlite", directory)
    expected = json.loads((STORES_DIRECTORY / model / f"study-{number}.json").read_text())
    return linksim.open_results(directory, number), expected


def extract_names_and_numbers(verdict: str, names: set[str]) -> list[str]:
    """Return the `names` and numbers in `verdict`, in order. Its wording is not stored."""
    tokens = re.findall(r"\w+(?:[-.]\w+)*", verdict)
    return [token for token in tokens if token in names or token[0].isdigit()]


def test_frozen_store_opened_gives_recorded_records(study):
    results, expected = study
    for record, row in zip(results.records(), expected["records"], strict=True):
        expected_record = {
            column: pytest.approx(value, rel=1e-9, abs=1e-9) if isinstance(value, float) else value
            for column, value in zip(expected["columns"], row, strict=True)
        }
        assert record == expected_record


def test_frozen_store_opened_gives_recorded_notes(study):
    results, expected = study
    stored_notes = [note for note in results.notes if not re.search(r"study \d of \d", note)]
    assert stored_notes == expected["notes"]


def test_frozen_store_opened_gives_recorded_verdict(study):
    results, expected = study
    names = {name for row in expected["records"] for name in row[:2]}
    expected_tokens = extract_names_and_numbers(expected["verdict"], names)
    assert expected_tokens
    assert extract_names_and_numbers(results.verdict, names) == expected_tokens


@pytest.mark.slow
def test_frozen_store_opened_gives_recorded_charts(study):
    results, expected = study
    figures = results.plot()
    assert len(figures) == expected["chart_count"]
    for title, chart in expected["charts"].items():
        # In a sweep, the point is appended to the stored title.
        [figure] = [figure for name, figure in figures.items() if name.startswith(title)]
        assert get_axis_labels(figure) == [
            METRIC_LABELS.get(label, label) for label in chart["labels"]
        ]
        assert get_plotted_values(figure) == pytest.approx(chart["values"], nan_ok=True)
