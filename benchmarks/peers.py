"""The link under a threshold policy in other simulators, and TD(0) in plain scikit-learn."""

import bisect
import itertools
import random

import cimba
import numpy as np
import simpy
lazy from sklearn.neural_network import MLPRegressor


def simulate_in_simpy(link, limits, duration):
    """Return the reward rate of `link` under the thresholds `limits`, over `duration`.

    The model is idiomatic SimPy, with a process for each class's arrivals and for each call.
    """
    env = simpy.Environment()
    rng = random.Random(1)
    offered = [0] * len(limits)
    accepted = [0] * len(limits)
    busy_times = [0.0] * len(limits)
    used = 0.0

    def hold_capacity(class_index, size, holding):
        nonlocal used
        yield env.timeout(holding)
        used -= size
        busy_times[class_index] += size * holding

    def generate_arrivals(class_index, max_used):
        nonlocal used
        arrival_rate = float(link.arrival_rates[class_index])
        holding_rate = float(link.holding_rates[class_index])
        size = link.sizes[class_index].item()
        while True:
            yield env.timeout(rng.expovariate(arrival_rate))
            offered[class_index] += 1
            if used <= max_used:
                used += size
                accepted[class_index] += 1
                env.process(hold_capacity(class_index, size, rng.expovariate(holding_rate)))

    for class_index, max_used in enumerate(_compute_max_used(link, limits)):
        env.process(generate_arrivals(class_index, max_used))
    env.run(duration)
    return float(link.rewards @ accepted) / duration


def _compute_max_used(link, limits):
    """Return, by class, the highest usage of `link` at which `limits` admit a request."""
    return np.minimum(limits, link.capacity - link.sizes).astype(float).tolist()


class _CimbaLink(cimba.Model):
    used: float = 0.0


class _CimbaClass(cimba.Model):
    """One class as scheduled events, which are faster in cimba than a process for each call."""

    link: cimba.Ref[_CimbaLink]
    mean_gap: cimba.Param[float]
    mean_holding: cimba.Param[float]
    size: cimba.Param[float]
    max_used: cimba.Param[float]
    end_time: cimba.Param[float]
    offered: cimba.Output[float]
    accepted: cimba.Output[float]
    busy_time: cimba.Output[float]

    @cimba.on_start
    def start_arrivals(self):
        self.offered = 0.0
        self.accepted = 0.0
        self.busy_time = 0.0
        cimba.schedule(self.handle_arrival, cimba.random.exponential(self.mean_gap))

    @cimba.event
    def handle_arrival(self):
        if cimba.now() > self.end_time:
            return  # A trial lasts as long as any event is scheduled.
        self.offered += 1
        if self.link.used <= self.max_used:
            holding = cimba.random.exponential(self.mean_holding)
            self.link.used += self.size
            self.accepted += 1
            self.busy_time += self.size * holding
            cimba.schedule(self.handle_departure, holding)
        cimba.schedule(self.handle_arrival, cimba.random.exponential(self.mean_gap))

    @cimba.event
    def handle_departure(self):
        self.link.used -= self.size


class _CimbaSystem(cimba.Model):
    link: _CimbaLink
    classes: list[_CimbaClass]


def simulate_in_cimba(link, limits, duration):
    """Return the reward rate of `link` under the thresholds `limits`, over `duration`."""
    system = _CimbaSystem()
    system.link = _CimbaLink()
    system.classes = []
    for class_index, max_used in enumerate(_compute_max_used(link, limits)):
        source = _CimbaClass()
        source.link = system.link
        source.mean_gap = 1 / float(link.arrival_rates[class_index])
        source.mean_holding = float(link.mean_holding[class_index])
        source.size = float(link.sizes[class_index])
        source.max_used = max_used
        source.end_time = float(duration)
        system.classes.append(source)
    experiment = cimba.Experiment(system, window=cimba.Window(duration=duration), seed=1)
    results = experiment.run(workers=1)
    accepted = [float(results[source].accepted.values.item()) for source in system.classes]
    return float(link.rewards @ accepted) / duration


def train_td_per_event(link, event_count):
    """Run textbook TD(0) on `link`, with `predict` and `partial_fit` at each of `event_count`."""
    rng = random.Random(1)
    class_count = len(link.sizes)
    calls = np.zeros(class_count)
    network = MLPRegressor(hidden_layer_sizes=(10,), activation="tanh", random_state=1)
    network.partial_fit([calls], [0.0])
    for _ in range(event_count):
        event_rates = [*link.arrival_rates, *(calls * link.holding_rates)]
        cumulative_rates = list(itertools.accumulate(event_rates))
        total_rate = cumulative_rates[-1]
        event_index = bisect.bisect(cumulative_rates, rng.random() * total_rate)
        is_arrival = event_index < class_count
        class_index = event_index % class_count

        next_calls = calls.copy()
        next_calls[class_index] += 1 if is_arrival else -1
        reward = link.rewards[class_index] if is_arrival else 0.0
        value, next_value = network.predict([calls, next_calls])
        if is_arrival and (next_calls @ link.sizes > link.capacity or value - next_value > reward):
            next_calls = calls
            next_value = value
            reward = 0.0
        discount = np.exp(-link.discount_rate * rng.expovariate(total_rate))
        network.partial_fit([calls], [discount * (reward + next_value)])
        calls = next_calls
