"""A sweep whose names contain markup."""

import pytest
from support import create_link_scenario, with_short_run

import linksim


@pytest.fixture(scope="session")
def markup_name():
    """A name with HTML, matplotlib's math syntax, and a character that its fonts lack."""
    return "<img src=x onerror=\"document.title='ran'\"> $x^{$ _名"


@pytest.fixture(scope="session")
def sweep_results(markup_name):
    """The results of a two-path sweep, with `markup_name` as a class and as a controller."""
    scenario = with_short_run(create_link_scenario(6, (1, 2), (4, 1), (1, 1), (1, 9)))
    classes = scenario["link"]["classes"]
    classes[markup_name] = classes.pop("c2")
    scenario["sweep"] = {"link.load": [0.5, 1, 2], "link.capacity": [6, 8]}
    learner = {"use": "td0", "train_requests": 3000, "keep_learning": True}
    controllers = {"_base": "always-accept", markup_name: "dp-greedy", "td0": learner}
    return linksim.run(scenario, controllers)


@pytest.fixture
def scenario():
    """A link with the classes c1 and c2 and two controllers, which runs without compiling."""
    link = create_link_scenario(6, (1, 2), (4, 1), (1, 1), (1, 9), time_unit="h")
    controllers = {"open": {"use": "always-accept"}, "greedy": {"use": "dp-greedy"}}
    return with_short_run(link, requests=200, engine="python") | {"controllers": controllers}


@pytest.fixture
def sweep_scenario(scenario):
    """`scenario` with a sweep of three loads."""
    return scenario | {"sweep": {"link.load": [0.5, 1, 2]}}
