import re

import pytest
from network_support import create_network_scenario, create_queue_table, create_triangle_table

import linksim


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"classes.a-b.routes": [["ax"]]}, "network.classes.a-b.routes: unknown resource 'ax'"),
        ({"classes.a-b.routes": [["ab", "ab"]]}, "lists 'ab' 2 times"),
        ({"classes.a-b.routes": []}, "a-b.routes: must list at least one route"),
        ({"classes.a-b.routes": [[]]}, "a route must take at least one resource"),
        ({"classes.a-b.routes": [{"ab": -1}]}, "the amount of 'ab' must be at least 0"),
        ({"classes.a-b.routes": ["ab"]}, "network.classes.a-b.routes: must be a list"),
        ({"classes.a-b.size": 6}, "network.classes.a-b: fits on none of its routes"),
        ({"resources.ab": -1}, "network.resources.ab: must be at least 0"),
        ({"capacity": 3}, "give one of capacity, resources, topology and nodes, not capacity and"),
        ({"classes.a-b.source": "a"}, "a-b.source: needs [network.topology]"),
        ({"classes.a-b.lead_time": 3}, "network.period: is required for bookings"),
        ({"classes.a-b.lead_time": -3, "period": 1}, "lead_time: must be at least 0, got -3"),
        ({"timeout": 1, "mean_timeout": 1}, "timeout: sets a mean, and so does another key"),
        ({"timeout": "5 min"}, "network.timeout: needs the model to have a time_unit"),
        ({"queue": "backfill"}, "network.queue: needs a timeout"),
        ({"timeout": 1, "period": 1}, "network.timeout: cannot be combined with period"),
    ],
)
def test_load_invalid_network_names_key_and_cause(overrides, message):
    overrides = {f"network.{key}": value for key, value in overrides.items()}
    with pytest.raises(linksim.InputError, match=re.escape(message)):
        linksim.run(create_network_scenario(create_triangle_table()), overrides=overrides)


@pytest.mark.parametrize("key", ["timeout", "period", "classes.job.lead_time", "trace.booking"])
def test_link_with_network_key_says_to_rename_table(key):
    scenario = {"link": create_queue_table(1, 1, 2)}
    with pytest.raises(linksim.InputError, match=rf"link\.{key}: .*rename the table \[link\]"):
        linksim.run(scenario, overrides={f"link.{key}": 1})


def test_timeout_as_duration_equals_number():
    summaries = [
        linksim.run(
            create_network_scenario(create_queue_table(3, 1, 2, time_unit="h", timeout=timeout))
        ).summary
        for timeout in (0.5, "30 min")
    ]
    assert summaries[0].equals(summaries[1])
