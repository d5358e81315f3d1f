"""Tests of the manual: its examples, links, notebook, generated pages and site.

The examples of a page run in order, in one directory. A block that starts with a `# name.ext` line
is saved as that file. Other Python blocks are run, and so is each shell line that starts with
`linksim`. Other TOML blocks must be valid TOML.
"""

import importlib
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import TypeAliasType
lazy from xml.etree import ElementTree

import pytest
from support import run_cli
lazy import nbclient
lazy import nbformat

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
PUBLIC_MODULES = [
    "linksim",
    "linksim.extending",
    "linksim.gym",
    "linksim.link",
    "linksim.link.gym",
    "linksim.network",
    "linksim.optimize",
    "linksim.procurement",
    "linksim.sensors",
    "linksim.staffing",
    "linksim.testing",
    "linksim.traffic",
]


def get_anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def get_page_id(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=get_page_id)
def test_page_examples_run(page):
    text = page.read_text(encoding="utf-8")
    scope = {"__name__": "example"}
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if file_name := re.match(r"# (\w+\.\w+)\n", code):
            Path(file_name[1]).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(compile(code, page.name, "exec"), scope)
        elif language == "toml":
            tomllib.loads(code)
        elif language == "sh":
            for line in re.findall(r"^linksim (.*)", code.replace("\\\n", ""), re.MULTILINE):
                result = run_cli(*shlex.split(line, comments=True))
                assert result.exit_code == 0, result


@pytest.mark.parametrize("page", PAGES, ids=get_page_id)
def test_page_links_have_targets(page):
    text = page.read_text(encoding="utf-8")
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", text):
        target_path = page.parent / (target or page.name)
        assert target_path.exists(), target
        assert not anchor or anchor in get_anchors(target_path), f"{target}#{anchor}"


@pytest.mark.slow
def test_readme_result_matches_output_of_make_run():
    makefile = (ROOT / "Makefile").read_text(encoding="utf-8")
    arguments = re.search(r"^run:.*\n\t\$\(BIN\)/linksim (.*)", makefile, re.MULTILINE)[1]
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    expected_table = re.search(r"^```text\n(.*?)^```", readme, re.MULTILINE | re.DOTALL)[1]
    assert expected_table in run_cli(*shlex.split(arguments)).stdout


@pytest.mark.slow
def test_command_reference_is_current(tmp_path):
    # A new process has none of the plug-in commands that other tests register.
    output_path = tmp_path / "commands.md"
    subprocess.run([sys.executable, ROOT / "docs/generate_commands.py", output_path], check=True)
    committed_text = (ROOT / "docs/reference/commands.md").read_text(encoding="utf-8")
    assert "## linksim audit" in committed_text
    assert committed_text == output_path.read_text(encoding="utf-8"), (
        "run `python docs/generate_commands.py` to update docs/reference/commands.md"
    )


@pytest.mark.slow
def test_notebook_runs_and_draws_figure(tmp_path):
    notebook = nbformat.read(ROOT / "docs" / "tutorials" / "study.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert (tmp_path / "reserve.pdf").exists()


@pytest.fixture(scope="module")
def api_descriptions(tmp_path_factory):
    """Build the API reference as XML, and return the description of each entry by full name."""
    output_directory = tmp_path_factory.mktemp("api")
    command = [sys.executable, "-m", "sphinx", "--builder", "xml", "--quiet", "--fail-on-warning"]
    directories = ["--conf-dir", ROOT / "docs", ROOT / "docs/reference/api", output_directory]
    subprocess.run([*command, *directories], check=True)
    return {
        entry.find("desc_signature").get("ids"): [
            "".join(paragraph.itertext()) for paragraph in entry.findall("desc_content/paragraph")
        ]
        for path in output_directory.glob("*.xml")
        for entry in ElementTree.parse(path).iter("desc")
    }


@pytest.mark.slow
@pytest.mark.parametrize("module_name", PUBLIC_MODULES)
def test_api_reference_describes_every_export(module_name, api_descriptions):
    module = importlib.import_module(module_name)
    for name in module.__all__:
        value = getattr(module, name)
        # autodoc finds the docstring of a type alias only in the module that defines it.
        prefix = value.__module__ if isinstance(value, TypeAliasType) else module_name
        full_name = f"{prefix}.{name}"
        assert full_name in api_descriptions, f"{full_name} is missing from docs/reference/api"
        paragraphs = [text for text in api_descriptions[full_name] if not text.startswith("Bases:")]
        assert paragraphs, f"{full_name} has no docstring"
        # A named tuple without a docstring gets its own signature as one.
        assert not paragraphs[0].startswith(f"{name}("), f"{full_name} has no docstring"
        if isinstance(value, type):
            assert value.__doc__, f"{full_name} only inherits a docstring"
