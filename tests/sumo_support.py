"""A small hand-written SUMO network, which needs no SUMO program."""

from pathlib import Path

# A side street joins with no signal. Then one shared lane goes straight or left at a signal.
EDGES = {
    "far": ("F", "M", 150),
    "street": ("S", "M", 75),
    "in": ("M", "J", 150),
    "cross": ("C", "J", 150),
    "out": ("J", "O", 30),
    "left": ("J", "L", 30),
}
LINKS = [
    ("far", "in", None),
    ("street", "in", None),
    ("in", "out", 0),
    ("in", "left", 1),
    ("cross", "left", 2),
]
PROGRAM = [(4, "rry"), (20, "Grr"), (4, "yrr"), (10, "rGr"), (4, "ryr"), (18, "rrG")]


def format_network():
    """Return the XML of the network with `EDGES`, `LINKS` and `PROGRAM`."""
    lines = ['<net version="1.9">']
    for row, (name, (start, end, length)) in enumerate(EDGES.items()):
        lines.append(f'<edge id="{name}" from="{start}" to="{end}">')
        lines.append(
            f'<lane id="{name}_0" index="0" speed="15" length="{length}"'
            f' shape="0,{row} 9,{row}"/></edge>'
        )
    lines.append('<tlLogic id="J" type="static" programID="0" offset="0">')
    lines += [f'<phase duration="{seconds}" state="{state}"/>' for seconds, state in PROGRAM]
    lines.append("</tlLogic>")
    for start, end, index in LINKS:
        signal = "" if index is None else f'tl="J" linkIndex="{index}"'
        lines.append(
            f'<connection from="{start}" to="{end}" fromLane="0" toLane="0"'
            f' dir="s" state="M" {signal}/>'
        )
    return "\n".join([*lines, "</net>"])


def write_scenario(routes, **settings):
    """Write the network and `routes`, and return a scenario with `settings` in `[traffic.sumo]`."""
    Path("a.net.xml").write_text(format_network())
    Path("a.rou.xml").write_text(f"<routes>{routes}</routes>")
    return {"traffic": {"sumo": {"network": "a.net.xml", "routes": "a.rou.xml", **settings}}}
