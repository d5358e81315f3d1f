"""A user's kernel returns Python's result for the current code, or names the line."""

import subprocess
import sys

import numba
import numpy as np
import pytest
from support import write_file

import linksim

pytestmark = pytest.mark.slow

MODULE = sys.modules[__name__]
SCALE = 2.0
OFFSETS = np.zeros(2)
RUN_SCRIPT = """
    import linksim, numba
    import limits
    from limits import get_reserve
    from linksim.link import Controller

    {decorator}
    def has_room(free):
        return free > limits.RESERVE + get_reserve()

    {mark}
    class Rule(Controller):
        def decide(self, link, request):
            return has_room(link.free)

    link = {{"capacity": 100, "classes": {{"only": {{"arrival_rate": 1, "holding_rate": 1}}}}}}
    results = linksim.run({{"link": link, "run": {{"requests": 100}}}}, {{"rule": Rule}})
    print(next(row["mean"] for row in results.records() if row["metric"] == "blocking"))
"""


def measure_blocking(directory, constant, function_result):
    """Run the script in `directory` in a new process, with these values in `limits.py`."""
    source = f"RESERVE = {constant}\ndef get_reserve(): return {function_result}\n"
    write_file(directory / "limits.py", source)
    process = subprocess.run(
        [sys.executable, "-B", "study.py"],
        cwd=directory,
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 0, process.stderr
    return float(process.stdout)


@pytest.mark.parametrize("edited_values", [(1000, 0), (0, 1000)], ids=["constant", "function"])
def test_kernel_after_edit_to_another_file_is_recompiled(edited_values, tmp_path):
    write_file(tmp_path / "study.py", RUN_SCRIPT.format(decorator="@linksim.kernel", mark=""))
    assert measure_blocking(tmp_path, 0, 0) == 0
    assert measure_blocking(tmp_path, *edited_values) == 1


def test_cached_numba_function_in_compiled_controller_after_edit_is_recompiled(tmp_path):
    script = RUN_SCRIPT.format(decorator="@numba.njit(cache=True)", mark="@linksim.compiled")
    write_file(tmp_path / "study.py", script)
    assert measure_blocking(tmp_path, 0, 0) == 0
    assert measure_blocking(tmp_path, 1000, 0) == 1


@linksim.kernel
def scale_item(values, index):
    return values[index] * SCALE + OFFSETS[0]


@linksim.kernel
def compute_factorial(number):
    if number < 2:
        return 1
    return number * compute_factorial(number - 1)


@linksim.kernel
def compute_inverse(number):
    return 1 / number


@linksim.kernel
def recurse_forever(number):
    if number < 0:
        return 0.0
    return np.sin(recurse_forever(number + 1))


def test_kernel_after_global_is_reassigned_uses_new_value(monkeypatch):
    assert scale_item(np.ones(1), 0) == 2
    monkeypatch.setattr(MODULE, "SCALE", 5.0)
    assert scale_item(np.ones(1), 0) == 5


def test_kernel_after_global_array_is_modified_uses_new_value(monkeypatch):
    monkeypatch.setattr(MODULE, "OFFSETS", np.zeros(2))
    assert scale_item(np.ones(1), 0) == 2
    OFFSETS[0] = 1
    assert scale_item(np.ones(1), 0) == 3


@pytest.mark.parametrize(
    ("function", "arguments", "error_type", "line_offset"),
    [
        (scale_item, (np.ones(3), 3), IndexError, 2),
        (compute_factorial, (21,), ArithmeticError, 4),
        (recurse_forever, (0,), RecursionError, 4),
        (compute_inverse, (0.0,), ZeroDivisionError, 2),
    ],
)
def test_kernel_with_invalid_operation_names_its_line(function, arguments, error_type, line_offset):
    line = function.__wrapped__.__code__.co_firstlineno + line_offset
    with pytest.raises(error_type, match=rf'test_kernel\.py", line {line}\b'):
        function(*arguments)


def test_kernel_called_from_numba_function_returns_result():
    assert numba.njit(lambda number: compute_factorial(number))(5) == 120
