"""Shortened runs of the shipped scenarios give the values that an earlier release gave."""

from importlib.resources import files
from pathlib import Path

import pandas as pd
import pytest

import linksim

pytestmark = pytest.mark.slow

EXPECTED_PATH = Path(__file__).with_name("shipped_scenarios.csv")


def shorten_run(request_count: int, replication_count: int) -> dict[str, int]:
    """Return the overrides for `replication_count` replications of `request_count` steps."""
    return {"run.requests": request_count, "run.replications": replication_count}


TRAFFIC_OVERRIDES = shorten_run(600, 3) | {
    "controllers.qtlc-sa.train_requests": 3000,
    "controllers.qtlc-fa-nfs.train_requests": 3000,
    "controllers.qtlc-fa-ac.train_requests": 3000,
}
WITHOUT_TRAFFIC_TUNING = {"controllers.ptlc-tuned": None, "controllers.look-ahead.tune": False}
# The weights that td0 learns depend on the BLAS build.
WITHOUT_TD0 = {"controllers.td0": None}
OVERRIDES = {
    "link/ev-station": {},
    "link/load-sweep": shorten_run(5000, 3),
    "link/online-td": shorten_run(3000, 2) | WITHOUT_TD0,
    "link/sizing": shorten_run(5000, 3),
    "link/ten-classes": shorten_run(10_000, 3) | WITHOUT_TD0,
    "link/three-classes": shorten_run(10_000, 3) | WITHOUT_TD0,
    "link/starter/scenario": shorten_run(5000, 3),
    "traffic/single": TRAFFIC_OVERRIDES,
    "traffic/corridor": TRAFFIC_OVERRIDES | WITHOUT_TRAFFIC_TUNING,
    "traffic/grid": TRAFFIC_OVERRIDES | WITHOUT_TRAFFIC_TUNING,
    "traffic/starter/scenario": shorten_run(600, 3),
    "staffing/desk": {"run.replications": 3},
    "staffing/tiny": {"run.replications": 5},
    "staffing/starter/scenario": {"run.replications": 3},
    "sensors/grid": shorten_run(400, 2),
    "sensors/line": shorten_run(600, 2),
    "sensors/ring": shorten_run(2000, 3) | {"controllers.tabular-q.train_requests": 20_000},
    "sensors/trade-off": shorten_run(300, 2) | {"sweep": {"sensors.energy_price": [0.01, 0.1]}},
    "sensors/starter/scenario": shorten_run(500, 3),
    "procurement/dynamic": {},
    "procurement/markov": {"run.replications": 10},
    "procurement/static": {},
    "procurement/starter/scenario": {},
}


@pytest.mark.parametrize("name", OVERRIDES)
def test_shipped_scenario_shortened_gives_recorded_values(name):
    expected = pd.read_csv(EXPECTED_PATH).query("scenario == @name")
    path = str(files("linksim.scenarios") / f"{name}.toml")

    summary = linksim.run(path, overrides=OVERRIDES[name], workers=1).summary

    actual = summary[summary["metric"].isin(expected["metric"]) & (summary["group"] == "all")]
    columns = ["controller", "metric", "mean"]
    pd.testing.assert_frame_equal(
        actual[columns].reset_index(drop=True),
        expected[columns].reset_index(drop=True),
        rtol=1e-9,
        atol=1e-9,
    )
