"""A link inside a user's SimPy environment."""

import pytest
import simpy
from support import create_three_class_scenario, get_mean, with_short_run

import linksim
from linksim.link import Controller, LinkProcess

SCENARIO = with_short_run(create_three_class_scenario(), replications=1, engine="python")


class Gate(Controller):
    is_open = True

    def decide(self, link, request):
        return self.is_open


def test_metrics_finished_process_equal_those_of_run():
    env = simpy.Environment(initial_time=1000)
    link = LinkProcess(env, SCENARIO)
    env.run(link.finished)
    results = linksim.run(SCENARIO)
    for metric, values in link.metrics().items():
        assert values["all"] == pytest.approx(get_mean(results, "always-accept", metric))


def test_state_sampled_by_other_process_averages_to_utilization():
    env = simpy.Environment(initial_time=1000)
    link = LinkProcess(env, SCENARIO)
    samples = []

    def sample_occupancy():
        while True:
            yield env.timeout(0.05)
            samples.append(link.state.used)

    env.process(sample_occupancy())
    env.run(link.finished)
    utilization = link.metrics()["utilization"]["all"]
    assert sum(samples) / len(samples) / 12 == pytest.approx(utilization, abs=0.02)


def test_controller_field_changed_during_run_takes_effect():
    env = simpy.Environment()
    link = LinkProcess(env, with_short_run(create_three_class_scenario(), warmup=0), Gate())
    env.run(50)
    link.controller.is_open = False
    accepted_count = link.metrics()["accepted"]["all"]
    env.run(150)
    assert link.metrics()["accepted"]["all"] == accepted_count > 0
    assert link.state.used == 0
