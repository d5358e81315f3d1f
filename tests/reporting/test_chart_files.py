"""Charts as files: `save_charts`, `--charts` and `--chart-format`."""

import re
from pathlib import Path

import pytest
import tomlkit
from support import run_cli, write_file

import linksim


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "file", "content"),
    [
        ([], "comparison.pdf", b"/FontFile2"),
        (["--chart-format=svg"], "comparison.svg", b">greedy</text>"),
        (["--chart-format=png"], "comparison.png", b"PNG"),
    ],
)
def test_charts_option_writes_format(scenario, options, file, content):
    write_file(Path("study.toml"), tomlkit.dumps(scenario))
    assert run_cli("run", "study.toml", "--charts=paper/charts", *options).exit_code == 0
    assert content in Path("paper/charts", file).read_bytes()


@pytest.mark.slow
def test_save_charts_with_special_titles_gives_distinct_safe_names(scenario):
    controllers = dict.fromkeys(["a/b", "A:B", "c" * 300], "dp-greedy")
    results = linksim.run(scenario, controllers)
    paths = results.save_charts("charts", "svg")
    assert sorted(paths) == sorted(Path("charts").iterdir())
    assert len(paths) == len(results.plot())
    assert Path("charts/where-a-b-refuses-2.svg") in paths
    assert all(re.fullmatch(r"[a-z0-9-]{1,85}\.svg", path.name) for path in paths)


def test_save_charts_with_unknown_format_raises_error(scenario):
    with pytest.raises(linksim.InputError, match="unknown chart format 'gif'"):
        linksim.run(scenario).save_charts("charts", "gif")


@pytest.mark.parametrize(
    ("option", "message"),
    [("--charts=file/charts", "is not a directory"), ("--chart-format=svg", "needs --charts")],
)
def test_chart_option_with_invalid_value_fails_before_run(option, message):
    write_file(Path("file"), "")
    result = run_cli("run", "link/three-classes", option)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
