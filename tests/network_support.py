"""Network scenarios that several tests share."""

import itertools

from hypothesis import strategies as st


def create_network_scenario(table, *controllers, **run):
    """Return a short scenario of the `[network]` `table` on the Python engine."""
    scenario = {
        "network": table,
        "run": {"requests": 500, "replications": 2, "engine": "python"} | run,
    }
    if controllers:
        scenario["controllers"] = {name: {} for name in controllers}
    return scenario


def create_triangle_table(**settings):
    routes = {
        "a-b": [["ab"], ["ac", "bc"]],
        "b-c": [["bc"], ["ab", "ac"]],
        "a-c": [["ac"], ["ab", "bc"]],
    }
    classes = {
        name: {"arrival_rate": rate, "holding_rate": 1, "reward": reward, "routes": routes[name]}
        for name, rate, reward in zip(routes, (5, 4, 6), (1, 2, 1), strict=True)
    }
    return {"resources": {"ab": 5, "bc": 5, "ac": 5}, "classes": classes, **settings}


def create_queue_table(arrival_rate, mean_holding, server_count, **settings):
    classes = {"job": {"arrival_rate": arrival_rate, "mean_holding": mean_holding}}
    return {"capacity": server_count, "classes": classes, **settings}


@st.composite
def generate_network_tables(draw):
    """Draw small networks with decimal sizes and amounts, in which every class fits."""
    names = ["a", "b", "c"][: draw(st.integers(1, 3))]
    resources = {name: draw(st.sampled_from([3, 4.2, 6])) for name in names}
    subsets = [subset for count in (1, 2) for subset in itertools.combinations(names, count)]
    classes = {}
    for index in range(draw(st.integers(1, 3))):
        chosen = draw(st.lists(st.sampled_from(subsets), min_size=1, max_size=3, unique=True))
        amounts = st.sampled_from([0.5, 1, 2])
        classes[f"c{index}"] = {
            "arrival_rate": draw(st.floats(0.5, 6)),
            "mean_holding": draw(st.floats(0.3, 3)),
            "size": draw(st.sampled_from([0.3, 1, 1.4])),
            "reward": draw(st.integers(1, 9)),
            "routes": [{name: draw(amounts) for name in subset} for subset in chosen],
        }
    return {"resources": resources, "classes": classes}
