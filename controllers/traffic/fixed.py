"""Fixed-time control.

Policy: show each phase in turn, for a fixed green. A junction's first green starts at its offset.
With no settings, this is the network's own plan.

Assumptions: none; the controller observes no traffic. A tuned plan assumes that the training demand
is representative.
"""

from typing import Literal, override

import attrs
import numpy as np
from attrs.validators import ge, le

import linksim
from linksim import Floats
from linksim.controllers.traffic._plan import (
    ROUNDING_TOLERANCE,
    FixedTimeController,
    get_valid_phases,
)
from linksim.traffic import RoadNetwork, SignalPlan, override_greens

_MAX_GREEN = 1_000_000
_DEFAULT_MAX_CYCLE = 120.0
_DEFAULT_SUMO_RUN_COUNT = 50


@linksim.compiled
@attrs.define
class Fixed(FixedTimeController):
    """Each phase in turn, for fixed seconds of green; by default, the network's own plan.

    Parameters
    ----------
    greens
        The seconds of green at every junction: a list, or a table by phase from 0, which
        `linksim tune` can vary. "tuned" optimises the cycles, splits and offsets of all junctions.
    junction_greens
        By junction name, a list or a table that overrides `greens`.
    max_cycle
        The longest cycle of a tuned plan, in seconds.
    sumo_runs
        On an imported network, the number of SUMO runs that finish and validate a tuned plan.
    """

    greens: list[float] | dict[str, float] | Literal["tuned"] | None = None
    junction_greens: dict[str, list[float] | dict[str, float]] = attrs.field(factory=dict)
    max_cycle: float = attrs.field(default=_DEFAULT_MAX_CYCLE, validator=[ge(10), le(3600)])
    sumo_runs: int = attrs.field(default=_DEFAULT_SUMO_RUN_COUNT, validator=[ge(0), le(100_000)])
    remark: str = attrs.field(init=False, repr=False, default="")

    policy_keys = frozendict(
        greens="greens",
        junction_greens="junction_greens",
        max_cycle="max_cycle",
        sumo_runs="sumo_runs",
        remark="remark",
    )
    policy_defaults = frozendict(
        greens=None,
        junction_greens={},
        max_cycle=_DEFAULT_MAX_CYCLE,
        sumo_runs=_DEFAULT_SUMO_RUN_COUNT,
        remark="",
    )

    @property
    @override
    def trains(self) -> bool:
        return isinstance(self.greens, str)

    @override
    def prepare(self, model: RoadNetwork, trainer: linksim.Trainer) -> None:
        greens = self._resolve_greens(model)
        _check_greens(model, greens, "junction_greens" if self.junction_greens else "greens")
        plan = SignalPlan(greens * get_valid_phases(model), model.plan_offsets)
        if self.trains:
            plan = self._tune_plan(model, trainer)
        self.set_plan(model, *plan)

    def _resolve_greens(self, model: RoadNetwork) -> Floats:
        """Return the greens of `model` by junction and phase, overridden by the settings."""
        greens = model.plan_greens.copy()
        if self.greens and not isinstance(self.greens, str):
            greens[:] = [override_greens(row, self.greens, "greens") for row in greens]
        for name, setting in self.junction_greens.items():
            junction = model.get_junction_index(name, "junction_greens")
            row = greens[junction, : model.phases[junction]]
            row[:] = override_greens(row, setting, f"junction_greens.{name}")
        return greens

    def _tune_plan(self, model: RoadNetwork, trainer: linksim.Trainer) -> SignalPlan:
        """Return the plan that the tuner of `model` finds with `trainer`, and keep its remark."""
        if self.offsets or self.junction_greens:
            key = "offsets" if self.offsets else "junction_greens"
            raise linksim.InputError('cannot be set with greens = "tuned"; remove it', key=key)

        def create_controller(plan: SignalPlan) -> Fixed:
            controller = Fixed()
            controller.set_plan(model, *plan)
            return controller

        assert model.plan_tuner is not None
        plan, self.remark = model.plan_tuner.tune_plan(
            create_controller, trainer, self.max_cycle, self.sumo_runs
        )
        return plan


def _check_greens(model: RoadNetwork, greens: Floats, key: str) -> None:
    """Raise `InputError` for the setting `key` if one of `greens` is invalid in `model`."""
    if greens.max() > _MAX_GREEN:
        message = f"must be at most {_MAX_GREEN:,} s, got {greens.max():g}"
        raise linksim.InputError(message, key=key)
    min_greens = np.minimum(model.min_green_slots[:, None] * model.slot, model.min_greens)
    is_short = get_valid_phases(model) & (greens < min_greens - ROUNDING_TOLERANCE)
    if model.signal_programs:
        # The greens of the network's own program are always valid.
        is_short &= greens < model.plan_greens
    if is_short.any():
        junction = int(is_short.any(axis=1).argmax())
        raise linksim.InputError(
            f"must be at least min_green, {min_greens[is_short][0]:g} s,"
            f" at {model.junction_names[junction]}, got {greens[is_short][0]:g}",
            key=key,
        )
