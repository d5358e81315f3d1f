"""The adapter that makes a service desk a Gymnasium environment."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any, override

import attrs
import numpy as np

from linksim.adapters.environment.agent import (
    Adapter,
    EpisodeModel,
    Observation,
    scale_to_unit_interval,
)
from linksim.api.run import RunSettings
from linksim.config.units import parse_duration
from linksim.numerics.streams import RandomStreams
from linksim.staffing.controller import Controller, Desk, Ticket
from linksim.staffing.outcomes import DEADLINE_RELATIVE_TOLERANCE
from linksim.staffing.system import StaffingSystem
from linksim.staffing.trace import TraceWorkload
from linksim.utils.arrays import Flags

# The number of workers or tickets that an observation encodes as 0.5.
_MIDPOINT_COUNT = 5.0
_CLOCK_PERIODS = ("1 d", "7 d")


@attrs.define(slots=False, eq=False, repr=False, on_setattr=attrs.setters.NO_OP)
class StaffingAdapter(Adapter, Controller):
    """A step selects the queue from which an idle worker takes the oldest ticket.

    The action `class_index * skill_count + skill` is a queue. The last action, and any masked one,
    leaves the worker idle. The reward is 1 for each resolved ticket that met its SLA.

    An observation has these parts: the worker's skill (one-hot); the idle workers by skill; by
    queue, its length and the age of its oldest ticket; and the fractions of the day and the week.
    """

    @override
    def bind_system(self, system: StaffingSystem) -> None:
        self._skill_count = len(system.skill_names)
        self._queue_count = len(system.class_names) * self._skill_count
        self._is_sla_on_wait = system.is_sla_on_wait
        self._periods = np.array(
            [parse_duration(text, system.time_unit) for text in _CLOCK_PERIODS]
        )
        self.action_counts = self._queue_count + 1
        self.observation_size = 2 * (self._skill_count + self._queue_count) + len(_CLOCK_PERIODS)

    @override
    def start(self, rng: np.random.Generator) -> None:
        self._unranked_queues: set[int] = set()
        self._on_time_starts: Counter[tuple[int, int, float]] = Counter()
        self._last_started_rows = [-1] * self._queue_count

    @override
    def attach_reference(self, reference: Any) -> None:
        super().attach_reference(reference)
        self.plan = reference.plan
        vars(self)["uses_priority"] = reference.uses_priority

    def attach_queues(self, get_queue_head: Callable[[int, int], tuple[int, Ticket]]) -> None:
        """Receive `get_queue_head`, which maps a class and a skill to the oldest row and ticket."""
        self._get_queue_head = get_queue_head

    @override
    def rank(self, desk: Desk, skill: int, ticket: Ticket) -> float:
        # The kernel ranks each eligible queue once. The first of those calls takes the decision.
        queue = ticket.class_index * self._skill_count + ticket.skill
        if queue not in self._unranked_queues:
            self._select_queue(desk, skill)
        self._unranked_queues.remove(queue)
        if queue != self._selected_queue:
            return math.inf
        row, _ = self._queue_heads[queue]
        # A queue is served in order of rows, so a lower row resumes an interrupted service.
        if row > self._last_started_rows[queue]:
            self._last_started_rows[queue] = row
            if self._is_sla_on_wait and _is_on_time(desk, ticket):
                self._on_time_starts[ticket.class_index, ticket.skill, ticket.arrival] += 1
        return 0.0

    @override
    def observe(self, desk: Desk, ticket: Ticket) -> None:
        self.time = float(desk.time)
        key = (ticket.class_index, ticket.skill, ticket.arrival)
        if not self._is_sla_on_wait:
            self.reward += _is_on_time(desk, ticket)
        elif key in self._on_time_starts:
            self.reward += 1
            self._on_time_starts[key] -= 1
            if not self._on_time_starts[key]:
                del self._on_time_starts[key]
        if self.reference is not None:
            self.reference.observe(desk, ticket)

    @override
    def encode_observation(self) -> Observation:
        desk = self._desk
        ages = np.zeros(self._queue_count)
        for queue, (_, ticket) in self._queue_heads.items():
            if age := desk.time - ticket.arrival:
                ages[queue] = scale_to_unit_interval(age, ticket.deadline - ticket.arrival)
        parts = (
            np.arange(self._skill_count) == self._worker_skill,
            scale_to_unit_interval(desk.idle, _MIDPOINT_COUNT),
            scale_to_unit_interval(desk.waiting.ravel(), _MIDPOINT_COUNT),
            ages,
            desk.time / self._periods % 1,
        )
        return np.concatenate(parts, dtype=np.float32)

    @override
    def create_action_mask(self) -> Flags:
        mask = np.zeros(self._queue_count + 1, bool)
        mask[[*self._unranked_queues, self._queue_count]] = True
        return mask

    @classmethod
    @override
    def sample_episode_model(
        cls, model: Any, plan: RunSettings, streams: RandomStreams
    ) -> EpisodeModel:
        episode_model: EpisodeModel = model
        if isinstance(model.workload, TraceWorkload):
            workload = model.workload.sample_segment(plan, streams.generator("segment"))
            episode_model = attrs.evolve(model, workload=workload)
        return episode_model

    @classmethod
    @override
    def get_start_time(cls, model: Any, plan: RunSettings) -> float:
        workload = model.workload
        if not isinstance(workload, TraceWorkload):
            return 0.0
        return min(workload.trace_range.start, float(workload.tickets.arrival[0]))

    def _select_queue(self, desk: Desk, skill: int) -> None:
        """Let the agent select a queue of `desk` for an idle worker of `skill`."""
        self._desk = desk
        self._worker_skill = skill
        self.time = float(desk.time)
        self._queue_heads = {
            queue: self._get_queue_head(*divmod(queue, self._skill_count))
            for queue in np.flatnonzero(desk.waiting).tolist()
        }
        eligible_queues = [
            queue for queue in self._queue_heads if queue % self._skill_count <= skill
        ]
        self._unranked_queues = set(eligible_queues)
        if self.reference is not None:
            self.reference_action = self._select_reference_queue(eligible_queues)
        self._selected_queue: int = self.agent.select_action(self)

    def _select_reference_queue(self, queues: list[int]) -> int:
        """Return the action with which the reference chooses among `queues`."""
        candidates = [(math.inf, -1, self._queue_count)]
        # The kernel ranks by skill and then by class.
        for queue in sorted(queues, key=lambda queue: queue % self._skill_count):
            row, ticket = self._queue_heads[queue]
            rank = self.reference.rank(self._desk, self._worker_skill, ticket)
            candidates.append((rank, row, queue))
        return min(candidates)[-1]


def _is_on_time(desk: Desk, ticket: Ticket) -> bool:
    """Return True if the time of `desk` is not past the deadline of `ticket`."""
    return bool(desk.time <= ticket.deadline + DEADLINE_RELATIVE_TOLERANCE * abs(ticket.deadline))
