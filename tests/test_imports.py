"""No module of the package imports itself, directly or not, lazily or not."""

import ast
import graphlib
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES_BY_DIRECTORY = {
    "linksim": "linksim",
    "controllers": "linksim.controllers",
    "scenarios": "linksim.scenarios",
}


def find_modules():
    """Return the path of each module of the package, by name."""
    paths = {}
    for directory, package in PACKAGES_BY_DIRECTORY.items():
        for path in (ROOT / directory).rglob("*.py"):
            parts = path.relative_to(ROOT / directory).with_suffix("").parts
            paths[".".join((package, *parts)).removesuffix(".__init__")] = path
    return paths


def find_imports(path, module_names):
    """Return those of `module_names` that the file at `path` imports anywhere."""
    imports = set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            imports.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                imports.add(submodule if submodule in module_names else node.module)
    return imports & module_names


def test_modules_have_no_import_cycle():
    paths = find_modules()
    graph = {name: find_imports(path, paths.keys()) for name, path in paths.items()}
    assert "linksim.errors" in graph["linksim.api.run"]
    # A cycle raises CycleError, which lists its modules.
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(paths)
