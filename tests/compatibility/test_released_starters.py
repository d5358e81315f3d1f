"""The files that an earlier release's `linksim new` wrote still run."""

from pathlib import Path

import pytest
from support import get_mean

import linksim


@pytest.mark.parametrize("model", ["link", "traffic", "staffing", "sensors", "procurement"])
def test_released_starter_gives_same_result_as_current_starter(model):
    settings = {"run.engine": "python", "run.requests": 200, "run.replications": 2}
    released, current = (
        linksim.run(directory / "scenario.toml", only=["mine"], overrides=settings)
        for directory in (
            Path(__file__).with_name("starters") / model,
            Path(__file__).parents[2] / "scenarios" / model / "starter",
        )
    )
    objective = current.objective.metric
    assert get_mean(current, "mine", objective) > 0
    assert get_mean(released, "mine", objective) == get_mean(current, "mine", objective)
