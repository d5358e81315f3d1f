"""Tables as Markdown and as LaTeX."""

import re
from pathlib import Path

import pytest
import tomlkit
from support import run_cli, write_file

import linksim

SPECIAL_NAME = r"[a]|b_c%d&e\f$<i>"


@pytest.fixture
def results(scenario):
    return linksim.run(scenario, {SPECIAL_NAME: "always-accept"})


def test_to_markdown_with_special_characters_escapes_them(results):
    assert r"| [a]\|b\_c%d\&e\\f\$\<i\> " in results.to_markdown()


def test_to_latex_with_special_characters_escapes_them(results):
    expected = r"{}[a]\textbar{}b\_c\%d\&e\textbackslash{}f\$\textless{}i\textgreater{} "
    assert "\n" + expected in results.to_latex()


def test_to_markdown_rows_have_header_column_count(results):
    tables = [text for text in results.to_markdown(detail=True).split("\n\n") if text[0] == "|"]
    assert len(tables) > 2
    for table in tables:
        assert len({len(re.findall(r"(?<!\\)\|", row)) for row in table.splitlines()}) == 1


def test_to_latex_rows_have_declared_column_count(results):
    pattern = r"\\begin\{tabular\}\{(\w+)\}.*?\\toprule(.*?)\\bottomrule"
    tables = re.findall(pattern, results.to_latex(detail=True), re.DOTALL)
    assert len(tables) > 2
    for columns, body in tables:
        rows = [row for row in body.splitlines() if row.endswith(r"\\")]
        assert {len(re.split(r"(?<!\\)&", row)) for row in rows} == {len(columns)}


@pytest.mark.parametrize("command", ["run", "solve"])
@pytest.mark.parametrize("output_format", ["markdown", "latex"])
def test_format_option_with_detailed_sweep_matches_python(sweep_scenario, command, output_format):
    write_file(Path("sweep.toml"), tomlkit.dumps(sweep_scenario))
    results = getattr(linksim, command)("sweep.toml")
    expected = getattr(results, f"to_{output_format}")(detail=True)
    assert "At link.load = 2" in expected
    output = run_cli(command, "sweep.toml", "--format", output_format, "--detail").stdout
    assert output == expected + "\n"
