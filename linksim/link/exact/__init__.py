"""Exact values and proven bounds for the link, without simulation."""
