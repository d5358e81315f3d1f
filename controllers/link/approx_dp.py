"""Approximate policy iteration, for links with too many states to solve.

Policy: accept a request of class k in state s if its reward and penalty cover the opportunity cost
J(s) - J(s + e_k). Each iteration simulates the current policy, fits its linear value function J at
the sampled states, and continues with the policy that is greedy for J. Validation runs then select
among several iterations and always-accept. The long-run average is optimised first; on a link that
discounts, that policy is replaced only by one whose discounted reward is clearly over 0.1% higher.

Assumptions: the fit takes arrivals as Poisson and holding times as exponential. On other demand, a
factor on the costs is tuned by simulation. Where demand varies over a cycle, each of a few regimes
has its own J and factor.

Source: least-squares policy iteration (Lagoudakis and Parr, 2003), here with state values and known
transition rates.
"""

import copy
from typing import override

import attrs
import numpy as np

import linksim
from linksim import Floats, Integers
from linksim.controllers.link._demand_forecast import (
    cluster_regimes,
    compute_forecast,
    get_cycle_step,
)
from linksim.controllers.link._lstd import GreedyPolicy, RequestGroups, fit_weights, group_requests
from linksim.controllers.link._pooled_values import (
    ClassGroups,
    allocate_buffers,
    compute_knots,
    compute_opportunity_cost,
    count_features,
    group_classes,
)
from linksim.link import ACCEPTED, DEPARTURE, Controller, Event, Link, LinkState, Request

_MAX_CLASSES = 1000
_AVERAGE_ITERATIONS = 6
_DISCOUNTED_ITERATIONS = 2
# A smaller relative gain in the discounted reward does not justify a lower reward rate.
_MIN_DISCOUNTED_GAIN = 0.001
_COST_FACTORS = (1.0, 0.0, 0.5, 0.75, 1.3, 1.7, 2.5)

# A run lasts this many of the longest mean holding time, or a cycle, within limits on its requests.
_HOLDING_TIMES_PER_RUN = 200
_MIN_REQUESTS_PER_RUN = 800_000
_MAX_REQUESTS_PER_RUN = 5_000_000
_SAMPLES_PER_REGIME = 80_000
_MIN_SAMPLES_PER_REGIME = 500
_MAX_SAMPLED_VALUES = 4_000_000
# A state that is never entered is never fitted, so sampling accepts one refusal in this many.
_EXPLORATION_INTERVAL = 50
# This fraction of the samples, with the most free capacity, counts as outside the fitted range.
_OUTLIER_FRACTION = 0.001

# A sampled state has the calls of each class group, and then these columns.
_FREE = -2
_REGIME = -1


@linksim.compiled
@attrs.define
class ApproxDP(Controller):
    """Near-optimal by approximate dynamic programming, on links of any size.

    Parameters
    ----------
    discount_rate
        The discount rate to optimise for; 0 means the long-run average. By default it is the
        link's.
    """

    discount_rate: float | None = attrs.field(
        default=None, validator=attrs.validators.optional(attrs.validators.ge(0))
    )

    weights: Floats = attrs.field(init=False, repr=False)
    """The weights of each regime in turn."""
    max_fitted_free: float = attrs.field(init=False, repr=False, default=0.0)
    """The largest free capacity that the fit covers. With more free, every request is accepted."""
    cost_factors: Floats = attrs.field(init=False, repr=False, factory=lambda: np.ones(1))
    """By regime, the factor on the opportunity cost."""

    # See `compute_opportunity_cost`.
    loadings: Floats = attrs.field(init=False, repr=False)
    pool_means: Floats = attrs.field(init=False, repr=False)
    knots: Floats = attrs.field(init=False, repr=False)
    index_buffer: Integers = attrs.field(init=False, repr=False)
    value_buffer: Floats = attrs.field(init=False, repr=False)

    regimes: Integers = attrs.field(init=False, repr=False, factory=lambda: np.zeros(1, np.intp))
    """The regime of each step of the demand's cycle."""
    steps_per_time: float = attrs.field(init=False, repr=False, default=0.0)
    holding_rates: Floats = attrs.field(init=False, repr=False, factory=lambda: np.zeros(0))
    """Empty unless holding times are known; then a request's cost is proportional to its own."""

    policy_keys = frozendict(
        discount_rate="discount_rate",
        weights="weights",
        trusted="max_fitted_free",
        loadings="loadings",
        centre="pool_means",
        knots="knots",
        places="index_buffer",
        room="value_buffer",
        regimes="regimes",
        per_time="steps_per_time",
        caution="cost_factors",
        holding_rates="holding_rates",
    )
    format_1_policy_defaults = frozendict(
        trusted=0.0,
        regimes=np.zeros(1, np.intp),
        per_time=0.0,
        caution=np.ones(1),
        holding_rates=np.zeros(0),
    )

    stationary = True
    pools_classes = True
    trains = True

    @override
    def prepare(self, model: Link, trainer: linksim.Trainer) -> None:
        class_count = len(model.class_names)
        if class_count > _MAX_CLASSES:
            message = f"handles at most {_MAX_CLASSES:,} classes, got {class_count:,}"
            raise linksim.InputError(message)
        class_groups = group_classes(model)
        forecast = compute_forecast(model)
        pool_count = class_groups.loadings.shape[1]
        self.loadings = class_groups.loadings[class_groups.group_indices]
        self.pool_means = np.zeros(pool_count)
        self.knots = compute_knots(model)
        self.index_buffer, self.value_buffer = allocate_buffers(pool_count)
        self.regimes = cluster_regimes(forecast)
        self.steps_per_time = forecast.steps_per_time
        self.holding_rates = model.holding_rates.copy() if model.holding_known else np.zeros(0)
        regime_count = self.regimes.max() + 1
        self.cost_factors = np.ones(regime_count)
        self.weights = np.zeros(regime_count * count_features(pool_count, self.knots))

        requests_by_regime = [
            group_requests(model, class_groups, forecast.rates[self.regimes == regime].mean(axis=0))
            for regime in range(regime_count)
        ]
        discount_rate = model.discount_rate if self.discount_rate is None else self.discount_rate
        policies = self._iterate_policies(
            model, trainer, class_groups, requests_by_regime, discount_rate
        )
        # At any other rate, the link does not measure the objective.
        if discount_rate in (0, model.discount_rate):
            best_policy = _select_policy(policies, model, trainer)
            self.weights = best_policy.weights
            self.max_fitted_free = best_policy.max_fitted_free
            self.cost_factors = best_policy.cost_factors

    @override
    def decide(self, link: LinkState, request: Request) -> bool:
        if link.free > self.max_fitted_free:
            return True
        regime = self._get_regime(link)
        cost = self.cost_factors[regime] * compute_opportunity_cost(
            link.calls,
            link.free,
            request.class_index,
            request.size,
            self.loadings,
            self.pool_means,
            self.knots,
            self.weights,
            regime,
            self.index_buffer,
            self.value_buffer,
        )
        if len(self.holding_rates):
            cost *= request.expected_holding * self.holding_rates[request.class_index]
        return bool(request.reward + request.penalty >= cost)

    def _get_regime(self, link: LinkState) -> int:
        step = get_cycle_step(link.cycle_time, self.steps_per_time, len(self.regimes))
        return int(self.regimes[step])

    def _iterate_policies(
        self,
        link: Link,
        trainer: linksim.Trainer,
        class_groups: ClassGroups,
        requests_by_regime: list[RequestGroups],
        final_discount_rate: float,
    ) -> list[ApproxDP]:
        """Run policy iteration in place; return copies from before it and after each iteration."""
        discount_rates = [0.0] * _AVERAGE_ITERATIONS
        if final_discount_rate:
            discount_rates += [final_discount_rate] * _DISCOUNTED_ITERATIONS
        policies = [copy.copy(self)]
        states = np.zeros((0, len(class_groups.sizes) + 2))
        for iteration, discount_rate in enumerate(discount_rates):
            trainer.advance(iteration / len(discount_rates))
            samples = _sample_states(self, link, class_groups, trainer)
            # Keeping half of the earlier states damps oscillation between iterations.
            states = np.vstack((samples, states[::2]))
            if iteration == 0:
                self.pool_means = samples[:, :_FREE].mean(axis=0) @ class_groups.loadings
            weights = self.weights.reshape(len(requests_by_regime), -1).copy()
            for regime, requests in enumerate(requests_by_regime):
                regime_states = states[states[:, _REGIME] == regime, :_REGIME]
                if len(regime_states) >= _MIN_SAMPLES_PER_REGIME:
                    policy = GreedyPolicy(
                        self.pool_means, self.knots, weights[regime], self.max_fitted_free
                    )
                    weights[regime] = fit_weights(
                        regime_states, link.capacity, class_groups, requests, discount_rate, policy
                    )
            self.weights = weights.ravel()
            # The first quarter of the run is its warm-up.
            free = samples[len(samples) // 4 :, _FREE]
            max_free = np.quantile(free, 1 - _OUTLIER_FRACTION)
            self.max_fitted_free = max_free + class_groups.sizes.min()
            policies.append(copy.copy(self))
        return policies


def _compute_run_length(link: Link) -> int:
    """Return the number of requests in one sampling or validation run on `link`."""
    arrival_rate = link.arrival_rates.sum()
    requests_per_holding_time = arrival_rate * link.mean_holding.max()
    requests_per_cycle = arrival_rate * link.cycle_length
    request_count = max(_HOLDING_TIMES_PER_RUN * requests_per_holding_time, requests_per_cycle)
    return int(np.clip(request_count, _MIN_REQUESTS_PER_RUN, _MAX_REQUESTS_PER_RUN))


def _select_policy(policies: list[ApproxDP], link: Link, trainer: linksim.Trainer) -> ApproxDP:
    """Return the best of `policies`: always-accept, the average-reward ones, then any others."""
    request_count = _compute_run_length(link)
    always_accept, first, *_, previous, last = policies[: 1 + _AVERAGE_ITERATIONS]
    best_policy = trainer.choose([last, previous, first], request_count, "reward_rate")
    if link.non_markov_features:
        best_policy = _tune_cost_factors(best_policy, request_count, trainer)
    if len(policies) == 1 + _AVERAGE_ITERATIONS:
        return trainer.choose([always_accept, best_policy], 3 * request_count, "reward_rate")
    candidates = [best_policy, policies[-1]]
    best_policy = trainer.choose(candidates, request_count, margin=_MIN_DISCOUNTED_GAIN)
    return trainer.choose([always_accept, best_policy], 2 * request_count)


def _tune_cost_factors(policy: ApproxDP, request_count: int, trainer: linksim.Trainer) -> ApproxDP:
    """Return a copy of `policy` with the best cost factor for each regime in turn."""
    for regime in range(len(policy.cost_factors)):
        candidates = []
        for factor in _COST_FACTORS:
            candidate = copy.copy(policy)
            candidate.cost_factors = policy.cost_factors.copy()
            candidate.cost_factors[regime] = factor
            candidates.append(candidate)
        policy = trainer.choose(candidates, request_count, "reward_rate")
    return policy


def _sample_states(
    policy: ApproxDP, link: Link, class_groups: ClassGroups, trainer: linksim.Trainer
) -> Floats:
    """Return, in rows, the states at equal intervals of a training run of `policy` on `link`."""
    request_count = _compute_run_length(link)
    group_count = len(class_groups.sizes)
    regime_count = len(policy.cost_factors)
    max_samples = min(_SAMPLES_PER_REGIME * regime_count, _MAX_SAMPLED_VALUES // group_count)
    sampler = _StateSampler()
    for field in attrs.fields(ApproxDP):
        setattr(sampler, field.name, getattr(policy, field.name))
    sampler.group_indices = class_groups.group_indices
    sampler.samples = np.zeros((max_samples, group_count + 2))
    sampler.interval = request_count / link.arrival_rates.sum() / max_samples
    trainer.run(sampler, request_count)
    return sampler.samples[: sampler.sample_count]


@linksim.compiled
@attrs.define
class _StateSampler(ApproxDP):
    """Follows the policy with exploration, and records the state at equal intervals of time."""

    group_indices: Integers = attrs.field(init=False)
    samples: Floats = attrs.field(init=False)
    interval: float = attrs.field(init=False)
    sample_count: int = attrs.field(init=False, default=0)
    refusal_count: int = attrs.field(init=False, default=0)

    @override
    def decide(self, link: LinkState, request: Request) -> bool:
        if ApproxDP.decide(self, link, request):
            return True
        self.refusal_count += 1
        return self.refusal_count % _EXPLORATION_INTERVAL == 0

    @override
    def observe(self, link: LinkState, event: Event) -> None:
        row = self.sample_count
        while row * self.interval < link.time and row < len(self.samples):
            # The sampling time was before this event, so its change to the calls is undone.
            call_change = 0.0
            if event.kind == ACCEPTED:
                call_change = 1.0
            elif event.kind == DEPARTURE:
                call_change = -1.0
            for class_index in range(len(link.calls)):
                self.samples[row, self.group_indices[class_index]] += link.calls[class_index]
            self.samples[row, self.group_indices[event.class_index]] -= call_change
            self.samples[row, _FREE] = link.free + call_change * event.size
            self.samples[row, _REGIME] = self._get_regime(link)
            row += 1
        self.sample_count = row
