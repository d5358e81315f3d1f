"""Traffic signals: which phase each junction shows, slot by slot."""

from linksim.traffic.controller import Controller, Junction, Roads, reaching, serves
from linksim.traffic.signal_plan import SignalPlan, override_greens
from linksim.traffic.system import RoadNetwork

__all__ = [
    "Controller",
    "Junction",
    "RoadNetwork",
    "Roads",
    "SignalPlan",
    "override_greens",
    "reaching",
    "serves",
]
