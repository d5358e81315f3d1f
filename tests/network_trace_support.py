"""Replays on the network, and an independent simulator of them in plain Python."""

import math
from fractions import Fraction

import pandas as pd

import linksim


def create_replay(rows, table, *controllers, trace=None, **run):
    """Return a scenario that replays `rows`, whose columns have the names of the trace's keys."""
    frame = pd.DataFrame(rows)
    keys = ("arrival", "departure", "holding", "size", "reward", "class", "source", "target")
    keys += ("lead_time", "booking", "cancellation", "timeout")
    columns = {key: key for key in keys if key in frame}
    return {
        "network": table | {"trace": {"file": frame, **columns, **(trace or {})}},
        "controllers": {name: {} for name in controllers or ["first-fit"]},
        "run": {"engine": "python", "resamples": 0, "ceilings": False} | run,
    }


def run_for_events(scenario):
    """Return the results of `scenario`, and its events in order of decision."""
    results = linksim.run(scenario, events="events.csv")
    return results, pd.read_csv("events.csv")


def select_node(rule, capacities, free, size):
    """Return the node that `rule` selects for `size`, or None. Amounts are fractions."""
    slacks = {}
    for node, (capacity, available) in enumerate(zip(capacities, free, strict=True)):
        if all(need <= left for need, left in zip(size, available, strict=True)):
            amounts = zip(available, size, capacity, strict=True)
            slacks[node] = [(left - need) / total for left, need, total in amounts if total]
    scores = {
        "first-fit": lambda node: node,
        "least-loaded": lambda node: -min(slacks[node], default=1),
        "best-fit": lambda node: sum(slacks[node]) / max(len(slacks[node]), 1),
    }
    return min(slacks, key=scores[rule], default=None)


def to_fractions(values):
    return [Fraction(str(value)) for value in values]


def simulate_jobs(jobs, capacities, rule="first-fit", queue=None):
    """Return the outcome, node and wait of each job: an arrival, holding, sizes and timeout."""
    capacities = [to_fractions(capacity) for capacity in capacities]
    sizes = [to_fractions(job[2]) for job in jobs]
    free = [list(capacity) for capacity in capacities]
    decisions = {}
    waiting = []
    # An event is a time, a kind, an order within its kind, and a job.
    departure, timeout, arrival = range(3)
    order = sorted(range(len(jobs)), key=lambda job: jobs[job][0])
    events = [(jobs[job][0], arrival, rank, job) for rank, job in enumerate(order)]

    def change_free(job, sign):
        for dimension, amount in enumerate(sizes[job]):
            free[decisions[job][1]][dimension] += sign * amount

    def try_start(job, now):
        node = select_node(rule, capacities, free, sizes[job])
        if node is not None:
            decisions[job] = ("accepted", node, now - jobs[job][0])
            change_free(job, -1)
            events.append((now + jobs[job][1], departure, len(decisions), job))
        return node is not None

    def offer_queue(now):
        for job in list(waiting):
            if try_start(job, now):
                waiting.remove(job)
            elif queue == "fifo":
                break

    while events:
        events.sort()
        now, kind, rank, job = events.pop(0)
        if kind == departure:
            change_free(job, 1)
            offer_queue(now)
        elif kind == timeout and job in waiting:
            was_first = job == waiting[0]
            waiting.remove(job)
            decisions[job] = ("abandoned", None, now - jobs[job][0])
            if was_first and queue == "fifo":
                offer_queue(now)
        elif kind == arrival:
            can_wait = queue is not None and jobs[job][3] > 0
            if not (can_wait and queue == "fifo" and waiting) and try_start(job, now):
                continue
            if can_wait and select_node(rule, capacities, capacities, sizes[job]) is not None:
                waiting.append(job)
                events.append((now + jobs[job][3], timeout, rank, job))
            else:
                decisions[job] = ("no_room", None, 0)
    return [decisions[job] for job in range(len(jobs))]


def simulate_bookings(bookings, capacities, period):
    """Return the first-fit route, or None, by row in order of decision.

    A booking has the keys of a trace, and `routes`: tables of amounts by resource.
    """
    routes = {}
    for row in sorted(range(len(bookings)), key=lambda row: bookings[row]["booking"]):
        now = bookings[row]["booking"]
        held = [
            other
            for other, route in routes.items()
            if route is not None and not bookings[other]["cancellation"] <= now
        ]

        def get_amount(other, route, resource, index):
            booking = bookings[other]
            first = math.floor(booking["arrival"] / period)
            stop = math.ceil(booking["departure"] / period)
            amount = booking["routes"][route].get(resource, 0) * booking["size"]
            return amount if first <= index < stop else 0

        routes[row] = None
        for route in range(len(bookings[row]["routes"])):
            if all(
                get_amount(row, route, resource, index)
                + sum(get_amount(other, routes[other], resource, index) for other in held)
                <= capacity
                for resource, capacity in capacities.items()
                for index in range(
                    math.floor(now / period), math.ceil(bookings[row]["departure"] / period)
                )
            ):
                routes[row] = route
                break
    return routes
