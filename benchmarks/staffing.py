"""Staffing: speed against Ciw, and the plans that `tune` finds against Optuna's."""

import math
from typing import NamedTuple

import ciw
import numpy as np
import optuna

import linksim
from benchmarks.measurement import get_total, measure_seconds, print_result, time_call

# A queue with two priorities and lognormal work times, and no shifts or skills.
HOURS = 2000
WORKER_COUNT = 15
ARRIVAL_RATES = {"urgent": 7.2, "normal": 16.8}
MEAN_WORK = 0.55
REPLICATIONS = 50

OPTUNA_TRIALS = 100
REPLICATIONS_PER_TRIAL = 20
TINY_OPTIMAL_WAGE = 9.25
DESK_REFERENCE_WAGE = 58.25


class Search(NamedTuple):
    """The `results` of `linksim.tune`, their `wage` (infinite if infeasible) and its `seconds`."""

    results: linksim.Results
    wage: float
    seconds: float


def simulate_in_ciw():
    """Return the number of tickets and the mean wait of the queue."""
    sigma = math.sqrt(math.log(2))  # The coefficient of variation is 1.
    work = ciw.dists.Lognormal(math.log(MEAN_WORK) - sigma**2 / 2, sigma)
    arrivals = {name: [ciw.dists.Exponential(rate)] for name, rate in ARRIVAL_RATES.items()}
    network = ciw.create_network(
        arrival_distributions=arrivals,
        service_distributions={name: [work] for name in ARRIVAL_RATES},
        priority_classes={"urgent": 0, "normal": 1},
        number_of_servers=[WORKER_COUNT],
    )
    ciw.seed(1)
    simulation = ciw.Simulation(network)
    simulation.simulate_until_max_time(HOURS)
    waits = [record.waiting_time for record in simulation.get_all_records()]
    return len(waits), np.mean(waits)


def simulate_in_linksim():
    """Return the number of tickets in all replications and the mean wait of the queue."""
    staffing = {
        "time_unit": "h",
        "within": 4,
        "target": 0.9,
        "classes": {
            name: {"arrival_rate": rate, "mean_work": MEAN_WORK}
            for name, rate in ARRIVAL_RATES.items()
        },
        "shifts": {"always": {}},
        "plan": {"always": [WORKER_COUNT]},
    }
    run = {"duration": HOURS, "warmup": 0, "replications": REPLICATIONS}
    results = linksim.run({"staffing": staffing, "run": run}, {"prio-pull": {}}, workers=1)
    ticket_count = REPLICATIONS * get_total(results, "prio-pull", "arrived")
    return ticket_count, get_total(results, "prio-pull", "wait")


def search_plan(name, controller, overrides=None):
    """Return the `Search` for the plan of `controller` in the scenario `name` with `overrides`."""
    results, seconds = time_call(
        linksim.tune, f"staffing/{name}", only=[controller], overrides=overrides or {}
    )
    wage = get_total(results, controller, "wage") if results.met else math.inf
    return Search(results, wage, seconds)


def search_plan_in_optuna(name, controller, seed):
    """Return the lowest wage that TPE finds for `controller` in the scenario `name`, with `seed`.

    It starts from the Erlang C plan. Its constraints are the mean attainments and the overload.
    """
    overrides = {"run.replications": REPLICATIONS_PER_TRIAL, "run.seed": seed}
    scenario = linksim.load(f"staffing/{name}", overrides)
    system = scenario.model.system
    start = system.erlang_plan
    max_count = 2 * int(start.max())

    def evaluate_trial(trial):
        counts = [trial.suggest_int(str(index), 0, max_count) for index in range(start.size)]
        plan = dict(zip(system.shift_names, np.reshape(counts, start.shape).tolist(), strict=True))
        results = linksim.run(scenario, {controller: {"plan": plan}}, only=[], workers=1)
        comparison = results.comparisons[0]
        for class_name, target in zip(system.class_names, system.targets, strict=True):
            attainment = comparison.get_estimate(controller, "attainment", class_name)[0]
            trial.set_constraint(f"attainment {class_name}", target - attainment)
        trial.set_constraint("overload", get_total(results, controller, "overload"))
        return get_total(results, controller, "wage")

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.enqueue_trial({str(index): int(count) for index, count in enumerate(start.ravel())})
    study.optimize(evaluate_trial, OPTUNA_TRIALS)
    return study.best_value


def compare_with_ciw(label, metric, simulate_peer, simulate):
    """Print the speed of `simulate` relative to `simulate_peer` under `label`.

    Both return their number of tickets and a value of `metric`, on which they must agree.
    """
    ciw_count, ciw_value = simulate_peer()
    ticket_count, value = simulate()
    if abs(ciw_value / value - 1) > 0.25:
        raise RuntimeError(f"Ciw gives the {metric} {ciw_value}, expected {value}")
    rate = ticket_count / measure_seconds(simulate)
    ciw_rate = ciw_count / measure_seconds(simulate_peer, repeats=1)
    print_result(label, rate / ciw_rate, f"{rate:,.0f} and {ciw_rate:,.0f}", minimum=100)


def benchmark_speed():
    """Compare the tickets per second with Ciw's."""
    compare_with_ciw("tickets a second / Ciw", "mean wait", simulate_in_ciw, simulate_in_linksim)


def benchmark_against_optuna(name, controller, seed, search):
    """Print the runs in which `search` matched `search_plan_in_optuna(name, controller, seed)`."""
    optuna_wage = search_plan_in_optuna(name, controller, seed)
    run_counts = (count for count, wage in search.results.history if wage <= optuna_wage)
    label = f"{name}, seed {seed}: runs to Optuna's wage after 2,000"
    print_result(label, next(run_counts, math.inf), optuna_wage, maximum=1000)


def benchmark_search():
    """Compare the plans for the shipped scenarios with the best known ones, and with Optuna's."""
    searches = {seed: search_plan("tiny", "prio-pull", {"run.seed": seed}) for seed in range(1, 11)}
    wages = [search.wage for search in searches.values()]
    median_seconds = np.median([search.seconds for search in searches.values()])
    label = f"tiny: seeds of 10 that reach {TINY_OPTIMAL_WAGE}"
    detail = f"{wages}, {median_seconds:.1f} s"
    print_result(label, wages.count(TINY_OPTIMAL_WAGE), detail, minimum=9)

    desk = search_plan("desk", "edf")
    label = f"desk: wage / {DESK_REFERENCE_WAGE}"
    detail = f"{desk.wage} in {desk.seconds:.0f} s"
    print_result(label, desk.wage / DESK_REFERENCE_WAGE, detail, maximum=1.02)

    for seed in (1, 2, 3):
        benchmark_against_optuna("tiny", "prio-pull", seed, searches[seed])
    benchmark_against_optuna("desk", "edf", 1, desk)


def benchmark_many_shifts():
    """Time the search with separate shifts on each weekday."""
    starts = {"night": "00:00", "day": "08:00", "evening": "16:00"}
    shifts = {
        f"{day} {name}": {"start": start, "hours": 8, "days": [day]}
        for day in ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
        for name, start in starts.items()
    }
    search = search_plan("desk", "edf", {"staffing.shifts": shifts, "controllers.edf.plan": None})
    detail = f"wage {search.wage:.2f}; Erlang C {get_total(search.results, 'erlang-c', 'wage'):.2f}"
    print_result("21 shifts x 3 skills: seconds", search.seconds, detail, maximum=300)


def benchmark_sasoc(method):
    """Print the wage from the SASOC `method`, starred if infeasible, and after local search."""
    outcomes = []
    for seed in range(1, 6):
        search = search_plan("tiny", "prio-pull", {"run.seed": seed, "tune.method": method})
        sasoc_wage, _, status = search.results.study_notes[0].split(" = ")[1].partition(", which ")
        marker = "*" if status.startswith("misses") else ""
        outcomes.append(f"{sasoc_wage}{marker}>{search.wage}")
    print(f"tiny, {method}, before the local search and after:", *outcomes)


def main():
    """Run the benchmarks of this module."""
    benchmark_speed()
    benchmark_search()
    benchmark_many_shifts()
    for method in ("sasoc-g", "sasoc-h", "sasoc-w"):
        benchmark_sasoc(method)
