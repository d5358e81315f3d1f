"""Exact long-run metrics: of a stationary controller on a small network, or of a fixed sleep."""

import math
from typing import override

import attrs
import numpy as np
lazy from scipy import sparse

from linksim.api.handle import ControllerHandle
from linksim.api.metrics import Bound, Solution
from linksim.api.run import RunCallbacks, RunSettings
from linksim.api.solver import Solver
from linksim.errors import UnsolvableError, attribute_errors_to
from linksim.numerics.markov import compute_limiting_distribution
from linksim.runtime.return_values import ReturnValueValidator
from linksim.sensors.belief import NOT_DETECTED
from linksim.sensors.controller import Controller, Sensors
from linksim.sensors.exact.bounds import create_cost_bounds
from linksim.sensors.metrics import compute_metrics, create_totals
from linksim.sensors.simulation import RETURN_CHECKS
from linksim.sensors.system import SensorNetwork
from linksim.utils.arrays import Floats, get_read_only_view


@attrs.frozen
class SensorsSolver(Solver[Controller]):
    """Solves controllers on `network`. If `is_replay`, the path is a trace, and none is solved."""

    network: SensorNetwork
    is_replay: bool

    @override
    def check_solvable(self, controller: Controller) -> None:
        if self.is_replay:
            raise UnsolvableError("a log is replayed by `run`; to solve it, `linksim fit` it first")
        if _get_fixed_sleep(self.network, controller) is not None:
            return
        _ = self.network.state_space  # This raises if the network has too many states.
        if not controller.stationary:
            raise UnsolvableError(
                "it is not `stationary`: a function of the belief and timers alone"
            )
        if not self.network.conditions_on_miss:
            raise UnsolvableError('exact solutions need sensors.belief = "bayes", got "predict"')

    @override
    def solve(
        self, handle: ControllerHandle[Controller], plan: RunSettings, callbacks: RunCallbacks
    ) -> Solution:
        network = self.network
        controller = handle.start_copy(np.random.default_rng(0)).controller
        with attribute_errors_to(handle.name):
            sleep = _get_fixed_sleep(network, controller)
            if sleep is None:
                detection, duty_cycles = _solve_stationary_policy(network, controller)
            else:
                detection = _compute_awake_fraction(network, sleep)
                duty_cycles = np.full(network.size, detection)

        step_count = plan.requests or 1
        episode_rate = 1 / network.mean_episode_length
        totals = create_totals(
            step_count=step_count,
            detection_count=detection * step_count,
            episode_count=episode_rate * step_count,
            awake_steps=duty_cycles * step_count,
        )
        values = compute_metrics(network, totals, network.mean_episode_length)
        return Solution(values, values, values)

    @override
    def compute_optima(self, plan: RunSettings) -> tuple[Bound, ...]:
        if self.is_replay or self.network.is_multichain:
            return ()
        try:
            cost = self.network.state_space.optimum.min_gain
        except UnsolvableError:
            return ()
        return create_cost_bounds(self.network, cost, "exact optimum")


def _get_fixed_sleep(network: SensorNetwork, controller: Controller) -> int | None:
    """Return the sleep that `controller` declares, unless a subclass has overridden `decide`."""
    for cls in type(controller).__mro__:
        if "get_fixed_sleep" in vars(cls):
            return controller.get_fixed_sleep(network)
        if "decide" in vars(cls):
            break
    return None


def _compute_awake_fraction(network: SensorNetwork, sleep: int) -> float:
    """Return the duty cycle if all sensors wake at an episode's start and after each `sleep`."""
    cycle_length = sleep + 1
    if math.isinf(network.mean_episode_length):
        return 1 / cycle_length
    # A state of this chain is a phase of the sleep cycle and a cell. The sensors wake in phase 0.
    next_phase = sparse.eye_array(cycle_length, k=1) + sparse.eye_array(cycle_length, k=-sleep)
    exits = sparse.csr_array(np.tile(network.exits, cycle_length)[:, None])
    restarts = exits @ sparse.eye_array(1, network.size * cycle_length, k=network.start)
    chain = sparse.kron(next_phase, network.matrix, "csr") + restarts
    return float(compute_limiting_distribution(chain, network.start)[: network.size].sum())


def _solve_stationary_policy(
    network: SensorNetwork, controller: Controller
) -> tuple[float, Floats]:
    """Return the detection probability and the duty cycles of `controller` on `network`."""
    states = network.state_space
    longest_sleep = network.longest_sleep
    validator = ReturnValueValidator(controller, RETURN_CHECKS)
    actions = states.action_offsets.copy()
    for state, (belief, timers) in enumerate(zip(states.beliefs, states.timers, strict=True)):
        support = np.flatnonzero(belief)
        sensors = Sensors(
            step=state,
            training=False,
            longest_sleep=longest_sleep,
            cost=float(states.costs[state]),
            seen=NOT_DETECTED if states.is_missed[state] else int(support[0]),
            restarted=state == 0,
            belief=get_read_only_view(belief),
            cells=get_read_only_view(support),
            timers=get_read_only_view(timers),
            awake=get_read_only_view(np.flatnonzero(timers == 0)),
        )
        validator.observe(sensors)
        # An action's index has a digit for each awake sensor, which is 0 for the longest sleep.
        action = 0
        for sensor in sensors.awake.tolist():
            digit = longest_sleep - validator.decide(sensors, sensor)
            action = action * (longest_sleep + 1) + digit
        actions[state] += action
    distribution = compute_limiting_distribution(states.transitions[actions], 0)
    return float(distribution @ ~states.is_missed), distribution @ (states.timers == 0)
