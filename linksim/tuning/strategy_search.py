"""The search that a model's `SearchStrategy` defines, for a scenario without `tune.vary`."""

import functools
from typing import override

import numpy as np

from linksim.api.search import SearchStrategy
from linksim.optimize import OptimizationProblem
from linksim.optimize.calibrated_search import CalibratedSearch
from linksim.optimize.linear_cost import MAX_RUNS_WITHOUT_BUDGET, LinearCostSearch
from linksim.optimize.surrogate import CoverageSurrogate
from linksim.tuning.evaluator import Evaluator
from linksim.tuning.search import Search
from linksim.utils.arrays import Flags, Floats

_RUN_COUNT = 25
# The limits on the work for one point whose feasibility is undecided.
_MAX_RUNS_PER_POINT = 1600
_MAX_STEPS_PER_POINT = 40_000_000
# After a search on a surrogate, more runs to confirm allow smaller margins, and so a lower cost.
_CONFIRMATION_STEPS = 80_000_000
_CONFIRMATION_RUN_LIMITS = (100, 400)
_ERROR_MARGIN = 1.1
# A larger confirmation takes long to repeat, so the search leaves a wider margin for it.
_MAX_CHEAP_CONFIRMATION_STEPS = 30_000_000
_WIDE_ERROR_MARGIN = 1.5
_MIN_RATE_LIMIT = 1e-6


class StrategySearch(Search):
    """Sizes the system from the start that `strategy` gives, with the scores of `evaluator`."""

    def __init__(self, evaluator: Evaluator, strategy: SearchStrategy) -> None:
        super().__init__(evaluator, np.array(list(strategy.start.values()), float), _RUN_COUNT)
        self._strategy = strategy
        # The prices describe the model's objective, and no other.
        is_objective_replaced = self._settings.minimize or self._settings.maximize
        self._prices = None if is_objective_replaced else strategy.prices
        self._surrogate = None
        if (
            strategy.create_surrogate
            and self._prices is not None
            and self._settings.method == "auto"
        ):
            self._surrogate = strategy.create_surrogate()
        self._calibrated_search: CalibratedSearch | None = None

    @property
    @override
    def is_controller_setting(self) -> Flags:
        return np.zeros(len(self.point), bool)

    @override
    def get_confirmation_run_counts(self) -> list[int]:
        run_counts = super().get_confirmation_run_counts()
        factor = 4
        if self._surrogate is not None and not self._strategy.needs_local_search:
            affordable_runs = np.clip(
                _CONFIRMATION_STEPS / self._steps_per_run, *_CONFIRMATION_RUN_LIMITS
            )
            run_counts = [max(run_counts[0], int(affordable_runs))]
            factor = 2
        while factor * run_counts[-1] <= _MAX_RUNS_PER_POINT:
            run_counts.append(factor * run_counts[-1])
        return run_counts

    @override
    def _select_method(self) -> str:
        return "local"

    @override
    def _select_start(self, problem: OptimizationProblem, point: Floats) -> Floats:
        return point

    @override
    def _compute_sasoc_gain(self, start: Floats) -> float | None:
        return None if self._prices is None else float(self._prices @ start)

    @override
    def _refine_point(
        self,
        problem: OptimizationProblem,
        start: Floats,
        stages: list[range],
        first_step: Floats | float | None,
    ) -> bool:
        if self._prices is None:
            return super()._refine_point(problem, start, stages, first_step)
        if self._surrogate is not None:
            is_met = self._search_surrogate(self._surrogate, start)
            if not self._strategy.needs_local_search:
                other_excesses = -self.slack[self._surrogate.requirement_count :]
                if not is_met or (other_excesses <= 0).all():
                    return is_met
            # Local search also handles the requirements that the surrogate does not predict.
            start = problem.project(self.point)
            self._surrogate = None
        affordable_runs = _MAX_STEPS_PER_POINT / self._steps_per_run
        search = LinearCostSearch(
            problem,
            mean_problem=self._create_problem(use_means=True),
            runs=self._runs,
            max_runs=int(np.clip(affordable_runs, MAX_RUNS_WITHOUT_BUDGET, _MAX_RUNS_PER_POINT)),
            prices=self._prices,
            is_feasible=self._strategy.is_feasible,
            rng=self._rng,
        )
        self.point = search.minimize_cost(start)
        self.slack = -search.compute_worst_excesses(self.point)
        return bool((self.slack >= 0).all())

    @functools.cached_property
    def _steps_per_run(self) -> float:
        point_plan = self.evaluator.create_point_plan(self.point)
        return point_plan.model.workload.count_steps(point_plan.plan)

    def _search_surrogate(self, surrogate: CoverageSurrogate, start: Floats) -> bool:
        """Set `point` and `slack` by a search on `surrogate` from `start`, or continue that search.

        Return whether the requirements that it predicts seem to be met.
        """
        evaluator = self.evaluator
        count = surrogate.requirement_count
        requirements = evaluator.requirements[:count]
        scales = np.array([abs(item.limit) or 1 for item in requirements])
        max_rates = np.array(
            [item.limit if item.is_upper_limit else 1 - item.limit for item in requirements]
        )

        def measure_rates(point: Floats, runs: range) -> tuple[Floats, Floats]:
            means = evaluator.compute_scores(point[None], runs, use_means=True)[0, 1:]
            upper_ends = evaluator.compute_scores(point[None], runs)[0, 1:]
            self.slack = -np.nan_to_num(upper_ends, nan=np.inf)
            rates = max_rates + (means - evaluator.margins)[:count] * scales
            # A window with no ticket in these runs has no rate.
            return np.nan_to_num(rates), np.nan_to_num((upper_ends - means)[:count] * scales)

        limits = (max_rates - evaluator.margins[:count] * scales).clip(_MIN_RATE_LIMIT)
        if self._calibrated_search is None:
            run_count = self.get_confirmation_run_counts()[0]
            is_cheap = run_count * self._steps_per_run <= _MAX_CHEAP_CONFIRMATION_STEPS
            margin = _ERROR_MARGIN if is_cheap else _WIDE_ERROR_MARGIN
            self._calibrated_search = CalibratedSearch(surrogate, measure_rates, run_count, margin)
            self.point = self._calibrated_search.minimize_cost(start, limits)
        else:
            self.point = self._calibrated_search.repair_point(start, limits)
        self.slack[:count] = self._calibrated_search.slack / scales
        return bool((self.slack[:count] >= 0).all())
