"""Compiled controllers return Python's result, or stop and name the line."""

import importlib.util
import random
import re
import textwrap
import traceback
from typing import NamedTuple

import numpy as np
import pytest
from support import create_three_class_scenario, write_file

import linksim

pytestmark = pytest.mark.slow

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TRAINING_REQUESTS = 12
# A class selects a body by its field `case`, so that many bodies need one compilation.
HEADER = """\
import math, random
import attrs, numpy as np, linksim
from linksim.link import Controller

@linksim.compiled
@attrs.define
class Probe(Controller):
    case: int = 0
    train_requests: int = 12
    count: int = 0
    large: int = 2**62
    nan: float = math.nan
    unlimited: int = math.inf
    optional: float | None = None
    weights: list[float] = attrs.Factory(lambda: [1.0, 2.0, 3.0])
    counts: list[int] = attrs.Factory(lambda: [1, 2, 3])
    empty: list[float] = attrs.Factory(list)
    nested: list = attrs.Factory(lambda: [[0, 0], [0, 0]])
    repeated: list = attrs.Factory(lambda: [[0, 0]] * 2)
    pair: tuple = (1, 2)
    octets: np.ndarray = attrs.Factory(lambda: np.array([0, 100, 200], np.uint8))
    table: np.ndarray = attrs.Factory(lambda: np.array([1.0, 2.0, 3.0]))
    alias: list[float] = attrs.field(init=False)
    values: np.ndarray = attrs.field(init=False, factory=lambda: np.zeros(1000))
    total: int = 0
    rng: np.random.Generator = attrs.field(init=False)

    def add_hundred(self, value):
        return value + 100

    def get_octet(self, index):
        return self.octets[index] + 0 if index >= 0 else 0

    @property
    def last_octet(self):
        return self.octets[2] + 0

    def start(self, rng):
        self.rng = rng
        self.alias = self.weights

    def decide(self, link, request):
        self.values[self.count] = self.evaluate(int(link.used), float(request.reward) - 12.0)
        self.count += 1
        return True

    def evaluate(self, n, x):
"""


class Probe(NamedTuple):
    """A generated controller class, and the range of source lines of each of its bodies."""

    controller_class: type
    lines: list[range]


def create_probe(directory, bodies):
    """Write a class in `directory` that records the value of one of `bodies` at each request."""
    source = HEADER
    lines = []
    for index, body in enumerate(bodies):
        *statements, expression = body.split("\n")
        code = "\n".join([*statements, f"return 1.0 * ({expression})"])
        source += f"        if self.case == {index}:\n"
        first_line = source.count("\n") + 1
        lines.append(range(first_line, first_line + len(statements) + 1))
        source += textwrap.indent(code, " " * 12) + "\n"
    path = write_file(directory / "probe.py", source + "        return 0.0\n")
    specification = importlib.util.spec_from_file_location("probe", path)
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return Probe(module.Probe, lines)


def run_probe(probe, index, engine):
    """Return the values of body `index` on `engine`, or the error that stopped it."""
    settings = {"requests": TRAINING_REQUESTS, "replications": 1, "engine": engine}
    controllers = {"probe": probe.controller_class(case=index)}
    try:
        results = linksim.run(create_three_class_scenario() | {"run": settings}, controllers)
    except linksim.PluginError as error:
        return error
    assert (results.engines["probe"] == "compiled") == (engine == "compiled")
    controller = results.controllers["probe"]
    assert controller.count > 0
    return controller.values


def names_line(error, lines):
    """Return whether the message or the traceback of `error` names one of `lines` of the probe."""
    text = "".join(traceback.format_exception(error))
    return any(int(line) in lines for line in re.findall(r'probe\.py", line (\d+)', text))


def assert_same_values(probe, index, actual, body):
    expected = run_probe(probe, index, "python")
    assert isinstance(expected, np.ndarray), f"only Python raises for {body}: {expected}"
    assert isinstance(actual, np.ndarray), f"only compiled code raises for {body}: {actual}"
    np.testing.assert_allclose(actual, expected, rtol=1e-9, err_msg=body)


AGREEING_BODIES = [
    "2.0 ** (3 - n)",
    "(n + 1) ** 15 % 1000",
    "(self.large - 1 + self.large) % 1000",
    "-7 // (n + 2) + -7 % (n + 2) + x % 2.5 + x // -2.5",
    "round(n + 0.5) + round(x / 7, 2) + int(-2.5) + math.floor(-2.5)",
    "max(self.nan, x)",
    "max(x, self.nan) + min(x, self.nan, 1)",
    "max((x, self.nan)) + min([x, self.nan]) + max(np.array([x, self.nan]))",
    "math.exp(-math.inf) + math.sqrt(self.nan)",
    "n < self.unlimited",
    "int(self.octets[1]) - int(self.octets[2])",
    "self.octets[1] + 1",
    "int(n > -1) + (x < 100)",
    "1 if self.empty else 2 if self.counts else 3",
    "before = self.counts[:]\nself.counts[0] += 1\nbefore[0] - self.counts[0]",
    "before = self.counts.copy()\nself.counts[0] += 1\nbefore[0] - self.counts[0]",
    "self.nested[0][1] += 1\nself.nested[0][1] + self.nested[1][1] + self.repeated[1][0]",
    "sum(self.counts) + max(self.weights) + len(self.pair) + (n in self.counts)",
    "(self.table * self.weights).sum() + np.sum(self.weights) + np.exp(self.weights)[0]",
    "(np.asarray(self.weights) * 2)[1] + (np.asarray(self.counts) + 1)[0]",
    "first, second = self.pair\nsum([w * i for i, w in enumerate(self.weights)]) + second",
    "if n >= 0:\n    bound = n\nbound",
    "for step in range(n + 1):\n    last = step\nlast + step",
    "1.0 if self.optional is None else self.optional",
]
STOPPING_BODIES = [
    "2 ** (3 - n)",
    "pow(2, -n - 1)",
    "(55_109 + n) ** 4",
    "self.large + self.large",
    "-self.large - self.large - 1",
    "self.large *= 2\nself.large",
    "1 << (63 + n)",
    "n >> -1",
    "abs(-self.large - self.large)",
    "-(-self.large - self.large)",
    "(-self.large - self.large) // -1",
    "sum([self.large, self.large])",
    "int(self.nan)",
    "int(1e19)",
    "round(math.inf)",
    "round(0.15, 1)",
    "math.floor(self.nan)",
    "math.ceil(1e300)",
    "math.sqrt(-1 - n)",
    "math.log(0)",
    "math.acos(2)",
    "math.exp(1000)",
    "(-1.0 - n) ** 0.5",
    "10.0 ** (400 + n)",
    "0.0 ** -1.5",
    "1 % n",
    "x // 0.0",
    "if n > 0:\n    unbound = 1\nunbound",
    "if n > 0:\n    missing = 1\ntotal = (x +\n    missing)\ntotal",
    "for index in range(n):\n    pass\nindex",
    "self.octets[2] + 100",
    "(self.octets[1] + 1) * 3",
    "self.octets[0] - self.octets[1]",
    "-self.octets[1]",
    "sum(self.octets)",
    "self.octets[0] = 256 + n\n0",
    "(self.table[0] > 0) + (self.table[1] > 0)",
    "self.optional + 1",
    "self.counts[3]",
    "self.table[np.array([0, 5])][1]",
    "sorted([1, 2], key=lambda item: item * 2**62)[0]",
]
# A separate class, because compile time grows faster than the length of a method.
AGREEING_LIBRARY_BODIES = [
    "sorted([x, 2.0, -math.inf])[1] + sorted(self.weights, reverse=True)[0]",
    "sorted(range(40), key=lambda item: item % 3)[n + 5]",
    "ranks = list(range(40))\nranks.sort(key=lambda item: item % 3, reverse=True)\nranks[n + 5]",
    "seen = {8, 1, n}\nseen.add(3)\n(2 in seen) + len(seen) + sorted(seen)[0]",
    "if n >= 0:\n    scale = x\ndef get_scaled():\n    return scale * 2\nget_scaled()",
    "if n > 0:\n    rate = x\ndef get_rate():\n    return rate if n > 0 else 0.0\nget_rate()",
    "self.add_hundred(self.octets[1]) + self.get_octet(0)",
    "self.total = int(self.octets[2])\nself.add_hundred(self.total)",
    "np.ones((3, 3))[self.octets[0] + 1, 0] + self.table[self.get_octet(0)]",
    "np.argsort(np.arange(40) % 3, kind='stable')[n + 5] + np.argsort(-self.table)[0]",
    "(np.arange(3) ** (n % 3)).sum() + (np.arange(3) ** 2)[2] + np.median(self.table)",
    "self.table[self.table > 1].sum() + np.ones((2, 3))[:, self.table > 1].sum()",
    "np.argmax(np.array([x, self.nan])) + np.round(0.15, 1) + np.searchsorted(self.table, x)",
    "self.rng.normal(x, scale=2) + self.rng.uniform(1, 2) + self.rng.exponential()",
]
STOPPING_LIBRARY_BODIES = [
    "sorted([x, self.nan, 1.0])[0]",
    "scores = [(x, 0), (self.nan, 1)]\nscores.sort()\nscores[0][1]",
    "sorted([1, 2], key=lambda item: item * math.nan)[0]",
    "if n > 0:\n    captured = x\ndef get_captured():\n    return captured\nget_captured()",
    "if n > 0:\n    cell = x\ndef get_cell():\n    return cell\ncell + (n > 0 and get_cell())",
    "self.add_hundred(self.octets[2]) if n < 0 else self.get_octet(2) + 100",
    "self.last_octet + 100",
    "octet_pair = (self.octets[2] + 0, n)\noctet_pair[0] + 100",
    "np.argsort(np.arange(40) % 3)[5]",
    "np.array([self.nan, x, self.nan]).argsort()[1]",
    "(np.arange(1, 3) ** (-1 - n) + 1)[1]",
    "np.power(2, -1 - n)",
    "np.median(np.array([x, self.nan, 1.0]))",
    "self.table[np.array([True, False])].sum()",
    "self.table[np.array([True, False])] = 0.0\n0",
    "np.ones((3, 4))[:, self.table > 1].sum()",
    "self.rng.normal(0.0, -1.0)",
    "self.rng.exponential(scale=-1.0)",
    "self.rng.uniform(3.0, 1.0)",
]
REJECTED_BODIES = [
    "len(self.weights * 2)",
    "len(self.weights + self.weights)",
    "len(self.pair[:1] * 2)",
    "np.all(self.counts == self.counts)",
    "self.weights.sum()",
    "self.counts[:] = 0\n0",
    "self.repeated[0][0] += 1\nself.repeated[1][0]",
    "self.alias[0] += 1\nself.weights[0]",
    "items = [0, 0]\nitems[0] = 0.5\nitems[0]",
    "~(n > 0)",
    "(self.octets + 100)[2]",
    "n < 2**63",
    "random.random()",
    "np.random.random()",
    "isinstance(self.nan, int)",
    "try:\n    n = self.large * 4\nexcept Exception:\n    n = 0\nn",
    "for item in {8, 1, n}:\n    x = x * 2 + item\nx",
    "{8, 1, n}.pop()",
    "max({x, self.nan})",
    "list({8, 1, n})[0]",
    "def get_last():\n    if n > 0:\n        last = x\n    return last\nget_last()",
    "self.add_hundred(self.octets[2] + 0)",
    "self.total = self.octets[2]\nself.total + 100",
    "self.counts[0] = self.octets[2]\nself.counts[0] + 100",
    "np.add(self.octets, 100)[2]",
    "np.argpartition(self.table, 1)[0]",
]


@pytest.fixture(scope="module")
def agreeing_probe(tmp_path_factory):
    return create_probe(tmp_path_factory.mktemp("agreeing"), AGREEING_BODIES)


@pytest.fixture(scope="module")
def stopping_probe(tmp_path_factory):
    return create_probe(tmp_path_factory.mktemp("stopping"), STOPPING_BODIES)


@pytest.mark.parametrize("body", AGREEING_BODIES)
def test_compiled_body_within_limits_returns_python_result(body, agreeing_probe):
    index = AGREEING_BODIES.index(body)
    assert_same_values(agreeing_probe, index, run_probe(agreeing_probe, index, "compiled"), body)


@pytest.mark.parametrize("body", STOPPING_BODIES)
def test_compiled_body_beyond_limits_stops_at_its_line(body, stopping_probe):
    index = STOPPING_BODIES.index(body)
    error = run_probe(stopping_probe, index, "compiled")
    assert isinstance(error, linksim.PluginError)
    assert "does not compile" not in str(error)
    assert names_line(error, stopping_probe.lines[index]), error


@pytest.fixture(scope="module")
def agreeing_library_probe(tmp_path_factory):
    return create_probe(tmp_path_factory.mktemp("agreeing_library"), AGREEING_LIBRARY_BODIES)


@pytest.fixture(scope="module")
def stopping_library_probe(tmp_path_factory):
    return create_probe(tmp_path_factory.mktemp("stopping_library"), STOPPING_LIBRARY_BODIES)


@pytest.mark.parametrize("body", AGREEING_LIBRARY_BODIES)
def test_valid_library_call_returns_python_result(body, agreeing_library_probe):
    index = AGREEING_LIBRARY_BODIES.index(body)
    actual = run_probe(agreeing_library_probe, index, "compiled")
    assert_same_values(agreeing_library_probe, index, actual, body)


@pytest.mark.parametrize("body", STOPPING_LIBRARY_BODIES)
def test_differing_library_call_stops_at_its_line(body, stopping_library_probe):
    index = STOPPING_LIBRARY_BODIES.index(body)
    error = run_probe(stopping_library_probe, index, "compiled")
    assert isinstance(error, linksim.PluginError)
    assert "does not compile" not in str(error)
    assert names_line(error, stopping_library_probe.lines[index]), error


@pytest.mark.parametrize("body", REJECTED_BODIES)
def test_compiled_body_with_different_meaning_is_rejected_at_its_line(body, tmp_path):
    probe = create_probe(tmp_path, [body])
    error = run_probe(probe, 0, "compiled")
    assert "does not compile" in str(error)
    assert names_line(error, probe.lines[0]), error


INTEGER_LEAVES = ("n", "n", "self.count", "(n - 4)", "3", "-2", "self.large", "self.counts[n % 3]")
FLOAT_LEAVES = ("x", "x", "(x / 7)", "0.5", "-1.5", "1e300", "self.nan", "self.weights[n % 3]")
INTEGER_FORMS = (
    *(f"({{i}} {symbol} {{i}})" for symbol in ("+", "-", "*", "//", "%", "&", "^")),
    *(f"({{i}} {symbol} (n - 1 + self.count % 2 * 2))" for symbol in ("**", "<<", ">>")),
    *(f"{name}({{f}})" for name in ("int", "round", "math.floor", "math.ceil")),
    "abs({i})",
    "(-{i})",
    "min({i}, {i})",
    "({i} if {f} < {f} else {i})",
    "({i} + ({f} >= {i}))",
)
FLOAT_FORMS = (
    *(f"({{f}} {symbol} {{f}})" for symbol in ("+", "-", "*", "/", "//", "%", "**")),
    *(f"math.{name}({{f}})" for name in ("sqrt", "log", "exp", "tanh", "atan")),
    "({i} / {i})",
    "({f} * {i})",
    "({f} ** (n - 3))",
    "max({f}, {f})",
    "min({f}, {f})",
    "abs({f})",
)


def generate_expression(rng, kind, depth):
    """Return an expression of `kind`, "i" for integer or "f" for float, nested `depth` deep."""
    if depth == 0:
        return f"({rng.choice(INTEGER_LEAVES if kind == 'i' else FLOAT_LEAVES)})"
    form = rng.choice(INTEGER_FORMS if kind == "i" else FLOAT_FORMS)
    return re.sub(
        r"\{(\w)\}", lambda match: generate_expression(rng, match[1], rng.randrange(depth)), form
    )


@pytest.mark.parametrize("seed", [1, 2])
def test_generated_bodies_agree_or_stop_at_their_line(seed, tmp_path):
    rng = random.Random(seed)
    bodies = [generate_expression(rng, kind, depth=2) for kind in "if" * 25]
    probe = create_probe(tmp_path, bodies)
    agreement_count = 0
    for index, body in enumerate(bodies):
        actual = run_probe(probe, index, "compiled")
        if isinstance(actual, linksim.PluginError):
            assert names_line(actual, probe.lines[index]), f"{body}: {actual}"
        else:
            assert_same_values(probe, index, actual, body)
            agreement_count += 1
    assert len(bodies) / 2 < agreement_count < len(bodies)
