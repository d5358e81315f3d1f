"""Scenarios of the link, with their data."""
