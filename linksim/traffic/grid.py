"""Expands `[traffic.grid]` to tables of junctions and lanes.

Junction `r1c1` is the north-western one, and its lane `r1c1-west` comes from the west.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from linksim.config.schema import convert_table, structure
from linksim.errors import add_error_context
from linksim.traffic.config import GridSettings


class _Approach(NamedTuple):
    """The lanes that come from one side: their road, their direction, and the sides of turns."""

    road: str
    row_step: int
    column_step: int
    side_after_left: str
    side_after_right: str


_APPROACHES = frozendict(
    west=_Approach("main", 0, 1, "south", "north"),
    east=_Approach("main", 0, -1, "north", "south"),
    north=_Approach("side", 1, 0, "west", "east"),
    south=_Approach("side", -1, 0, "east", "west"),
)
_PHASE_SIDES = (("west", "east"), ("north", "south"))


def expand_grid(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `[traffic]` `table` with the junctions and lanes of its grid, if it has one.

    A junction or lane that `table` lists overrides the keys of the generated one with its name.
    """
    if "grid" not in table or "sumo" in table:
        return dict(table)
    with add_error_context("grid"):
        grid = structure(table["grid"], GridSettings)
    names = {
        (row, column): f"r{row + 1}c{column + 1}"
        for row in range(grid.rows)
        for column in range(grid.columns)
    }
    junctions = {}
    lanes = {}
    for (row, column), name in names.items():
        phases = [[f"{name}-{side}" for side in sides] for sides in _PHASE_SIDES]
        junctions[name] = {"phases": phases, "position": [column, -row]}
        for side in _APPROACHES:
            lanes[f"{name}-{side}"] = _create_lane_table(grid, names, row, column, side)

    generated: dict[str, dict[str, Any]] = {"junctions": junctions, "lanes": lanes}
    for key, tables in generated.items():
        with add_error_context(key):
            for name, overrides in convert_table(table.get(key, {})).items():
                with add_error_context(name):
                    tables[name] = tables.get(name, {}) | convert_table(overrides)
    return {**table, **generated}


def _create_lane_table(
    grid: GridSettings, names: Mapping[tuple[int, int], str], row: int, column: int, side: str
) -> dict[str, Any]:
    """Return the lane from `side` at `row` and `column` of `grid`; `names` are its junctions'."""
    approach = _APPROACHES[side]
    fractions = {
        side: max(1 - grid.left - grid.right, 0),
        approach.side_after_left: grid.left,
        approach.side_after_right: grid.right,
    }
    turns = {}
    for next_side, fraction in fractions.items():
        direction = _APPROACHES[next_side]
        next_position = (row + direction.row_step, column + direction.column_step)
        if next_position in names:
            turns[f"{names[next_position]}-{next_side}"] = fraction

    is_entry = (row - approach.row_step, column - approach.column_step) not in names
    entry_flow = grid.main_flow if approach.road == "main" else grid.side_flow
    return {
        "flow": entry_flow if is_entry else 0.0,
        "turns": turns,
        "road": approach.road,
        "weight": grid.main_weight if approach.road == "main" else grid.side_weight,
    }
