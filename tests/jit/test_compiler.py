"""Compiled controllers behave as in Python, and their errors name the source line."""

import attrs
import numpy as np
import pytest
from support import create_three_class_scenario, run_cli, with_short_run, write_plugin

import linksim
from linksim.link import Controller


def compute_margin(link, request):
    return link.free - request.size


@linksim.compiled
@attrs.define
class AllFeatures(Controller):
    fraction: float = 1
    max_used: float | None = None
    weights: list[float] = attrs.Factory(lambda: [1, 2, 3])
    level: float = attrs.field(init=False, default=0)
    counts: np.ndarray = attrs.field(init=False)
    rng: np.random.Generator = attrs.field(init=False)
    log: dict = attrs.field(init=False, factory=dict)
    update_every = 50

    def prepare(self, model, trainer):
        self.counts = np.zeros(len(model.class_names))

    def start(self, rng):
        self.rng = rng

    @property
    def doubled_fraction(self):
        return 2 * self.fraction

    def draw_bernoulli(self, probability=0.3):
        return self.rng.random() < probability

    def decide(self, link, request):
        self.level += 0.25
        self.counts[request.class_index] += self.weights[request.class_index]
        if self.max_used is not None and link.used > self.max_used:
            return False
        return (
            compute_margin(link, request) > self.doubled_fraction + self.level % 2
            or self.draw_bernoulli()
        )

    def update(self):
        self.log[len(self.log)] = self.level
        self.fraction = self.counts[1] % 3


@pytest.mark.slow
def test_controller_with_all_field_types_gives_equal_results_on_both_engines():
    controllers = {"plain": AllFeatures(), "capped": AllFeatures(max_used=8)}
    simpy, compiled = (
        linksim.run(with_short_run(create_three_class_scenario(), engine=engine), controllers)
        for engine in ("simpy", "auto")
    )
    assert set(compiled.engines.values()) == {"compiled"}
    assert simpy.records() == compiled.records()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("return self.table[request.class_index + 1] > 0", "IndexError"),
        ("return 1 / link.used > 0", "ZeroDivisionError"),
        ("return open('file') is None", "does not compile"),
        ("return link.spare > 0", "spare"),
        ("self.count += 0.5; return True", "annotate the field"),
        ("self.counts_list[0] += 0.5; return True", "fill the list or array with floats"),
        ("self.counts_list.append(1); return True", "keeps its length"),
        ("return 2 ** -int(link.used) > 0.1", "write the base as a float"),
        ("return super().decide(link, request)", "write Parent.method"),
        ("link.calls[0] = 0; return True", "does not compile"),
    ],
)
def test_compiled_controller_with_error_reports_source_line(line, message, tmp_path):
    plugin = f"""
        @linksim.compiled
        @attrs.define
        class Rule(Controller):
            table: np.ndarray = attrs.Factory(lambda: np.ones(3))
            count: int = 0
            counts_list: list = attrs.Factory(lambda: [0, 0])
            def decide(self, link, request):
                {line}
    """
    write_plugin(tmp_path / "rules.py", plugin)
    exit_code, stdout, stderr = run_cli(
        "run", "link/three-classes", "--only", "threshold", "--controller", "rules.py:Rule"
    )
    assert exit_code == 1
    assert message in stderr
    assert 'rules.py", line 11' in stderr
    assert "numba/" not in stderr
    assert ["Rule", "-", "-", "-", "-"] in map(str.split, stdout.splitlines())


class Uncompiled(Controller):
    def decide(self, link, request):
        return True


def test_compiled_engine_with_unmarked_controller_raises_input_error():
    with pytest.raises(linksim.InputError, match=r"needs @linksim\.compiled"):
        linksim.run(
            with_short_run(create_three_class_scenario(), engine="compiled"), {"rule": Uncompiled}
        )
