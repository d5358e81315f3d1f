"""Solvers that the market offers to mechanisms. They take arrays."""
