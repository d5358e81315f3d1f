"""Policy files that an earlier release wrote still load, and decide as they did."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import linksim

POLICY_PATHS = sorted(Path(__file__).with_name("policies").glob("*/*.policy"))
BUILT_IN_CONTROLLER_COUNT = 43
# The definition of these metrics changed after the files were written; see the changelog.
REDEFINED_METRICS = ["overload"]

for_each_policy = pytest.mark.parametrize(
    "path", POLICY_PATHS, ids=lambda path: f"{path.parent.name}-{path.stem}"
)


def read_stored_keys(path: Path) -> set[str]:
    """Return the keys of the values, arrays and model signature in the policy file at `path`."""
    with np.load(path) as archive:
        header = json.loads(archive["header"].tobytes())
        return {
            *archive,
            *(f"values.{key}" for key in header["values"]),
            *(f"model.{key}" for key in header["model"]),
            *(f"model.shape.{key}" for key in header["model"]["shape"]),
        }


def test_frozen_policies_are_all_present():
    assert len(POLICY_PATHS) == BUILT_IN_CONTROLLER_COUNT


@for_each_policy
def test_frozen_policy_loaded_gives_recorded_metric_values(path):
    table = pd.read_csv(path.with_name("expected.csv"), index_col=["controller", "metric"])
    expected = table.loc[path.stem, "mean"].drop(REDEFINED_METRICS, errors="ignore").to_dict()

    results = linksim.run(path.with_name("scenario.toml"), {path.stem: str(path)}, workers=1)

    actual = {
        record["metric"]: record["mean"]
        for record in results.records()
        if record["group"] == "all" and record["metric"] in expected
    }
    assert actual == pytest.approx(expected, rel=1e-9)


@for_each_policy
def test_frozen_policy_saved_again_keeps_stored_keys(path):
    scenario = path.with_name("scenario.toml")

    linksim.save(scenario, "loaded", "copy.policy", controllers={"loaded": str(path)})

    assert read_stored_keys(Path("copy.policy")) >= read_stored_keys(path)
