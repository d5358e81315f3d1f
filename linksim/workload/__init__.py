"""Demand for any model: distributions, arrival processes and traces."""
