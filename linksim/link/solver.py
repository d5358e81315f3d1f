"""Connects the functions of `linksim.link.exact` to the framework: solutions, bounds and notes."""

from collections.abc import Sequence
from typing import override

import attrs
import numpy as np

from linksim.api.handle import ControllerHandle
from linksim.api.metrics import Bound, Metric, Solution
from linksim.api.run import RunCallbacks, RunSettings
from linksim.api.solver import Solver
from linksim.link.controller import Controller
from linksim.link.system import Link
from linksim.workload.requests.base import RequestWorkload
from linksim.workload.requests.synthetic import SyntheticWorkload
lazy from linksim.link.exact.bounds import compute_synthetic_bounds
lazy from linksim.link.exact.hindsight_bound import compute_trace_bounds
lazy from linksim.link.exact.solution import compute_objective, solve_controller
lazy from linksim.link.exact.solvability import check_solvable, is_cheap_to_solve
lazy from linksim.workload.requests.replay import TraceWorkload


@attrs.frozen(eq=False)
class LinkSolver(Solver[Controller]):
    """Computes the `metrics` of stationary controllers on `link` under `workload`."""

    link: Link
    workload: RequestWorkload
    metrics: Sequence[Metric]

    @override
    def solve(
        self, handle: ControllerHandle[Controller], plan: RunSettings, callbacks: RunCallbacks
    ) -> Solution:
        solution = solve_controller(self.link, self.workload, handle, plan, callbacks)
        for values in (solution.value, solution.low, solution.high):
            for metric in self.metrics:
                values.setdefault(metric.name, np.full(len(metric.groups), np.nan))
        return solution

    @override
    def check_solvable(self, controller: Controller) -> None:
        check_solvable(self.link, controller)

    @override
    def is_fast(self, controller: Controller) -> bool:
        return is_cheap_to_solve(self.link, controller)

    @override
    def compute_objective(
        self, handle: ControllerHandle[Controller], plan: RunSettings, metric: Metric
    ) -> float:
        return compute_objective(self.link, handle, plan)


def compute_link_bounds(
    link: Link, workload: RequestWorkload, plan: RunSettings
) -> tuple[Bound, ...]:
    """Return the bounds that hold for any controller on `link` in runs of `workload` by `plan`."""
    if not isinstance(workload, SyntheticWorkload):
        assert isinstance(workload, TraceWorkload)
        return compute_trace_bounds(link, workload.get_rows, *workload.get_measured_range(plan))
    bounds = compute_synthetic_bounds(link)
    if workload.measures_long_run(plan):
        return bounds
    # A link that is still filling, or a busy part of its cycle, can beat the long-run rate.
    return tuple(bound for bound in bounds if bound.metric != "reward_rate")
