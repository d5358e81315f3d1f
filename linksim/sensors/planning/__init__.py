"""Solvers that the system offers to controllers. They take arrays."""
