"""A reader's open cursor neither hides why a study waits nor blocks Ctrl-C."""

import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support import write_file

import linksim

pytestmark = pytest.mark.slow

SCENARIO = """
[link]
capacity = 3
classes.calls = { arrival_rate = 2, mean_holding = 1 }

[run]
requests = 200
replications = 2
engine = "simpy"
"""


@pytest.fixture
def blocked_study():
    """Yield a second study's process, once it reports the lock, and the cursor that blocks it."""
    write_file(Path("scenario.toml"), SCENARIO)
    linksim.run("scenario.toml", out="store")
    arguments = ["-m", "linksim", "run", "scenario.toml", "--out=store", "--set=run.seed=2"]
    with closing(sqlite3.connect("store/results.sqlite")) as reader:
        cursor = reader.execute("SELECT * FROM samples")
        cursor.fetchone()
        with subprocess.Popen(
            [sys.executable, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as process:
            assert any("locked by another connection" in line for line in process.stderr)
            yield process, cursor
            process.kill()


def test_store_lock_released_stores_study(blocked_study):
    process, cursor = blocked_study
    cursor.close()
    assert process.wait(timeout=60) == 0
    expected = linksim.run("scenario.toml", overrides={"run.seed": 2})
    assert linksim.open_results("store", 2).records() == expected.records()


def test_store_lock_wait_interrupted_stops_study(blocked_study):
    process, _ = blocked_study
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=30) == 130
