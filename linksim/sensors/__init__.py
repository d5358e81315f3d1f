"""Sensor sleep scheduling: which sensors of a tracking network sleep, and for how long."""

from linksim.sensors.belief import Moves, propagate_belief, update_belief
from linksim.sensors.controller import Controller, Sensors
from linksim.sensors.scores import ScoreTable, check_score_count
from linksim.sensors.system import SensorNetwork

__all__ = [
    "Controller",
    "Moves",
    "ScoreTable",
    "SensorNetwork",
    "Sensors",
    "check_score_count",
    "propagate_belief",
    "update_belief",
]
