"""The hooks of a dispatch controller, and the types of their arguments."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, override

import attrs

from linksim.api.controller import BaseController
from linksim.api.trainer import Trainer
from linksim.staffing.config import PlanSetting
from linksim.staffing.system import StaffingSystem
from linksim.utils.arrays import Integers


class Desk(NamedTuple):
    """The state of the service desk. Its arrays are read-only live views; copy one to keep it.

    Attributes
    ----------
    time
        The current time.
    training
        Whether the controller learns in this run.
    idle
        The number of available idle workers, by skill.
    waiting
        The number of queued tickets, by class and skill.
    """

    time: float
    training: bool
    idle: Integers
    waiting: Integers


class Ticket(NamedTuple):
    """What a controller knows of a ticket, which excludes its work time.

    Attributes
    ----------
    class_index
        The index of its class.
    skill
        The index of the lowest skill that can serve it.
    priority
        The priority of its class. The lowest is the most urgent. It is NaN if the priorities of a
        log have no known order.
    arrival
        The time of its arrival.
    deadline
        The time at which its SLA expires.
    """

    class_index: int
    skill: int
    priority: float
    arrival: float
    deadline: float


@attrs.define(slots=False, kw_only=True, eq=False, on_setattr=attrs.setters.NO_OP)
class Controller(BaseController, ABC):
    """A dispatch policy, and the plan of workers that it runs with. Only `rank` is required.

    Parameters
    ----------
    plan
        The worker counts by shift and skill. By default they are those of `staffing.plan`.

    Attributes
    ----------
    uses_priority
        Whether the class reads priorities. If so, it fails on a log whose priorities have no
        known order.
    """

    plan: PlanSetting | None = attrs.field(default=None, repr=False)

    uses_priority: ClassVar[bool] = False
    policy_keys = frozendict(plan="plan")

    def prepare(self, model: StaffingSystem, trainer: Trainer) -> None:
        """Allocate arrays, solve or tune. It is called once for a scenario.

        Parameters
        ----------
        model
            The skills, shifts and classes.
        trainer
            Trains and scores controllers on demand that no reported result comes from.
        """

    @abstractmethod
    def rank(self, desk: Desk, skill: int, ticket: Ticket) -> float:
        """Rank a ticket for an idle worker, who takes the lowest rank and, in a tie, the oldest.

        Parameters
        ----------
        desk
            The current state.
        skill
            The index of the worker's skill.
        ticket
            The oldest ticket of one class and skill that the worker can serve.

        Returns
        -------
        float
            The rank. The worker never takes a ticket of rank `math.inf`.
        """

    def observe(self, desk: Desk, ticket: Ticket) -> None:
        """Learn from a ticket that has just been resolved.

        Parameters
        ----------
        desk
            The current state.
        ticket
            The resolved ticket.
        """

    @override
    def as_table(self, model: StaffingSystem) -> dict[str, Any]:
        """Return the plan on `model`: each shift's times and days, and its workers by skill."""
        worker_counts = model.resolve_worker_counts(self.plan)
        rows, columns = model.shifts.create_table_columns(worker_counts)
        for skill, counts in zip(model.skill_names, worker_counts[rows].T, strict=True):
            columns[f"{skill} workers"] = counts
        return columns


# The default for a subclass whose `__init__` does not set the field.
Controller.plan = None
