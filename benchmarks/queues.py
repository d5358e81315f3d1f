"""An M/M/c queue with a compiled plug-in, through `linksim.run`, against two models in cimba."""

from functools import partial

import attrs
import cimba

import linksim
from benchmarks.engines import MIN_CIMBA_RATIO, measure_request_rates
from benchmarks.measurement import get_total, print_result
from linksim.network import REJECT, Controller

LOAD = 0.9
REQUEST_COUNT = 3 * 10**6
QUEUE_CAPACITY = 2**12


@linksim.compiled
@attrs.define
class QueueLimitPlugin(Controller):
    """Serves a request unless more than `max_queue_length` are waiting."""

    max_queue_length: int = QUEUE_CAPACITY

    def decide(self, network, request):
        return request.first_fit if network.queue_length <= self.max_queue_length else REJECT


class _ProcessQueue(cimba.Model):
    """A process for the arrivals and one for each server, as in cimba's own examples."""

    mean_gap: cimba.Param[float]
    served: cimba.Output[float]
    total_wait: cimba.Output[float]
    arrival_times: cimba.Store[float]
    servers: list[_Server]

    @cimba.process
    def generate_arrivals(self):
        self.served = 0.0
        self.total_wait = 0.0
        while True:
            cimba.hold(cimba.random.exponential(self.mean_gap))
            self.arrival_times.put(cimba.now())


class _Server(cimba.Model):
    queue: cimba.Ref[_ProcessQueue]

    @cimba.process
    def serve(self):
        while True:
            arrival_time = self.queue.arrival_times.get()
            self.queue.served += 1
            self.queue.total_wait += cimba.now() - arrival_time
            cimba.hold(cimba.random.exponential(1.0))


class _EventQueue(cimba.Model):
    """Scheduled events and a hand-written ring buffer, which use only cimba's event list."""

    mean_gap: cimba.Param[float]
    end_time: cimba.Param[float]
    served: cimba.Output[float]
    total_wait: cimba.Output[float]
    arrival_times: cimba.Array[float]
    idle_count: int = 0
    head: int = 0
    tail: int = 0

    @cimba.on_start
    def start_arrivals(self):
        self.served = 0.0
        self.total_wait = 0.0
        cimba.schedule(self.handle_arrival, cimba.random.exponential(self.mean_gap))

    @cimba.event
    def handle_arrival(self):
        if cimba.now() > self.end_time:
            return
        if self.idle_count:
            self.idle_count -= 1
            self.served += 1
            cimba.schedule(self.handle_departure, cimba.random.exponential(1.0))
        else:
            self.arrival_times[self.tail % QUEUE_CAPACITY] = cimba.now()
            self.tail += 1
        cimba.schedule(self.handle_arrival, cimba.random.exponential(self.mean_gap))

    @cimba.event
    def handle_departure(self):
        if self.head == self.tail:
            self.idle_count += 1
            return
        self.served += 1
        self.total_wait += cimba.now() - self.arrival_times[self.head % QUEUE_CAPACITY]
        self.head += 1
        cimba.schedule(self.handle_departure, cimba.random.exponential(1.0))


def create_process_queue(server_count, duration):
    """Return the model of `server_count` server processes. It ends by itself at `duration`."""
    queue = _ProcessQueue()
    queue.servers = [_Server() for _ in range(server_count)]
    for server in queue.servers:
        server.queue = queue
    return queue


def create_event_queue(server_count, duration):
    """Return the model of `server_count` servers as events, with arrivals for `duration`."""
    queue = _EventQueue()
    queue.idle_count = server_count
    queue.end_time = duration
    queue.arrival_times = cimba.Array(QUEUE_CAPACITY)
    return queue


def simulate_in_cimba(create_queue, server_count, request_count):
    """Return the mean time in the system from `create_queue`, over `request_count` requests."""
    duration = request_count / (LOAD * server_count)
    queue = create_queue(server_count, duration)
    queue.mean_gap = 1 / (LOAD * server_count)
    results = cimba.Experiment(queue, window=cimba.Window(duration=duration), seed=1).run(workers=1)
    return 1 + results[queue].total_wait.values.item() / results[queue].served.values.item()


def simulate_in_linksim(server_count, request_count):
    """Return the mean time in a system of `server_count` servers, over `request_count` requests."""
    classes = {"job": {"arrival_rate": LOAD * server_count, "mean_holding": 1}}
    scenario = {
        "network": {"capacity": server_count, "timeout": "inf", "classes": classes},
        "run": {"requests": request_count, "replications": 1},
    }
    return 1 + get_total(linksim.run(scenario, {"policy": QueueLimitPlugin()}), "policy", "wait")


def main():
    """Compare the speeds with few and with many servers."""
    for server_count in (20, 200):
        # The peers are first, because cimba cannot compile after linksim's controller has.
        simulators = {
            "processes": partial(simulate_in_cimba, create_process_queue, server_count),
            "events": partial(simulate_in_cimba, create_event_queue, server_count),
            "linksim": partial(simulate_in_linksim, server_count),
        }
        jobs = {name: (simulate, REQUEST_COUNT) for name, simulate in simulators.items()}
        rates = measure_request_rates(jobs, simulators["events"](REQUEST_COUNT))
        for style in ("processes", "events"):
            label = f"M/M/{server_count}, compiled plug-in / cimba with {style}"
            detail = f"{rates['linksim'] / 1e6:.2f} against {rates[style] / 1e6:.2f} million/s"
            print_result(label, rates["linksim"] / rates[style], detail, minimum=MIN_CIMBA_RATIO)
