"""Placement: each node is a route, with a capacity in several dimensions."""
