"""The `PlanTuner` that the traffic model offers to controllers."""

import attrs

from linksim.api.trainer import Trainer
from linksim.errors import InputError
from linksim.numerics.streams import RandomStreams
from linksim.traffic.signal_plan import ControllerFactory, TunedPlan
from linksim.traffic.workload import TrafficWorkload
lazy from linksim.traffic.planning.evaluators import QueueEvaluator, SumoEvaluator
lazy from linksim.traffic.planning.regions import find_regions
lazy from linksim.traffic.planning.search import PlanSearch, estimate_queue_run_count
lazy from linksim.traffic.planning.space import PlanSpace
lazy from linksim.traffic.sumo.process import import_libsumo
lazy from linksim.traffic.sumo.workload import SumoWorkload

_MAX_JUNCTION_COUNT = 500
_MIN_SUMO_RUN_COUNT = 15
# For progress reports, a run of SUMO takes about as long as this many runs of the queue model.
_SUMO_RUN_COST = 500


@attrs.frozen(eq=False)
class WorkloadPlanTuner:
    """Tunes plans for the network and the demand of `workload`."""

    workload: TrafficWorkload

    def tune_plan(
        self,
        create_controller: ControllerFactory,
        trainer: Trainer,
        max_cycle: float,
        sumo_run_count: int,
    ) -> TunedPlan:
        """Return the tuned plan. See `PlanTuner.tune_plan`."""
        workload = self.workload
        network = workload.network
        if not network.signal_programs:
            sumo_run_count = 0
        _check_search(len(network.junction_names), sumo_run_count)
        streams = RandomStreams(int(trainer.rng.integers(2**63)))
        space = PlanSpace(network, max_cycle)
        regions = find_regions(network)
        total_cost = estimate_queue_run_count(space) + _SUMO_RUN_COST * sumo_run_count
        finished_cost = 0

        def report_run(cost: int) -> None:
            nonlocal finished_cost
            finished_cost += cost
            trainer.advance(min(1.0, finished_cost / total_cost))

        queue_evaluator = QueueEvaluator(
            workload.get_training_workload(),
            regions,
            create_controller,
            streams.branch("queue"),
            lambda: report_run(1),
        )
        rng = streams.generator("search")
        search = PlanSearch(network.plan, space, regions.are_neighbours, queue_evaluator, rng)
        if not sumo_run_count:
            return search.search_queue_model()
        assert isinstance(workload, SumoWorkload)
        sumo_evaluator = SumoEvaluator(
            workload, regions, streams.branch("sumo"), lambda: report_run(_SUMO_RUN_COST)
        )
        return search.search_sumo(sumo_evaluator, sumo_run_count)


def _check_search(junction_count: int, sumo_run_count: int) -> None:
    """Raise `InputError` unless a search can have `junction_count` and `sumo_run_count`."""
    if junction_count > _MAX_JUNCTION_COUNT:
        message = (
            f"can be tuned for at most {_MAX_JUNCTION_COUNT} junctions, got {junction_count:,}"
        )
        raise InputError(message, key="greens")
    if 0 < sumo_run_count < _MIN_SUMO_RUN_COUNT:
        message = f"must be at least {_MIN_SUMO_RUN_COUNT}, or 0 for none, got {sumo_run_count}"
        raise InputError(message, key="sumo_runs")
    if sumo_run_count:
        try:
            import_libsumo()
        except InputError as error:
            message = f"{error.message}, or set it to 0 to tune in the queue model alone"
            raise InputError(message, key="sumo_runs") from None
