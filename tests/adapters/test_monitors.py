"""The SimPy monitors, and the warm-up that their series reveal."""

import math
import re

import numpy as np
import pytest
import simpy
from hypothesis import given
from hypothesis import strategies as st

import linksim
from linksim import LevelMonitor, ResourceMonitor, SampleMonitor
from linksim.adapters.monitors import collect_histories


def record_each_step(env, monitor, values):
    for value in values:
        monitor.record(value)
        yield env.timeout(1)


@given(st.lists(st.integers(-9, 9), min_size=6, max_size=20), st.integers(0, 4))
def test_monitors_equal_statistics_of_values_after_warmup(values, warmup):
    env = simpy.Environment()
    with collect_histories() as histories:
        sample = SampleMonitor(env, warmup)
        level = LevelMonitor(env, warmup, initial=99)
    for monitor in (sample, level):
        env.process(record_each_step(env, monitor, values))
    env.run()
    measured = np.array(values[warmup:])
    for monitor in (sample, level):
        assert (monitor.mean, monitor.maximum) == pytest.approx((measured.mean(), measured.max()))
    assert (sample.count, sample.total) == (len(measured), measured.sum())
    assert sample.std == pytest.approx(measured.std(ddof=1))
    assert sample.compute_quantile(0.5) == np.median(measured)
    for history in histories:
        assert history.compute_series(np.arange(len(values) + 1.0)) == pytest.approx(values)


def test_monitors_before_end_of_warmup_are_nan():
    env = simpy.Environment()
    sample = SampleMonitor(env, 5)
    level = LevelMonitor(env, 5)
    sample.record(1)
    env.run(until=3)
    statistics = [sample.mean, sample.std, sample.maximum, level.mean, level.maximum]
    assert all(map(math.isnan, [*statistics, sample.compute_quantile(0.5)]))


def test_resource_monitor_counts_cancelled_and_preempted_requests():
    env = simpy.Environment()
    resource = simpy.PreemptiveResource(env, 1)
    monitor = ResourceMonitor(env, resource, warmup=1)

    def use_resource(start, priority, timeout, duration):
        yield env.timeout(start)
        request = resource.request(priority)
        if request not in (yield request | env.timeout(timeout)):
            request.cancel()
            return
        try:
            yield env.timeout(duration)
        except simpy.Interrupt:
            return
        resource.release(request)

    # The resource is busy from 0 to 7, and one request waits from 0.5 to 3.
    for arguments in ((0, 1, 1, 50), (0.5, 1, 2.5, 50), (5, 0, 1, 2)):
        env.process(use_resource(*arguments))
    env.run(until=11)
    assert (monitor.utilization, monitor.queue_length) == pytest.approx((0.6, 0.2))


def test_resource_monitor_of_store_raises():
    env = simpy.Environment()
    with pytest.raises(TypeError, match="use a LevelMonitor"):
        ResourceMonitor(env, simpy.Store(env))


def test_detect_warmup_removes_transient_of_monitor():
    def simulate(env, rng, duration=1000, warmup=0):
        level = LevelMonitor(env, warmup)
        times = np.arange(warmup + duration)
        env.process(record_each_step(env, level, rng.normal(10 * np.exp(-times / 20))))
        env.run()
        return {"level": level.mean}

    results = linksim.run(simulate, overrides={"run.detect_warmup": True})
    assert 60 <= float(re.search(r"warm-up of (\d+)", results.title)[1]) <= 500
    assert results.summary["mean"][0] == pytest.approx(0, abs=0.04)
    assert linksim.run(simulate).summary["mean"][0] == pytest.approx(0.2, abs=0.04)


def test_detect_warmup_without_monitor_raises():
    with pytest.raises(linksim.InputError, match=r"run\.detect_warmup: needs a time series"):
        linksim.run(lambda duration=9, warmup=0: {"x": 1}, overrides={"run.detect_warmup": True})
