"""Staffing: how many workers of each skill on each shift, and who takes which ticket."""

from linksim.staffing.controller import Controller, Desk, Ticket
from linksim.staffing.system import StaffingSystem

__all__ = ["Controller", "Desk", "StaffingSystem", "Ticket"]
