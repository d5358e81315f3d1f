"""Scenarios of the network model."""
