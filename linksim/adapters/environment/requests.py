"""What the adapters of all models with a `RequestWorkload` share."""

from typing import Any, override

from linksim.adapters.environment.agent import Adapter, EpisodeModel
from linksim.api.model import BatchModel
from linksim.api.run import RunSettings
from linksim.runtime.models import get_training_model
from linksim.workload.requests.base import RequestWorkload


class RequestAdapter(Adapter):
    """An adapter whose seeded episodes on a log are random blocks of its training rows."""

    @classmethod
    def get_request_workload(cls, model: Any) -> RequestWorkload:
        """Return the requests of `model`."""
        workload: RequestWorkload = model.workload
        return workload

    @classmethod
    @override
    def resolve_training_run(
        cls, model: EpisodeModel, plan: RunSettings
    ) -> tuple[EpisodeModel, RunSettings]:
        row_count = cls.get_request_workload(model).training_row_count
        if not row_count:
            return model, plan
        training_model = get_training_model(model)
        assert isinstance(training_model, BatchModel)
        has_length = plan.requests or plan.duration
        return training_model, plan if has_length else plan.with_request_count(row_count)

    @classmethod
    @override
    def get_start_time(cls, model: Any, plan: RunSettings) -> float:
        return float(cls.get_request_workload(model).get_initial_state(plan).time)
