"""What the exact solvers of all systems of requests share: their conditions, and their metrics."""

import numpy as np

from linksim.api.controller import BaseController, is_loaded, learns_while_measured
from linksim.api.metrics import Bound, MetricValues
from linksim.api.run import RunSettings
from linksim.errors import UnsolvableError, format_names
from linksim.utils.arrays import Floats
from linksim.workload.requests.metrics import compute_request_metrics, prepend_total
from linksim.workload.requests.system import (
    MEAN_APPROXIMATED_FEATURES,
    TRACE_REQUESTS,
    RequestSystem,
)

RUN_HINT = "use `linksim run` to estimate it"
AUDIT_REQUEST_COUNT = 5000
"""The length of the run that tests whether a controller is stationary."""
RELATIVE_AUDIT_TIMES = np.array([0.0, *np.linspace(0.03, 1, 30), 10, 1e3, 1e6])
"""The times at which that test repeats decisions, as multiples of the run's duration."""
# With a smaller relative gap between its bounds, the optimum counts as exact.
_EXACT_GAP = 1e-7


def get_decide_flag(controller: BaseController, name: str) -> bool:
    """Return the flag `name` of the class that defines `decide`; an override must set it again."""
    defining_class = next(cls for cls in type(controller).__mro__ if "decide" in vars(cls))
    return bool(vars(defining_class).get(name))


def accepts_all_requests(controller: BaseController) -> bool:
    """Return True if `controller` declares that it accepts every request that fits."""
    return get_decide_flag(controller, "accepts_all")


def declares_pooled_classes(controller: BaseController) -> bool:
    """Return True if `controller` declares that it treats equivalent calls alike."""
    # A saved policy pooled the classes of the system that it was made for, which may differ.
    return get_decide_flag(controller, "pools_classes") and not is_loaded(controller)


def check_markov_demand(system: RequestSystem, is_insensitive: bool) -> None:
    """Raise `UnsolvableError` unless the demand of `system` is Poisson and exponential.

    With `is_insensitive`, holding times and rewards matter only through their means.
    """
    if TRACE_REQUESTS in system.non_markov_features:
        raise UnsolvableError("a replayed log has no exact solution; use `linksim run`")
    features = list(system.non_markov_features)
    if is_insensitive:
        features = [feature for feature in features if feature not in MEAN_APPROXIMATED_FEATURES]
    if features:
        message = f"there is no exact answer with {format_names(features)}; {RUN_HINT}"
        raise UnsolvableError(message)


def check_stationary(controller: BaseController, state_name: str) -> None:
    """Raise `UnsolvableError` unless `controller` declares that it depends on `state_name` only."""
    if not controller.stationary:
        raise UnsolvableError(
            "it does not set stationary = True; set that if its decision depends on"
            f" {state_name} and the request's class alone, or else {RUN_HINT}"
        )
    if learns_while_measured(controller):
        raise UnsolvableError(
            f"it learns while measured; train it first with keep_learning = false, or {RUN_HINT}"
        )


def compute_expected_duration(system: RequestSystem, plan: RunSettings) -> float:
    """Return the expected length of the measurement of `plan` on `system`."""
    return plan.duration or (plan.requests or 0) / float(system.arrival_rates.sum())


def compute_expected_metrics(
    system: RequestSystem, probabilities: Floats, utilization: Floats, duration: float
) -> MetricValues:
    """Return the metrics of `system` over `duration`.

    The `probabilities` are by outcome and class, and the `utilization` is by class.
    """
    offered = system.arrival_rates * duration
    counts = probabilities * offered
    accepted, refused, no_room = counts
    totals = {
        "counts": counts,
        "rewards": counts * system.rewards,
        "busy_time": utilization * duration,
        "duration": np.array(duration),
    }
    values = compute_request_metrics(system, totals)
    # Bounds on the three probabilities need not add up to 1, so these do not use their sum.
    net_rewards = accepted * system.admission_gains - offered * system.penalties
    offered_totals = prepend_total(offered)
    values["reward_rate"] = prepend_total(net_rewards) / duration
    values["offered"] = offered_totals
    divisors = np.where(offered_totals > 0, offered_totals, np.nan)
    values["blocking"] = prepend_total(refused + no_room) / divisors
    return values


def create_optimum_bound(
    system: RequestSystem, discount_rate: float, low: float, high: float
) -> tuple[Bound, bool]:
    """Return the bound from policy iteration on `system`, and whether it counts as exact.

    `low` and `high` are the proven limits of the optimum at `discount_rate`.
    """
    metric = "discounted_reward" if discount_rate else "reward_rate"
    total_gain = high + system.penalty_rate / (discount_rate or 1)
    is_exact = high - low <= _EXACT_GAP * total_gain
    return Bound(metric, high, "exact optimum" if is_exact else "Bellman bound"), is_exact
