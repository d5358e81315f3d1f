"""Scenario builders and helpers that many tests share."""

import contextlib
import io
import operator
import sys
import textwrap
from typing import NamedTuple
from unittest import mock

from hypothesis import strategies as st

from linksim.cli import main


def create_link_scenario(capacity, sizes, rates, holding_rates, rewards, **settings):
    """Return a link scenario with the classes c1, c2 and so on."""
    keys = ("size", "arrival_rate", "holding_rate", "reward")
    rows = zip(sizes, rates, holding_rates, rewards, strict=True)
    classes = {f"c{index}": dict(zip(keys, row, strict=True)) for index, row in enumerate(rows, 1)}
    return {"link": {"capacity": capacity, "classes": classes, **settings}}


def create_three_class_scenario(**settings):
    return create_link_scenario(
        12, (1, 2, 2), (3, 2, 2.5), (0.5, 0.8, 0.9), (4, 15, 12), **settings
    )


def with_short_run(scenario, **run):
    return scenario | {"run": {"requests": 2000, "replications": 2} | run}


@st.composite
def generate_small_links(draw, discounted=False):
    class_count = draw(st.integers(1, 3))

    def draw_per_class(values):
        return draw(st.lists(values, min_size=class_count, max_size=class_count))

    rates = st.floats(0.2, 4)
    class_parameters = (
        draw_per_class(st.integers(1, 4)),
        draw_per_class(rates),
        draw_per_class(rates),
        draw_per_class(st.floats(0.5, 20)),
    )
    discount_rate = draw(st.floats(0.05, 2)) if discounted or draw(st.booleans()) else 0
    return create_link_scenario(
        draw(st.integers(4, 10)), *class_parameters, discount_rate=discount_rate
    )


def get_record(results, controller, metric, group="all"):
    key = (controller, metric, group)
    get_key = operator.itemgetter("controller", "metric", "group")
    [record] = [record for record in results.records() if get_key(record) == key]
    return record


def get_mean(results, controller, metric, group="all"):
    return get_record(results, controller, metric, group)["mean"]


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path


PLUGIN_IMPORTS = """
import math, random
import attrs, numpy as np, linksim
from linksim.link import Controller
"""


def write_plugin(path, text):
    """Write a link plug-in to `path`. `text` follows the imports, and starts on line 4."""
    return write_file(path, PLUGIN_IMPORTS + textwrap.dedent(text).lstrip("\n"))


class CliResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


def run_cli(*arguments):
    """Run the command line in this process."""
    stdout = io.StringIO()
    stderr = io.StringIO()
    exit_code = 0
    with (
        mock.patch.object(sys, "argv", ["linksim", *map(str, arguments)]),
        mock.patch.object(sys, "path", list(sys.path)),
        contextlib.redirect_stdout(stdout),
        contextlib.redirect_stderr(stderr),
    ):
        try:
            main()
        except SystemExit as error:
            exit_code = error.code or 0
    return CliResult(exit_code, stdout.getvalue(), stderr.getvalue())


def create_grid_scenario(rows=1, columns=1, main_flow=720, side_flow=360):
    grid = {"rows": rows, "columns": columns, "main_flow": main_flow, "side_flow": side_flow}
    return {"traffic": {"grid": grid}}


def create_market_scenario(types, demand, *mechanisms, **settings):
    """Return a scenario with the suppliers s1, s2 and so on, from `types`: costs and capacities."""
    suppliers = {
        f"s{index}": {"cost": cost, "capacity": capacity}
        for index, (cost, capacity, *_) in enumerate(types, 1)
    }
    table = {"demand": demand, "suppliers": suppliers, **settings}
    return {"procurement": table, "controllers": {name: {} for name in mechanisms}}
