"""Writes the command reference from the help text of the `linksim` command.

Usage: python docs/generate_commands.py [OUTPUT_PATH]
"""

import inspect
import re
import sys
from pathlib import Path

import typer

from linksim.cli import add_plugin_commands, app

DEFAULT_OUTPUT_PATH = Path(__file__).parent / "reference" / "commands.md"
INTRODUCTION = """\
# Commands

`make docs` generates this page from the help text that `linksim COMMAND --help` prints. To change
it, edit `linksim/cli/`. `linksim --version` prints the version.

Most commands call a function of the [Python API](api/index.md) with the same name. `report` calls
`linksim.open_results`, `run --dry-run` calls `linksim.forecast`, and `new` and `list` have no
function. [Results](results.md) describes the output and the exit status.
"""


def format_help_text(text: str) -> str:
    """Return `text` with Markdown escaped, and with options and `[table]` names as code."""
    text = re.sub(r"\s*\[(default: .*)\]$", r" (\1)", text)
    text = re.sub(r"\s*\[required\]$", " (required)", text)
    text = re.sub(r"[<*|$]", r"\\\g<0>", text)
    return re.sub(r"--[a-z-]+|\[\w+\]", r"`\g<0>`", text)


def format_table(headers: tuple[str, str], rows: list[tuple[str, str]]) -> str:
    lines = [headers, ("---", "---"), *rows]
    return "".join(f"| {name} | {description} |\n" for name, description in lines)


def format_command(name: str, command) -> str:
    """Return the section for the command `name`: its help text, usage and parameters."""
    context = typer.Context(command)
    usage = " ".join(command.collect_usage_pieces(context)).replace("{", "").replace("}", "")
    blocks = [
        f"## linksim {name}\n",
        f"{format_help_text(inspect.cleandoc(command.help))}\n",
        f"```text\nlinksim {name} {usage}\n```\n",
    ]
    records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
    rows = [(f"`{key.replace('|', r'\|')}`", format_help_text(text)) for key, text in records]
    if rows:
        blocks.append(format_table(("Parameter", "Description"), rows))
    return "\n".join(blocks)


def format_command_reference() -> str:
    """Return the page for the built-in commands and those of installed plug-ins."""
    add_plugin_commands()
    commands = typer.main.get_command(app).commands
    rows = [
        (f"[`{name}`](#linksim-{name})", format_help_text(command.help.partition("\n")[0]))
        for name, command in commands.items()
    ]
    sections = [format_command(name, command) for name, command in commands.items()]
    return "\n".join([INTRODUCTION, format_table(("Command", "Description"), rows), *sections])


if __name__ == "__main__":
    output_path = Path(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_OUTPUT_PATH
    output_path.write_text(format_command_reference(), encoding="utf-8")
