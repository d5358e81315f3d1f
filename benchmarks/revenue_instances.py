"""Scenarios for the revenue benchmark: instances in Topaloglu's format, and generated hotels."""

import itertools
import re
from pathlib import Path

import numpy as np
import pandas as pd

HUB = 0
LENGTHS_OF_STAY = np.arange(1, 8)


def read_instance(path):
    """Return the `[network]` table of the hub-and-spoke instance in the text file `path`."""
    lines = [line for line in Path(path).read_text().splitlines() if line.strip()[:1] not in "#"]
    rows = iter(lines[1:])
    flights = [next(rows).split() for _ in range(int(next(rows)))]
    classes = {}
    for source, target, fare_class, fare in [next(rows).split() for _ in range(int(next(rows)))]:
        stops = [source, target] if str(HUB) in (source, target) else [source, HUB, target]
        legs = [f"{first}-{second}" for first, second in itertools.pairwise(stops)]
        classes[f"{source}-{target}-{fare_class}"] = {"reward": float(fare), "routes": [legs]}
    periods = [
        {
            "-".join(product.split()): float(probability)
            for product, probability in re.findall(r"\[([^\]]*)\]\s+(\S+)", row)
        }
        for row in rows
    ]
    return {
        "resources": {f"{source}-{target}": int(seats) for source, target, seats in flights},
        "classes": classes,
        "arrival_probabilities": {"file": pd.DataFrame(periods).fillna(0)},
    }


def create_hotel(seed, cancellation=0.0):
    """Return the `[network]` table of an overloaded hotel that is drawn from `seed`.

    Hotels differ in capacity, load, fares, lengths of stay, the fare that books first, the weekly
    profile and the number of room types. Up to the fraction `cancellation` of a class cancels.
    """
    rng = np.random.default_rng(seed)
    capacity = int(rng.choice([20, 50, 100, 300]))
    load = rng.uniform(1.3, 2.5)
    fares = np.sort(80 * rng.uniform(1, 3.5, 3))
    lead_times = np.sort(rng.uniform(3, 60, 3))[:: rng.choice([-1, -1, 1])]
    has_suites = rng.random() < 0.3
    hotel = {"time_unit": "d", "period": "1 d", "reward_per": "time", "classes": {}}
    if has_suites:
        hotel["resources"] = {"room": capacity - capacity // 4, "suite": capacity // 4}
    else:
        hotel["capacity"] = capacity
    if rng.random() < 0.5:
        hotel["profile"] = rng.uniform(0.5, 1.5, 7).tolist()
    for index, fraction in enumerate(rng.dirichlet([6, 4, 3])):
        weights = rng.uniform(0.4, 1.1) ** LENGTHS_OF_STAY
        weights /= weights.sum()
        lead_time = {"law": "gamma", "mean": lead_times[index], "cv": rng.uniform(0.2, 1.2)}
        stay = {"law": "empirical", "values": LENGTHS_OF_STAY.tolist(), "weights": weights.tolist()}
        settings = {
            "arrival_rate": load * capacity * fraction / (weights @ LENGTHS_OF_STAY),
            "holding": stay,
            "reward": fares[index],
            "lead_time": lead_time,
            "cancellation": rng.uniform(0, cancellation),
        }
        if has_suites:
            settings["routes"] = [["suite"]] if index == 2 else [["room"], ["suite"]]
        hotel["classes"][f"fare{index}"] = settings
    return hotel


def create_logged_hotel(seed, seasonality=0.0, cancellation=0.0):
    """Return the `[network]` table of a hotel with a log of two years that is drawn from `seed`.

    Starts depend on the weekday. Demand and fares vary over the year by the fraction `seasonality`,
    and the fraction `cancellation` of the bookings is cancelled. The first year is for training.
    """
    rng = np.random.default_rng(seed)
    capacity = int(rng.choice([40, 80, 150]))
    days = np.arange(730)
    seasons = 1 + seasonality * np.sin(2 * np.pi * (days / 365 + rng.random()))
    rates = rng.uniform(1.4, 2.2) * capacity / 3 * rng.uniform(0.6, 1.4, 7)[days % 7] * seasons
    starts = days.repeat(rng.poisson(rates / (1 - cancellation)))
    segments = rng.choice(3, len(starts), p=rng.dirichlet([6, 4, 3]))
    mean_lead_times = np.sort(rng.uniform(3, 90, 3))[::-1]
    lead_times = np.floor(rng.gamma(1.5, mean_lead_times[segments] / 1.5))
    nights = rng.geometric(1 / 3, len(starts)).clip(max=14)
    fares = np.sort(60 * rng.uniform(1, 2.5, 3))[segments] * seasons[starts]
    arrivals = pd.Timestamp("2024-01-01") + pd.to_timedelta(starts, "D")
    notices = pd.to_timedelta(np.floor(lead_times * rng.random(len(starts))), "D")
    log = pd.DataFrame(
        {
            "arrival": arrivals,
            "departure": arrivals + pd.to_timedelta(nights, "D"),
            "lead_time": lead_times,
            "cancellation": (arrivals - notices).where(rng.random(len(starts)) < cancellation),
            "reward": (fares * nights * rng.lognormal(0, 0.2, len(starts))).round(2),
        }
    )
    trace = {column: column for column in log}
    trace |= {"file": log, "lead_time_unit": "d", "train_fraction": 0.5}
    return {"capacity": capacity, "time_unit": "d", "period": "1 d", "trace": trace}
