"""The Sphinx configuration. `make docs` builds the site into build/docs."""

import importlib.metadata
import re
import sys

import attrs
from sphinx.pycode import ModuleAnalyzer

project = "linksim"
release = importlib.metadata.version("linksim")

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinxcontrib.katex"]
exclude_patterns = ["**/.ipynb_checkpoints"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
# The notebook is committed with its outputs, and tests/test_docs.py executes it.
nb_execution_mode = "off"

# Docstrings put parameters, keys and expressions in single backticks.
default_role = "literal"
add_module_names = False
autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_preserve_defaults = True
napoleon_google_docstring = False
# The default style of this section misreads an entry with several names, such as "used, free".
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_rtype = False
python_maximum_signature_line_length = 88
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"

# MathML output needs neither KaTeX's fonts nor its style sheet, so the site works offline.
katex_options = 'output: "mathml"'
katex_css_path = "site.css"

html_theme = "furo"
html_title = f"linksim {release}"
html_static_path = ["_static"]
html_show_copyright = False


# Users receive instances of these classes, and never call their constructors.
RETURNED_CLASSES = {
    "Link",
    "Market",
    "RequestSystem",
    "RoadNetwork",
    "SensorNetwork",
    "StaffingSystem",
    "Fit",
    "Results",
    "RuntimeEstimate",
    "Scenario",
    "States",
    "TuningResults",
}


def redirect_changelog_links(app, docname, source):
    """Point links to the repository's CHANGELOG.md at the page that includes it."""
    source[0] = re.sub(r"\]\((?:\.\./)+CHANGELOG\.md", "](/changelog.md", source[0])


def copy_constant_docstring(app, object_type, name, value, options, lines):
    """Give a re-exported constant the docstring that follows its definition."""
    if object_type != "data":
        return
    attribute = name.rpartition(".")[2]
    lines.clear()
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith("linksim.") and vars(module).get(attribute) is value:
            docstrings = ModuleAnalyzer.for_module(module_name).find_attr_docs()
            lines.extend(docstrings.get(("", attribute), []))


def format_class_signature(app, object_type, name, value, options, signature, return_annotation):
    """Hide the signature of a returned class, and replace attrs' placeholders for defaults."""
    if object_type != "class" or not signature:
        return None
    if value.__name__ in RETURNED_CLASSES:
        return "", None
    signature = re.sub(
        r"__attrs_attr_dict\['(\w+)'\]\.default",
        lambda match: repr(attrs.fields_dict(value)[match[1]].default),
        signature,
    )
    return re.sub(r"NOTHING|<function .*? at 0x\w+>", "...", signature), None


def skip_tuple_field(app, object_type, name, value, is_skipped, options):
    """Skip a named tuple's fields, which the Attributes section of its class describes."""
    return True if (value.__doc__ or "").startswith("Alias for field number") else None


def setup(app):
    app.connect("source-read", redirect_changelog_links)
    app.connect("autodoc-process-docstring", copy_constant_docstring, priority=400)
    app.connect("autodoc-process-signature", format_class_signature)
    app.connect("autodoc-skip-member", skip_tuple_field)
