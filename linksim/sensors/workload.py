"""The object's path, sampled or replayed. The first step of an episode holds `~cell`."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import override

import attrs
import numpy as np

from linksim.api.run import RunSettings, check_limits
from linksim.api.workload import Batch, BatchWorkload, Checkpoint
from linksim.errors import InputError, add_error_context, format_names
from linksim.jit.kernel import kernel
from linksim.numerics.streams import RandomStreams
from linksim.sensors.belief import Moves
from linksim.sensors.system import SensorNetwork
from linksim.utils.arrays import Floats, Integers
from linksim.workload.trace.replay import ReplayWorkload
from linksim.workload.trace.resampling import compute_block_edges

_DEFAULT_WARMUP = 1000
_DEFAULT_STEP_COUNT = 6000
# A run of the default length has at least this many cycles of the longest sleep.
_MIN_SLEEP_CYCLES = 300
_STEPS_PER_SEGMENT = 2**16

# Limits on steps times sensors over all replications of one controller: an hour or two of work.
_MAX_COMPILED_WORK = 2 * 10**12
_MAX_PYTHON_WORK = 10**10
# The fixed work of a step, as an equivalent number of sensors.
_STEP_OVERHEAD = 10

# The bootstrap's correlation time is the smaller of an episode and the replay, divided by these.
_CORRELATION_TIMES_PER_EPISODE = 5
_CORRELATION_TIMES_PER_REPLAY = 100


@attrs.frozen(eq=False, kw_only=True)
class PathWorkload(BatchWorkload[Integers]):
    """The path of an object through `network`. `notes` are about the input that it came from."""

    network: SensorNetwork
    notes: tuple[str, ...] = ()

    @abstractmethod
    def get_measured_steps(self, plan: RunSettings) -> range:
        """Return the steps that `plan` measures. The steps before them are the warm-up."""

    @abstractmethod
    def iter_segments(self, plan: RunSettings, streams: RandomStreams) -> Iterator[Integers]:
        """Yield consecutive parts of the path of a run of `plan` on `streams`."""

    @abstractmethod
    def get_mean_episode_length(self, plan: RunSettings) -> float:
        """Return the mean number of steps of an episode in a run of `plan`."""

    def get_block_edges(self, plan: RunSettings) -> list[int]:
        """Return the steps between the bootstrap's blocks in a run of `plan`."""
        return []

    @override
    def iter_batches(
        self, plan: RunSettings, streams: RandomStreams, interval_count: int = 1
    ) -> Iterator[Batch[Integers] | Checkpoint]:
        measured = self.get_measured_steps(plan)
        checkpoints = [measured.start, *self.get_block_edges(plan), measured.stop]
        if interval_count > 1:
            edges = np.linspace(measured.start, measured.stop, interval_count + 1)
            checkpoints = np.unique(edges.astype(int)).tolist()

        segments = self.iter_segments(plan, streams)
        remainder: Integers = np.zeros(0, np.int64)
        step = 0
        for checkpoint in checkpoints:
            while step < checkpoint:
                if not len(remainder):
                    remainder = next(segments)
                path = remainder[: checkpoint - step]
                remainder = remainder[len(path) :]
                step += len(path)
                yield Batch(path, step / measured.stop)
            yield Checkpoint(step, step)

    @override
    def count_steps(self, plan: RunSettings) -> float:
        return self.get_measured_steps(plan).stop

    @override
    def check_limits(self, plan: RunSettings, is_compiled: bool) -> None:
        work = self.count_steps(plan) * plan.replications * (self.network.size + _STEP_OVERHEAD)
        limit = _MAX_COMPILED_WORK if is_compiled else _MAX_PYTHON_WORK
        key = "run.warmup" if (plan.warmup or 0) > (plan.requests or 0) else "run.requests"
        with add_error_context(key):
            check_limits({"steps times sensors in all": (work, limit)})

    def _format_size(self, plan: RunSettings) -> str:
        return f"{len(self.get_measured_steps(plan)):,} steps on {self.network.size:,} sensors"


@attrs.frozen(eq=False, kw_only=True)
class SyntheticWorkload(PathWorkload):
    """A path that is sampled from the mobility matrix of `network`."""

    @override
    def resolve_plan(self, settings: RunSettings) -> RunSettings:
        cycle_length = self.network.longest_sleep + 1
        default_step_count = max(_DEFAULT_STEP_COUNT, _MIN_SLEEP_CYCLES * cycle_length)
        step_count = settings.requests or math.ceil(settings.duration or default_step_count)
        warmup = _DEFAULT_WARMUP if settings.warmup is None else math.ceil(settings.warmup)
        return attrs.evolve(settings, requests=step_count, duration=None, warmup=warmup)

    @override
    def get_measured_steps(self, plan: RunSettings) -> range:
        warmup = math.ceil(plan.warmup or 0)
        return range(warmup, warmup + (plan.requests or 0))

    @override
    def iter_segments(self, plan: RunSettings, streams: RandomStreams) -> Iterator[Integers]:
        network = self.network
        rng = streams.generator("path")
        step_count = self.get_measured_steps(plan).stop
        entry = ~network.start
        for offset in range(0, step_count, _STEPS_PER_SEGMENT):
            path = np.empty(min(_STEPS_PER_SEGMENT, step_count - offset), np.int64)
            uniforms = rng.random(len(path))
            entry = _sample_path(network.moves, network.exits, network.start, entry, uniforms, path)
            yield path

    @override
    def get_mean_episode_length(self, plan: RunSettings) -> float:
        return self.network.mean_episode_length

    @override
    def describe(self, plan: RunSettings) -> str:
        return (
            f"{plan.format_replication_count()} of {self._format_size(plan)},"
            f" warm-up {self.get_measured_steps(plan).start:,}, seed {plan.seed}"
        )

    @override
    def get_notes(self, plan: RunSettings) -> list[str]:
        network = self.network
        notes = list(self.notes)
        if math.isfinite(network.mean_episode_length):
            notes.append(
                f"the object leaves the network after {network.mean_episode_length:,.6g} steps"
                " on average"
            )
        if not network.is_reachable.all():
            names = format_names(itertools.compress(network.cell_names, ~network.is_reachable))
            notes.append(f"cells {names} cannot be reached from the start")
        if network.is_absorbing.any():
            names = format_names(itertools.compress(network.cell_names, network.is_absorbing))
            consequence = "the bound holds only in the steady state"
            if network.is_multichain:
                consequence = "there is no lower bound"
            notes.append(f"cells {names} have no way back to the start, so {consequence}")
        return notes


@kernel
def _sample_path(
    moves: Moves, exits: Floats, start: int, entry: int, uniforms: Floats, path: Integers
) -> int:
    """Fill `path`, beginning with `entry`, and return the entry that follows its last one."""
    for index, uniform in enumerate(uniforms):
        path[index] = entry
        cell = max(entry, ~entry)
        if uniform < exits[cell]:
            entry = ~start
            continue
        move = moves.offsets[cell]
        cumulative_probability = exits[cell]
        for earlier_move in range(moves.offsets[cell], moves.offsets[cell + 1] - 1):
            cumulative_probability += moves.probabilities[earlier_move]
            move += np.uint32(cumulative_probability <= uniform)
        entry = moves.targets[move]
    return entry


@attrs.frozen(eq=False, kw_only=True)
class TraceWorkload(PathWorkload, ReplayWorkload[Integers]):
    """The `path` of all tracks in `file`. The rows before `first_scored_row` are for training."""

    file: str
    _path: Integers
    _first_scored_row: int

    def get_path(self, plan: RunSettings) -> Integers:
        """Return the path that `plan` replays, with its warm-up."""
        path = self._select_rows(plan)[: self.get_measured_steps(plan).stop].astype(np.int64)
        path[0] = min(path[0], ~path[0])  # A replay starts an episode, even within a track.
        return path

    @override
    def refine_plan(self, plan: RunSettings) -> RunSettings:
        if plan.duration is not None:
            raise InputError(
                f"does not apply to a log; use run.requests instead (got {plan.duration:g})",
                key="duration",
            )
        return attrs.evolve(plan, detect_warmup=False)

    @override
    def count_measured_rows(self, plan: RunSettings) -> int:
        return len(self.get_measured_steps(plan))

    @override
    def get_measured_steps(self, plan: RunSettings) -> range:
        warmup = math.ceil(plan.warmup or 0)
        row_count = len(self._select_rows(plan))
        return range(warmup, min(row_count, warmup + (plan.requests or row_count)))

    @override
    def iter_segments(self, plan: RunSettings, streams: RandomStreams) -> Iterator[Integers]:
        yield self.get_path(plan)

    @override
    def get_mean_episode_length(self, plan: RunSettings) -> float:
        path = self.get_path(plan)
        return len(path) / np.count_nonzero(path < 0)

    @override
    def get_block_edges(self, plan: RunSettings) -> list[int]:
        if not plan.resamples:
            return []
        steps = self.get_measured_steps(plan)
        correlation_time = min(
            self.get_mean_episode_length(plan) / _CORRELATION_TIMES_PER_EPISODE,
            len(steps) / _CORRELATION_TIMES_PER_REPLAY,
        )
        correlation_time = max(correlation_time, self.network.longest_sleep + 1)
        edges = compute_block_edges(steps.start, steps.stop, len(steps), correlation_time, [])
        return [int(edge) for edge in edges]

    @override
    def describe(self, plan: RunSettings) -> str:
        size = self._format_size(plan)
        return f"one replay of {size}, from the {plan.rows} tracks of {self.file}"

    @override
    def get_notes(self, plan: RunSettings) -> list[str]:
        return [*self.notes, "controllers know a matrix that was fitted to the training tracks"]

    def _select_rows(self, plan: RunSettings) -> Integers:
        if plan.rows == "training":
            return self._path[: self._first_scored_row]
        if plan.rows == "scored":
            return self._path[self._first_scored_row :]
        return self._path
