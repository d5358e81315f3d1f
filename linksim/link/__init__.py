"""Admission control on one link: each request starts at once or is lost."""

from linksim.link.controller import DEPARTURE, Controller, Event, LinkState, Request
from linksim.link.system import Link
from linksim.workload.requests.outcomes import ACCEPTED, NO_ROOM, REFUSED
from linksim.workload.requests.prototypes import RequestPrototypes
lazy from linksim.link.exact.optimal import Policy, compute_optimal_policy
lazy from linksim.link.exact.states import get_state_index, list_states
lazy from linksim.link.policy import StandalonePolicy, load_policy
lazy from linksim.link.process import LinkProcess

__all__ = [
    "ACCEPTED",
    "DEPARTURE",
    "NO_ROOM",
    "REFUSED",
    "Controller",
    "Event",
    "Link",
    "LinkProcess",
    "LinkState",
    "Policy",
    "Request",
    "RequestPrototypes",
    "StandalonePolicy",
    "compute_optimal_policy",
    "get_state_index",
    "list_states",
    "load_policy",
]
