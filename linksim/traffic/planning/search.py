"""The search for a fixed plan: in the queue model, and then optionally in SUMO."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np
from scipy import stats

from linksim.traffic.planning.coordination import (
    OFFSET_SAMPLE_COUNT,
    CycleModel,
    coordinate_junctions,
    fit_cycle_model,
)
from linksim.traffic.planning.evaluators import PlanEvaluator
from linksim.traffic.planning.refinement import RefinementSettings, refine_plan
from linksim.traffic.planning.space import PlanSpace
from linksim.traffic.signal_plan import SignalPlan, TunedPlan
from linksim.utils.arrays import Flags, Floats

_SPLIT_REFINEMENT = RefinementSettings(6, 12, green_deviation=0.06, offset_deviation=0.0)
_JOINT_REFINEMENT = RefinementSettings(10, 16, green_deviation=0.03, offset_deviation=0.06)
_FINAL_REFINEMENT = RefinementSettings(20, 24, green_deviation=0.03, offset_deviation=0.04)
_SUMO_REFINEMENT = RefinementSettings(0, 8, green_deviation=0.035, offset_deviation=0.03)
_COMPARISON_RUN_COUNT = 5
_VALIDATION_RUN_COUNT = 20
# Once a cycle has this multiple of the least delay so far, shorter ones lack the capacity.
_MAX_DELAY_RATIO = 1.6
# The cycles that SUMO tests, in steps from the queue model's best. That model has no acceleration
# or right of way, so it prefers cycles that are too short.
_SUMO_CYCLE_STEPS = (0, 1, 2, -1, 3, 4, -2)
# These two are fractions of the SUMO runs.
_SUMO_CYCLE_FRACTION = 0.1
_SUMO_VALIDATION_FRACTION = 0.06
_MIN_SUMO_CYCLE_COUNT = 3
_MIN_SUMO_VALIDATION_SEED_COUNT = 3
# With fewer runs, a lower weight on the neighbours' delay trades a little bias for less noise.
_SUMO_NEIGHBOUR_WEIGHT = 0.5
# The level of the one-sided paired t-test that a plan must pass to replace the network's own.
_CONFIDENCE = 0.9


class _CycleResult(NamedTuple):
    """The best `plan` with the cycle of `model`, and its `delays` by region in the queue model."""

    model: CycleModel
    plan: SignalPlan
    delays: Floats


def estimate_queue_run_count(space: PlanSpace) -> int:
    """Return about how many runs of the queue model a search in `space` takes."""
    cycle_run_count = (
        _SPLIT_REFINEMENT.run_count + OFFSET_SAMPLE_COUNT + _JOINT_REFINEMENT.run_count
    )
    return len(space.list_common_cycles()) * cycle_run_count + _FINAL_REFINEMENT.run_count


@attrs.frozen(eq=False)
class PlanSearch:
    """A search in `space` for a plan that beats `network_plan`, with samples from `rng`.

    `queue_evaluator` runs the queue model, and `are_neighbours` is as in `Regions`.
    """

    network_plan: SignalPlan
    space: PlanSpace
    are_neighbours: Flags
    queue_evaluator: PlanEvaluator
    rng: np.random.Generator

    def search_queue_model(self) -> TunedPlan:
        """Return the best plan in the queue model."""
        results = self._scan_cycles()
        best_index = _find_best_index(results)
        plans = [results[best_index].plan, self._mix_cycles(results, best_index)]
        delays = _evaluate_repeatedly(self.queue_evaluator, plans, _COMPARISON_RUN_COUNT)
        plans.append(self._refine_plan(plans[delays.mean(axis=0).argmin()], _FINAL_REFINEMENT))
        return self._validate_plans(
            self.queue_evaluator, plans, _VALIDATION_RUN_COUNT, "the queue model"
        )

    def search_sumo(self, evaluator: PlanEvaluator, run_count: int) -> TunedPlan:
        """Return the best plan in SUMO, after at most `run_count` runs of `evaluator`."""
        results = self._scan_cycles()
        best_index = _find_best_index(results)
        cycle_count = max(_MIN_SUMO_CYCLE_COUNT, round(_SUMO_CYCLE_FRACTION * run_count))
        indices = [best_index - step for step in _SUMO_CYCLE_STEPS]
        results = [results[index] for index in indices if 0 <= index < len(results)][:cycle_count]
        plans = [result.plan for result in results]
        streams = evaluator.draw_demand()
        delays = evaluator.evaluate(plans, streams)

        # The cycles are mixed by a model that is corrected by its error at each junction.
        corrected_results = []
        for result, sumo_delays in zip(results, delays, strict=True):
            mean_delays = result.model.mean_delays + (sumo_delays - result.delays)[:-1]
            model = result.model._replace(mean_delays=mean_delays)
            corrected_results.append(_CycleResult(model, result.plan, sumo_delays))
        mixed_plan = self._mix_cycles(corrected_results, _find_best_index(corrected_results))
        plans += [mixed_plan, self.network_plan]
        delays = np.vstack((delays, evaluator.evaluate(plans[-2:], streams)))
        total_delays = delays.sum(axis=1)
        best_plan = plans[total_delays[:-1].argmin()]
        is_network_plan_valid = self.space.satisfies_min_green(self.network_plan)
        start = plans[total_delays.argmin()] if is_network_plan_valid else best_plan

        seed_count = round(_SUMO_VALIDATION_FRACTION * run_count)
        seed_count = max(_MIN_SUMO_VALIDATION_SEED_COUNT, seed_count)
        candidates = [] if start is self.network_plan else [start]
        # The validation runs the candidates, the refined plan and the network's plan.
        remaining_run_count = run_count - evaluator.run_count - seed_count * (len(candidates) + 2)
        iteration_count = remaining_run_count // _SUMO_REFINEMENT.population_size
        if iteration_count > 0:
            settings = _SUMO_REFINEMENT._replace(iteration_count=iteration_count)
            weights = self._create_region_weights(_SUMO_NEIGHBOUR_WEIGHT)
            candidates.append(
                refine_plan(evaluator, self.space, weights, start, settings, self.rng)
            )
        candidates = candidates or [best_plan]
        seed_count = (run_count - evaluator.run_count) // (len(candidates) + 1)
        return self._validate_plans(evaluator, candidates, seed_count, "SUMO")

    def _scan_cycles(self) -> list[_CycleResult]:
        """Return the best plan for each common cycle, from the longest."""
        evaluator = self.queue_evaluator
        comparison_streams = [evaluator.draw_demand() for _ in range(_COMPARISON_RUN_COUNT)]
        results: list[_CycleResult] = []
        plan = self.network_plan
        for cycle in self.space.list_common_cycles():
            # Each cycle starts from the splits of the previous one.
            plan = self._refine_plan(self.space.create_plan(*plan, cycle), _SPLIT_REFINEMENT)
            model = fit_cycle_model(
                evaluator, self.space, self.are_neighbours, plan.greens, cycle, self.rng
            )
            plan = coordinate_junctions([model], self.space, self.rng)
            plan = self._refine_plan(plan, _JOINT_REFINEMENT)
            delays = [evaluator.evaluate([plan], streams)[0] for streams in comparison_streams]
            results.append(_CycleResult(model, plan, np.mean(delays, axis=0)))
            least_delay = results[_find_best_index(results)].delays.sum()
            if results[-1].delays.sum() > _MAX_DELAY_RATIO * least_delay:
                break
        return results

    def _mix_cycles(self, results: Sequence[_CycleResult], start_index: int) -> SignalPlan:
        """Return a plan in which junctions may leave the cycle at `start_index` of `results`."""
        models = [result.model._replace(greens=result.plan.greens) for result in results]
        plan = coordinate_junctions(models, self.space, self.rng, start_index)
        return self._refine_plan(plan, _JOINT_REFINEMENT)

    def _refine_plan(self, plan: SignalPlan, settings: RefinementSettings) -> SignalPlan:
        """Return `plan`, refined in the queue model with `settings`."""
        weights = self._create_region_weights(neighbour_weight=1.0)
        return refine_plan(self.queue_evaluator, self.space, weights, plan, settings, self.rng)

    def _create_region_weights(self, neighbour_weight: float) -> Floats:
        """Return the `region_weights` of `refine_plan`, with `neighbour_weight` for neighbours."""
        junction_count = len(self.are_neighbours)
        weights = np.eye(junction_count) + neighbour_weight * self.are_neighbours
        return np.vstack((weights, np.zeros(junction_count)))

    def _validate_plans(
        self, evaluator: PlanEvaluator, plans: Sequence[SignalPlan], run_count: int, simulator: str
    ) -> TunedPlan:
        """Return the best of `plans` that clearly beats the network's plan, or else that plan.

        `evaluator`, which runs `simulator`, compares them in `run_count` new runs. If the network's
        plan violates `min_green`, the result is the best of `plans` regardless.
        """
        plans = [self.network_plan, *plans]
        delays = _evaluate_repeatedly(evaluator, plans, run_count)
        mean_delays = delays.mean(axis=0)
        if self.space.satisfies_min_green(self.network_plan):
            index = select_validated_index(delays)
            violation = ""
        else:
            index = 1 + int(mean_delays[1:].argmin())
            violation = ", which has a green below min_green"
        evidence = f"in {run_count} validation runs of {simulator}"
        if index == 0:
            remark = f"kept the network's plan, because no other was clearly better {evidence}"
            remark += f" (delay {mean_delays[0]:.1f} s)"
            if self.space.exceeds_max_cycle(self.network_plan):
                remark += "; it has a cycle above max_cycle"
            return TunedPlan(self.network_plan, remark)
        cycles = self.space.compute_cycles(plans[index].greens)
        cycle_range = " to ".join(dict.fromkeys((f"{cycles.min():g}", f"{cycles.max():g}")))
        return TunedPlan(
            plans[index],
            f"a cycle of {cycle_range} s; {evidence} the delay was {mean_delays[index]:.1f} s,"
            f" against {mean_delays[0]:.1f} s for the network's plan{violation}",
        )


def select_validated_index(delays: Floats) -> int:
    """Return the best column of `delays`, by run and plan, that clearly beats column 0, or 0."""
    gains = delays[:, :1] - delays
    mean_gains = gains.mean(axis=0)
    standard_errors = gains.std(axis=0, ddof=1) / math.sqrt(len(gains))
    min_gains = stats.t.ppf(_CONFIDENCE, len(gains) - 1) * standard_errors
    return int(np.where(mean_gains > min_gains, mean_gains, 0.0).argmax())


def _evaluate_repeatedly(
    evaluator: PlanEvaluator, plans: Sequence[SignalPlan], run_count: int
) -> Floats:
    """Return the mean delay by run and plan, for `plans` in `run_count` new runs of `evaluator`."""
    return np.array([evaluator.evaluate(plans).sum(axis=1) for _ in range(run_count)])


def _find_best_index(results: Sequence[_CycleResult]) -> int:
    """Return the index of the first of `results` with the least delay."""
    return int(np.argmin([result.delays.sum() for result in results]))
