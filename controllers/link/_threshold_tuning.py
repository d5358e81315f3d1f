"""Searches for the limits of `threshold`, for `limits = "tuned"`.

On a large link, the best reserve against a class falls linearly with the logarithm of its reward
density: its reward per unit of capacity and time. So the search first fits the two parameters of
that line, and then refines each limit.
"""

import functools
from collections.abc import Callable

import numpy as np

import linksim
from linksim import Floats
from linksim.link import Controller, Link
from linksim.optimize import OptimizationProblem, run_local_search

# A run lasts this many of the longest mean holding time, within limits on its requests.
_HOLDING_TIMES_PER_RUN = 100
_MIN_REQUESTS_PER_RUN = 250_000
_MAX_REQUESTS_PER_RUN = 2_000_000
_REFINEMENT_RUNS = range(20, 32)
_VALIDATION_LENGTH_IN_RUNS = 30

_MAX_REFINED_LIMITS = 16
_MAX_STEPS_PER_SMALLEST_SIZE = 8
_GRID_POINTS_PER_AXIS = 7
_EXACT_SCAN_RADIUS = 8
_MIN_RELATIVE_DENSITY = 1e-6
# A smaller relative gain in the discounted reward does not justify a lower reward rate.
_MIN_DISCOUNTED_GAIN = 0.001


class ThresholdTuner:
    """Finds the limits for `link` with `trainer`; `create_controller` takes an array of limits.

    The search is over reserves: for each tuned class, the capacity that must stay free after a
    request, as an integer number of steps.
    """

    def __init__(
        self,
        link: Link,
        trainer: linksim.Trainer,
        create_controller: Callable[[Floats], Controller],
    ) -> None:
        self._link = link
        self._trainer = trainer
        self._create_controller = create_controller
        can_fit = (link.sizes <= link.capacity) | link.sizes_vary
        self._is_tuned = (link.arrival_rates > 0) & (link.size_units > 0) & can_fit
        size_units = link.size_units[self._is_tuned].astype(np.int64)
        if link.sizes_vary:
            # A small request may fit when one of the mean size does not.
            self._max_used_units = np.full(len(size_units), link.capacity_units)
            common_divisor = 1
        else:
            self._max_used_units = link.capacity_units - size_units
            common_divisor = int(np.gcd.reduce(size_units))
        smallest_size = int(size_units.min(initial=2**62))
        self._step_units = max(common_divisor, smallest_size // _MAX_STEPS_PER_SMALLEST_SIZE, 1)
        # These reserves refuse every request.
        self._max_reserves = self._max_used_units // self._step_units + 1

        longest_holding = link.mean_holding[self._is_tuned].max(initial=0)
        request_count = _HOLDING_TIMES_PER_RUN * (link.arrival_rates.sum() * longest_holding)
        self._request_count = int(
            np.clip(request_count, _MIN_REQUESTS_PER_RUN, _MAX_REQUESTS_PER_RUN)
        )

    def find_limits(self) -> Floats:
        """Return each class's limit, which is infinite if the class has none."""
        no_reserves = np.zeros(len(self._max_reserves))
        if not len(no_reserves):
            reserves = no_reserves
        elif self._trainer.exact_score(self._create_candidate(no_reserves)) is None:
            reserves = self._search_by_simulation()
        else:
            reserves = self._search_exactly()
        return self._convert_to_limits(reserves)

    def _search_exactly(self) -> Floats:
        """Return the best reserves found with the exact solver."""
        reserves = self._fit_reserve_line(self._compute_exact_losses, self._link.discount_rate)
        self._trainer.advance(0.3)
        problem = self._create_problem(self._compute_exact_losses)
        # Odd and even limits can differ, so each limit also tries every value within a radius.
        offsets = range(-_EXACT_SCAN_RADIUS, _EXACT_SCAN_RADIUS + 1)
        moves = np.vstack([offset * np.eye(len(reserves)) for offset in offsets])
        while True:
            local_optimum = run_local_search(problem, reserves, [range(1)])
            candidates = [local_optimum, *problem.project(local_optimum + moves)]
            reserves = problem.select_best(candidates, range(1))
            if (reserves == local_optimum).all():
                return reserves

    def _search_by_simulation(self) -> Floats:
        """Return the best reserves found on training runs."""
        # The reward rate is far less noisy than the discounted reward, so it is optimised first.
        simulate_losses = functools.partial(self._simulate_losses, metric="reward_rate")
        reserves = self._fit_reserve_line(simulate_losses, discount_rate=0.0)
        self._trainer.advance(0.3)
        if len(reserves) <= _MAX_REFINED_LIMITS:
            problem = self._create_problem(simulate_losses)
            refined = run_local_search(problem, reserves, [_REFINEMENT_RUNS], reserves.max() / 8)
            candidates = [(reserves + refined) / 2, reserves, refined]
            reserves = self._select_reserves(candidates, "reward_rate")
        self._trainer.advance(0.8)

        no_reserves = np.zeros(len(reserves))
        discount_rate = self._link.discount_rate
        if not discount_rate:
            return self._select_reserves([reserves, no_reserves])
        discounted = self._fit_reserve_line(self._simulate_losses, discount_rate, run_count=1)
        candidates = [reserves, discounted, no_reserves]
        return self._select_reserves(candidates, margin=_MIN_DISCOUNTED_GAIN)

    def _fit_reserve_line(
        self,
        compute_losses: Callable[[Floats, range], Floats],
        discount_rate: float,
        run_count: int = 4,
    ) -> Floats:
        """Return the best reserves of the form `slope * log(price / reward density)`.

        The search is over the logarithms of the slope and of the price.
        """
        link = self._link
        sizes = np.where(self._is_tuned, link.sizes, 1)
        densities = link.admission_gains * (link.holding_rates + discount_rate) / sizes
        densities = densities[self._is_tuned]
        log_densities = np.log(np.maximum(densities, _MIN_RELATIVE_DENSITY * densities.max() or 1))

        def compute_reserves(parameters: Floats) -> Floats:
            log_slope, log_price = parameters
            reserves = np.rint(np.exp(log_slope) * np.maximum(log_price - log_densities, 0))
            return np.asarray(np.minimum(reserves, self._max_reserves))

        # Many parameters give the same reserves, which this problem evaluates only once.
        reserve_problem = self._create_problem(compute_losses)

        def compute_line_losses(points: Floats, runs: range) -> Floats:
            return reserve_problem.evaluate([compute_reserves(point) for point in points], runs)

        low = np.array([-1, log_densities.min()])
        high = np.array([np.log(4 * self._max_reserves.max()), log_densities.max()])
        problem = OptimizationProblem(low, high, np.zeros(2, bool), compute_line_losses)
        axes = np.linspace(low, high, _GRID_POINTS_PER_AXIS).T
        grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
        start = problem.select_best(problem.project(grid), range(run_count))
        stages = [range(run_count), range(4 * run_count)]
        return compute_reserves(run_local_search(problem, start, stages, problem.width / 8))

    def _create_problem(
        self, compute_losses: Callable[[Floats, range], Floats]
    ) -> OptimizationProblem:
        count = len(self._max_reserves)
        is_integer = np.ones(count, bool)
        return OptimizationProblem(np.zeros(count), self._max_reserves, is_integer, compute_losses)

    def _compute_exact_losses(self, points: Floats, runs: range) -> Floats:
        scores = [self._trainer.exact_score(self._create_candidate(point)) for point in points]
        # Rounding keeps the solver's error from counting as a gain.
        return -np.array([[float(f"{score:.9g}")] for score in scores])

    def _simulate_losses(self, points: Floats, runs: range, metric: str | None = None) -> Floats:
        controllers = [self._create_candidate(point) for point in points]
        scores = self._trainer.scores(controllers, self._request_count, runs, metric)
        return np.asarray(-scores.mean(axis=0, keepdims=True).T)

    def _select_reserves(
        self, candidates: list[Floats], metric: str | None = None, margin: float = 0.0
    ) -> Floats:
        """Return the one of `candidates`, rounded, that `Trainer.choose` selects."""
        controllers = [self._create_candidate(np.rint(reserves)) for reserves in candidates]
        request_count = _VALIDATION_LENGTH_IN_RUNS * self._request_count
        selected = self._trainer.choose(controllers, request_count, metric, margin)
        index = [controller is selected for controller in controllers].index(True)
        return np.rint(candidates[index])

    def _create_candidate(self, reserves: Floats) -> Controller:
        return self._create_controller(self._convert_to_limits(reserves))

    def _convert_to_limits(self, reserves: Floats) -> Floats:
        limit_units = self._max_used_units - reserves * self._step_units
        finite_limits = np.where(limit_units < 0, -1, limit_units / self._link.scale)
        limits = np.full(len(self._is_tuned), np.inf)
        limits[self._is_tuned] = np.where(reserves > 0, finite_limits, np.inf)
        return limits
