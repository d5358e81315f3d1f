"""The interface between the tuner and a search, and the steps that all searches share."""

import functools
import importlib.util
from abc import ABC, abstractmethod

import numpy as np

from linksim.config.sweep import describe_point
from linksim.errors import InputError
from linksim.numerics.streams import RandomStreams
from linksim.optimize import OptimizationProblem, run_local_search, run_sasoc, run_spsa
from linksim.optimize.optuna_search import run_optuna
from linksim.tuning.evaluator import Evaluator
from linksim.utils.arrays import Flags, Floats
from linksim.workload.trace.ties import get_order_row_count

_DEFAULT_SPSA_ITERATIONS = 300
_DEFAULT_OPTUNA_TRIALS = 100
# SPSA and SASOC use run indices, and so demand, on which no final point is evaluated.
_FIRST_GRADIENT_RUN = 10**6


class Search(ABC):
    """Optimises the varied paths by `tune.method`, up to the boundary of the requirements.

    The tuner uses the public members alone. A subclass supplies the abstract ones.

    Parameters
    ----------
    evaluator
        Evaluates the points.
    start
        The initial value of each varied path.
    run_count
        The number of runs on which the final point is evaluated.
    """

    def __init__(self, evaluator: Evaluator, start: Floats, run_count: int) -> None:
        self.evaluator = evaluator
        self.point = start
        """The best point so far."""
        self.slack = np.zeros(0)
        """How far inside each requirement the search's runs show `point` to be."""
        self._runs = range(run_count)
        self._coarse_runs = range(max(2, run_count // 4))
        self._settings = evaluator.settings
        self._low, self._high = np.array(list(evaluator.ranges.values()), float).T
        self._rng = RandomStreams(evaluator.scenario.run.seed).generator("tuning")
        self._notes: list[str] = []

    @property
    @abstractmethod
    def is_controller_setting(self) -> Flags:
        """Which varied paths are settings of the controller. The others size the system."""

    @abstractmethod
    def _select_method(self) -> str:
        """Return the method that "auto" stands for."""

    @abstractmethod
    def _select_start(self, problem: OptimizationProblem, point: Floats) -> Floats:
        """Return the point of `problem` to start from, given the current `point`."""

    def find_optimum(self) -> bool:
        """Move `point` to the best point found, and return whether it meets the requirements."""
        evaluator = self.evaluator
        evaluator.includes_tie_orders = False
        is_met = self._run_method()
        point_plan = evaluator.create_point_plan(self.point)
        order_count = get_order_row_count(point_plan.model.metrics, point_plan.plan.resamples)
        if not (is_met and order_count and evaluator.requirements):
            return is_met
        # Random orders of tied rows multiply the work, so they are searched only after a failure.
        evaluator.includes_tie_orders = True
        problem = self._create_problem()
        if (problem.evaluate([self.point], self._runs)[0, 1:] <= 0).all():
            return True
        self._notes.append(
            "the result depends on the order of the log's rows of equal time, so the requirements"
            " were judged in the file's order and on the mean over random orders"
        )
        return self._refine_point(problem, self.point, [self._runs], None)

    def repair_point(self) -> bool:
        """Continue from `point` with the evaluator's new margins; return whether they are met."""
        return self._refine_point(self._create_problem(), self.point, [self._runs], 0)

    def freeze_paths(self, is_frozen: Flags) -> None:
        """Hold the varied paths that `is_frozen` selects at their values in `point`."""
        self._low = np.where(is_frozen, self.point, self._low)
        self._high = np.where(is_frozen, self.point, self._high)

    def get_confirmation_run_counts(self) -> list[int]:
        """Return the replication counts to try in turn while a requirement is undecided."""
        return [max(4 * len(self._runs), self.evaluator.scenario.run.replications)]

    def get_notes(self) -> list[str]:
        """Return notes on the search and on `point`."""
        return list(self._notes)

    def _create_problem(self, use_means: bool = False) -> OptimizationProblem:
        compute_scores = functools.partial(self.evaluator.compute_scores, use_means=use_means)
        return OptimizationProblem(self._low, self._high, self.evaluator.is_integer, compute_scores)

    def _run_method(self) -> bool:
        """Search by `tune.method`, and return whether the result meets the requirements."""
        method = self._settings.method
        problem = self._create_problem()
        point = problem.project(self.point)
        if method == "optuna":
            point = self._run_optuna(problem, point)
        else:
            point = self._select_start(problem, point)
        resolved_method = self._select_method() if method == "auto" else method
        if resolved_method == "local":
            return self._refine_point(problem, point, [self._coarse_runs, self._runs], None)
        if resolved_method.startswith("sasoc"):
            point = self._run_sasoc(problem, point)
        elif resolved_method.startswith("spsa"):
            point = self._run_spsa(problem, point)
        # With any method, short steps on all the runs find the boundary of a requirement.
        needs_local_steps = self._settings.require or method.startswith(("auto", "sasoc"))
        stages = [self._runs] if needs_local_steps else []
        return self._refine_point(problem, point, stages, problem.width / 16)

    def _run_optuna(self, problem: OptimizationProblem, start: Floats) -> Floats:
        if importlib.util.find_spec("optuna") is None:
            raise InputError("needs Optuna; install linksim's extra `optuna`", key="tune.method")
        trial_count = self._settings.iterations or _DEFAULT_OPTUNA_TRIALS
        seed = int(self._rng.integers(2**32))
        return run_optuna(problem, start, trial_count, self._coarse_runs, seed)

    def _run_spsa(self, problem: OptimizationProblem, start: Floats) -> Floats:
        point = run_spsa(
            problem,
            start,
            self._settings.iterations or _DEFAULT_SPSA_ITERATIONS,
            self._rng,
            one_measurement=self._settings.method == "spsa-hadamard",
            first_run=_FIRST_GRADIENT_RUN,
        )
        return problem.select_best([point, start], self._runs)

    def _run_sasoc(self, problem: OptimizationProblem, start: Floats) -> Floats:
        evaluator = self.evaluator
        method = self._settings.method
        point = run_sasoc(
            self._create_problem(use_means=True),
            start,
            self._rng,
            variant=method.removeprefix("sasoc-"),
            iterations=self._settings.iterations,
            paper=self._settings.paper,
            gain=self._compute_sasoc_gain(start),
            first_run=_FIRST_GRADIENT_RUN,
        )
        [rank] = problem.compute_ranks([point], self._runs)
        objective_value = -rank.loss if evaluator.maximize else rank.loss
        self._notes.append(
            f"before the local search, {method} gave {evaluator.objective} = {objective_value:.6g},"
            f" which {'misses' if rank.violation else 'meets'} the requirements,"
            f" at {describe_point(evaluator.get_overrides(point))}"
        )
        return point

    def _compute_sasoc_gain(self, start: Floats) -> float | None:
        """Return the gain for SASOC from `start`, or None for its default."""
        return None

    def _refine_point(
        self,
        problem: OptimizationProblem,
        start: Floats,
        stages: list[range],
        first_step: Floats | float | None,
    ) -> bool:
        """Set `point` and `slack` by local search; return whether the requirements are met."""
        self.point = run_local_search(problem, start, stages, first_step)
        self.slack = -problem.evaluate([self.point], self._runs)[0, 1:]
        return bool((self.slack >= 0).all())
