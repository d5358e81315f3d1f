"""The network's vector environment, which steps all copies in one compiled call."""

from collections.abc import Iterator
from typing import Any, NoReturn, override

import gymnasium
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from linksim.adapters.environment.actions import validate_action_vector
from linksim.adapters.environment.episode import EpisodeFactory, EpisodeRun
from linksim.adapters.environment.single import (
    RESET_NEEDED_MESSAGE,
    create_observation_space,
    get_replication_option,
)
from linksim.api.run import check_limits
from linksim.errors import add_error_context
from linksim.jit.compiler import CompiledLoop
from linksim.jit.tuple_table import TupleTable, create_tuple_table
from linksim.network.gym_copy import create_copies, estimate_row_count
from linksim.network.gym_encoding import create_layout
from linksim.network.gym_kernel import NO_ACTION, NO_COPY, RewardObserver, StepArrays, step_copies
from linksim.network.kernel_state import KernelState, create_kernel_state
from linksim.runtime.models import get_training_model
from linksim.utils.arrays import Array, Flags, Floats, Integers
from linksim.workload.requests.batch import BATCH_SIZE

_MAX_BYTES = 16e9
# The demand's own buffers hold about this much for each request of a batch.
_BATCH_BYTES_PER_REQUEST = 80


class CompiledVectorEnv(VectorEnv[Any, Any, Any]):
    """`num_envs` copies of the network environment of `factory`, with next-step autoreset."""

    def __init__(self, factory: EpisodeFactory, num_envs: int) -> None:
        network = get_training_model(factory.model).system
        layout = create_layout(network)
        model, plan = factory.training_run
        request_count = model.workload.count_steps(plan)
        row_count = estimate_row_count(network, request_count)
        _check_memory(create_kernel_state(network, row_count), request_count, num_envs)
        self.num_envs = num_envs
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_action_space = gymnasium.spaces.Discrete(layout.action_count)
        self.single_observation_space = create_observation_space(layout.observation_size)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.observation_space = batch_space(self.single_observation_space, num_envs)

        self._factory = factory
        self._layout = layout
        self._has_final_state = factory.adapter_class.has_final_state(model, plan)
        self._discount_rate = network.discount_rate
        self._action_counts = np.full(num_envs, layout.action_count)
        self._observer = RewardObserver()
        self._loop = CompiledLoop.get_or_create(step_copies, RewardObserver)
        self._copies = create_copies(network, num_envs, row_count)
        self._all_indices = np.arange(num_envs)
        self._state_table = create_tuple_table(self._copies[0].state, num_envs)
        # The table only points to the arrays of these states.
        self._stored_states: dict[int, KernelState] = {}
        self._rngs: dict[int, np.random.Generator] = {}
        # For each copy whose new episode has had no decision yet, the runs to try next.
        self._candidate_runs: dict[int, Iterator[EpisodeRun]] = {}
        self._has_ended = np.zeros(num_envs, bool)
        self._is_ready = False
        self._arrays = StepArrays(
            actions=np.zeros(num_envs, np.int64),
            observations=np.zeros((num_envs, layout.observation_size), np.float32),
            masks=np.ones((num_envs, layout.action_count), bool),
            rewards=np.zeros(num_envs),
            times=np.zeros(num_envs),
            indices=np.zeros(num_envs, np.int64),
        )

    @override
    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Start an episode in each copy, or in those of `options["reset_mask"]`.

        `seed` and `options["replication"]` are those of the first copy. `seed` may be a list.
        """
        options = dict(options or {})
        is_selected = self._validate_reset_mask(options.pop("reset_mask", None))
        replication = get_replication_option(options)
        seeds = self._list_seeds(seed)
        self._is_ready = False
        indices = np.flatnonzero(is_selected)
        for index in indices.tolist():
            if seeds[index] is not None or index not in self._rngs:
                self._rngs[index] = seeding.np_random(seeds[index])[0]
            self._start_episode(index, None if replication is None else replication + index)
        previous_times = self._arrays.times.copy()
        self._advance_copies(indices)
        self._is_ready = True
        return self._arrays.observations.copy(), self._create_infos(previous_times, is_selected)

    @override
    def step(self, actions: Any) -> tuple[Array, Floats, Flags, Flags, dict[str, Any]]:
        """Apply one of `actions` to each copy, or reset a copy whose episode has ended."""
        if not self._is_ready:
            raise gymnasium.error.ResetNeeded(RESET_NEEDED_MESSAGE)
        arrays = self._arrays
        arrays.actions[:] = validate_action_vector(actions, self._action_counts)
        self._is_ready = False  # It stays False if an error interrupts the step.
        for index in self._has_ended.nonzero()[0].tolist():
            self._start_episode(index, None)
        previous_times = arrays.times.copy()
        self._advance_copies(self._all_indices)
        self._is_ready = True

        infos = self._create_infos(previous_times, np.ones(self.num_envs, bool))
        terminations = self._has_ended & self._has_final_state
        truncations = self._has_ended ^ terminations
        return arrays.observations.copy(), arrays.rewards.copy(), terminations, truncations, infos

    def action_masks(self) -> Flags:
        """Return the action mask of each copy as a row."""
        return self._arrays.masks.copy()

    @override
    def close_extras(self, **keywords: Any) -> None:
        """End all episodes. `keywords` are ignored."""
        self._is_ready = False
        for copy in self._copies:
            copy.close()

    def __getstate__(self) -> NoReturn:
        # The table of a copied environment would still point to the arrays of this one.
        raise TypeError("a compiled vector environment cannot be copied or pickled")

    def _start_episode(self, index: int, replication: int | None) -> None:
        """Start `replication`, or for None a training run, in the copy at `index`."""
        self._candidate_runs[index] = self._factory.iter_runs(self._rngs[index], replication)
        self._has_ended[index] = False
        self._arrays.actions[index] = NO_ACTION
        self._start_next_run(index)
        self._load_requests(index)

    def _start_next_run(self, index: int) -> None:
        """Empty the copy at `index`, and give it the next of its candidate runs."""
        run = next(self._candidate_runs[index])
        start_time = self._factory.adapter_class.get_start_time(run.model, run.plan)
        self._copies[index].start_episode(run, start_time)
        self._arrays.times[index] = start_time

    def _advance_copies(self, indices: Integers) -> None:
        """Apply the actions of the copies at `indices`, and advance them to their next decision."""
        arrays = self._arrays
        arrays.rewards.fill(0.0)
        count = len(indices)
        arrays.indices[:count] = indices
        while count:
            exhausted_count = self._call_loop(self._state_table, count, NO_COPY)
            exhausted_indices = arrays.indices[:exhausted_count].tolist()
            loaded_indices = list(filter(self._load_requests, exhausted_indices))
            count = len(loaded_indices)
            arrays.indices[:count] = loaded_indices
        for index in self._candidate_runs:
            arrays.rewards[index] = 0.0
        self._candidate_runs.clear()

    def _load_requests(self, index: int) -> bool:
        """Give the copy at `index` further requests. If it has none, end it and return False."""
        copy = self._copies[index]
        while not copy.load_requests():
            if index not in self._candidate_runs:
                self._has_ended[index] = True
                self._arrays.masks[index] = True
                self._arrays.times[index] = max(self._arrays.times[index], copy.end_time)
                return False
            self._start_next_run(index)
        if copy.state is not self._stored_states.get(index):
            self._call_loop(self._state_table._replace(template=copy.state), 0, index)
            self._stored_states[index] = copy.state
        return True

    def _call_loop(self, state_table: TupleTable, count: int, changed_copy: int) -> int:
        arguments = (state_table, self._layout, self._arrays, count, changed_copy)
        return int(self._loop(self._observer, *arguments))

    def _create_infos(self, previous_times: Floats, is_selected: Flags) -> dict[str, Any]:
        """Return the `info` since `previous_times` of the copies that `is_selected`."""
        times = self._arrays.times
        elapsed = times - previous_times
        infos = {
            "time": times.copy(),
            "elapsed": elapsed,
            "discount": np.exp(elapsed * -self._discount_rate),
        }
        return infos | {f"_{key}": is_selected.copy() for key in infos}

    def _list_seeds(self, seed: Any) -> list[int | None]:
        """Return the seed of each copy, from the argument `seed` of `reset`."""
        if seed is None:
            return [None] * self.num_envs
        if isinstance(seed, int):
            return list(range(seed, seed + self.num_envs))
        if np.shape(seed) != (self.num_envs,):
            raise ValueError(f"seed must be an int or a list of {self.num_envs}, got {seed!r:.60}")
        return list(seed)

    def _validate_reset_mask(self, reset_mask: Any) -> Flags:
        """Return the flags of the copies to reset, for the option `reset_mask` or None."""
        if reset_mask is None:
            return np.ones(self.num_envs, bool)
        is_selected = np.asarray(reset_mask)
        if is_selected.shape != (self.num_envs,) or is_selected.dtype != bool:
            raise ValueError(f"reset_mask must be {self.num_envs} booleans, got {reset_mask!r:.60}")
        if not (self._is_ready or is_selected.all()):
            raise gymnasium.error.ResetNeeded("reset all copies before using reset_mask")
        return is_selected


def _check_memory(state: KernelState, request_count: float, num_envs: int) -> None:
    """Raise `InputError` if `num_envs` copies of `state` need too much memory.

    Each copy also holds a batch of its `request_count` requests.
    """
    byte_count: float = sum(array.nbytes for array in state.table)
    byte_count += min(request_count, BATCH_SIZE) * _BATCH_BYTES_PER_REQUEST
    with add_error_context("num_envs"):
        check_limits({"bytes of memory": (byte_count * num_envs, _MAX_BYTES)})
