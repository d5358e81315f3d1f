"""Plug-ins that read a limit from an input, for the tests of dependency tracking."""

import os
import re
import sqlite3
import textwrap
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from support import create_three_class_scenario, get_mean, write_file, write_plugin

LIMIT_VARIABLE = "LINKSIM_TEST_LIMIT"
SCENARIO = create_three_class_scenario() | {"run": {"requests": 50, "replications": 3, "warmup": 0}}

_PLUGIN = """
import importlib, os, sqlite3
from contextlib import closing
from pathlib import Path
HERE = Path(__file__).parent
{header}

class Rule(Controller):
    '''Accepts the first `limit` requests, which the link always has capacity for.'''

    def {hook}(self, *arguments):
        self.count = 0
        {body}
        self.limit = limit

    def decide(self, link, request):
        self.count += 1
        return self.count <= self.limit
"""

READERS = {
    "import": ("", "import helper; limit = helper.LIMIT"),
    "submodule": ("", "from library import values; limit = values.LIMIT"),
    "import_module": ("", "limit = importlib.import_module('hel' + 'per').LIMIT"),
    "lazy_import": ("lazy import helper\nlazy import math as m", "limit = m.floor(helper.LIMIT)"),
    "lazy_from": ("lazy from library.values import LIMIT", "limit = LIMIT"),
    "file": ("", 'limit = int((HERE / f\'{"limit"}.{"txt"}\').read_text())'),
    "relative_file": ("", "limit = int(Path('plugins/limit.txt').read_text())"),
    "file_at_import": ("LIMIT = int((HERE / 'limit.txt').read_text())", "limit = LIMIT"),
    "parquet": (
        "import pyarrow.parquet as pq",
        "limit = pq.read_table('plugins/limit.parquet')['limit'][0].as_py()",
    ),
    "sqlite": (
        "",
        "with closing(sqlite3.connect('plugins/limit.db')) as database:"
        " [(limit,)] = database.execute('PRAGMA user_version')",
    ),
    "listing": ("", "limit = len(list((HERE / 'items').glob('*.item')))"),
    "missing_file": ("", "limit = 3 if os.path.exists('plugins/items/2.item') else 2"),
    "environment": ("", f"limit = int(os.environ.get('{LIMIT_VARIABLE}', 0))"),
}
"""For each kind of input, the module-level code and the statement that set `limit`."""


def write_reader(path, reader, hook="start"):
    """Write a plug-in to `path` that runs the code in `reader` in the method `hook`."""
    header, body = reader
    write_plugin(Path(path), textwrap.dedent(_PLUGIN).format(header=header, body=body, hook=hook))
    return f"{path}:Rule"


def write_module(path, text):
    """Write `text` with a fixed modification time, so that a `.pyc` file would look valid."""
    os.utime(write_file(Path(path), text), (10**9, 10**9))


def write_limit(limit, monkeypatch):
    """Write `limit` to all the inputs in `READERS`."""
    write_module("plugins/helper.py", f"LIMIT = {limit}")
    write_module("plugins/library/values.py", f"LIMIT = {limit}")
    write_file(Path("plugins/limit.txt"), str(limit))
    pq.write_table(pa.table({"limit": [limit]}), "plugins/limit.parquet")
    with closing(sqlite3.connect("plugins/limit.db")) as database:
        database.execute(f"PRAGMA user_version = {limit}")
    for index in range(limit):
        write_file(Path(f"plugins/items/{index}.item"), "")
    monkeypatch.setenv(LIMIT_VARIABLE, str(limit))


def get_accepted_and_reused(results, controller="rule"):
    """Return the mean number of accepted requests, and the number of reused replications."""
    match = re.search(r"(\d+) replications were stored", " ".join(results.notes))
    return get_mean(results, controller, "accepted"), int(match[1]) if match else 0
